"""Formats the summary of a run's contents that `rocprof-harness inspect` prints."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby
from statistics import median
from typing import TypeVar

from rich import filesize

from harness.profiler.format import formats, process_formats
from harness.profiler.metrics import BY_NAME, in_common_unit
from harness.report import costs
from harness.report.problems import shortened
from harness.report.table import aligned
from harness.run.archive import shown as shown_path
from harness.run.measurements import measurements_of
from harness.run.summary import Readings, Summary
from harness.text import listed, plain, ranges

T = TypeVar("T")

_MAX_FILES, _MAX_CATEGORIES, _MAX_METRICS, _MAX_TROUBLES = 4, 8, 20, 6
_MAX_KERNELS, _MAX_MEASUREMENTS, _MAX_KERNEL_NAME_LENGTH = 5, 8, 70
_INDEX = re.compile(r"\[\d+\]")


class Overview:
    def __init__(self, summary: Summary, *, everything: bool = False) -> None:
        self._summary, self._everything = summary, everything
        self._heads = [f"In {formats()[name].noun}" for name in sorted(summary.formats)]
        self._sides = [summary.formats[name] for name in sorted(summary.formats)]

    def lines(self, width: int) -> Iterator[str]:
        if self._summary.reports and not self._summary.files:
            yield from aligned([("Run", shown_path(str(self._summary.run.path)))])
            yield from ("", *self._report_lines(width))
            return
        if not self._summary.files:
            absent = " and ".join(f"no {format.title}" for format in process_formats().values())
            yield plain(f"{shown_path(str(self._summary.run.path))}: holds {absent}")
            return
        yield from aligned(list(self._facts(width)))
        spans = self._span_lines(width), self._argument_lines(width), *self._cost_lines()
        for section in (*spans, self._measurement_lines(), self._metric_lines(), self._health_lines()):
            if lines := list(section):
                yield from ("", *lines)
        if self._summary.reports:
            yield from ("", *self._report_lines(width))

    def _report_lines(self, width: int) -> Iterable[str]:
        """Returns the table of report files, such as timemory and causal profiles, with damaged files first."""
        reports = sorted(self._summary.reports.items(), key=lambda item: not item[1].health.troubles)
        shown, more = self._first_few(reports, _MAX_FILES)
        rows = [("Report", "Format", "Holds")]
        for name, one in shown:
            lines = [
                *(trouble.message for trouble in one.health.troubles),
                *(one.report.summary() if one.report else ()),
            ]
            rows += (("", "", line) if number else (name, one.format, line) for number, line in enumerate(lines))
        return [*(line if self._everything else shortened(line, max(width, 100)) for line in aligned(rows)), *more]

    def _facts(self, width: int) -> Iterator[tuple[str, str]]:
        summary, run, room = self._summary, self._summary.run, width - len("Processes  ")
        yield "Run", f"{shown_path(str(run.path))}{' (simulated)' if summary.simulated else ''}"
        files, more = self._first_few(
            [(name, filesize.decimal(one.size), one.writer) for name, one in summary.files.items()], _MAX_FILES
        )
        for number, line in enumerate([*aligned(files, right=[1]), *more]):
            yield "" if number else "Files", line
        if run.profiler_version:
            yield "Profiler", run.profiler_version
        if summary.times:
            yield "Duration", f"{(max(summary.times) - min(summary.times)) / 1e9:,.3f} s"
        processes = [f"{pid} {name}".strip() for pid, name in sorted(summary.processes.items())]
        yield "Processes", self._listed(processes, room) or "none named"
        models = groupby(sorted(summary.gpus), key=summary.gpus.__getitem__)
        yield "GPUs", ", ".join(f"{ranges(gpus)} {model}".strip() for model, gpus in models) or "none named"

    def _span_lines(self, width: int) -> Iterable[str]:
        """Returns the table of span counts, with a row for each category, or with `--all` for each span name."""
        counts: dict[tuple[str, ...], list[int]] = defaultdict(lambda: [0] * len(self._sides))
        names: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
        for column, side in enumerate(self._sides):
            for category, by_name in side.spans.items():
                for name, count in by_name.items():
                    key: tuple[str, ...] = (category, name) if self._everything else (category,)
                    counts[key][column] += count
                    names[key][name] += count
        if not counts:
            return ["No spans"]
        keys, more = self._first_few(sorted(counts, key=lambda key: (-sum(counts[key]), key)), _MAX_CATEGORIES)
        rows = [["Category", *self._heads]]
        rows += ([key[0] or "(none)", *(f"{count:,}" if count else "-" for count in counts[key])] for key in keys)
        numbers = range(1, len(rows[0]))
        room = width - len(next(aligned(rows, range(len(rows[0]))))) - 2
        rows[0].append("Span names")
        for row, key in zip(rows[1:], keys, strict=True):
            row.append(self._listed([name or "(none)" for name, _ in names[key].most_common()], room))
        return [*aligned(rows, numbers), *more]

    def _argument_lines(self, width: int) -> Iterable[str]:
        """Returns the table of argument names, most common first.

        It has a row per category, or per span name with `--all`.
        """
        names: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
        for side in self._sides:
            for (category, name), arguments in side.arguments.items():
                for argument in arguments:
                    key = (category or "(none)", name) if self._everything else (category or "(none)",)
                    names[key][argument] += side.spans[category][name]
        if not names:
            return []
        keys, more = self._first_few(sorted(names, key=lambda key: (-max(names[key].values()), key)), _MAX_CATEGORIES)
        heads = ["Category", "Span name"] if self._everything else ["Category"]
        room = width - max(len(key[0]) for key in (heads, *keys)) - 2
        rows = [[*key, self._listed([name for name, _ in names[key].most_common()], room)] for key in keys]
        return [*aligned([[*heads, "Arguments"], *rows]), *more]

    def _cost_lines(self) -> Iterator[list[str]]:
        timings = [side.timings for side in self._sides]
        yield self._time_lines("Kernel", costs.kernel_rows(timings, whole_names=self._everything))
        copies, more = self._first_few(costs.copy_rows(timings), _MAX_KERNELS)
        if copies:
            yield [*aligned([["Copy", "Count", "Total", "Mean", "Bytes"], *copies], range(1, 5)), *more]
        yield self._time_lines("Region", costs.region_rows(timings))

    def _time_lines(self, title: str, rows: Sequence[list[str]]) -> list[str]:
        rows, more = self._first_few(rows, _MAX_KERNELS)
        if not self._everything:
            rows = [[shortened(name, _MAX_KERNEL_NAME_LENGTH), *times] for name, *times in rows]
        return [*aligned([[title, "Count", "Total", "Mean"], *rows], range(1, 4)), *more] if rows else []

    def _measurement_lines(self) -> Iterable[str]:
        rows = costs.measurement_rows(measurements_of(self._summary.run), each=self._everything)
        shown, more = self._first_few(rows, _MAX_MEASUREMENTS)
        heads = ["Measurement", "Count", "Range", "Place" if self._everything else "Worst"]
        return [*aligned([heads, *shown], [1]), *more] if rows else []

    def _metric_lines(self) -> Iterable[str]:
        """Returns the table of metrics. Without `--all`, metrics such as `CPU [0]` and `CPU [1]` share a row."""
        groups: dict[tuple[str, ...], list[list[Readings]]] = defaultdict(lambda: [[] for _ in self._sides])
        for column, side in enumerate(self._sides):
            for (name, _, _), one in side.series.items():
                groups[(one.metric, name) if self._everything else (_INDEX.sub("[0]", one.metric),)][column].append(one)
        if not groups:
            return ["No counters"]
        keys, more = self._first_few(sorted(groups, key=lambda key: (key[0] not in BY_NAME, key)), _MAX_METRICS)
        heads = ["Metric", "Name in the file", "GPUs", "Links"] if self._everything else ["Metric", "GPUs", "Links"]
        rows = [[*heads, *self._heads, "Rate", "Range"], *(_metric_row(groups[key], key[1:]) for key in keys)]
        return [*aligned(rows, range(len(heads), len(rows[0]) - 1)), *more]

    def _health_lines(self) -> Iterable[str]:
        troubles, more = self._first_few(list(_troubles(self._summary)), _MAX_TROUBLES)
        lines = [*troubles, *more] or ["no truncation, damage, recorded loss or unclosed span"]
        return aligned([("" if number else "Health", line) for number, line in enumerate(lines)])

    def _first_few(self, items: Sequence[T], most: int) -> tuple[Sequence[T], list[str]]:
        """Returns the items to show, and a line that says how many more there are if some are left out."""
        if self._everything or len(items) <= most + 1:
            return items, []
        return items[:most], [f"and {len(items) - most:,} more; --all lists them"]

    def _listed(self, items: Sequence[str], room: int) -> str:
        room = max(room, 40)
        if self._everything or sum(len(item) + 2 for item in items) - 2 <= room:
            return ", ".join(items)
        room -= len(f" and {len(items):,} more")
        first = items[0] if len(items[0]) <= room else items[0][: room - 3] + "..."
        fitting = sum(width - 2 <= room for width in accumulate(len(item) + 2 for item in items))
        return listed([first, *items[1:]], max(fitting, 1))


def _metric_row(sides: Sequence[Sequence[Readings]], names_in_file: Sequence[str]) -> list[str]:
    series = [one for side in sides for one in side]
    rates = [one.hertz for one in series if one.hertz]
    return [
        _joint_name({one.metric for one in series}) or "(none)",
        *names_in_file,
        ranges(one.gpu for one in series if one.gpu is not None),
        ranges(one.link for one in series if one.link is not None),
        *(f"{sum(one.samples for one in side):,}" if side else "-" for side in sides),
        f"{_number(round(median(rates), 1))} Hz" if rates else "",
        _range(series),
    ]


def _joint_name(names: set[str]) -> str:
    """Joins names that differ only in an index: `CPU [0]` and `CPU [1]` become `CPU [0-1]`."""
    columns = zip(*(_INDEX.findall(name) for name in names), strict=True)
    indices = (ranges(int(index[1:-1]) for index in column) for column in columns)
    return _INDEX.sub(lambda _: f"[{next(indices)}]", min(names))


def _range(series: Sequence[Readings]) -> str:
    low, high = min(one.low for one in series), max(one.high for one in series)
    unsupported = sum(one.unsupported for one in series)
    if low > high:
        return "not supported" if unsupported else "no readings"
    (low, unit), (high, _) = (in_common_unit(value, max(one.unit for one in series)) for value in (low, high))
    values = f"{' to '.join(dict.fromkeys(map(_number, (low, high))))} {unit}".rstrip()
    return f"{values}; {unsupported:,} not supported" if unsupported else values


def _troubles(summary: Summary) -> Iterator[str]:
    for path, cause in summary.run.damaged.items():
        yield f"{summary.run.name_of(path)}: {cause}"
    for name, file in summary.files.items():
        for trouble in file.health.troubles:
            yield f"{name}: {'warning' if trouble.benign else trouble.reason}: {trouble.message}"
        if file.unclosed:
            yield f"{name}: unclosed-slice: {file.unclosed:,} of {file.spans:,} spans never end"
        if unread := [f"{count:,} {kind}" for kind, count in file.health.unread.items()]:
            yield f"{name}: not read: {', '.join(unread)}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
