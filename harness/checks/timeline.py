"""Determines when a run took place, and finds events and samples that lie far outside that time."""

from pathlib import PurePath

import numpy as np

from harness.profiler.details import Ints, Mask
from harness.profiler.metrics import BY_NAME
from harness.profiler.names import is_compiler_call
from harness.profiler.recording import Recording
from harness.profiler.spans import Spans
from harness.result import Findings, Reason, failed
from harness.run.facts import Facts
from harness.text import seconds

_SECOND = 10**9
SLACK = _SECOND // 10
"""The nanoseconds by which the profiler may start before the program's region, and stop after it."""


def before_the_process(spans: Spans, facts: Facts) -> Mask:
    """Marks the spans that start at boot time, or that last far longer than the process's lifetime in the log."""
    early = np.zeros(len(spans), bool)
    early[: spans.starting_at_boot] = True
    if len(spans) and (lifetime := _lifetime(facts)):
        longest = 2 * (lifetime + _SECOND * facts.run.logged_seconds) + 5 * _SECOND
        too_long = np.flatnonzero(spans.duration > longest)
        # A long span that starts near the others has a wrong end, not a wrong start.
        middle = int(spans.start[len(spans) // 2]) if len(spans) > 1 else int(spans.end[0])
        early[too_long[middle - spans.start[too_long] > longest]] = True
    return early


def process_lifetime(recording: Recording, facts: Facts) -> tuple[tuple[int, int] | None, bool]:
    """Estimates when the process ran. Returns the (start, end) interval, and True if the log gave the lifetime.

    The estimate starts from the whole-program region. If the log says that the process lived 2 s longer than that
    region, the interval is widened by 2 s at each end. The interval is None if there is nothing to estimate it from.
    """
    run, lifetime, starts = program_region(recording), _lifetime(facts), recording.spans.start
    if not lifetime or len(recording.processes) != 1 or not len(starts):
        return run, False
    first, last = run or [int(starts[len(starts) // 2])] * 2
    return (min(first, last - lifetime), max(last, first + lifetime)), True


def _lifetime(facts: Facts) -> int | None:
    """Returns the process's lifetime in nanoseconds according to the profiler's log, or None if the log lacks it.

    The lifetime runs from the profiler's start until it begins to write its files.
    """
    pids = {pid for recording in facts.recordings for pid in recording.processes}
    lifetimes = [seconds for pid, seconds in facts.run.logged_lifetimes if pid in pids]
    return int(_SECOND * max(lifetimes)) if lifetimes else None


def clock_mismatch(recording: Recording, facts: Facts) -> Findings:
    """Yields a failure if the samples seem to use a different clock from the events.

    The sign is that most samples lie outside the program's region, or that all lie before or after its HIP calls.
    """
    calls = recording.hip_calls
    if (before_main := calls.having("name", is_compiler_call)).any():
        calls = calls[~before_main]
    polls = [series.times for series in recording.series if series.metric in BY_NAME and len(series.times)]
    if run := program_region(recording):
        for times in (times for times in polls if times[0] < run[0] - _SECOND or times[-1] > run[1] + _SECOND):
            if (strays := np.count_nonzero((times < run[0] - _SECOND) | (times > run[1] + _SECOND))) > len(times) / 2:
                where = outside(int(times[len(times) // 2]), run)
                message = (
                    f"Expected the samples to lie within the program's region, but {strays:,} of {len(times):,} "
                    f"samples lie outside it. The middle sample is {where} the region"
                )
                yield failed(Reason.OUT_OF_RANGE, message, "samples-within-program")
                return
    elif polls and len(calls):
        issued = int(calls.start[0]), int(calls.end.max())
        first, last = min(int(times[0]) for times in polls), max(int(times[-1]) for times in polls)
        stopped_early = last < issued[0] - _SECOND and not facts.setting("PROCESS_SAMPLING_DURATION")
        if first > issued[1] + _SECOND or stopped_early:
            where = outside(last if stopped_early else first, issued)
            yield failed(
                Reason.OUT_OF_RANGE,
                f"Expected samples during the HIP calls, found none. The nearest sample is {where} the calls",
                "samples-during-calls",
            )


def program_region(recording: Recording) -> tuple[int, int] | None:
    """Returns the start and end of the region that is named after the program.

    Returns None unless every process in the file has such a region, and the region has ended.
    """
    spans, programs = recording.spans, {PurePath(command).name for command in recording.processes.values()}
    own = spans[spans.having("category", "host".__eq__) & spans.having("name", programs.__contains__)]
    if not len(own) or len(own) < len(recording.processes) or own.unclosed.any():
        return None
    return int(own.start[0]), int(own.end.max())


def outside(time: int, run: tuple[int, int]) -> str:
    return f"{seconds(run[0] - time)} before" if time < run[0] else f"{seconds(time - run[1])} after"


def far_outside(recording: Recording) -> Findings:
    spans = recording.spans
    middle = spans.start if len(spans) else max((one.times for one in recording.series), key=len, default=spans.start)
    if run := spans.main_region:
        margin = max(run[1] - run[0], 2 * _SECOND)
    elif len(middle):
        # No region marks the run, and a program may be idle for long between traced work, so the margin is wide.
        run = int(middle[len(middle) // 10]), int(middle[-1 - len(middle) // 10])
        margin = max(300 * (run[1] - run[0]), 1800 * _SECOND)
    else:
        return
    in_order = [("span starts", spans.start), *((f"samples of {one.name}", one.times) for one in recording.series)]
    events = [
        (what, times)
        for what, times in in_order
        if len(times) and not run[0] - margin <= int(times[0]) <= int(times[-1]) <= run[1] + margin
    ]
    if len(spans) and int(spans.start[-1]) + int(spans.duration.max()) > run[1] + margin:
        events.append(("span ends", (spans.start + spans.duration)[~spans.unclosed]))
    for what, times in events:
        if failure := _outlier_message(what, times, run, margin, "the run"):
            yield failed(Reason.OUT_OF_RANGE, failure, "near-the-run")
            return
    on_device = np.concatenate([recording.kernels.start, recording.copies.start])
    if len(on_device) and len(calls := recording.hip_calls):
        issued = int(calls.start[0]), int((calls.start + calls.duration).max())
        margin = max(issued[1] - issued[0], 10 * _SECOND)
        if failure := _outlier_message("kernels and copies", on_device, issued, margin, "the HIP calls"):
            yield failed(Reason.OUT_OF_RANGE, failure, "near-the-calls")


def _outlier_message(what: str, times: Ints, run: tuple[int, int], margin: int, name: str) -> str | None:
    if not len(times) or run[0] - margin <= int(times.min()) <= int(times.max()) <= run[1] + margin:
        return None
    strays = times[(times < float(run[0] - margin)) | (times > float(run[1] + margin))]
    time = int(strays[0]) if len(strays) else int(times.max())
    where = outside(time, run)
    return (
        f"Expected all times to be near {name}, but {len(strays):,} of {len(times):,} {what} lie far outside {name}. "
        f"The first is {where}"
    )
