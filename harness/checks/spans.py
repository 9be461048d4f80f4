"""Checks on regions, API calls, kernels and copies."""

from __future__ import annotations

import re
from itertools import pairwise, zip_longest

import numpy as np

from harness.artifacts.names import is_host_category, plain_kernel_name
from harness.artifacts.recording import Recording, Spans
from harness.checks.agreement import outermost, threads
from harness.checks.finding import Findings, counted, failed, faults_or, listed, number
from harness.checks.scope import Scope
from harness.result import Reason
from harness.ruleset.model import Bounds, Selector, SpanCheck, Value
from harness.ruleset.source import suggestion

_NOUNS = {"hip": "HIP call", "kernel": "kernel", "copy": "copy", "region": "region", None: "span"}
_WHOLE_NAMES = 'a name must match whole; for a part, use "contains" in a rule, or -s in place of -l'


def check_spans(rule: SpanCheck, recording: Recording, scope: Scope) -> Findings:
    for finding in _judge(rule, recording):
        yield scope.blame(_explaining_defect(rule, recording, scope), finding) if finding.reason else finding


def _judge(rule: SpanCheck, recording: Recording) -> Findings:
    spans = select(rule.span, recording)
    faults = list(uncountable(recording)) if rule.count.max is not None or rule.outline else []
    if rule.processes != "total" and len(spans) not in rule.count:
        yield from (*judge_count(rule, len(spans), recording), *faults)
        return
    faults += (*_broken(_asked_for(rule, spans)), *_durations(rule, spans), *_arguments(rule, spans))
    if len(spans) or rule.processes != "total":
        faults += (*_order(rule, spans), *_outline(rule, spans))
    yield from faults_or(faults, _described(rule.span, len(spans)))


def uncountable(recording: Recording) -> Findings:
    """What was lost may be just what would have broken a count."""
    if any(trouble.reason == Reason.DATA_LOSS and not trouble.benign for trouble in recording.health.troubles):
        yield failed(Reason.DATA_LOSS, "the trace records that it lost packets, so no count in it can be trusted")


def count_spans(rule: SpanCheck, recording: Recording) -> float:
    return len(select(rule.span, recording))


def judge_count(rule: SpanCheck, count: float, recording: Recording | None = None) -> Findings:
    faults = []
    if count not in rule.count:
        message = f"{_described(rule.span, count)}; expected {rule.count}"
        hint = _nearest(rule.span, recording) if recording and not count else None
        faults.append(failed(Reason.OUT_OF_RANGE if count else Reason.MISSING, message, hint=hint))
    return faults_or(faults, _described(rule.span, count))


def select(selector: Selector, recording: Recording) -> Spans:
    def named(name: str) -> bool:
        matches = selector.pattern is None or re.search(selector.pattern, name)
        return bool(matches) and selector.name in (None, name) and (selector.contains or "") in name

    spans = recording.of_kind(selector.kind) if selector.kind else recording.spans
    keep = spans.having("name", named)
    if selector.category:
        keep &= spans.having("category", selector.category.__contains__)
    if selector.depth is not None:
        keep &= spans.depth == selector.depth
    spans = spans if keep.all() else spans[keep]
    if selector.argument:
        return spans[np.array([selector.argument in arguments for arguments in spans.arguments()], dtype=bool)]
    return spans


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


def _described(selector: Selector, count: float) -> str:
    conditions = {
        'named "{}"': selector.name,
        'whose name holds "{}"': selector.contains,
        "matching /{}/": selector.pattern,
        "in category {}": " or ".join(selector.category) or None,
        "at depth {}": selector.depth,
        'with the argument "{}"': selector.argument,
    }
    said = (words.format(value) for words, value in conditions.items() if value is not None)
    return " ".join((counted(count, _NOUNS[selector.kind]), *said))


def _nearest(selector: Selector, recording: Recording) -> str | None:
    spans = recording.of_kind(selector.kind) if selector.kind else recording.spans
    categories, nouns = spans.count_by("category"), counted(2, _NOUNS[selector.kind]).removeprefix("2 ")
    if selector.category:
        if not set(selector.category) & set(categories):
            return f"the file's categories are {listed(categories, 8)}" if categories else None
        spans = spans[spans.having("category", selector.category.__contains__)]
    names = spans.count_by("name")
    wanted = selector.name or selector.contains or selector.pattern
    if not wanted or wanted in names or not names:
        return None
    # A kernel's whole name holds its parameters, which a misspelt part of it is nothing like.
    close = suggestion(wanted, [*names, *(map(plain_kernel_name, names) if not selector.name else ())])
    return close if close.endswith("?") else f"the file's {nouns} include {listed(names)}"


def _explaining_defect(rule: SpanCheck, recording: Recording, scope: Scope) -> str | None:
    """The known defect that would make this rule fail on a healthy run, as the other file shows."""
    trace, database = scope.recording("perfetto"), scope.recording("rocpd")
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
