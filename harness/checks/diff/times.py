"""Compares the times of paired events."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from harness.checks.diff.fields import difference
from harness.checks.violation import Violation
from harness.model.schema import ON_THE_HOST
from harness.model.table import Table
from harness.profiler import hip
from harness.profiler.columns import blocks, distinct, narrowed, tally
from harness.profiler.details import Ints, Mask
from harness.text import duration

_MIN_EVENTS_FOR_MAJORITY = 3
_MIN_EVENTS_FOR_TYPICAL_SKEW = 11
_MAX_INTERRUPTED_SHARE = 0.75
_LONG_WAIT_NS = 50_000_000
"""A wait longer than this cannot be due to preemption alone, since even a busy machine reschedules sooner."""
_LEGACY_TOLERANCE_FACTOR = 4
"""The duration tolerance is this many times wider if a region is longer in a legacy trace than in the database.

A legacy trace starts the region earlier and ends it later, and may include about 0.5 ms of thread setup.
"""


class Tolerances(NamedTuple):
    """The allowed differences between the times that two sources give for one event, in nanoseconds."""

    exact: float
    """The tolerance for a timestamp that was taken once and written to both sources."""
    call: float
    region: float
    """The tolerance for a region's start or end, if each source takes its own timestamps.

    `call` is the corresponding tolerance for an API call.
    """
    length: float
    """The tolerance for a region's duration. It must be exceeded by most regions of one name to give a failure."""


EXACT = Tolerances(1_000, 0, 0, 0)


def differing_times(first: Table, second: Table, tolerances: Tolerances) -> Iterator[Violation]:
    if first.conventions.has_readings:
        yield _outside_readings(first, second, "start", second.spans.start, tolerances)
        ends_found, has_none = second.end, ~second.has_an_end
        ends_found[has_none] = first[has_none].end
        yield _outside_readings(first, second, "end", ends_found, tolerances)
        if first.domain.table == "api_call":
            yield _cut_short(first, second)
        return
    starts, ends = (first.spans.start, second.spans.start), (first.end, second.end)
    have_ends = first.has_an_end & second.has_an_end
    is_exact = _share_timestamps(first, second)
    for edge, (one, other) in (("start", starts), ("end", ends)):
        apart = np.abs(one - other) * (have_ends if edge == "end" else 1)
        wrong = apart > tolerances.exact if is_exact else _too_far_apart(first, apart, tolerances)
        for table, times, truth in ((first, one, second), (second, other, first)):
            if table.conventions.trims_overlaps and table.domain.table == "dispatch" and wrong.any():
                wrong &= ~_within_an_overlap(times, truth)
        values = _moment(first, edge, one), _distance(one, other)
        yield difference(first, second, edge, wrong, *values, severity=apart)
    if not is_exact:
        lengths = [np.where(have_ends, end - start, 0) for start, end in zip(starts, ends, strict=True)]
        outer, inner = lengths[::-1] if first.conventions.shares_timestamps else lengths
        wrong = _usually_differ(first, outer, inner, tolerances.length)
        yield difference(first, second, "length", wrong, *map(_length, lengths))


def _outside_readings(first: Table, second: Table, edge: str, times: Ints, tolerances: Tolerances) -> Violation:
    """Returns a violation for the events whose start or end is not between the ledger's two clock readings around it.

    The profiler reads its clock between those two readings, however busy the machine is.
    """
    earliest, latest = first.readings(edge)
    is_early = times < earliest
    by_block = (np.maximum(earliest[own] - times[own], times[own] - latest[own]) for own in blocks(len(first)))
    beyond = np.concatenate([narrowed(distances.clip(min=0)) for distances in by_block])

    def detail(row: int) -> str:
        return f"The worst {edge}s {duration(int(beyond[row]))} too {'early' if is_early[row] else 'late'}"

    found = difference(first, second, edge, beyond > tolerances.exact)
    expectation = f"Expected each {first.domain.noun} to {edge} within the time range that the {first.source} gives"
    return replace(found, detail=detail, severity=beyond, expectation=expectation)


def _cut_short(first: Table, second: Table) -> Violation:
    """Detects a profiler that records long blocking calls, such as hipDeviceSynchronize, as much too short.

    Most such calls must be under two thirds of their duration in the ledger to give a violation. The profiler's
    overhead cannot explain so large a difference.
    """
    rows = np.flatnonzero(first.spans.having("name", hip.blocks) & ~second.spans.unclosed)
    rows, wrong = rows[first.spans[rows].duration > _LONG_WAIT_NS], np.zeros(len(first), bool)
    is_short = 3 * second.spans[rows].duration < 2 * first.spans[rows].duration
    wrong[rows] = is_short & (
        len(rows) >= _MIN_EVENTS_FOR_MAJORITY and is_short.sum() > _MAX_INTERRUPTED_SHARE * len(rows)
    )
    return difference(first, second, "length", wrong, _length(first.spans.duration), _length(second.spans.duration))


def _share_timestamps(first: Table, second: Table) -> bool:
    """True if both sources took each time from one reading of the clock."""
    if first.domain.table not in ON_THE_HOST or all(one.conventions.shares_timestamps for one in (first, second)):
        return True
    return bool(np.mean(first.spans.start == second.spans.start) > 0.5)


def _too_far_apart(table: Table, apart: Ints, tolerances: Tolerances) -> Mask:
    """Marks the events whose timestamps in two sources differ by more than the tolerance.

    API calls get the tolerance `call`. Regions get the wider tolerance `region`, because preemption can delay a few of
    them. If most regions exceed `call`, preemption is not the cause, and `call` applies to them too.
    """
    beyond_usual = apart > tolerances.call
    if table.domain.table == "api_call" or (len(apart) >= _MIN_EVENTS_FOR_TYPICAL_SKEW and beyond_usual.mean() > 0.5):
        return beyond_usual
    return apart > tolerances.region


def _usually_differ(table: Table, outer: Ints, inner: Ints, skew: float) -> Mask:
    """Marks the events whose durations differ between two sources, but only if most events of that name differ.

    A single difference is harmless, because the thread may be preempted between the two sources' clock readings.
    """
    names, wrong = table.spans.name, np.zeros(len(table), bool)
    counts = tally(names)
    for differs in (outer - inner > _LEGACY_TOLERANCE_FACTOR * skew + outer / 10, inner - outer > skew + outer / 10):
        is_usual = (np.bincount(names, differs) > _MAX_INTERRUPTED_SHARE * counts) & (
            counts >= _MIN_EVENTS_FOR_MAJORITY
        )
        wrong |= differs & is_usual[names]
    return wrong


def _within_an_overlap(times: Ints, kernels: Table) -> Mask:
    """Marks each kernel whose timestamp in `times` falls where it overlaps with another kernel of its queue.

    A file that trims overlapping kernels may validly move a kernel's start or end to such a time.
    """
    spans, queues, running = kernels.spans, kernels.column("queue"), np.zeros(len(times), np.int64)
    for queue in distinct(queues):
        own = queues == queue
        begun = np.sort(spans.start[own]).searchsorted(times[own], "right")
        running[own] = begun - np.sort(spans.end[own]).searchsorted(times[own], "left")
    return np.asarray((running > 1) & (spans.start <= times) & (times <= spans.end))


def _moment(table: Table, edge: str, times: Ints) -> Callable[[int], str]:
    return lambda row: f"its {edge} {table.spans.at(times[row])}"


def _distance(times: Ints, others: Ints) -> Callable[[int], str]:
    return lambda row: f"{duration(abs(others[row] - times[row]))} {'later' if others[row] > times[row] else 'earlier'}"


def _length(lengths: Ints) -> Callable[[int], str]:
    return lambda row: f"a duration of {duration(lengths[row])}"
