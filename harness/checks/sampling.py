"""Sampling covers the whole run at about its rate, with room for a busy machine."""

from collections.abc import Iterator, Sequence
from typing import Annotated

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from harness.checks.readings import Expectation
from harness.profiler.metrics import title
from harness.profiler.recording import Recording, Series
from harness.profiler.settings import hertz
from harness.result import Finding, Findings, Reason, failed, or_pass, warned
from harness.rule_keys import about
from harness.run.facts import Facts
from harness.text import counted, seconds

SHORT_PAUSE_POLLS = 5
PLENTY_OF_SAMPLES = 30


class SamplingLimits(Expectation, frozen=True, kw_only=True):
    max_gap_polls: float = 8
    """A silence of more polls is a gap, if it is also over `max_gap_share` of the run or over `max_gap_seconds`."""
    max_gap_share: Annotated[float, about("Of the run.")] = 0.2
    max_gap_seconds: Annotated[float, about("A longer silence is a gap in a run of any length.")] = 2
    max_paused_share: float = 0.35
    """Pauses too short to be a gap each may add up to this much of the run."""
    min_rate_share: float = 0.25
    """The profiler sleeps a whole period after each poll, and polling many GPUs takes time."""


class _Expected(Struct, frozen=True):
    run: tuple[int, int]
    work: tuple[int, int]
    """From the end of the first HIP call to the start of the last. Sampling may begin only once HIP has."""
    frequency: float | None
    frequency_is_known: bool


def check_sampling(limits: SamplingLimits, series: Sequence[Series], recording: Recording, facts: Facts) -> Findings:
    if not (sampled := [one for one in series if len(one.times)]):
        yield failed(Reason.NO_SAMPLES, "no GPU that took part has a sample", "enough-samples")
        return
    expected = _expected(sampled, recording, facts)
    failures: dict[int | None, Finding] = {}
    if gpus := {one.gpu for one in sampled} - {None}:
        for gpu in sorted(set(facts.participants.gpus) - facts.participants.unlinked - gpus):
            failures[gpu] = never_sampled(gpu, Reason.NO_SAMPLES)
    for one in _at_other_times(sampled):
        if one.gpu not in failures and (failure := _failure_of(limits, one, expected)):
            alone = any(other.gpu == one.gpu and len(other.times) > len(one.times) + 1 for other in series)
            what = f"sampling of {title(one.metric)}" if alone else "sampling"
            message = f"{what} {failure.text}"
            failures[one.gpu] = replace(failure, text=message, metric=one.metric, gpu=one.gpu, link=one.link)
    fewest = min(sampled, key=lambda one: len(one.times))
    yield from or_pass(failures.values(), f"{counted(len(fewest.times), 'sample')} at {_rate(fewest):.0f} Hz, no gap")


def _at_other_times(series: Sequence[Series]) -> Iterator[Series]:
    """One poll reads all of a GPU's metrics, so most series have the times of the one before."""
    latest: dict[int | None, Series] = {}
    for one in series:
        if one.gpu not in latest or one.times.tobytes() != latest[one.gpu].times.tobytes():
            latest[one.gpu] = one
            yield one


def never_sampled(gpu: int, reason: Reason) -> Finding:
    return failed(reason, "it took part and has no sample of any metric", "used-gpu-sampled", gpu=gpu)


def _expected(series: Sequence[Series], recording: Recording, facts: Facts) -> _Expected:
    first, last = min(int(one.times[0]) for one in series), max(int(one.times[-1]) for one in series)
    calls = recording.hip_calls
    run = recording.spans.main_region
    work = (int(calls.start[0] + calls.duration[0]), int(calls.start[-1])) if len(calls) else run or (first, last)
    work = min(work[0], first), max(work[1], last)
    known = hertz(facts.setting("PROCESS_SAMPLING_FREQ"))
    unrecorded = facts.setting("PROCESS_SAMPLING_FREQ") is None
    assumed = hertz(facts.preset_setting("PROCESS_SAMPLING_FREQ")) if unrecorded else None
    return _Expected(run or work, work, known or assumed, bool(known))


def _rate(series: Series) -> float:
    return (len(series.times) - 1) * 1e9 / max(int(series.times[-1] - series.times[0]), 1)


def _failure_of(limits: SamplingLimits, series: Series, expected: _Expected) -> Finding | None:
    times = series.times
    if len(times) < 2:
        message = f"gave {counted(len(times), 'sample')}; expected a steady stream"
        return failed(Reason.NO_SAMPLES, message, "enough-samples")
    steps = times[1:] - times[:-1]
    ordered = np.sort(steps)
    period = max(float(ordered[(len(steps) - 1) // 2]), 1e9 / (expected.frequency or np.inf))
    (start, end), first, last = expected.run, int(times[0]), int(times[-1])
    long_for_the_run = min(limits.max_gap_share * (end - start), limits.max_gap_seconds * 1e9)
    allowed = max(limits.max_gap_polls * period, long_for_the_run)
    cadence = f"of a {seconds(end - start)} run; expected a sample about every {seconds(period)}"
    if end - last > allowed and expected.work[1] - last > 2 * period:
        hint = "a fork, a driver error or ROCPROFSYS_PROCESS_SAMPLING_DURATION can stop the sampler"
        message = f"stopped {seconds(end - last)} before the end {cadence}"
        return failed(Reason.GAP, message, "sampled-to-end", window=(last, end), hint=hint)
    if first - start > allowed and first - expected.work[0] > 2 * period:
        message = f"started {seconds(first - start)} after the start {cadence}"
        return failed(Reason.GAP, message, "sampled-from-start", window=(start, first))
    if ordered[-1] > allowed:
        at = int(steps.argmax())
        window = int(times[at]), int(times[at + 1])
        return failed(Reason.GAP, f"paused for {seconds(steps[at])} {cadence}", "no-gap", window=window)
    pauses = steps[steps > SHORT_PAUSE_POLLS * period]
    if pauses.sum() > max(allowed, limits.max_paused_share * (last - first)):
        message = f"paused {len(pauses)} times, for {seconds(pauses.sum())} {cadence}"
        return failed(Reason.GAP, message, "few-pauses", window=(first, last))
    if expected.frequency and _rate(series) < limits.min_rate_share * min(expected.frequency, 100):
        # A file on its own may simply have been recorded at another frequency than the preset's.
        report = failed if expected.frequency_is_known or len(times) < PLENTY_OF_SAMPLES else warned
        seen = f"ran at {_rate(series):.1f} Hz ({counted(len(times), 'sample')})"
        message = f"{seen}; expected about {expected.frequency:g} Hz"
        return report(Reason.GAP, message, "sampling-rate", window=(first, last))
    return None
