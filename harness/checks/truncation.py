"""Detects a trace that was truncated exactly between two packets.

Older traces end with closing packets, whose absence shows a truncation. Newer traces have none, so they are compared
with the database or the log.
"""

import re
from collections.abc import Iterator

from harness.checks.window import is_partial
from harness.grouping import grouped
from harness.profiler.metrics import BY_NAME, title
from harness.profiler.recording import Recording
from harness.profiler.spans import Spans
from harness.result import Finding, Findings, Reason, failed, passed, warned
from harness.run.facts import Facts
from harness.text import counted

_MAX_MISSING_EDGE_SAMPLES = 2
"""The number of samples that a complete trace may lack, since the first and the last may be in only one file."""
_LOGGED_SIZE = re.compile(r"([^/]+) perfetto \((\d+\.\d\d) KB / ")
_ROUNDING_BYTES = 6


def may_be_truncated_unnoticed(recording: Recording, facts: Facts) -> bool:
    """True if the profiler wrote this trace and it has no closing packets, so it could be truncated unnoticed.

    A trace from another tool is not suspected, because it need not have closing packets.
    """
    return not recording.health.has_end_marker and bool(recording.mode or facts.run.profiler_version)


def check_by_other_sources(trace: Recording, facts: Facts) -> Findings:
    """Checks that a trace is complete by comparing it with the database or the log.

    If there is a ledger and no database, this yields nothing, since the checks against the ledger show any loss.
    """
    if (database := facts.recording("rocpd")) and not is_partial(trace, facts):
        if shortfall := next(_shortfalls(trace, database), None):
            message = f"{shortfall}. The trace has no closing packets, and seems to be cut off"
            yield failed(Reason.TRUNCATED, message, "as-long-as-database")
        else:
            yield passed("The trace has no closing packets, but has as many events and samples as the database")
    elif not facts.ledger:
        yield _by_the_log(trace, facts)


def _by_the_log(trace: Recording, facts: Facts) -> Finding:
    """Compares the trace's size with the size that the profiler logged when it wrote the file."""
    lines = (_LOGGED_SIZE.search(line) for line in facts.run.log or () if " KB / " in line)
    logged = [round(1000 * float(line[2])) for line in lines if line and line[1] == trace.path.name]
    size = trace.path.stat().st_size
    if any(abs(size - written) <= _ROUNDING_BYTES for written in logged):
        return passed("The trace has no closing packets, but has the size that the log gives")
    if logged and size < min(logged):
        message = f"Expected {min(logged):,} bytes as in the log, found {size:,}"
        return failed(Reason.TRUNCATED, message, "size-as-logged")
    message = "The trace has no closing packets, so it may have been cut off between two packets"
    return warned(
        Reason.TRUNCATED,
        message,
        "end-confirmed",
        hint="write a database too (ROCPROFSYS_USE_ROCPD=ON), so that the trace can be compared with it",
    )


def _shortfalls(trace: Recording, database: Recording) -> Iterator[str]:
    for noun, traced, stored in (
        ("HIP call", trace.hip_calls, database.hip_calls),
        ("kernel", trace.kernels, database.kernels),
        ("copy", trace.copies, database.copies),
        ("host region", _host_regions(trace), _host_regions(database)),
    ):
        if len(traced) < len(stored):
            yield f"Expected {counted(len(stored), noun)} as in the database, found {len(traced):,}"
    if trace.mode != "legacy":  # a legacy trace omits some samples
        yield from _lost_polls(trace, database)


def _host_regions(recording: Recording) -> Spans:
    return recording.spans[recording.spans.having("category", "host".__eq__)]


def _lost_polls(trace: Recording, database: Recording) -> Iterator[str]:
    traced = {(one.gpu, one.metric, one.link): one.times for one in trace.series}
    polled = (one for one in database.series if one.metric in BY_NAME and one.readings.any())
    for gpu, stored in grouped(polled, lambda series: series.gpu).items():
        pairs = [(one, traced.get((gpu, one.metric, one.link), one.times[:0])) for one in stored]
        reach_the_end = [len(times) and times[-1] >= one.times[-1] for one, times in pairs]
        for (one, times), reaches in zip(pairs, reach_the_end, strict=True):
            # If other series have a sample from the last poll, truncation removed at most one sample from this series.
            absent = len(one.times) - len(times)
            if not reaches and (absent == 1 if any(reach_the_end) else absent > _MAX_MISSING_EDGE_SAMPLES):
                samples = f"{counted(len(one.times), 'sample')} of {title(one.metric)} on GPU {gpu}"
                yield f"Expected {samples} as in the database, found {len(times):,}"
