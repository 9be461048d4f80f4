"""Invariants for memory copies: each has the direction, size and addresses that its HIP call specified."""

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
from harness.profiler.columns import neighbours, numbered
from harness.profiler.details import UNKNOWN, Column, Mask
from harness.result import Reason

LARGEST_COPY_WITHOUT_ENGINE = 1 << 20
"""HIP may perform smaller copies, and the small remainder of a large copy, with a kernel or on the CPU."""
_NO_GPU = ("HOST_TO_HOST", "NONE")


@OF_WORK.add(
    "copies",
    "copy-has-call-direction",
    Reason.MISMATCH,
    "Expected each copy to have the direction that its call specified",
)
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
            detail=lambda row: f"The first should go {hip.DIRECTIONS[expected[row]]}",
        )


@OF_WORK.add(
    "copies", "copy-has-call-size", Reason.MISMATCH, "Expected the copies of each call to add up to the requested size"
)
def _copy_has_call_size(work: Work, context: Context) -> Violations:
    """Compares each call's size with the sum of its copies, because HIP may split one call into several copies."""
    if work.is_kernel.all():
        return
    is_copy, each, sizes = ~work.is_kernel, work.spans.bytes, work.calls.copied_bytes()
    sizes[_staged(work) & (sizes > 0)] *= 2
    moved = work.total_by_call(np.where(is_copy, each, 0))
    checked = (
        (sizes != UNKNOWN) & (work.total_by_call(is_copy) > 0) & (work.total_by_call(is_copy & (each == UNKNOWN)) == 0)
    )
    least = np.where(work.total_by_call(work.is_kernel) > 0, 0, sizes)
    if not context.source.traces("kernel"):
        least = np.where(sizes > LARGEST_COPY_WITHOUT_ENGINE, least - LARGEST_COPY_WITHOUT_ENGINE, least)
    if (short := checked & (moved < least)).any():
        short &= work.must_be_recorded
    yield in_calls(
        work,
        short | (moved > sizes),
        checked,
        severity=np.abs(moved - sizes),
        detail=lambda row: f"The worst moves {moved[row]:,} bytes instead of {sizes[row]:,}",
    )


@OF_WORK.add(
    "copies",
    "large-copy-recorded",
    Reason.MISSING,
    "Expected each HIP call that copies 1 MiB or more to have a recorded copy or kernel",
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
    "copies",
    "repeated-copy-recorded",
    Reason.MISSING,
    "Expected each hipMemcpy call to have a recorded copy if a call with the same arguments has one",
)
def _repeated_copy_recorded(work: Work, context: Context) -> Violations:
    """Finds small copies that the profiler lost.

    HIP may do a small copy on the CPU, which leaves no record. But it handles all calls with the same buffers and size
    in the same way, so if one of them has a recorded copy, all must.
    """
    calls = work.calls
    if work.is_kernel.all() or not context.source.traces("kernel"):
        return
    copies, worked = calls.named(hip.copies_contiguous), work.total_by_call(np.ones(len(work), bool)) > 0
    if not (without_work := copies & ~worked).any():
        return
    destinations, sizes = calls.number("dst"), calls.number("sizeBytes")
    # An address that was freed may come back as another kind of memory.
    alike = numbered(destinations, calls.number("src"), sizes, np.cumsum(calls.named(hip.frees_memory)))
    required = (
        copies & (destinations > 0) & (sizes < LARGEST_COPY_WITHOUT_ENGINE) & np.isin(alike, alike[copies & worked])
    )
    yield in_calls(work, without_work & work.must_be_recorded & ~calls.failed(copies), required)


@OF_WORK.add(
    "copies", "hsa-copy-recorded", Reason.MISSING, "Expected each HSA call that starts a copy to have a recorded copy"
)
def _hsa_copy_recorded(work: Work, context: Context) -> Violations:
    """Finds lost HSA copies. A copy is required only if a later HIP call waited for it."""
    engine = work.hsa_calls[work.hsa_calls.having("name", lambda name: name.startswith("hsa_amd_memory_async_copy"))]
    if len(engine) and len(waits := work.hip_calls[work.calls.named(hip.blocks)]) and not len(work.pauses.starts):
        awaited = (engine.end < waits.end.max()) & engine.having("name", lambda name: not name.endswith("_rect"))
        yield Violation(engine, "HSA call", awaited & ~np.isin(work.ids_of(engine), work.ids), awaited)


@OF_WORK.add(
    "copies",
    "copy-has-call-addresses",
    Reason.MISMATCH,
    "Expected each copy to lie within the buffers of its call",
    also={"copy-pieces-apart": "Expected the copies of one call to cover different parts of its buffers"},
)
def _copy_has_call_addresses(work: Work, context: Context) -> Violations:
    if not work.is_kernel.all():
        yield from _wrong_addresses(work, "source_address", "src", hip.DEVICE_TO_HOST)
        yield from _wrong_addresses(work, "destination_address", "dst", hip.HOST_TO_DEVICE)


def _wrong_addresses(work: Work, column: Column, argument: str, direction: int) -> Violations:
    """Checks that each copy's source or destination address lies in the buffer that its HIP call specified.

    `argument` is `src` or `dst`. `direction` is the copy direction for which that buffer is on a GPU, such as host to
    device for `dst`. Host addresses are mostly not checked, because HIP may copy through a staging buffer. The
    exception is a 2D copy that evidently used the program's own buffer.
    """
    calls = work.calls
    found, asked = work.spans.column(column), work.of_call(calls.number(argument))
    sizes = work.of_call(calls.copied_bytes())
    checked = np.isin(work.direction, (direction, hip.DEVICE_TO_DEVICE))
    widths = pitches = sizes.clip(min=1)  # a contiguous copy has one row
    if (in_2d := work.of_call(calls.named(hip.copies_a_rectangle), False) & ~work.is_kernel).any():
        width, pitch = (work.of_call(calls.number(name)) for name in ("width", f"{argument[0]}pitch"))
        is_unstaged = work.of_call(work.total_by_call(in_2d & ~checked & (found == asked)) > 0, False)
        checked = (checked | (is_unstaged & (width < LARGEST_COPY_WITHOUT_ENGINE))) & ~(in_2d & (pitch == UNKNOWN))
        has_gaps = in_2d & (width > 0) & (pitch > width)
        widths, pitches = np.where(has_gaps, width, widths), np.where(has_gaps, pitch, pitches)
    checked &= (found > 0) & (asked > 0) & (sizes > 0)
    rows, columns = np.divmod(found - asked, pitches)
    lengths = work.spans.bytes.clip(1, widths)
    outside = (rows < 0) | (rows >= sizes // widths) | (columns + lengths > widths)

    def detail(row: int) -> str:
        return f"The first has the address {found[row]:#x}, and its call's `{argument}` is {asked[row]:#x}"

    yield in_work(work, outside, checked, "copy", detail=detail)
    if len(pieces := np.flatnonzero(is_piece := checked & work.of_call(work.total_by_call(checked) > 1, False))):
        pieces, overlaps = pieces[np.argsort(found[pieces], kind="stable")], np.zeros(len(work), bool)
        lower, higher = (pieces[side] for side in neighbours(work.call[pieces]))
        overlaps[higher] = found[higher] < found[lower] + lengths[lower]
        yield in_work(work, overlaps, is_piece, "copy", detail=detail, invariant="copy-pieces-apart")


def _staged(work: Work) -> Mask:
    """Marks the calls whose data was staged through the host, as happens between GPUs without peer access."""
    both_ways = work.copies_to_and_from_host(work.direction)
    return np.asarray(both_ways & np.isin(work.calls.direction, (hip.DEVICE_TO_DEVICE, UNKNOWN)))
