"""One process's profiler output in one format, as columns that know no format."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Literal, get_args

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from harness.grouping import grouped
from harness.memory import stored_column
from harness.profiler.columns import gathered
from harness.profiler.counts import Counts
from harness.profiler.descriptions import Descriptions
from harness.profiler.details import UNKNOWN, Ints, Mask
from harness.profiler.names import SpanKind, category_kind, is_copy_name, is_scratch_name
from harness.profiler.reports import Report
from harness.profiler.sentinels import may_have_sentinels, sentinels
from harness.profiler.spans import Spans
from harness.profiler.sql import Sql
from harness.result import Finding

_KINDS = get_args(SpanKind)


class Series(Struct, frozen=True, eq=False, dict=True):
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

    @stored_column
    def unsupported(self) -> Mask:
        """Which samples are a "not supported" value."""
        return sentinels(self.metric, self.values, *self.extremes)

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """The lowest and the highest value that is not NaN."""
        return float(np.fmin.reduce(self.values, initial=np.inf)), float(np.fmax.reduce(self.values, initial=-np.inf))

    @cached_property
    def extreme_steps(self) -> tuple[float, float]:
        """The deepest fall and the highest rise from one reading to the next. Either may be 0."""
        steps = self.readings[1:] - self.readings[:-1]
        return float(steps.min(initial=0)), float(steps.max(initial=0))

    @cached_property
    def all_readings(self) -> bool:
        return len(self.readings) == len(self.values)

    @stored_column
    def readings(self) -> NDArray[np.float64]:
        """The values without those, and without NaN and infinities."""
        if may_have_sentinels(self.metric, *self.extremes) or np.count_nonzero(np.isnan(self.values)):
            is_reading = ~self.unsupported & np.isfinite(self.values)
            return self.values if is_reading.all() else self.values[is_reading]
        return self.values

    @cached_property
    def growth(self) -> float:
        """Last reading minus first: an accumulator's traffic during the run."""
        return float(self.readings[-1] - self.readings[0]) if len(self.readings) else 0.0


class Health(Struct, frozen=True):
    troubles: tuple[Finding, ...] = ()
    """What only the file's reader can see. A `defect` here is the one that looks so, in the versions that have it."""
    readable: bool = True
    """False when nothing at all could be read."""
    unread: Mapping[str, int] = field(default_factory=dict)
    """Packets of kinds that the reader does not interpret, by kind."""
    marks_its_end: bool = True
    """False if the writer adds nothing at the end, so that the file alone cannot show a cut."""


class Agent(Struct, frozen=True):
    """A GPU as a database lists it."""

    index: int
    arch: str
    product: str
    logical_index: int = UNKNOWN
    """Its number among all agents, CPUs too."""

    @property
    def model(self) -> str:
        return f"{self.product} {self.arch}".strip()


class Conventions(Struct, frozen=True):
    """What a file's writer does and does not record. The checks go by this, and never by the format."""

    promises: frozenset[str] = frozenset()
    """The fields that each record has, so that a record which lacks one is wrong."""
    omits: frozenset[str] = frozenset()
    """The domains that it may leave out."""
    own_numbering: frozenset[str] = frozenset()
    """The fields whose numbers mean nothing outside this file."""
    has_arguments: bool = True
    has_flows: bool = False
    """Arrows join a call to its work."""
    lists_agents: bool = False
    shares_timestamps: bool = True
    """False if it reads the clock for itself, so that its times may differ a little from another file's."""
    sizes_are_products: bool = False
    """A grid or a workgroup is the product of its three axes, in 32 bits."""
    shortens_names: bool = False
    """Options can truncate or mangle its kernels' names."""
    kernel_aliases: frozenset[str] = frozenset()
    """Names that an option has put in place of kernels' own, and which so say nothing about the kernel."""
    is_partial: bool = False
    """An event may lack any field, and its name, where the writer cannot know it."""
    has_readings: bool = False
    """Its times are readings of the clock from before and after an event, or the call that started it."""
    trims_overlaps: bool = False
    """Where kernels of one queue overlap, it moves one's end and the next one's start into the overlap."""


class Recording(Struct, frozen=True, eq=False, dict=True, weakref=True):
    path: Path
    format: str
    health: Health
    spans: Spans = field(default_factory=Spans.none)
    series: tuple[Series, ...] = ()
    agents: tuple[Agent, ...] = ()
    processes: Mapping[int, str] = field(default_factory=dict)
    """Names by process id."""
    label: str | None = None
    """What findings call it in place of the file's name: it is one process of a merged file, or has several files."""
    writer: str = "unknown"
    host: str | None = None
    tool: str = "rocprof-sys"
    likely_version: str | None = None
    """Where the file's own habits point to one."""
    mode: Literal["legacy", "cached"] | None = None
    """How rocprof-sys wrote a trace, where it shows."""
    conventions: Conventions = Conventions()
    allocations: Spans = field(default_factory=Spans.none)
    """Allocations, frees and scratch memory, if the file keeps them apart from `spans`, as a database does."""
    marks: Spans = field(default_factory=Spans.none)
    """Likewise the API records of 0 ns, such as ROCTx marks. Only a marker has its name there."""
    tracks: tuple[str, ...] = ()
    """The name of each lane of a trace."""
    omits: frozenset[str] = frozenset()
    """Metrics and span categories that this writer never stores in this format."""
    requested: frozenset[str] = frozenset()
    """The domains that the profiler was to trace in full, if the file records its settings."""
    descriptions: Descriptions = field(default_factory=dict)
    counts: Counts | None = None
    """Hardware counters, from a format that has them by launch and with no times."""
    report: Report | None = None
    """What a format with no timeline holds, such as a call tree."""
    sql: Sql | None = None
    find_damage: Callable[[], Iterable[Finding]] = tuple
    """Goes through the parts of the file that were not read."""

    def of_kind(self, kind: SpanKind) -> Spans:
        return self.spans[self.is_of_kind(kind)]

    def is_of_kind(self, kind: SpanKind) -> Mask:
        mask: Mask = self._kinds == _KINDS.index(kind)
        return mask

    @stored_column
    def _kinds(self) -> NDArray[np.int8]:
        spans, either = self.spans, len(_KINDS)
        by_category = np.zeros(len(spans.strings), np.int8)
        for code in spans.codes("category"):
            kind = category_kind(spans.strings[code])
            by_category[code] = either if kind == "kernel-or-copy" else _KINDS.index(kind)
        kinds = gathered(by_category, spans.category)
        if either in by_category:
            own = kinds == either
            named = [spans[own].having("name", test) for test in (is_copy_name, is_scratch_name)]
            kinds[own] = np.select(named, [_KINDS.index("copy"), _KINDS.index("region")], _KINDS.index("kernel"))
        return kinds

    @cached_property
    def hip_calls(self) -> Spans:
        return self.of_kind("hip")

    @cached_property
    def kernels(self) -> Spans:
        return self.of_kind("kernel")

    @cached_property
    def copies(self) -> Spans:
        return self.of_kind("copy")

    def metric(self, name: str, gpu: int | None = None) -> list[Series]:
        """The series of one metric, of one GPU or of all."""
        return list(self._by_metric.get(name, ()) if gpu is None else self._by_metric_and_gpu.get((name, gpu), ()))

    @cached_property
    def sample_count(self) -> int:
        return sum(len(series.times) for series in self.series)

    @cached_property
    def sampled_gpus(self) -> set[int | None]:
        return {series.gpu for series in self.series if len(series.values)}

    @property
    def metrics(self) -> Collection[str]:
        return self._by_metric.keys()

    @cached_property
    def _by_metric(self) -> dict[str, list[Series]]:
        return grouped(self.series, lambda series: series.metric)

    @cached_property
    def _by_metric_and_gpu(self) -> dict[tuple[str, int | None], list[Series]]:
        return grouped(self.series, lambda series: (series.metric, series.gpu))
