"""Copies go the way that their call says, and move as much."""

import numpy as np

from harness.checks.invariants.table import (
    OF_WORK,
    Context,
    Violations,
    in_calls,
    in_work,
)
from harness.checks.violation import Violation
from harness.model.work import Work
from harness.profiler import hip
from harness.profiler.columns import numbered
from harness.profiler.details import UNKNOWN, Column, Mask
from harness.result import Reason

LARGEST_COPY_WITHOUT_ENGINE = 1 << 20
"""HIP leaves smaller copies, and the small last piece of a large one, to a kernel or to the CPU."""
_NO_GPU = ("HOST_TO_HOST", "NONE")


@OF_WORK.add("copies", "copy-has-call-direction", Reason.MISMATCH, "each copy to go the way that its call says")
def _copy_has_call_direction(work: Work, context: Context) -> Violations:
    if not work.is_kernel.all():
        expected = work.of_call(np.where(_staged(work), UNKNOWN, work.calls.direction))
        stated = (work.direction != UNKNOWN) | work.spans.having("name", lambda name: name.endswith(_NO_GPU))
        among = ~work.is_kernel & (expected != UNKNOWN) & stated
        yield in_work(
            work,
            work.direction != expected,
            among,
            "copy",
            detail=lambda row: f"should go {hip.DIRECTIONS[expected[row]]}",
        )


@OF_WORK.add(
    "copies", "copy-has-call-size", Reason.MISMATCH, "the copies of each call to move the bytes that it asked for"
)
def _copy_has_call_size(work: Work, context: Context) -> Violations:
    """HIP may split one call's bytes into several copies."""
    if work.is_kernel.all():
        return
    is_copy, each, sizes = ~work.is_kernel, work.spans.bytes, work.calls.copied_bytes()
    sizes[_staged(work) & (sizes > 0)] *= 2
    moved = work.total_by_call(np.where(is_copy, each, 0))
    judged = (
        (sizes != UNKNOWN) & (work.total_by_call(is_copy) > 0) & (work.total_by_call(is_copy & (each == UNKNOWN)) == 0)
    )
    least = np.where(work.total_by_call(work.is_kernel) > 0, 0, sizes)
    if not context.source.traces("kernel"):
        least = np.where(sizes > LARGEST_COPY_WITHOUT_ENGINE, least - LARGEST_COPY_WITHOUT_ENGINE, least)
    if (short := judged & (moved < least)).any():
        short &= work.must_be_recorded
    yield in_calls(
        work,
        short | (moved > sizes),
        judged,
        severity=np.abs(moved - sizes),
        detail=lambda row: f"moves {moved[row]:,} bytes instead of {sizes[row]:,}",
    )


@OF_WORK.add(
    "copies", "large-copy-recorded", Reason.MISSING, "each call that copies 1 MiB or more to have a copy or a kernel"
)
def _large_copy_recorded(work: Work, context: Context) -> Violations:
    calls = work.calls
    if not context.source.traces("kernel") or not (copies := calls.named(hip.copies)).any():
        return
    if (large := (calls.direction != UNKNOWN) & (calls.copied_bytes() >= LARGEST_COPY_WITHOUT_ENGINE)).any():
        large &= ~calls.copies_nothing
        if (lost := large & (work.total_by_call(np.ones(len(work), bool)) == 0)).any():
            large &= ~lost | (work.must_be_recorded & ~calls.failed(copies))
        yield in_calls(work, lost, large)


@OF_WORK.add(
    "copies", "repeated-copy-recorded", Reason.MISSING, "each call that repeats a recorded copy to have a copy too"
)
def _repeated_copy_recorded(work: Work, context: Context) -> Violations:
    """The CPU may carry out a small copy, but not just some of those with the same buffers and size."""
    calls = work.calls
    if work.is_kernel.all() or not context.source.traces("kernel"):
        return
    copies, worked = calls.named(hip.copies_one_piece), work.total_by_call(np.ones(len(work), bool)) > 0
    if not (bare := copies & ~worked).any():
        return
    destinations, sizes = calls.number("dst"), calls.number("sizeBytes")
    # An address that was freed may come back as another kind of memory.
    alike = numbered(destinations, calls.number("src"), sizes, np.cumsum(calls.named(hip.frees_memory)))
    due = copies & (destinations > 0) & (sizes < LARGEST_COPY_WITHOUT_ENGINE) & np.isin(alike, alike[copies & worked])
    yield in_calls(work, bare & work.must_be_recorded & ~calls.failed(copies), due)


@OF_WORK.add("copies", "hsa-copy-recorded", Reason.MISSING, "each HSA call that starts a copy to have that copy")
def _hsa_copy_recorded(work: Work, context: Context) -> Violations:
    """Only those that a later HIP call waited for must be there."""
    engine = work.hsa_calls[work.hsa_calls.having("name", lambda name: name.startswith("hsa_amd_memory_async_copy"))]
    if len(engine) and len(waits := work.hip_calls[work.calls.named(hip.blocks)]) and not len(work.pauses.starts):
        awaited = (engine.end < waits.end.max()) & engine.having("name", lambda name: not name.endswith("_rect"))
        yield Violation(engine, "HSA call", awaited & ~np.isin(work.ids_of(engine), work.ids), awaited)


@OF_WORK.add("copies", "copy-has-call-addresses", Reason.MISMATCH, "each copy to lie within the buffers of its call")
def _copy_has_call_addresses(work: Work, context: Context) -> Violations:
    """The host's end may be a buffer of the runtime's own."""
    if work.is_kernel.all():
        return
    calls = work.calls
    sizes = work.of_call(np.where(calls.named(hip.copies_one_piece), calls.number("sizeBytes"), UNKNOWN))

    def at_one_end(column: Column, argument: str, way: int) -> Violation:
        found, asked = work.spans.column(column), work.of_call(calls.number(argument))
        judged = np.isin(work.direction, (way, hip.DEVICE_TO_DEVICE)) & (found > 0) & (asked > 0) & (sizes > 0)
        wrong = (found < asked) | (found - asked > sizes - work.spans.bytes.clip(1, sizes))
        return in_work(
            work, wrong, judged, "copy", detail=lambda row: f"has {found[row]:#x} for `{argument}` {asked[row]:#x}"
        )

    yield at_one_end("source_address", "src", hip.DEVICE_TO_HOST)
    yield at_one_end("destination_address", "dst", hip.HOST_TO_DEVICE)


def _staged(work: Work) -> Mask:
    """The calls whose data went through the host, as it does between GPUs with no peer access."""
    to_host, from_host = (
        work.total_by_call(work.direction == way) > 0 for way in (hip.DEVICE_TO_HOST, hip.HOST_TO_DEVICE)
    )
    return np.asarray(to_host & from_host & np.isin(work.calls.direction, (hip.DEVICE_TO_DEVICE, UNKNOWN)))
