"""Copies go the way that their call says, and move as much."""

import numpy as np

from harness.checks.causes.calls import Calls
from harness.checks.causes.pairs import call_failure, work_failure
from harness.checks.causes.work import Work
from harness.profiler import hip
from harness.profiler.details import UNKNOWN, Ints, Mask, Narrow
from harness.result import Findings, Reason, failed
from harness.text import counted

LARGEST_COPY_WITHOUT_ENGINE = 1 << 20
"""HIP leaves smaller copies, and the small last piece of a large one, to a kernel or to the CPU."""
_NO_GPU = ("HOST_TO_HOST", "NONE")


def unlike_their_call(work: Work, *, all_work_traced: bool) -> Findings:
    calls, is_copy = work.calls, ~work.is_kernel
    asked = _directions(work)
    goes = {code: work.total_by_call(work.direction == code) > 0 for code in hip.DIRECTIONS}
    # Between GPUs with no peer access, data goes through the host.
    staged = goes[hip.DEVICE_TO_HOST] & goes[hip.HOST_TO_DEVICE] & np.isin(asked, (hip.DEVICE_TO_DEVICE, UNKNOWN))
    due = work.of_call(np.where(staged, UNKNOWN, asked))
    stated = (work.direction != UNKNOWN) | work.spans.having("name", lambda name: name.endswith(_NO_GPU))
    if (wrong := is_copy & (due != UNKNOWN) & stated & (work.direction != due)).any():
        row = int(wrong.argmax())
        what = f"{wrong.sum():,} of {counted(is_copy.sum(), 'copy')} go another way than their call says"
        yield work_failure(Reason.MISMATCH, f"{what}; the first should go {hip.DIRECTIONS[due[row]]}", work, row)
    sizes = _sizes(calls)
    large = sizes >= LARGEST_COPY_WITHOUT_ENGINE
    sizes[staged & (sizes > 0)] *= 2
    yield from _wrong_sizes(work, sizes, all_work_traced)
    if all_work_traced:
        yield from _lost(work, (asked != UNKNOWN) & large & ~calls.copies_nothing)


def _sizes(calls: Calls) -> Ints:
    sizes = np.where(calls.named(hip.copies_one_piece), calls.number("sizeBytes"), UNKNOWN)
    if (rectangles := calls.named(hip.copies_a_rectangle)).any():
        width, height = calls.number("width"), calls.number("height")
        sizes = np.where(rectangles & (width > 0) & (height > 0), width * height, sizes)
    return sizes


def _directions(work: Work) -> Narrow:
    """HIP goes by where the memory is, so `kind` is only as good as the program's knowledge of that."""
    calls = work.calls
    if calls.named(hip.shares_memory).any():
        return np.full(len(calls), UNKNOWN, np.int8)
    by_name = np.array([hip.direction(name) for name in calls.spans.strings], np.int8)[calls.spans.name]
    kinds = calls.spans.argument("kind", parse=hip.direction).astype(np.int8)
    return np.where(calls.named(hip.copies), np.where(by_name == UNKNOWN, kinds, by_name), UNKNOWN)


def _wrong_sizes(work: Work, sizes: Ints, all_work_traced: bool) -> Findings:
    """HIP may split one call's bytes into several copies."""
    is_copy, each = ~work.is_kernel, work.spans.bytes
    moved = work.total_by_call(np.where(is_copy, each, 0))
    all_sized = work.total_by_call(is_copy & (each == UNKNOWN)) == 0
    judged = (sizes != UNKNOWN) & (work.total_by_call(is_copy) > 0) & all_sized
    least = np.where(work.total_by_call(work.is_kernel) > 0, 0, sizes)
    if not all_work_traced:
        least = np.where(sizes > LARGEST_COPY_WITHOUT_ENGINE, least - LARGEST_COPY_WITHOUT_ENGINE, least)
    if (short := judged & (moved < least)).any():
        short &= work.due
    if (wrong := short | (judged & (moved > sizes))).any():
        call = int(np.where(wrong, np.abs(moved - sizes), -1).argmax())
        what = f"the copies of {wrong.sum():,} of {counted(judged.sum(), 'call')} move other bytes than were asked for"
        yield call_failure(Reason.MISMATCH, f"{what}; the worst moves {moved[call]:,} for {sizes[call]:,}", work, call)


def _lost(work: Work, large: Mask) -> Findings:
    bare = large & (work.total_by_call(np.ones(len(work), bool)) == 0)
    if bare.any() and (lost := bare & work.due & ~work.calls.followed_by_error(work.calls.named(hip.copies))).any():
        what = f"{lost.sum():,} of {large.sum():,} calls that copy 1 MiB or more have neither a copy nor a kernel"
        yield call_failure(Reason.MISSING, f"{what}; the first", work, int(lost.argmax()), with_wait=True)


def lost_under_hsa(work: Work) -> Findings:
    """Each HSA call that hands a copy to an engine has that copy, if a later HIP call waited."""
    engine = work.hsa_calls[work.hsa_calls.having("name", lambda name: name.startswith("hsa_amd_memory_async_copy"))]
    waits = work.calls.spans.end[work.calls.named(hip.blocks)]
    if len(engine) and len(waits) and not len(work.pauses.starts):
        lost = ~np.isin(work.ids_of(engine), work.ids) & (engine.end < waits.max())
        if (lost := lost & engine.having("name", lambda name: not name.endswith("_rect"))).any():
            first = f"the first is at {(engine.start[lost][0] - work.origin) / 1e9:.6f} s"
            yield failed(
                Reason.MISSING, f"{lost.sum():,} of {len(engine):,} HSA calls that start a copy have none; {first}"
            )
