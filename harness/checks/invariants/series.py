"""What holds for every series of samples."""

from functools import partial

import numpy as np

from harness.checks import readings
from harness.checks.check import Bounds
from harness.checks.invariants.calls import A_MOMENT_NS
from harness.checks.invariants.table import OF_SOURCE, Context
from harness.model.source import Source
from harness.profiler.details import Mask
from harness.profiler.launch_counters import is_hardware_counter
from harness.profiler.metrics import BY_NAME, XGMI_TOTALS, cpu_counter, is_total_of_the_process, possible_range, title
from harness.profiler.recording import Series
from harness.result import Finding, Findings, Reason, failed, warned
from harness.text import counted, number

MOST_RESETS = 2
MOST_OF_THE_PEAK = 1.5
_WHOLE_NUMBERS = ("gpu.busy", "gpu.power")
_NEVER_ZERO = ("gpu.temperature", "gpu.power")
_UNBOUNDED = 2.0**62
"""A limit this high is only that of a 64-bit integer."""


@OF_SOURCE.add("unique", "sample-once", Reason.DUPLICATE, "each sample to be recorded once")
def _sample_once(source: Source, context: Context) -> Findings:
    polled = [series for series in source.recording.series if series.metric in BY_NAME or series.name.endswith("(S)")]
    repeats = {series: _repeated_polls(series) for series in polled}
    if doubled := [series for series, count in repeats.items() if count]:
        first = doubled[0]
        where = first.name if first.gpu is None else f"{title(first.metric)} of GPU {first.gpu}"
        message = (
            f"{sum(repeats.values()):,} samples in {len(doubled):,} series repeat the one before, the first in {where}"
        )
        yield failed(Reason.DUPLICATE, message, metric=first.metric, gpu=first.gpu)


def _repeated_polls(series: Series) -> int:
    """The sampler sleeps between polls. Only the last, at the program's end, can follow another at once."""
    steps = series.times[1:] - series.times[:-1]
    return int(len(steps) - np.count_nonzero(steps) or np.count_nonzero(steps[:-1] <= A_MOMENT_NS))


@OF_SOURCE.add("unique", "series-distinct", Reason.DUPLICATE, "no two links to have the very same readings")
def _series_distinct(source: Source, context: Context) -> Findings:
    """Two running totals that start above zero and move are equal throughout only under perfectly even traffic."""
    seen: dict[tuple[float, float, float], Series] = {}
    for series in (one for metric in XGMI_TOTALS for one in source.recording.metric(metric)):
        if series.growth and series.readings[0] > 2**20:
            twin = seen.setdefault((series.readings[0], series.readings[-1], series.readings.sum()), series)
            two_ends_of_a_link = twin.gpu != series.gpu and twin.metric != series.metric
            if twin is not series and not two_ends_of_a_link:
                first, second = (f"{title(s.metric)} on link {s.link} of GPU {s.gpu}" for s in (series, twin))
                message = f"{first} has the very readings of {second}"
                yield warned(Reason.DUPLICATE, message, metric=series.metric, gpu=series.gpu, link=series.link)
                return


@OF_SOURCE.add("supported", "reading-supported", Reason.SENTINEL, 'no sample to mean "not supported"')
def _reading_supported(source: Source, context: Context) -> Findings:
    found = {(s.gpu, s.metric): s for s in reversed(source.recording.series) if not s.all_readings}
    for series in reversed(found.values()):
        bad = series.values[series.unsupported | ~np.isfinite(series.values)]
        seen = f'reads {number(bad[0])}, which means "not supported", in {len(bad):,} of {len(series.values):,} samples'
        yield failed(Reason.SENTINEL, f"{title(series.metric)} {seen}", metric=series.metric, gpu=series.gpu)


@OF_SOURCE.add("possible", "reading-possible", Reason.OUT_OF_RANGE, "each reading to be one that a machine could give")
def _reading_possible(source: Source, context: Context) -> Findings:
    failures = {}
    for series in source.recording.series:
        low, high = context.limits["ranges"].get(series.metric, possible_range(series.metric))
        bad = _outside(series, low, high)
        earlier = failures.get((series.gpu, series.metric))
        if bad is not None and (not earlier or earlier.benign):
            bounds = Bounds(low, None if high >= _UNBOUNDED > np.nanmax(series.values, initial=0) else high)
            message = f"{title(series.metric)} {readings.worst_outside(series, bad, bounds)}"
            window = int(series.times[bad][0]), int(series.times[bad][-1])
            failures[series.gpu, series.metric] = failed(
                Reason.OUT_OF_RANGE, message, metric=series.metric, gpu=series.gpu, link=series.link, window=window
            )
        elif failure := _impossible_steps(series):
            failures[series.gpu, series.metric] = min(earlier or failure, failure, key=lambda one: one.benign)
    yield from failures.values()


@OF_SOURCE.add("possible", "reading-in-its-unit", Reason.OUT_OF_RANGE, "a load in percent, and a power in watts")
def _reading_in_its_unit(source: Source, context: Context) -> Findings:
    """AMD SMI gives whole percents and watts, so a series of fractions below 1 has been divided."""
    for series in (one for metric in _WHOLE_NUMBERS for one in source.recording.metric(metric)):
        if series.readings.max(initial=0) <= 1 and (series.readings % 1).any():
            found = f"found only fractions of at most {number(series.readings.max())}"
            text = f"Expected {title(series.metric)} in whole {series.unit}, {found}"
            yield failed(Reason.OUT_OF_RANGE, text, metric=series.metric, gpu=series.gpu)


@OF_SOURCE.add("possible", "memory-within-peak", Reason.OUT_OF_RANGE, "a process's memory use to stay within its peak")
def _memory_within_peak(source: Source, context: Context) -> Findings:
    """The kernel updates the two at different moments, and a writer's MB may be 1,000 or 1,024 KB."""
    series = {counter.name: one for one in source.recording.series if (counter := cpu_counter(one.metric))}
    if "memory" in series and "peak_memory" in series and len(source.recording.processes) == 1:
        used, peak = (series[name].readings.max(initial=0) for name in ("memory", "peak_memory"))
        if used > MOST_OF_THE_PEAK * peak > 0:
            text = f"Expected {series['memory'].metric} to stay within the peak of {number(peak)}, found {number(used)}"
            yield failed(Reason.OUT_OF_RANGE, text, metric=series["memory"].metric)


@OF_SOURCE.add("supported", "sensor-stays-on", Reason.SENTINEL, "no temperature or power of 0 while a GPU runs kernels")
def _sensor_stays_on(source: Source, context: Context) -> Findings:
    """The profiler writes 0 when a query fails. An idle GPU may be asleep, and then gives no readings."""
    kernels = source.recording.kernels
    for series in (one for metric in _NEVER_ZERO for one in source.recording.metric(metric)):
        if series.extremes[0] == 0 < series.extremes[1] and len(own := kernels[kernels.gpu == series.gpu]):
            zeros = series.times[(series.values == 0) & (series.times > own.start[0]) & (series.times < own.end.max())]
            if len(zeros):
                found = f"found 0 in {counted(len(zeros), 'sample')}, the first {kernels.at(zeros[0])}"
                text = f"Expected a reading of {title(series.metric)} while the GPU runs kernels, {found}"
                window = int(zeros[0]), int(zeros[-1])
                yield failed(Reason.SENTINEL, text, metric=series.metric, gpu=series.gpu, window=window)


def _outside(series: Series, low: float, high: float) -> Mask | None:
    if series.all_readings and low <= series.extremes[0] and series.extremes[1] <= high:
        return None
    bad = ~((series.values >= low) & (series.values <= high))
    if not is_hardware_counter(series):  # it has no value for "not supported"
        bad &= ~series.unsupported
    if series.metric not in BY_NAME and high < 1000:  # a percentage may be 0 over 0
        bad &= ~np.isnan(series.values)
    return bad if bad.any() else None


def _impossible_steps(total: Series) -> Finding | None:
    """A reset of the GPU makes a running total fall once. Nothing makes it fall again and again, or leap."""
    if is_total_of_the_process(total.metric) and (steps := np.diff(np.trim_zeros(total.readings, "b"))).min(initial=0):
        message = f"{total.metric} falls by {number(-steps.min())}; a running total of the process only grows"
        return failed(Reason.DECREASING, message, metric=total.metric)
    if total.metric not in BY_NAME or not BY_NAME[total.metric].accumulates:
        return None
    fall, rise = total.extreme_steps
    if not fall and rise <= BY_NAME[total.metric].max_rate * readings.STALE_SECONDS:
        return None
    usable = ~total.unsupported & np.isfinite(total.values)
    steps, intervals = np.diff(total.values[usable]), np.diff(total.times[usable]) / 1e9
    name, fault = title(total.metric), partial(failed, metric=total.metric, gpu=total.gpu, link=total.link)
    if (falls := np.count_nonzero(steps < 0)) > MOST_RESETS:
        return fault(Reason.DECREASING, f"{name} falls {falls:,} times; a running total only grows")
    if (leaps := steps > BY_NAME[total.metric].max_rate * np.maximum(intervals, readings.STALE_SECONDS)).any():
        seen = f"{name} leaps by {number(steps[leaps].max(), total.unit)} between two samples"
        return fault(Reason.OUT_OF_RANGE, f"{seen}; no link carries so much")
    if falls:
        text = f"Expected {name} to grow, found that it falls by {number(-steps.min(), total.unit)}"
        hint = "a reset of the GPU during the run looks the same"
        return warned(Reason.DECREASING, text, metric=total.metric, gpu=total.gpu, link=total.link, hint=hint)
    return None
