"""Invariants for every series of samples."""

from functools import partial

import numpy as np

from harness.checks import readings
from harness.checks.check import Bounds
from harness.checks.invariants.calls import NEARLY_EQUAL_NS
from harness.checks.invariants.table import OF_SOURCE, Context
from harness.model.source import Source
from harness.profiler.details import Mask
from harness.profiler.launch_counters import is_hardware_counter
from harness.profiler.metrics import BY_NAME, XGMI_TOTALS, cpu_counter, is_process_total, possible_range, title
from harness.profiler.recording import Series
from harness.result import Finding, Findings, Reason, failed, warned
from harness.text import counted, number

MAX_RESETS = 2
MAX_RATIO_TO_PEAK = 1.5
_WHOLE_NUMBERS = ("gpu.busy", "gpu.power")
_NEVER_ZERO = ("gpu.temperature", "gpu.power")
_UNBOUNDED = 2.0**62
"""An upper limit this high only reflects the range of a 64-bit integer, so messages usually leave it out."""


@OF_SOURCE.add("unique", "sample-once", Reason.DUPLICATE, "Expected each sample to be recorded once")
def _sample_once(source: Source, context: Context) -> Findings:
    polled = [series for series in source.recording.series if series.metric in BY_NAME or series.name.endswith("(S)")]
    repeats = {series: _repeated_polls(series) for series in polled}
    if doubled := [series for series, count in repeats.items() if count]:
        first = doubled[0]
        where = first.name if first.gpu is None else f"{title(first.metric)} of GPU {first.gpu}"
        message = (
            f"Expected each sample to be recorded once, "
            f"found {sum(repeats.values()):,} duplicates in {len(doubled):,} series. The first is in {where}"
        )
        yield failed(Reason.DUPLICATE, message, metric=first.metric, gpu=first.gpu)


def _repeated_polls(series: Series) -> int:
    """Returns the number of duplicate samples in a series.

    The sampler sleeps between polls, so two samples at nearly the same time count as duplicates. The last sample is
    exempt, because it may be taken right after the previous one.
    """
    steps = series.times[1:] - series.times[:-1]
    return int(len(steps) - np.count_nonzero(steps) or np.count_nonzero(steps[:-1] <= NEARLY_EQUAL_NS))


@OF_SOURCE.add("unique", "series-distinct", Reason.DUPLICATE, "Expected no two links to have identical readings")
def _series_distinct(source: Source, context: Context) -> Findings:
    """Warns if two XGMI totals have identical readings, which suggests that one is a copy of the other.

    Two real links have equal totals only if their traffic since boot was perfectly even.
    """
    seen: dict[tuple[float, float, float], Series] = {}
    for series in (one for metric in XGMI_TOTALS for one in source.recording.metric(metric)):
        if series.growth and series.readings[0] > 2**20:
            original = seen.setdefault((series.readings[0], series.readings[-1], series.readings.sum()), series)
            two_ends_of_a_link = original.gpu != series.gpu and original.metric != series.metric
            if original is not series and not two_ends_of_a_link:
                first, second = (f"{title(s.metric)} on link {s.link} of GPU {s.gpu}" for s in (series, original))
                message = f"Expected each link to have its own readings, but {first} is identical to {second}"
                yield warned(Reason.DUPLICATE, message, metric=series.metric, gpu=series.gpu, link=series.link)
                return


@OF_SOURCE.add("supported", "reading-supported", Reason.SENTINEL, 'Expected no sample to be the "not supported" value')
def _reading_supported(source: Source, context: Context) -> Findings:
    found = {(s.gpu, s.metric): s for s in reversed(source.recording.series) if not s.all_readings}
    for series in reversed(found.values()):
        bad = series.values[series.unsupported | ~np.isfinite(series.values)]
        text = (
            f'Expected real readings of {title(series.metric)}, found {number(bad[0])}, which means "not supported", '
            f"in {len(bad):,} of {len(series.values):,} samples"
        )
        yield failed(Reason.SENTINEL, text, metric=series.metric, gpu=series.gpu)


@OF_SOURCE.add("possible", "reading-possible", Reason.OUT_OF_RANGE, "Expected each reading to be physically possible")
def _reading_possible(source: Source, context: Context) -> Findings:
    failures: dict[tuple[int | None, str], Finding] = {}
    for series in source.recording.series:
        low, high = context.limits["ranges"].get(series.metric, possible_range(series.metric))
        bad = _outside(series, low, high)
        earlier = failures.get((series.gpu, series.metric))
        if bad is not None and (not earlier or earlier.benign):
            bounds = Bounds(low, None if high >= _UNBOUNDED > np.nanmax(series.values, initial=0) else high)
            message = readings.out_of_range_message(title(series.metric), series, bad, bounds)
            window = int(series.times[bad][0]), int(series.times[bad][-1])
            failures[series.gpu, series.metric] = failed(
                Reason.OUT_OF_RANGE, message, metric=series.metric, gpu=series.gpu, link=series.link, window=window
            )
        elif failure := _impossible_steps(series):
            failures[series.gpu, series.metric] = min(earlier or failure, failure, key=lambda one: one.benign)
    yield from failures.values()


@OF_SOURCE.add(
    "possible",
    "reading-in-its-unit",
    Reason.OUT_OF_RANGE,
    "Expected GPU load to be in percent, and power to be in watts",
)
def _reading_in_its_unit(source: Source, context: Context) -> Findings:
    """Finds load and power readings that were wrongly scaled down, such as 0.85 for a load of 85%.

    AMD SMI reports whole numbers, so a series that has fractions and never exceeds 1 is wrong.
    """
    for series in (one for metric in _WHOLE_NUMBERS for one in source.recording.metric(metric)):
        if series.readings.max(initial=0) <= 1 and (series.readings % 1).any():
            text = (
                f"Expected {title(series.metric)} in whole {series.unit}, "
                f"found only fractions of at most {number(series.readings.max())}"
            )
            yield failed(Reason.OUT_OF_RANGE, text, metric=series.metric, gpu=series.gpu)


@OF_SOURCE.add(
    "possible", "memory-within-peak", Reason.OUT_OF_RANGE, "Expected a process's memory use to stay within its peak"
)
def _memory_within_peak(source: Source, context: Context) -> Findings:
    """Checks that a process's memory use stays within its recorded peak.

    There is a margin, because Linux updates the two values at different times, and one may count 1,024 KB as 1 MB.
    """
    series = {counter.name: one for one in source.recording.series if (counter := cpu_counter(one.metric))}
    if "memory" in series and "peak_memory" in series and len(source.recording.processes) == 1:
        used, peak = (series[name].readings.max(initial=0) for name in ("memory", "peak_memory"))
        if used > MAX_RATIO_TO_PEAK * peak > 0:
            text = f"Expected {series['memory'].metric} to stay within the peak of {number(peak)}, found {number(used)}"
            yield failed(Reason.OUT_OF_RANGE, text, metric=series["memory"].metric)


@OF_SOURCE.add(
    "supported",
    "sensor-stays-on",
    Reason.SENTINEL,
    "Expected temperature and power to be above 0 while a GPU runs kernels",
)
def _sensor_stays_on(source: Source, context: Context) -> Findings:
    """Finds failed sensor queries, which the profiler writes as 0.

    Idle periods are skipped, as a sleeping GPU gives no readings.
    """
    kernels = source.recording.kernels
    for series in (one for metric in _NEVER_ZERO for one in source.recording.metric(metric)):
        if series.extremes[0] == 0 < series.extremes[1] and len(own := kernels[kernels.gpu == series.gpu]):
            zeros = series.times[(series.values == 0) & (series.times > own.start[0]) & (series.times < own.end.max())]
            if len(zeros):
                text = (
                    f"Expected a reading of {title(series.metric)} while the GPU runs kernels, "
                    f"found 0 in {counted(len(zeros), 'sample')}, the first {kernels.at(zeros[0])}"
                )
                window = int(zeros[0]), int(zeros[-1])
                yield failed(Reason.SENTINEL, text, metric=series.metric, gpu=series.gpu, window=window)


def _outside(series: Series, low: float, high: float) -> Mask | None:
    if series.all_readings and low <= series.extremes[0] and series.extremes[1] <= high:
        return None
    bad = ~((series.values >= low) & (series.values <= high))
    if not is_hardware_counter(series):  # hardware counters have no "not supported" value
        bad &= ~series.unsupported
    if series.metric not in BY_NAME and high < 1000:  # a percentage may be 0 / 0
        bad &= ~np.isnan(series.values)
    return bad if bad.any() else None


def _impossible_steps(total: Series) -> Finding | None:
    """Returns a finding if a running total decreases, or if it grows impossibly fast.

    Up to MAX_RESETS decreases give only a warning, because a GPU reset sets the total back to 0.
    """
    if is_process_total(total.metric) and (steps := np.diff(np.trim_zeros(total.readings, "b"))).min(initial=0):
        message = f"Expected the running total {total.metric} only to grow, but it falls by {number(-steps.min())}"
        return failed(Reason.DECREASING, message, metric=total.metric)
    if total.metric not in BY_NAME or not BY_NAME[total.metric].accumulates:
        return None
    fall, rise = total.extreme_steps
    if not fall and rise <= BY_NAME[total.metric].max_rate * readings.STALE_SECONDS:
        return None
    usable = ~total.unsupported & np.isfinite(total.values)
    steps, intervals = np.diff(total.values[usable]), np.diff(total.times[usable]) / 1e9
    name, fault = title(total.metric), partial(failed, metric=total.metric, gpu=total.gpu, link=total.link)
    if (falls := np.count_nonzero(steps < 0)) > MAX_RESETS:
        return fault(Reason.DECREASING, f"Expected the running total {name} only to grow, but it falls {falls:,} times")
    if (leaps := steps > BY_NAME[total.metric].max_rate * np.maximum(intervals, readings.STALE_SECONDS)).any():
        jump = number(steps[leaps].max(), total.unit)
        text = (
            f"Expected {name} to grow no faster than a link can carry data, but it jumps by {jump} between two samples"
        )
        return fault(Reason.OUT_OF_RANGE, text)
    if falls:
        text = f"Expected {name} to grow, found that it falls by {number(-steps.min(), total.unit)}"
        hint = "a GPU reset during the run would also cause this"
        return warned(Reason.DECREASING, text, metric=total.metric, gpu=total.gpu, link=total.link, hint=hint)
    return None
