"""Correlation ids are there, are unique, and join each kernel and copy to a call."""

import re

import numpy as np

from harness.checks.causes.calls import NONE
from harness.checks.causes.pairs import call_failure, work_failure
from harness.checks.causes.work import FEWEST_IDS_IN_A_PAUSE, Work
from harness.profiler import hip
from harness.profiler.columns import distinct, repeats
from harness.profiler.details import UNKNOWN, Mask
from harness.profiler.names import RUNTIMES_OWN, is_compiler_call
from harness.profiler.recording import Recording
from harness.result import Finding, Reason, failed
from harness.run.facts import Facts
from harness.text import counted

_OPENMP = "__omp_offloading"
"""Such kernels, and their copies, go to HSA without HIP."""


def bad_ids(work: Work) -> Finding | None:
    calls, call_ids = work.hip_calls, work.ids_of(work.hip_calls)
    if len(work) and (absent := work.ids == UNKNOWN).any():
        what = f"{absent.sum():,} of {len(work):,} kernels and copies have no correlation id; the first"
        return work_failure(Reason.MISSING, what, work, int(absent.argmax()))
    if (repeated := work.repeated_ids).any():
        what = f"{repeated.sum():,} of {counted(len(calls), 'call')} have the correlation id of another"
        return call_failure(Reason.DUPLICATE, f"{what}; the first", work, int(repeated.argmax()))
    absent = call_ids == UNKNOWN
    if len(work.hsa_calls):
        call_ids = np.concatenate([call_ids, work.ids_of(work.hsa_calls)])
        if (repeated := repeats(call_ids)).any():
            what = f"{repeated.sum():,} of {counted(len(call_ids), 'call')} have the correlation id of another"
            return failed(Reason.DUPLICATE, f"{what}; the first is {call_ids[repeated][0]}")
    # An early trace notes no id on any call, and then its flows give some of them one.
    if absent.any() and not (work.is_trace and np.isin(call_ids[: len(calls)][~absent], work.ids).all()):
        what = f"{absent.sum():,} of {counted(len(calls), 'HIP call')} have no correlation id; the first"
        return call_failure(Reason.MISSING, what, work, int(absent.argmax()))
    return _bad_flows(work) if work.is_trace and not work.by_flows and len(calls) else None


def _bad_flows(work: Work) -> Finding | None:
    """Perfetto draws its arrows by these."""
    flows, of_calls = work.spans.column("flow"), work.hip_calls.column("flow")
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


def has_runtime_calls(work: Work, recording: Recording, facts: Facts) -> bool:
    """False if no HIP call was traced, or only the compiler's were asked for. Those start no kernel or copy."""
    domains = (facts.setting("ROCM_DOMAINS") or "hip_runtime_api").lower()
    if recording.tool != "rocprofv3" and re.search("hip_(runtime_)?api", domains):
        return bool(len(work.hip_calls))
    return not work.hip_calls.having("name", is_compiler_call).all()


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
    of_hip = np.sort(np.append(0, work.hip_calls.correlation_id))
    known = distinct(np.concatenate([of_hip, work.other_ids]))
    last = of_hip[(of_hip.searchsorted(work.ids) - 1).clip(min=0)]
    absent = work.ids - last - (known.searchsorted(work.ids) - known.searchsorted(last))
    return np.asarray((absent > 0) & (absent < FEWEST_IDS_IN_A_PAUSE))
