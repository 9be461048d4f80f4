"""Recognises the known defects that affect host regions and their threads."""

import numpy as np

from harness.checks.defects.case import Case
from harness.checks.kinds.span import SpanCheck
from harness.checks.selector import select
from harness.checks.timeline import before_the_process
from harness.model.source import thread_count
from harness.profiler.columns import distinct, look_up
from harness.profiler.details import UNKNOWN, Mask
from harness.profiler.names import category_kind, is_host_category, is_hsa_call
from harness.profiler.spans import Spans


def threads_on_one_track(case: Case) -> Mask | bool:
    """Returns the rows that differ because a cached trace puts all threads on the track of the finalizing thread.

    Regions that overlap on that track swap their end times, but every end time is still present.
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
    """Returns the events of threads whose start the profiler missed, which the trace does not describe either.

    Those are HSA's own threads, and any that start outside the selected regions.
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
    """Returns the regions that the database assigns to a thread which, by the legacy trace, is no longer active."""
    trace, database = case.side("trace"), case.side("database")
    if not (trace and database) or trace[1].recording.mode == "cached":
        return False
    spans = trace[1].recording.spans
    threads, last_rows = np.unique(spans.thread[::-1], return_index=True)
    last_start = look_up(threads, spans.start[::-1][last_rows], database[0].column("thread"))
    is_known = (database[0].column("thread") != UNKNOWN) & (trace[0].column("thread") != UNKNOWN)
    return np.asarray(is_known & (last_start < trace[0].spans.start) & (trace[0].domain.table == "region"))


def recursion_stored_once(case: Case) -> Mask | bool:
    """Returns the rows of recursive regions for which the database has the outermost levels but lacks inner ones."""
    trace, database = case.side("trace"), case.side("database")
    if not (trace and database) or trace[0].domain.table != "region" or trace[1].threads_merged:
        return False
    traced, stored = (source.table(trace[0].domain).spans for _, source in (trace, database))
    traced_counts, stored_counts = traced.count_by("name"), stored.count_by("name")

    def is_recursive(name: str) -> bool:
        own = traced[traced.having("name", name.__eq__)]
        return _outermost(own) <= stored_counts.get(name, 0) < traced_counts.get(name, 0)

    return case.violation.spans.having("name", is_recursive)


def database_lacks_regions(case: Case) -> Mask | bool:
    return not len(case.violation.tables[1]) and case.violation.spans.having("category", is_host_category)


def start_corrupted(case: Case) -> Mask | bool:
    if not case.violation.tables:
        return case.recording.mode != "legacy" and case.violation.spans.having("category", _is_timed_by_the_cache)
    if not (database := case.side("database")):
        return False
    spans = database[1].recording.spans
    early = spans[before_the_process(spans, case.facts) & spans.having("category", _is_timed_by_the_cache)]
    return database[0].spans.having("name", early.count_by("name").__contains__)


def _outermost(spans: Spans) -> int:
    count = 0
    for lane in np.flatnonzero(np.bincount(spans.lane)):
        own = spans[spans.lane == lane]
        after_the_last = own.start[1:] >= np.maximum.accumulate(own.start + own.duration)[:-1]
        count += 1 + int(np.sum(after_the_last | (np.diff(own.start) == 0)))  # equal starts: a duplicate
    return count


def rule_needs_threads(case: Case) -> bool:
    """True if a rule about times or nesting failed on a cached trace that has fewer threads than the database."""
    rule, trace, database = case.check, case.facts.recording("perfetto"), case.facts.recording("rocpd")
    if not (isinstance(rule, SpanCheck) and trace and database and case.file is trace):
        return False
    matters = rule.duration_ns or rule.statistics or rule.outline or rule.span.parent or rule.span.depth is not None
    return bool(matters) and trace.mode == "cached" and thread_count(trace) < thread_count(database)


def _selected_and_lost(case: Case) -> tuple[Spans, int] | None:
    """Returns the host regions that a rule selects in the trace and their count in the database, if the database has
    fewer.
    """
    rule, trace, database = case.check, case.facts.recording("perfetto"), case.facts.recording("rocpd")
    if not (isinstance(rule, SpanCheck) and trace and database and case.file is database):
        return None
    traced, stored = select(rule.span, trace), len(select(rule.span, database))
    return (traced, stored) if len(traced) > stored and traced.having("category", is_host_category).all() else None


def rule_finds_no_region(case: Case) -> bool:
    return (lost := _selected_and_lost(case)) is not None and not lost[1]


def rule_finds_only_outermost(case: Case) -> bool:
    return (lost := _selected_and_lost(case)) is not None and lost[1] >= _outermost(lost[0])


def _is_timed_by_the_cache(category: str) -> bool:
    return is_host_category(category) and category_kind(category) == "region"
