"""Each launch has its one kernel, of the size that it asked for."""

import numpy as np

from harness.checks.invariants.table import (
    OF_WORK,
    Context,
    Violations,
    in_calls,
    in_work,
)
from harness.model.work import Work
from harness.profiler import hip
from harness.profiler.columns import minority, neighbours, numbered, repeats
from harness.profiler.details import UNKNOWN, Codes, Column, Ints, Mask
from harness.result import Reason

MOST_FAILED_TRIES = 2
"""Few files hold a call's result. A program that repeats a launch more often is taken to have seen it succeed."""
MAX_SHARED_BYTES = 160 * 1024
_FUNCTION = ("function_address", "func", "f")


@OF_WORK.add("launches", "launch-has-one-kernel", Reason.DUPLICATE, "no launch to have more than one kernel")
def _launch_has_one_kernel(work: Work, context: Context) -> Violations:
    if work.is_kernel.any() and (launches := work.calls.named(hip.launches)).any():
        yield in_calls(work, work.total_by_call(work.own_kernels) > 1, launches, "launch")


@OF_WORK.add("launches", "launch-has-kernel", Reason.MISSING, "each launch to have its kernel")
def _launch_has_kernel(work: Work, context: Context) -> Violations:
    if not context.source.traces("kernel") or not (launches := work.calls.named(hip.launches)).any():
        return
    fulfilled = launches & (work.total_by_call(work.own_kernels) > 0)
    bare, doubt = launches & ~fulfilled, None
    if bare.any():
        bare &= work.must_be_recorded & ~seen_to_fail(work, launches)
        shape, calls = _shapes(work), work.calls
        groups = (shape, *map(numbered, (calls.device, calls.spans.lane, calls.stream)))
        succeeded = (calls.spans.column("result")[bare] == 0).any() or np.isin(shape[bare], shape[fulfilled]).any()
        if not succeeded and not any(_all_fail_repeatedly(group, bare, fulfilled) for group in groups):
            doubt = "the launch may have failed: the file holds no call's result, and no launch like it has a kernel"
    yield in_calls(work, bare, bare | fulfilled, "launch", doubt=doubt)


@OF_WORK.add("launches", "failed-launch-has-no-kernel", Reason.MISMATCH, "no launch that failed to have a kernel")
def _failed_launch_has_no_kernel(work: Work, context: Context) -> Violations:
    if work.is_kernel.any() and (results := work.hip_calls.column("result")).max(initial=0) > 0:
        refused = work.calls.named(hip.launches) & (results > 0)
        ran = work.total_by_call(work.own_kernels) > 0
        yield in_calls(work, ran, refused, "failed launch", detail=lambda row: f"returned the error {results[row]}")


@OF_WORK.add(
    "launches", "replays-alike", Reason.MISSING, "each launch of a graph to have as many kernels as its fullest"
)
def _replays_alike(work: Work, context: Context) -> Violations:
    """The runtime may add some kernels of its own to one."""
    if not len(work):
        return
    calls = work.calls
    if not (replays := calls.named(hip.launches_graph)).any() or calls.named(hip.changes_graph).any():
        return
    handles = calls.number("graphExec")
    replays &= handles != UNKNOWN
    graphs = numbered(handles, np.cumsum(calls.named("hipGraphExecDestroy".__eq__)))  # a handle may be given out again
    worked, counts = work.total_by_call(work.is_kernel) > 0, work.total_by_call(work.own_kernels)
    most = np.zeros(graphs.max() + 1, np.int64)
    np.maximum.at(most, graphs[replays], counts[replays])
    short = (counts < most[graphs]) | (~worked & np.isin(graphs, graphs[replays & worked]))
    yield in_calls(
        work,
        short,
        replays & work.must_be_recorded,
        "launch",
        detail=lambda row: f"has {counts[row]:,} of {most[graphs[row]]:,}",
    )


@OF_WORK.add(
    "launches", "fill-has-kernel", Reason.MISSING, "each call that sets memory to have a kernel, as the others do"
)
def _fill_has_kernel(work: Work, context: Context) -> Violations:
    """A kernel sets a GPU's memory, and the CPU sets the host's."""
    if not len(work) or not (fills := work.calls.named(hip.fills)).any():
        return
    calls, worked = work.calls, work.total_by_call(work.is_kernel) > 0
    if (fills & worked).any() and (bare := fills & ~worked).any():
        addresses = calls.number("dst", "dest")
        if (calls.named(hip.pins_host_memory) | calls.named(hip.shares_memory)).any():
            bare &= np.isin(addresses, addresses[fills & worked])
        bare &= (calls.number("sizeBytes", "count") > 0) & (addresses > 0)
        yield in_calls(work, bare & work.must_be_recorded & ~calls.failed(fills), fills)


@OF_WORK.add(
    "kernels", "kernel-has-launch-size", Reason.MISMATCH, "each kernel to have the grid and the workgroup of its launch"
)
def _kernel_has_launch_size(work: Work, context: Context) -> Violations:
    own = work.own_kernels & work.of_call(work.calls.named(hip.launches), False)
    workgroups, grids = work.calls.launch_sizes(work.call)
    workgroups = np.where(grids > 0, np.minimum(workgroups, grids), workgroups)  # HIP cuts each axis down to the grid
    found, expected = (work.spans.sizes("grid"), work.spans.sizes("workgroup")), (grids, workgroups)
    told = [(asked > 0).all(axis=1) & (sizes[:, 0] != UNKNOWN) for sizes, asked in zip(found, expected, strict=True)]
    wrong = [known & (sizes != asked).any(axis=1) for sizes, asked, known in zip(found, expected, told, strict=True)]

    def detail(row: int) -> str:
        which = int(wrong[1][row])
        seen, asked = ("x".join(map(str, side[which][row])) for side in (found, expected))
        return f"has a {('grid', 'workgroup')[which]} of {seen} threads instead of {asked}"

    yield in_work(work, wrong[0] | wrong[1], own & (told[0] | told[1]), "kernel", detail=detail)


@OF_WORK.add(
    "kernels", "function-has-one-name", Reason.MISMATCH, "the launches of one function to give kernels of one name"
)
def _function_has_one_name(work: Work, context: Context) -> Violations:
    functions = work.of_call(work.calls.number("function_address"))
    if not len(rows := np.flatnonzero(known := work.own_kernels & (functions > 0))):
        return
    rows, wrong = rows[np.argsort(functions[rows], kind="stable")], np.zeros(len(work), bool)
    # An address can pass to another function when a library is reloaded, but not back again.
    pairs = numbered(functions[rows], work.spans.name[rows])
    changes = np.flatnonzero(np.diff(pairs, prepend=-1))
    wrong[rows[changes[repeats(pairs[changes])] - 1]] = True
    yield in_work(work, wrong, known, "kernel", detail=lambda row: f"is of the function at {functions[row]:#x}")


@OF_WORK.add(
    "kernels", "kernel-has-launch-lds", Reason.MISMATCH, "each kernel to have the LDS that its launch asked for"
)
def _kernel_has_launch_lds(work: Work, context: Context) -> Violations:
    """It also has the LDS that its code declares, which is the same for each of its launches."""
    asked, found = work.of_call(work.calls.number("sharedMemBytes")), work.spans.column("lds")
    judged = work.own_kernels & (asked != UNKNOWN) & (found != UNKNOWN)
    wrong = found < asked
    if _varies(found[judged]):
        symbols = work.spans.column("kernel")
        wrong |= minority(numbered(symbols, asked), found, judged & (symbols > 0))
    yield in_work(
        work, wrong, judged, "kernel", detail=lambda row: f"has {found[row]:,} bytes for a launch with {asked[row]:,}"
    )


@OF_WORK.add("possible-work", "symbol-fixes-resources", Reason.MISMATCH, "the kernels of one symbol to be alike")
def _symbol_fixes_resources(work: Work, context: Context) -> Violations:
    """A new limit on the stack changes the scratch size."""
    if not work.is_kernel.any():
        return
    fields: tuple[Column, ...] = ("vgprs", "accum_vgprs", "sgprs", "scratch")
    for name in fields[:-1] if work.traced_calls.named("hipDeviceSetLimit".__eq__).any() else fields:
        values = work.spans.column(name)
        if _varies(values[judged := work.is_kernel & (values != UNKNOWN)]):
            symbols = work.spans.column("kernel")
            wrong = minority(symbols, values, judged & (symbols > 0))
            yield in_work(work, wrong, judged, "kernel", expectation=f"the kernels of one symbol to agree in `{name}`")


@OF_WORK.add(
    "possible-work", "dispatch-ids-rise", Reason.OUT_OF_RANGE, "a queue's kernels to run in the order of their ids"
)
def _dispatch_ids_rise(work: Work, context: Context) -> Violations:
    """They may overlap."""
    ids, queues, wrong = work.spans.column("dispatch"), work.spans.column("queue"), np.zeros(len(work), bool)
    rows = np.flatnonzero(judged := work.is_kernel & (ids > 0) & (queues > 0))
    if (np.diff(ids[rows]) < 0).any():
        earlier, later = (rows[side] for side in neighbours(queues[rows], work.spans.column("agent")[rows]))
        wrong[later] = (ids[later] < ids[earlier]) & (work.spans.start[later] > work.end[earlier])
    yield in_work(work, wrong, judged, "kernel", detail=lambda row: f"has id {ids[row]}, and follows a higher one")


def _varies(values: Ints) -> bool:
    return bool(len(values) and values.min() < values.max())


def _all_fail_repeatedly(groups: Codes, bare: Mask, fulfilled: Mask) -> bool:
    """Whether some one shape, GPU, thread or stream got many launches, and has no kernel."""
    return bool((np.bincount(groups[bare & ~np.isin(groups, groups[fulfilled])]) > MOST_FAILED_TRIES).any())


def _shapes(work: Work) -> Codes:
    """Equal for launches that must all succeed or all fail. The number of blocks hardly decides that."""
    calls = work.calls
    workgroups, _ = calls.launch_sizes(np.arange(len(calls)))
    return numbered(calls.number(*_FUNCTION), *workgroups.T, calls.number("sharedMemBytes"), calls.stream)


def seen_to_fail(work: Work, launches: Mask) -> Mask:
    """HIP refuses such arguments, or the file shows that the launch failed."""
    calls = work.calls
    block, grid = calls.launch_sizes(np.arange(len(calls)))
    refused = ((block == 0) | (grid == 0) | (grid > hip.MAX_THREADS_AN_AXIS)).any(axis=1)
    refused |= block.astype(float).prod(axis=1) > hip.MAX_BLOCK_THREADS
    refused |= (calls.number(*_FUNCTION) == 0) | (calls.number("sharedMemBytes") > MAX_SHARED_BYTES)
    return np.asarray(refused | calls.failed(launches))
