"""Checks on regions, API calls, kernels and copies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise, zip_longest

import numpy as np

from harness.checks import profiles
from harness.checks.check import (
    AT_LEAST_ONE,
    Bounds,
    Entry,
    Mistakes,
    RecordingCheck,
    Value,
    as_list,
    regex_mistake,
    with_count,
)
from harness.checks.selector import Selector, described, nearest, select
from harness.checks.threads import outermost, threads
from harness.profiler.format import process_formats
from harness.profiler.names import is_host_category
from harness.profiler.recording import Recording, Spans
from harness.profiler.reports import COUNTING, Profile, Row
from harness.result import Finding, Findings, Reason, failed, or_pass
from harness.run.facts import Facts
from harness.text import counted, did_you_mean, number

_WHOLE_NAMES = 'a name must match whole; for a part, use "contains" in a rule, or -s in place of -l'


@dataclass(frozen=True)
class OutlineRow:
    """One name at one depth."""

    count: int
    depth: int
    name: str | None = None
    contains: str | None = None


@dataclass(frozen=True, kw_only=True)
class SpanCheck(RecordingCheck):
    """On regions, calls, kernels and copies."""

    key = "span"

    span: Selector
    count: Bounds = AT_LEAST_ONE
    duration_ns: Bounds | None = None
    arguments: Mapping[str, Value | Bounds] = field(default_factory=dict)
    order: tuple[str, ...] = ()
    outline: tuple[OutlineRow, ...] = ()

    @classmethod
    def spelt_out(cls, entry: Entry) -> Entry:
        entry = {**entry, "span": {**entry["span"], "category": as_list(entry["span"].get("category", []))}}
        if not isinstance(length := entry.get("duration_ns", {}), dict):
            entry["duration_ns"] = {"min": length, "max": length}
        return with_count(entry)

    def mistakes(self) -> Mistakes:
        if mistake := regex_mistake(self.span.pattern or ""):
            yield ("span", "pattern"), mistake
        yield from self.count.mistakes("count")
        if self.format == "timemory" and (self.arguments or self.span.argument or self.span.kind):
            yield ("format",), 'a profile has no arguments and no kinds; its "category" is a component'
        elif self.format not in (None, "timemory", *process_formats()):
            yield ("format",), "that format has no spans"
        if self.duration_ns:
            yield from self.duration_ns.mistakes("duration_ns")
        for name, wanted in self.arguments.items():
            if isinstance(wanted, Bounds):
                yield from wanted.mistakes("arguments", name)

    def reads(self, report: Recording, facts: Facts) -> bool:
        return self.format == report.format and bool(profiles.components(self.span, report, facts.run))

    def amount(self, recording: Recording) -> float:
        if isinstance(recording.report, Profile):
            component = profiles.main_component(self.span, recording.report)
            return sum(
                row.count for tree in recording.report.trees[component] for row in profiles.select(self.span, tree)
            )
        return len(select(self.span, recording))

    def of_total(self, total: float) -> Findings:
        return judge_count(self, total)

    def of_recording(self, recording: Recording, facts: Facts) -> Findings:
        if isinstance(recording.report, Profile):
            for component in profiles.components(self.span, recording, facts.run):
                trees = recording.report.trees[component]
                for rank, tree in enumerate(trees):
                    for finding in _judge_tree(self, tree, component):
                        yield replace(finding, text=f"rank {rank}: {finding.text}") if len(trees) > 1 else finding
            return
        for finding in _judge(self, recording):
            yield facts.blame(_explaining_defect(self, recording, facts), finding) if finding.reason else finding


def _judge(rule: SpanCheck, recording: Recording) -> Findings:
    spans = select(rule.span, recording)
    failures = list(uncountable(recording)) if rule.count.max is not None or rule.outline else []
    if rule.processes != "total" and len(spans) not in rule.count:
        yield from (*judge_count(rule, len(spans), recording), *failures)
        return
    failures += (*_broken(_asked_for(rule, spans)), *_durations(rule, spans), *_arguments(rule, spans))
    if len(spans) or rule.processes != "total":
        rows = outline(spans) if rule.order or rule.outline else []
        failures += (*_order(rule, rows), *judge_outline(rule.outline, rows))
    yield from or_pass(failures, described(rule.span, len(spans)))


def _judge_tree(rule: SpanCheck, tree: list[Row], component: str) -> Findings:
    """A profile's row stands for all its calls, and its outline is in the file's order."""
    rows = profiles.select(rule.span, tree)
    count = sum(row.count for row in rows)
    if rule.processes != "total" and count not in rule.count:
        hint = None if count else did_you_mean(rule.span.name or rule.span.contains or "", {row.name for row in tree})
        yield from (replace(failure, hint=hint) for failure in judge_count(rule, count))
        return
    listing = [(row.name, row.count, row.depth) for row in rows]
    failures = [*_order(rule, listing), *judge_outline(rule.outline, listing)]
    if rule.duration_ns:
        failures += profiles.wrong_durations(rows, rule.duration_ns, component)
    yield from or_pass(failures, f"{described(rule.span, count)}, by {component}")


def absent_component(rule: SpanCheck) -> Finding:
    return failed(Reason.MISSING, f"no readable profile is of {' or '.join(rule.span.category or COUNTING)}")


def uncountable(recording: Recording) -> Findings:
    """What was lost may be just what would have broken a count."""
    if any(trouble.reason == Reason.DATA_LOSS and not trouble.benign for trouble in recording.health.troubles):
        yield failed(Reason.DATA_LOSS, "the trace records that it lost packets, so no count in it can be trusted")


def judge_count(rule: SpanCheck, count: float, recording: Recording | None = None) -> Findings:
    failures = []
    if count not in rule.count:
        message = f"{described(rule.span, count)}; expected {rule.count}"
        hint = nearest(rule.span, recording) if recording and not count else None
        failures.append(failed(Reason.OUT_OF_RANGE if count else Reason.MISSING, message, hint=hint, subject="count"))
    return or_pass(failures, described(rule.span, count))


def outline(spans: Spans) -> list[tuple[str, int, int]]:
    """Name, count and depth: by each name's first appearance, then by that depth's."""
    pairs, firsts, counts = np.unique(
        spans.name.astype(np.int64) << 32 | spans.depth, return_index=True, return_counts=True
    )
    by_name: dict[str, dict[int, int]] = {}
    for row in np.argsort(firsts):
        depths = by_name.setdefault(spans.strings[pairs[row] >> 32], {})
        depth = int(pairs[row] & 0xFFFFFFFF)
        depths[depth] = depths.get(depth, 0) + int(counts[row])
    return [(name, count, depth) for name, depths in by_name.items() for depth, count in depths.items()]


def _explaining_defect(rule: SpanCheck, recording: Recording, facts: Facts) -> str | None:
    """The known defect that would make this rule fail on a healthy run, as the other file shows."""
    trace, database = facts.recording("perfetto"), facts.recording("rocpd")
    if not (trace and database):
        return None
    if recording is trace:
        times_matter = rule.duration_ns or rule.outline or rule.span.depth is not None
        threads_merged = trace.mode == "cached" and threads(trace) < threads(database)
        return "threads-on-one-track" if times_matter and threads_merged else None
    traced, stored = select(rule.span, trace), select(rule.span, database)
    if len(traced) <= len(stored) or not traced.having("category", is_host_category).all():
        return None
    if not len(stored):
        return "database-lacks-regions"
    return "recursion-stored-once" if len(stored) >= outermost(traced) else None


def _asked_for(rule: SpanCheck, spans: Spans) -> Spans:
    """An outline says nothing of the rows after its last."""
    if not rule.outline:
        return spans
    keep = np.zeros(len(spans), bool)
    for name, _, depth in outline(spans)[: len(rule.outline)]:
        keep |= spans.having("name", name.__eq__) & (spans.depth == depth)
    return spans[keep]


def _broken(spans: Spans) -> Findings:
    if len(open_ := spans[spans.unclosed]):
        yield failed(Reason.UNCLOSED_SLICE, f"{_first(open_)} begins and never ends")
    if len(backwards := spans[(spans.duration < 0) & ~spans.unclosed]):
        yield failed(Reason.NEGATIVE_DURATION, f"{_first(backwards)} ends before it starts")


def _first(spans: Spans) -> str:
    return f'"{spans.strings[spans.name[0]]}" at {spans.start[0]} ns'


def _durations(rule: SpanCheck, spans: Spans) -> Findings:
    if bounds := rule.duration_ns:
        low, high = -np.inf if bounds.min is None else bounds.min, np.inf if bounds.max is None else bounds.max
        if len(bad := spans[((spans.duration < low) | (spans.duration > high)) & (spans.duration >= 0)]):
            first = f"{_first(bad)} lasts {number(bad.duration[0], 'ns')}"
            yield failed(Reason.OUT_OF_RANGE, f"{first}; expected {bounds}. {len(bad):,} of {len(spans):,} are off")


def _arguments(rule: SpanCheck, spans: Spans) -> Findings:
    arguments = spans.arguments() if rule.arguments else []
    for name, wanted in rule.arguments.items():
        if bad := [row for row, own in enumerate(arguments) if not _fits(own.get(name), wanted)]:
            seen = arguments[bad[0]].get(name)
            has = f'has no argument "{name}"' if seen is None else f"has {name} = {seen}"
            message = f"{_first(spans[bad[0] :])} {has}; expected {wanted}. {len(bad):,} of {len(spans):,} are off"
            yield failed(Reason.MISSING if seen is None else Reason.OUT_OF_RANGE, message)


def _fits(seen: Value | None, wanted: Value | Bounds) -> bool:
    """The profiler stores most numbers as text, so a number matches its text."""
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


def _order(rule: SpanCheck, rows: list[tuple[str, int, int]]) -> Findings:
    firsts = list(dict.fromkeys(name for name, _, _ in rows))
    if absent := [name for name in rule.order if name not in firsts]:
        yield failed(Reason.MISSING, f'no span is named "{absent[0]}"; expected {", then ".join(rule.order)}')
        return
    for earlier, later in pairwise(rule.order):
        if firsts.index(earlier) > firsts.index(later):
            yield failed(Reason.MISMATCH, f'"{later}" first appears before "{earlier}"; expected it after')


def judge_outline(due: Sequence[OutlineRow], rows: list[tuple[str, int, int]]) -> Findings:
    for position, (wanted, row) in enumerate(zip_longest(due, rows[: len(due)]), 1):
        label = f'"{wanted.name}"' if wanted.name else f'a name that holds "{wanted.contains}"'
        expected = f"expected {label}, {counted(wanted.count, 'time')} at depth {wanted.depth}"
        if row is None:
            yield failed(Reason.MISSING, f"row {position} of the outline is absent; {expected}")
            return
        name, count, depth = row
        named = wanted.name in (None, name) and (wanted.contains or "") in name
        if not named or (count, depth) != (wanted.count, wanted.depth):
            seen = f'"{name}", {counted(count, "time")} at depth {depth}'
            hint = _WHOLE_NAMES if not named and wanted.name and wanted.name in name else None
            yield failed(Reason.MISMATCH, f"row {position} of the outline is {seen}; {expected}", hint=hint)
            return
