"""Tests whether the durations of kernels or copies differ between two runs by more than chance."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.profiler.details import Ints, Mask

Floats = NDArray[np.float64]

_LAUNCH_JITTER_NS = 10_000
SIGNIFICANT_FACTOR = 2
"""A median duration that grows or shrinks by this factor counts as a real change, even with very few launches."""
_STALLS_BY_CHANCE = 2
_STATISTICS = ("mean", "geometric mean", "median")


class Shift(NamedTuple):
    statistic: str
    old: float
    new: float
    beyond_noise: bool
    mean_factor: float
    """The ratio of the new mean duration to the old one, whether or not the change is within the noise."""


class _Groups:
    """Holds the values of several non-empty groups in one array. Each method returns one number per group."""

    def __init__(self, values: Floats, counts: Ints) -> None:
        self.values, self.counts, self.starts = values, counts, counts.cumsum() - counts
        self.mean: Floats = np.add.reduceat(values, self.starts) / counts

    def least(self) -> Floats:
        return np.minimum.reduceat(self.values, self.starts)

    def most(self) -> Floats:
        return np.maximum.reduceat(self.values, self.starts)

    def median(self) -> Floats:
        ordered = self.values.copy()
        for start, count in zip(self.starts.tolist(), self.counts.tolist(), strict=True):
            ordered[start : start + count].sort()
        lower, upper = ordered[self.starts + (self.counts - 1) // 2], ordered[self.starts + self.counts // 2]
        medians: Floats = (lower + upper) / 2
        return medians

    def count_above(self, limits: Floats) -> Ints:
        return np.add.reduceat(self.values > limits.repeat(self.counts), self.starts, dtype=np.int64)

    def variance_of_mean(self) -> Floats:
        squares = np.add.reduceat((self.values - self.mean.repeat(self.counts)) ** 2, self.starts)
        return squares / np.maximum(self.counts - 1, 1) / self.counts


def jitter(launches: int) -> float:
    """Returns how far a kernel's mean duration may differ between healthy runs, in nanoseconds, given its launch count.

    This estimate is used where only the mean is known. It matters for kernels and copies that are both short and rare.
    """
    return _LAUNCH_JITTER_NS / math.sqrt(launches)


def shifts(olds: Sequence[Ints], news: Sequence[Ints], *, simulated: bool = False) -> list[Shift]:
    """Compares the old and the new durations of each kernel or copy, and returns one `Shift` for each.

    Three statistics are tested in turn: the mean, the geometric mean and the median. The `Shift` reports the first one
    that changed by more than noise. If none did, it reports the mean. In simulated runs, only the median is used.

    The mean reveals that a few launches became very slow. The geometric mean reveals that all launches became a little
    slower, even if their durations vary widely.
    """
    if not olds:
        return []
    old, new = (_Groups(np.maximum(np.concatenate(side), 1.0), np.array([*map(len, side)])) for side in (olds, news))
    old_logs, new_logs = (_Groups(np.log(side.values), side.counts) for side in (old, new))
    before, after = (
        np.array([side.mean, np.exp(logs.mean), side.median()]) for side, logs in ((old, old_logs), (new, new_logs))
    )
    median, pairs = _STATISTICS.index("median"), np.arange(len(olds))
    medians = np.array([before[median], after[median]])
    median_moved = medians.max(axis=0) >= SIGNIFICANT_FACTOR * medians.min(axis=0)
    if simulated:  # simulated kernels run on the CPU, so a busy machine slows nearly every launch
        shortest = np.where(after[median] > before[median], new.least() / old.least(), old.least() / new.least())
        chosen, beyond_noise = np.full(len(olds), median), median_moved & (shortest >= SIGNIFICANT_FACTOR)
    else:
        moved = np.array([_differ(old, new) | _has_stalls(old, new), _differ(old_logs, new_logs), median_moved])
        chosen, beyond_noise = moved.argmax(axis=0), moved.any(axis=0)
    mean_factors = (new.mean + 1) / (old.mean + 1)
    columns = np.array(_STATISTICS)[chosen], before[chosen, pairs], after[chosen, pairs], beyond_noise, mean_factors
    return list(map(Shift, *(column.tolist() for column in columns)))


def _differ(old: _Groups, new: _Groups) -> Mask:
    """Returns whether each group's mean changed, by a t-test.

    Groups of equal size use a paired test, in launch order.
    """
    variance = old.variance_of_mean() + new.variance_of_mean()
    paired = old.counts == new.counts
    changes = new.values[paired.repeat(new.counts)] - old.values[paired.repeat(old.counts)]
    variance[paired] = _Groups(changes, old.counts[paired]).variance_of_mean()
    # A few launches give a poor estimate of the variance, so the threshold is higher for them.
    errors = 3 + 10 / np.minimum(old.counts, new.counts)
    differ: Mask = np.abs(new.mean - old.mean) > errors * np.sqrt(variance)
    return differ


def _has_stalls(old: _Groups, new: _Groups) -> Mask:
    """Returns a mask of the kernels or copies that stalled several times in the slower of the two runs.

    A stall is a launch that takes over twice as long as the longest launch in the other run. The t-test misses stalls,
    because they inflate the variance.
    """
    in_new, in_old = new.count_above(SIGNIFICANT_FACTOR * old.most()), old.count_above(SIGNIFICANT_FACTOR * new.most())
    return np.where(new.mean >= old.mean, in_new, in_old) > _STALLS_BY_CHANCE
