"""Counter values by kernel launch, whichever collector read them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from harness.artifacts.counters.families import spellings
from harness.artifacts.names import plain_kernel_name
from harness.artifacts.recording import Recording, Series, Spans


@dataclass
class Counts:
    paths: list[Path]
    launches: Counter[str] = field(default_factory=Counter)
    """By the kernel's plain name."""
    values: dict[tuple[str, str], list[float]] = field(default_factory=lambda: defaultdict(list))
    """By kernel and counter, in upper case: one for each launch that has one."""
    archs: set[str] = field(default_factory=set)
    whole_process: bool = False
    """Each value is all that the GPU did while a process ran that kernel, however often."""

    def add(self, kernel: str, counter: str, value: float) -> None:
        self.values[kernel, counter.upper()].append(value)

    @property
    def counters(self) -> list[str]:
        return sorted({counter for _, counter in self.values})

    def spelling(self, counter: str) -> str | None:
        """What these files call the counter, if they have it."""
        present = self.counters
        return next((name for name in spellings(counter) if name.upper() in present), None)

    def of(self, kernel: str, spelling: str) -> list[float]:
        return self.values.get((kernel, spelling.upper()), [])


def in_recording(recording: Recording, counters: Iterable[str]) -> Counts:
    """rocprof-sys stamps a value with its kernel's start and a zero with its end. rocprofv3 has a row an instance."""
    kernels = recording.kernels
    plain = {code: plain_kernel_name(kernels.strings[code]) for code in np.unique(kernels.name).tolist()}
    names = [plain[code] for code in kernels.name.tolist()]
    counts = Counts([recording.path], Counter(names), archs={agent.arch for agent in recording.agents})
    wanted = {name.upper() for counter in counters for name in spellings(counter)}
    sums: dict[tuple[str, int], float] = defaultdict(float)
    for series in recording.series if names else ():
        if series.metric.upper() in wanted:
            for row, value in _by_launch(series, kernels):
                sums[series.metric, row] += value
    for (counter, row), value in sorted(sums.items()):
        counts.add(names[row], counter, value)
    return counts


def _by_launch(series: Series, kernels: Spans) -> Iterable[tuple[int, float]]:
    ends = kernels.start + kernels.duration.clip(min=1)
    launch = kernels.start.searchsorted(series.times, side="right") - 1
    during = (launch >= 0) & (series.times < ends[launch])
    # The zero that ends one launch is no value of another that is running by then.
    closing = np.flatnonzero((series.values == 0) & np.isin(series.times, ends))
    during[closing[np.unique(series.times[closing], return_index=True)[1]]] = False
    return zip(launch[during].tolist(), series.values[during].tolist(), strict=True)
