"""A file is sound in itself, whatever program it is of."""

from collections.abc import Callable, Mapping

import numpy as np
from msgspec import field
from msgspec.structs import replace

from harness.checks import cut_traces, possible, program_end, readings
from harness.checks.causes import peer_copies
from harness.checks.causes.work import work_by_process
from harness.checks.check import Bounds, Mistakes, RecordingCheck
from harness.checks.timeline import before_the_process, clocks_apart, far_outside, too_early
from harness.checks.window import began_before_the_window, left_open
from harness.profiler.details import Mask
from harness.profiler.metrics import BY_NAME, title
from harness.profiler.names import category_kind
from harness.profiler.recording import Recording, Series
from harness.profiler.spans import Spans
from harness.result import Finding, Findings, Reason, failed, or_pass, warned
from harness.run.facts import Facts
from harness.text import counted, listed, number, suggestion

MOST_RESETS = 2

_REPORTED_BY: dict[Reason | None, str] = {
    Reason.TRUNCATED: "complete",
    Reason.DATA_LOSS: "no-loss",
    Reason.UNCLOSED_SLICE: "closed",
    Reason.NEGATIVE_DURATION: "ordered",
    Reason.ORPHAN: "linked",
    Reason.DUPLICATE: "unique",
    Reason.OUT_OF_RANGE: "in-time",
}


class HealthCheck(RecordingCheck, frozen=True, kw_only=True):
    """On one side of a file's soundness."""

    key = "health"
    reads_damaged_files = True

    health: str
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """For `possible`: the lowest and highest reading of a metric, in place of the built-in ones."""
    max_count_factor: float = 30
    """For `possible-work`: how many times what its like count, for its length, one launch may count."""

    def mistakes(self) -> Mistakes:
        for name in self.ranges:
            if name not in BY_NAME:
                yield ("ranges", name), f"unknown metric; {suggestion(name, BY_NAME)}"

    def reads(self, report: Recording, facts: Facts) -> bool:
        return self.health in ("complete", "sound")

    def of_recording(self, recording: Recording, facts: Facts) -> Findings:
        troubles = [*recording.health.troubles, *(recording.find_damage() if self.health == "sound" else ())]
        failures = [
            facts.excuse(_defect_behind(trouble, recording, facts), replace(trouble, defect=None))
            for trouble in troubles
            if _REPORTED_BY.get(trouble.reason, "sound") == self.health
        ]
        if not recording.health.readable:
            yield from failures
            return
        if self.health == "complete" and not failures and cut_traces.could_hide_a_cut(recording, facts):
            yield from cut_traces.by_other_sources(recording, facts)
            return
        if self.health == "possible":
            failures += _impossible(recording, self.ranges)
        elif self.health == "possible-work":
            failures += possible.counter_outliers(recording, self.max_count_factor)
        look, otherwise = _ASPECTS[self.health]
        samples = sum(len(series.times) for series in recording.series)
        content = f"{counted(len(recording.spans), 'span')} and {counted(samples, 'sample')}"
        success = otherwise.format(content=content) if _has_subject(self, recording) else None
        if look:
            failures += look(recording, facts)
        yield from or_pass(failures, success)


def _defect_behind(trouble: Finding, recording: Recording, facts: Facts) -> str | None:
    return "end-without-its-start" if began_before_the_window(trouble, recording, facts) else trouble.defect


def _has_subject(rule: HealthCheck, recording: Recording) -> bool:
    if rule.health in ("closed", "ordered"):
        return bool(len(recording.spans))
    if rule.health in ("linked", "unique", "in-time"):
        return bool(len(recording.spans) or recording.series)
    if rule.health == "possible":
        return any(len(series.readings) for series in recording.series if series.metric in BY_NAME)
    if rule.health == "possible-work":
        return bool(recording.spans.having("category", lambda category: category_kind(category) != "region").any())
    if rule.health == "supported":
        return any(len(series.values) for series in recording.series)
    return rule.health != "no-loss" or recording.format == "perfetto"


def _first(spans: Spans, rows: Mask) -> str:
    row = int(rows.argmax())
    return f'the first is "{spans.strings[spans.name[row]]}" {spans.at(spans.start[row])}'


def _unclosed(recording: Recording, facts: Facts) -> Findings:
    spans = recording.spans
    if count := np.count_nonzero(spans.unclosed):
        message = f"{count:,} of {counted(len(spans), 'span')} begin and never end; {_first(spans, spans.unclosed)}"
        hint = "a full buffer drops the ends unseen: raise ROCPROFSYS_PERFETTO_BUFFER_SIZE_KB"
        failure = failed(Reason.UNCLOSED_SLICE, message, hint=hint if recording.format == "perfetto" else None)
        if program_end.is_only_open_span(recording, facts):
            yield facts.excuse(program_end.DEFECT, failure)
        else:
            yield facts.excuse("regions-left-open" if left_open(recording, facts) else None, failure)


def _nameless(recording: Recording, facts: Facts) -> Findings:
    nameless = recording.spans[recording.spans.having("name", lambda name: not name)]
    if len(calls := nameless[nameless.having("category", lambda category: category_kind(category) != "region")]):
        message = f"{len(calls):,} kernels, copies or HIP calls have no name; the first is {calls.at(calls.start[0])}"
        yield failed(Reason.MISSING, message)


def _backwards(recording: Recording, facts: Facts) -> Findings:
    spans = recording.spans
    if count := np.count_nonzero(bad := (spans.duration < 0) & ~spans.unclosed):
        message = f"{count:,} of {counted(len(spans), 'span')} end before they start; {_first(spans, bad)}"
        yield failed(Reason.NEGATIVE_DURATION, message)


def _duplicates(recording: Recording, facts: Facts) -> Findings:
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
    else:
        for work in work_by_process(recording, facts):
            yield from possible.calls_twice(work)
            yield from possible.work_twice(work)

    polled = [series for series in recording.series if series.metric in BY_NAME or series.name.endswith("(S)")]
    repeats = {series: _repeated_polls(series) for series in polled}
    if doubled := [series for series, count in repeats.items() if count]:
        first = doubled[0]
        where = first.name if first.gpu is None else f"{title(first.metric)} of GPU {first.gpu}"
        message = (
            f"{sum(repeats.values()):,} samples in {len(doubled):,} series repeat the one before, the first in {where}"
        )
        yield failed(Reason.DUPLICATE, message, metric=first.metric, gpu=first.gpu)
    yield from _twin_series(recording)


def _repeated_polls(series: Series) -> int:
    """The sampler sleeps between polls. Only the last, at the program's end, can follow another at once."""
    steps = series.times[1:] - series.times[:-1]
    return int(len(steps) - np.count_nonzero(steps) or np.count_nonzero(steps[:-1] <= possible.A_MOMENT_NS))


def _twin_series(recording: Recording) -> Findings:
    """Two running totals that start above zero and move are equal throughout only under perfectly even traffic."""
    seen: dict[tuple[float, float, float], Series] = {}
    for series in (*recording.metric("xgmi.read"), *recording.metric("xgmi.write")):
        if series.growth and series.readings[0] > 2**20:
            twin = seen.setdefault((series.readings[0], series.readings[-1], series.readings.sum()), series)
            two_ends_of_a_link = twin.gpu != series.gpu and twin.metric != series.metric
            if twin is not series and not two_ends_of_a_link:
                first, second = (f"{title(s.metric)} on link {s.link} of GPU {s.gpu}" for s in (series, twin))
                message = f"{first} has the very readings of {second}"
                yield warned(Reason.DUPLICATE, message, metric=series.metric, gpu=series.gpu, link=series.link)
                return


def _sentinels(recording: Recording, facts: Facts) -> Findings:
    found = {(s.gpu, s.metric): s for s in reversed(recording.series) if not s.all_readings}
    for series in reversed(found.values()):
        bad = series.values[series.unsupported | ~np.isfinite(series.values)]
        seen = f'reads {number(bad[0])}, which means "not supported", in {len(bad):,} of {len(series.values):,} samples'
        yield failed(Reason.SENTINEL, f"{title(series.metric)} {seen}", metric=series.metric, gpu=series.gpu)


def _impossible(recording: Recording, ranges: Mapping[str, tuple[float, float]]) -> Findings:
    failures = {}
    for series in (series for series in recording.series if series.metric in BY_NAME):
        low, high = ranges.get(series.metric, BY_NAME[series.metric].possible)
        bad = _outside(series, low, high)
        if bad is not None and (series.gpu, series.metric) not in failures:
            message = f"{title(series.metric)} {readings.worst_outside(series, bad, Bounds(low, high))}"
            window = int(series.times[bad][0]), int(series.times[bad][-1])
            failures[series.gpu, series.metric] = failed(
                Reason.OUT_OF_RANGE, message, metric=series.metric, gpu=series.gpu, link=series.link, window=window
            )
        elif BY_NAME[series.metric].accumulates and (failure := _impossible_steps(series)):
            failures.setdefault((series.gpu, series.metric), failure)
    yield from failures.values()


def _outside(series: Series, low: float, high: float) -> Mask | None:
    if series.all_readings and low <= series.extremes[0] and series.extremes[1] <= high:
        return None
    bad = ~((series.values >= low) & (series.values <= high)) & ~series.unsupported
    return bad if bad.any() else None


def _impossible_steps(total: Series) -> Finding | None:
    """A reset of the GPU makes a running total fall once. Nothing makes it fall again and again, or leap."""
    fall, rise = total.extreme_steps
    if not fall and rise <= BY_NAME[total.metric].max_rate * readings.STALE_SECONDS:
        return None
    usable = ~total.unsupported & np.isfinite(total.values)
    steps, intervals = np.diff(total.values[usable]), np.diff(total.times[usable]) / 1e9
    name, where = title(total.metric), {"metric": total.metric, "gpu": total.gpu, "link": total.link}
    if (falls := np.count_nonzero(steps < 0)) > MOST_RESETS:
        return failed(Reason.DECREASING, f"{name} falls {falls:,} times; a running total only grows", **where)
    if (leaps := steps > BY_NAME[total.metric].max_rate * np.maximum(intervals, readings.STALE_SECONDS)).any():
        seen = f"{name} leaps by {number(steps[leaps].max(), total.unit)} between two samples"
        return failed(Reason.OUT_OF_RANGE, f"{seen}; no link carries so much", **where)
    return None


def _impossible_work(recording: Recording, facts: Facts) -> Findings:
    gpu_agents = np.array([agent.logical_index for agent in recording.agents]) if recording.format == "rocpd" else None
    for work in work_by_process(recording, facts):
        yield from possible.impossible_work(work)
        yield from possible.wrong_agents(work, gpu_agents)
    yield from peer_copies.wrong_labels(recording, facts)


def _out_of_time(recording: Recording, facts: Facts) -> Findings:
    if (early := before_the_process(recording.spans, facts)).any():
        yield too_early(recording, early, facts)
        recording = replace(recording, spans=recording.spans[~early])
    yield from list(far_outside(recording)) or clocks_apart(recording, facts)


def _empty(recording: Recording, facts: Facts) -> Findings:
    if not len(recording.spans):
        counters = listed(dict.fromkeys(series.metric for series in recording.series), 2) or "no counter either"
        yield failed(Reason.MISSING, f"no region, call or kernel was traced; the file holds {counters}")


_ASPECTS: dict[str, tuple[Callable[[Recording, Facts], Findings] | None, str]] = {
    "complete": (None, "not cut off"),
    "sound": (None, "no damage"),
    "no-loss": (None, "no loss is recorded"),
    "closed": (_unclosed, "every span ends"),
    "ordered": (_backwards, "no span ends before it starts"),
    "linked": (_nameless, "every reference leads somewhere"),
    "unique": (_duplicates, "no kernel, copy, call or sample is there twice"),
    "in-time": (_out_of_time, "no timestamp is far outside the run"),
    "supported": (_sentinels, 'no "not supported" value'),
    "possible": (None, "every reading is one that a GPU could give"),
    "possible-work": (_impossible_work, "every call, kernel and copy has a length, a size and an agent that can be"),
    "not-empty": (_empty, "{content}"),
}
