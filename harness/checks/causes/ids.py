"""Correlation ids are there, are unique, and join each kernel and copy to a call."""

import re

import numpy as np

from harness.checks.causes.calls import NONE
from harness.checks.causes.pairs import call_failure, work_failure
from harness.checks.causes.work import FEWEST_IDS_IN_A_PAUSE, Work
from harness.profiler import hip
from harness.profiler.details import UNKNOWN, Ints, Mask
from harness.profiler.names import RUNTIMES_OWN
from harness.result import Finding, Reason, failed
from harness.run.facts import Facts
from harness.text import counted

_OPENMP = "__omp_offloading"
"""Such kernels, and their copies, go to HSA without HIP."""


def repeats(values: Ints) -> Mask:
    """Which are known, and equal to an earlier one."""
    repeated: Mask = values != UNKNOWN
    repeated[np.unique(values, return_index=True)[1]] = False
    return repeated


def bad_ids(work: Work) -> Finding | None:
    calls = work.calls.spans
    call_ids = work.ids_of(calls)
    if len(work) and (absent := work.ids == UNKNOWN).any():
        what = f"{absent.sum():,} of {len(work):,} kernels and copies have no correlation id; the first"
        return work_failure(Reason.MISSING, what, work, int(absent.argmax()))
    for ids in (call_ids, np.concatenate([call_ids, work.ids_of(work.hsa_calls)])):
        if (repeated := repeats(ids)).any():
            what = f"{repeated.sum():,} of {counted(len(ids), 'call')} have the correlation id of another"
            if len(ids) > len(calls):
                return failed(Reason.DUPLICATE, f"{what}; the first is {ids[repeated][0]}")
            return call_failure(Reason.DUPLICATE, f"{what}; the first", work, int(repeated.argmax()))
    # An early trace notes no id on any call, and then its flows give some of them one.
    stated = work.is_trace and not np.isin(call_ids[call_ids != UNKNOWN], work.ids).all()
    if (absent := call_ids == UNKNOWN).any() and (stated or not work.is_trace):
        what = f"{absent.sum():,} of {counted(len(calls), 'HIP call')} have no correlation id; the first"
        return call_failure(Reason.MISSING, what, work, int(absent.argmax()))
    return _bad_flows(work) if work.is_trace and not work.by_flows and len(calls) else None


def _bad_flows(work: Work) -> Finding | None:
    """Perfetto draws its arrows by these."""
    flows, of_calls = work.spans.column("flow"), work.calls.spans.column("flow")
    due = work.of_call(of_calls)
    if len(work.hsa_calls):
        due = np.where(work.hsa_call == NONE, due, work.hsa_calls.column("flow")[work.hsa_call])
    joined = (work.call != NONE) | (work.hsa_call != NONE)
    if (wrong := joined & ((flows != due) | (flows == UNKNOWN))).any():
        what = f"for {wrong.sum():,} of {len(work):,} kernels and copies, no flow comes from the call with their id"
        return work_failure(Reason.MISMATCH, f"{what}; the first", work, int(wrong.argmax()))
    if (repeated := repeats(of_calls)).any():
        what = f"{repeated.sum():,} of {counted(len(of_calls), 'HIP call')} share a flow with a call of another id"
        return call_failure(Reason.MISMATCH, f"{what}; the first", work, int(repeated.argmax()))
    return None


def all_calls_are_traced(facts: Facts) -> bool:
    """Settings can leave some out. Without direct dispatch, HIP submits work from a thread of its own."""
    filters = (
        value for name, value in facts.run.settings.items() if re.match(r"\w+_HIP_\w*OPERATIONS(_EXCLUDE)?$", name)
    )
    return not any(filters) and facts.run.settings.get("AMD_DIRECT_DISPATCH") != "0"


def without_call(work: Work) -> Finding | None:
    spans = work.spans
    lone = (work.ids != UNKNOWN) & (work.call == NONE) & (work.hsa_call == NONE)
    if len(work.hsa_calls):
        lone |= (work.call == NONE) & (work.hsa_call != NONE) & _follows_a_hole(work)
    if lone.any():
        lone &= work.pauses.holding(work.ids) == NONE
    if (offloaded := spans.having("name", lambda name: name.startswith(_OPENMP))).any():
        lone &= work.is_kernel & ~offloaded
    if lone.any():
        what = f"{lone.sum():,} of {len(work):,} kernels and copies have an id that no call has; the first"
        return work_failure(Reason.ORPHAN, what, work, int(lone.argmax()))
    fitting = np.where(work.is_kernel, work.of_call(work.calls.named(hip.may_run_kernels), True), True)
    runtimes_own = spans.having("name", lambda name: name.startswith((RUNTIMES_OWN, _OPENMP)))
    idle = work.of_call(work.calls.named(hip.starts_no_work), False)
    if (misplaced := (~fitting & ~runtimes_own) | idle).any():
        what = f"{misplaced.sum():,} of {len(work):,} kernels and copies have the id of a call that starts none"
        return work_failure(Reason.MISMATCH, f"{what}; the first", work, int(misplaced.argmax()))
    return None


def _follows_a_hole(work: Work) -> Mask:
    """An id is absent since the last HIP call: that of the HIP call around this work's HSA call."""
    of_hip = np.sort(np.append(0, work.calls.spans.correlation_id))
    known = np.unique(np.concatenate([of_hip, work.hsa_calls.correlation_id, work.other_ids]))
    last = of_hip[(of_hip.searchsorted(work.ids) - 1).clip(min=0)]
    absent = work.ids - last - (known.searchsorted(work.ids) - known.searchsorted(last))
    return np.asarray((absent > 0) & (absent < FEWEST_IDS_IN_A_PAUSE))
