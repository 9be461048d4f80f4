"""Recognises the known defects that leave regions open, so that only the profile counts them."""

import re
from collections import Counter
from collections.abc import Mapping

from harness.checks.defects.case import Case
from harness.profiler.reports import calls_by_name
from harness.run.log_patterns import own_lines
from harness.run.profiles import trees_of
from harness.run.run import Run

_NOT_STOPPED = re.compile(r"on thread (\d+) .*with label '(.*)' was not stopped")


def regions_not_stopped(run: Run) -> Counter[tuple[int, str]]:
    """Counts the regions that the log reports as still open at exit, by thread and name. The main thread is 0."""
    return Counter((int(match[1]), match[2]) for match in map(_NOT_STOPPED.search, own_lines(run)) if match)


def only_profile_has(case: Case, calls: Mapping[str, int]) -> bool:
    """True if the profile and the trace differ only in `calls`, which the profile counts and the trace lacks.

    `calls` maps each region's name to its number of missing calls.
    """
    trace = case.facts.recording("perfetto")
    if not trace or set((case.finding.subject or "").split()) != set(" ".join(calls).split()):
        return False
    traced = Counter(trace.spans.count_by("name"))
    surpluses = (calls_by_name(tree) - traced for _, _, tree in trees_of(trace, case.facts))
    return any(all(surplus[name] == count for name, count in calls.items()) for surplus in surpluses)
