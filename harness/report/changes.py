"""What a history says of the figures: which have moved, on which hosts, and with which version."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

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


class Benchmark(Struct, frozen=True, eq=False):
    """The runs with figures of one rule set, in one mode, on one host, oldest first."""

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

    @property
    def worse(self) -> bool:
        return (self.step.after < self.step.before) == figures.higher_is_better(self.latest)

    @property
    def factor(self) -> float:
        """So that half the bandwidth ranks with twice the time."""
        small, large = sorted((abs(self.step.before), abs(self.step.after)))
        return large / small if small else math.inf

    @property
    def amounts(self) -> str:
        before, after = self.step.before, self.step.after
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
        return [*named, "worse" if move.worse else "better", move.amounts, self.since, self.began_with]


def benchmarks(history: History, runs: Iterable[Run]) -> list[Benchmark]:
    by_key = grouped(runs, lambda run: (history.measured_under(run), run.host, run.simulated))
    return [Benchmark(*under, own, _latest(history, own)) for (under, _, _), own in by_key.items() if under]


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
    return move.benchmark.rules, figures.title(move.latest), move.worse, move.versions or move.since.time[:10]


def _moves(history: History, benchmark: Benchmark) -> Iterator[Move]:
    window = [(run, history.values(run)) for run in benchmark.runs[-WINDOW:]]
    for figure, latest in benchmark.latest.items():
        if figures.is_peak(latest) and (step := last_step([own[figure] for _, own in window if figure in own])):
            runs = [run for run, own in window if figure in own]
            yield Move(benchmark, figure, latest, step, runs[step.last_before], runs[step.first_after])
