"""Invariants that reject kernels and copies with physically impossible values."""

import re

import numpy as np

from harness.checks.invariants.calls import NEARLY_EQUAL_NS
from harness.checks.invariants.table import (
    OF_SOURCE,
    OF_TABLE,
    OF_WORK,
    Context,
    Violations,
    in_table,
    in_work,
)
from harness.checks.violation import Violation
from harness.model.schema import Field
from harness.model.source import Source
from harness.model.table import Table
from harness.model.work import Work
from harness.profiler import hip
from harness.profiler.columns import (
    distinct,
    neighbours,
    numbered,
    repeats,
)
from harness.profiler.details import UNKNOWN, Codes
from harness.profiler.launch_counters import by_launch
from harness.profiler.metrics import BY_NAME
from harness.profiler.recording import Series
from harness.profiler.spans import Spans
from harness.result import Reason
from harness.text import duration, number

MIN_IDENTICAL_DISPATCHES = 3
MAX_BYTES_PER_NS, MAX_HOST_BYTES_PER_NS = 5_000, 1_000
"""The highest plausible copy speeds in GB/s, between GPUs and to or from the host. Real links are far slower."""
SHORTEST_KERNEL_NS = 100
"""The minimum duration of a kernel. The command processor alone takes over 1 µs between a kernel's two timestamps."""
MAX_THREADS_PER_NS = 50_000
"""The maximum thread launch rate. An MI300X starts about 4,300 per ns: one wave per cycle on each of 32 shader engines.
"""
_REPEATABLE_COUNTER = re.compile(r"GRBM_(COUNT|GUI_ACTIVE)|\w*CYCLES\w*|SQ_WAVES\w*|SQ_INSTS\w*", re.IGNORECASE)
"""Matches the hardware counters that have nearly the same value in identical dispatches of equal duration.

These count cycles, waves or instructions. Counts of cache misses or stalls vary too much.
"""
_MIN_MEANINGFUL_DURATION_NS = 2_000
_HOST_DIRECTIONS = (hip.HOST_TO_DEVICE, hip.DEVICE_TO_HOST)


@OF_TABLE.add(
    "possible-work", "field-in-range", Reason.OUT_OF_RANGE, "Expected each field to lie within its valid range"
)
def _field_in_range(table: Table, context: Context) -> Violations:
    def outside(field: Field, low: int, high: int) -> Violation:
        values = table.column(field.name)
        wrong = (values != UNKNOWN) & ((values < low) | (values > high))
        expectation = f"Expected the {field.title} of each {table.domain.noun} to be from {low:,} to {high:,}"
        return in_table(table, wrong, detail=lambda row: f"The first has {values[row]:,}", expectation=expectation)

    return (outside(field, *field.possible) for field in table.fields if field.possible)


@OF_WORK.add(
    "possible-work", "work-takes-time", Reason.OUT_OF_RANGE, "Expected each kernel and copy to last longer than 0 ns"
)
def _work_takes_time(work: Work, context: Context) -> Violations:
    yield in_work(work, work.spans.duration == 0)


@OF_WORK.add(
    "possible-work",
    "kernel-length-possible",
    Reason.OUT_OF_RANGE,
    "Expected each kernel to last at least as long as a GPU needs to start all its threads",
)
def _kernel_length_possible(work: Work, context: Context) -> Violations:
    if work.is_kernel.any() and not work.conventions.trims_overlaps:
        lengths, threads = work.end - work.spans.start, work.spans.sizes("grid").clip(min=1).prod(axis=1, dtype=float)
        wrong = (lengths < SHORTEST_KERNEL_NS) | (threads > MAX_THREADS_PER_NS * lengths)
        yield in_work(
            work,
            wrong,
            work.is_kernel & (lengths > 0),
            "kernel",
            detail=lambda row: f"The first runs {number(threads[row])} threads in {duration(int(lengths[row]))}",
        )


@OF_WORK.add(
    "possible-work",
    "kernel-size-possible",
    Reason.OUT_OF_RANGE,
    "Expected each kernel to have a grid, and a workgroup of 1 to 1,024 threads",
)
def _kernel_size_possible(work: Work, context: Context) -> Violations:
    if work.is_kernel.any():
        grid, workgroup = work.spans.sizes("grid"), work.spans.sizes("workgroup")
        sized = (
            (grid != UNKNOWN).any(axis=1) | (workgroup != UNKNOWN).any(axis=1) | ("grid" in work.conventions.promises)
        )
        wrong = (np.minimum(grid, workgroup) <= 0).any(axis=1) | (workgroup.prod(axis=1) > hip.MAX_BLOCK_THREADS)
        yield in_work(
            work,
            wrong,
            work.is_kernel & sized,
            "kernel",
            detail=lambda row: (
                f"The first has the grid {grid[row].tolist()} and the workgroup {workgroup[row].tolist()}"
            ),
        )


@OF_WORK.add(
    "possible-work",
    "copy-size-possible",
    Reason.OUT_OF_RANGE,
    "Expected each copy to move at least 1 byte, at under 5,000 GB/s (1,000 GB/s to or from the host)",
)
def _copy_size_possible(work: Work, context: Context) -> Violations:
    if not work.is_kernel.all():
        sizes, lengths = work.spans.bytes, work.end - work.spans.start
        if (too_fast := (sizes > MAX_HOST_BYTES_PER_NS * lengths) & (lengths > 0)).any():
            too_fast &= np.isin(work.direction, _HOST_DIRECTIONS) | (sizes > MAX_BYTES_PER_NS * lengths)
        wrong = (sizes <= 0) | too_fast
        sized = ~work.is_kernel & ((sizes != UNKNOWN) | ("bytes" in work.conventions.promises))
        yield in_work(
            work,
            wrong,
            sized,
            "copy",
            detail=lambda row: f"The first moves {sizes[row]:,} bytes in {duration(int(lengths[row]))}",
        )


@OF_WORK.add(
    "possible-work", "dispatch-id-unique", Reason.DUPLICATE, "Expected each kernel to have a unique dispatch id"
)
def _dispatch_id_unique(work: Work, context: Context) -> Violations:
    yield in_work(
        work, repeats(np.where(work.is_kernel, work.spans.column("dispatch"), UNKNOWN)), work.is_kernel, "kernel"
    )


@OF_WORK.add(
    "possible-work", "kernel-on-a-gpu", Reason.MISMATCH, "Expected each kernel to be on an agent that is a GPU"
)
def _kernel_on_a_gpu(work: Work, context: Context) -> Violations:
    if work.conventions.lists_agents:
        yield in_work(work, work.spans.gpu == UNKNOWN, work.is_kernel, "kernel")
    elif not work.is_kernel.all():
        source, destination = work.spans.column("source"), work.spans.column("destination")
        ends = np.where(work.direction == hip.HOST_TO_DEVICE, source, destination)
        hosts = distinct(ends[np.isin(work.direction, _HOST_DIRECTIONS) & (source != destination) & (ends != UNKNOWN)])
        yield in_work(work, np.isin(work.spans.column("agent"), hosts), work.is_kernel, "kernel")


@OF_WORK.add(
    "possible-work",
    "copy-agents-fit-direction",
    Reason.MISMATCH,
    "Expected each copy to have CPU and GPU agents that match its direction",
)
def _copy_agents_fit_direction(work: Work, context: Context) -> Violations:
    """Checks that each copy's agents fit its direction. For example, a host-to-device copy goes from a CPU to a GPU.

    If the file does not say which agents are GPUs, each agent must at least be a CPU in all copies or a GPU in all.
    """
    if work.is_kernel.all():
        return
    ends = work.spans.column("source"), work.spans.column("destination")
    on_gpus = [np.isin(work.direction, (way, hip.DEVICE_TO_DEVICE)) for way in (hip.DEVICE_TO_HOST, hip.HOST_TO_DEVICE)]
    checked, gpus = work.direction != UNKNOWN, np.array([agent.logical_index for agent in work.recording.agents])
    if not work.conventions.lists_agents:
        checked &= (ends[0] != UNKNOWN) | (ends[1] != UNKNOWN)
        gpus = np.concatenate([work.spans.column("agent")[work.is_kernel], ends[0][on_gpus[0]], ends[1][on_gpus[1]]])
        gpus = gpus[gpus > 0]  # the first agent is a CPU
    misfits = [(end == UNKNOWN) | (np.isin(end, gpus) != on_gpu) for end, on_gpu in zip(ends, on_gpus, strict=True)]

    def detail(row: int) -> str:
        source, destination = ("no agent" if end[row] == UNKNOWN else f"agent {end[row]}" for end in ends)
        return f"The first goes from {source} to {destination}"

    yield in_work(work, misfits[0] | misfits[1], checked, "copy", detail=detail)


@OF_WORK.add(
    "possible-work",
    "peer-copy-labelled",
    Reason.MISMATCH,
    "Expected each copy between two GPUs to be labelled device-to-device",
)
def _peer_copy_labelled(work: Work, context: Context) -> Violations:
    if not work.is_kernel.all():
        yield in_work(work, work.mislabelled, work.between_gpus, "copy")


@OF_WORK.add(
    "unique",
    "work-not-repeated",
    Reason.DUPLICATE,
    "Expected no kernel or copy to be recorded twice with nearly equal times",
)
def _work_not_repeated(work: Work, context: Context) -> Violations:
    """Finds kernels and copies that are recorded twice, with slightly different times.

    Two that may really have run in parallel are allowed. They are branches of one graph, or may be on different
    streams.
    """
    spans, duplicates = work.spans, np.zeros(len(work), bool)
    earlier, later = neighbours(spans.lane, spans.name)
    close = np.abs(spans.start[later] - spans.start[earlier]) <= NEARLY_EQUAL_NS
    if len(earlier := earlier[close]):
        later = later[close]
        dispatches, streams, overlap = spans.column("dispatch"), spans.stream, work.end[earlier] - spans.start[later]
        alike = (np.abs(work.end[later] - work.end[earlier]) <= NEARLY_EQUAL_NS) & (overlap > 0)
        alike &= (spans.start[later] != spans.start[earlier]) & (streams[later] == streams[earlier])
        one_call = work.ids[later] == work.ids[earlier]
        of_a_graph = one_call & (
            work.of_call(work.calls.named(hip.launches_graph), True)[later] if len(work.calls) else True
        )
        within_a_stream = (
            ~of_a_graph & (~one_call | work.is_kernel[later]) & (streams[later] > 0) & (overlap > 5 * NEARLY_EQUAL_NS)
        )
        duplicates[later] = alike & ((one_call & (dispatches[later] == dispatches[earlier])) | within_a_stream)
    yield in_work(work, duplicates)


@OF_SOURCE.add(
    "possible-work",
    "counter-like-its-peers",
    Reason.OUT_OF_RANGE,
    "Expected no dispatch to have a far higher counter value than identical dispatches of similar duration",
)
def _counter_like_its_peers(source: Source, context: Context) -> Violations:
    counters = [
        one
        for one in source.recording.series
        if one.metric not in BY_NAME and _REPEATABLE_COUNTER.fullmatch(one.metric)
    ]
    if counters and len(kernels := source.recording.kernels):
        shapes = numbered(kernels.name.astype(np.int64), *kernels.grid.T, *kernels.workgroup.T)
        yield from (_outliers(one, kernels, shapes, context.limits["max_count_factor"]) for one in counters)


def _outliers(counter: Series, kernels: Spans, shapes: Codes, factor: float) -> Violation:
    rows, values = by_launch(counter, kernels)
    totals, counted_for = np.bincount(rows, values, len(kernels)), distinct(rows)
    counted_for = counted_for[np.argsort(shapes[counted_for], kind="stable")]
    usual, excess = np.zeros(len(kernels)), np.zeros(len(kernels))
    for alike in np.split(counted_for, np.flatnonzero(np.diff(shapes[counted_for])) + 1):
        if len(alike) >= MIN_IDENTICAL_DISPATCHES and (median := np.median(totals[alike])):
            lengths = kernels.duration[alike].clip(min=_MIN_MEANINGFUL_DURATION_NS)
            usual[alike], excess[alike] = median, totals[alike] / median / np.maximum(lengths / np.median(lengths), 1)

    def detail(row: int) -> str:
        return f"The worst has {counter.metric} {number(totals[row])}, against a median of {number(usual[row])}"

    return Violation(kernels, "kernel", excess > factor, usual > 0, detail, excess)
