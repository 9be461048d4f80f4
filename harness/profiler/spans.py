"""Stores spans (regions, API calls, kernels and copies) as numpy columns."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from harness.memory import Store, stored_column
from harness.profiler.columns import depths, gathered, tally
from harness.profiler.details import UNKNOWN, Arguments, Codes, Column, Details, Ints, Mask, Narrow
from harness.profiler.names import direction_of
from harness.text import moment

_BOOT_NS, _SHORTEST_UPTIME_NS = 10**6, 5 * 10**9
_MAX_ROWS_CACHED = 4_000_000
"""A selection with more rows than this does not cache its columns, which saves much memory."""
_RARELY_USED, _MAX_ROWS_CACHED_IF_RARE = ("category", "depth", "lane"), 100_000


class SpanTable(Struct, frozen=True, eq=False):
    """All spans of one file, sorted by start time. The properties of `Spans` describe the columns."""

    strings: Sequence[str]
    columns: Store
    """The columns `name`, `category`, `start`, `duration`, `unclosed` and `lane`, and optionally `id` and `depth`.

    Without `id`, a span's id is its row number. Without `depth`, the depth is computed from the times.
    """
    details: Details


class Spans:
    """A selection of one file's spans. It copies a column only when that column is used."""

    def __init__(self, table: SpanTable, rows: Codes | None = None) -> None:
        self._table, self._rows = table, rows
        self._kept: dict[str, NDArray[Any]] = {}
        self._counted: dict[str, dict[int, int]] = {}
        self.strings = table.strings
        """The strings that `name` and `category` index. A missing name or category is the empty string."""
        self.details = table.details

    @classmethod
    def none(cls) -> Spans:
        codes, ints = np.empty(0, np.int32), np.empty(0, np.int64)
        columns = dict.fromkeys(("name", "category", "depth", "lane"), codes)
        return cls(SpanTable((), Store(start=ints, duration=ints, unclosed=np.empty(0, bool), **columns), Details()))

    def __len__(self) -> int:
        return len(self._table.columns["start"] if self._rows is None else self._rows)

    def __getitem__(self, rows: Mask | NDArray[np.integer[Any]] | slice) -> Spans:
        if not isinstance(rows, slice) and rows.dtype == bool and len(rows) == len(self) and rows.all():
            return self  # keeps the cached columns
        if self._rows is not None:
            return Spans(self._table, self._rows[rows])
        if isinstance(rows, slice):
            return Spans(self._table, np.arange(*rows.indices(len(self)), dtype=np.int32))
        if rows.dtype == bool:
            rows = rows.nonzero()[0]
        return Spans(self._table, rows.astype(np.int32))

    def renamed(self, names: Mapping[str, str]) -> Spans:
        return Spans(replace(self._table, strings=[names.get(text, text) for text in self.strings]), self._rows)

    def _selected(self, name: str) -> NDArray[Any]:
        if name in self._kept:
            return self._kept[name]
        whole = self._table.columns[name]
        column = whole if self._rows is None else gathered(whole, self._rows)
        if len(column) <= (_MAX_ROWS_CACHED_IF_RARE if name in _RARELY_USED else _MAX_ROWS_CACHED):
            self._kept[name] = column
        return column

    @property
    def rows(self) -> Codes:
        """Each selected span's row number among all spans of the file."""
        return np.arange(len(self), dtype=np.int32) if self._rows is None else self._rows

    @property
    def name(self) -> Codes:
        return self._selected("name")

    @property
    def category(self) -> Codes:
        return self._selected("category")

    @property
    def start(self) -> Ints:
        return self._selected("start")

    @property
    def duration(self) -> Ints:
        return self._selected("duration")

    @property
    def unclosed(self) -> Mask:
        """A mask of the spans that never end. Their durations are meaningless."""
        return self._selected("unclosed")

    @property
    def depth(self) -> Codes:
        if "depth" not in (columns := self._table.columns):
            columns["depth"] = depths(columns["start"], columns["start"] + columns["duration"], columns["lane"])
        return self._selected("depth")

    @property
    def lane(self) -> Codes:
        """The id of each span's lane. A lane is a track in a trace, or a thread or queue in other formats."""
        return self._selected("lane")

    @property
    def id(self) -> Codes:
        """The id by which the file's reader looks up each span's details."""
        if "id" in self._table.columns:
            return self._selected("id")
        return np.arange(len(self), dtype=np.int32) if self._rows is None else self._rows

    def column(self, name: Column) -> Ints:
        """Returns a field's value for each span, or -1 where the file does not record it."""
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

    def sizes(self, name: Literal["grid", "workgroup"]) -> Narrow:
        return self.details.sizes(name, self.id)

    @property
    def grid(self) -> Ints:
        """Each kernel's grid size in threads, as a row of x, y and z."""
        return self.sizes("grid").astype(np.int64, copy=False)

    @property
    def workgroup(self) -> Ints:
        return self.sizes("workgroup").astype(np.int64, copy=False)

    @property
    def direction(self) -> NDArray[np.object_]:
        """Each copy's direction, such as `host-to-device`. It is an empty string for other spans."""
        return np.array([direction_of(text) for text in self.strings], object)[self.name]

    @property
    def origin(self) -> int | None:
        """The start time of the file's first span, or None if the file has no spans."""
        starts = self._table.columns["start"]
        return int(starts[0]) if len(starts) else None

    def at(self, time: float) -> str:
        """Formats a timestamp for a message, as the time since the file's first span."""
        return moment(int(time) - (self.origin or 0))

    def label(self, row: int) -> str:
        return self.strings[int(self._table.columns["name"][row if self._rows is None else self._rows[row]])]

    def argument(self, *names: str, parse: Callable[[str], int]) -> Ints:
        """Returns one argument of each span, converted by `parse`, or UNKNOWN for a span that lacks it.

        `names` lists the names that the argument may have.
        """
        by_set = self.details.argument_table().parsed_by_set(names, parse)
        return np.full(len(self), UNKNOWN) if by_set is None else gathered(by_set, self._argument_sets)

    @stored_column
    def _argument_sets(self) -> Narrow:
        return gathered(self.details.argument_table().set_of_span, self.id)

    def having(self, column: Literal["name", "category"], test: Callable[[str], object]) -> Mask:
        """Returns a mask of the spans whose name or category passes `test`.

        For example, `spans.having("name", str.isupper)` marks the spans with upper-case names.
        """
        counts = self.codes(column)
        passing = [code for code in counts if test(self.strings[code])]
        if len(passing) in (0, len(counts)):
            return np.full(len(self), bool(passing))
        codes = getattr(self, column)
        if len(passing) > 3:
            passes = np.zeros(len(self.strings), bool)
            passes[passing] = True
            return gathered(passes, codes)
        found = np.zeros(len(self), dtype=bool)
        for code in passing:  # a few comparisons are quicker than a look-up
            found |= codes == code
        return found

    def count_by(self, column: Literal["name", "category"]) -> dict[str, int]:
        counts: dict[str, int] = {}
        for code, count in self.codes(column).items():
            counts[self.strings[code]] = counts.get(self.strings[code], 0) + count
        return counts

    def codes(self, column: Literal["name", "category"]) -> dict[int, int]:
        """Returns the number of spans with each name or category, keyed by its index in `strings`."""
        if column not in self._counted:
            counts = tally(getattr(self, column))
            codes = np.flatnonzero(counts)
            self._counted[column] = dict(zip(codes.tolist(), counts[codes].tolist(), strict=True))
        return self._counted[column]

    def arguments(self) -> list[Arguments]:
        """Returns each span's arguments, read from the file on demand. A trace's keys lose their `debug.` prefix."""
        return self.details.arguments(self.id)

    @property
    def starting_at_boot(self) -> int:
        """The number of spans whose start time is wrongly close to 0, which is when the machine booted.

        It is 0 unless all other timestamps are at least 5 s after boot, since a clock could really start at 0.
        """
        count = int(self.start.searchsorted(_BOOT_NS))
        next_times = np.append(self[:count].end, self.start[count : count + 1])
        return count if count and next_times.min() > _SHORTEST_UPTIME_NS else 0

    @cached_property
    def main_region(self) -> tuple[int, int] | None:
        """The start and end of the `host` region that rocprof-sys puts around the program, or None if there is none.

        If the file holds several programs, the interval covers them all.
        """
        outermost = self[self.having("category", "host".__eq__) & (self.depth == 0) & ~self.unclosed]
        if self.starting_at_boot:
            outermost = outermost[outermost.start >= _BOOT_NS]
        if (longest := int(outermost.duration.max(initial=0))) <= 0:
            return None
        programs = outermost[outermost.duration >= longest // 2]
        start, end = int(programs.start[0]), int(programs.end.max())
        return (start, end) if start <= self.start[len(self) // 2] <= end else None
