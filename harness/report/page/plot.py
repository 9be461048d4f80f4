"""Computes the SVG coordinates of the plots in the HTML reports of runs and of the history."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from harness.report.page.axis import Axis, Floats, compact

WIDTH, HEIGHT = 540, 232
LEFT, RIGHT, TOP, BOTTOM = 52, 424, 36, 206
POINTS_PER_PLOT = 2400

_LABEL_HEIGHT = 13
_MIN_GAP_PERIODS = 8


class Line(Struct, frozen=True):
    title: str
    role: str
    """The line's CSS class."""
    path: str
    crosses: Sequence[int] = ()


class Label(Struct, frozen=True):
    height: float
    text: str
    role: str
    points_to: tuple[float, float] | None = None


class Mark(Struct, frozen=True):
    """A vertical line, such as a change of version."""

    at: float
    title: str
    label: str
    row: int | None
    """The text row above the plot in which the label is drawn. It is None if no row has room for the label."""


class Plot(Struct, frozen=True):
    caption: str
    lines: Sequence[Line]
    """The plot's lines. The last is drawn on top."""
    labels: Sequence[Label]
    x_ticks: Sequence[tuple[float, str]]
    y_ticks: Sequence[tuple[float, str]]
    marks: Sequence[Mark] = ()
    file: str = ""
    intervals: Sequence[tuple[float, float]] = ()
    interval_label: str = ""
    absent: Sequence[str] = ()
    """The labels of the faulty series that have no samples to draw."""


def x_axis(low: float, high: float) -> Axis:
    return Axis(low, high, LEFT, RIGHT)


def y_axis(curves: Sequence[Floats]) -> Axis:
    """Returns a y axis that covers the curves. It includes zero, so that a small change looks small."""
    low, high = extent([np.zeros(1), *curves])
    return Axis(low, high if high > low else 1, BOTTOM - 8, TOP + 8)


def y_ticks(y: Axis, scale: float = 1) -> list[tuple[float, str]]:
    return [(at, compact(value)) for at, value in replace(y, low=y.low / scale, high=y.high / scale).ticks(5)]


def extent(arrays: Sequence[Floats]) -> tuple[float, float]:
    filled = [array for array in arrays if len(array)]
    return min(float(array.min()) for array in filled), max(float(array.max()) for array in filled)


def thinned(x: Floats, y: Floats, columns: int) -> NDArray[np.intp]:
    """Returns the indices of the points to draw: the lowest and highest in each pixel column, and both ends."""
    column = ((x - LEFT) * columns / (RIGHT - LEFT)).astype(int)
    starts = np.flatnonzero(np.diff(column, prepend=column[0] - 1))
    parts = zip(starts, np.split(y, starts[1:]), strict=True)
    return np.unique([0, len(x) - 1, *(at + row for at, part in parts for row in (part.argmin(), part.argmax()))])


def path(x: Floats, y: Floats, columns: int, *, show_pauses: bool = False) -> str:
    """Returns the SVG path of a curve.

    With `show_pauses`, the line is broken where sampling paused. An isolated sample is drawn as a dot.
    """
    if not len(x):
        return ""
    steps = np.diff(x)
    longest = max(_MIN_GAP_PERIODS * float(np.median(steps)), 4) if show_pauses and len(steps) else np.inf
    pauses = np.flatnonzero(steps > longest)
    rows = np.union1d(thinned(x, y, columns), [*pauses, *pauses + 1]).astype(int)
    lifted = {0, *(pauses + 1).tolist()}
    return "".join(f"M{x[row]:.0f} {y[row]:.0f}h0" if row in lifted else f"L{x[row]:.0f} {y[row]:.0f}" for row in rows)


def overlap(height: float, other: float) -> bool:
    return abs(height - other) < _LABEL_HEIGHT


def spread(labels: Sequence[Label]) -> list[Label]:
    """Moves labels apart vertically until none overlaps, and returns them from top to bottom."""
    labels = sorted(labels, key=lambda label: label.height)
    heights = list(accumulate((one.height for one in labels), lambda above, own: max(own, above + _LABEL_HEIGHT)))
    return [
        replace(label, height=round(min(height, BOTTOM - below * _LABEL_HEIGHT), 1))
        for label, height, below in zip(labels, heights, reversed(range(len(labels))), strict=True)
    ]
