"""Finds the measurements that changed in a history, with the hosts, the date and any version change at that time."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import pairwise
from statistics import median

from msgspec import Struct

from harness import measures
from harness.grouping import grouped
from harness.report.history import History, Run
from harness.report.steps import Step, last_step
from harness.result import Measured
from harness.text import listed

WINDOW = 60
"""How many of a host's latest runs are searched for a step change."""
CHANGE_HEADS = ("Rule set", "Measurement", "Hosts", "Where", "Now", "Largest move", "Since", "Began with")

_RECENT_RUNS = 5
_JUMP_FACTOR = 8
"""The factor by which a measurement must change to be reported after a single run. Noise is never this large."""
_NON_PEAK_JUMP_FACTOR = 100

Window = Sequence[tuple[Run, Mapping[int, float]]]
"""The latest runs of one benchmark. Each run is paired with a mapping from measurement id to measured value."""


class Benchmark(Struct, frozen=True, eq=False):
    """The runs of one rule set in one launch mode on one host, oldest first.

    Runs without measurements are left out, unless they come after the last run that has any. Those final runs are kept
    so that the report can show that the measurements have disappeared.
    """

    rules: str
    mode: str
    runs: Sequence[Run]
    latest: Mapping[int, Measured]
    """Maps the id of each measurement in the last few runs to its most recent value."""

    @property
    def host(self) -> str:
        return self.runs[0].host or "unknown"


class Move(Struct, frozen=True):
    """A step change of one measurement on one host."""

    benchmark: Benchmark
    measurement_id: int
    latest: Measured
    step: Step
    last_before: Run
    since: Run
    vanished: bool = False

    @property
    def word(self) -> str:
        if self.vanished:
            return "missing"
        if measures.is_impossible(self.latest):
            return "impossible"
        return "worse" if (self.step.after < self.step.before) == measures.higher_is_better(self.latest) else "better"

    @property
    def worse(self) -> bool:
        return self.word != "better"

    @property
    def factor(self) -> float:
        """The size of the change, as the larger value divided by the smaller. Halving and doubling both give 2."""
        small, large = sorted((abs(self.step.before), abs(self.step.after)))
        return large / small if small else math.inf

    @property
    def amounts(self) -> str:
        before, after = self.step.before, self.step.after
        if self.vanished:
            return f"{measures.amount(before, self.latest.unit)} to nothing"
        share = f" ({(after - before) / abs(before):+,.0%})" if before else ""
        return f"{measures.amount(before, '')} to {measures.amount(after, self.latest.unit)}{share}"

    @property
    def versions(self) -> str:
        return ", ".join(f"{name} {old} to {new}" for name, old, new in version_changes(self.last_before, self.since))


class Change(Struct, frozen=True):
    """A group of step changes that probably have one cause, such as an upgrade. The largest comes first."""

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
        """The GPU, link or rank whose measurement changed, on the first of the affected hosts."""
        places = (measures.place(move.latest) for move in self.moves if move.benchmark.host == self.hosts[0])
        return listed(dict.fromkeys(filter(None, places)), 1)

    @property
    def began_with(self) -> str:
        return self.largest.versions or "no change of version"

    @property
    def row(self) -> list[str]:
        """The change as a table row, with one cell for each of `CHANGE_HEADS`."""
        move = self.largest
        named = [move.benchmark.rules, measures.title(move.latest), listed(self.hosts, 2), self.where or "-"]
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
    """Returns the changes in the benchmarks' measurements, with regressions first."""
    moves = [move for benchmark in found for move in _moves(history, benchmark)]
    moves.sort(key=lambda move: (not move.worse, -move.factor, move.benchmark.host))
    return [Change(alike) for alike in grouped(moves, _cause_key).values()]


def version_changes(earlier: Run, later: Run) -> Iterator[tuple[str, str, str]]:
    """Yields the name, old version and new version of each component that changed. Unrecorded versions are ignored."""
    for name, old, new in (
        ("profiler", earlier.profiler_version, later.profiler_version),
        ("ROCm", earlier.rocm_version, later.rocm_version),
    ):
        if old and new and old != new:
            yield name, old, new


def _latest(history: History, runs: Sequence[Run]) -> dict[int, Measured]:
    """Returns the most recent value of each measurement, keyed by measurement id.

    It searches the last few runs and not only the last one. A site may alternate between configurations, and each
    configuration may produce different measurements.
    """
    latest: dict[int, Measured] = {}
    for run in reversed(runs[-_RECENT_RUNS:]):
        if history.values(run).keys() - latest.keys():
            latest = history.measurements(run) | latest
    return latest


def _cause_key(move: Move) -> object:
    """Returns the key by which changes in a measurement are grouped when they probably have the same cause.

    Changes that came with the same software upgrade get the same key, even if the hosts were upgraded on different
    days. Changes that came with no upgrade get the same key if they happened on the same day.
    """
    return move.benchmark.rules, measures.title(move.latest), move.word, move.versions or move.since.time[:10]


def _moves(history: History, benchmark: Benchmark) -> Iterator[Move]:
    window = [(run, history.values(run)) for run in benchmark.runs[-WINDOW:]]
    vanished = {move.measurement_id: move for move in _vanished(history, benchmark, window)}
    yield from vanished.values()
    for measurement_id, latest in benchmark.latest.items():
        if measurement_id not in vanished and (
            step := _last_move([own[measurement_id] for _, own in window if measurement_id in own], latest)
        ):
            runs = [run for run, own in window if measurement_id in own]
            yield Move(benchmark, measurement_id, latest, step, runs[step.last_before], runs[step.first_after])


def _last_move(values: Sequence[float], latest: Measured) -> Step | None:
    step = last_step(values) if measures.is_peak(latest) else None
    jump = _last_jump(values, _JUMP_FACTOR if measures.is_peak(latest) else _NON_PEAK_JUMP_FACTOR)
    return jump if jump and (not step or jump.first_after > step.first_after) else step


def _last_jump(values: Sequence[float], factor: float) -> Step | None:
    """Detects a sudden large change in a series, even if only the last value shows it.

    It returns the step if the last value is at least `factor` times larger or smaller than both the value just before
    the step and the median of all values before the step. Otherwise it returns None.
    """

    def is_far(value: float) -> bool:
        small, large = sorted((value, values[-1]))
        return large > 0 and large >= small * factor

    last_before = next((index for index in reversed(range(len(values))) if is_far(values[index])), None)
    if last_before is None or not is_far(before := median(values[: last_before + 1])):
        return None
    return Step(last_before, last_before + 1, before, values[-1])


def _vanished(history: History, benchmark: Benchmark, window: Window) -> Iterator[Move]:
    """Yields the measurements that earlier runs reported and the latest runs no longer do.

    A measurement that comes and goes is yielded only once it has been absent for more runs than ever before. A
    measurement that merely moved to another GPU or transfer size is not yielded. Nor are kernel times, because the
    history stores only each run's longest kernels.
    """
    if all(own.keys() <= window[-1][1].keys() for _, own in window):
        return
    known: dict[int, Measured] = {}
    for run, own in reversed(window):
        if own.keys() - known.keys():
            known = history.measurements(run) | known

    @cache
    def counts(index: int) -> Counter[str]:
        return Counter(measures.title(known[measurement_id]) for measurement_id in window[index][1])

    for ids in grouped(known, lambda measurement_id: _what_and_where(known[measurement_id])).values():
        seen = [index for index, (_, own) in enumerate(window) if any(measurement_id in own for measurement_id in ids)]
        longest_gap = max((later - earlier for earlier, later in pairwise(seen)), default=1)
        title, is_a_kernel = measures.title(known[ids[0]]), known[ids[0]].name == measures.KERNEL_TIME
        if not is_a_kernel and len(window) - seen[-1] > longest_gap and counts(-1)[title] < counts(seen[-1])[title]:
            (run, own), since = window[seen[-1]], window[seen[-1] + 1][0]
            measurement_id = next(measurement_id for measurement_id in ids if measurement_id in own)
            step = Step(seen[-1], seen[-1] + 1, own[measurement_id], 0)
            yield Move(benchmark, measurement_id, known[measurement_id], step, run, since, vanished=True)


def _what_and_where(measurement: Measured) -> tuple[str | None, ...]:
    return measures.title(measurement), *(measurement.labels.get(label) for label in measures.PLACES)
