"""Each launch has its one kernel, of the size that it asked for."""

from dataclasses import replace

import numpy as np

from harness.checks.causes.calls import numbered
from harness.checks.causes.ids import repeats
from harness.checks.causes.pairs import call_failure, work_failure
from harness.checks.causes.work import Work
from harness.profiler import hip
from harness.profiler.details import UNKNOWN, Ints, Mask
from harness.profiler.names import RUNTIMES_OWN
from harness.result import Findings, Reason, Status
from harness.text import counted

MOST_FAILED_TRIES = 2
"""The files hold no call's result. A program that repeats a launch more often is taken to have seen it succeed."""
MAX_SHARED_BYTES = 160 * 1024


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


def _shapes(work: Work) -> Ints:
    """Equal for launches that must all succeed or all fail. The number of blocks hardly decides that."""
    calls = work.calls
    block = calls.spans.argument("dimBlocks", parse=hip.threads)
    columns = [calls.number("function_address", "f"), block, calls.number("sharedMemBytes"), calls.stream]
    return numbered(*columns)


def _seen_to_fail(work: Work, launches: Mask) -> Mask:
    """HIP refuses such arguments, or the thread asked for an error's name before it launched again."""
    calls = work.calls
    block, grid = (calls.spans.argument(name, parse=hip.threads) for name in ("dimBlocks", "numBlocks"))
    refused = (
        (block == 0) | (block > hip.MAX_BLOCK_THREADS) | (grid == 0) | (calls.number("function_address", "f") == 0)
    )
    refused |= calls.number("sharedMemBytes") > MAX_SHARED_BYTES
    for axis in "XYZ":
        refused |= (calls.number(f"gridDim{axis}") == 0) | (calls.number(f"blockDim{axis}") == 0)
    return np.asarray(refused | calls.followed_by_error(launches))


def unlike_their_launch(work: Work) -> Findings:
    calls, own = work.calls, own_kernels(work)
    block, blocks = (work.of_call(calls.spans.argument(name, parse=hip.threads)) for name in ("dimBlocks", "numBlocks"))
    known = own & (block > 0) & (blocks > 0)
    for noun, sizes, due in (("workgroup", work.spans.workgroup, block), ("grid", work.spans.grid, block * blocks)):
        threads = sizes.prod(axis=1)
        if (wrong := known & (sizes[:, 0] != UNKNOWN) & (threads != due)).any():
            row = int(wrong.argmax())
            what = f"{wrong.sum():,} of {counted(own.sum(), 'kernel')} have another {noun} than their launch"
            yield work_failure(
                Reason.MISMATCH, f"{what}; the first has {threads[row]:,} threads for {due[row]:,}", work, row
            )
            break


def misnamed(work: Work) -> Findings:
    """Launches of one function give kernels of one name."""
    functions = work.of_call(work.calls.number("function_address"))
    rows = np.flatnonzero(own_kernels(work) & (functions > 0))
    rows = rows[np.argsort(functions[rows], kind="stable")]
    # An address can pass to another function when a library is reloaded, but not back again.
    pairs = np.unique(functions[rows], return_inverse=True)[1] << 32 | work.spans.name[rows]
    changes = np.flatnonzero(np.diff(pairs, prepend=-1))
    if (returns := repeats(pairs[changes])).any():
        back = changes[returns.argmax()]
        address, name = functions[rows[back]], work.spans.label(rows[back])
        what = f'launches of the function at {address:#x} give the kernel "{name}" and another'
        yield work_failure(Reason.MISMATCH, what, work, int(rows[back - 1]))
