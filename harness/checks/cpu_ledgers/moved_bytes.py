"""Compares the ledger's byte counts with the profiler's counters, the calls' arguments and the profile."""

import math
import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from harness.checks.cpu_ledgers import BYTES_COMPONENT
from harness.checks.cpu_ledgers.libraries import match_library_regions
from harness.checks.cpu_ledgers.regions import CLOCK_RESOLUTION_NS, clock_offset, spans_named
from harness.checks.cpu_ledgers.resources import UNITS
from harness.profiler.recording import Recording, Series
from harness.profiler.reports import Profile
from harness.result import Findings, Reason, failed, or_pass, warned
from harness.run.facts import Facts
from harness.run.ledger import Ledger
from harness.text import counted, duration, listed, number


class _Counter(NamedTuple):
    """A profiler counter that holds the running total of the bytes that certain calls moved."""

    track: str
    calls: tuple[str, ...]
    in_every_build: bool
    count_argument: str | None = None
    """The call argument that gives the size, for builds of the profiler that lack the counter."""


_COUNTERS = (
    _Counter("MPI Comm Send", ("MPI_Send",), False, "arg1-int"),
    _Counter("MPI Comm Recv", ("MPI_Recv",), False, "arg1-int"),
    _Counter("UCX Comm Send", ("ucp_tag_send_nbx", "ucp_put_nbx"), True),
    _Counter("UCX Comm Recv", ("ucp_tag_recv_nbx", "ucp_get_nbx"), True),
)


def check_byte_counts(ledger: Ledger, recording: Recording, facts: Facts) -> Findings:
    if isinstance(recording.report, Profile):
        yield from _check_profile(ledger, recording)
        return
    failures, compared = [], []
    for counter in _COUNTERS:
        if not (expected := _bytes_in(ledger, counter.calls)):
            continue
        series = [one for one in recording.series if re.search(rf"{counter.track}\b", one.name)]
        sizes = _sizes(counter, recording)
        failures += [failure for one in series for failure in _check_series(one, counter, ledger, recording, facts)]
        if sizes is not None and sizes != expected:
            message = f"Expected {expected:,} bytes in the arguments of {listed(counter.calls)}, found {sizes:,}"
            failures.append(failed(Reason.MISMATCH, message, "bytes-match"))
        if series or sizes is not None:
            compared.append(f"{expected:,} in {listed(counter.calls)}")
        elif counter.in_every_build:
            message = f"Expected the counter {counter.track} for {listed(counter.calls)}, found none"
            failures.append(failed(Reason.MISSING, message, "bytes-counted", subject=counter.track))
        elif recording.mode == "legacy":
            message = (
                f"Expected a size argument of {counter.calls[0]}, found none; a newer profiler may have renamed it"
            )
            failures.append(warned(Reason.MISSING, message, "calls-sized"))
    yield from or_pass(failures, f"the byte counts match the ledger: {listed(compared)}" if compared else None)


def _bytes_in(ledger: Ledger, calls: Collection[str]) -> int:
    return sum(region.bytes for thread in ledger.threads for region in thread.regions if region.name in calls)


def _sizes(counter: _Counter, recording: Recording) -> int | None:
    """Returns the sum of the calls' size arguments, which may be stored as text, or None if no call has one."""
    counts = [own.get(counter.count_argument or "") for own in spans_named(recording, counter.calls).arguments()]
    if all(count is None for count in counts):
        return None
    return sum(int(str(count)) for count in counts if str(count).isdecimal())


def _check_series(series: Series, counter: _Counter, ledger: Ledger, recording: Recording, facts: Facts) -> Findings:
    """Checks that a byte counter rises during each call by the number of bytes that the call moved.

    If the ledger does not list every call, only the final total is compared.
    """
    values, times = series.values * UNITS.get(series.stated_unit, 1), series.times
    calls = facts.run.events(ledger, "region", lambda table: table.name in counter.calls)
    order = np.argsort(calls["start"])
    starts, ends, sizes = calls["start"][order], calls["end"][order], calls.field("bytes")[order]
    expected, total = _bytes_in(ledger, counter.calls), float(values.max(initial=0))

    def wrong(text: str, invariant: str, reason: Reason = Reason.MISMATCH) -> Findings:
        yield failed(reason, f"Expected {series.name} {text}", invariant, metric=series.metric)

    if series.stated_unit not in ("", "bytes", *UNITS):
        yield from wrong(f"to be in bytes, found the unit {series.stated_unit!r:.40}", "bytes-unit")
    elif not math.isclose(total, expected, rel_tol=1e-6):
        yield from wrong(f"to reach the ledger's {expected:,} bytes, found {total:,.0f}", "bytes-match")
    elif not len(calls) or any(table.left_out for table in ledger.events or ()):
        return
    elif len(values) != len(sizes):
        yield from wrong(
            f"to have a reading for each of {counted(len(sizes), 'call')}, found {len(values):,}", "bytes-of-call"
        )
    elif len(rows := np.flatnonzero(~np.isclose(values, totals := np.cumsum(sizes), rtol=1e-6))):
        found = f"found {number(values[rows[0]])}"
        yield from wrong(f"to read {totals[rows[0]]:,} bytes after call {rows[0] + 1}, {found}", "bytes-of-call")
    else:
        times = times - clock_offset(ledger.threads, recording)
        if (beyond := np.maximum(starts - times, times - ends)).max() > CLOCK_RESOLUTION_NS:
            found = f"but sample number {beyond.argmax() + 1} lies {duration(int(beyond.max()))} outside its call"
            yield from wrong(f"to rise during each call, {found}", "bytes-at-call", Reason.OUT_OF_RANGE)


def _check_profile(ledger: Ledger, recording: Recording) -> Findings:
    """Compares the bytes of each Kokkos deep copy in the profile with the ledger, summed over the call tree."""
    profile = match_library_regions(ledger, recording, BYTES_COMPONENT).recording.report
    assert isinstance(profile, Profile)
    names = dict.fromkeys(region.name for thread in ledger.threads for region in thread.regions if region.bytes)
    failures = []
    for name in names:
        expected = _bytes_in(ledger, [name])
        totals = [row.total or 0 for row in profile.trees[BYTES_COMPONENT][0] if row.name == name]
        if sum(totals) != expected:
            found = f"{sum(totals):,.0f}" if totals else "no such row"
            message = f"Expected {expected:,} bytes for {name} in {BYTES_COMPONENT}, found {found}"
            invariant = "bytes-above-zero" if totals and not any(totals) else "bytes-match"
            failures.append(failed(Reason.MISMATCH, message, invariant, subject=name))
    yield from or_pass(failures, f"{BYTES_COMPONENT} has the ledger's bytes for {listed(names)}" if names else None)
