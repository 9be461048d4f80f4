"""Detects step changes in a series of values. A step is a lasting shift that is larger than the series' noise."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from math import sqrt
from statistics import median

from msgspec import Struct

MIN_VALUES_BEFORE = 5
MIN_VALUES_AFTER = 2
MIN_STEP_FRACTION = 0.05
"""The smallest step that is ever reported, as a fraction of the earlier level."""
NOISE_FACTOR = 6
"""A step counts only if it is this many times larger than the series' noise.

The noise is the median difference between consecutive values. The median is used because a step or an outlier hardly
changes it.
"""


class Step(Struct, frozen=True):
    last_before: int
    """The index of the last value at the old level."""
    first_after: int
    """The index of the first value at the new level. An outlier may lie between it and `last_before`."""
    before: float
    after: float


def last_step(values: Sequence[float]) -> Step | None:
    """Returns the step change that led to the series' final level, or None if there is none."""
    if len(values) < MIN_VALUES_BEFORE + MIN_VALUES_AFTER:
        return None
    noise = NOISE_FACTOR * median([abs(one - other) for one, other in pairwise(values)])
    smooth = _without_outliers(values)
    found, start = None, 0
    while len(values) - start >= MIN_VALUES_BEFORE + MIN_VALUES_AFTER and _could_hold_a_step(smooth[start:], noise):
        split = start + _best_split(smooth[start:])
        found = _step(values, start, split, noise) or found
        start = split
    return found


def _without_outliers(values: Sequence[float]) -> list[float]:
    """Smooths the series by replacing each value with the median of itself and its two neighbours."""
    medians = [sorted(three)[1] for three in zip(values, values[1:], values[2:], strict=False)]
    return [medians[0], *medians, medians[-1]]


def _could_hold_a_step(values: Sequence[float], noise: float) -> bool:
    return max(values) - min(values) > max(noise, MIN_STEP_FRACTION * min(map(abs, values)))


def _best_split(values: Sequence[float]) -> int:
    """Returns the index that splits the series into two constant levels with the least squared error."""
    sums, count = [0, *accumulate(values)], len(values)

    def contrast(split: int) -> float:
        rest = count - split
        return abs(sums[split] / split - (sums[-1] - sums[split]) / rest) * sqrt(split * rest)

    return max(range(MIN_VALUES_BEFORE, count - MIN_VALUES_AFTER + 1), key=contrast)


def _step(values: Sequence[float], start: int, split: int, noise: float) -> Step | None:
    earlier, latest = sorted(values[start:split]), values[-MIN_VALUES_AFTER:]
    before, after = median(earlier), median(values[split:])
    margin = max(noise, MIN_STEP_FRACTION * abs(before))
    if abs(after - before) <= margin:
        return None
    # Some measurements alternate between two levels, so the latest values must be at a level that was rare before.
    halfway, tenth = (before + after) / 2, len(earlier) // 10
    if after > before:
        lasts = min(latest) > max(halfway, earlier[-1 - tenth])
    else:
        lasts = max(latest) < min(halfway, earlier[tenth])
    last_before = split - 1 if abs(values[split - 1] - before) <= margin else split - 2
    first_after = split if abs(values[split] - after) <= margin else split + 1
    return Step(last_before, first_after, before, after) if lasts else None
