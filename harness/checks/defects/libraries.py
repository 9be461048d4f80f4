"""The patterns of the defects in the tracing of OpenMP, OpenSHMEM and UCX."""

import re

from harness.checks.defects.case import Case
from harness.checks.violation import Violation
from harness.profiler.details import Mask
from harness.run.log_patterns import first_match

_VOID_UCX_CALL = re.compile(r"ucp_(\w+_(release|destroy)|cleanup|request_cancel)")


def sdk_was_turned_off(case: Case) -> bool:
    line = first_match(["No ROCm devices were found: disabling rocm"], case.facts.run.log or [])
    return case.finding.subject == "openmp" and line is not None


def is_a_shmem_reduction(case: Case) -> bool:
    return bool(re.fullmatch(r"shmem_\w+_to_all", case.finding.subject or ""))


def is_of_cached_ucx_calls(case: Case) -> bool:
    return case.finding.subject == "ucx" and case.recording.mode != "legacy"


def only_void_ucx_calls_differ(case: Case) -> bool:
    return all(map(_VOID_UCX_CALL.fullmatch, (case.finding.subject or "").split(" ")))


def follows_an_open_ucx_call(case: Case) -> Mask | bool:
    """Each later end in a legacy trace then closes the wrong region, and the outermost ones stay open."""
    trace = case.facts.recording("perfetto")
    if not trace or not trace.spans[trace.spans.unclosed].having("name", _VOID_UCX_CALL.fullmatch).any():
        return False
    if isinstance(case.found, Violation):
        return case.found.spans.unclosed | case.found.spans.having("name", _VOID_UCX_CALL.fullmatch)
    if case.finding.invariant == "profile-totals":
        return bool(_VOID_UCX_CALL.fullmatch(case.finding.subject or ""))
    return case.recording.format == "perfetto"
