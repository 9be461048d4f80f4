"""The `cause` check: each kernel and copy is consistent with the HIP call that caused it."""

import re
from typing import Literal

from msgspec.structs import asdict

from harness.checks.check import RecordingCheck
from harness.checks.invariants import OF_WORK
from harness.checks.invariants.table import Context
from harness.checks.violation import Outcomes, faults_or_pass
from harness.model.source import Source
from harness.model.work import Work
from harness.profiler.columns import NONE
from harness.profiler.names import is_compiler_call
from harness.profiler.recording import Recording
from harness.run.facts import Facts


class CauseCheck(RecordingCheck, frozen=True, kw_only=True):
    """Compares each kernel and copy with the HIP call that caused it."""

    key = "cause"
    reads_further_formats = True

    cause: Literal["ids", "calls", "order", "launches", "kernels", "copies"]
    """What to check: `ids` (correlation ids are present and unique), `calls` (each kernel, copy and allocation has its
    call), `order` (work starts after its call and ends before the wait for it), `launches` (each launch has one
    kernel), `kernels` or `copies` (sizes, GPUs and streams match the call).
    """
    max_clock_skew_ns: float = 100_000
    """The allowed error, in nanoseconds, when GPU times are compared with CPU times, since the profiler converts them
    from the GPU's clock. With 100000, a kernel may start up to 0.1 ms before its launch call.
    """

    def of_recording(self, recording: Recording, facts: Facts) -> Outcomes:
        context = Context(facts.source(recording), facts, asdict(self))
        for work in context.source.processes:
            aspects = _aspects(self.cause, work, context.source, facts)
            yield from faults_or_pass(found for aspect in aspects for found in OF_WORK.check(aspect, work, context))


def _aspects(cause: str, work: Work, source: Source, facts: Facts) -> list[str]:
    """Returns the groups of invariants that can be checked, given what was traced."""
    if cause == "ids":
        return [cause]
    if not _has_runtime_calls(work, source, facts) or work.repeated_ids.any():
        return []
    if cause != "order" and (source.coverage != "exact" or not _all_calls_are_traced(facts)):
        return []
    # The streams and threads of copies are checked with those of the kernels, if there are any.
    if cause == "kernels":
        return [cause, "placement"] if (work.is_kernel & (work.call != NONE)).any() else []
    if cause == "copies" and not source.traces("copy"):
        return []
    return [cause, "placement"] if cause == "copies" and len(work) and not work.is_kernel.any() else [cause]


def _has_runtime_calls(work: Work, source: Source, facts: Facts) -> bool:
    """True if HIP runtime calls were traced. HIP compiler API calls do not count, as they start no kernel or copy."""
    domains = (facts.setting("ROCM_DOMAINS") or "hip_runtime_api").lower()
    if source.recording.tool != "rocprofv3" and re.search("hip_(runtime_)?api", domains):
        return bool(len(work.hip_calls))
    return not work.hip_calls.having("name", is_compiler_call).all()


def _all_calls_are_traced(facts: Facts) -> bool:
    """True unless a setting filters HIP calls, or AMD_DIRECT_DISPATCH=0 makes HIP submit work from its own thread."""
    settings = facts.run.settings
    filters = (value for name, value in settings.items() if re.match(r"\w+_HIP_\w*OPERATIONS(_EXCLUDE)?$", name))
    return not any(filters) and settings.get("AMD_DIRECT_DISPATCH") != "0"
