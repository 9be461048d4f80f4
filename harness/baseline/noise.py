"""Whether two runs' durations of one kernel or copy differ by more than chance."""

import math
from typing import NamedTuple

import numpy as np

from harness.profiler.details import Ints

_PLAIN_FACTOR = 2
"""A median that changes this many times over is no noise, however few the launches."""
_STALLS_BY_CHANCE = 2


class Shift(NamedTuple):
    statistic: str
    old: float
    new: float
    beyond_noise: bool


def shift(old: Ints, new: Ints, *, simulated: bool = False) -> Shift:
    """The first statistic whose change is beyond the noise, or else the mean.

    The mean shows a few launches that became very slow. The geometric mean shows that all became a little slower,
    even where their lengths differ widely.
    """
    before, after = np.maximum(old, 1.0), np.maximum(new, 1.0)
    logs = np.log(before), np.log(after)
    medians = float(np.median(before)), float(np.median(after))
    mean = Shift("mean", before.mean(), after.mean(), _differ(before, after) or _has_stalls(before, after))
    geometric = Shift("geometric mean", math.exp(logs[0].mean()), math.exp(logs[1].mean()), _differ(*logs))
    median = Shift("median", *medians, max(medians) >= _PLAIN_FACTOR * min(medians))
    if simulated:  # the CPU does the work, so a busy machine slows all but the luckiest launches
        shortest = after.min() / before.min() if median.new > median.old else before.min() / after.min()
        return median._replace(beyond_noise=median.beyond_noise and bool(shortest >= _PLAIN_FACTOR))
    return next((one for one in (mean, geometric, median) if one.beyond_noise), mean)


def _differ(old: np.ndarray, new: np.ndarray) -> bool:
    """A t-test. Where the counts are equal, each launch is paired with the one in its place."""
    samples = [new - old] if len(old) == len(new) else [old, new]
    variance = sum(map(_variance_of_mean, samples))
    # Few launches tell little of their own scatter, so they need more standard errors.
    errors = 3 + 10 / min(len(old), len(new))
    return bool(abs(new.mean() - old.mean()) > errors * math.sqrt(variance))


def _has_stalls(old: np.ndarray, new: np.ndarray) -> bool:
    """Several launches far longer than any of the other run's. Their own scatter hides them from the t-test."""
    faster, slower = sorted((old, new), key=np.mean)
    return bool(np.count_nonzero(slower > _PLAIN_FACTOR * faster.max()) > _STALLS_BY_CHANCE)


def _variance_of_mean(values: np.ndarray) -> float:
    return float(values.var(ddof=1)) / len(values) if len(values) > 1 else 0
