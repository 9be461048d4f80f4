"""Renders the HTML report of a history, with limits that keep it small for any number of hosts."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from itertools import pairwise

import numpy as np
from msgspec import Struct

from harness import measures
from harness.report.changes import CHANGE_HEADS, WINDOW, Benchmark, Change, Move, version_changes
from harness.report.digest import Part, digest
from harness.report.history import History, Run
from harness.report.page import plot, templates
from harness.report.page.axis import LARGEST, Axis
from harness.report.page.plot import LEFT, RIGHT, WIDTH, Label, Line, Mark, Plot
from harness.result import Measured
from harness.text import counted

MAX_CARDS = 4
MAX_PLOTS = 30
MAX_LINES = 8
MAX_ROWS = 200
MAX_MARKS = 24

_CARD_LINES_PER_ROLE = 4
_COLUMNS = 100
_LETTER_WIDTH = 6
_MAX_LABEL_LENGTH = 14
_DAY = timedelta(days=1)

Kind = tuple[str, str, measures.Key]
"""The key of one plot: the rule set, the launch mode, and the measurement without its GPU, link or rank."""


class _Source(Struct, frozen=True):
    """The measurement that is drawn as one host's line in a plot, such as the bandwidth of the host's slowest link."""

    benchmark: Benchmark
    measurement_id: int
    latest: Measured
    role: str


class _Curve(Struct, frozen=True):
    host: str
    place: str
    role: str
    """How the measurement changed: `worse`, `better` or `steady`."""
    points: Sequence[tuple[Run, float]]


class _Section(Struct, frozen=True):
    part: Part
    cards: list[tuple[Change, Plot]]
    plots: list[Plot]
    plots_left_out: int


def as_html(history: History, hosts: Collection[str] = ()) -> str:
    found = digest(history, hosts)
    return (
        templates.environment()
        .get_template("history.html")
        .render(
            totals=found.totals,
            lead=_headline(found.parts[0]) if found.parts else "The history holds no run",
            sections=[_section(history, part) for part in found.parts],
            hosts=hosts,
            title=measures.title,
            counted=counted,
            CHANGE_HEADS=CHANGE_HEADS,
            MAX_ROWS=MAX_ROWS,
        )
    )


def _headline(part: Part) -> str:
    """Returns the report's headline."""
    clauses = []
    if hosts := list({host for change in part.changes if change.largest.worse for host in change.hosts}):
        clauses.append(f"measurements got worse on {counted(len(hosts), 'host') if hosts[1:] else hosts[0]}")
    for table, verb in ((part.failing, "fail"), (part.warning, "warn")):
        if count := len({tuple(row[:2]) for row in table.rows}):
            clauses.append(f"{counted(count, 'check')} {verb}{'s' if count == 1 else ''}")
    sentence = "; ".join(clauses) or "no check fails or warns, and no measurement got worse"
    return f"Simulated: {sentence}" if part.simulated else sentence[0].upper() + sentence[1:]


def _section(history: History, part: Part) -> _Section:
    kinds = _sources(part)
    cards = [(change, _card(history, change, kinds[_kind(change.largest)])) for change in part.changes[:MAX_CARDS]]
    first = {kind: sources[0] for kind, sources in kinds.items()}
    ranked = sorted(kinds, key=lambda kind: _rank(first[kind]))
    plots = [_overview(history, kinds[kind]) for kind in sorted(ranked[:MAX_PLOTS])]
    return _Section(part, cards, plots, len(kinds) - len(plots))


def _rank(source: _Source) -> tuple[bool, bool, float]:
    """Returns a sort key that puts the most informative plots first.

    Measurements that changed come first, and then peak measurements. Kernel times come after the others, longest first.
    """
    latest = source.latest
    kernel_rank = 1 / max(latest.value, 1e-3) if latest.name == measures.KERNEL_TIME else 0
    return source.role == "steady", not measures.is_peak(latest), kernel_rank


def _sources(part: Part) -> dict[Kind, list[_Source]]:
    """Chooses which measurement to draw for each host in each plot, since a host has one for each GPU or link.

    It chooses the measurement that changed most. If none changed, it chooses the host's worst. Hosts with a change are
    listed first, followed by the other hosts from worst to best.
    """
    kinds: dict[Kind, dict[Benchmark, _Source]] = {}
    for change in part.changes:
        for move in change.moves:
            kinds.setdefault(_kind(move), {}).setdefault(move.benchmark, _moved(move))
    steady: list[tuple[Kind, _Source]] = []
    for benchmark in part.benchmarks:
        worst: dict[Kind, _Source] = {}
        for measurement_id, one in sorted(benchmark.latest.items(), key=lambda item: _performance(item[1])):
            kind = benchmark.rules, benchmark.mode, measures.kind(one)
            worst.setdefault(kind, _Source(benchmark, measurement_id, one, "steady"))
        steady += worst.items()
    for kind, source in sorted(steady, key=lambda item: _performance(item[1].latest)):
        kinds.setdefault(kind, {}).setdefault(source.benchmark, source)
    return {kind: list(own.values()) for kind, own in kinds.items()}


def _card(history: History, change: Change, sources: Sequence[_Source]) -> Plot:
    """Plots the recent runs of the hosts on which a measurement changed, next to hosts on which it did not."""
    largest = change.largest
    moved: dict[Benchmark, _Source] = {}
    for move in change.moves:
        if _kind(move) == _kind(largest):
            moved.setdefault(move.benchmark, _moved(move))
    steady = [source for source in sources if source.role == "steady"]
    drawn = [*list(moved.values())[:_CARD_LINES_PER_ROLE], *steady[-_CARD_LINES_PER_ROLE:]]
    start = largest.benchmark.runs[-WINDOW:][0].time
    return _plot(_caption(drawn[0]), _curves(history, drawn, start))


def _overview(history: History, sources: Sequence[_Source]) -> Plot:
    """Plots one measurement over all runs for the first few hosts, with the best host as a reference."""
    drawn = [*sources[: MAX_LINES - 1], *sources[MAX_LINES - 1 :][-1:]]
    some = f"; {len(drawn)} of {len(sources):,} hosts" if len(drawn) < len(sources) else ""
    return _plot(_caption(drawn[0]) + some, _curves(history, drawn))


def _curves(history: History, sources: Sequence[_Source], start: str = "") -> list[_Curve]:
    return [
        _Curve(source.benchmark.host, measures.place(source.latest), source.role, points)
        for source in sources
        if (
            points := history.series((run for run in source.benchmark.runs if run.time >= start), source.measurement_id)
        )
    ]


def _plot(caption: str, curves: Sequence[_Curve]) -> Plot:
    days = [np.array([_day(run) for run, _ in curve.points]) for curve in curves]
    values = [np.array([value for _, value in curve.points]).clip(-LARGEST, LARGEST) for curve in curves]
    first, last = plot.extent(days)
    x, y = plot.x_axis(first, max(last, first + 1 / 1440)), plot.y_axis(values)
    lines, labels = [], []
    for curve, across, up in zip(curves, map(x.place, days), map(y.place, values), strict=True):
        title = ", ".join(filter(None, (curve.host, curve.place)))
        lines.append(Line(title, curve.role, plot.path(across, up, _COLUMNS)))
        labels.append(Label(up[-1], _cut(curve.host), curve.role, (across[-1], up[-1])))
    return Plot(caption, lines[::-1], plot.spread(labels), _dates(x), plot.y_ticks(y), _marks(curves, x))


def _day(run: Run) -> float:
    return (datetime.fromisoformat(run.time) - datetime.min) / _DAY


def _dates(x: Axis) -> list[tuple[float, str]]:
    """Returns the ticks of the time axis: dates, or the start and end times if it spans under three days."""
    if x.high - x.low < 3:
        return [(at, f"{datetime.min + day * _DAY:%Y-%m-%d %H:%M}") for at, day in ((LEFT + 8, x.low), (RIGHT, x.high))]
    days = np.arange(np.ceil(x.low), x.high, np.ceil((x.high - x.low) / 4.5))
    return [(at, f"{datetime.min + day * _DAY:%Y-%m-%d}") for at, day in zip(x.place(days), days, strict=True)]


def _marks(curves: Sequence[_Curve], x: Axis) -> list[Mark]:
    """Returns a vertical mark for each version change, placed at the first plotted run that had the new version."""
    arrivals: dict[tuple[str, str, str], Run] = {}
    for curve in curves:
        for (earlier, _), (later, _) in pairwise(curve.points):
            for change in version_changes(earlier, later):
                arrivals.setdefault(change, later)
    marks = []
    free_until = [float(WIDTH)] * 2  # the free space in each row of labels, filled from the right
    for (name, old, new), run in sorted(arrivals.items(), key=lambda item: item[1].time, reverse=True)[:MAX_MARKS]:
        at, label = float(x.place(np.array(_day(run)))), f"{name} {_cut(new)}"
        half = len(label) * _LETTER_WIDTH / 2
        row = next((row for row, edge in enumerate(free_until) if at + half <= edge), None)
        if row is not None:
            free_until[row] = at - half - _LETTER_WIDTH
        marks.append(Mark(at, f"{name} {old} to {new}, {run.time[:16]}", label, row))
    return marks


def _cut(text: str) -> str:
    return text if len(text) <= _MAX_LABEL_LENGTH else f"{text[:8]}…{text[-5:]}"


def _caption(source: _Source) -> str:
    measurement, benchmark = source.latest, source.benchmark
    labels = ({"mode": benchmark.mode} if benchmark.mode not in ("", "run") else {}) | measurement.labels
    shown_elsewhere = (*measures.PLACES, "workload")
    rest = (
        f"{key} {label}"
        for key, label in labels.items()
        if key not in shown_elsewhere and label not in measures.title(measurement)
    )
    unit = "" if measurement.unit in ("", "x") else f" in {measurement.unit}"
    return ", ".join([measures.title(measurement) + unit, benchmark.rules, *rest])


def _kind(move: Move) -> Kind:
    return move.benchmark.rules, move.benchmark.mode, measures.kind(move.latest)


def _moved(move: Move) -> _Source:
    return _Source(move.benchmark, move.measurement_id, move.latest, "worse" if move.worse else "better")


def _performance(measurement: Measured) -> float:
    return measurement.value if measures.higher_is_better(measurement) else -measurement.value
