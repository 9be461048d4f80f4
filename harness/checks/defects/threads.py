"""Recognises the known defects that attribute an event to a wrong thread, or to none."""

import numpy as np

from harness.checks.defects.case import Case
from harness.checks.kinds.span import SpanCheck
from harness.model.source import thread_count
from harness.profiler.columns import distinct, look_up
from harness.profiler.details import UNKNOWN, Ints, Mask
from harness.profiler.names import is_hsa_call
from harness.profiler.spans import Spans

_THREAD_START_NS = 100_000_000
"""How long after the end of a pthread_create call the new thread may make its first call, in nanoseconds."""


def threads_on_one_track(case: Case) -> Mask | bool:
    """Marks the events that differ only because a cached trace puts the events of all threads on one track.

    Such an event has the wrong thread. If it overlaps with another event on that track, their end times are swapped.
    """
    trace, database = case.side("trace"), case.side("database")
    if not trace or trace[1].recording.mode == "legacy":
        return False
    table, source = trace
    if case.violation.invariant.endswith("-thread-equal"):
        return thread_count(source.recording) == 1 and table.column("thread") != UNKNOWN
    if not database:
        return False
    on_the_host = table.domain.table in ("api_call", "region")
    spans = source.recording.spans
    return on_the_host and source.threads_merged and (bool(spans.unclosed.any()) or np.isin(database[0].end, spans.end))


def main_thread_unnamed(case: Case) -> Mask | bool:
    if not (trace := case.side("trace")) or trace[1].recording.mode == "legacy":
        return False
    [other] = (table for table in case.violation.tables if table is not trace[0])
    is_main = np.isin(other.column("thread"), list(trace[1].recording.processes))
    return np.asarray(is_main & (trace[0].column("thread") == UNKNOWN))


def missed_thread_unnamed(case: Case) -> Mask | bool:
    """Returns the events of threads that have no track descriptor, because the profiler did not see them start.

    The profiler misses HSA's internal threads, and any thread that starts outside the selected regions.
    """
    trace, database = case.facts.recording("perfetto"), case.facts.recording("rocpd")
    if not (trace and database) or trace.mode == "legacy":
        return False
    stored = database.spans
    if not case.facts.setting("SELECTED_REGIONS"):
        stored = stored[stored.having("category", is_hsa_call)]
    described = np.append(distinct(trace.spans.thread), list(trace.processes))
    starts = np.intersect1d(
        stored.start[~np.isin(stored.thread, described)], trace.spans.start[trace.spans.thread == UNKNOWN]
    )
    return np.isin(case.violation.spans.start, starts)


def ended_thread_named(case: Case) -> Mask | bool:
    """Marks the regions that the database attributes to a thread that had already ended.

    The legacy trace shows when each thread was last active.
    """
    trace, database = case.side("trace"), case.side("database")
    if not (trace and database) or trace[1].recording.mode == "cached":
        return False
    spans = trace[1].recording.spans
    threads, last_rows = np.unique(spans.thread[::-1], return_index=True)
    last_start = look_up(threads, spans.start[::-1][last_rows], database[0].column("thread"))
    is_known = (database[0].column("thread") != UNKNOWN) & (trace[0].column("thread") != UNKNOWN)
    return np.asarray(is_known & (last_start < trace[0].spans.start) & (trace[0].domain.table == "region"))


def missed_concurrent_thread_unnamed(case: Case) -> Mask | bool:
    """Marks the events that have no thread in a cached trace, because the profiler did not see their thread start."""
    trace = case.facts.recording("perfetto")
    if not trace or trace.mode == "legacy":
        return False
    unnamed = np.intersect1d(_starts_on_missed_threads(case), trace.spans.start[trace.spans.thread == UNKNOWN])
    return np.isin(case.violation.spans.start, unnamed)


def follows_a_missed_thread(case: Case) -> Mask | bool:
    """Marks the events that come after the first pthread_create call that the profiler missed.

    Threads are matched with pthread_create calls in order, so every later thread is matched with the wrong call.
    """
    starts = _starts_on_missed_threads(case)
    return bool(len(starts)) and case.violation.spans.start >= starts.min()


def _starts_on_missed_threads(case: Case) -> Ints:
    """Returns the start times of the events on threads whose creation the profiler missed.

    Such a thread has the start time 0 in the database, and began while another pthread_create call was running.
    """
    database = case.facts.recording("rocpd")
    if not (database and database.sql):
        return np.empty(0, np.int64)
    spans, missed = database.spans, []
    creates = spans[spans.having("name", "pthread_create".__eq__)]
    for (thread,) in database.sql.query("SELECT tid FROM rocpd_info_thread WHERE start = 0").rows:
        first = spans.start[spans.thread == thread][:1]
        if len(first) and starts_during_a_create(int(first[0]), creates):
            missed.append(thread)
    return spans.start[np.isin(spans.thread, missed)]


def starts_during_a_create(first_call: int, creates: Spans) -> bool:
    """True if a thread's first call is during one of the given pthread_create calls, or shortly after one."""
    return bool(((creates.start <= first_call) & (first_call <= creates.end + _THREAD_START_NS)).any())


def rule_needs_threads(case: Case) -> bool:
    """True if a rule about times or nesting failed on a cached trace that has fewer threads than the database."""
    rule, trace, database = case.check, case.facts.recording("perfetto"), case.facts.recording("rocpd")
    if not (isinstance(rule, SpanCheck) and trace and database and case.file is trace):
        return False
    matters = rule.duration_ns or rule.statistics or rule.outline or rule.span.parent or rule.span.depth is not None
    return bool(matters) and trace.mode == "cached" and thread_count(trace) < thread_count(database)
