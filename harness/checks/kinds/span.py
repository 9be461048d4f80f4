"""Checks on regions, API calls, kernels and copies."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise, zip_longest
from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace
from numpy.typing import NDArray

from harness.checks import profiles, span_bounds
from harness.checks.check import Bounds, Counting, Entry, Mistakes, RecordingCheck, Value, regex_mistakes
from harness.checks.selector import (
    Selector,
    described,
    missing_selector_fields,
    misspellings,
    misspelt_categories,
    misspelt_name,
    nearest,
    plain_names,
    qualifiers,
    select,
    unknown_categories,
)
from harness.checks.span_bounds import STATISTICS, quoted
from harness.profiler.categories import COMPONENTS
from harness.profiler.details import UNKNOWN
from harness.profiler.format import timeline_formats
from harness.profiler.recording import Recording
from harness.profiler.reports import COUNTING, Profile, Row
from harness.profiler.spans import Spans
from harness.result import Findings, Reason, failed, or_pass, skipped
from harness.rule_keys import Natural, Positive, Text, about, as_list
from harness.run.facts import Facts
from harness.text import counted, did_you_mean

_FULL_NAME_HINT = 'a name must match in full; to match part of it, use "contains" in a rule, or -s in place of -l'
_BOUNDS = ("duration_ns", *STATISTICS, "bytes")


class OutlineRow(Struct, frozen=True):
    """One row of an outline: the number of spans with one name at one nesting depth."""

    count: Positive
    """The exact number of spans with this name at this depth."""
    depth: Natural
    """The nesting depth. The outermost span has depth 0."""
    name: Text | None = None
    """The spans' full name."""
    contains: Text | None = None
    """Text that the spans' name must contain."""


class SpanCheck(Counting, RecordingCheck, frozen=True, kw_only=True):
    """Checks the count, durations, sizes, arguments or order of selected regions, API calls, kernels or copies."""

    key = "span"

    span: Selector
    """Selects the spans to check. A span must meet all the given conditions, so `{}` selects every span."""
    duration_ns: Bounds | None = None
    """The allowed duration of each selected span, in nanoseconds: a number, or `min` and `max`."""
    mean_ns: Bounds | None = None
    """The allowed mean duration of the selected spans, in nanoseconds: a number, or `min` and `max`."""
    median_ns: Bounds | None = None
    """The allowed median duration of a process's selected spans, in nanoseconds: a number, or `min` and `max`."""
    p95_ns: Bounds | None = None
    """The allowed 95th percentile of the durations of a process's selected spans, in nanoseconds."""
    total_ns: Bounds | None = None
    """The allowed sum of the durations of a process's selected spans, in nanoseconds: a number, or `min` and `max`."""
    elapsed_ns: Bounds | None = None
    """The allowed time from the first selected span's start to the last one's end in a process, in nanoseconds."""
    bytes: Bounds | None = None
    """The allowed size of each selected copy, in bytes: a number, or `min` and `max`."""
    arguments: Mapping[str, Value | Bounds] = field(default_factory=dict)
    """The arguments that each selected span must have. Each value is text, a number, or `min` and `max`."""
    order: Annotated[tuple[Text, ...], about(minItems=2)] = ()
    """Names of selected spans whose first occurrences must be in this order."""
    outline: Annotated[tuple[OutlineRow, ...], about(minItems=1)] = ()
    """The expected first rows of the outline. The outline counts the selected spans by name and depth, in order of
    first appearance.
    """

    @classmethod
    def expanded(cls, entry: Entry) -> Entry:
        entry = {**entry, "span": {**entry["span"], "category": as_list(entry["span"].get("category", []))}}
        for key in _BOUNDS:
            if not isinstance(exact := entry.get(key, {}), dict):
                entry[key] = {"min": exact, "max": exact}
        return super().expanded(entry)

    @property
    def judges_timing(self) -> bool:
        return any(bounds and bounds.max is not None for bounds in (self.duration_ns, *self.statistics.values()))

    @property
    def statistics(self) -> dict[str, Bounds]:
        return {key: bounds for key in STATISTICS if (bounds := getattr(self, key))}

    def mistakes(self) -> Mistakes:
        yield from regex_mistakes(self.span.pattern, "span", "pattern")
        yield from self.count.mistakes("count")
        if self.format == "timemory" and (self.arguments or self.span.argument or self.span.kind):
            yield (
                ("format",),
                'a timemory profile has no "arguments" or "kind"; its "category" is a component, such as wall_clock',
            )
        elif self.format not in (None, "timemory", *timeline_formats()):
            yield ("format",), f"files of the format {self.format} have no spans to check"
        yield from self._unsupported_keys()
        for key in _BOUNDS:
            if bounds := getattr(self, key):
                yield from bounds.mistakes(key)
        for name, wanted in self.arguments.items():
            if isinstance(wanted, Bounds):
                yield from wanted.mistakes("arguments", name)

    def _unsupported_keys(self) -> Mistakes:
        if self.format == "timemory" and (self.median_ns or self.p95_ns or self.bytes or self.span.gpu is not None):
            yield (
                ("format",),
                'a timemory profile has only totals and means, so "median_ns", "p95_ns", '
                '"bytes" and "gpu" cannot be checked',
            )
        if self.format == "timemory" and self.elapsed_ns:
            yield ("format",), 'a timemory profile has no timestamps, so "elapsed_ns" cannot be checked'
        poolable = set() if self.format == "timemory" else {"mean_ns"}
        if self.processes == "total" and (others := self.statistics.keys() - poolable):
            yield (
                ("processes",),
                f'"{min(others)}" applies per process; move it to a check without "processes": "total"',
            )
        if self.span.gpu is not None and self.span.kind in ("hip", "region"):
            yield ("span", "gpu"), "only kernels and copies have a GPU"
        if self.bytes and self.span.kind not in (None, "copy"):
            yield ("bytes",), 'only copies have a size; to check the size that a call requests, use "arguments"'

    def reads(self, report: Recording, facts: Facts) -> bool:
        return self.format == report.format and bool(profiles.components(self.span, report, facts.run))

    def with_nothing_to_read(self, facts: Facts) -> Findings:
        if self.format == "timemory" in facts.run.formats:
            misspelt = next(misspelt_categories(self.span, COMPONENTS, ()), None)
            message = f"Expected a readable profile of {' or '.join(self.span.category or COUNTING)}, found none"
            yield failed(Reason.MISSING, message, "profile-present", hint=misspelt and misspelt.text)

    def amount(self, recording: Recording) -> NDArray[np.float64]:
        """Returns the number of selected spans and, if the rule has `mean_ns`, their total duration."""
        if isinstance(recording.report, Profile):
            trees = recording.report.trees[profiles.main_component(self.span, recording.report)]
            return np.array([sum(row.count for tree in trees for row in profiles.select(self.span, tree)), 0.0])
        spans = select(self.span, recording)
        return np.array([len(spans), spans.duration.sum(dtype=float) if self.mean_ns else 0.0])

    def of_total(self, total: NDArray[np.float64]) -> Findings:
        count, nanoseconds = total.tolist()
        if count not in self.count or not self.mean_ns:
            return judge_count(self, count)
        what = described(self.span, count)
        return or_pass(span_bounds.wrong_mean(count, nanoseconds, self.mean_ns, what), f"Found {what}")

    def of_recording(self, recording: Recording, facts: Facts) -> Findings:
        if isinstance(recording.report, Profile):
            yield from misspelt_categories(self.span, COMPONENTS, _profiled(self, recording, facts))
            for component in profiles.components(self.span, recording, facts.run):
                trees = recording.report.trees[component]
                for rank, tree in enumerate(trees):
                    for finding in _judge_tree(self, tree, component):
                        yield replace(finding, text=f"Rank {rank}: {finding.text}") if len(trees) > 1 else finding
        else:
            yield from _judge(self, recording, facts)


def _profiled(rule: SpanCheck, profile: Recording, facts: Facts) -> set[str]:
    """Returns the timemory components, such as `wall_clock`, that are known to have a profile in this run.

    These are the components in `profile`, and those that the rule names and that have a file of their own.
    """
    named = {name for name in rule.span.category if any(f"{name}." in _plain(one.path) for one in facts.run.reports)}
    return named | set(profile.report.trees if isinstance(profile.report, Profile) else ())


def _plain(profile: Path) -> str:
    return re.sub(r"-\d+\.", ".", profile.name)


def _judge(rule: SpanCheck, recording: Recording, facts: Facts) -> Findings:
    if failures := [*unknown_categories(rule.span, facts.recordings), *missing_selector_fields(rule.span, recording)]:
        yield from failures
        return
    spans = select(rule.span, recording)
    if not len(spans) and 0 in rule.count:
        failures += misspellings(rule.span, recording)
    if rule.count.max is not None or rule.outline or rule.statistics:
        failures += lost_packets(recording)
    if rule.processes != "total" and len(spans) not in rule.count:
        yield from (*judge_count(rule, len(spans), recording), *failures)
        return
    what = described(rule.span, len(spans))
    origin = min((int(one.spans.start[0]) for one in (recording, *facts.recordings) if len(one.spans)), default=0)
    failures += span_bounds.invalid_spans(_asked_for(rule, spans), origin)
    if rule.duration_ns:
        failures += span_bounds.wrong_durations(spans, rule.duration_ns, origin)
    if rule.statistics and rule.processes != "total":
        failures += span_bounds.wrong_statistics(spans, rule.statistics, what, origin)
    if rule.bytes and (other := _other_file_with_sizes(rule, spans, facts)):
        what += f"; their sizes are checked in {other.path.name}"
    elif rule.bytes:
        failures += span_bounds.wrong_sizes(spans, rule.bytes, origin)
    failures += _arguments(rule, spans, origin)
    if (rule.order or rule.outline) and (len(spans) or rule.processes != "total"):
        rows, plain = outline(spans), plain_names(rule.span, recording)
        failures += (*_order(rule, rows, plain), *judge_outline(rule.outline, rows, plain))
    yield from or_pass(failures or list(_skip_if_untraced(rule, recording)), f"Found {what}")


def _skip_if_untraced(rule: SpanCheck, recording: Recording) -> Findings:
    """Yields a skip if the rule forbids certain HIP calls or kernels, but the file has no HIP calls or kernels at all.

    They may not have been traced, so a pass would prove nothing.
    """
    forbids_some = rule.count.max == 0 and bool(qualifiers(rule.span)) and rule.processes != "total"
    if forbids_some and rule.span.kind in ("hip", "kernel") and not len(recording.of_kind(rule.span.kind)):
        message = f"The file has no {rule.span.noun} at all, so it cannot show whether any that the rule forbids ran"
        yield skipped(Reason.NOT_APPLICABLE, message, hint="check that the profiler's settings trace that domain")


def _other_file_with_sizes(rule: SpanCheck, spans: Spans, facts: Facts) -> Recording | None:
    """Finds another file of the process in which the sizes of the selected copies are checked.

    This is needed for a legacy trace, which stores no sizes. Returns None if this file has sizes, if no other file has
    them all, or if the rule is limited to one format.
    """
    if rule.format or not len(spans) or (spans.bytes != UNKNOWN).any():
        return None
    for other in facts.recordings:
        sizes = select(rule.span, other).bytes
        if len(sizes) >= len(spans) and (sizes != UNKNOWN).all():
            return other
    return None


def _judge_tree(rule: SpanCheck, tree: list[Row], component: str) -> Findings:
    """Applies a span rule to a timemory call tree.

    A row with a call count of 5 counts as 5 spans. A rule about order uses the order of the rows in the file.
    """
    rows = profiles.select(rule.span, tree)
    count = sum(row.count for row in rows)
    if rule.processes != "total" and count not in rule.count:
        hint = None if count else did_you_mean(rule.span.name or rule.span.contains or "", {row.name for row in tree})
        yield from (replace(failure, hint=hint) for failure in judge_count(rule, count))
        return
    listing = [(row.name, row.count, row.depth) for row in rows]
    failures = [*_order(rule, listing, {}), *judge_outline(rule.outline, listing)]
    if not rows and 0 in rule.count:
        failures += misspelt_name(rule.span, {row.name for row in tree})
    if rule.duration_ns or rule.statistics:
        failures += profiles.wrong_times(rows, rule.duration_ns, rule.statistics, component)
    yield from or_pass(failures, f"Found {described(rule.span, count)} in the {component} profile")


def lost_packets(recording: Recording) -> Findings:
    """Yields a failure if the trace lost packets, since the lost events might have broken an upper bound on a count."""
    if any(trouble.reason == Reason.DATA_LOSS and not trouble.benign for trouble in recording.health.troubles):
        message = "The events cannot be counted, because the trace records that it lost packets"
        yield failed(Reason.DATA_LOSS, message, "span-countable")


def judge_count(rule: SpanCheck, count: float, recording: Recording | None = None) -> Findings:
    failures = []
    if count not in rule.count:
        expected = " ".join((rule.count.of(rule.span.noun), *qualifiers(rule.span)))
        message = f"Expected {expected}, found {count:,.0f}"
        hint = nearest(rule.span, recording) if recording and not count else None
        failures.append(
            failed(Reason.OUT_OF_RANGE if count else Reason.MISSING, message, "span-count", hint=hint, subject="count")
        )
    return or_pass(failures, f"Found {described(rule.span, count)}")


def outline(spans: Spans) -> list[tuple[str, int, int]]:
    """Counts the spans by name and depth, and returns (name, count, depth) tuples.

    Names are in order of first appearance, and so are the depths of each name.
    """
    pairs, firsts, counts = np.unique(
        spans.name.astype(np.int64) << 32 | spans.depth, return_index=True, return_counts=True
    )
    by_name: dict[str, dict[int, int]] = {}
    for row in np.argsort(firsts):
        depths = by_name.setdefault(spans.strings[pairs[row] >> 32], {})
        depth = int(pairs[row] & 0xFFFFFFFF)
        depths[depth] = depths.get(depth, 0) + int(counts[row])
    return [(name, count, depth) for name, depths in by_name.items() for depth, count in depths.items()]


def _asked_for(rule: SpanCheck, spans: Spans) -> Spans:
    """Returns the selected spans that the rule really checks.

    That is all of them, unless the rule has an `outline` and no limit on durations. Such a rule checks only the spans
    in the outline's first rows.
    """
    if not rule.outline or rule.duration_ns or rule.statistics:
        return spans
    keep = np.zeros(len(spans), bool)
    for name, _, depth in outline(spans)[: len(rule.outline)]:
        keep |= spans.having("name", name.__eq__) & (spans.depth == depth)
    return spans[keep]


def _arguments(rule: SpanCheck, spans: Spans, origin: int) -> Findings:
    arguments = spans.arguments() if rule.arguments else []
    for name, wanted in rule.arguments.items():
        if bad := {row: own.get(name) for row, own in enumerate(arguments) if not _fits(own.get(name), wanted)}:
            distances = {seen: _distance(seen, wanted) for seen in set(bad.values())}
            worst, seen = max(bad.items(), key=lambda item: distances[item[1]])
            found = "no such argument" if seen is None else seen
            message = (
                f'Expected the argument "{name}" to be {wanted}, found {found} in {quoted(spans, worst, origin)}. '
                f"{len(bad):,} of {len(spans):,} spans do not match"
            )
            hint = did_you_mean(name, arguments[worst]) if seen is None else None
            yield failed(Reason.MISSING if seen is None else Reason.OUT_OF_RANGE, message, "span-argument", hint=hint)


def _distance(seen: Value | None, wanted: Value | Bounds) -> float:
    """Returns how far an argument is from its expected value.

    The distance is infinite if it is absent or not a number.
    """
    if seen is None or isinstance(wanted, str):
        return math.inf
    try:
        value = float(_as_number(seen) if isinstance(seen, str) else seen)
    except (ValueError, OverflowError):
        return math.inf
    return float((wanted if isinstance(wanted, Bounds) else Bounds(wanted, wanted)).excess(np.array(value)))


def _fits(seen: Value | None, wanted: Value | Bounds) -> bool:
    """True if an argument has the expected value.

    Text is parsed as a number, since the profiler stores most numbers as text.
    """
    if seen is None or isinstance(wanted, str):
        return seen is not None and str(seen) == wanted
    try:
        value = _as_number(seen) if isinstance(seen, str) else seen
    except ValueError:
        return False
    return value in wanted if isinstance(wanted, Bounds) else value == wanted


def _as_number(text: str) -> float:
    try:
        return int(text, 0)  # an address is in hex, and too long for a float
    except ValueError:
        return float(text)


def _order(rule: SpanCheck, rows: list[tuple[str, int, int]], plain: Mapping[str, str]) -> Findings:
    firsts: dict[str, int] = {}
    for position, (name, _, _) in enumerate(rows):
        firsts.setdefault(name, position)
        firsts.setdefault(plain.get(name, name), position)
    if absent := [name for name in rule.order if name not in firsts]:
        message = f'Expected spans in the order {", then ".join(rule.order)}, but no span is named "{absent[0]}"'
        yield failed(Reason.MISSING, message, "span-order")
        return
    for earlier, later in pairwise(rule.order):
        if firsts[earlier] > firsts[later]:
            message = f'Expected "{earlier}" to appear before "{later}", but "{later}" appears first'
            yield failed(Reason.MISMATCH, message, "span-order")


def judge_outline(
    expected_rows: Sequence[OutlineRow], rows: list[tuple[str, int, int]], plain: Mapping[str, str] | None = None
) -> Findings:
    """Yields a failure for the first row of the outline that differs from the expected row.

    `plain` maps each kernel's full name to its name without namespace, template arguments or parameters.
    """
    for position, (wanted, row) in enumerate(zip_longest(expected_rows, rows[: len(expected_rows)]), 1):
        label = f'"{wanted.name}"' if wanted.name else f'a name that contains "{wanted.contains}"'
        expected = f"{label}, {counted(wanted.count, 'time')} at depth {wanted.depth}"
        if row is None:
            yield failed(
                Reason.MISSING,
                f"Expected row {position} of the outline to be {expected}, found no such row",
                "span-outline",
            )
            return
        name, count, depth = row
        named = wanted.name in (None, name, (plain or {}).get(name)) and (wanted.contains or "") in name
        if not named or (count, depth) != (wanted.count, wanted.depth):
            seen = f'"{name}", {counted(count, "time")} at depth {depth}'
            hint = _FULL_NAME_HINT if not named and wanted.name and wanted.name in name else None
            message = f"Expected row {position} of the outline to be {expected}, found {seen}"
            yield failed(Reason.MISMATCH, message, "span-outline", hint=hint)
            return
