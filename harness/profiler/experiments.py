"""Holds the experiments of causal profiling, and computes the speed-ups that they predict."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np
from msgspec import Struct

from harness.profiler.reports import Report
from harness.text import counted, listed


class Experiment(Struct, frozen=True):
    name: str
    """The function, or the file and line, that the experiment virtually sped up."""
    virtual_speedup: int
    duration: int
    visits: dict[str, int]
    """The number of visits to each progress point that was reached."""


class Experiments(Report, frozen=True):
    experiments: list[Experiment]
    samples: Counter[str]
    """The number of samples in each function and in each source line."""

    def summary(self) -> list[str]:
        points = dict.fromkeys(point for one in self.experiments for point in one.visits)
        on = listed(dict.fromkeys(one.name for one in self.experiments), 3)
        lines = [f"{counted(len(self.experiments), 'experiment')} on {on}", f"progress points: {listed(points)}"]
        return lines + [str(one) for one in predictions(self.experiments) if one.virtual_speedup][:12]


class Prediction(Struct, frozen=True):
    """The predicted effect on one progress point of making one piece of code `virtual_speedup` percent faster."""

    experiment: str
    point: str
    virtual_speedup: int
    speedup: float
    deviation: float
    count: int

    def __str__(self) -> str:
        effect = f"speeds up {self.point} by {self.speedup:.1f}% (deviation {self.deviation:.1f})"
        cause = f"making {self.experiment} {self.virtual_speedup}% faster"
        return f"{cause} {effect}, in {counted(self.count, 'experiment')}"


def predictions(experiments: Iterable[Experiment]) -> list[Prediction]:
    """Computes the speed-up that the experiments predict for each progress point.

    It compares the time between visits to the progress point with and without the virtual speed-up.
    """
    groups: dict[tuple[str, str, int], list[tuple[int, int]]] = defaultdict(list)
    for one in experiments:
        for point, visits in one.visits.items() if one.duration > 0 else ():
            groups[one.name, point, one.virtual_speedup].append((one.duration, visits))
    found = []
    for (name, point_name, virtual), own in sorted(groups.items()):
        if baseline := groups.get((name, point_name, 0)):
            usual = _period(baseline)
            deviation = float(np.std([100 * (1 - _period([one]) / usual) for one in own]))
            found.append(Prediction(name, point_name, virtual, 100 * (1 - _period(own) / usual), deviation, len(own)))
    return found


def _period(durations_and_visits: list[tuple[int, int]]) -> float:
    durations, visits = zip(*durations_and_visits, strict=True)
    return float(sum(durations) / sum(visits))
