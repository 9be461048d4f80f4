"""Whether two runs' durations of a kernel or a copy differ by more than chance. All kernels are tested at once."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.profiler.details import Ints, Mask

Floats = NDArray[np.float64]

_LAUNCH_JITTER_NS = 10_000
PLAIN_FACTOR = 2
"""A median that changes this many times over is no noise, however few the launches."""
_STALLS_BY_CHANCE = 2
_STATISTICS = ("mean", "geometric mean", "median")


class Shift(NamedTuple):
    statistic: str
    old: float
    new: float
    beyond_noise: bool
    mean_factor: float
    """The new mean over the old one, be it noise or not."""


class _Groups:
    """The values of several groups, end to end. No group is empty. Each method gives a number for each group."""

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
    """Returns the nanoseconds by which the mean of so many kernels or copies may differ between healthy runs.

    It serves where only a mean is known. It matters for work that is both short and rare.
    """
    return _LAUNCH_JITTER_NS / math.sqrt(launches)


def shifts(olds: Sequence[Ints], news: Sequence[Ints], *, simulated: bool = False) -> list[Shift]:
    """For each pair of arrays, the first statistic whose change is beyond the noise, or else the mean.

    The mean shows a few launches that became very slow. The geometric mean shows that all became a little slower,
    even where their lengths differ widely.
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
    median_moved = medians.max(axis=0) >= PLAIN_FACTOR * medians.min(axis=0)
    if simulated:  # the CPU does the work, so a busy machine slows all but the luckiest launches
        shortest = np.where(after[median] > before[median], new.least() / old.least(), old.least() / new.least())
        chosen, beyond_noise = np.full(len(olds), median), median_moved & (shortest >= PLAIN_FACTOR)
    else:
        moved = np.array([_differ(old, new) | _has_stalls(old, new), _differ(old_logs, new_logs), median_moved])
        chosen, beyond_noise = moved.argmax(axis=0), moved.any(axis=0)
    mean_factors = (new.mean + 1) / (old.mean + 1)
    columns = np.array(_STATISTICS)[chosen], before[chosen, pairs], after[chosen, pairs], beyond_noise, mean_factors
    return list(map(Shift, *(column.tolist() for column in columns)))


def _differ(old: _Groups, new: _Groups) -> Mask:
    """A t-test. Where the counts are equal, each launch is paired with the one in its place."""
    variance = old.variance_of_mean() + new.variance_of_mean()
    paired = old.counts == new.counts
    changes = new.values[paired.repeat(new.counts)] - old.values[paired.repeat(old.counts)]
    variance[paired] = _Groups(changes, old.counts[paired]).variance_of_mean()
    # Few launches tell little of their own scatter, so they need more standard errors.
    errors = 3 + 10 / np.minimum(old.counts, new.counts)
    differ: Mask = np.abs(new.mean - old.mean) > errors * np.sqrt(variance)
    return differ


def _has_stalls(old: _Groups, new: _Groups) -> Mask:
    """Several launches far longer than any of the other run's. Their own scatter hides them from the t-test."""
    in_new, in_old = new.count_above(PLAIN_FACTOR * old.most()), old.count_above(PLAIN_FACTOR * new.most())
    return np.where(new.mean >= old.mean, in_new, in_old) > _STALLS_BY_CHANCE
