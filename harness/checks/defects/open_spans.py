"""Recognises the known defects that leave a span without its start or its end when tracing starts or stops."""

import numpy as np

from harness.checks.defects.case import Case
from harness.checks.window import is_partial, is_time_limited
from harness.profiler.names import is_host_category
from harness.profiler.recording import Recording
from harness.result import Finding
from harness.run.facts import Facts
from harness.run.sources import any_is_set


def began_before_the_window(case: Case) -> bool:
    return _began_before(case.finding, case.recording, case.facts)


def _began_before(trouble: Finding, trace: Recording, facts: Facts) -> bool:
    """True if the finding is about the end of a region that was already running when tracing started."""
    starts_late = any_is_set(facts.run.settings, "TRACE_DELAY", "TRACE_PERIODS")
    return starts_late and is_partial(trace, facts) and trouble.subject in ("end_without_begin", "reversed_slice")


def left_open(case: Case) -> bool:
    """True if each unclosed span is explained by a time limit on tracing, or by a thread that outlived the program."""
    trace, facts, spans = case.recording, case.facts, case.recording.spans
    still_open = spans[spans.unclosed]
    troubles = (one for one in trace.health.troubles if not _began_before(one, trace, facts))
    if trace.format != "perfetto" or any(not trouble.benign for trouble in troubles):
        return False
    if is_time_limited(facts):
        return True
    if not (run := spans.main_region) or not still_open.having("category", is_host_category).all():
        return False
    main_lane = spans.lane[spans.start == run[0]]
    return not np.isin(still_open.lane, main_lane).any() and not _closed_in_database(trace, facts, run[1])


def _closed_in_database(trace: Recording, facts: Facts, end: int) -> bool:
    """True if the database shows that a region which is unclosed in the trace did end before the time `end`."""
    database = facts.recording("rocpd")
    if not database:
        return False
    ended = database.spans[database.spans.start + database.spans.duration < end].count_by("name")
    begun = trace.spans.count_by("name")
    return any(ended.get(name, 0) >= begun[name] for name in trace.spans[trace.spans.unclosed].count_by("name"))
