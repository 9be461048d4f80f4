"""Checks on regions, API calls, kernels and copies."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise, zip_longest

import numpy as np

from harness.checks.check import Bounds, Entry, Mistakes, RecordingCheck, Value, as_list, regex_mistake
from harness.checks.selector import Selector, described, nearest, select
from harness.checks.threads import outermost, threads
from harness.profiler.names import is_host_category
from harness.profiler.recording import Recording, Spans
from harness.result import Findings, Reason, failed, or_pass
from harness.run.facts import Facts
from harness.text import counted, number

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
    count: Bounds = field(default=Bounds(min=1))
    duration_ns: Bounds | None = None
    arguments: Mapping[str, Value | Bounds] = field(default_factory=dict)
    order: tuple[str, ...] = ()
    outline: tuple[OutlineRow, ...] = ()

    @classmethod
    def spelt_out(cls, entry: Entry) -> Entry:
        entry = {**entry, "span": {**entry["span"], "category": as_list(entry["span"].get("category", []))}}
        for key in entry.keys() & {"count", "duration_ns"}:
            if not isinstance(entry[key], dict):
                entry[key] = {"min": entry[key], "max": entry[key]}
        if entry.get("count", {}).get("max", 0) >= 1:  # an upper bound alone would pass a misspelt name
            entry["count"] = {"min": 1, **entry["count"]}
        return entry

    def mistakes(self) -> Mistakes:
        if mistake := regex_mistake(self.span.pattern or ""):
            yield ("span", "pattern"), mistake
        yield from self.count.mistakes("count")
        if self.duration_ns:
            yield from self.duration_ns.mistakes("duration_ns")
        for name, wanted in self.arguments.items():
            if isinstance(wanted, Bounds):
                yield from wanted.mistakes("arguments", name)

    def amount(self, recording: Recording) -> float:
        return len(select(self.span, recording))

    def of_total(self, total: float) -> Findings:
        return judge_count(self, total)

    def of_recording(self, recording: Recording, facts: Facts) -> Findings:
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
        failures += (*_order(rule, spans), *_outline(rule, spans))
    yield from or_pass(failures, described(rule.span, len(spans)))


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


def _order(rule: SpanCheck, spans: Spans) -> Findings:
    firsts = list(dict.fromkeys(name for name, _, _ in outline(spans))) if rule.order else []
    if absent := [name for name in rule.order if name not in firsts]:
        yield failed(Reason.MISSING, f'no span is named "{absent[0]}"; expected {", then ".join(rule.order)}')
        return
    for earlier, later in pairwise(rule.order):
        if firsts.index(earlier) > firsts.index(later):
            yield failed(Reason.MISMATCH, f'"{later}" first appears before "{earlier}"; expected it after')


def _outline(rule: SpanCheck, spans: Spans) -> Findings:
    rows = outline(spans)[: len(rule.outline)] if rule.outline else []
    for position, (wanted, row) in enumerate(zip_longest(rule.outline, rows), 1):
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
