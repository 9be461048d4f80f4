"""Invariants for the order of events: a kernel or copy runs between its launch call and the call that waits for it."""

import numpy as np

from harness.checks.invariants.table import (
    OF_WORK,
    Context,
    Violations,
    in_work,
)
from harness.checks.violation import Violation
from harness.model.order import awaited
from harness.model.work import Work
from harness.profiler.columns import NONE
from harness.profiler.details import Ints, Mask
from harness.result import Reason
from harness.text import duration

OVERLAP_FACTOR = 10
"""Consecutive kernels or copies on a stream may overlap by up to this many times the allowed clock skew.

This is generous: in recordings from real GPUs, the overlap was under 1 µs.
"""


def _late_by(work: Work, delay: Ints, limit: float, among: Mask, detail: str) -> Violation:
    """Returns a violation for the rows whose delay is over the limit. `detail` has `{}` in place of the delay."""
    return in_work(
        work, delay > limit, among, severity=delay, detail=lambda row: detail.format(duration(int(delay[row])))
    )


@OF_WORK.add("order", "work-after-call", Reason.OUT_OF_RANGE, "Expected each kernel and copy to start after its call")
def _work_after_call(work: Work, context: Context) -> Violations:
    early = work.hip_calls.start[work.call] - work.spans.start
    if len(work.hsa_calls):
        early = np.where(work.hsa_call == NONE, early, work.hsa_calls.start[work.hsa_call] - work.spans.start)
    joined = (work.call != NONE) | (work.hsa_call != NONE)
    yield _late_by(work, early, context.limits["max_clock_skew_ns"], joined, "The worst starts {} too early")


@OF_WORK.add(
    "order",
    "work-before-wait",
    Reason.OUT_OF_RANGE,
    "Expected each kernel and copy to end before the call that waited for it returns",
)
def _work_before_wait(work: Work, context: Context) -> Violations:
    if len(work):
        wait = work.of_call(work.waited_by, NONE)
        late, is_awaited = work.end - work.hip_calls[wait].end, (wait != NONE) & ~work.spans.unclosed
        yield _late_by(work, late, context.limits["max_clock_skew_ns"], is_awaited, "The worst ends {} too late")


@OF_WORK.add(
    "order",
    "stream-in-order",
    Reason.OUT_OF_RANGE,
    "Expected each kernel and copy to start only after the work that its stream must wait for has ended",
)
def _stream_in_order(work: Work, context: Context) -> Violations:
    if len(work) and not work.calls.threads_merged and (queued := (ahead := awaited(work)) != NONE).any():
        overlap = work.end[ahead] - work.spans.start

        def detail(row: int) -> str:
            earlier = "kernel" if work.is_kernel[ahead[row]] else "copy"
            return f"The worst starts {duration(int(overlap[row]))} before the end of an earlier {earlier}"

        most = OVERLAP_FACTOR * context.limits["max_clock_skew_ns"]
        yield in_work(work, overlap > most, queued, severity=overlap, detail=detail)


@OF_WORK.add(
    "order", "ids-rise", Reason.OUT_OF_RANGE, "Expected a thread's HIP and HSA calls to start in the order of their ids"
)
def _ids_rise(work: Work, context: Context) -> Violations:
    """Finds calls whose start times are not in the order of their correlation ids.

    HIP and HSA calls take their ids from the same counter.
    """
    if work.traced_calls.threads_merged or work.by_flows or not len(work.hsa_calls):
        return
    spans = work.recording.spans
    calls = spans[np.isin(spans.id, np.concatenate([work.hip_calls.id, work.hsa_calls.id]))]
    ids = calls.correlation_id
    order = np.lexsort((ids, calls.lane))
    order, early = order[ids[order] > 0], np.zeros(len(calls), np.int64)
    early[order[1:]] = np.where(np.diff(calls.lane[order]) == 0, -np.diff(calls.start[order]), 0)
    wrong = early > context.limits["max_clock_skew_ns"]
    yield Violation(
        calls,
        "call",
        wrong,
        severity=early,
        detail=lambda row: f"The worst has id {ids[row]}, and starts {duration(early[row])} too early",
    )
