"""Recognises the known defects in the tracing of Kokkos, OpenMP, OpenSHMEM, RCCL and UCX."""

import re
from collections import Counter

import numpy as np
from msgspec.structs import replace

from harness.checks.check import Bounds
from harness.checks.defects.case import Case
from harness.checks.defects.unstopped import only_profile_has, regions_not_stopped
from harness.checks.kinds.span import SpanCheck
from harness.checks.selector import select
from harness.checks.violation import Violation
from harness.profiler.details import Mask
from harness.profiler.names import is_rccl_call
from harness.result import Finding
from harness.run.log_patterns import first_match

_VOID_UCX_CALL = re.compile(r"ucp_(\w+_(release|destroy)|cleanup|request_cancel)")


def sdk_was_turned_off(case: Case) -> bool:
    line = first_match(["No ROCm devices were found: disabling rocm"], case.facts.run.log or [])
    return case.finding.subject == "openmp" and line is not None


def is_a_shmem_reduction(case: Case) -> bool:
    return bool(re.fullmatch(r"shmem_\w+_to_all", case.finding.subject or ""))


def is_about_cached_ucx_calls(case: Case) -> bool:
    return case.finding.subject == "ucx" and case.recording.mode != "legacy"


def only_void_ucx_calls_differ(case: Case) -> bool:
    return all(map(_VOID_UCX_CALL.fullmatch, (case.finding.subject or "").split(" ")))


def follows_an_open_ucx_call(case: Case) -> Mask | bool:
    """Recognises the failures that a UCX call with no end event causes.

    In a legacy trace, each later end event closes the wrong region, and the outermost regions stay open.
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


def profile_has_open_openmp_regions(case: Case) -> bool:
    """True if the profile and the trace differ only in the OpenMP regions that worker threads never closed.

    The profile counts those regions, and the trace lacks them.
    """
    return only_profile_has(case, _open_on_openmp_workers(case))


def rule_needs_open_openmp_regions(case: Case) -> bool:
    """True if a span rule fails only because the file lacks the OpenMP regions that worker threads never closed."""
    rule, recording = case.check, case.file
    if not (isinstance(rule, SpanCheck) and recording) or recording.report or recording.mode == "legacy":
        return False
    found = len(select(rule.span, recording))
    lost = sum(count for name, count in _open_on_openmp_workers(case).items() if rule.span.takes(name))
    return bool(lost) and found + lost in rule.count and _passes(replace(rule, count=Bounds(found, found)), case)


def _open_on_openmp_workers(case: Case) -> Counter[str]:
    open_regions = case.facts.run.once(regions_not_stopped).elements()
    return Counter(name for thread, name in open_regions if thread and name.startswith("omp_"))


def rule_needs_rccl_category(case: Case) -> bool:
    """True if a span rule asks for the category of RCCL calls, and would pass if it also accepted `rocm`."""
    rule, trace = case.check, case.file
    if (
        not (isinstance(rule, SpanCheck) and trace)
        or trace.mode != "cached"
        or "rocm_rccl_api" not in rule.span.category
    ):
        return False
    misplaced = select(replace(rule.span, category=("rocm",)), trace)
    widened = replace(rule, span=replace(rule.span, category=(*rule.span.category, "rocm")))
    return bool(len(misplaced) and misplaced.having("name", is_rccl_call).all()) and _passes(widened, case)


def _passes(rule: SpanCheck, case: Case) -> bool:
    return all(finding.benign for finding in rule.of_recording(case.recording, case.facts))


def program_ends_with_a_kokkos_region(case: Case) -> bool:
    """True if a legacy trace ends the whole-program region too early, while a top-level Kokkos region is running."""
    trace, ledger = case.facts.recording("perfetto"), case.facts.ledger
    if not (trace and ledger) or trace.mode == "cached":
        return False
    if isinstance(case.found, Finding):
        is_about_the_program = case.facts.is_program(case.found.subject or "")
        if not (is_about_the_program if case.found.invariant == "profile-totals" else case.recording is trace):
            return False
    ends = trace.spans[trace.spans.having("category", "host".__eq__)].end[:1]
    regions = (region for thread in ledger.threads for region in thread.regions if region.domain == "kokkos")
    return any(
        not one.within and one.count == 1 and one.first_start < end < one.last_end for one in regions for end in ends
    )
