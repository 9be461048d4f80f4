"""Checks that samples cover the whole run at about the configured rate, with allowance for a busy machine."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from harness.checks.readings import Expectation
from harness.profiler.metrics import title
from harness.profiler.recording import Recording, Series
from harness.profiler.settings import hertz
from harness.result import Finding, Findings, Reason, failed, or_pass, warned
from harness.run.facts import Facts
from harness.text import counted, seconds

SHORT_PAUSE_POLLS = 5
MIN_SAMPLES_TO_ONLY_WARN = 30


class SamplingLimits(Expectation, frozen=True, kw_only=True):
    max_gap_polls: float = 8
    """For `sampled`: a pause between samples of up to this many sampling periods is always allowed. A longer pause
    fails if it also exceeds `max_gap_share` of the run or `max_gap_seconds`. With 8 at 50 Hz, a pause of 0.16 s is
    allowed however short the run is.
    """
    max_gap_share: float = 0.2
    """For `sampled`: the longest allowed pause between samples, as a fraction of the run. With 0.2 and a run of 5 s, a
    pause of over 1 s fails. A pause within `max_gap_polls` is allowed in any case.
    """
    max_gap_seconds: float = 2
    """For `sampled`: the longest allowed pause between samples, in seconds. With 2, a pause of 3 s fails even in a run
    of an hour. A pause within `max_gap_polls` is allowed in any case.
    """
    max_paused_share: float = 0.35
    """For `sampled`: the largest fraction of the sampled time that short pauses may add up to. A pause is an interval
    of more than 5 sampling periods. With 0.35 and 10 s of samples, pauses of over 3.5 s in total fail.
    """
    min_rate_share: float = 0.25
    """For `sampled`: the lowest allowed sampling rate, as a fraction of the configured frequency. With 0.25 at 50 Hz, a
    rate under 12.5 Hz fails. A frequency above 100 Hz is treated as 100 Hz. The margin is wide because polling many
    GPUs takes time, and the profiler sleeps for a full period after each poll.
    """


class _Expected(Struct, frozen=True):
    run: tuple[int, int]
    work: tuple[int, int]
    """The interval from the end of the first HIP call to the start of the last.

    The profiler may not begin to sample until HIP has been initialised.
    """
    frequency: float | None
    frequency_is_known: bool


def check_sampling(limits: SamplingLimits, series: Sequence[Series], recording: Recording, facts: Facts) -> Findings:
    if not (sampled := [one for one in series if len(one.times)]):
        yield failed(Reason.NO_SAMPLES, "Expected samples of the GPUs that were used, found none", "enough-samples")
        return
    expected = _expected(sampled, recording, facts)
    failures: dict[int | None, Finding] = {}
    if gpus := {one.gpu for one in sampled} - {None}:
        for gpu in sorted(set(facts.participants.gpus) - facts.participants.unlinked - gpus):
            failures[gpu] = never_sampled(gpu, Reason.NO_SAMPLES)
    for one in _with_distinct_times(sampled):
        if one.gpu in failures:
            continue
        only_this_metric = any(other.gpu == one.gpu and len(other.times) > len(one.times) + 1 for other in series)
        what = f"sampling of {title(one.metric)}" if only_this_metric else "sampling"
        if failure := _failure_of(limits, one, expected, what):
            failures[one.gpu] = replace(failure, metric=one.metric, gpu=one.gpu, link=one.link)
    fewest = min(sampled, key=lambda one: len(one.times))
    success = f"Found {counted(len(fewest.times), 'sample')} at {_rate(fewest):.0f} Hz, with no gap"
    yield from or_pass(failures.values(), success)


def _with_distinct_times(series: Sequence[Series]) -> Iterator[Series]:
    """Yields the series, but skips each one that has the same sample times as the previous series of its GPU.

    One poll reads all of a GPU's metrics, so most series have the same times and need only one check.
    """
    latest: dict[int | None, Series] = {}
    for one in series:
        if one.gpu not in latest or one.times.tobytes() != latest[one.gpu].times.tobytes():
            latest[one.gpu] = one
            yield one


def never_sampled(gpu: int, reason: Reason) -> Finding:
    return failed(
        reason,
        "Expected samples of each GPU that was used, but this GPU has no sample of any metric",
        "used-gpu-sampled",
        gpu=gpu,
    )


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


def _failure_of(limits: SamplingLimits, series: Series, expected: _Expected, what: str) -> Finding | None:
    """Returns the first fault in a series' sample times, or None. `what` is the subject of the message."""
    times = series.times
    if len(times) < 2:
        message = f"Expected samples throughout the run, but {what} gave {counted(len(times), 'sample')}"
        return failed(Reason.NO_SAMPLES, message, "enough-samples")
    steps = times[1:] - times[:-1]
    ordered = np.sort(steps)
    period = max(float(ordered[(len(steps) - 1) // 2]), 1e9 / (expected.frequency or np.inf))
    (start, end), first, last = expected.run, int(times[0]), int(times[-1])
    long_for_the_run = min(limits.max_gap_share * (end - start), limits.max_gap_seconds * 1e9)
    allowed = max(limits.max_gap_polls * period, long_for_the_run)
    expectation, length = f"Expected a sample about every {seconds(period)}", seconds(end - start)
    if end - last > allowed and expected.work[1] - last > 2 * period:
        hint = "a fork, a driver error or ROCPROFSYS_PROCESS_SAMPLING_DURATION can stop the sampler"
        message = f"{expectation}, but {what} stopped {seconds(end - last)} before the end of a {length} run"
        return failed(Reason.GAP, message, "sampled-to-end", window=(last, end), hint=hint)
    if first - start > allowed and first - expected.work[0] > 2 * period:
        message = f"{expectation}, but {what} started {seconds(first - start)} after the start of a {length} run"
        return failed(Reason.GAP, message, "sampled-from-start", window=(start, first))
    if ordered[-1] > allowed:
        at = int(steps.argmax())
        window = int(times[at]), int(times[at + 1])
        message = f"{expectation}, but {what} paused for {seconds(steps[at])} of a {length} run"
        return failed(Reason.GAP, message, "no-gap", window=window)
    pauses = steps[steps > SHORT_PAUSE_POLLS * period]
    if pauses.sum() > max(allowed, limits.max_paused_share * (last - first)):
        message = f"{expectation}, but {what} paused {len(pauses)} times, for {seconds(pauses.sum())} of a {length} run"
        return failed(Reason.GAP, message, "few-pauses", window=(first, last))
    if expected.frequency and _rate(series) < limits.min_rate_share * min(expected.frequency, 100):
        # If the run does not record its frequency, it may simply have used a different one from the rule set's.
        report = failed if expected.frequency_is_known or len(times) < MIN_SAMPLES_TO_ONLY_WARN else warned
        message = (
            f"Expected samples at about {expected.frequency:g} Hz, "
            f"but {what} ran at {_rate(series):.1f} Hz ({counted(len(times), 'sample')})"
        )
        return report(Reason.GAP, message, "sampling-rate", window=(first, last))
    return None
