"""Checks one GPU's samples of one metric against a rule's `expect`. Each expectation reports only its first fault."""

from collections.abc import Callable, Sequence
from typing import Annotated, Literal

import numpy as np
from msgspec.structs import replace

from harness.checks.check import Bounds, Check
from harness.profiler.details import Mask
from harness.profiler.metrics import BY_NAME, in_common_unit, title
from harness.profiler.recording import Series
from harness.result import Finding, Findings, Reason, failed
from harness.rule_keys import Positive, about
from harness.text import counted, listed, moment, number

STALE_SECONDS = 0.1
"""How out of date a sensor reading may be when it is sampled. A growth rate is measured over at least this time."""
_SERIES_EXPECTATIONS = ("present", "between", "grows", "never-decreases", "reaches", "rises")
_EXPECT_VALUES = (*_SERIES_EXPECTATIONS, "keeps-growing", "follows-traffic", "sampled", "same-links", "usable")


class Expectation(Check, frozen=True, kw_only=True):
    expect: Annotated[str, about(enum=_EXPECT_VALUES)]
    """What is expected of the metric. `present`: it has samples. `between`: every reading is from `min` to `max`.
    `never-decreases`: no reading is below the previous one. `grows`: it never decreases, and grows by at least `min`.
    `reaches`: some reading is at least `min`. `rises`: the highest reading is at least `min` above the lowest.
    `keeps-growing`: it does not stop growing early. `follows-traffic`: the PCIe total grows during transfers.
    `sampled`: samples cover the run with no gap. `same-links`: the listed metrics have the same links. `usable`: each
    GPU has a real reading of at least one listed metric.
    """
    each: Literal["gpu", "link", "any"] = "gpu"
    """Where the expectation must be met: on each GPU that was used (`gpu`), on each of their links that is in use
    (`link`), or on at least one GPU (`any`).
    """
    min: float | None = None
    """The lower limit, in the metric's unit: of every reading for `between`, of the highest reading for `reaches`, of
    the growth for `grows`, and of the difference between the highest and lowest reading for `rises`.
    """
    max: float | None = None
    """For `between`: the highest allowed reading, in the metric's unit."""
    max_rate: Annotated[float | None, about(exclusiveMinimum=0)] = None
    """For `between`: the fastest allowed growth, in the metric's unit per second. The growth is measured between
    consecutive samples, over at least 0.1 s. With 1000, two samples 0.5 s apart may differ by up to 500.
    """
    min_samples: Positive = 1
    """The minimum number of samples in each series."""


def judge(rule: Expectation, series: Sequence[Series]) -> Findings:
    for links in [[one] for one in series] if rule.each == "link" else [series]:
        if failure := _unusable(rule, links) or _EXPECTATIONS[rule.expect](rule, links):
            yield failure


def never_supported(series: Sequence[Series]) -> str | None:
    """Detects a metric with no real reading, because every sample is 0 or the driver's "not supported" value.

    Returns the value that was found, such as "65,535", for a message. Returns None if there is a real reading. It also
    returns None if all samples are 0 and that is normal on an idle GPU, as it is for the load.
    """
    if not all((one.unsupported | (one.values == 0)).all() for one in series):
        return None
    values = np.concatenate([one.values for one in series])
    resting = not values.any() and series[0].metric in BY_NAME and BY_NAME[series[0].metric].may_be_idle
    return None if resting else number(values[np.abs(values).argmax()])


def summary(rule: Expectation, series: Sequence[Series]) -> str:
    """Returns the message of a passing check, which says what it found."""
    series = [one for one in series if len(one.readings)]
    names, unit = listed(dict.fromkeys(title(one.metric) for one in series)), series[0].unit
    gpus = {one.gpu for one in series}
    where = "" if gpus == {None} else f" on {counted(len(gpus), 'GPU')}"
    if rule.expect == "present":
        return f"Found at least {counted(min(len(one.values) for one in series), 'sample')} of {names}{where}"
    if rule.expect == "never-decreases":
        return f"Found {len(series)} series of {names}{where}, and none decreases"
    if rule.expect == "grows":
        totals = [sum(one.growth for one in series if one.gpu == gpu) for gpu in gpus]
        return f"{names} grew by {_span(min(totals), max(totals), unit)}{where}"
    low, high = min(map(_lowest, series)), max(map(_highest, series))
    return f"{names} read {_span(low, high, unit)}{where}"


def _lowest(series: Series) -> float:
    return series.extremes[0] if series.all_readings else float(series.readings.min())


def _highest(series: Series) -> float:
    return series.extremes[1] if series.all_readings else float(series.readings.max())


def _span(low: float, high: float, unit: str) -> str:
    (low, _), (high, unit) = in_common_unit(low, unit), in_common_unit(high, unit)
    return number(low, unit) if low == high else f"{number(low)} to {number(high, unit)}"


def _reading(value: float, unit: str) -> str:
    return number(*in_common_unit(value, unit))


def out_of_range_message(name: str, series: Series, bad: Mask, bounds: Bounds) -> str:
    """Returns a message about the reading that is furthest outside the bounds.

    The message gives that reading's time relative to the first sample.
    """
    row = int(np.where(bad, bounds.excess(series.values), -np.inf).argmax())
    found = f"{_reading(series.values[row], series.unit)} {moment(int(series.times[row] - series.times[0]))}"
    ends = (None if end is None else in_common_unit(end, series.unit)[0] for end in (bounds.min, bounds.max))
    return f"Expected {name} to read {Bounds(*ends)}, found {found}. It is out of range {_in_samples(series, bad)}"


def _name(series: Series) -> str:
    return title(series.metric) + ("" if series.link is None else f" on link {series.link}")


def _at(series: Series, bad: Mask, reason: Reason, message: str, invariant: str) -> Finding:
    first, last = series.times[bad][[0, -1]].tolist()
    return failed(reason, message, invariant, link=series.link, window=(first, last))


def _in_samples(series: Series, bad: Mask) -> str:
    return f"in {np.count_nonzero(bad):,} of {counted(len(bad), 'sample')}"


def _unusable(rule: Expectation, series: Sequence[Series]) -> Finding | None:
    needed = max(rule.min_samples, 2 if rule.expect in ("grows", "rises") else 1)
    for one in series:
        if one.all_readings and len(one.values) >= needed:
            continue
        if one.unsupported.any():
            value = number(one.values[one.unsupported][0])
            message = (
                f'Expected real readings of {_name(one)}, found {value}, which means "not supported", '
                f"{_in_samples(one, one.unsupported)}"
            )
            return _at(one, one.unsupported, Reason.SENTINEL, message, "supported")
        if (blank := ~np.isfinite(one.values)).any():
            reason = Reason.OUT_OF_RANGE if rule.expect == "between" else Reason.SENTINEL
            message = f"Expected {_name(one)} to be a number, but it is NULL, NaN or infinite {_in_samples(one, blank)}"
            return _at(one, blank, reason, message, "finite")
        message = f"Expected at least {counted(needed, 'sample')} of {_name(one)}, found {len(one.values):,}"
        return failed(Reason.NO_SAMPLES, message, "enough-samples", link=one.link)
    return None


def _between(rule: Expectation, series: Sequence[Series]) -> Finding | None:
    low, high = -np.inf if rule.min is None else rule.min, np.inf if rule.max is None else rule.max
    for one in series:
        if one.extremes[0] < low or one.extremes[1] > high:
            bad = (one.values < low) | (one.values > high)
            message = out_of_range_message(_name(one), one, bad, Bounds(rule.min, rule.max))
            return _at(one, bad, Reason.OUT_OF_RANGE, message, "between")
        if rule.max_rate and one.extreme_steps[1] > rule.max_rate * STALE_SECONDS:
            rates = np.diff(one.values) / np.maximum(np.diff(one.times) / 1e9, STALE_SECONDS)
            if (bad := rates > rule.max_rate).any():
                limit, jump = number(rule.max_rate, one.unit), number(np.diff(one.values)[bad].max(), one.unit)
                message = (
                    f"Expected {_name(one)} to grow by at most {limit} a second, "
                    f"but it jumps by {jump} between two samples"
                )
                return _at(one, _both_ends(bad), Reason.OUT_OF_RANGE, message, "growth-rate")
    return None


def _never_decreases(rule: Expectation, series: Sequence[Series]) -> Finding | None:
    for one in series:
        if one.extreme_steps[0] < 0:
            falls, at = np.diff(one.values) < 0, int(np.diff(one.values).argmin())
            when = moment(int(one.times[at + 1] - one.times[0]))
            message = (
                f"Expected {_name(one)} never to decrease, "
                f"but it fell from {number(one.values[at])} to {number(one.values[at + 1], one.unit)} {when}"
            )
            hint = (
                "a GPU reset can cause this, "
                "and so can a link that goes down and changes the numbers of the other links"
            )
            return replace(_at(one, _both_ends(falls), Reason.DECREASING, message, "never-decreases"), hint=hint)
    return None


def _both_ends(steps: Mask) -> Mask:
    ends: Mask = np.append(steps, False) | np.append(False, steps)
    return ends


def _grows(rule: Expectation, series: Sequence[Series]) -> Finding | None:
    """Checks that the sum of the series grows. A single flat link is normal if the GPU's other links carry traffic."""
    if fall := _never_decreases(rule, series):
        return fall
    first, growth = series[0], sum(one.growth for one in series)
    if growth > 0 and growth >= (rule.min or 0):
        return None
    name = _name(first) if len(series) == 1 else title(first.metric)
    if growth:
        message = (
            f"Expected {name} to grow by at least {number(rule.min or 0, first.unit)}, "
            f"but it grew by {number(growth, first.unit)}"
        )
    elif {one.values[0] for one in series} - {0} == {2**16 - 1}:
        message = f'Expected real readings of {name}, found 65,535, which means "not supported", in every sample'
        return failed(Reason.SENTINEL, message, "supported")
    else:
        links = f" on all {len(series)} links" if len(series) > 1 else ""
        level = number(sum(one.values[0] for one in series), first.unit) + (" in total" if links else "")
        message = (
            f"Expected {name} to grow, but it stayed flat{links}, at {level}, "
            f"over {counted(len(first.values), 'sample')}"
        )
    link = first.link if len(series) == 1 else None
    return failed(Reason.FLAT, message, "grows", link=link, window=(int(first.times[0]), int(first.times[-1])))


def _reaches(rule: Expectation, series: Sequence[Series]) -> Finding | None:
    best = max(series, key=lambda one: one.values.max())
    if (peak := best.values.max()) >= (rule.min or 0):
        return None
    message = (
        f"Expected {_name(best)} to reach {_reading(rule.min or 0, best.unit)}, "
        f"but it peaks at {_reading(peak, best.unit)}"
    )
    return _at(best, ~best.unsupported, Reason.OUT_OF_RANGE if np.ptp(best.values) else Reason.FLAT, message, "reaches")


def _rises(rule: Expectation, series: Sequence[Series]) -> Finding | None:
    best = max(series, key=lambda one: np.ptp(one.values))
    if np.ptp(best.values) >= (rule.min or 0):
        return None
    found = _span(best.values.min(), best.values.max(), best.unit)
    message = (
        f"Expected {_name(best)} to vary by at least {_reading(rule.min or 0, best.unit)}, but it stays within {found}"
    )
    return _at(best, ~best.unsupported, Reason.FLAT, message, "rises")


_EXPECTATIONS: dict[str, Callable[[Expectation, Sequence[Series]], Finding | None]] = {
    "present": lambda rule, series: None,
    "between": _between,
    "never-decreases": _never_decreases,
    "grows": _grows,
    "reaches": _reaches,
    "rises": _rises,
}
