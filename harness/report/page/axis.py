"""Maps values to coordinates along a plot's axis, and chooses the axis's ticks."""

import math
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Floats = NDArray[Any]

LARGEST = 1e300
"""Plotted values are clipped to this magnitude, so that their sums and differences do not overflow."""


class Axis(Struct, frozen=True):
    low: float
    high: float
    start: int
    end: int

    def place(self, values: Floats) -> Floats:
        return np.round(self.start + (values - self.low) / (self.high - self.low) * (self.end - self.start), 1)

    def ticks(self, most: int) -> list[tuple[float, float]]:
        """Returns about `most` ticks at round values, each as its coordinate and its value."""
        rough = max((self.high - self.low) / most, 1 / LARGEST)
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(factor * power for factor in (1, 2, 2.5, 5, 10, 20) if factor * power >= rough)
        values = np.arange(math.ceil(self.low / step), math.floor(self.high / step) + 1) * step
        return list(zip(self.place(values).tolist(), values.tolist(), strict=True))


def compact(value: float) -> str:
    """Formats a number with three significant digits and a suffix, such as `15.7M`."""
    for suffix, scale in (("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if 0.9995 * scale <= abs(value) < 0.9995e15:
            return f"{value / scale:.3g}{suffix}"
    return f"{value + 0.0:.3g}"
