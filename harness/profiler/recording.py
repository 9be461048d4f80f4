"""Defines `Recording`: the format-independent contents of one profiler output file for one process."""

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
    """The counter's name as it is written in the file."""
    metric: str
    """The metric's name in all versions and formats, such as `xgmi.read`. An unknown counter keeps its own name."""
    gpu: int | None
    link: int | None
    """The index of the XGMI link or of the engine, for a metric that has several per GPU."""
    unit: str
    times: Ints
    values: NDArray[np.float64]
    stated_unit: str = ""
    """The unit that the file states, which is often wrong."""

    @stored_column
    def unsupported(self) -> Mask:
        """A mask of the samples that hold the driver's "not supported" value."""
        return sentinels(self.metric, self.values, *self.extremes)

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """The lowest and the highest value that is not NaN."""
        return float(np.fmin.reduce(self.values, initial=np.inf)), float(np.fmax.reduce(self.values, initial=-np.inf))

    @cached_property
    def extreme_steps(self) -> tuple[float, float]:
        """The largest decrease and the largest increase between consecutive readings. Either may be 0."""
        steps = self.readings[1:] - self.readings[:-1]
        return float(steps.min(initial=0)), float(steps.max(initial=0))

    @cached_property
    def all_readings(self) -> bool:
        return len(self.readings) == len(self.values)

    @stored_column
    def readings(self) -> NDArray[np.float64]:
        """The valid values: all except "not supported" values, NaN and infinities."""
        if may_have_sentinels(self.metric, *self.extremes) or np.count_nonzero(np.isnan(self.values)):
            is_reading = ~self.unsupported & np.isfinite(self.values)
            return self.values if is_reading.all() else self.values[is_reading]
        return self.values

    @cached_property
    def growth(self) -> float:
        """The last reading minus the first. For an accumulating counter, this is the traffic during the run."""
        return float(self.readings[-1] - self.readings[0]) if len(self.readings) else 0.0


class Health(Struct, frozen=True):
    troubles: tuple[Finding, ...] = ()
    """The faults that the file's reader found. If a fault resembles a known defect, its `defect` names that defect."""
    readable: bool = True
    """False if nothing in the file could be read."""
    unread: Mapping[str, int] = field(default_factory=dict)
    """The number of packets or records of each kind that the reader does not interpret."""
    unmatched_ends: int = 0
    """The number of end events in a trace that close no slice."""
    tracing_stopped: int | None = None
    """The time at which the tracing service stopped, if the trace records it."""
    has_end_marker: bool = True
    """False if the format has no end marker, so that truncation cannot be detected from the file alone."""


class Agent(Struct, frozen=True):
    """A GPU, as listed in a database or in rocprofv3's output."""

    index: int
    arch: str
    product: str
    logical_index: int = UNKNOWN
    """The GPU's index among all agents, including CPUs."""

    @property
    def model(self) -> str:
        return f"{self.product} {self.arch}".strip()


class Conventions(Struct, frozen=True):
    """Describes which data a profiler does and does not store in a given file format.

    Checks test these flags, so that they need no special cases for each format.
    """

    promises: frozenset[str] = frozenset()
    """The fields that every record must have. A record that lacks one is a fault."""
    omits: frozenset[str] = frozenset()
    """The domains that the writer may leave out of the file even if they were traced."""
    own_numbering: frozenset[str] = frozenset()
    """The fields whose ids this file assigns by itself. The same object may have a different id in another file."""
    has_arguments: bool = True
    has_flows: bool = False
    """True if the file has flow arrows that join each HIP call to its kernels and copies."""
    lists_agents: bool = False
    shares_timestamps: bool = True
    """False if the profiler reads the clock separately for this file, so its times may differ from other files'."""
    sizes_are_products: bool = False
    """True if a grid or workgroup size is stored as the 32-bit product of its three axes."""
    shortens_names: bool = False
    """True if the profiler's options can truncate or mangle the kernel names in this file."""
    kernel_aliases: frozenset[str] = frozenset()
    """The names that `--kernel-rename` has put in place of real kernel names. They do not identify a kernel."""
    is_partial: bool = False
    """True if an event may lack its name or any field, because the writer cannot always know them."""
    has_readings: bool = False
    """True if the file has no exact event times, only clock readings from just before and after, as a ledger does."""
    trims_overlaps: bool = False
    """True if the profiler shortens kernels that overlap on one queue, so that one ends before the next starts."""


class Recording(Struct, frozen=True, eq=False, dict=True, weakref=True):
    path: Path
    format: str
    health: Health
    spans: Spans = field(default_factory=Spans.none)
    series: tuple[Series, ...] = ()
    agents: tuple[Agent, ...] = ()
    processes: Mapping[int, str] = field(default_factory=dict)
    """The name of each process, keyed by process id."""
    label: str | None = None
    """The name that findings use instead of the file name. It is set for a group of files or part of a merged file."""
    writer: str = "unknown"
    host: str | None = None
    tool: str = "rocprof-sys"
    likely_version: str | None = None
    """The profiler version that the file's contents suggest, if any."""
    mode: Literal["legacy", "cached"] | None = None
    """The tracing mode in which rocprof-sys wrote this trace, if the trace shows it."""
    conventions: Conventions = Conventions()
    allocations: Spans = field(default_factory=Spans.none)
    """The allocations, frees and scratch memory events, for a format that stores them apart from `spans`."""
    marks: Spans = field(default_factory=Spans.none)
    """The zero-length API records, if the file stores them apart from `spans`. Only ROCTx marks have a name here."""
    tracks: tuple[str, ...] = ()
    """The name of each track in a trace, indexed by `Spans.lane`."""
    omits: frozenset[str] = frozenset()
    """The metrics and span categories that this profiler version never stores in this format."""
    requested: frozenset[str] = frozenset()
    """The domains that the profiler was asked to trace without any filter, if the file records its settings."""
    descriptions: Descriptions = field(default_factory=dict)
    counts: Counts | None = None
    """The hardware counter values, for a format that lists them per launch without timestamps."""
    report: Report | None = None
    """The contents of a format that has no timeline, such as a timemory call tree."""
    sql: Sql | None = None
    find_damage: Callable[[], Iterable[Finding]] = tuple
    """A function that checks the unread parts of the file for corruption, and returns the findings."""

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
        """Returns the series of one metric, for one GPU or, if `gpu` is None, for all."""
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
