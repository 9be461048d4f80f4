"""A plot of figures over time as coordinates, which the template turns into SVG."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import pairwise

import numpy as np
from msgspec import Struct

from harness.report.changes import version_changes
from harness.report.history import Run
from harness.report.page.axis import LARGEST, Axis, Floats, compact

WIDTH, HEIGHT = 540, 216
LEFT, RIGHT, TOP, BOTTOM = 44, 436, 36, 190
MOST_MARKS = 24

_COLUMNS = 100
_LABEL_HEIGHT = 13
_LETTER_WIDTH = 6
_LONGEST_LABEL = 14
_DAY = timedelta(days=1)


class Curve(Struct, frozen=True):
    host: str
    place: str
    role: str
    """`worse`, `better` or `steady`."""
    points: Sequence[tuple[Run, float]]


class Line(Struct, frozen=True):
    curve: Curve
    path: str
    end: tuple[float, float]
    label: str
    label_height: float


class Mark(Struct, frozen=True):
    """A change of version."""

    at: float
    title: str
    label: str
    row: int | None
    """None where its label has no room."""


class Plot(Struct, frozen=True):
    caption: str
    lines: list[Line]
    marks: list[Mark]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def plot(caption: str, curves: Sequence[Curve]) -> Plot:
    """A version's mark goes where it reached the first of the curves that had it."""
    days = [np.array([_day(run) for run, _ in curve.points]) for curve in curves]
    values = [np.array([value for _, value in curve.points]).clip(-LARGEST, LARGEST) for curve in curves]
    first, last = min(own[0] for own in days), max(own[-1] for own in days)
    low, high = min(0, *(own.min() for own in values)), max(0, *(own.max() for own in values))
    x = Axis(first, max(last, first + 1 / 1440), LEFT, RIGHT)
    y = Axis(low, high * 1.05 if high > low else 1, BOTTOM, TOP)
    places = [(x.place(when), y.place(value)) for when, value in zip(days, values, strict=True)]
    heights = _spread([up[-1] for _, up in places])
    lines = [
        Line(curve, _path(across, up), (across[-1], up[-1]), _cut(curve.host), height)
        for curve, (across, up), height in zip(curves, places, heights, strict=True)
    ]
    return Plot(caption, lines, _marks(curves, x), _dates(x), [(at, compact(value)) for at, value in y.ticks(5)])


def _day(run: Run) -> float:
    return (datetime.fromisoformat(run.time) - datetime.min) / _DAY


def _dates(x: Axis) -> list[tuple[float, str]]:
    """Midnights, or within a few days, the times of the two ends."""
    if x.high - x.low < 3:
        return [(at, f"{datetime.min + day * _DAY:%Y-%m-%d %H:%M}") for at, day in ((LEFT + 8, x.low), (RIGHT, x.high))]
    days = np.arange(np.ceil(x.low), x.high, np.ceil((x.high - x.low) / 4.5))
    return [(at, f"{datetime.min + day * _DAY:%Y-%m-%d}") for at, day in zip(x.place(days), days, strict=True)]


def _path(x: Floats, y: Floats) -> str:
    """Through the lowest and the highest point of each column, so that one bad night in years still shows."""
    starts = np.flatnonzero(np.diff((x - LEFT) * _COLUMNS // (RIGHT - LEFT), prepend=-1))
    rows = {0, len(x) - 1}
    for start, part in zip(starts, np.split(y, starts[1:]), strict=True):
        rows |= {int(start + part.argmin()), int(start + part.argmax())}
    return "M" + " ".join(f"{x[row]:.0f} {y[row]:.0f}" for row in sorted(rows))


def _marks(curves: Sequence[Curve], x: Axis) -> list[Mark]:
    arrivals: dict[tuple[str, str, str], Run] = {}
    for curve in curves:
        for (earlier, _), (later, _) in pairwise(curve.points):
            for change in version_changes(earlier, later):
                arrivals.setdefault(change, later)
    marks = []
    free_until = [float(WIDTH)] * 2  # in each row of labels, which fill from the newest
    for (name, old, new), run in sorted(arrivals.items(), key=lambda item: item[1].time, reverse=True)[:MOST_MARKS]:
        at, label = float(x.place(np.array(_day(run)))), f"{name} {_cut(new)}"
        half = len(label) * _LETTER_WIDTH / 2
        row = next((row for row, edge in enumerate(free_until) if at + half <= edge), None)
        if row is not None:
            free_until[row] = at - half - _LETTER_WIDTH
        marks.append(Mark(at, f"{name} {old} to {new}, {run.time[:16]}", label, row))
    return marks


def _spread(ends: Sequence[float]) -> list[float]:
    """Labels move apart until none covers another."""
    order = sorted(range(len(ends)), key=ends.__getitem__)
    heights = list(ends)
    for above, below in pairwise(order):
        heights[below] = max(heights[below], heights[above] + _LABEL_HEIGHT)
    for rank, line in enumerate(reversed(order)):
        heights[line] = round(min(heights[line], BOTTOM - rank * _LABEL_HEIGHT), 1)
    return heights


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_LABEL else f"{text[:8]}…{text[-5:]}"
