"""Checks that the profiler polls the GPUs and CPUs at the frequency in its settings.

The profiler reads each GPU in turn, then the CPUs, and then sleeps for a whole period. The average rate of a healthy
run can therefore be too low, if the reads are slow or the machine is busy. Two things are still certain: the shortest
sleeps last about one period, and the rate never exceeds the setting.
"""

import numpy as np
from msgspec.structs import replace

from harness.checks.window import is_partial
from harness.profiler.columns import percentile
from harness.profiler.details import Ints
from harness.profiler.metrics import BY_NAME, cpu_counter
from harness.profiler.recording import Recording
from harness.profiler.settings import hertz
from harness.result import Finding, Findings, Reason, Status, failed, passed, warned
from harness.run.facts import Facts
from harness.run.sampling import sampling_of
from harness.text import counted, duration

MIN_POLLS = 10
PERIOD_MARGIN = 0.1
SHORTEST_PERCENTILE = 10
MAX_HIDDEN_POLL_NS = 30e6
"""The longest time that reading the last GPU of a poll can plausibly take.

No timestamp marks the end of that read, so it looks like part of the sleep between polls.
"""
MAX_MEAN_FACTOR = 1.6
PAUSE_POLLS = 10
"""An interval longer than this many sampling periods is a pause, and is ignored when the rate is estimated."""
MIN_SILENCE_NS = 500e6
_DURATIONS = ("PROCESS_SAMPLING_DURATION", "SAMPLING_DURATION")

_Polls = dict[int | None, Ints]
"""The sample times of each GPU. The key None is for the CPUs."""


def check_poll_rate(recording: Recording, facts: Facts, max_poll_ns: float) -> Findings:
    if not (polls := _polls(recording)):
        return
    if stopped := _stop_early(polls, recording, facts):
        yield stopped
        return
    # If the run does not record its frequency, assume the rule set's frequency rather than the profiler's default.
    is_recorded = facts.setting("PROCESS_SAMPLING_FREQ") or facts.setting("SAMPLING_FREQ")
    assumed = None if is_recorded else hertz(facts.preset_setting("PROCESS_SAMPLING_FREQ"))
    known = None if assumed else sampling_of(facts.run).poll_hertz
    if not (frequency := known or assumed):
        return
    finding = _too_fast(polls, frequency) or _too_slow(polls, frequency, max_poll_ns)
    if not finding:
        times = max(polls.values(), key=len)
        yield passed(
            f"The file has {counted(len(times), 'poll')} at {_rate(times):.0f} Hz, "
            f"which fits the setting of {frequency:g} Hz"
        )
    elif known:
        yield finding
    else:
        yield replace(finding, status=Status.WARN, hint="the files may have been recorded at another frequency")


def _polls(recording: Recording) -> _Polls:
    longest: _Polls = {}
    for series in recording.series:
        is_polled = series.metric in BY_NAME if series.gpu is not None else cpu_counter(series.metric)
        if is_polled and len(series.times) > len(longest.get(series.gpu, ())):
            longest[series.gpu] = series.times
    # A writer may add a sample at either end of the run.
    inner = {gpu: times[np.append(True, times[1:] != times[:-1])][1:-1] for gpu, times in longest.items()}
    return {gpu: times for gpu, times in inner.items() if len(times) >= MIN_POLLS}


def _stop_early(polls: _Polls, recording: Recording, facts: Facts) -> Finding | None:
    """Returns a finding if a GPU's samples end long before the last HIP call.

    After a failed query, the profiler stops polling that GPU or all GPUs, but continues to trace.
    """
    sampling, calls = sampling_of(facts.run), recording.hip_calls
    if not len(calls) or is_partial(recording, facts) or sampling.number(*_DURATIONS):
        return None
    last_call = int(calls[-1:].start[0])
    for gpu, times in polls.items():
        polled, silence = int(times[-1] - times[0]), last_call - int(times[-1])
        if gpu is not None and silence > max(MIN_SILENCE_NS, polled / 2, 2 * PAUSE_POLLS * polled / len(times)):
            message = (
                f"Expected samples until the last HIP call, but they stop after {duration(polled)}, "
                f"which is {duration(silence)} before that call"
            )
            window = int(times[-1]), last_call
            if sampling.is_known:
                return failed(Reason.GAP, message, "polls-until-the-end", gpu=gpu, window=window)
            hint = "either sampling stopped, or ROCPROFSYS_PROCESS_SAMPLING_DURATION was set"
            return warned(Reason.GAP, message, "polls-until-the-end", gpu=gpu, window=window, hint=hint)
    return None


def _rate(times: Ints) -> float:
    return (len(times) - 1) * 1e9 / int(times[-1] - times[0])


def _too_fast(polls: _Polls, frequency: float) -> Finding | None:
    whole_milliseconds = max(int(1000 / frequency), 1)  # the profiler rounds its period down
    times = max(polls.values(), key=_rate)
    if 1000 / _rate(times) >= (1 - PERIOD_MARGIN) * whole_milliseconds:
        return None
    message = f"Expected polls at no more than {frequency:g} Hz, found {len(times):,} at {_rate(times):.1f} Hz"
    return failed(Reason.OUT_OF_RANGE, message, "polls-not-faster", window=(int(times[0]), int(times[-1])))


def _too_slow(polls: _Polls, frequency: float, max_poll_ns: float) -> Finding | None:
    period = 1e9 / frequency
    gpus = [polls[gpu] for gpu in sorted(gpu for gpu in polls if gpu is not None)]
    first, last = (gpus[0], gpus[-1]) if gpus else (polls[None], polls[None])
    waits, cost = _waits(first, last), _visible_cost(first, last, len(gpus))
    sleep = percentile(waits, SHORTEST_PERCENTILE) - cost / max(len(gpus), 1) if len(waits) else period
    if sleep > (1 + PERIOD_MARGIN) * period + max_poll_ns:
        message = (
            f"Expected polls at {frequency:g} Hz, found {_rate(first):.1f} Hz. The period should be "
            f"{duration(period)}, but even the shortest waits between polls last {duration(sleep)}"
        )
        window = int(first[0]), int(first[-1])
        shows_cost = cost > 0 and None not in polls
        if shows_cost and sleep - period > max(MAX_HIDDEN_POLL_NS, max_poll_ns, period / 4):
            return failed(
                Reason.OUT_OF_RANGE,
                f"{message}, and a poll takes only {duration(cost)}",
                "polls-not-slower",
                window=window,
            )
        hint = 'either the period is wrong, or each poll is slow; raise "max_poll_ms" to allow slow polls'
        return warned(Reason.OUT_OF_RANGE, message, "polls-not-slower", window=window, hint=hint)
    cycle = period + cost + max_poll_ns
    for gpu, times in polls.items():
        steps = np.diff(times)
        if len(usual := steps[steps < PAUSE_POLLS * cycle]) and usual.mean() > MAX_MEAN_FACTOR * cycle:
            message = f"Expected polls at {frequency:g} Hz, found {1e9 / usual.mean():.1f} Hz" + (
                " for the CPUs" if gpu is None else ""
            )
            hint = "either polls were lost, or the machine was very busy"
            return warned(Reason.GAP, message, "polls-not-lost", gpu=gpu, hint=hint)
    return None


def _waits(earlier: Ints, later: Ints) -> Ints:
    """Returns the idle time between each poll and the next.

    `earlier` holds the sample times of the GPU that is polled first, and `later` those of the GPU that is polled last.
    """
    following = np.searchsorted(earlier, later, side="right")
    has_next = (following > 0) & (following < len(earlier))
    waits: Ints = earlier[following[has_next]] - later[has_next]
    return waits


def _visible_cost(first: Ints, last: Ints, gpus: int) -> float:
    """Returns the nanoseconds that it takes to poll all GPUs, or 0 if the GPUs do not have separate timestamps."""
    own_poll = np.searchsorted(first, last, side="right") - 1
    lags = (last - first[own_poll])[own_poll >= 0]
    return float(np.median(lags)) * gpus / (gpus - 1) if gpus > 1 and len(lags) else 0
