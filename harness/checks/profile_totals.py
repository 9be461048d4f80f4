"""Compares each region's total time in a timemory profile with the total of its spans in the trace or database."""

from collections import Counter

import numpy as np

from harness.checks.timeline import before_the_process
from harness.profiler.names import is_host_category, is_rccl_call
from harness.profiler.reports import Row, calls_by_name, totals_by_name
from harness.profiler.spans import Spans
from harness.result import Findings, Reason, failed, warned
from harness.run.facts import Facts
from harness.run.ledger import Region
from harness.run.totals import regions_by_name
from harness.text import counted, duration

_SKEW_PER_CALL_NS = 100_000
_PREEMPTION_HINT = "Either one call's duration is wrong, or its thread was preempted between two clock readings."


def differing_totals(tree: list[Row], spans: Spans, max_share: float, max_skew: float, facts: Facts) -> Findings:
    """Yields a finding for each region whose total time differs too much between the profile and the timeline.

    The two take their own timestamps, so the tolerance grows with the number of calls. A thread may also be preempted
    between the two timestamps. A difference that one preemption can explain gives a warning, but it gives a failure if
    most regions have such a difference.
    """
    regions = spans[spans.having("category", is_host_category) & ~spans.having("name", is_rccl_call)]
    profile_totals, timeline_totals = totals_by_name(tree), _timeline_totals(regions)
    in_ledger = regions_by_name(facts.ledger.threads if facts.ledger else ())
    counts, doubtful = _comparable_counts(tree, regions), []
    for name, count in counts.items():
        profiled, traced = profile_totals[name], timeline_totals[name]
        allowed = max_share * min(profiled, traced) + count * _SKEW_PER_CALL_NS + max_skew / 5
        if abs(profiled - traced) <= allowed or _ledger_allows(in_ledger.get(name), count, profiled, traced):
            continue
        message = (
            f"Expected the same total time for {counted(count, 'call')} of {name[:80]}, "
            f"found {duration(profiled)} in the profile and {duration(traced)} on the timeline"
        )
        calls = regions[regions.having("name", name.__eq__)]
        longest_call = int(calls.duration.max()) if traced > profiled else _longest_in_profile(name, tree)
        if name in spans[before_the_process(spans, facts)].count_by("name"):
            yield failed(Reason.MISMATCH, message, "profiled-within-process")
        elif facts.is_program(name) and traced > profiled:
            excess_time = int(calls.start[0] + profiled + allowed), int(calls.start[0] + traced)
            yield failed(Reason.MISMATCH, message, "program-ends-as-profiled", subject=name, window=excess_time)
        elif abs(profiled - traced) <= allowed + min(longest_call, max_skew):
            doubtful.append((name, message))
        else:
            yield failed(Reason.MISMATCH, message, "profile-totals", subject=name[:80])
            return
    for name, message in doubtful:
        if len(doubtful) > max(1, len(counts) / 2):
            yield failed(Reason.MISMATCH, message, "profile-totals", subject=name[:80])
            return
        yield warned(Reason.MISMATCH, message, "profile-totals", subject=name[:80], hint=_PREEMPTION_HINT)


def _timeline_totals(regions: Spans) -> Counter[str]:
    totals: Counter[str] = Counter()
    for code, total in enumerate(np.bincount(regions.name, regions.duration).tolist()):
        totals[regions.strings[code]] += int(total)
    return totals


def _comparable_counts(tree: list[Row], regions: Spans) -> dict[str, int]:
    """Returns the call count of each region that has the same count on both sides, and a duration for every call."""
    # An OpenMP instant event has no duration, but the profile gives it the time that the profiler took to record it.
    is_instant = (regions.duration == 0) & regions.having("category", "rocm_ompt_api".__eq__)
    counts, untimed = regions.count_by("name"), regions[regions.unclosed | is_instant].count_by("name")
    return {
        name: count for name, count in calls_by_name(tree).items() if count == counts.get(name) and name not in untimed
    }


def _ledger_allows(region: Region | None, count: int, *totals: int) -> bool:
    """True if the ledger has this number of calls of the region, and each total time is within the ledger's bounds.

    The workload reads the clock on both sides of the profiler's readings, so these bounds include any preemption.
    """
    if region is None or region.count != count:
        return False
    return all(region.inner_ns <= total <= region.outer_ns for total in totals)


def _longest_in_profile(name: str, tree: list[Row]) -> float:
    """Returns the duration of a region's longest call in the profile.

    If the profile does not store the longest call, the mean duration is used.
    """
    rows = (row for row in tree if row.name == name and row.count)
    return max(max(row.extremes or [(row.total or 0) / row.count]) for row in rows)
