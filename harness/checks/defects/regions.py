"""Recognises the known defects that affect host regions."""

import numpy as np

from harness.checks.defects.case import Case
from harness.checks.kinds.span import SpanCheck
from harness.checks.selector import select
from harness.checks.timeline import before_the_process
from harness.profiler.details import Mask
from harness.profiler.names import category_kind, is_host_category
from harness.profiler.spans import Spans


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
    """Returns the number of spans that do not lie inside another of these spans on the same track."""
    count = 0
    for lane in np.flatnonzero(np.bincount(spans.lane)):
        own = spans[spans.lane == lane]
        after_the_last = own.start[1:] >= np.maximum.accumulate(own.start + own.duration)[:-1]
        count += 1 + int(np.sum(after_the_last | (np.diff(own.start) == 0)))  # a duplicate has the same start
    return count


def _selected_and_lost(case: Case) -> tuple[Spans, int] | None:
    """Returns the host regions that a span rule selects in the trace, and the number that it selects in the database.

    Returns None if the database has at least as many as the trace, because nothing was lost then.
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
