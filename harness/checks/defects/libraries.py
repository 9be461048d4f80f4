"""The patterns of the defects in the tracing of OpenMP, OpenSHMEM and UCX."""

import re

from harness.checks.defects.case import Case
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
