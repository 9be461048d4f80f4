"""What is in a run, on one screen."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import TypeVar

import numpy as np

from harness.artifacts.names import BY_NAME
from harness.artifacts.recording import Format, Recording, Series
from harness.artifacts.run import Run
from harness.report.table import Rows, aligned
from harness.report.text import plain

T = TypeVar("T")

_FORMATS: dict[Format, str] = {"perfetto": "In trace", "rocpd": "In database"}
_MOST_FILES, _MOST_CATEGORIES, _MOST_METRICS, _MOST_TROUBLES = 4, 8, 20, 6
_INDEX = re.compile(r"\[\d+\]")


@dataclass
class _Spans:
    counts: Counter[Format] = field(default_factory=Counter)
    names: Counter[str] = field(default_factory=Counter)


@dataclass
class _Metric:
    """All series of one metric, or of metrics that differ in an index alone."""

    names: set[str] = field(default_factory=set)
    gpus: set[int] = field(default_factory=set)
    links: set[int] = field(default_factory=set)
    counts: Counter[Format] = field(default_factory=Counter)
    rates: list[float] = field(default_factory=list)
    unit: str = ""
    low: float = math.inf
    high: float = -math.inf
    unsupported: int = 0

    def add(self, series: Series, format: Format) -> None:
        self.names.add(series.metric)
        self.gpus |= {series.gpu} if series.gpu is not None else set()
        self.links |= {series.link} if series.link is not None else set()
        self.counts[format] += len(series.times)
        self.unit = self.unit or series.unit
        self.unsupported += int(series.unsupported.sum())
        self.low = float(series.readings.min(initial=self.low))
        self.high = float(series.readings.max(initial=self.high))
        if len(series.times) and (nanoseconds := int(series.times[-1]) - int(series.times[0])):
            self.rates.append((len(series.times) - 1) * 1e9 / nanoseconds)

    def name(self) -> str:
        first = min(self.names)
        if len(self.names) == 1:
            return first
        columns = zip(*(_INDEX.findall(name) for name in self.names), strict=True)
        indices = (_ranges(int(index[1:-1]) for index in column) for column in columns)
        return _INDEX.sub(lambda _: f"[{next(indices)}]", first)

    def range(self) -> str:
        if self.low > self.high:
            return "not supported" if self.unsupported else "no readings"
        values = " to ".join(dict.fromkeys(map(_number, (self.low, self.high))))
        return f"{values} {self.unit}".rstrip() + f"; {self.unsupported:,} not supported" * bool(self.unsupported)


class Overview:
    """Reads a run's files one at a time, and keeps only their totals."""

    def __init__(self, run: Run, *, everything: bool = False) -> None:
        self.readable = False
        self._run, self._everything = run, everything
        self._files: list[tuple[str, str, str]] = []
        self._formats: set[Format] = set()
        self._times: list[int] = []
        self._processes: dict[int, str] = {}
        self._gpus: dict[int, str] = {}
        self._spans: dict[tuple[str, ...], _Spans] = defaultdict(_Spans)
        self._metrics: dict[tuple[str, ...], _Metric] = defaultdict(_Metric)
        self._troubles = [f"{run.name_of(path)}: {cause}" for path, cause in run.damaged.items()]
        for recording in run.recordings():
            self._add(recording)

    def lines(self, width: int) -> Iterator[str]:
        if not self._files:
            yield plain(f"{self._run.path}: holds no Perfetto trace and no rocpd database")
            return
        yield from aligned(list(self._facts(width)))
        formats = [format for format in _FORMATS if format in self._formats]
        for section in (self._span_lines(formats, width), self._metric_lines(formats), self._health_lines()):
            yield ""
            yield from section

    def _add(self, recording: Recording) -> None:
        name = self._run.name_of(recording.path)
        self.readable |= recording.health.readable
        self._files.append((name, _size(recording.path.stat().st_size), recording.writer))
        self._formats.add(recording.format)
        self._processes |= {pid: self._processes.get(pid) or name for pid, name in recording.processes.items()}
        self._gpus |= {agent.index: f"{agent.product} {agent.arch}".strip() for agent in recording.agents}
        self._troubles += (f"{name}: {trouble}" for trouble in _troubles(recording))
        self._add_spans(recording)
        for series in recording.series:
            key = (series.metric, series.name) if self._everything else (_INDEX.sub("[0]", series.metric),)
            self._metrics[key].add(series, recording.format)
            self._times += (*series.times[:1].tolist(), *series.times[-1:].tolist())
            if series.gpu is not None:
                self._gpus.setdefault(series.gpu, "")

    def _add_spans(self, recording: Recording) -> None:
        spans = recording.spans
        if not len(spans):
            return
        self._times += int(spans.start.min()), int((spans.start + spans.duration * ~spans.unclosed).max())
        pairs, counts = np.unique(spans.category.astype(np.int64) << 32 | spans.name, return_counts=True)
        for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True):
            category, name = spans.strings[pair >> 32], spans.strings[pair & 0xFFFFFFFF]
            totals = self._spans[(category, name) if self._everything else (category,)]
            totals.counts[recording.format] += count
            totals.names[name] += count

    def _facts(self, width: int) -> Iterator[tuple[str, str]]:
        run, room = self._run, width - len("Processes  ")
        simulated = run.record and run.record.simulated
        yield "Run", f"{run.path}{' (simulated)' if simulated else ''}"
        files, more = self._some(self._files, _MOST_FILES)
        for number, line in enumerate([*aligned(files, right=[1]), *more]):
            yield "" if number else "Files", line
        if run.profiler_version:
            yield "Profiler", run.profiler_version
        if self._times:
            yield "Duration", f"{(max(self._times) - min(self._times)) / 1e9:,.3f} s"
        processes = [f"{pid} {name}".strip() for pid, name in sorted(self._processes.items())]
        yield "Processes", self._listed(processes, room) or "none named"
        models = groupby(sorted(self._gpus), key=self._gpus.__getitem__)
        yield "GPUs", ", ".join(f"{_ranges(gpus)} {model}".strip() for model, gpus in models) or "none named"

    def _span_lines(self, formats: list[Format], width: int) -> Iterable[str]:
        if not self._spans:
            return ["No spans"]
        entries, more = self._some(
            sorted(self._spans.items(), key=lambda entry: (-entry[1].counts.total(), entry[0])), _MOST_CATEGORIES
        )
        rows = [["Category", *map(_FORMATS.__getitem__, formats)]]
        rows += ([key[0] or "(none)", *_counts(totals.counts, formats)] for key, totals in entries)
        room = width - len(next(aligned(rows, range(len(rows[0]))))) - 2
        names = ([name or "(none)" for name, _ in totals.names.most_common()] for _, totals in entries)
        last = ["Span names", *(self._listed(commonest, room) for commonest in names)]
        return [*aligned([[*row, cell] for row, cell in zip(rows, last, strict=True)], range(1, len(rows[0]))), *more]

    def _metric_lines(self, formats: list[Format]) -> Iterable[str]:
        if not self._metrics:
            return ["No counters"]
        entries, more = self._some(
            sorted(self._metrics.items(), key=lambda entry: (entry[0][0] not in BY_NAME, entry[0])), _MOST_METRICS
        )
        heads = ["Metric", *["Name in the file"] * self._everything, "GPUs", "Links"]
        rows: Rows = [
            [*heads, *map(_FORMATS.__getitem__, formats), "Rate", "Range"],
            *(
                [
                    metric.name() or "(none)",
                    *key[1:],
                    _ranges(metric.gpus),
                    _ranges(metric.links),
                    *_counts(metric.counts, formats),
                    f"{_number(round(float(np.median(metric.rates)), 1))} Hz" if metric.rates else "",
                    metric.range(),
                ]
                for key, metric in entries
            ),
        ]
        return [*aligned(rows, range(len(heads), len(rows[0]) - 1)), *more]

    def _health_lines(self) -> Iterable[str]:
        troubles, more = self._some(self._troubles, _MOST_TROUBLES)
        lines = [*troubles, *more] or ["no truncation, damage, recorded loss or unclosed span"]
        return aligned([("" if number else "Health", line) for number, line in enumerate(lines)])

    def _some(self, items: Sequence[T], most: int) -> tuple[Sequence[T], list[str]]:
        """The items to show, and a line about the others."""
        if self._everything or len(items) <= most + 1:
            return items, []
        return items[:most], [f"and {len(items) - most:,} more; --all lists them"]

    def _listed(self, items: Sequence[str], room: int) -> str:
        room = max(room, 40)
        if self._everything or sum(len(item) + 2 for item in items) - 2 <= room:
            return ", ".join(items)
        room -= len(f" and {len(items):,} more")
        shown = [items[0] if len(items[0]) <= room else items[0][: room - 3] + "..."]
        while len(shown) < len(items) and len(", ".join(items[: len(shown) + 1])) <= room:
            shown.append(items[len(shown)])
        return ", ".join(shown) + f" and {len(items) - len(shown):,} more" * (len(shown) < len(items))


def _troubles(recording: Recording) -> Iterator[str]:
    for trouble in recording.health.troubles:
        yield f"{'warning' if trouble.benign else trouble.reason}: {trouble.message}"
    if unclosed := int(recording.spans.unclosed.sum()):
        yield f"unclosed-slice: {unclosed:,} of {len(recording.spans):,} spans never end"
    if unread := recording.health.unread:
        yield "packets of kinds that are not read: " + ", ".join(f"{count:,} {kind}" for kind, count in unread.items())


def _counts(counts: Counter[Format], formats: list[Format]) -> list[str]:
    return [f"{counts[format]:,}" if format in counts else "-" for format in formats]


def _ranges(numbers: Iterable[int]) -> str:
    """`0-3,7`."""
    runs = groupby(enumerate(sorted(set(numbers))), key=lambda entry: entry[1] - entry[0])
    stretches = ([number for _, number in run] for _, run in runs)
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in stretches)


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def _size(size: int) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return f"{size} B"
