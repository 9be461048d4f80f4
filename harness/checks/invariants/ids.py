"""Invariants for correlation ids: they are present and unique, and link each kernel and copy to a call."""

import numpy as np

from harness.checks.invariants.table import (
    OF_SOURCE,
    OF_WORK,
    Context,
    Violations,
    in_calls,
    in_table,
    in_work,
)
from harness.checks.violation import Violation
from harness.model.domains import domain_of
from harness.model.source import MARKS, Source
from harness.model.work import MIN_IDS_IN_A_PAUSE, Work
from harness.profiler import hip
from harness.profiler.columns import NONE, distinct, find, repeats
from harness.profiler.details import UNKNOWN, Mask
from harness.profiler.names import RUNTIME_KERNEL_PREFIX
from harness.result import Reason

_OPENMP = "__omp_offloading"
"""The prefix of OpenMP offload kernels. They and their copies are submitted through HSA, with no HIP call."""


def _has_ids(work: Work) -> bool:
    """True if the file should have correlation ids: it already has some, or it has both HIP calls and GPU work."""
    calls = work.hip_calls
    return bool((len(work) and len(calls)) or (work.ids != UNKNOWN).any() or (work.ids_of(calls) != UNKNOWN).any())


@OF_WORK.add("ids", "work-has-id", Reason.MISSING, "Expected each kernel and copy to have a correlation id")
def _work_has_id(work: Work, context: Context) -> Violations:
    if len(work) and _has_ids(work):
        yield in_work(work, work.ids == UNKNOWN)


@OF_WORK.add("ids", "call-has-id", Reason.MISSING, "Expected each HIP call to have a correlation id")
def _call_has_id(work: Work, context: Context) -> Violations:
    ids = work.ids_of(work.hip_calls)
    absent = ids == UNKNOWN
    # Older traces annotate no call with an id, so only the calls that have a flow get one.
    only_by_flows = absent.any() and work.conventions.has_flows and np.isin(ids[~absent], work.ids).all()
    if _has_ids(work) and not only_by_flows:
        yield in_calls(work, absent)


@OF_WORK.add("ids", "call-id-unique", Reason.DUPLICATE, "Expected each call to have a unique correlation id")
def _call_id_unique(work: Work, context: Context) -> Violations:
    if _has_ids(work):
        yield in_calls(work, work.repeated_ids)
        if len(inner := work.hsa_calls):
            ids = np.concatenate([work.ids_of(work.hip_calls), work.ids_of(inner)])
            yield Violation(inner, "HSA call", repeats(ids)[-len(inner) :])


def _has_flows_and_ids(work: Work) -> bool:
    is_joined = work.conventions.has_flows and not work.by_flows and len(work.hip_calls)
    return bool(is_joined and not work.repeated_ids.any())


@OF_WORK.add(
    "ids", "flow-from-call", Reason.MISMATCH, "Expected a Perfetto flow to link each kernel and copy to its call"
)
def _flow_from_call(work: Work, context: Context) -> Violations:
    """Compares flow ids with correlation ids. The Perfetto UI draws its arrows from the flow ids."""
    if _has_flows_and_ids(work):
        flows, expected = work.spans.column("flow"), work.of_call(work.hip_calls.column("flow"))
        if len(work.hsa_calls):
            expected = np.where(work.hsa_call == NONE, expected, work.hsa_calls.column("flow")[work.hsa_call])
        yield in_work(work, (flows != expected) | (flows == UNKNOWN), (work.call != NONE) | (work.hsa_call != NONE))


@OF_WORK.add("ids", "flow-unique", Reason.MISMATCH, "Expected each HIP call to have a unique flow id")
def _flow_unique(work: Work, context: Context) -> Violations:
    if _has_flows_and_ids(work):
        yield in_calls(work, repeats(work.hip_calls.column("flow")))


@OF_WORK.add(
    "calls", "work-has-call", Reason.ORPHAN, "Expected each kernel and copy to have the correlation id of a call"
)
def _work_has_call(work: Work, context: Context) -> Violations:
    lone = (work.ids != UNKNOWN) & (work.call == NONE) & (work.hsa_call == NONE)
    if (of_hsa_alone := (work.call == NONE) & (work.hsa_call != NONE)).any():
        lone |= of_hsa_alone & _follows_a_missing_id(work)
    if lone.any():
        lone &= work.pauses.holding(work.ids) == NONE
    if (offloaded := work.spans.having("name", lambda name: name.startswith(_OPENMP))).any():
        lone &= work.is_kernel & ~offloaded
    yield in_work(work, lone, lone | (work.call != NONE))


@OF_WORK.add(
    "calls",
    "call-starts-work",
    Reason.MISMATCH,
    "Expected each kernel and copy to be correlated with a call that can start it",
)
def _call_starts_work(work: Work, context: Context) -> Violations:
    if (work.call != NONE).any():
        misplaced = work.is_kernel & ~work.of_call(work.calls.named(hip.may_run_kernels), True)
        misplaced &= ~work.spans.having("name", lambda name: name.startswith((RUNTIME_KERNEL_PREFIX, _OPENMP)))
        yield in_work(work, misplaced | work.of_call(work.calls.named(hip.starts_no_work), False), work.call != NONE)


@OF_WORK.add(
    "ids",
    "parent-encloses",
    Reason.MISMATCH,
    "Expected each record to lie within the time span of its parent record",
    also={"call-has-parent-id": "Expected each API call to store a parent id (0 for no parent) if other calls do"},
)
def _parent_encloses(work: Work, context: Context) -> Violations:
    """Finds records that lie outside their parent record, and API calls whose parent call is on another thread.

    A parent that is not in the file is ignored. If the parent is a ROCTx range, the record may come after its end,
    because a range that is stopped out of order remains the parent of later calls.
    """
    if not len(work.hip_calls):
        return
    spans = work.recording.spans[work.is_other]
    if not any((own.column("parent") > 0).any() for own in (work.hip_calls, spans)):
        return
    spans = work.recording.spans[work.is_other | np.isin(work.recording.spans.id, work.hip_calls.id)]
    ids, parents = spans.correlation_id, spans.column("parent")
    rows, found = find(ids, parents)
    is_call = spans.having("category", lambda category: domain_of(category).table == "api_call")
    misplaced = (spans.start < spans.start[rows]) | (is_call & is_call[rows] & (spans.end > spans.end[rows]))
    threads = spans.thread
    are_known = (threads != UNKNOWN) & (threads[rows] != UNKNOWN)
    misplaced |= is_call & is_call[rows] & are_known & (threads != threads[rows])
    wrong = (parents > ids) | (found & misplaced & ~spans.unclosed[rows] & (not work.traced_calls.threads_merged))
    checked = (parents > 0) & (ids > 0)
    yield Violation(
        spans, "record", wrong & checked, checked, lambda row: f"The first has id {ids[row]} and parent {parents[row]}"
    )
    if (parents[is_call] > 0).any():
        yield Violation(spans, "API call", is_call & (parents == UNKNOWN), is_call, invariant="call-has-parent-id")


@OF_SOURCE.add(
    "possible-work",
    "marker-ids-possible",
    Reason.MISMATCH,
    "Expected each ROCTx range to have a unique correlation id that is higher than its parent's id",
)
def _marker_ids_possible(source: Source, context: Context) -> Violations:
    """Finds ROCTx ranges with impossible ids. The profiler assigns ids in increasing order within one process."""
    if (ranges := source.tables.get("marker")) and len(source.recording.processes) <= 1:
        ids, parents = ranges.column("correlation"), ranges.column("parent")
        of_marks = source.table(MARKS).column("correlation")
        wrong = repeats(ids) | np.isin(ids, of_marks) | (parents > ids) | np.isin(parents, of_marks[of_marks > 0])
        yield in_table(
            ranges, wrong, ids > 0, detail=lambda row: f"The first has id {ids[row]} and parent {parents[row]}"
        )


def _follows_a_missing_id(work: Work) -> Mask:
    """Marks the kernels and copies whose HIP call may have been lost.

    For example, if the last recorded call has the correlation id 41 and a kernel has 42, the call 42 is missing. A
    large gap in the ids is not marked, because it suggests that tracing was paused.
    """
    of_hip = np.sort(np.append(0, work.hip_calls.correlation_id))
    known = distinct(np.concatenate([of_hip, work.other_ids]))
    last = of_hip[(of_hip.searchsorted(work.ids) - 1).clip(min=0)]
    absent = work.ids - last - (known.searchsorted(work.ids) - known.searchsorted(last))
    return np.asarray((absent > 0) & (absent < MIN_IDS_IN_A_PAUSE))
