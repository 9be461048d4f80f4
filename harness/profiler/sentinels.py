"""Tells "not supported" from a reading. Drivers say it with all ones, in the width of the field."""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from harness.profiler.metrics import BY_NAME

# A profiler may convert the unit before it looks at the value.
_SCALES = (1, 1e-3, 1e-6, 1 / 1024, 1 / 1024**2, 1e3, 1024)
_ALL_ONES = [(bits, (2.0**bits - 1) * scale) for bits, scale in product((16, 32, 64), _SCALES)]


def sentinels(metric: str, values: NDArray[np.float64], low: float, high: float) -> NDArray[np.bool_]:
    """`low` and `high` are the extremes of the values."""
    known = BY_NAME.get(metric)
    if not known:
        return (np.abs(values) >= 2.0**63) & np.isfinite(values)
    found = np.zeros(len(values), bool)
    if low < 0 or high >= 2.0**63:
        found |= (np.abs(values) == 2.0**63) | ((values == -1) & (metric != "gpu.temperature"))
    for bits, all_ones in _ALL_ONES:
        if low * 0.99 <= all_ones <= high * 1.01 and (same := np.abs(values - all_ones) <= all_ones * 1e-12).any():
            found |= same & (bits >= known.bits or _stands_out(values, same, known.accumulates, bits))
    return found


def _stands_out(values: NDArray[np.float64], same: NDArray[np.bool_], accumulates: bool, bits: int) -> bool:
    """Whether a narrower field's all-ones, which is a legal value in this one, does not fit the other readings."""
    if not accumulates:
        return bool(same.all())
    first, last = np.flatnonzero(same)[[0, -1]]
    before, after, value = values[:first], values[last + 1 :], values[first]
    in_order = same[first:last].all() and (before < value).all() and (after > value).all()
    # A link may well rest at 64 MB after a boot. That one rests at exactly 4 TB is past belief.
    return not (in_order and (len(after) or bits == 16))
