"""Invariants for byte counters: each agrees with the calls, copies or allocations that it was computed from."""

import numpy as np

from harness.checks.invariants.table import OF_SOURCE, Context, Violations, examined, in_table
from harness.checks.violation import Outcomes
from harness.model.domains import BY_NAME
from harness.model.source import Source
from harness.model.table import Table
from harness.profiler import hip, rccl
from harness.profiler.columns import NONE, distinct, last_before, look_up, minority, numbered
from harness.profiler.details import UNKNOWN, Ints, Mask
from harness.profiler.metrics import ALLOCATED_BYTES, BYTES_IN_FLIGHT, BYTES_ROUNDED_TO
from harness.profiler.recording import Series
from harness.result import Findings, Reason, failed
from harness.text import counted, listed, number


@OF_SOURCE.add(
    "derived",
    "rccl-bytes-from-calls",
    Reason.MISMATCH,
    "Expected each RCCL call to add its bytes to the RCCL byte counter",
    also={
        "rccl-bytes-recorded": "Expected a file with RCCL calls to have an RCCL byte counter",
        "rccl-bytes-at-their-call": "Expected the RCCL byte counter to have a sample during each RCCL call",
        "rccl-bytes-on-their-gpu": (
            "Expected the bytes of each RCCL call to be attributed to the GPU of its communicator"
        ),
    },
)
def _rccl_bytes_from_calls(source: Source, context: Context) -> Outcomes:
    recording = source.recording
    if recording.tool != "rocprof-sys" or source.coverage != "exact" or len(recording.processes) > 1:
        return
    for label, names in rccl.COUNTED_CALLS.items():
        series, table = _named(label, source), source.table(BY_NAME["rccl"])
        calls = table[table.spans.having("name", names.__contains__)]
        sizes = rccl.bytes_of(calls.spans) if len(calls) else np.empty(0, np.int64)
        calls, sizes = calls[sizes != 0], sizes[sizes != 0]
        found = sum(np.count_nonzero(one.values) for one in series)
        if not np.count_nonzero(sizes != UNKNOWN) <= found <= len(calls) or (len(calls) and not found):
            text = f"Expected a sample of {label} for each of {counted(len(calls), 'call')}, found {found:,}"
            yield failed(Reason.MISMATCH, text, metric=label, invariant=None if series else "rccl-bytes-recorded")
        elif found == len(calls) > 0:
            yield from _each_call(calls, sizes, series, source)


@OF_SOURCE.add(
    "derived",
    "rccl-bytes-match-ledger",
    Reason.MISMATCH,
    "Expected each GPU's RCCL byte counters to match the sizes of the RCCL calls in the ledger",
    also={"rccl-totals-apart": "Expected each GPU to have separate RCCL totals for bytes sent and bytes received"},
)
def _rccl_bytes_match_ledger(source: Source, context: Context) -> Outcomes:
    """Compares the RCCL byte counters with the calls in the ledger.

    rocprofiler-sdk 1.3 records no arguments for RCCL calls, so their sizes must come from the ledger.
    """
    if not (ledger := context.facts.ledger) or source.coverage != "exact":
        return
    counted_calls = {name for names in rccl.COUNTED_CALLS.values() for name in names}
    if not (events := context.facts.run.events(ledger, "rccl", lambda table: table.name in counted_calls)):
        return
    order = np.argsort(events["end"])
    counts = np.max([events.field(name) for name in rccl.COUNTS], axis=0)
    sizes = (counts * rccl.type_sizes(events.field("datatype")))[order]
    gpu_labels = sorted({table.labels.get("gpu", "") for table in events.tables})
    gpus = events.by_table(lambda table: gpu_labels.index(table.labels.get("gpu", "")))[order]

    def totals(amounts: Ints, shown: Mask) -> list[list[int]]:
        return [np.cumsum(amounts[gpus == gpu])[shown[gpus == gpu]].tolist() for gpu in range(len(gpu_labels))]

    for label, names in rccl.COUNTED_CALLS.items():
        own = np.isin(events.names(), names)[order]
        if not (series := _named(label, source)):
            continue  # `rccl-bytes-recorded` reports that
        found = [one.values[one.values != 0].astype(np.int64).tolist() for one in series]
        has_totals = all(one.values.all() for one in series)
        expected = (
            totals(sizes * own, own) if has_totals else [sizes[own & (gpus == gpu)].tolist() for gpu in set(gpus)]
        )
        if _readings_match(expected, found):
            yield examined(int(own.sum()), "RCCL call")
        else:
            wanted, seen = (listed(map("{:,}".format, values[0]), 4) for values in (expected, found))
            text = f"Expected {label} to read {wanted} on the first GPU, as in the ledger, found {seen}"
            is_mixed = _readings_match(totals(sizes, own), found)
            yield failed(Reason.MISMATCH, text, "rccl-totals-apart" if is_mixed else None, metric=label)


def _readings_match(expected: list[list[int]], found: list[list[int]]) -> bool:
    """True if the counter has the expected readings. Each inner list holds one GPU's readings.

    A trace puts the readings of all GPUs on one track, so they are then compared in any order.
    """
    if len(found) == 1 < len(expected):
        return sorted(found[0]) == sorted(value for own in expected for value in own)
    return sorted(found) == sorted(expected)


def _each_call(calls: Table, sizes: Ints, series: list[Series], source: Source) -> Violations:
    """Checks that the RCCL byte counter has a sample with the right size, time and GPU for each RCCL call.

    The counter has one of two forms. Either it shows a call's bytes from its start until its end, or it is a running
    total that rises at each call's end. One track may mix the totals of several GPUs. A total is therefore accepted if
    it is any total on the track plus the call's size, or if it is the first total of a communicator.
    """
    has_totals = all(one.values.all() for one in series)
    order = np.argsort(calls.end if has_totals else calls.spans.start, kind="stable")
    times = np.concatenate([one.times[one.values != 0] for one in series])
    sample = np.argsort(times, kind="stable")[np.argsort(order)]
    values = np.concatenate([one.values[one.values != 0] for one in series])[sample]
    owner = np.repeat(np.arange(len(series)), [np.count_nonzero(one.values) for one in series])[sample]
    communicators = calls.spans.argument("comm", parse=hip.number)
    fits = values == sizes
    if has_totals:
        fits[order] &= np.cumsum(fits[order]) <= len(distinct(communicators))
        for index, one in enumerate(series):
            fits |= (owner == index) & np.isin(values - sizes, one.values)
    yield in_table(
        calls,
        ~fits,
        sizes != UNKNOWN,
        detail=lambda row: f"The first moves {sizes[row]:,} bytes, but the counter reads {number(values[row])}",
    )
    if calls.conventions.shares_timestamps and not source.threads_merged:
        is_outside = (times[sample] < calls.spans.start) | (times[sample] > calls.end)
        yield in_table(calls, is_outside, invariant="rccl-bytes-at-their-call")
    attributed = np.array([UNKNOWN if one.gpu is None else one.gpu for one in series])[owner]
    if (known := attributed != UNKNOWN).any():
        gpus, devices = _launched_on(calls, source)
        elsewhere = (gpus != UNKNOWN) & (attributed != gpus) & (attributed != devices)
        yield in_table(
            calls,
            elsewhere | minority(numbered(communicators), attributed, known & (communicators != UNKNOWN)),
            known,
            detail=lambda row: (
                f"The first is attributed to GPU {attributed[row]}"
                + (f" but ran on GPU {gpus[row]}" if elsewhere[row] else "")
            ),
            invariant="rccl-bytes-on-their-gpu",
        )


def _launched_on(calls: Table, source: Source) -> tuple[Ints, Ints]:
    """Returns the GPU index and the HIP device id of the kernel that each RCCL call launched.

    The GPU index is UNKNOWN for a call that launched no kernel.
    """
    work = next((work for work in source.processes if len(work.calls) and len(work)), None)
    if work is None:
        return np.full(len(calls), UNKNOWN), np.full(len(calls), UNKNOWN)
    launches, kernels = work.hip_calls, work.is_kernel & (work.call != NONE)
    gpus = np.full(len(launches), UNKNOWN)
    gpus[work.call[kernels]] = work.spans.gpu[kernels]
    last = last_before(calls.column("thread"), launches.start.searchsorted(calls.end), launches.thread, gpus != UNKNOWN)
    inside = (last != NONE) & (launches.start[last] >= calls.spans.start)
    return np.where(inside, gpus[last], UNKNOWN), work.calls.device[last].astype(np.int64)


@OF_SOURCE.add(
    "derived",
    "copy-bytes-from-copies",
    Reason.MISMATCH,
    f"Expected the counter {BYTES_IN_FLIGHT} to equal the total size of the copies in progress",
)
def _copy_bytes_from_copies(source: Source, context: Context) -> Outcomes:
    if (series := _named(BYTES_IN_FLIGHT, source)) and (copies := source.tables.get("copy")):
        starts, ends, sizes, agents = (
            copies.spans.start,
            copies.end,
            copies.column("bytes"),
            copies.column("destination"),
        )
        in_flight = np.zeros(len(copies), np.int64)
        for own in (agents == agent for agent in distinct(agents)):
            in_flight[own] = _sum_until(starts[own], sizes[own], starts[own] + 1)
            in_flight[own] -= _sum_until(ends[own], sizes[own], starts[own])
        shown = [_has_sample(one.times, one.values, starts, in_flight) for one in series]
        checked = (sizes != UNKNOWN) & (agents != UNKNOWN)
        yield in_table(
            copies,
            ~np.any(shown, axis=0),
            checked,
            detail=lambda row: f"The first should raise the counter to {in_flight[row]:,} bytes",
        )
        if checked.all() and np.any(shown, axis=0).all():
            yield from (found for one in series for found in _readings_without_copies(one, copies))


def _readings_without_copies(series: Series, copies: Table) -> Findings:
    """Yields a failure if a sample of the bytes-in-flight counter differs from the copies in progress at that time.

    The track's name does not reliably identify its agent, so the agent whose copies fit the samples best is assumed.
    """
    times, sizes, agents = series.times, copies.column("bytes"), copies.column("destination")
    in_flight = (
        _sum_until(copies.spans.start[own], sizes[own], times + 1) - _sum_until(copies.end[own], sizes[own], times)
        for own in (agents == agent for agent in distinct(agents))
    )
    expected = min(in_flight, key=lambda one: np.count_nonzero(np.abs(series.values - one) >= BYTES_ROUNDED_TO))
    if len(wrong := np.flatnonzero(np.abs(series.values - expected) >= BYTES_ROUNDED_TO)):
        row = wrong[0]
        text = (
            f"Expected {series.name} to show the {expected[row]:,} bytes in flight, "
            f"found {number(series.values[row])} {copies.spans.at(times[row])}"
        )
        yield failed(Reason.MISMATCH, text)


@OF_SOURCE.add(
    "derived",
    "allocated-bytes-from-allocations",
    Reason.MISMATCH,
    f"Expected the counter {ALLOCATED_BYTES} to rise by the size of each allocation",
)
def _allocated_bytes_from_allocations(source: Source, context: Context) -> Violations:
    """Compares the counter of allocated bytes with the allocations in another file of the same process.

    The file that has this counter does not list the allocations.
    """
    tables = (one.tables.get("allocation") for one in context.facts.sources)
    if (series := _named(ALLOCATED_BYTES, source)) and (table := next(filter(None, tables), None)):
        sizes, starts = table.column("bytes"), table.spans.start
        shown = [_has_sample(one.times, np.diff(one.values, prepend=0), starts, sizes) for one in series]
        checked = table.spans.having("name", "ALLOCATE".__eq__) & (sizes > 0)
        yield in_table(table, ~np.any(shown, axis=0), checked, detail=lambda row: f"The first has {sizes[row]:,} bytes")


def _named(label: str, source: Source) -> list[Series]:
    return [series for series in source.recording.series if f"{series.metric} ".startswith(f"{label} ")]


def _sum_until(times: Ints, sizes: Ints, limits: Ints) -> Ints:
    order = np.argsort(times)
    return np.append(0, np.cumsum(sizes[order]))[times[order].searchsorted(limits)]


def _has_sample(times: Ints, values: np.ndarray, moments: Ints, expected: Ints) -> np.ndarray:
    rows = look_up(times, np.arange(len(times)), moments)
    return np.asarray((rows != UNKNOWN) & (np.abs(np.append(values, 0)[rows] - expected) < BYTES_ROUNDED_TO))
