"""Chooses what goes on the history's page, within limits that keep it small for any fleet, and fills the template."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from itertools import pairwise

import numpy as np
from msgspec import Struct

from harness import figures
from harness.report.changes import CHANGE_HEADS, WINDOW, Benchmark, Change, Move, version_changes
from harness.report.digest import Part, digest
from harness.report.history import History, Run
from harness.report.page import plot, templates
from harness.report.page.axis import LARGEST, Axis
from harness.report.page.plot import LEFT, RIGHT, WIDTH, Label, Line, Mark, Plot
from harness.result import Measured
from harness.text import counted

MOST_CARDS = 4
MOST_PLOTS = 30
MOST_LINES = 8
MOST_ROWS = 200
MOST_MARKS = 24

_LINES_A_ROLE_ON_A_CARD = 4
_COLUMNS = 100
_LETTER_WIDTH = 6
_LONGEST_LABEL = 14
_DAY = timedelta(days=1)

Kind = tuple[str, str, figures.Key]
"""Rule set, mode, and what peers share."""


class _Source(Struct, frozen=True):
    """The one figure that stands for a host in a plot."""

    benchmark: Benchmark
    figure: int
    latest: Measured
    role: str


class _Curve(Struct, frozen=True):
    host: str
    place: str
    role: str
    """`worse`, `better` or `steady`."""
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
            lead=_lead(found.parts[0]) if found.parts else "The history holds no run",
            sections=[_section(history, part) for part in found.parts],
            hosts=hosts,
            title=figures.title,
            counted=counted,
            CHANGE_HEADS=CHANGE_HEADS,
            MOST_ROWS=MOST_ROWS,
        )
    )


def _lead(part: Part) -> str:
    """The page's one sentence."""
    clauses = []
    if hosts := list({host for change in part.changes if change.largest.worse for host in change.hosts}):
        clauses.append(f"figures got worse on {counted(len(hosts), 'host') if hosts[1:] else hosts[0]}")
    for table, verb in ((part.failing, "fail"), (part.warning, "warn")):
        if count := len({tuple(row[:2]) for row in table.rows}):
            clauses.append(f"{counted(count, 'check')} {verb}{'s' if count == 1 else ''}")
    sentence = "; ".join(clauses) or "no check fails or warns, and no figure got worse"
    return f"Simulated: {sentence}" if part.simulated else sentence[0].upper() + sentence[1:]


def _section(history: History, part: Part) -> _Section:
    kinds = _sources(part)
    cards = [(change, _card(history, change, kinds[_kind(change.largest)])) for change in part.changes[:MOST_CARDS]]
    # Those that moved are sure of a place. Kernels are many, and resting figures say least, so both come later.
    first = {kind: sources[0] for kind, sources in kinds.items()}
    ranked = sorted(kinds, key=lambda kind: _rank(first[kind]))
    plots = [_overview(history, kinds[kind]) for kind in sorted(ranked[:MOST_PLOTS])]
    return _Section(part, cards, plots, len(kinds) - len(plots))


def _rank(source: _Source) -> tuple[bool, bool, float]:
    """Among the kernels, the longest comes first."""
    latest = source.latest
    kernel_rank = 1 / max(latest.value, 1e-3) if latest.name == figures.KERNEL_TIME else 0
    return source.role == "steady", not figures.is_peak(latest), kernel_rank


def _sources(part: Part) -> dict[Kind, list[_Source]]:
    """For each host, the figure that moved most or else its worst. Hosts that moved come first, then the worst."""
    kinds: dict[Kind, dict[Benchmark, _Source]] = {}
    for change in part.changes:
        for move in change.moves:
            kinds.setdefault(_kind(move), {}).setdefault(move.benchmark, _moved(move))
    steady: list[tuple[Kind, _Source]] = []
    for benchmark in part.benchmarks:
        worst: dict[Kind, _Source] = {}
        for figure, one in sorted(benchmark.latest.items(), key=lambda item: _merit(item[1])):
            kind = benchmark.rules, benchmark.mode, figures.kind(one)
            worst.setdefault(kind, _Source(benchmark, figure, one, "steady"))
        steady += worst.items()
    for kind, source in sorted(steady, key=lambda item: _merit(item[1].latest)):
        kinds.setdefault(kind, {}).setdefault(source.benchmark, source)
    return {kind: list(own.values()) for kind, own in kinds.items()}


def _card(history: History, change: Change, sources: Sequence[_Source]) -> Plot:
    """The runs in which the move was found, beside hosts that did not move."""
    largest = change.largest
    moved: dict[Benchmark, _Source] = {}
    for move in change.moves:
        if _kind(move) == _kind(largest):
            moved.setdefault(move.benchmark, _moved(move))
    steady = [source for source in sources if source.role == "steady"]
    drawn = [*list(moved.values())[:_LINES_A_ROLE_ON_A_CARD], *steady[-_LINES_A_ROLE_ON_A_CARD:]]
    start = largest.benchmark.runs[-WINDOW:][0].time
    return _plot(_caption(drawn[0]), _curves(history, drawn, start))


def _overview(history: History, sources: Sequence[_Source]) -> Plot:
    """The last line is the best host's, so that the others have something to be compared with."""
    drawn = [*sources[: MOST_LINES - 1], *sources[MOST_LINES - 1 :][-1:]]
    some = f"; {len(drawn)} of {len(sources):,} hosts" if len(drawn) < len(sources) else ""
    return _plot(_caption(drawn[0]) + some, _curves(history, drawn))


def _curves(history: History, sources: Sequence[_Source], start: str = "") -> list[_Curve]:
    return [
        _Curve(source.benchmark.host, figures.place(source.latest), source.role, points)
        for source in sources
        if (points := history.series((run for run in source.benchmark.runs if run.time >= start), source.figure))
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
    """Midnights, or within a few days, the times of the two ends."""
    if x.high - x.low < 3:
        return [(at, f"{datetime.min + day * _DAY:%Y-%m-%d %H:%M}") for at, day in ((LEFT + 8, x.low), (RIGHT, x.high))]
    days = np.arange(np.ceil(x.low), x.high, np.ceil((x.high - x.low) / 4.5))
    return [(at, f"{datetime.min + day * _DAY:%Y-%m-%d}") for at, day in zip(x.place(days), days, strict=True)]


def _marks(curves: Sequence[_Curve], x: Axis) -> list[Mark]:
    """A version's mark goes where it reached the first of the curves that had it."""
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


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_LABEL else f"{text[:8]}…{text[-5:]}"


def _caption(source: _Source) -> str:
    figure, benchmark = source.latest, source.benchmark
    labels = ({"mode": benchmark.mode} if benchmark.mode not in ("", "run") else {}) | figure.labels
    told = (*figures.PLACES, "workload")
    rest = (f"{key} {label}" for key, label in labels.items() if key not in told and label not in figures.title(figure))
    unit = "" if figure.unit in ("", "x") else f" in {figure.unit}"
    return ", ".join([figures.title(figure) + unit, benchmark.rules, *rest])


def _kind(move: Move) -> Kind:
    return move.benchmark.rules, move.benchmark.mode, figures.kind(move.latest)


def _moved(move: Move) -> _Source:
    return _Source(move.benchmark, move.figure, move.latest, "worse" if move.worse else "better")


def _merit(figure: Measured) -> float:
    return figure.value if figures.higher_is_better(figure) else -figure.value
