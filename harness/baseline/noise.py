"""Whether two runs' durations of one kernel or copy differ by more than chance."""

import math
from typing import NamedTuple

import numpy as np

from harness.profiler.details import Ints

_PLAIN_FACTOR = 2
"""A median that changes this many times over is no noise, however few the launches."""


class Shift(NamedTuple):
    statistic: str
    old: float
    new: float
    beyond_noise: bool


def shift(old: Ints, new: Ints) -> Shift:
    """The worst change that is beyond the noise, or else that of the mean.

    The mean shows a few launches that became very slow. The geometric mean shows that all became a little slower,
    even where their lengths differ widely.
    """
    before, after = np.maximum(old, 1.0), np.maximum(new, 1.0)
    logs = np.log(before), np.log(after)
    medians = float(np.median(before)), float(np.median(after))
    mean = Shift("mean", before.mean(), after.mean(), _differ(before, after))
    geometric = Shift("geometric mean", math.exp(logs[0].mean()), math.exp(logs[1].mean()), _differ(*logs))
    median = Shift("median", *medians, max(medians) >= _PLAIN_FACTOR * min(medians))
    sure = [one for one in (mean, geometric) if one.beyond_noise] or [one for one in (median,) if one.beyond_noise]
    return max(sure, key=lambda one: round(one.new / one.old, 3), default=mean)


def _differ(old: np.ndarray, new: np.ndarray) -> bool:
    """A t-test. Where the counts are equal, each launch is paired with the one in its place."""
    if len(old) == len(new):
        variance = _variance_of_mean(new - old)
    else:
        variance = _variance_of_mean(old) + _variance_of_mean(new)
    # Few launches tell little of their own scatter, so they need more standard errors.
    errors = 3 + 10 / min(len(old), len(new))
    return bool(abs(new.mean() - old.mean()) > errors * math.sqrt(variance))


def _variance_of_mean(values: np.ndarray) -> float:
    return float(values.var(ddof=1)) / len(values) if len(values) > 1 else 0
