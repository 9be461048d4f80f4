"""Reports a known defect as apparently fixed if the run should have triggered it and did not."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from harness.model.source import thread_count
from harness.profiler.known_defects import DEFECTS
from harness.profiler.names import SIMULATED
from harness.profiler.settings import words
from harness.result import Finding, Findings, Reason, Status
from harness.run.facts import Facts
from harness.run.programs import is_instrumented

CHECK_ID = "known-defects"


class _Exposure(NamedTuple):
    """The conditions under which a known defect must show in a process's files."""

    check: str
    """The id of the built-in check that reports the defect."""
    files: str = ""
    """Space-separated formats or trace modes. The process must have a file of one of them."""
    workloads: str = ""
    """Space-separated workload names. The run must be a launch of one of them."""
    applies: Callable[[Facts], bool] = lambda facts: True

    def is_met(self, facts: Facts) -> bool:
        files = {name for one in facts.recordings for name in (one.format, one.mode)}
        has_file = not self.files or not files.isdisjoint(self.files.split())
        has_run = not self.workloads or bool(facts.run.record and facts.run.record.workload in self.workloads.split())
        return has_file and has_run and self.applies(facts)


def _readings(metric: str, *formats: str) -> Callable[[Facts], bool]:
    def in_each(facts: Facts) -> bool:
        having = {one.format for one in facts.recordings if any(own.readings.any() for own in one.metric(metric))}
        return having >= set(formats)

    return in_each


def _several_threads(facts: Facts) -> bool:
    return (database := facts.recording("rocpd")) is not None and thread_count(database) > 1


def _real_trace_with_calls(facts: Facts) -> bool:
    """True if the real profiler wrote a trace with HIP calls. The mock profiler names every thread in all versions."""
    trace = facts.recording("perfetto")
    return bool(trace and SIMULATED not in trace.writer and len(trace.hip_calls))


def _kernels_on_several_gpus(facts: Facts) -> bool:
    return bool(facts.ledger and len(facts.ledger.kernels_by_gpu or ()) > 1)


def _copies_between_gpus(facts: Facts) -> bool:
    """True if the real rocprofiler-sdk recorded a copy between GPUs.

    This is never so in a run on virtual GPUs, which does not use the SDK.
    """
    record, database = facts.run.record, facts.recording("rocpd")
    if not (record and database) or (record.simulated and not record.emulated):
        return False
    return any(work.between_gpus.any() for work in facts.source(database).processes)


def _samples_a_range(facts: Facts) -> bool:
    ends = [word.partition("-")[2] for word in words(facts.setting("SAMPLING_GPUS") or "")]
    return any(str(gpu) in ends for recording in facts.recordings for gpu in recording.sampled_gpus)


_REGIONS, _COUNTERS, _RESOURCES = "regions-match-ledger", "counters-match-ledger", "cpu/resources"
_EXPOSURES = {
    "threads-on-one-track": _Exposure("regions-agree", "cached", applies=_several_threads),
    "memory-use-scaled": _Exposure("samples-agree", "cached", applies=_readings("gpu.memory", "perfetto", "rocpd")),
    "xgmi-labelled-bytes": _Exposure("samples-agree", "cached", applies=_readings("xgmi.read", "perfetto", "rocpd")),
    "database-lacks-xgmi-links": _Exposure("xgmi-read-present", applies=_readings("xgmi.read", "rocpd")),
    "main-thread-unnamed": _Exposure("regions-agree", "cached", applies=_real_trace_with_calls),
    "peer-copies-mislabelled": _Exposure("work-possible", applies=_copies_between_gpus),
    "gpu-range-excludes-end": _Exposure("sampling-steady", applies=_samples_a_range),
    "identical-gpus-lose-counters": _Exposure("waves-counted", "rocpd", applies=_kernels_on_several_gpus),
    "recursion-stored-once": _Exposure(_REGIONS, "rocpd", "cpu/threads cpu/python cpu/functions"),
    "ended-thread-named": _Exposure(_REGIONS, "rocpd", "cpu/threads"),
    "children-unrecorded": _Exposure("children-recorded", workloads="cpu/fork"),
    "cpu-counters-mislabelled": _Exposure(_COUNTERS, "rocpd", _RESOURCES),
    "cpu-counters-whole": _Exposure(_COUNTERS, "legacy", _RESOURCES),
    "cpu-time-scaled": _Exposure(_COUNTERS, "rocpd cached", _RESOURCES),
    "legacy-lacks-process-counters": _Exposure(_COUNTERS, "legacy", _RESOURCES),
    "kokkos-outer-region-cut": _Exposure(_REGIONS, workloads="cpu/kokkos"),
    "kokkos-copy-misnamed": _Exposure(_REGIONS, workloads="cpu/kokkos"),
    "kokkos-bytes-lost": _Exposure("bytes-match-ledger", workloads="cpu/kokkos"),
    "shmem-reductions-unrecorded": _Exposure(_REGIONS, workloads="cpu/shmem"),
    "shmem-arguments-unrecorded": _Exposure(_REGIONS, "rocpd", "cpu/shmem"),
    "mpi-extra-end": _Exposure("no-orphans", "legacy", "cpu/mpi"),
    "program-region-left-open": _Exposure(
        "log", workloads="cpu/functions", applies=lambda facts: is_instrumented(facts.run)
    ),
}


def exposed_defects(facts: Facts, checks: Collection[str]) -> set[str]:
    """Returns the known defects of this profiler version that the given checks should find in this process's files."""
    if not (facts.run.profiler_version or facts.run.record):  # the version is only assumed
        return set()
    return {
        defect
        for defect, exposure in _EXPOSURES.items()
        if exposure.check in checks and facts.may_have(defect) and exposure.is_met(facts)
    }


def seemingly_fixed(exposed: Collection[str], findings: Sequence[Finding]) -> Findings:
    """Yields a warning for each defect that the run should have shown, but that the defect's check did not find.

    There is no warning if that check was skipped or found an unexplained fault, since it may have stopped early.
    """
    for defect in sorted(set(exposed) - {finding.defect for finding in findings}):
        own = [finding for finding in findings if finding.id == _EXPOSURES[defect].check]
        if own and all(finding.status == Status.PASS or finding.defect for finding in own):
            known = DEFECTS[defect]
            text = (
                f"the known defect {defect} seems fixed in this build. The check {own[0].id} should have "
                f"found it, and did not. In other builds, {known.summary}"
            )
            hint = f"the table of known defects lists this defect for versions up to {known.tool} {known.last}"
            yield Finding(CHECK_ID, Status.WARN, text, Reason.FIXED, hint=hint, subject=defect)
