"""Invariants for allocations: each matches its HIP call, and live allocations do not overlap."""

from bisect import bisect_left

import numpy as np
from msgspec.structs import replace

from harness.checks.invariants.placement import agents_by_device
from harness.checks.invariants.table import OF_TABLE, OF_WORK, Context, Violations, in_calls, in_table
from harness.checks.violation import Violation
from harness.model.domains import BY_NAME
from harness.model.table import Table
from harness.model.work import Work
from harness.profiler import hip
from harness.profiler.columns import NONE, look_up, minority, numbered, repeats
from harness.profiler.details import UNKNOWN, Ints, Mask
from harness.profiler.spans import Spans
from harness.result import Reason
from harness.text import duration

MAX_GPU_BYTES = 2**40
PAGE, LARGEST_ALIGNMENT = 4096, 2**21
_ALLOCATE, _FREE = "ALLOCATE", "FREE"


@OF_TABLE.add(
    "possible-work",
    "allocation-size-possible",
    Reason.OUT_OF_RANGE,
    "Expected each allocation to be larger than 0 bytes, and smaller than 1 TiB on a GPU",
)
def _allocation_size_possible(table: Table, context: Context) -> Violations:
    if table.domain.name == "allocation":
        sizes = table.spans.bytes
        wrong = (sizes <= 0) | ((sizes >= MAX_GPU_BYTES) & (table.spans.gpu != UNKNOWN))
        among = _named(table.spans, _ALLOCATE) & ((sizes != UNKNOWN) | ("bytes" in table.conventions.promises))
        yield in_table(table, wrong, among, detail=lambda row: f"The first has {sizes[row]:,} bytes")


@OF_WORK.add(
    "calls",
    "allocation-fits-call",
    Reason.MISMATCH,
    "Expected each HIP call that allocates memory to have an allocation of the requested size",
    also={
        "allocation-on-chosen-gpu": "Expected each allocation to be on the GPU that its thread selected",
        "call-has-one-allocation": "Expected each HIP call that allocates memory to have only one allocation",
    },
)
def _allocation_fits_call(work: Work, context: Context) -> Violations:
    """Checks that each allocation has the size that its HIP call requested, and is on the selected GPU.

    A size that the runtime has rounded up is allowed. So are the runtime's own allocations while it initialises.
    """
    spans = _of_process(work, context)
    spans = spans[_named(spans, _ALLOCATE)]
    sizes, are_all_lost = spans.bytes, not len(spans) and "allocation" in work.recording.requested
    if (sizes == UNKNOWN).all() and not are_all_lost:
        return
    calls = work.calls
    on_device = calls.named(hip.allocates_on_device) & (calls.number("flags") != hip.SIGNAL_MEMORY)
    asked = np.where(on_device | calls.named(hip.allocates_on_host), calls.number("size", "sizeBytes"), UNKNOWN)
    call = _call_of(work, spans)
    excess, alignment = sizes - asked[call], np.minimum(sizes & -sizes, LARGEST_ALIGNMENT)
    fits = (call != NONE) & (asked[call] > 0) & (excess >= 0) & ((excess <= PAGE) | (excess < alignment))
    # A call without an allocation may have failed, since HIP refuses sizes above the GPU's memory.
    plausible = (asked <= max(int(sizes.max(initial=0)), 2**30)) & ~calls.captured
    plausible &= on_device | (fits & ~on_device[call]).any()  # a file may record only GPU memory
    required = (asked > 0) & (plausible | np.isin(calls.rows, call)) & ~calls.failed(asked != UNKNOWN)

    def detail(row: int) -> str:
        return (
            f"The first requests {asked[row]:,} bytes, "
            f"but its allocations have the sizes {sizes[call == row].tolist()[:5]}"
        )

    yield in_calls(work, ~np.isin(calls.rows, call[fits]), required, detail=detail)
    yield _on_chosen_gpu(work, context, spans, np.where(fits & on_device[call], calls.chosen_device[call], UNKNOWN))
    if not calls.threads_merged:
        extra = _has_extra_allocation(work, spans, call, fits)
        yield in_calls(work, extra, required, detail=detail, invariant="call-has-one-allocation")


def _has_extra_allocation(work: Work, allocations: Spans, call: Ints, fits: Mask) -> Mask:
    """Marks the HIP calls that have more recorded allocations than they can have made.

    The same address twice is always wrong. Two different allocations are allowed until the function has allocated once
    on that device, because the runtime may allocate memory for itself while it initialises.
    """
    calls, addresses = work.calls, allocations.column("address")
    kinds = numbered(calls.spans.name, calls.chosen_device)
    first_ends = np.full(len(calls), np.iinfo(np.int64).max)
    np.minimum.at(first_ends, kinds[call[fits]], calls.spans.end[call[fits]])
    succeeded = (call != NONE) & (addresses != 0)
    extra = (np.bincount(call[succeeded], minlength=len(calls)) > 1) & (calls.spans.start >= first_ends[kinds])
    extra[call[repeats(np.where(fits & (addresses > 0), numbered(call, addresses), UNKNOWN))]] = True
    return np.asarray(extra)


@OF_WORK.add(
    "order",
    "allocation-within-call",
    Reason.OUT_OF_RANGE,
    "Expected each allocation and free to happen during its call",
)
def _allocation_within_call(work: Work, context: Context) -> Violations:
    if len(spans := _of_process(work, context)) and not work.calls.threads_merged:
        call = _call_of(work, spans)
        calls, checked = work.hip_calls[call], call != NONE
        beyond = np.maximum(calls.start - spans.start, spans.end - calls.end)
        wrong = checked & ~calls.unclosed & (beyond > context.limits["max_clock_skew_ns"])
        yield Violation(
            spans, "allocation", wrong, checked, lambda row: f"The first lies {duration(beyond[row])} outside its call"
        )


@OF_WORK.add(
    "calls",
    "allocation-on-calling-thread",
    Reason.MISMATCH,
    "Expected each allocation and free to be on its call's thread",
)
def _allocation_on_calling_thread(work: Work, context: Context) -> Violations:
    if len(spans := _of_process(work, context)) and not work.calls.threads_merged:
        call = _call_of(work, spans)
        found, expected = spans.thread, work.hip_calls[call].thread
        checked = (call != NONE) & (found != UNKNOWN) & (expected != UNKNOWN)
        wrong = checked & (found != expected)
        yield Violation(
            spans,
            "allocation",
            wrong,
            checked,
            lambda row: f"The first is on thread {found[row]} instead of {expected[row]}",
        )


@OF_WORK.add(
    "calls",
    "free-has-call-address",
    Reason.MISMATCH,
    "Expected each hipFree call to free the address that it was given",
)
def _free_has_call_address(work: Work, context: Context) -> Violations:
    """Checks that each hipFree call frees the address that it was given.

    A call with no recorded free is allowed, because the runtime may cache the memory. Extra frees are allowed too,
    because the runtime may release its own memory in the same call.
    """
    spans = _of_process(work, context)
    if not (frees := _named(spans, _FREE)).any():
        return
    call, addresses, asked = _call_of(work, spans), spans.column("address"), work.calls.number("ptr")
    freeing = np.isin(work.calls.rows, call[frees & (addresses > 0)]) & work.calls.named("hipFree".__eq__)
    freed = np.isin(work.calls.rows, call[frees & (addresses == asked[call])])
    yield in_calls(
        work,
        ~freed,
        freeing & np.isin(asked, addresses[addresses > 0]),
        detail=lambda row: f"The first was given {asked[row]:#x}",
    )


def _call_of(work: Work, allocations: Spans) -> Ints:
    """Returns the row of each allocation's HIP call. Allocations are matched with calls in the same way as copies."""
    return replace(work, spans=allocations, is_kernel=np.zeros(len(allocations), bool)).call


def _on_chosen_gpu(work: Work, context: Context, spans: Spans, devices: Ints) -> Violation:
    agents = spans.column("agent")
    checked, expected = (devices >= 0) & (agents != UNKNOWN), look_up(*agents_by_device(work, context), devices)
    wrong = minority(devices, agents, checked) | minority(agents, devices, checked)
    wrong |= ((expected != UNKNOWN) & (agents != expected)) | ((spans.gpu == UNKNOWN) & work.conventions.lists_agents)

    def detail(row: int) -> str:
        agent = "" if expected[row] == UNKNOWN else f" (agent {expected[row]})"
        return f"The first is on agent {agents[row]}, but its thread had selected HIP device {devices[row]}{agent}"

    return Violation(
        spans,
        "allocation",
        wrong & checked,
        checked,
        detail,
        invariant="allocation-on-chosen-gpu",
    )


@OF_WORK.add(
    "possible-work",
    "allocations-apart",
    Reason.MISMATCH,
    "Expected no allocation to overlap memory that has not been freed yet",
)
def _allocations_apart(work: Work, context: Context) -> Violations:
    """Finds overlapping allocations. Memory counts as live from the end of its allocation to the start of its free."""
    spans = _of_process(work, context)
    if not (frees := _named(spans, _FREE)).any() or len(work.pauses.starts) or context.source.coverage != "exact":
        return
    addresses, wrong = spans.column("address"), np.zeros(len(spans), bool)
    checked = _named(spans, _ALLOCATE) & (addresses > 0)  # a failed allocation has no address
    rows = np.flatnonzero(checked | frees)
    rows = rows[np.argsort(np.where(frees, spans.start, spans.end)[rows], kind="stable")]
    live: list[tuple[int, int]] = []
    columns = rows, addresses[rows], spans.bytes[rows], frees[rows]
    for row, first, size, is_free in zip(*(column.tolist() for column in columns), strict=True):
        at = bisect_left(live, (first,))
        if is_free:
            if at < len(live) and live[at][0] == first:
                del live[at]
        elif (at and live[at - 1][1] > first) or (at < len(live) and live[at][0] < first + size):
            wrong[row] = True
        else:
            live.insert(at, (first, first + size))
    yield Violation(spans, "allocation", wrong, checked, lambda row: f"The first has the address {addresses[row]:#x}")


def _of_process(work: Work, context: Context) -> Spans:
    spans = context.source.table(BY_NAME["allocation"]).spans
    if len(spans) and len(work.recording.processes) > 1:
        return spans[spans.column("process") == (work.spans if len(work) else work.hip_calls)[:1].column("process")]
    return spans


def _named(spans: Spans, operation: str) -> Mask:
    return spans.having("name", lambda name: name.removeprefix("MEMORY_ALLOCATION_") == operation)
