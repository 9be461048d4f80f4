"""Tells a developer that a known defect seems fixed: the run would have shown it, and did not."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from harness.checks.program import is_instrumented
from harness.model.source import thread_count
from harness.profiler.defects import DEFECTS
from harness.profiler.names import SIMULATED
from harness.profiler.settings import words
from harness.result import Finding, Findings, Reason, Status
from harness.run.facts import Facts

CHECK_ID = "known-defects"


class _Exposure(NamedTuple):
    check: str
    """The built-in check that reports the defect."""
    applies: Callable[[Facts], bool]
    """True if a profiler with the defect would have shown it in this process's files."""


def _has(facts: Facts, format: str, mode: str | None = None) -> bool:
    recording = facts.recording(format)
    return recording is not None and mode in (None, recording.mode)


def _ran(facts: Facts, *workloads: str) -> bool:
    return bool(facts.run.record and facts.run.record.workload in workloads)


def _has_readings(facts: Facts, format: str, metric: str) -> bool:
    recording = facts.recording(format)
    return recording is not None and any(series.readings.any() for series in recording.metric(metric))


def _cached_and_stored(facts: Facts, metric: str) -> bool:
    return _has(facts, "perfetto", "cached") and all(_has_readings(facts, one, metric) for one in ("perfetto", "rocpd"))


def _several_threads(facts: Facts) -> bool:
    database = facts.recording("rocpd")
    return _has(facts, "perfetto", "cached") and database is not None and thread_count(database) > 1


def _real_cached_trace_with_calls(facts: Facts) -> bool:
    """The mock profiler names every thread, whatever version it imitates."""
    trace = facts.recording("perfetto")
    return bool(trace and trace.mode == "cached" and SIMULATED not in trace.writer and len(trace.hip_calls))


def _copies_between_gpus(facts: Facts) -> bool:
    """Virtual GPUs and the mock profiler have no rocprofiler-sdk."""
    record, database = facts.run.record, facts.recording("rocpd")
    if not (record and database) or (record.simulated and not record.emulated):
        return False
    return any(work.between_gpus.any() for work in facts.source(database).processes)


def _samples_a_range(facts: Facts) -> bool:
    ends = [word.partition("-")[2] for word in words(facts.setting("SAMPLING_GPUS") or "")]
    return any(str(gpu) in ends for recording in facts.recordings for gpu in recording.sampled_gpus)


_EXPOSURES = {
    "threads-on-one-track": _Exposure("regions-agree", _several_threads),
    "memory-use-scaled": _Exposure("samples-agree", lambda facts: _cached_and_stored(facts, "gpu.memory")),
    "xgmi-labelled-bytes": _Exposure("samples-agree", lambda facts: _cached_and_stored(facts, "xgmi.read")),
    "database-lacks-xgmi-links": _Exposure(
        "xgmi-read-present", lambda facts: _has_readings(facts, "rocpd", "xgmi.read")
    ),
    "main-thread-unnamed": _Exposure("regions-agree", _real_cached_trace_with_calls),
    "peer-copies-mislabelled": _Exposure("work-possible", _copies_between_gpus),
    "gpu-range-excludes-end": _Exposure("sampling-steady", _samples_a_range),
    "identical-gpus-lose-counters": _Exposure(
        "waves-counted",
        lambda facts: _has(facts, "rocpd") and bool(facts.ledger and len(facts.ledger.kernels_by_gpu or ()) > 1),
    ),
    "recursion-stored-once": _Exposure(
        "regions-match-ledger",
        lambda facts: _has(facts, "rocpd") and _ran(facts, "cpu/threads", "cpu/python", "cpu/functions"),
    ),
    "ended-thread-named": _Exposure(
        "regions-match-ledger", lambda facts: _has(facts, "rocpd") and _ran(facts, "cpu/threads")
    ),
    "children-unrecorded": _Exposure("children-recorded", lambda facts: _ran(facts, "cpu/fork")),
    "cpu-counters-mislabelled": _Exposure(
        "counters-match-ledger", lambda facts: _has(facts, "rocpd") and _ran(facts, "cpu/resources")
    ),
    "cpu-counters-whole": _Exposure(
        "counters-match-ledger", lambda facts: _has(facts, "perfetto", "legacy") and _ran(facts, "cpu/resources")
    ),
    "cpu-time-scaled": _Exposure(
        "counters-match-ledger",
        lambda facts: (_has(facts, "rocpd") or _has(facts, "perfetto", "cached")) and _ran(facts, "cpu/resources"),
    ),
    "legacy-lacks-process-counters": _Exposure(
        "counters-match-ledger", lambda facts: _has(facts, "perfetto", "legacy") and _ran(facts, "cpu/resources")
    ),
    "mpi-extra-end": _Exposure(
        "no-orphans", lambda facts: _has(facts, "perfetto", "legacy") and _ran(facts, "cpu/mpi")
    ),
    "program-region-left-open": _Exposure(
        "log", lambda facts: _ran(facts, "cpu/functions") and is_instrumented(facts.run)
    ),
}


def exposed_defects(facts: Facts, checks: Collection[str]) -> set[str]:
    """The defects of this version that one of these checks would report in this process's files."""
    if not (facts.run.profiler_version or facts.run.record):  # a version that is only assumed proves nothing
        return set()
    return {
        defect
        for defect, exposure in _EXPOSURES.items()
        if exposure.check in checks and facts.may_have(defect) and exposure.applies(facts)
    }


def seemingly_fixed(exposed: Collection[str], findings: Sequence[Finding]) -> Findings:
    """A check that skipped, or that found a fault with no known cause, may not have got as far as the defect."""
    for defect in sorted(set(exposed) - {finding.defect for finding in findings}):
        own = [finding for finding in findings if finding.id == _EXPOSURES[defect].check]
        if own and all(finding.status == Status.PASS or finding.defect for finding in own):
            known = DEFECTS[defect]
            text = (
                f"the known defect {defect} seems fixed in this build. Expected {own[0].id} to find that "
                f"{known.summary}, and it did not"
            )
            hint = f"the table of known defects lists it until {known.tool} {known.last}"
            yield Finding(CHECK_ID, Status.WARN, text, Reason.FIXED, hint=hint, subject=defect)
