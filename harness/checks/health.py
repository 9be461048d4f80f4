"""A file is sound in itself, whatever program it is of."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from harness.artifacts.names import BY_NAME, category_kind, title
from harness.artifacts.recording import Mask, Recording, Series, Spans
from harness.checks.finding import Findings, counted, failed, faults_or, listed, number, warned
from harness.checks.scope import Scope
from harness.checks.timeline import far_outside
from harness.result import Reason
from harness.ruleset.model import HealthCheck

_REPORTED_BY = {
    Reason.TRUNCATED: "complete",
    Reason.DATA_LOSS: "no-loss",
    Reason.UNCLOSED_SLICE: "closed",
    Reason.NEGATIVE_DURATION: "ordered",
    Reason.ORPHAN: "linked",
    Reason.DUPLICATE: "unique",
    Reason.OUT_OF_RANGE: "in-time",
}


def check_health(rule: HealthCheck, recording: Recording, scope: Scope) -> Findings:
    faults = [
        (warned if trouble.benign else failed)(trouble.reason, trouble.message, hint=trouble.hint)
        for trouble in recording.health.troubles
        if _REPORTED_BY.get(trouble.reason, "sound") == rule.health
    ]
    if not recording.health.readable:
        yield from faults
        return
    look, otherwise = _SIDES[rule.health]
    samples = sum(len(series.times) for series in recording.series)
    content = f"{counted(len(recording.spans), 'span')} and {counted(samples, 'sample')}"
    yield from faults_or([*faults, *look(recording)], otherwise.format(content=content))


def _first(spans: Spans, rows: Mask) -> str:
    row = int(rows.argmax())
    return f'the first is "{spans.strings[spans.name[row]]}" at {spans.start[row]} ns'


def _unclosed(recording: Recording) -> Findings:
    spans = recording.spans
    if count := np.count_nonzero(spans.unclosed):
        message = f"{count:,} of {counted(len(spans), 'span')} begin and never end; {_first(spans, spans.unclosed)}"
        hint = "a full buffer drops the ends unseen: raise ROCPROFSYS_PERFETTO_BUFFER_SIZE_KB"
        yield failed(Reason.UNCLOSED_SLICE, message, hint=hint if recording.format == "perfetto" else None)


def _nameless(recording: Recording) -> Findings:
    nameless = recording.spans[recording.spans.having("name", lambda name: not name)]
    if len(calls := nameless[nameless.having("category", lambda category: category_kind(category) != "region")]):
        message = f"{len(calls):,} kernels, copies or HIP calls have no name; the first is at {calls.start[0]} ns"
        yield failed(Reason.MISSING, message)


def _backwards(recording: Recording) -> Findings:
    spans = recording.spans
    if count := np.count_nonzero(bad := (spans.duration < 0) & ~spans.unclosed):
        message = f"{count:,} of {counted(len(spans), 'span')} end before they start; {_first(spans, bad)}"
        yield failed(Reason.NEGATIVE_DURATION, message)


def _duplicates(recording: Recording) -> Findings:
    spans = recording.spans
    tied = np.zeros(len(spans) + 1, dtype=bool)
    np.equal(spans.start[1:], spans.start[:-1], out=tied[1:-1])
    twins = spans[tied[1:] | tied[:-1]]
    # Sampled call stacks rightly repeat a frame with the same times.
    twins = twins[twins.having("category", lambda category: category_kind(category) != "region") & (twins.duration > 0)]
    repeat = np.ones(len(twins), bool)
    repeat[np.unique([twins.start, twins.duration, twins.name, twins.lane], axis=1, return_index=True)[1]] = False
    if count := np.count_nonzero(repeat):
        message = f"{count:,} kernels, copies or HIP calls are recorded more than once; {_first(twins, repeat)}"
        yield failed(Reason.DUPLICATE, message)

    polled = [series for series in recording.series if series.metric in BY_NAME or series.name.endswith("(S)")]
    repeats = {series: np.count_nonzero(np.diff(series.times) == 0) for series in polled}
    if doubled := [series for series, count in repeats.items() if count]:
        first = doubled[0]
        where = first.name if first.gpu is None else f"{title(first.metric)} of GPU {first.gpu}"
        message = (
            f"{sum(repeats.values()):,} samples in {len(doubled):,} series repeat a timestamp, the first in {where}"
        )
        yield failed(Reason.DUPLICATE, message, metric=first.metric, gpu=first.gpu)
    yield from _twin_series(recording)


def _twin_series(recording: Recording) -> Findings:
    """Two running totals that start above zero and move are never equal throughout by chance."""
    seen: dict[tuple[float, float, float], Series] = {}
    for series in (*recording.metric("xgmi.read"), *recording.metric("xgmi.write")):
        if series.growth and series.readings[0] > 2**20:
            twin = seen.setdefault((series.readings[0], series.readings[-1], series.readings.sum()), series)
            if (twin.gpu, twin.metric, twin.link) != (series.gpu, series.metric, series.link):
                first, second = (f"{title(s.metric)} on link {s.link} of GPU {s.gpu}" for s in (series, twin))
                message = f"{first} has the very readings of {second}"
                yield warned(Reason.DUPLICATE, message, metric=series.metric, gpu=series.gpu, link=series.link)
                return


def _sentinels(recording: Recording) -> Findings:
    found = {(s.gpu, s.metric): s for s in reversed(recording.series) if len(s.readings) < len(s.values)}
    for series in reversed(found.values()):
        bad = series.values[series.unsupported | ~np.isfinite(series.values)]
        label = "" if series.gpu is None else f"GPU {series.gpu}: "
        seen = f'reads {number(bad[0])}, which means "not supported", in {len(bad):,} of {len(series.values):,} samples'
        yield failed(Reason.SENTINEL, f"{label}{title(series.metric)} {seen}", metric=series.metric, gpu=series.gpu)


def _empty(recording: Recording) -> Findings:
    if not len(recording.spans):
        counters = listed(dict.fromkeys(series.metric for series in recording.series), 2) or "no counter either"
        yield failed(Reason.MISSING, f"no region, call or kernel was traced; the file holds {counters}")


def _nothing_further(recording: Recording) -> Findings:
    yield from ()


_SIDES: dict[str, tuple[Callable[[Recording], Findings], str]] = {
    "complete": (_nothing_further, "not cut off"),
    "sound": (_nothing_further, "no damage"),
    "no-loss": (_nothing_further, "no loss is recorded"),
    "closed": (_unclosed, "every span ends"),
    "ordered": (_backwards, "no span ends before it starts"),
    "linked": (_nameless, "every reference leads somewhere"),
    "unique": (_duplicates, "no kernel, copy, call or sample is there twice"),
    "in-time": (far_outside, "no timestamp is far outside the run"),
    "supported": (_sentinels, 'no "not supported" value'),
    "not-empty": (_empty, "{content}"),
}
