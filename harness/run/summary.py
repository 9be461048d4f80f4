"""Summarises a run's contents for `inspect`, `compare`, `init` and the HTML report."""

import math
from collections import Counter, defaultdict
from functools import cached_property

import numpy as np
from msgspec import Struct, field

from harness.profiler.format import formats
from harness.profiler.names import SIMULATED, is_sampled, plain_kernel_name
from harness.profiler.recording import Health, Recording, Series
from harness.profiler.spans import Spans
from harness.run.run import Run
from harness.run.timings import Timings

Place = tuple[int | None, int | None]
"""The GPU index and the link index that identify one series of a metric."""


class Readings(Struct):
    """Statistics of one counter series, combined over all processes that have it."""

    metric: str
    gpu: int | None
    link: int | None
    unit: str
    stated_unit: str
    unsupported: int = 0
    samples: int = 0
    readings: int = 0
    """The number of valid samples, which excludes NaN and "not supported" values."""
    nonzero: int = 0
    low: float = math.inf
    high: float = -math.inf
    growth: float = 0
    hertz: float = 0

    @property
    def has_blanks(self) -> bool:
        return self.readings < self.samples

    def add(self, series: Series) -> None:
        values = series.readings
        self.unsupported += int(series.unsupported.sum())
        self.samples += len(series.times)
        self.readings += len(values)
        self.nonzero += int(np.count_nonzero(values))
        self.low, self.high = float(values.min(initial=self.low)), float(values.max(initial=self.high))
        self.growth = max(self.growth, float(values[-1]) - float(values[0]) if len(values) else 0)
        if len(series.times) and (nanoseconds := int(series.times[-1]) - int(series.times[0])):
            self.hertz = max(self.hertz, (len(series.times) - 1) * 1e9 / nanoseconds)


class Contents(Struct, dict=True):
    """The totals over all of a run's files of one format."""

    processes: int = 0
    gpus: set[int] = field(default_factory=set)
    series: dict[tuple[str, int | None, int | None], Readings] = field(default_factory=dict)
    """The statistics of each series, keyed by its name in the file, its GPU and its link."""
    processes_with: Counter[str] = field(default_factory=Counter)
    """Maps each metric to the number of processes that have readings of it."""
    spans: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """The number of spans, keyed by category and then by name."""
    names: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """The number of spans, keyed by span kind and then by name.

    Sampled call stacks are left out, since they vary by chance.
    """
    omits: set[str] = field(default_factory=set)
    timings: Timings = field(default_factory=Timings)
    """The durations of spans and processes. They are collected only if `summarize` is asked for them."""
    arguments: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    """The argument names for each category and span name, taken from the first such span.

    They are collected only if `summarize` is asked for them.
    """

    @property
    def categories(self) -> Counter[str]:
        return Counter({category: names.total() for category, names in self.spans.items()})

    @cached_property
    def kernels(self) -> Counter[str]:
        """The number of launches of each kernel, keyed by the kernel's plain name.

        Namespaces and parameters are dropped, because their spelling depends on the compiler and the profiler.
        """
        kernels: Counter[str] = Counter()
        for name, count in self.names["kernel"].items():
            kernels[plain_kernel_name(name) or name] += count
        return kernels

    @cached_property
    def metrics(self) -> dict[str, dict[Place, Readings]]:
        """The statistics of each series that has a valid reading, keyed by metric and then by GPU and link."""
        metrics: dict[str, dict[Place, Readings]] = {}
        for one in self.series.values():
            if one.readings:
                metrics.setdefault(one.metric, {})[one.gpu, one.link] = one
        return metrics

    def add(self, recording: Recording) -> None:
        self.processes += 1
        self.omits |= recording.omits
        self.gpus |= {agent.index for agent in recording.agents}
        self.gpus |= {one.gpu for one in recording.series if one.gpu is not None and len(one.readings)}
        self.processes_with.update({one.metric for one in recording.series if len(one.readings)})
        for one in recording.series:
            empty = Readings(one.metric, one.gpu, one.link, one.unit, one.stated_unit)
            self.series.setdefault((one.name, one.gpu, one.link), empty).add(one)
        spans = recording.spans
        for category in spans.count_by("category"):
            self.spans[category].update(spans[spans.having("category", category.__eq__)].count_by("name"))
        for kind in ("kernel", "copy", "hip", "region"):
            spans = recording.of_kind(kind)
            self.names[kind].update(spans[~spans.having("category", is_sampled)].count_by("name"))

    def add_arguments(self, spans: Spans) -> None:
        _, rows = np.unique(spans.category.astype(np.int64) << 32 | spans.name, return_index=True)
        firsts = spans[np.sort(rows)]
        for row, arguments in enumerate(firsts.arguments()):
            names = [name for name, value in arguments.items() if name and value is not None]
            self.arguments.setdefault((firsts.strings[firsts.category[row]], firsts.label(row)), names)


class File(Struct, frozen=True):
    size: int
    writer: str
    health: Health
    spans: int
    unclosed: int


class Summary(Struct):
    run: Run
    files: dict[str, File] = field(default_factory=dict)
    formats: dict[str, Contents] = field(default_factory=dict)
    """The totals of the readable files, keyed by format."""
    processes: dict[int, str] = field(default_factory=dict)
    gpus: dict[int, str] = field(default_factory=dict)
    """Maps each GPU index to its model name, which is empty if no file gives it."""
    times: list[int] = field(default_factory=list)
    """Timestamps from which the run's time range is computed: the first and the last of each file and each series."""
    reports: dict[str, Recording] = field(default_factory=dict)

    @property
    def simulated(self) -> bool:
        signed = any(SIMULATED in file.writer for file in self.files.values())
        return signed or bool(self.run.record and self.run.record.simulated)

    def add(self, recording: Recording) -> None:
        spans = recording.spans
        size = formats()[recording.format].size(recording.path)
        file = File(size, recording.writer, recording.health, len(spans), int(spans.unclosed.sum()))
        self.files[self.run.name_of(recording)] = file
        if recording.health.readable:
            self.formats.setdefault(recording.format, Contents()).add(recording)
        self.processes |= {pid: self.processes.get(pid) or name for pid, name in recording.processes.items()}
        self.gpus |= {agent.index: agent.model for agent in recording.agents}
        if len(spans):
            ends = np.where(spans.unclosed, spans.start, spans.start + spans.duration)
            self.times += [int(spans.start.min()), int(ends.max())]
        for series in recording.series:
            self.times += [*series.times[:1].tolist(), *series.times[-1:].tolist()]
            if series.gpu is not None:
                self.gpus.setdefault(series.gpu, "")


def summarize(run: Run, *, timings: bool = False, region_times: bool = False, arguments: bool = False) -> Summary:
    """Reads all files of a run into a summary.

    Timings, the times of regions and arguments need extra passes, so they are read only on request.
    """
    summary = Summary(run)
    for recording in run.recordings():
        summary.add(recording)
        if timings and recording.health.readable:
            summary.formats[recording.format].timings.add(recording)
        if region_times and recording.health.readable:
            summary.formats[recording.format].timings.add_regions(recording.spans)
        if arguments and recording.health.readable:
            summary.formats[recording.format].add_arguments(recording.spans)
    summary.reports = {run.name_of(artifact.path): artifact.read() for artifact in run.reports}
    return summary
