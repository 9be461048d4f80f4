"""Invariants for HIP graphs: each launch of a graph runs the kernels that were captured."""

from collections import Counter
from functools import cache

import numpy as np

from harness.checks.invariants.kernels import known_to_fail
from harness.checks.invariants.table import OF_WORK, Context, Violations, in_calls
from harness.model.calls import Calls
from harness.model.work import Work
from harness.profiler import hip
from harness.profiler.columns import NONE, last_before, look_up, numbered
from harness.profiler.details import UNKNOWN, Ints, Mask, Narrow
from harness.result import Reason
from harness.text import counted


@OF_WORK.add(
    "launches", "replay-equals-capture", Reason.MISMATCH, "Expected each launch of a graph to run the captured kernels"
)
def _replay_equals_capture(work: Work, context: Context) -> Violations:
    """Checks that each launch of a HIP graph runs the kernels that were captured into that graph.

    Some files do not show which graph was launched, because they store a pointer to the handle instead of its value. A
    launch then passes if it matches any earlier capture.
    """
    if not context.source.traces("kernel") or not (replays := work.calls.named(hip.launches_graph)).any():
        return
    if not (captures := _captures(work)):
        return
    calls = work.calls
    replays &= work.must_be_recorded & (calls.tracing_interval == 0) & (calls.rows > min(captures))
    replays &= ~np.logical_or.accumulate(calls.named(hip.edits_graph))
    kernels = np.flatnonzero(work.own_kernels & work.of_call(replays, False))
    kernels = kernels[np.lexsort((work.spans[kernels].column("dispatch"), work.call[kernels]))]
    launches = np.concatenate(list(captures.values()))
    asked, found = np.split(_sizes(work, launches, kernels), [len(launches)])
    asked = np.stack([asked, _names(work, launches)], axis=1)
    nodes = dict(zip(captures, np.split(asked, np.cumsum(list(map(len, captures.values())))), strict=False))
    found = np.stack([found, work.spans.name[kernels]], axis=1).astype(np.int64)
    is_unsure = ~calls.named(hip.launches) | known_to_fail(work, calls.named(hip.launches))
    unsure = {end for end, rows in captures.items() if is_unsure[rows].any() or (nodes[end][:, 0] == UNKNOWN).any()}
    linear = {end for end, rows in captures.items() if len(set(calls.stream[rows].tolist())) == 1}

    @cache
    def fits(capture: int, row: int, replay: bytes) -> bool:
        ends = [capture] if capture in captures else [end for end in captures if end < row]
        ran = np.frombuffer(replay, np.int64).reshape(-1, 2)
        return any(end in unsure or _is_equal(nodes[end], ran, in_order=end in linear) for end in ends)

    rows, wrong, owners = np.flatnonzero(replays), np.zeros(len(calls), bool), work.call[kernels]
    since = np.array(list(captures))[np.searchsorted(list(captures), rows) - 1] + 1  # the last capture's end
    bounds = owners.searchsorted(rows), owners.searchsorted(rows, "right")
    keys = np.stack([_capture_of(calls, rows), since, *bounds], axis=1).tolist()
    wrong[rows] = [not fits(capture, row, found[first:last].tobytes()) for capture, row, first, last in keys]

    def detail(row: int) -> str:
        counts = sorted({len(own) for end, own in captures.items() if end < row})
        if (ran := int(np.sum(owners == row))) in counts:
            return f"The first runs {counted(ran, 'kernel')}, whose sizes, names or order differ from the capture"
        return f"The first runs {counted(ran, 'kernel')} instead of {' or '.join(map(str, counts[:4]))}"

    yield in_calls(work, wrong, replays, "launch", detail=detail)


def _captures(work: Work) -> dict[int, Ints]:
    """Returns the rows of the launches in each stream capture, keyed by the row of the call that ends the capture.

    A stream joins a capture by waiting for an event that was recorded in it.
    """
    calls = work.calls
    begins, ends = calls.named(hip.begins_capture), calls.named(hip.ends_capture)
    if not ends.any() or (calls.stream[begins | ends] == UNKNOWN).any():
        return {}
    records, joins, events = calls.named(hip.records_event), calls.named(hip.makes_stream_wait), calls.number("event")
    launches = calls.named(hip.may_run_kernels) & ~calls.named(hip.launches_host_function)
    by_stream: dict[int, list[int]] = {}
    by_event: dict[int, list[int] | None] = {}
    captures = {}
    for row in np.flatnonzero(ends | (calls.captured & (begins | records | joins | launches))).tolist():
        capture = by_stream.get(stream := int(calls.stream[row]))
        if begins[row]:
            by_stream[stream] = []
        elif records[row]:
            by_event[events[row]] = capture
        elif joins[row] and capture is None and (joined := by_event.get(events[row])) is not None:
            by_stream[stream] = joined
        elif launches[row] and capture is not None:
            capture.append(row)
        elif ends[row] and capture is not None:
            captures[row] = np.array(capture, np.int64)
            by_stream = {stream: own for stream, own in by_stream.items() if own is not capture}
            by_event = {event: own for event, own in by_event.items() if own is not capture}
    return captures


def _capture_of(calls: Calls, replays: Ints) -> Narrow:
    """Finds the capture from which each launched graph was built, and returns the row of its hipStreamEndCapture call.

    The row is NONE if the recorded graph handles do not identify the capture.
    """
    makes = calls.named(hip.instantiates_graph)
    made = last_before(calls.number("graphExec")[replays], replays, calls.number("pGraphExec"), makes)
    ended = last_before(calls.number("graph")[made], made, calls.number("pGraph"), calls.named(hip.ends_capture))
    return np.where(made == NONE, NONE, ended)


def _sizes(work: Work, launches: Ints, kernels: Ints) -> Ints:
    """Returns a group id for each launch call and kernel. Equal ids mean equal workgroup and grid sizes.

    The ids of `launches` come first in the array, and those of `kernels` follow.
    """
    workgroups, grids = work.calls.launch_sizes(launches)
    asked = np.hstack([np.minimum(workgroups, grids), grids])
    found = np.hstack([work.spans[kernels].sizes("workgroup"), work.spans[kernels].sizes("grid")])
    sizes = np.vstack([asked, found])
    is_known: Mask = np.append((asked > 0).all(axis=1) & (found != UNKNOWN).all(), np.ones(len(found), bool))
    return np.where(is_known, numbered(*sizes.T), UNKNOWN)


def _names(work: Work, launches: Ints) -> Ints:
    """Returns the kernel name that each captured launch should have, as an index into the string table.

    The name is taken from a launch of the same function outside a graph. It is UNKNOWN if there is no such launch.
    """
    functions = work.calls.number("function_address")
    direct = work.own_kernels & (work.of_call(functions) > 0) & (not work.conventions.kernel_aliases)
    return look_up(functions[work.call[direct]], work.spans.name[direct], functions[launches])


def _is_equal(nodes: Ints, kernels: Ints, *, in_order: bool) -> bool:
    """True if the kernels that a graph launch ran match the graph's captured nodes.

    Both arrays have one row per kernel, with an id for its sizes and an id for its name. A node whose name is UNKNOWN
    matches any name.
    """
    if len(nodes) != len(kernels):
        return False
    if in_order:
        return bool(((nodes == kernels) | (nodes == UNKNOWN)).all())
    named, found = (Counter(map(tuple, rows.tolist())) for rows in (nodes[nodes[:, 1] != UNKNOWN], kernels))
    return sorted(nodes[:, 0]) == sorted(kernels[:, 0]) and named <= found
