"""One process's profiler output in one format, as columns that know no format."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np
from numpy.typing import NDArray

from harness.grouping import grouped
from harness.profiler.counts import Counts
from harness.profiler.details import UNKNOWN, Arguments, Codes, Column, Details, Ints, Mask
from harness.profiler.names import SpanKind, category_kind, direction_of, is_copy_name
from harness.profiler.reports import Report
from harness.profiler.sentinels import sentinels
from harness.profiler.sql import Sql
from harness.result import Finding
from harness.text import moment


@dataclass(frozen=True, eq=False)
class Series:
    """The samples of one counter, in time order. A NULL reading is NaN."""

    name: str
    """As the file spells it."""
    metric: str
    """The same in every version and format, such as `xgmi.read`. An unknown counter keeps its name."""
    gpu: int | None
    link: int | None
    """The link or engine."""
    unit: str
    times: Ints
    values: NDArray[np.float64]
    stated_unit: str = ""
    """As the file spells it, which is often wrong."""

    @cached_property
    def unsupported(self) -> Mask:
        """Which samples are a "not supported" value."""
        return sentinels(self.metric, self.values)

    @cached_property
    def readings(self) -> NDArray[np.float64]:
        """The values without those, and without NaN and infinities."""
        blank = self.unsupported | ~np.isfinite(self.values)
        return self.values[~blank] if blank.any() else self.values

    @property
    def growth(self) -> float:
        """Last reading minus first: an accumulator's traffic during the run."""
        return float(self.readings[-1] - self.readings[0]) if len(self.readings) else 0.0


@dataclass(frozen=True, eq=False)
class Spans:
    """Regions, API calls, kernels and copies, by start time. Names and categories are indices into `strings`."""

    strings: Sequence[str]
    """An absent name or category is the empty string."""
    name: Codes
    category: Codes
    start: Ints
    duration: Ints
    unclosed: Mask
    """The span never ends, so its duration means nothing."""
    depth: Codes
    lane: Codes
    """Equal for spans of one track, thread or queue."""
    id: Codes
    """The reader's handle for the span's details."""
    details: Details = field(repr=False)
    origin: int | None = None
    """When the file's first span starts. A selection keeps it."""

    def __post_init__(self) -> None:
        if self.origin is None and len(self.start):
            object.__setattr__(self, "origin", int(self.start[0]))

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, rows: Mask | NDArray[np.intp] | slice) -> Spans:
        if isinstance(rows, np.ndarray) and rows.dtype == bool:
            rows = np.flatnonzero(rows)
        columns: dict[str, Any] = {
            name: value[rows] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, **columns)

    def column(self, name: Column) -> Ints:
        """-1 stands where the file does not say."""
        return self.details.column(name, self.id)

    @property
    def end(self) -> Ints:
        return self.start + self.duration

    @property
    def gpu(self) -> Ints:
        return self.column("gpu")

    @property
    def correlation_id(self) -> Ints:
        return self.column("correlation")

    @property
    def thread(self) -> Ints:
        return self.column("thread")

    @property
    def stream(self) -> Ints:
        return self.column("stream")

    @property
    def bytes(self) -> Ints:
        return self.column("bytes")

    @property
    def grid(self) -> Ints:
        """A row of x, y and z for each span, in threads."""
        return self.details.sizes("grid", self.id)

    @property
    def workgroup(self) -> Ints:
        return self.details.sizes("workgroup", self.id)

    @property
    def direction(self) -> NDArray[np.object_]:
        """Such as `host-to-device` for a copy, and empty for any other span."""
        return np.array([direction_of(text) for text in self.strings], object)[self.name]

    def at(self, time: float) -> str:
        """A moment for a message, from the start of the run."""
        return moment(int(time) - (self.origin or 0))

    def label(self, row: int) -> str:
        return self.strings[int(self.name[row])]

    def argument(self, *names: str, parse: Callable[[str], int]) -> Ints:
        """The argument of one of these names, as the number that `parse` makes of it."""
        return self.details.argument_table().parsed(names, self.id, parse)

    def having(self, column: Literal["name", "category"], test: Callable[[str], object]) -> Mask:
        """Which spans' name or category passes the test: `spans[spans.having("name", str.isupper)]`."""
        codes, passes = getattr(self, column), np.zeros(len(self.strings), dtype=bool)
        for code in range(len(passes)) if len(passes) < 1000 else np.flatnonzero(np.bincount(codes)).tolist():
            passes[code] = bool(test(self.strings[code]))
        if len(passing := np.flatnonzero(passes).tolist()) > 3:
            return cast(Mask, passes[codes])
        found = np.zeros(len(self), dtype=bool)
        for code in passing:  # a few comparisons are quicker than a look-up
            found |= codes == code
        return found

    def count_by(self, column: Literal["name", "category"]) -> dict[str, int]:
        counts: dict[str, int] = {}
        tally = np.bincount(getattr(self, column))
        for code in np.flatnonzero(tally).tolist():
            counts[self.strings[code]] = counts.get(self.strings[code], 0) + int(tally[code])
        return counts

    def arguments(self) -> list[Arguments]:
        """Each span's arguments, read from the file on demand. A trace's keys lose their `debug.` prefix."""
        return self.details.arguments(self.id)

    @classmethod
    def none(cls) -> Spans:
        codes, ints = np.empty(0, np.int32), np.empty(0, np.int64)
        return cls((), codes, codes, ints, ints, np.empty(0, bool), codes, codes, codes, Details())


@dataclass(frozen=True)
class Health:
    troubles: tuple[Finding, ...] = ()
    """What only the file's reader can see. A `defect` here is the one that looks so, in the versions that have it."""
    readable: bool = True
    """False when nothing at all could be read."""
    unread: Mapping[str, int] = field(default_factory=dict)
    """Packets of kinds that the reader does not interpret, by kind."""


@dataclass(frozen=True)
class Agent:
    """A GPU as a database lists it."""

    index: int
    arch: str
    product: str
    logical_index: int = UNKNOWN
    """Its number among all agents, CPUs too."""


@dataclass(frozen=True, eq=False)
class Recording:
    path: Path
    format: str
    health: Health
    spans: Spans = field(default_factory=Spans.none)
    series: tuple[Series, ...] = ()
    agents: tuple[Agent, ...] = ()
    processes: Mapping[int, str] = field(default_factory=dict)
    """Names by process id."""
    writer: str = "unknown"
    host: str | None = None
    tool: str = "rocprof-sys"
    likely_version: str | None = None
    """Where the file's own habits point to one."""
    mode: Literal["legacy", "cached"] | None = None
    """How rocprof-sys wrote a trace, where it shows."""
    allocations: int = 0
    """On GPUs. A trace has them as regions too."""
    omits: frozenset[str] = frozenset()
    """Metrics and span categories that this writer never stores in this format."""
    counts: Counts | None = None
    """Hardware counters, from a format that has them by launch and with no times."""
    report: Report | None = None
    """What a format with no timeline holds, such as a call tree."""
    sql: Sql | None = field(default=None, repr=False)
    find_damage: Callable[[], Iterable[Finding]] = field(default=tuple, repr=False)
    """Goes through the parts of the file that were not read."""

    def of_kind(self, kind: SpanKind) -> Spans:
        return self.spans[self.is_of_kind(kind)]

    def is_of_kind(self, kind: SpanKind) -> Mask:
        spans = self.spans
        keep = spans.having("category", lambda category: category_kind(category) == kind)
        if kind in ("kernel", "copy"):
            mixed = spans.having("category", lambda category: category_kind(category) == "kernel-or-copy")
            if mixed.any():
                keep |= mixed & spans.having("name", lambda name: is_copy_name(name) == (kind == "copy"))
        return keep

    @property
    def hip_calls(self) -> Spans:
        return self.of_kind("hip")

    @property
    def kernels(self) -> Spans:
        return self.of_kind("kernel")

    @property
    def copies(self) -> Spans:
        return self.of_kind("copy")

    def metric(self, name: str, gpu: int | None = None) -> list[Series]:
        """The series of one metric, of one GPU or of all."""
        return [series for series in self._by_metric.get(name, ()) if gpu in (None, series.gpu)]

    @cached_property
    def _by_metric(self) -> dict[str, list[Series]]:
        return grouped(self.series, lambda series: series.metric)


def main_region(spans: Spans) -> tuple[int, int] | None:
    """The `host` region that rocprof-sys puts around the whole program, or around each of several."""
    outermost = spans.having("category", lambda category: category == "host") & (spans.depth == 0) & ~spans.unclosed
    rows = np.flatnonzero(outermost)
    lengths = spans.duration[rows]
    if (longest := int(lengths.max(initial=0))) <= 0:
        return None
    rows = rows[lengths >= longest // 2]
    start, end = int(spans.start[rows[0]]), int((spans.start[rows] + spans.duration[rows]).max())
    return (start, end) if start <= spans.start[len(spans) // 2] <= end else None
