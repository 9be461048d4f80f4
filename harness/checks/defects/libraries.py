"""Recognises the known defects in the tracing of Kokkos, OpenMP, OpenSHMEM and UCX."""

import re

import numpy as np

from harness.checks.defects.case import Case
from harness.checks.violation import Violation
from harness.profiler.details import Mask
from harness.result import Finding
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
    """Recognises failures that follow from a UCX call with no end event. In a legacy trace, each later end event then
    closes the wrong region, and the outermost regions stay open.
    """
    trace = case.facts.recording("perfetto")
    if not trace or not trace.spans[trace.spans.unclosed].having("name", _VOID_UCX_CALL.fullmatch).any():
        return False
    if isinstance(case.found, Violation):
        return case.found.spans.unclosed | case.found.spans.having("name", _VOID_UCX_CALL.fullmatch)
    if case.finding.invariant == "profile-totals":
        return bool(_VOID_UCX_CALL.fullmatch(case.finding.subject or ""))
    return case.recording.format == "perfetto"


def parallel_id_is_later(case: Case) -> Mask | bool:
    trace, database = case.side("trace"), case.side("database")
    if not (trace and database) or trace[1].recording.mode == "cached":
        return False
    is_later = database[0].column("correlation") > trace[0].column("correlation")
    return np.asarray(is_later & case.violation.spans.having("name", "omp_parallel".__eq__))


def program_ends_with_a_kokkos_region(case: Case) -> bool:
    """True if a legacy trace ends the whole-program region during a top-level Kokkos region of the ledger."""
    trace, ledger = case.facts.recording("perfetto"), case.facts.ledger
    if not (trace and ledger) or trace.mode == "cached":
        return False
    if isinstance(case.found, Finding):
        is_of_the_program = case.facts.is_program(case.found.subject or "")
        if not (is_of_the_program if case.found.invariant == "profile-totals" else case.recording is trace):
            return False
    ends = trace.spans[trace.spans.having("category", "host".__eq__)].end[:1]
    regions = (region for thread in ledger.threads for region in thread.regions if region.domain == "kokkos")
    return any(
        not one.within and one.count == 1 and one.first_start < end < one.last_end for one in regions for end in ends
    )
