"""Correlation ids are there, are unique, and join each kernel and copy to a call."""

import numpy as np

from harness.checks.invariants.table import (
    OF_WORK,
    Context,
    Violations,
    in_calls,
    in_work,
)
from harness.checks.violation import Violation
from harness.model.domains import domain_of
from harness.model.work import FEWEST_IDS_IN_A_PAUSE, Work
from harness.profiler import hip
from harness.profiler.columns import NONE, distinct, find, repeats
from harness.profiler.details import UNKNOWN, Mask
from harness.profiler.names import RUNTIMES_OWN
from harness.result import Reason

_OPENMP = "__omp_offloading"
"""Such kernels, and their copies, go to HSA without HIP."""


def _has_ids(work: Work) -> bool:
    """A trace without annotations has none, unless it has both the calls and the work that flows could join."""
    calls = work.hip_calls
    return bool((len(work) and len(calls)) or (work.ids != UNKNOWN).any() or (work.ids_of(calls) != UNKNOWN).any())


@OF_WORK.add("ids", "work-has-id", Reason.MISSING, "each kernel and copy to have a correlation id")
def _work_has_id(work: Work, context: Context) -> Violations:
    if len(work) and _has_ids(work):
        yield in_work(work, work.ids == UNKNOWN)


@OF_WORK.add("ids", "call-has-id", Reason.MISSING, "each HIP call to have a correlation id")
def _call_has_id(work: Work, context: Context) -> Violations:
    ids = work.ids_of(work.hip_calls)
    absent = ids == UNKNOWN
    # An early trace notes no id on any call, and then its flows give some of them one.
    only_by_flows = absent.any() and work.conventions.has_flows and np.isin(ids[~absent], work.ids).all()
    if _has_ids(work) and not only_by_flows:
        yield in_calls(work, absent)


@OF_WORK.add("ids", "call-id-unique", Reason.DUPLICATE, "each call to have a correlation id of its own")
def _call_id_unique(work: Work, context: Context) -> Violations:
    if _has_ids(work):
        yield in_calls(work, work.repeated_ids)
        if len(inner := work.hsa_calls):
            ids = np.concatenate([work.ids_of(work.hip_calls), work.ids_of(inner)])
            yield Violation(inner, "HSA call", repeats(ids)[-len(inner) :])


def _has_flows_and_ids(work: Work) -> bool:
    is_joined = work.conventions.has_flows and not work.by_flows and len(work.hip_calls)
    return bool(is_joined and not work.repeated_ids.any())


@OF_WORK.add("ids", "flow-from-call", Reason.MISMATCH, "a flow to each kernel and copy from the call with its id")
def _flow_from_call(work: Work, context: Context) -> Violations:
    """Perfetto draws its arrows by these."""
    if _has_flows_and_ids(work):
        flows, expected = work.spans.column("flow"), work.of_call(work.hip_calls.column("flow"))
        if len(work.hsa_calls):
            expected = np.where(work.hsa_call == NONE, expected, work.hsa_calls.column("flow")[work.hsa_call])
        yield in_work(work, (flows != expected) | (flows == UNKNOWN), (work.call != NONE) | (work.hsa_call != NONE))


@OF_WORK.add("ids", "flow-unique", Reason.MISMATCH, "each HIP call to have a flow of its own")
def _flow_unique(work: Work, context: Context) -> Violations:
    if _has_flows_and_ids(work):
        yield in_calls(work, repeats(work.hip_calls.column("flow")))


@OF_WORK.add("calls", "work-has-call", Reason.ORPHAN, "each kernel and copy to have the id of a call")
def _work_has_call(work: Work, context: Context) -> Violations:
    lone = (work.ids != UNKNOWN) & (work.call == NONE) & (work.hsa_call == NONE)
    if (of_hsa_alone := (work.call == NONE) & (work.hsa_call != NONE)).any():
        lone |= of_hsa_alone & _follows_a_hole(work)
    if lone.any():
        lone &= work.pauses.holding(work.ids) == NONE
    if (offloaded := work.spans.having("name", lambda name: name.startswith(_OPENMP))).any():
        lone &= work.is_kernel & ~offloaded
    yield in_work(work, lone, lone | (work.call != NONE))


@OF_WORK.add(
    "calls", "call-starts-work", Reason.MISMATCH, "each kernel and copy to have the id of a call that can start it"
)
def _call_starts_work(work: Work, context: Context) -> Violations:
    if (work.call != NONE).any():
        misplaced = work.is_kernel & ~work.of_call(work.calls.named(hip.may_run_kernels), True)
        misplaced &= ~work.spans.having("name", lambda name: name.startswith((RUNTIMES_OWN, _OPENMP)))
        yield in_work(work, misplaced | work.of_call(work.calls.named(hip.starts_no_work), False), work.call != NONE)


@OF_WORK.add("ids", "parent-encloses", Reason.MISMATCH, "each parent id to name a record around its child")
def _parent_encloses(work: Work, context: Context) -> Violations:
    """A parent may be untraced. A range that was stopped out of turn stays the parent of later calls."""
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
    wrong = (parents > ids) | (found & misplaced & ~spans.unclosed[rows] & (not work.traced_calls.threads_merged))
    judged = (parents > 0) & (ids > 0)
    yield Violation(spans, "record", wrong & judged, judged, lambda row: f"has id {ids[row]} and parent {parents[row]}")


def _follows_a_hole(work: Work) -> Mask:
    """An id is absent since the last HIP call: that of the HIP call around this work's HSA call."""
    of_hip = np.sort(np.append(0, work.hip_calls.correlation_id))
    known = distinct(np.concatenate([of_hip, work.other_ids]))
    last = of_hip[(of_hip.searchsorted(work.ids) - 1).clip(min=0)]
    absent = work.ids - last - (known.searchsorted(work.ids) - known.searchsorted(last))
    return np.asarray((absent > 0) & (absent < FEWEST_IDS_IN_A_PAUSE))
