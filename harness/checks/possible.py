"""What no kernel, copy or call can be like, whatever caused it."""

import re
from collections.abc import Iterator

import numpy as np

from harness.checks.causes.pairs import call_failure, work_failure
from harness.checks.causes.work import Work
from harness.profiler import hip
from harness.profiler.columns import blocks, distinct, gathered, narrowed, numbered, repeats
from harness.profiler.details import UNKNOWN, Ints, Mask
from harness.profiler.launch_counters import by_launch
from harness.profiler.metrics import BY_NAME
from harness.profiler.names import plain_kernel_name
from harness.profiler.recording import Recording
from harness.profiler.spans import Spans
from harness.result import Findings, Reason, failed
from harness.text import counted, number

A_MOMENT_NS = 2_000
FEWEST_LAUNCHES_ALIKE = 3
MOST_BYTES_A_NANOSECOND = 5_000
"""Far beyond any link that a copy engine uses."""
_FOLLOWS_TIME = re.compile(r"GRBM_(COUNT|GUI_ACTIVE)|\w*CYCLES\w*|SQ_WAVES\w*|SQ_INSTS\w*", re.IGNORECASE)
"""Counters that cannot grow manifold while a kernel's size and length stay. Cache misses and stalls can."""
_SHORTEST_TELLING_KERNEL_NS = 2_000


def impossible_work(work: Work) -> Findings:
    spans, calls, kernels = work.spans, work.hip_calls, work.is_kernel
    if (instant := (calls.duration == 0) & ~calls.unclosed).any():
        what = f"{instant.sum():,} of {counted(len(calls), 'HIP call')} last 0 ns; the first"
        yield call_failure(Reason.OUT_OF_RANGE, what, work, int(instant.argmax()))
    if not work.is_trace and len(calls) and (blank := _with_null_argument(calls)).any():
        what = f"{blank.sum():,} of {counted(len(calls), 'HIP call')} have an argument that is NULL; the first"
        yield call_failure(Reason.MISSING, what, work, int(blank.argmax()))
    if not len(work):
        return
    grid, workgroup, dispatches = spans.sizes("grid"), spans.sizes("workgroup"), spans.column("dispatch")
    sized = (grid != UNKNOWN).any(axis=1) | (workgroup != UNKNOWN).any(axis=1) | (not work.is_trace)
    of_kernels, of_copies = counted(kernels.sum(), "kernel"), counted((~kernels).sum(), "copy")
    no_threads = kernels & sized & (np.minimum(grid, workgroup) <= 0).any(axis=1)
    oversized = kernels & (workgroup.prod(axis=1) > hip.MAX_BLOCK_THREADS)
    empty = ~kernels & (spans.bytes == 0 if work.is_trace else spans.bytes <= 0)
    too_quick = ~kernels & (spans.bytes > MOST_BYTES_A_NANOSECOND * (work.end - spans.start)) & (work.end > spans.start)
    shared_id = repeats(np.where(kernels, dispatches, UNKNOWN))
    off_gpu = kernels & (np.isin(spans.column("agent"), _hosts(work)) if work.is_trace else spans.gpu == UNKNOWN)
    cases = (
        (Reason.OUT_OF_RANGE, spans.duration == 0, f"{len(work):,} kernels and copies last 0 ns"),
        (Reason.OUT_OF_RANGE, no_threads, f"{of_kernels} have a grid or a workgroup of no threads"),
        (Reason.OUT_OF_RANGE, oversized, f"{of_kernels} have a workgroup of over {hip.MAX_BLOCK_THREADS:,} threads"),
        (Reason.OUT_OF_RANGE, empty, f"{of_copies} move no bytes"),
        (Reason.OUT_OF_RANGE, too_quick, f"{of_copies} move over {MOST_BYTES_A_NANOSECOND:,} GB a second"),
        (Reason.DUPLICATE, shared_id, f"{of_kernels} have the dispatch id of another"),
        (Reason.MISMATCH, off_gpu, f"{of_kernels} are on an agent that is no GPU"),
    )
    for reason, wrong, what in cases:
        if wrong.any():
            yield work_failure(reason, f"{wrong.sum():,} of {what}; the first", work, int(wrong.argmax()))


def _with_null_argument(calls: Spans) -> Mask:
    """The profiler writes each as text, a null pointer too."""
    table = calls.details.argument_table()
    return table.summed([value is None for _, value in table.pairs], calls.id) > 0


def _hosts(work: Work) -> Ints:
    """The agents at the host's end of copies."""
    source, destination = work.spans.column("source"), work.spans.column("destination")
    ends = np.where(work.direction == hip.HOST_TO_DEVICE, source, destination)
    return distinct(ends[np.isin(work.direction, (hip.HOST_TO_DEVICE, hip.DEVICE_TO_HOST)) & (source != destination)])


def wrong_agents(work: Work, gpu_agents: Ints | None) -> Findings:
    """Only a database says which agents are GPUs. In a trace, none can be the host here and a GPU there."""
    directions = work.direction
    ends = work.spans.column("source"), work.spans.column("destination")
    on_gpus = (
        np.isin(directions, (hip.DEVICE_TO_HOST, hip.DEVICE_TO_DEVICE)),
        np.isin(directions, (hip.HOST_TO_DEVICE, hip.DEVICE_TO_DEVICE)),
    )
    judged = directions != UNKNOWN
    if gpu_agents is None:
        judged &= (ends[0] != UNKNOWN) | (ends[1] != UNKNOWN)
        gpu_agents = np.concatenate(
            [work.spans.column("agent")[work.is_kernel], ends[0][on_gpus[0]], ends[1][on_gpus[1]]]
        )
        gpu_agents = gpu_agents[gpu_agents > 0]  # the first agent is a CPU
    else:
        # The reader tells of a host copy with one agent at both ends.
        judged &= (ends[0] != ends[1]) | (ends[0] == UNKNOWN) | (directions == hip.DEVICE_TO_DEVICE)
    wrong = np.zeros(len(work), bool)
    for end, on_gpu in zip(ends, on_gpus, strict=True):
        wrong |= judged & ((end == UNKNOWN) | (np.isin(end, gpu_agents) != on_gpu))
    if wrong.any():
        row = int(wrong.argmax())
        source, destination = ("no agent" if end[row] == UNKNOWN else f"agent {end[row]}" for end in ends)
        what = f"{wrong.sum():,} of {counted(judged.sum(), 'copy')} name agents that do not fit their direction"
        yield work_failure(Reason.MISMATCH, f"{what}; the first goes from {source} to {destination}", work, row)


def calls_twice(work: Work) -> Findings:
    """A thread is in one call at a time."""
    calls, twins = work.hip_calls, [np.empty(0, np.int64)]
    if work.is_trace and not _lie_at_several_depths(calls):
        return
    for earlier_rows, later_rows in _neighbours_by_block(calls):
        earlier, later = calls[earlier_rows], calls[later_rows]
        inside = (later.start < earlier.end) & (later.start != earlier.start)
        if work.traced_calls.threads_merged and inside.any():
            # Two threads may enter one function at once, and draw their ids in either order.
            ids = work.ids_of(later)
            inside &= (later.start - earlier.start <= A_MOMENT_NS) & (ids == work.ids_of(earlier)) & (ids != UNKNOWN)
        twins.append(later_rows[inside])
    if len(rows := np.concatenate(twins)):
        what = f"{len(rows):,} of {counted(len(calls), 'HIP call')} begin while their thread is in the same call"
        yield call_failure(Reason.DUPLICATE, f"{what}; the first", work, int(rows.min()))


def _lie_at_several_depths(spans: Spans) -> bool:
    """Whether those of some one name do. In a trace, a slice that begins within another lies deeper."""
    if not len(depths := spans.depth) or depths.min() == depths.max():
        return False
    names, by_name = spans.name, np.zeros(len(spans.strings), np.int32)
    by_name[names] = depths
    return bool((gathered(by_name, names) != depths).any())


def _neighbours_by_block(spans: Spans) -> Iterator[tuple[Ints, Ints]]:
    unpaired = np.empty(0, np.int64)
    for block in blocks(len(spans)):
        rows = np.concatenate([unpaired, np.arange(block.start, block.stop)])
        earlier, later = _neighbours(spans[rows].lane, spans[rows].name)
        yield rows[earlier], rows[later]
        unpaired = np.delete(rows, earlier)


def work_twice(work: Work) -> Findings:
    """A graph runs its branches side by side, and so do two streams that a file does not tell apart."""
    if not len(spans := work.spans):
        return
    earlier, later = _neighbours(spans.lane, spans.name)
    close = _close(spans.start, earlier, later)
    if not len(earlier := earlier[close]):
        return
    later = later[close]
    dispatches, streams = spans.column("dispatch"), spans.stream
    overlap = work.end[earlier] - spans.start[later]
    alike = _close(work.end, earlier, later) & (overlap > 0)
    alike &= (spans.start[later] != spans.start[earlier]) & (streams[later] == streams[earlier])
    one_call = work.ids[later] == work.ids[earlier]
    same_ids = one_call & (dispatches[later] == dispatches[earlier])
    of_a_graph = (
        one_call & work.of_call(work.calls.named(hip.launches_graph), True)[later] if len(work.calls) else one_call
    )
    within_a_stream = (
        ~of_a_graph & (~one_call | work.is_kernel[later]) & (streams[later] > 0) & (overlap > 5 * A_MOMENT_NS)
    )
    if (twins := alike & (same_ids | within_a_stream)).any():
        what = f"{twins.sum():,} of {len(work):,} kernels and copies repeat another a moment later; the first"
        yield work_failure(Reason.DUPLICATE, what, work, int(later[twins].min()))


def _neighbours(lanes: np.ndarray, names: np.ndarray) -> tuple[Ints, Ints]:
    """Each row with the next one of its lane and name."""
    keys = narrowed(numbered(lanes, names))  # numpy sorts narrow integers by radix, in linear time
    order = np.argsort(keys, kind="stable")
    alike = np.diff(keys[order]) == 0
    return order[:-1][alike], order[1:][alike]


def _close(times: Ints, earlier: Ints, later: Ints) -> Mask:
    return np.asarray(np.abs(times[later] - times[earlier]) <= A_MOMENT_NS)


def counter_outliers(recording: Recording, factor: float) -> Findings:
    """One of several launches that are alike counts far more than the others, though it lasts no longer."""
    series = [one for one in recording.series if one.metric not in BY_NAME and _FOLLOWS_TIME.fullmatch(one.metric)]
    if not series or not len(kernels := recording.kernels):
        return
    shapes = numbered(kernels.name.astype(np.int64), *kernels.grid.T, *kernels.workgroup.T)
    for one in series:
        rows, values = by_launch(one, kernels)
        totals, counted_for = np.bincount(rows, values, len(kernels)), distinct(rows)
        counted_for = counted_for[np.argsort(shapes[counted_for], kind="stable")]
        for alike in np.split(counted_for, np.flatnonzero(np.diff(shapes[counted_for])) + 1):
            if len(alike) < FEWEST_LAUNCHES_ALIKE or not (usual := np.median(totals[alike])):
                continue
            lengths = kernels.duration[alike].clip(min=_SHORTEST_TELLING_KERNEL_NS)
            excess = totals[alike] / usual / np.maximum(lengths / np.median(lengths), 1)
            if excess.max() > factor:
                row = int(alike[excess.argmax()])
                when = (kernels.start[row] - recording.spans.start[0]) / 1e9
                name = plain_kernel_name(kernels.label(row))
                seen = f"{one.metric} is {number(totals[row])} for the launch of {name} at {when:.6f} s"
                others = f"the {len(alike):,} launches like it have a median of {number(usual)}, and last about as long"
                yield failed(Reason.OUT_OF_RANGE, f"{seen}; {others}", gpu=one.gpu, subject=one.metric)
                return
