"""What a run holds, as totals for each format. Its recordings are read one at a time."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

from harness.artifacts.names import SIMULATED
from harness.artifacts.recording import Format, Recording, Series
from harness.artifacts.run import Run

Place = tuple[int | None, int | None]
"""A GPU and a link."""


@dataclass
class Readings:
    """One series, or the same one in several processes."""

    unit: str = ""
    """As the file states it."""
    samples: int = 0
    readings: int = 0
    """The samples that are numbers, and not "not supported"."""
    nonzero: int = 0
    low: float = math.inf
    high: float = -math.inf
    growth: float = 0
    hertz: float = 0

    @property
    def has_blanks(self) -> bool:
        return self.readings < self.samples

    def add(self, series: Series) -> None:
        values = series.readings[np.isfinite(series.readings)]
        self.unit = self.unit or series.stated_unit
        self.samples += len(series.times)
        self.readings += len(values)
        self.nonzero += int(np.count_nonzero(values))
        self.low, self.high = float(values.min(initial=self.low)), float(values.max(initial=self.high))
        self.growth = max(self.growth, float(values[-1]) - float(values[0]) if len(values) else 0)
        if len(series.times) and (nanoseconds := int(series.times[-1]) - int(series.times[0])):
            self.hertz = max(self.hertz, (len(series.times) - 1) * 1e9 / nanoseconds)


@dataclass
class Contents:
    """All of a run's files of one format."""

    processes: int = 0
    gpus: set[int] = field(default_factory=set)
    metrics: dict[str, dict[Place, Readings]] = field(default_factory=dict)
    """Only those with a reading."""
    processes_with: Counter[str] = field(default_factory=Counter)
    """By metric."""
    categories: Counter[str] = field(default_factory=Counter)
    names: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """By kind of span. Sampled call stacks are left out, since they are a matter of chance."""
    omits: set[str] = field(default_factory=set)

    def add(self, recording: Recording) -> None:
        self.processes += 1
        self.omits |= recording.omits
        self.gpus |= {agent.index for agent in recording.agents}
        read = [series for series in recording.series if np.isfinite(series.readings).any()]
        self.gpus |= {series.gpu for series in read if series.gpu is not None}
        self.processes_with.update({series.metric for series in read})
        for series in read:
            self.metrics.setdefault(series.metric, {}).setdefault((series.gpu, series.link), Readings()).add(series)
        self.categories.update(recording.spans.count_by("category"))
        for kind in ("kernel", "copy", "hip", "region"):
            spans = recording.of_kind(kind)
            self.names[kind].update(spans[~spans.having("category", is_sampled)].count_by("name"))


@dataclass(frozen=True)
class Inventory:
    run: Run
    formats: dict[Format, Contents]
    simulated: bool


def is_sampled(category: str) -> bool:
    return "sampling" in category


def take_inventory(run: Run) -> Inventory:
    formats: dict[Format, Contents] = {}
    simulated = bool(run.record and run.record.simulated)
    for recording in run.recordings():
        simulated |= SIMULATED in recording.writer
        if recording.health.readable:
            formats.setdefault(recording.format, Contents()).add(recording)
    return Inventory(run, formats, simulated)
