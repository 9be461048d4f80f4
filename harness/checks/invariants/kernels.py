"""Invariants for kernel launches: each launch has exactly one kernel, with the sizes that it requested."""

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
from harness.text import counted

MAX_FAILED_TRIES = 2
"""Up to this many identical launches may lack a kernel, on the assumption that they failed.

Few files store a call's return value, so a failed launch looks like a lost kernel. But a program is unlikely to repeat
a failing launch more often than this.
"""
MAX_SHARED_BYTES = 160 * 1024
_FUNCTION = ("function_address", "func", "f")


@OF_WORK.add("launches", "launch-has-one-kernel", Reason.DUPLICATE, "Expected no launch to have more than one kernel")
def _launch_has_one_kernel(work: Work, context: Context) -> Violations:
    if work.is_kernel.any() and (launches := work.calls.named(hip.launches)).any():
        yield in_calls(work, work.total_by_call(work.own_kernels) > 1, launches, "launch")


@OF_WORK.add("launches", "launch-has-kernel", Reason.MISSING, "Expected each kernel launch to have a recorded kernel")
def _launch_has_kernel(work: Work, context: Context) -> Violations:
    if not context.source.traces("kernel") or not (launches := work.calls.named(hip.launches)).any():
        return
    fulfilled = launches & (work.total_by_call(work.own_kernels) > 0)
    without_kernel, caveat = launches & ~fulfilled, None
    if without_kernel.any():
        without_kernel &= work.must_be_recorded & ~known_to_fail(work, launches)
        shape, calls = _shapes(work), work.calls
        groups = (shape, *map(numbered, (calls.device, calls.spans.lane, calls.stream)))
        succeeded = (calls.spans.column("result")[without_kernel] == 0).any() or np.isin(
            shape[without_kernel], shape[fulfilled]
        ).any()
        if not succeeded and not any(_all_fail_repeatedly(group, without_kernel, fulfilled) for group in groups):
            caveat = "the launch may have failed: the file stores no return values, and no similar launch has a kernel"
    yield in_calls(work, without_kernel, without_kernel | fulfilled, "launch", caveat=caveat)


@OF_WORK.add(
    "launches",
    "failed-launch-has-no-kernel",
    Reason.MISMATCH,
    "Expected a launch that returned an error to have no kernel",
)
def _failed_launch_has_no_kernel(work: Work, context: Context) -> Violations:
    if work.is_kernel.any() and (results := work.hip_calls.column("result")).max(initial=0) > 0:
        refused = work.calls.named(hip.launches) & (results > 0)
        ran = work.total_by_call(work.own_kernels) > 0
        yield in_calls(
            work, ran, refused, "failed launch", detail=lambda row: f"The first returned the error {results[row]}"
        )


@OF_WORK.add(
    "launches", "replays-alike", Reason.MISSING, "Expected all launches of one graph to have the same number of kernels"
)
def _replays_alike(work: Work, context: Context) -> Violations:
    """Compares the launches of each graph. Kernels that the runtime adds for itself are not counted."""
    if not len(work):
        return
    calls = work.calls
    if not (replays := calls.named(hip.launches_graph)).any() or calls.named(hip.changes_graph).any():
        return
    handles = calls.number("graphExec")
    replays &= handles != UNKNOWN
    graphs = numbered(handles, np.cumsum(calls.named("hipGraphExecDestroy".__eq__)))  # handles may be reused
    worked, counts = work.total_by_call(work.is_kernel) > 0, work.total_by_call(work.own_kernels)
    most = np.zeros(graphs.max() + 1, np.int64)
    np.maximum.at(most, graphs[replays], counts[replays])
    short = (counts < most[graphs]) | (~worked & np.isin(graphs, graphs[replays & worked]))
    yield in_calls(
        work,
        short,
        replays & work.must_be_recorded,
        "launch",
        detail=lambda row: f"The first has {counted(int(counts[row]), 'kernel')} instead of {most[graphs[row]]:,}",
    )


@OF_WORK.add(
    "launches", "fill-has-kernel", Reason.MISSING, "Expected each memset call to have a kernel if other memset calls do"
)
def _fill_has_kernel(work: Work, context: Context) -> Violations:
    """Finds memset calls that lost their kernel. HIP sets GPU memory with a kernel, but sets host memory on the CPU."""
    if not len(work) or not (fills := work.calls.named(hip.fills)).any():
        return
    calls, worked = work.calls, work.total_by_call(work.is_kernel) > 0
    if (fills & worked).any() and (without_kernel := fills & ~worked).any():
        addresses = calls.number("dst", "dest")
        if (calls.named(hip.pins_host_memory) | calls.named(hip.shares_memory)).any():
            without_kernel &= np.isin(addresses, addresses[fills & worked])
        without_kernel &= (calls.number("sizeBytes", "count") > 0) & (addresses > 0)
        yield in_calls(work, without_kernel & work.must_be_recorded & ~calls.failed(fills), fills)


@OF_WORK.add(
    "kernels",
    "kernel-has-launch-size",
    Reason.MISMATCH,
    "Expected each kernel to have the grid and the workgroup of its launch",
)
def _kernel_has_launch_size(work: Work, context: Context) -> Violations:
    own = work.own_kernels & work.of_call(work.calls.named(hip.launches), False)
    workgroups, grids = work.calls.launch_sizes(work.call)
    workgroups = np.where(grids > 0, np.minimum(workgroups, grids), workgroups)  # HIP clamps each axis to the grid
    found, expected = (work.spans.sizes("grid"), work.spans.sizes("workgroup")), (grids, workgroups)
    comparable = [
        (asked > 0).all(axis=1) & (sizes[:, 0] != UNKNOWN) for sizes, asked in zip(found, expected, strict=True)
    ]
    wrong = [
        known & (sizes != asked).any(axis=1) for sizes, asked, known in zip(found, expected, comparable, strict=True)
    ]

    def detail(row: int) -> str:
        which = int(wrong[1][row])
        recorded, asked = ("x".join(map(str, side[which][row])) for side in (found, expected))
        return f"The first has a {('grid', 'workgroup')[which]} of {recorded} threads instead of {asked}"

    yield in_work(work, wrong[0] | wrong[1], own & (comparable[0] | comparable[1]), "kernel", detail=detail)


@OF_WORK.add(
    "kernels",
    "function-has-one-name",
    Reason.MISMATCH,
    "Expected all launches of one function to have the same kernel name",
)
def _function_has_one_name(work: Work, context: Context) -> Violations:
    functions = work.of_call(work.calls.number("function_address"))
    if not len(rows := np.flatnonzero(known := work.own_kernels & (functions > 0))):
        return
    rows, wrong = rows[np.argsort(functions[rows], kind="stable")], np.zeros(len(work), bool)
    # Reloading a library can give an address to another function, but the first function does not get it back.
    pairs = numbered(functions[rows], work.spans.name[rows])
    changes = np.flatnonzero(np.diff(pairs, prepend=-1))
    wrong[rows[changes[repeats(pairs[changes])] - 1]] = True
    yield in_work(
        work, wrong, known, "kernel", detail=lambda row: f"The first is a launch of the function at {functions[row]:#x}"
    )


@OF_WORK.add(
    "kernels",
    "kernel-has-launch-lds",
    Reason.MISMATCH,
    "Expected each kernel to have the LDS size that its launch requested",
)
def _kernel_has_launch_lds(work: Work, context: Context) -> Violations:
    """Checks that each kernel has at least the dynamic LDS size that its launch requested.

    The recorded size may be larger, because it includes the kernel's static LDS. But launches of one kernel that
    request the same size must have the same recorded size.
    """
    asked, found = work.of_call(work.calls.number("sharedMemBytes")), work.spans.column("lds")
    checked = work.own_kernels & (asked != UNKNOWN) & (found != UNKNOWN)
    wrong = found < asked
    if _varies(found[checked]):
        symbols = work.spans.column("kernel")
        wrong |= minority(numbered(symbols, asked), found, checked & (symbols > 0))
    yield in_work(
        work,
        wrong,
        checked,
        "kernel",
        detail=lambda row: f"The first has {found[row]:,} bytes of LDS, and its launch requested {asked[row]:,}",
    )


@OF_WORK.add(
    "possible-work",
    "symbol-fixes-resources",
    Reason.MISMATCH,
    "Expected all dispatches of one kernel to have the same register counts and scratch size",
)
def _symbol_fixes_resources(work: Work, context: Context) -> Violations:
    """Checks that all dispatches of one kernel have the same register counts and scratch size.

    The scratch size is not checked if the program calls hipDeviceSetLimit, which can change it.
    """
    if not work.is_kernel.any():
        return
    fields: tuple[Column, ...] = ("vgprs", "accum_vgprs", "sgprs", "scratch")
    for name in fields[:-1] if work.traced_calls.named("hipDeviceSetLimit".__eq__).any() else fields:
        values = work.spans.column(name)
        if _varies(values[checked := work.is_kernel & (values != UNKNOWN)]):
            symbols = work.spans.column("kernel")
            wrong = minority(symbols, values, checked & (symbols > 0))
            yield in_work(
                work,
                wrong,
                checked,
                "kernel",
                expectation=f"Expected all dispatches of one kernel to have the same `{name}`",
            )


@OF_WORK.add(
    "possible-work",
    "dispatch-ids-rise",
    Reason.OUT_OF_RANGE,
    "Expected a queue's kernels to run in the order of their dispatch ids",
)
def _dispatch_ids_rise(work: Work, context: Context) -> Violations:
    """Finds kernels that start after a kernel with a higher dispatch id has ended. Overlapping kernels are allowed."""
    ids, queues, wrong = work.spans.column("dispatch"), work.spans.column("queue"), np.zeros(len(work), bool)
    rows = np.flatnonzero(checked := work.is_kernel & (ids > 0) & (queues > 0))
    if (np.diff(ids[rows]) < 0).any():
        earlier, later = (rows[side] for side in neighbours(queues[rows], work.spans.column("agent")[rows]))
        wrong[later] = (ids[later] < ids[earlier]) & (work.spans.start[later] > work.end[earlier])
    yield in_work(
        work,
        wrong,
        checked,
        "kernel",
        detail=lambda row: f"The first has id {ids[row]}, but runs after a kernel with a higher id",
    )


def _varies(values: Ints) -> bool:
    return bool(len(values) and values.min() < values.max())


def _all_fail_repeatedly(groups: Codes, without_kernel: Mask, fulfilled: Mask) -> bool:
    """True if a whole group of launches, such as those on one GPU, has no recorded kernel.

    `groups` gives each launch's group id. A group of up to MAX_FAILED_TRIES launches does not count, because those may
    simply have failed.
    """
    return bool((np.bincount(groups[without_kernel & ~np.isin(groups, groups[fulfilled])]) > MAX_FAILED_TRIES).any())


def _shapes(work: Work) -> Codes:
    """Groups similar launch calls, and returns each call's group id.

    The launches in a group have the same function, workgroup size, shared memory size and stream. So if one of them
    succeeded, the others should have too. The grid size is ignored, because it rarely makes a launch fail.
    """
    calls = work.calls
    workgroups, _ = calls.launch_sizes(np.arange(len(calls)))
    return numbered(calls.number(*_FUNCTION), *workgroups.T, calls.number("sharedMemBytes"), calls.stream)


def known_to_fail(work: Work, launches: Mask) -> Mask:
    """Marks the launches whose arguments HIP rejects, or that the file shows to have failed."""
    calls = work.calls
    block, grid = calls.launch_sizes(np.arange(len(calls)))
    refused = ((block == 0) | (grid == 0) | (grid > hip.MAX_THREADS_PER_AXIS)).any(axis=1)
    refused |= block.astype(float).prod(axis=1) > hip.MAX_BLOCK_THREADS
    refused |= (calls.number(*_FUNCTION) == 0) | (calls.number("sharedMemBytes") > MAX_SHARED_BYTES)
    return np.asarray(refused | calls.failed(launches))
