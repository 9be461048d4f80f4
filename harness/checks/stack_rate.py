"""Compares the rate of call stack samples with the settings.

A thread that sleeps or shares its core correctly gets fewer CPU-time samples per second. So the samples are compared
with the CPU time in the log. If the log lacks that, only the shortest intervals are checked.
"""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from harness.checks.window import is_time_limited
from harness.profiler.details import Ints
from harness.profiler.recording import Recording
from harness.profiler.spans import Spans
from harness.profiler.stacks import SLOWEST_TICK_HZ, USUAL_TICK_HZ, frames, tick_hertz, times_by_thread
from harness.result import Finding, Findings, Reason, failed, passed, warned
from harness.run.facts import Facts
from harness.run.sampling import CPU_TIME, REAL_TIME, CpuTime, Sampling, Timer, sampling_of
from harness.text import counted, duration

MIN_INTERVALS, MIN_EXPECTED_STACKS = 20, 40
MAX_SHARE, WARNING_SHARE, FAILING_SHARE = 1.15, 0.75, 0.62
"""Limits on the ratio of recorded to expected call stacks. In healthy runs on a busy machine, it is 0.88 to 1."""
MAX_PERIOD_FACTOR = 1.25
THREAD_SET_UP_SECONDS = 0.3
"""The CPU time that the profiler may spend on setting up a new thread before it starts to sample that thread."""
LONG_INTERVAL_FACTOR = 5

_CLOCKS = {CPU_TIME: "CPU time", REAL_TIME: "real time"}
_SYSTEM_CALL = re.compile(
    r"_*(libc_)?(p?(read|write)v?|send(to|msg)?|recv(from|msg)?|ioctl|m(un|re)?map|madvise|mlock|fsync|fork|syscall)(64)?"
)
_SLOW_TICK_HINT = f"a Linux timer tick of {SLOWEST_TICK_HZ} Hz would explain this; sample at that frequency to find out"


def check_stack_rate(recording: Recording, facts: Facts) -> Findings:
    sampling = sampling_of(facts.run)
    timers = [timer for timer in sampling.timers if timer.pid in recording.processes]
    stacks = frames(recording.spans)
    if not (timers or len(stacks)) or not (rates := sampling.stack_hertz(recording.processes)):
        return
    if failure := _wrong_timer(timers, rates):
        yield failure
        return
    threads = times_by_thread(stacks)
    count = sum(map(len, threads))
    spent = sampling.cpu_time(recording.processes)
    finding = _too_many(threads, rates, spent)
    if not finding and REAL_TIME in rates and not sampling.settings.get("SAMPLING_REALTIME_TIDS"):
        finding = _too_few_in_real_time(threads, rates)
    elif not finding and REAL_TIME not in rates and (count or not _others_have_stacks(facts)):
        spent = CpuTime([], is_complete=False) if is_cut_short(sampling, facts) else spent
        finding = _too_few_in_cpu_time(stacks, threads, rates[CPU_TIME], spent, sampling.cpu_delay_seconds)
    if finding:
        yield finding
    elif count > MIN_INTERVALS:
        yield passed(f"The file has {counted(count, 'call stack')}, which fits the setting of {_setting(rates)}")


def against_cpu_time(count: int, seconds: float, hertz: float, tick: int, *, certain: float) -> Finding | None:
    """Returns a finding if `count` call stack samples are too few for `seconds` of CPU time, or else None.

    `certain` is the part of that time in which nothing can have delayed the sampling timer. Too few samples even for
    that part give a failure, and a smaller shortfall gives a warning.
    """
    rate = min(hertz, tick)
    limit = f", limited by a Linux timer tick of {tick} Hz" if tick < hertz else ""
    time = f"{duration(seconds * 1e9)} of CPU time at {hertz:g} Hz"
    message = f"Expected about {seconds * rate:,.0f} call stacks for {time}{limit}, found {count:,}"
    if count < FAILING_SHARE * certain * rate:
        return failed(Reason.OUT_OF_RANGE, message, "enough-stacks")
    if count < WARNING_SHARE * seconds * rate:
        hint = "either samples were lost, or long system calls or blocked signals held up the timer"
        return warned(Reason.OUT_OF_RANGE, message, "enough-stacks", hint=hint)
    if tick == SLOWEST_TICK_HZ and count < WARNING_SHARE * seconds * min(hertz, USUAL_TICK_HZ):
        message = f"Expected about {seconds * hertz:,.0f} call stacks for {time}, found {count:,}"
        return warned(Reason.OUT_OF_RANGE, message, "enough-stacks", hint=_SLOW_TICK_HINT)
    return None


def _setting(rates: Mapping[str, float]) -> str:
    return " and ".join(f"{hertz:g} Hz of {_CLOCKS[clock]}" for clock, hertz in rates.items())


def _others_have_stacks(facts: Facts) -> bool:
    """True if any file of the process has call stacks.

    Some profiler versions store them in only one file. The `agree` check reports that, so this check does not.
    """
    return any(len(frames(one.spans)) for one in facts.recordings)


def is_cut_short(sampling: Sampling, facts: Facts) -> bool:
    filters = any(sampling.settings.get(f"{which}_CATEGORIES") for which in ("ENABLE", "DISABLE"))
    return filters or is_time_limited(facts) or bool(sampling.number("SAMPLING_DURATION"))


def _wrong_timer(timers: Sequence[Timer], rates: Mapping[str, float]) -> Finding | None:
    for timer in timers:
        # The log rounds to one decimal.
        if timer.clock in rates and abs(timer.hertz - rates[timer.clock]) > 0.06 + 0.01 * timer.hertz:
            expected = _setting({timer.clock: rates[timer.clock]})
            message = (
                f"Expected call stacks at {expected}, "
                f"but the log says that thread {timer.thread} was sampled at {timer.hertz:g} Hz"
            )
            return failed(Reason.MISMATCH, message, "timer-as-set")
    return None


def _too_many(threads: Sequence[Ints], rates: Mapping[str, float], spent: CpuTime) -> Finding | None:
    for times in threads:
        seconds = int(times[-1] - times[0]) / 1e9
        if len(times) > MIN_INTERVALS and len(times) - 2 * len(rates) > MAX_SHARE * seconds * sum(rates.values()):
            message = (
                f"Expected call stacks at no more than {_setting(rates)}, "
                f"found {len(times):,} on one thread at {(len(times) - 1) / seconds:.0f} Hz"
            )
            return failed(Reason.OUT_OF_RANGE, message, "stacks-not-faster", window=(int(times[0]), int(times[-1])))
    if REAL_TIME not in rates and spent.is_complete:
        count, seconds = sum(map(len, threads)), sum(own for _, own in spent.seconds)
        if count > MIN_INTERVALS and count - len(threads) > MAX_SHARE * seconds * rates[CPU_TIME]:
            message = (
                f"Expected call stacks at no more than {_setting(rates)}, "
                f"found {count:,} in {duration(seconds * 1e9)} of CPU time"
            )
            return failed(Reason.OUT_OF_RANGE, message, "stacks-not-faster")
    return None


def _too_few_in_real_time(threads: Sequence[Ints], rates: Mapping[str, float]) -> Finding | None:
    """Returns a finding if the real-time timer gave too few call stacks.

    That timer fires even while a thread sleeps, so only a busy machine can delay it.
    """
    period, intervals = 1e9 / rates[REAL_TIME], np.diff(max(threads, key=len, default=np.empty(0, np.int64)))
    if len(intervals) < MIN_INTERVALS:
        return None
    usual = float(intervals[intervals < 2 * LONG_INTERVAL_FACTOR * np.median(intervals)].mean())
    shortest, longest = np.percentile(intervals, [10, 75])
    message = f"Expected call stacks at {rates[REAL_TIME]:g} Hz of real time, found at most {1e9 / usual:.0f} Hz"
    if shortest > MAX_PERIOD_FACTOR * period and longest - shortest < period / 2:
        return failed(Reason.OUT_OF_RANGE, f"{message}, at steady intervals of {duration(shortest)}", "enough-stacks")
    if shortest > MAX_PERIOD_FACTOR * period or period / usual < FAILING_SHARE:
        hint = "either samples were lost, or the machine was very busy"
        return warned(Reason.OUT_OF_RANGE, message, "enough-stacks", hint=hint)
    return None


def _too_few_in_cpu_time(
    stacks: Spans, threads: list[Ints], hertz: float, spent: CpuTime, delay: float
) -> Finding | None:
    tick = tick_hertz(threads)
    seconds = sum(max(own - delay - THREAD_SET_UP_SECONDS * bool(thread), 0) for thread, own in spent.seconds)
    if seconds * min(hertz, tick) >= MIN_EXPECTED_STACKS:
        certain = seconds - _delayed_seconds(stacks, threads) if threads else 0
        if finding := against_cpu_time(sum(map(len, threads)), seconds, hertz, tick, certain=certain):
            return finding
    if spent.is_complete:
        return None
    periods = [_apparent_period(np.diff(times), tick) for times in threads if len(times) > MIN_INTERVALS]
    if not periods or min(periods) <= MAX_PERIOD_FACTOR * 1e9 / min(hertz, tick):
        return None
    message = (
        f"Expected call stacks at {hertz:g} Hz of CPU time, found at most {1e9 / min(periods):.0f} Hz on any thread"
    )
    hint = "either the rate is wrong, or no thread had a core to itself; the log does not give every thread's CPU time"
    return warned(Reason.OUT_OF_RANGE, message, "enough-stacks", hint=hint)


def _delayed_seconds(stacks: Spans, threads: Sequence[Ints]) -> float:
    """Returns the seconds during which the sampling timer's signals may have been held back.

    A signal waits while it is blocked or the thread is in a system call. All signals in that time give just one sample,
    so a healthy run has fewer samples then.
    """
    after_a_call = stacks[stacks.having("name", lambda name: bool(_SYSTEM_CALL.fullmatch(name)))].end
    total = 0
    for times in (times for times in threads if len(times) > 1):
        intervals = np.diff(times)
        is_long = intervals > LONG_INTERVAL_FACTOR * np.median(intervals)
        total += int(intervals[is_long | np.isin(times[1:], after_a_call)].sum())
    return total / 1e9


def _apparent_period(intervals: Ints, tick: int) -> float:
    """Estimates a thread's sampling period from the intervals between its call stacks.

    If the intervals are steady to within about one timer tick, the estimate is their mean. Otherwise it is their 5th
    percentile, because delays make an interval longer than the period.
    """
    shortest, longest = np.percentile(intervals, [5, 90])
    is_steady = longest - shortest < 1.2e9 / tick
    return float(intervals[intervals <= longest].mean() if is_steady else shortest)
