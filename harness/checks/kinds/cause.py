"""Each kernel and copy fits the HIP call that caused it."""

from typing import Literal

import numpy as np

from harness.checks.causes import arguments, copies, ids, kernels, order, places
from harness.checks.causes.calls import NONE
from harness.checks.causes.work import Work, is_traced, work_by_process
from harness.checks.check import RecordingCheck
from harness.checks.window import is_partial
from harness.profiler import hip
from harness.profiler.details import UNKNOWN
from harness.profiler.recording import Recording
from harness.result import Finding, Findings, or_pass, passed
from harness.run.facts import Facts
from harness.text import counted


class CauseCheck(RecordingCheck, frozen=True, kw_only=True):
    key = "cause"

    cause: Literal["ids", "calls", "order", "launches", "kernels", "copies"]
    max_clock_skew_ns: float = 100_000
    """A GPU's times are converted from its own clock."""

    def of_recording(self, recording: Recording, facts: Facts) -> Findings:
        for work in work_by_process(recording, facts):
            if self.cause == "ids":
                yield from _ids(work)
            elif not ids.has_runtime_calls(work, recording, facts) or work.repeated_ids.any():
                continue  # nothing can be joined
            elif self.cause == "order":
                yield from _order(work, self.max_clock_skew_ns, facts)
            elif not is_partial(recording, facts) and ids.all_calls_are_traced(facts):
                yield from _ASPECTS[self.cause](work, recording, facts)


def _ids(work: Work) -> Findings:
    count = np.count_nonzero(work.ids != UNKNOWN) + np.count_nonzero(work.ids_of(work.hip_calls) != UNKNOWN)
    if count or (len(work) and len(work.hip_calls)):  # else no id would lead anywhere
        yield ids.bad_ids(work) or passed(f"{count:,} calls, kernels and copies have their ids")


def _order(work: Work, skew: float, facts: Facts) -> Findings:
    if failures := list(order.calls_against_their_ids(work, skew)):
        yield from failures
    elif len(work) and (joined := np.count_nonzero((work.call != NONE) | (work.hsa_call != NONE))):
        awaited = np.count_nonzero(work.of_call(work.waited_by, NONE) != NONE)
        success = f"{joined:,} kernels and copies start after their call; {awaited:,} were waited for, and end in time"
        yield from or_pass(order.out_of_order(work, skew, facts), success)


def _calls(work: Work, recording: Recording, facts: Facts) -> Findings:
    if recording.tool == "rocprofv3" and not work.is_trace:
        yield from arguments.lost_arguments(work)
    if len(work):
        failure = ids.without_call(work)
        joined = np.count_nonzero(work.call != NONE)
        yield from or_pass(
            [failure] if failure else [], f"{joined:,} kernels and copies join a HIP call" if joined else None
        )


def _launches(work: Work, recording: Recording, facts: Facts) -> Findings:
    if len(work):
        yield from kernels.short_replays(work)
        yield from kernels.lost_fills(work)
    if is_traced("kernel_dispatch", recording, facts) and (launches := work.calls.named(hip.launches)).any():
        fulfilled = np.count_nonzero(launches & (work.total_by_call(work.is_kernel) > 0))
        success = f"{fulfilled:,} of {counted(launches.sum(), 'launch')} have their kernel"
        if fulfilled < launches.sum():
            success += "; the others failed, were captured, or were not waited for while tracing was on"
        yield from or_pass(kernels.lost_or_doubled(work), success if fulfilled else None)


def _kernels(work: Work, recording: Recording, facts: Facts) -> Findings:
    if len(work) and (count := (work.is_kernel & (work.call != NONE)).sum()):
        unlike = (*kernels.unlike_their_launch(work), *kernels.misnamed(work))
        failures = (*unlike, places.on_wrong_gpu(work, facts), *_off_their_call(work, facts))
        yield from or_pass(filter(None, failures), _what_kernels_matched(work, count))


def _what_kernels_matched(work: Work, count: int) -> str:
    of_kernels = counted(count, "kernel")
    if (work.calls.handle == UNKNOWN).all():
        return f"{of_kernels} have their call's thread; the calls have no arguments to give a size, GPU or stream"
    placeless = work.is_kernel & (work.call != NONE) & (work.spans.gpu == UNKNOWN)
    if placeless.any() and (unknown := np.count_nonzero(placeless & (work.spans.column("agent") == UNKNOWN))):
        unchecked = f"the file names no GPU for {unknown:,} of them, so theirs was not checked"
        return f"{of_kernels} have their call's size, stream and thread; {unchecked}"
    return f"{of_kernels} have their call's size, GPU, stream and thread"


def _off_their_call(work: Work, facts: Facts) -> tuple[Finding | None, ...]:
    return places.on_wrong_stream(work, facts), places.on_wrong_thread(work)


def _copies(work: Work, recording: Recording, facts: Facts) -> Findings:
    if not is_traced("memory_copy", recording, facts):
        return
    all_work_traced = is_traced("kernel_dispatch", recording, facts)
    told = work.calls.named(hip.copies) & (work.calls.handle != UNKNOWN)
    count = (~work.is_kernel & work.of_call(told, False)).sum()
    yield from copies.lost_under_hsa(work)
    if count or (all_work_traced and told.any()):
        success = f"{counted(count, 'copy')} have their call's direction and size" if count else None
        failures = [
            *copies.unlike_their_call(work, all_work_traced=all_work_traced),
            places.between_wrong_gpus(work, facts),
            *(() if work.is_kernel.any() else _off_their_call(work, facts)),
        ]
        yield from or_pass(filter(None, failures), success)


_ASPECTS = {"calls": _calls, "launches": _launches, "kernels": _kernels, "copies": _copies}
