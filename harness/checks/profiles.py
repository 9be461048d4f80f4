"""Applies span rules to timemory call trees, and compares the trees' names and call counts with the trace."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from harness.checks.check import Bounds
from harness.checks.selector import Selector
from harness.checks.span_bounds import STATISTICS, expected_and_found
from harness.checks.window import is_time_limited
from harness.profiler.demangled_names import original_names
from harness.profiler.names import ENDS_OF_RANGES, is_sampled
from harness.profiler.recording import Recording
from harness.profiler.reports import COUNTING, Profile, Row, calls_by_name
from harness.profiler.settings import is_on
from harness.result import Finding, Findings, Reason, failed
from harness.run.facts import Facts
from harness.run.run import Run
from harness.text import counted, listed

_ONLY_IN_PROFILES = {"start_thread"}
_ALWAYS_PROFILED = {"host", "user", "python", "mpi"}
_DEFAULT_MAX_DEPTH = "65535"


def components(selector: Selector, report: Recording, run: Run) -> list[str]:
    """Returns the timemory components in this file that a check applies to.

    If the check names no component, it applies to the first one that counts regions, such as `wall_clock`.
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
    """Checks the durations in a profile against a rule's bounds.

    A profile has no single calls. Each row has the total time of its calls, and sometimes their minimum and maximum.
    """
    rows = [row for row in rows if row.count]
    if not component.endswith("clock") or any(row.total is None for row in rows):
        yield failed(Reason.MISSING, f"Expected times to check, but the {component} profile has none", "span-timed")
        return
    lengths = [(row, length) for row in rows for length in row.extremes or [(row.total or 0) / row.count]]
    if each and lengths:
        row, length = lengths[each.excess(np.array([length for _, length in lengths])).argmax()]
        if length not in each:
            expected, found = expected_and_found(each, length)
            message = f'Expected each call to last {expected}, but "{row.name}" at depth {row.depth} lasts {found}'
            yield failed(Reason.OUT_OF_RANGE, message, "span-duration")
    total, count = sum(row.total or 0 for row in rows), sum(row.count for row in rows)
    for key, bounds in statistics.items():
        word = STATISTICS[key][0]
        if not count:
            yield failed(Reason.MISSING, f"Expected at least one call for the {word}, found none", "span-statistic")
        elif (value := {"mean_ns": total / count, "total_ns": total}[key]) not in bounds:
            expected, found = expected_and_found(bounds, value)
            message = f"Expected the {word} of {counted(count, 'call')} to be {expected}, found {found}"
            yield failed(Reason.OUT_OF_RANGE, message, "span-statistic")


def is_comparable(trace: Recording, facts: Facts) -> bool:
    """True if the profile should have the same regions as the trace.

    Some settings drop regions from only one of them.
    """
    is_cut = facts.setting("MAX_DEPTH") not in (None, _DEFAULT_MAX_DEPTH) or is_time_limited(facts)
    return not is_cut and is_on(facts.setting("PROFILE"), default=True) and len(trace.processes) <= 1


def with_the_traces_names(tree: list[Row], trace: Recording) -> tuple[list[Row], list[Finding]]:
    """Returns the call tree with the trace's region names, and a failure if any name had to be changed.

    The profiler demangles names that were never mangled, so a region `w` appears in the profile as `wchar_t`.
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
