"""Builds the tables of `inspect` that list the most expensive kernels, copies and regions, and a run's measurements."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from rich import filesize

from harness import measures
from harness.grouping import grouped
from harness.profiler.details import Ints
from harness.profiler.names import plain_kernel_name
from harness.result import Measured
from harness.run.timings import Timings
from harness.text import duration


def kernel_rows(sides: Iterable[Timings], *, whole_names: bool) -> list[list[str]]:
    """Returns a row for each kernel, with its name, launch count, total time and mean time. The largest total is first.

    `sides` has the timings from each file format. The format that recorded the most launches is used.
    """
    fullest = max((side.kernels for side in sides), key=lambda kernels: _count(kernels.values()), default={})
    by_name: dict[str, list[Ints]] = defaultdict(list)
    for name, durations in fullest.items():
        by_name[name if whole_names else plain_kernel_name(name) or name] += durations
    return [[name or "(none)", *_times(by_name[name])] for name in _longest_first(by_name)]


def copy_rows(sides: Iterable[Timings]) -> list[list[str]]:
    """Returns each copy direction's count, total and mean time, and its total bytes if the files record sizes."""
    fullest = max(sides, key=lambda side: (_count(side.copies.values()), side.has_sizes), default=Timings())
    by_direction: dict[str, list[Ints]] = defaultdict(list)
    moved: dict[str, int] = defaultdict(int)
    for (direction, size), durations in fullest.copies.items():
        by_direction[direction] += durations
        moved[direction] += size * _count([durations])
    return [
        [name or "(none)", *_times(by_direction[name]), filesize.decimal(moved[name]) if fullest.has_sizes else "-"]
        for name in _longest_first(by_direction)
    ]


def region_rows(sides: Iterable[Timings]) -> list[list[str]]:
    """Returns the name, count, total time and mean time of each region that the program marked."""
    fullest = max((side.regions for side in sides), key=lambda regions: _count(regions.values()), default={})
    return [[name or "(none)", *_times(fullest[name])] for name in _longest_first(fullest)]


def measurement_rows(measurements: Sequence[Measured], *, each: bool) -> list[list[str]]:
    """Returns each measurement's title, count, range of values, and worst GPU or link.

    Measurements that differ only in their GPU, link or rank share a row, unless `each` is set.
    """
    rows = []
    for peers in grouped(measurements, measures.identity if each else measures.kind).values():
        first = peers[0]
        low, high = min(peers, key=lambda one: one.value), max(peers, key=lambda one: one.value)
        values = dict.fromkeys(measures.amount(one.value, one.unit) for one in (low, high))
        worst = measures.place(low if measures.higher_is_better(first) else high)
        title = measures.title(first) + ("" if measures.is_peak(first) else ", not peak")
        shows_worst = len(peers) == 1 or len(values) > 1
        rows.append([title, f"{len(peers):,}", " to ".join(values), worst if shows_worst else ""])
    return rows


def _count(groups: Iterable[list[Ints]]) -> int:
    return sum(len(durations) for group in groups for durations in group)


def _total(group: list[Ints]) -> float:
    return float(np.concatenate(group).sum(dtype=float))


def _longest_first(groups: dict[str, list[Ints]]) -> list[str]:
    return sorted(groups, key=lambda name: (-_total(groups[name]), name))


def _times(group: list[Ints]) -> list[str]:
    count, total = _count([group]), _total(group)
    return [f"{count:,}", duration(total), duration(total / count)]
