"""Detects the "not supported" value among a metric's samples. Drivers signal it by setting all bits of the field."""

from bisect import bisect_left, bisect_right
from itertools import product

import numpy as np
from numpy.typing import NDArray

from harness.profiler.metrics import BY_NAME, XGMI_TOTALS

# A profiler may convert the all-ones value to another unit as if it were a reading, so scaled values count too.
_SCALES = (1, 1e-3, 1e-6, 1 / 1024, 1 / 1024**2, 1e3, 1024)
_ALL_ONES = [(bits, (2.0**bits - 1) * scale) for bits, scale in product((16, 32, 64), _SCALES)]
_SORTED = sorted(all_ones for _, all_ones in _ALL_ONES)


def may_have_sentinels(metric: str, low: float, high: float) -> bool:
    """Tests quickly whether a series with this minimum and maximum could contain a "not supported" value.

    It returns False for most series, which then need no full scan.
    """
    if low < 0 or high >= 2.0**63:
        return True
    return metric in BY_NAME and bisect_left(_SORTED, low * 0.99) < bisect_right(_SORTED, high * 1.01)


def sentinels(metric: str, values: NDArray[np.float64], low: float, high: float) -> NDArray[np.bool_]:
    """Returns a mask of the "not supported" values. `low` and `high` are the minimum and maximum of `values`."""
    known = BY_NAME.get(metric)
    if not known:
        return (np.abs(values) >= 2.0**63) & np.isfinite(values)
    found = np.zeros(len(values), bool)
    if low < 0 or high >= 2.0**63:
        found |= (np.abs(values) == 2.0**63) | ((values == -1) & (metric != "gpu.temperature"))
    # Unlike an XGMI link, the PCIe link of a working GPU is never idle, so its total must change.
    accumulates = known.accumulates and (metric in XGMI_TOTALS or low < high)
    lowest, highest = low * 0.99, high * 1.01
    for bits, all_ones in _ALL_ONES:
        if lowest <= all_ones <= highest and (same := np.abs(values - all_ones) <= all_ones * 1e-12).any():
            found |= same & (bits >= known.bits or _looks_like_sentinel(values, same, accumulates, bits))
    return found


def has_readings(values: NDArray[np.float64]) -> bool:
    """True if the values include a real reading, which shows that the counter works.

    Zeros do not count. Nor does a constant value with all bits set, such as 65,535, which may mean "not supported".
    """
    if not len(values := values[values != 0]):
        return False
    low, high = float(values.min()), float(values.max())
    return low != high or not any(abs(low - all_ones) <= all_ones * 1e-12 for _, all_ones in _ALL_ONES)


def _looks_like_sentinel(values: NDArray[np.float64], same: NDArray[np.bool_], accumulates: bool, bits: int) -> bool:
    """Decides whether a value such as 65,535 is the driver's "not supported" marker or a real reading.

    `same` marks the samples with that value. For a plain metric, it is the marker only if every sample has it. For a
    running total, it is usually real if the earlier samples are lower and the later samples are higher.
    """
    if not accumulates:
        return bool(same.all())
    first, last = np.flatnonzero(same)[[0, -1]]
    before, after, value = values[:first], values[last + 1 :], values[first]
    in_order = same[first:last].all() and (before < value).all() and (after > value).all()
    # An idle link's total may well be 64 MB (16 bits of KB) after a boot, but exactly 4 TB (32 bits) is implausible.
    return not (in_order and (len(after) or bits == 16))
