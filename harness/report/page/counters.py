"""Chooses the curves for a plot that shows a fault in a sampled metric."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec import Struct

from harness.profiler.metrics import BY_NAME, in_common_unit, title
from harness.profiler.recording import Recording, Series
from harness.report.page import plot
from harness.report.page.axis import LARGEST, Floats
from harness.report.page.plot import LEFT, POINTS_PER_PLOT, RIGHT, TOP, Label, Line, Plot
from harness.result import Finding, Reason

Role = Literal["healthy", "bad", "reference"]

MAX_LINES_PER_ROLE = 8


class Curve(Struct, frozen=True):
    label: str
    role: Role
    times: Floats
    values: Floats
    unsupported: Floats
    """The timestamps of the samples that are "not supported" or not finite."""


def counter_plot(
    findings: Sequence[Finding], faulty_gpus: set[int | None], recording: Recording, file: str, other: Recording | None
) -> Plot | None:
    """Plots the metric that the findings are about, on the faulty GPUs and, for comparison, on healthy GPUs.

    `other` is another output file of the same process, such as the database if `recording` is the trace. Its curve is
    added if the finding reports a mismatch.
    """
    first = findings[0]
    metric = first.metric or ""
    having = {series.gpu for series in recording.metric(metric)}
    places = [(finding.gpu, finding.link if finding.gpu in having else None) for finding in findings]
    places = list(dict.fromkeys(places))[:MAX_LINES_PER_ROLE]
    usual_link = places[0][1]
    others = sorted(gpu for gpu in having - faulty_gpus if gpu is not None)
    curves = [_curve(recording, metric, gpu, usual_link, "healthy") for gpu in others[:MAX_LINES_PER_ROLE]]
    curves += (_curve(recording, metric, gpu, link, "bad", usual_link) for gpu, link in places)
    if other and first.reason == Reason.MISMATCH:
        curves.append(_curve(other, metric, *places[0], "reference"))
    drawn = [curve for curve in curves if len(curve.times) or len(curve.unsupported)]
    if not drawn:
        return None

    windows = sorted({finding.window for finding in findings if finding.window})
    times = [
        *(curve.times for curve in drawn),
        *(curve.unsupported for curve in drawn),
        np.array(windows, float).ravel(),
    ]
    start, end = plot.extent(times)
    x = plot.x_axis(0, (end - start) / 1e9 or 1)
    y = plot.y_axis([curve.values for curve in drawn])
    series = recording.metric(metric) or (other.metric(metric) if other else [])
    one, unit = in_common_unit(1, series[0].unit)
    unit, scale = larger_unit(max(y.high, -y.low)) if unit == "KB" else (unit, 1 / one)

    def across(times: Floats) -> Floats:
        return x.place((times - start) / 1e9)

    columns = min(RIGHT - LEFT, POINTS_PER_PLOT // (2 * len(drawn)))
    lines = [
        Line(
            curve.label,
            curve.role,
            plot.path(across(curve.times), y.place(curve.values), columns, show_pauses=True),
            np.unique(across(curve.unsupported) // 8 * 8 + 4).astype(int).tolist() if curve.role == "bad" else [],
        )
        for curve in drawn
    ]
    # A running total's label goes at its final value, and any other metric's at its median.
    levels = (curve.values[-1:] if _accumulates(metric) else curve.values for curve in drawn)
    heights = (float(np.median(y.place(level))) if len(level) else TOP for level in levels)
    ends = [(height, curve.label, curve.role) for height, curve in zip(heights, drawn, strict=True)]
    seconds = (np.array(windows, float) - start) / 1e9
    return Plot(
        _caption(series, usual_link, unit)
        + (f", in {file}" if any(curve.role == "reference" for curve in drawn) else ""),
        lines,
        _labels(ends),
        [(at, f"{value:g} s") for at, value in x.ticks(5)],
        plot.y_ticks(y, scale),
        file=file,
        intervals=_joined([(min(left, RIGHT - 4), max(right, left + 4)) for left, right in x.place(seconds).tolist()]),
        interval_label=" to ".join(dict.fromkeys(f"{edge:.2f} s" for edge in plot.extent([seconds])))
        if windows
        else "",
        absent=[one.label for one in curves if one.role == "bad" and not len(one.times) + len(one.unsupported)],
    )


def larger_unit(kilobytes: float) -> tuple[str, int]:
    """Returns a suitable unit for an amount of kilobytes, and the number of KB in that unit."""
    units = (("TB", 2**30), ("GB", 2**20), ("MB", 2**10))
    return next(((unit, scale) for unit, scale in units if kilobytes >= scale * 999.5 / 1024), ("KB", 1))


def _curve(
    recording: Recording, metric: str, gpu: int | None, link: int | None, role: Role, usual_link: int | None = None
) -> Curve:
    """Returns the curve of one link, or of all of a GPU's links combined.

    A running total is plotted relative to its first sample, because its growth is tiny compared with its absolute
    value.
    """
    series = [one for one in recording.metric(metric) if one.gpu == gpu and link in (None, one.link)]
    usable = [np.isfinite(one.values) & ~one.unsupported for one in series]
    readings = [
        (one.times[rows].astype(float), one.values[rows].clip(-LARGEST, LARGEST))
        for one, rows in zip(series, usable, strict=True)
        if rows.any()
    ]
    if len(readings) == 1:
        [(times, values)] = readings
        values = values - values[0] if _accumulates(metric) else values
    else:
        times = np.unique(np.concatenate([np.empty(0), *(own for own, _ in readings)]))
        held = [values[(np.searchsorted(own, times, "right") - 1).clip(0)] for own, values in readings] or [times]
        values = np.sum([one - one[:1] for one in held], axis=0) if _accumulates(metric) else np.max(held, axis=0)
    unsupported = np.concatenate([np.empty(0), *(one.times[~rows] for one, rows in zip(series, usable, strict=True))])
    label = "reading" if gpu is None else f"GPU {gpu}"
    if role == "reference":
        label = "in trace" if recording.format == "perfetto" else "in database"
    elif role == "bad" and link not in (None, usual_link):
        label += f", link {link}"
    return Curve(label, role, times, values, unsupported)


def _accumulates(metric: str) -> bool:
    return metric in BY_NAME and BY_NAME[metric].accumulates


def _caption(series: Sequence[Series], link: int | None, unit: str) -> str:
    metric = series[0].metric
    words = [title(metric) + ("" if link is None else f" on link {link}")]
    if link is None and len({one.link for one in series}) > 1:
        words.append("all links together" if _accumulates(metric) else "the highest value of each GPU")
    if _accumulates(metric):
        words.append(f"{unit or 'growth'} since the first sample")
    elif unit:
        words.append(f"in {unit}")
    return ", ".join(words)


def _joined(intervals: list[tuple[float, float]]) -> list[tuple[float, float]]:
    joined: list[tuple[float, float]] = []
    for left, right in intervals:
        if joined and left <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(right, joined[-1][1])
        else:
            joined.append((left, right))
    return joined


def _labels(ends: list[tuple[float, str, Role]]) -> list[Label]:
    """Returns the labels for the ends of a plot's lines. Lines that end at the same height share a label."""
    groups: list[tuple[float, list[str], Role]] = []
    for height, label, role in sorted(ends):
        near = (names for at, names, own in groups if own == role and plot.overlap(height, at))
        if (names := next(near, None)) and all(name.removeprefix("GPU ").isdigit() for name in (label, *names)):
            names.append(label)
        else:
            groups.append((height, [label], role))
    return plot.spread([Label(height, _together(names, role), role) for height, names, role in groups])


def _together(names: list[str], role: Role) -> str:
    if len(names) == 1:
        return names[0]
    numbers = sorted(int(name.removeprefix("GPU ")) for name in names)
    return (
        f"GPU {', '.join(map(str, numbers))}"
        if len(names) <= 3
        else f"{len(names)} {'GPUs' if role == 'bad' else 'others'}"
    )
