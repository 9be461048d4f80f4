"""Causal experiments, and the speed-ups that follow from them."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np
from msgspec import Struct

from harness.profiler.reports import Report
from harness.text import counted, listed


class Experiment(Struct, frozen=True):
    name: str
    """The function, or the file and line, that was sped up."""
    virtual_speedup: int
    duration: int
    visits: dict[str, int]
    """By progress point, for those that were reached."""


class Experiments(Report, frozen=True):
    experiments: list[Experiment]
    samples: Counter[str]
    """By function, and by line."""

    def summary(self) -> list[str]:
        points = dict.fromkeys(point for one in self.experiments for point in one.visits)
        on = listed(dict.fromkeys(one.name for one in self.experiments), 3)
        lines = [f"{counted(len(self.experiments), 'experiment')} on {on}", f"progress points: {listed(points)}"]
        return lines + [str(one) for one in predictions(self.experiments) if one.virtual_speedup][:12]


class Prediction(Struct, frozen=True):
    """What the experiments on one piece of code, at one virtual speed-up, say of one progress point. In percent."""

    experiment: str
    point: str
    virtual_speedup: int
    speedup: float
    deviation: float
    count: int

    def __str__(self) -> str:
        effect = f"speeds {self.point} up by {self.speedup:.1f}% (deviation {self.deviation:.1f})"
        return f"{self.experiment} {self.virtual_speedup}% faster {effect}, in {counted(self.count, 'experiment')}"


def predictions(experiments: Iterable[Experiment]) -> list[Prediction]:
    """The share by which the time between two visits of a point is shorter than with no virtual speed-up."""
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
