"""What a history says of the figures: which have moved, on which hosts, and with which version."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import pairwise
from statistics import median

from msgspec import Struct

from harness import figures
from harness.grouping import grouped
from harness.report.history import History, Run
from harness.report.steps import Step, last_step
from harness.result import Measured
from harness.text import listed

WINDOW = 60
"""How many of a host's latest runs are searched for a step."""
CHANGE_HEADS = ("Rule set", "Figure", "Hosts", "Where", "Now", "Largest move", "Since", "Began with")

_RUNS_THAT_ARE_CURRENT = 5
_JUMP = 8
"""A change by this factor is no noise, so one run shows it."""
_JUMP_BELOW_PEAK = 100

Window = Sequence[tuple[Run, Mapping[int, float]]]
"""A benchmark's latest runs, each with its values by id."""


class Benchmark(Struct, frozen=True, eq=False):
    """The runs with figures of one rule set, in one mode, on one host, oldest first.

    Its runs since the last that had figures are among them.
    """

    rules: str
    mode: str
    runs: Sequence[Run]
    latest: Mapping[int, Measured]
    """The figures that are still measured, by id."""

    @property
    def host(self) -> str:
        return self.runs[0].host or "unknown"


class Move(Struct, frozen=True):
    """One figure's step on one host."""

    benchmark: Benchmark
    figure: int
    latest: Measured
    step: Step
    last_before: Run
    since: Run
    vanished: bool = False

    @property
    def word(self) -> str:
        if self.vanished:
            return "missing"
        if figures.is_impossible(self.latest):
            return "impossible"
        return "worse" if (self.step.after < self.step.before) == figures.higher_is_better(self.latest) else "better"

    @property
    def worse(self) -> bool:
        return self.word != "better"

    @property
    def factor(self) -> float:
        """So that half the bandwidth ranks with twice the time."""
        small, large = sorted((abs(self.step.before), abs(self.step.after)))
        return large / small if small else math.inf

    @property
    def amounts(self) -> str:
        before, after = self.step.before, self.step.after
        if self.vanished:
            return f"{figures.amount(before, self.latest.unit)} to nothing"
        share = f" ({(after - before) / abs(before):+,.0%})" if before else ""
        return f"{figures.amount(before, '')} to {figures.amount(after, self.latest.unit)}{share}"

    @property
    def versions(self) -> str:
        return ", ".join(f"{name} {old} to {new}" for name, old, new in version_changes(self.last_before, self.since))


class Change(Struct, frozen=True):
    """Moves that look like one event, the largest first."""

    moves: Sequence[Move]

    @property
    def largest(self) -> Move:
        return self.moves[0]

    @property
    def hosts(self) -> list[str]:
        return list(dict.fromkeys(move.benchmark.host for move in self.moves))

    @property
    def since(self) -> str:
        return min(move.since.time for move in self.moves)[:16]

    @property
    def where(self) -> str:
        """On the first of the hosts."""
        places = (figures.place(move.latest) for move in self.moves if move.benchmark.host == self.hosts[0])
        return listed(dict.fromkeys(filter(None, places)), 1)

    @property
    def began_with(self) -> str:
        return self.largest.versions or "no change of version"

    @property
    def row(self) -> list[str]:
        """Under `CHANGE_HEADS`."""
        move = self.largest
        named = [move.benchmark.rules, figures.title(move.latest), listed(self.hosts, 2), self.where or "-"]
        return [*named, move.word, move.amounts, self.since, self.began_with]


def benchmarks(history: History, runs: Iterable[Run]) -> list[Benchmark]:
    by_key = grouped(runs, lambda run: (history.measured_under(run), run.host, run.simulated))
    checked_by = cache(history.checked_by)
    found = []
    for (under, host, simulated), own in by_key.items():
        if under:
            later = (
                run
                for run in by_key.get((None, host, simulated), ())
                if (run.time, run.id) > (own[-1].time, own[-1].id)
            )
            with_none = [run for run in later if checked_by(run) == under[0]]
            found.append(Benchmark(*under, [*own, *with_none[: WINDOW - 1]], _latest(history, own)))
    return found


def changes(history: History, found: Iterable[Benchmark]) -> list[Change]:
    """Those for the worse first."""
    moves = [move for benchmark in found for move in _moves(history, benchmark)]
    moves.sort(key=lambda move: (not move.worse, -move.factor, move.benchmark.host))
    return [Change(alike) for alike in grouped(moves, _event).values()]


def version_changes(earlier: Run, later: Run) -> Iterator[tuple[str, str, str]]:
    """The name, the old version and the new. One that a run does not record is no change."""
    for name, old, new in (
        ("profiler", earlier.profiler_version, later.profiler_version),
        ("ROCm", earlier.rocm_version, later.rocm_version),
    ):
        if old and new and old != new:
            yield name, old, new


def _latest(history: History, runs: Sequence[Run]) -> dict[int, Measured]:
    """From several runs, since a site may take turns between settings that give different figures."""
    latest: dict[int, Measured] = {}
    for run in reversed(runs[-_RUNS_THAT_ARE_CURRENT:]):
        if history.values(run).keys() - latest.keys():
            latest = history.measurements(run) | latest
    return latest


def _event(move: Move) -> object:
    """An upgrade reaches the hosts on different days. Without one, only the day ties two hosts together."""
    return move.benchmark.rules, figures.title(move.latest), move.word, move.versions or move.since.time[:10]


def _moves(history: History, benchmark: Benchmark) -> Iterator[Move]:
    window = [(run, history.values(run)) for run in benchmark.runs[-WINDOW:]]
    vanished = {move.figure: move for move in _vanished(history, benchmark, window)}
    yield from vanished.values()
    for figure, latest in benchmark.latest.items():
        if figure not in vanished and (step := _last_move([own[figure] for _, own in window if figure in own], latest)):
            runs = [run for run, own in window if figure in own]
            yield Move(benchmark, figure, latest, step, runs[step.last_before], runs[step.first_after])


def _last_move(values: Sequence[float], latest: Measured) -> Step | None:
    step = last_step(values) if figures.is_peak(latest) else None
    jump = _last_jump(values, _JUMP if figures.is_peak(latest) else _JUMP_BELOW_PEAK)
    return jump if jump and (not step or jump.first_after > step.first_after) else step


def _last_jump(values: Sequence[float], factor: float) -> Step | None:
    """The jump to the last value, if that is far from the value before the jump and from the usual one until then."""

    def is_far(value: float) -> bool:
        small, large = sorted((value, values[-1]))
        return large > 0 and large >= small * factor

    last_before = next((index for index in reversed(range(len(values))) if is_far(values[index])), None)
    if last_before is None or not is_far(before := median(values[: last_before + 1])):
        return None
    return Step(last_before, last_before + 1, before, values[-1])


def _vanished(history: History, benchmark: Benchmark, window: Window) -> Iterator[Move]:
    """The measurements that the latest run lacks, and that have never been absent for so long.

    One that is still made with another size, or on another GPU in its place, has not vanished. Nor has a kernel,
    since a run keeps only its longest ones.
    """
    if all(own.keys() <= window[-1][1].keys() for _, own in window):
        return
    known: dict[int, Measured] = {}
    for run, own in reversed(window):
        if own.keys() - known.keys():
            known = history.measurements(run) | known

    @cache
    def counts(index: int) -> Counter[str]:
        return Counter(figures.title(known[figure]) for figure in window[index][1])

    for ids in grouped(known, lambda figure: _what_and_where(known[figure])).values():
        seen = [index for index, (_, own) in enumerate(window) if any(figure in own for figure in ids)]
        longest_gap = max((later - earlier for earlier, later in pairwise(seen)), default=1)
        title, is_a_kernel = figures.title(known[ids[0]]), known[ids[0]].name == figures.KERNEL_TIME
        if not is_a_kernel and len(window) - seen[-1] > longest_gap and counts(-1)[title] < counts(seen[-1])[title]:
            (run, own), since = window[seen[-1]], window[seen[-1] + 1][0]
            figure = next(figure for figure in ids if figure in own)
            step = Step(seen[-1], seen[-1] + 1, own[figure], 0)
            yield Move(benchmark, figure, known[figure], step, run, since, vanished=True)


def _what_and_where(figure: Measured) -> tuple[str | None, ...]:
    return figures.title(figure), *(figure.labels.get(label) for label in figures.PLACES)
