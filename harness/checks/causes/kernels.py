"""Each launch has its one kernel, of the size that it asked for."""

import numpy as np
from msgspec.structs import replace

from harness.checks.causes.pairs import call_failure, work_failure
from harness.checks.causes.work import Work
from harness.profiler import hip
from harness.profiler.columns import numbered, repeats
from harness.profiler.details import UNKNOWN, Codes, Mask
from harness.profiler.names import RUNTIMES_OWN
from harness.result import Findings, Reason, Status
from harness.text import counted

MOST_FAILED_TRIES = 2
"""The files hold no call's result. A program that repeats a launch more often is taken to have seen it succeed."""
MAX_SHARED_BYTES = 160 * 1024
_FUNCTION = ("function_address", "func", "f")


def own_kernels(work: Work) -> Mask:
    """Without those that the runtime adds, such as the one that sets up the heap."""
    return work.is_kernel & ~work.spans.having("name", lambda name: name.startswith(RUNTIMES_OWN))


def lost_or_doubled(work: Work) -> Findings:
    calls = work.calls
    launches, kernels = calls.named(hip.launches), work.total_by_call(own_kernels(work))
    total = counted(launches.sum(), "launch")
    if (doubled := launches & (kernels > 1)).any():
        what = f"{doubled.sum():,} of {total} have more than one kernel; the first"
        yield call_failure(Reason.DUPLICATE, what, work, int(doubled.argmax()))
    if not (bare := launches & (kernels == 0)).any():
        return
    bare &= work.due & ~_seen_to_fail(work, launches)
    shape = _shapes(work)
    surely = bare & np.isin(shape, shape[launches & (kernels > 0)])
    surely |= bare & (np.bincount(shape[bare], minlength=len(calls))[shape] > MOST_FAILED_TRIES)
    if bare.any():
        what = f"{bare.sum():,} of {total} have no kernel; the first"
        first = int(surely.argmax() if surely.any() else bare.argmax())
        failure = call_failure(Reason.MISSING, what, work, first, with_wait=True)
        doubt = "the launch may have failed: the file holds no call's result, and no launch like it has a kernel"
        yield failure if surely.any() else replace(failure, status=Status.WARN, hint=doubt)


def short_replays(work: Work) -> Findings:
    """A graph has the same kernels in each launch. The runtime may add some of its own to one."""
    calls = work.calls
    graphs = np.where(calls.named(hip.launches_graph), calls.number("graphExec"), UNKNOWN)
    if (graphs == UNKNOWN).all() or calls.named(hip.changes_graph).any():
        return
    lives = np.cumsum(calls.named("hipGraphExecDestroy".__eq__))  # a handle may be given out again
    graphs = np.where(graphs == UNKNOWN, UNKNOWN, numbered(graphs, lives))
    worked = work.total_by_call(work.is_kernel) > 0
    if (bare := (graphs != UNKNOWN) & ~worked & np.isin(graphs, graphs[worked]) & work.due).any():
        what = (
            f"{bare.sum():,} of {np.count_nonzero(graphs != UNKNOWN):,} launches of graphs have none of their kernels"
        )
        yield call_failure(Reason.MISSING, f"{what}; the first", work, int(bare.argmax()), with_wait=True)
    counts, most = work.total_by_call(own_kernels(work)), np.zeros(graphs.max() + 1, np.int64)
    replays = np.flatnonzero(graphs != UNKNOWN)
    np.maximum.at(most, graphs[replays], counts[replays])
    if (short := (graphs != UNKNOWN) & worked & (counts < most[graphs]) & work.due).any():
        row = int(short.argmax())
        expected = f"Expected {counted(most[graphs[row]], 'kernel')} in each launch of a graph, as in its fullest"
        what = f"{expected}, found {counts[row]:,}. {short.sum():,} of {len(replays):,} launches have too few"
        yield call_failure(Reason.MISSING, f"{what}; the first", work, row, with_wait=True)


def lost_fills(work: Work) -> Findings:
    """A kernel sets a GPU's memory, and the CPU sets the host's."""
    calls = work.calls
    fills, worked = calls.named(hip.fills), work.total_by_call(work.is_kernel) > 0
    if not (fills & worked).any() or not (bare := fills & ~worked).any():
        return
    addresses = calls.number("dst", "dest")
    if (calls.named(hip.pins_host_memory) | calls.named(hip.shares_memory)).any():
        bare &= np.isin(addresses, addresses[fills & worked])
    bare &= (calls.number("sizeBytes", "count") > 0) & (addresses > 0)
    if (bare := bare & work.due & ~calls.followed_by_error(fills)).any():
        what = f"{bare.sum():,} of {fills.sum():,} calls that set memory lack the kernel that the others have"
        yield call_failure(Reason.MISSING, f"{what}; the first", work, int(bare.argmax()), with_wait=True)


def _shapes(work: Work) -> Codes:
    """Equal for launches that must all succeed or all fail. The number of blocks hardly decides that."""
    calls = work.calls
    workgroups, _ = calls.launch_sizes(np.arange(len(calls)))
    return numbered(calls.number(*_FUNCTION), *workgroups.T, calls.number("sharedMemBytes"), calls.stream)


def _seen_to_fail(work: Work, launches: Mask) -> Mask:
    """HIP refuses such arguments, or the thread asked for an error's name before it launched again."""
    calls = work.calls
    block, grid = calls.launch_sizes(np.arange(len(calls)))
    refused = ((block == 0) | (grid == 0) | (grid > hip.MAX_THREADS_AN_AXIS)).any(axis=1)
    refused |= block.astype(float).prod(axis=1) > hip.MAX_BLOCK_THREADS
    refused |= (calls.number(*_FUNCTION) == 0) | (calls.number("sharedMemBytes") > MAX_SHARED_BYTES)
    return np.asarray(refused | calls.followed_by_error(launches))


def unlike_their_launch(work: Work) -> Findings:
    own = own_kernels(work) & work.of_call(work.calls.named(hip.launches), False)
    workgroups, grids = work.calls.launch_sizes(work.call)
    workgroups = np.where(grids > 0, np.minimum(workgroups, grids), workgroups)  # HIP cuts each axis down to the grid
    sides = (work.spans.sizes("workgroup"), work.spans.sizes("grid")), (workgroups, grids)
    for noun, sizes, due in zip(("workgroup", "grid"), *sides, strict=True):
        if (wrong := own & (due > 0).all(axis=1) & (sizes[:, 0] != UNKNOWN) & (sizes != due).any(axis=1)).any():
            row = int(wrong.argmax())
            what = f"{wrong.sum():,} of {counted(own.sum(), 'kernel')} have another {noun} than their launch"
            seen, expected = ("x".join(map(str, side[row])) for side in (sizes, due))
            yield work_failure(Reason.MISMATCH, f"{what}; the first has {seen} threads for {expected}", work, row)
            return


def misnamed(work: Work) -> Findings:
    """Launches of one function give kernels of one name."""
    functions = work.of_call(work.calls.number("function_address"))
    rows = np.flatnonzero(own_kernels(work) & (functions > 0))
    rows = rows[np.argsort(functions[rows], kind="stable")]
    # An address can pass to another function when a library is reloaded, but not back again.
    pairs = numbered(functions[rows], work.spans.name[rows])
    changes = np.flatnonzero(np.diff(pairs, prepend=-1))
    if (returns := repeats(pairs[changes])).any():
        back = changes[returns.argmax()]
        address, name = functions[rows[back]], work.spans.label(rows[back])
        what = f'launches of the function at {address:#x} give the kernel "{name}" and another'
        yield work_failure(Reason.MISMATCH, what, work, int(rows[back - 1]))
