"""Applies span rules to timemory call trees, and compares those trees with the trace."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from harness.checks.check import Bounds
from harness.checks.selector import Selector
from harness.checks.span_bounds import STATISTICS, against
from harness.checks.timeline import before_the_process
from harness.checks.window import is_time_limited
from harness.profiler.demangled_names import original_names
from harness.profiler.names import ENDS_OF_RANGES, is_host_category, is_rccl_call, is_sampled
from harness.profiler.recording import Recording
from harness.profiler.reports import COUNTING, Profile, Row, calls_by_name
from harness.profiler.settings import is_on
from harness.profiler.spans import Spans
from harness.result import Finding, Findings, Reason, failed, warned
from harness.run.facts import Facts
from harness.run.run import Run
from harness.text import counted, duration, listed

_ONLY_IN_PROFILES = {"start_thread"}
_ALWAYS_PROFILED = {"host", "user", "python", "mpi"}
_SKEW_A_CALL_NS = 100_000
_USUAL_MAX_DEPTH = "65535"


def components(selector: Selector, report: Recording, run: Run) -> list[str]:
    """Returns the timemory components in this file that a check applies to.

    If the selector names none, that is the run's first component that counts regions.
    """
    if not isinstance(report.report, Profile):
        return []
    own = report.report.trees.keys()
    if selector.category:
        return [component for component in selector.category if component in own]
    for component in COUNTING:
        if component in own:
            return [component]
        if any(component in other.path.name for other in run.reports):
            return []
    return [component for component in own if not is_sampled(component)]


def main_component(selector: Selector, profile: Profile) -> str:
    return next(name for name in (*selector.category, *COUNTING, *profile.trees) if name in profile.trees)


def select(selector: Selector, tree: list[Row]) -> list[Row]:
    kept = []
    last_at: dict[int, str] = {}
    for row in tree:
        is_placed = selector.depth in (None, row.depth) and selector.parent in (None, last_at.get(row.depth - 1))
        if is_placed and selector.takes(row.name):
            kept.append(row)
        last_at[row.depth] = row.name
    return kept


def wrong_times(rows: list[Row], each: Bounds | None, statistics: Mapping[str, Bounds], component: str) -> Findings:
    """Checks the durations in a profile. A row has only the total of its calls, and sometimes their minimum and
    maximum.
    """
    rows = [row for row in rows if row.count]
    if not component.endswith("clock") or any(row.total is None for row in rows):
        yield failed(Reason.MISSING, f"Expected times to check, but the {component} profile has none", "span-timed")
        return
    lengths = [(row, length) for row in rows for length in row.extremes or [(row.total or 0) / row.count]]
    if each and lengths:
        row, length = lengths[each.excess(np.array([length for _, length in lengths])).argmax()]
        if length not in each:
            message = f'a call of "{row.name}" at depth {row.depth} lasts {against(length, each)}'
            yield failed(Reason.OUT_OF_RANGE, message, "span-duration")
    total, count = sum(row.total or 0 for row in rows), sum(row.count for row in rows)
    for key, bounds in statistics.items():
        word = STATISTICS[key][0]
        if not count:
            yield failed(Reason.MISSING, f"no call matches, so there is no {word}", "span-statistic")
        elif (value := {"mean_ns": total / count, "total_ns": total}[key]) not in bounds:
            message = f"the {word} of {counted(count, 'call')} is {against(value, bounds)}"
            yield failed(Reason.OUT_OF_RANGE, message, "span-statistic")


def is_comparable(trace: Recording, facts: Facts) -> bool:
    """True if the profile should have the same regions as the trace.

    Some settings drop regions from only one of them.
    """
    is_cut = facts.setting("MAX_DEPTH") not in (None, _USUAL_MAX_DEPTH) or is_time_limited(facts)
    return not is_cut and is_on(facts.setting("PROFILE"), default=True) and len(trace.processes) <= 1


def with_the_traces_names(tree: list[Row], trace: Recording) -> tuple[list[Row], list[Finding]]:
    """Restores the names that the profiler demangled although they were not mangled. Returns the tree and a finding for
    them.
    """
    names = original_names({row.name for row in tree}, trace.spans.count_by("name"))
    if not names:
        return tree, []
    seen = listed((f"expected `{name}`, found `{label}`" for label, name in names.items()), 3)
    failure = failed(Reason.MISMATCH, f"The profile has different names from the trace: {seen}", "profile-names")
    return [replace(row, name=names.get(row.name, row.name)) for row in tree], [failure]


def differing_counts(tree: list[Row], trace: Recording) -> Findings:
    spans = trace.spans[~trace.spans.having("category", is_sampled)]
    traced, profiled = Counter(spans.count_by("name")), calls_by_name(tree)
    outermost = calls_by_name(row for row in tree if not row.recursive)
    required = spans[spans.having("category", _ALWAYS_PROFILED.__contains__) & ~spans.unclosed].count_by("name")
    names = [name for name in {**profiled, **required} if name not in _ONLY_IN_PROFILES]
    still_open = Counter(spans[spans.unclosed].count_by("name"))
    wrong = [name for name in names if not traced[name] - still_open[name] <= profiled[name] <= traced[name]]
    recursive = [name for name in wrong if outermost[name] <= traced[name] < profiled[name]]
    ends = [name for name in wrong if name in ENDS_OF_RANGES]
    others = [name for name in wrong if name not in (*recursive, *ends)]
    for group, invariant in ((recursive, "profile-recursion"), (ends, "profile-ranges"), (others, "profile-counts")):
        if group:
            details = listed((_both_counts(name, profiled[name], traced[name]) for name in group), 3)
            found = f"{counted(len(group), 'difference')}: {details}"
            message = f"Expected the same call counts in the profile and the trace, found {found}"
            yield failed(Reason.MISMATCH, message, invariant, subject=" ".join(name[:80] for name in group))


def _both_counts(name: str, profiled: int, traced: int) -> str:
    if not (profiled and traced):
        return (
            f"`{name[:80]}` is only in the {'profile' if profiled else 'trace'} ({counted(profiled + traced, 'call')})"
        )
    return f"`{name[:80]}` has {profiled:,} in the profile and {traced:,} in the trace"


def _may_be_preempted(name: str, count: int) -> bool:
    """True if one delayed call is a likely cause. A pthread call often hands its core to the thread that it wakes."""
    return count > 1 or name.startswith("pthread_")


def _longest_wait(spans: Spans, name: str, limit: float) -> float:
    """Returns how much of the longest call may be a wait for a core. That takes a call far longer than the others."""
    lengths = spans.duration[spans.having("name", name.__eq__)]
    return min(float(lengths.max()), limit) if lengths.max() > 10 * np.median(lengths) else 0


def differing_totals(tree: list[Row], spans: Spans, share: float, skew: float, facts: Facts) -> Findings:
    """Compares each region's total time in the profile with that of its spans.

    The profile and the trace read the clock separately, so the tolerance grows with the number of calls.
    """
    everything, spans = spans, spans[spans.having("category", is_host_category) & ~spans.having("name", is_rccl_call)]
    # The profile gives an instant of OpenMP the time that the profiler took to record it.
    is_instant = (spans.duration == 0) & spans.having("category", "rocm_ompt_api".__eq__)
    counts, untimed = spans.count_by("name"), spans[spans.unclosed | is_instant].count_by("name")
    traced: Counter[str] = Counter()
    for code, total in enumerate(np.bincount(spans.name, spans.duration).tolist()):
        traced[spans.strings[code]] += total
    totals: Counter[str] = Counter()
    for row in tree:
        totals[row.name] += int(row.total or 0)
    for name, count in calls_by_name(tree).items():
        allowed = share * min(totals[name], traced[name]) + count * _SKEW_A_CALL_NS + skew
        if count == counts.get(name) and name not in untimed and abs(totals[name] - traced[name]) > allowed:
            seen = f"{duration(totals[name])} in the profile and {duration(traced[name])} on the timeline"
            message = f"the {counted(count, 'call')} of {name[:80]} add up to {seen}"
            if name in everything[before_the_process(everything, facts)].count_by("name"):
                yield failed(Reason.MISMATCH, message, "profiled-within-process")
            elif facts.is_program(name) and traced[name] > totals[name]:
                start = int(spans.start[spans.having("name", name.__eq__)][0])
                excess_time = start + int(totals[name] + allowed), start + int(traced[name])
                yield failed(Reason.MISMATCH, message, "program-ends-as-profiled", subject=name, window=excess_time)
            elif (
                _may_be_preempted(name, count)
                and 0 < traced[name] - totals[name] <= _longest_wait(spans, name, 5 * skew) + allowed
            ):
                hint = (
                    "either one call's length is wrong, or its thread lost its core between two readings of the clock"
                )
                yield warned(Reason.MISMATCH, message, "profile-totals", hint=hint)
            else:
                yield failed(Reason.MISMATCH, message, "profile-totals", subject=name[:80])
                return
