"""The events of one domain in one source, stored as columns that are read on demand."""

from __future__ import annotations

from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from harness.model.domains import Domain
from harness.model.schema import TABLES, Field, FieldName
from harness.profiler.details import UNKNOWN, Column, Ints, Mask, Narrow
from harness.profiler.recording import Conventions
from harness.profiler.spans import Spans


class Table(Struct, frozen=True, eq=False):
    source: str
    """The name of the table's source in messages, such as `trace`."""
    domain: Domain
    spans: Spans
    conventions: Conventions

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, rows: Mask | Narrow) -> Table:
        return replace(self, spans=self.spans[rows])

    @property
    def fields(self) -> tuple[Field, ...]:
        return TABLES[self.domain.table]

    def column(self, name: FieldName) -> NDArray[Any]:
        """Returns a field's value for each event, or -1 where it is unknown.

        For `grid` and `workgroup`, each value is a row of three sizes: x, y and z.
        """
        if name == "grid" or name == "workgroup":
            return self.spans.sizes(name)
        return self.spans.column(name)

    @property
    def end(self) -> Ints:
        """The end time of each event, from its `end_ns` annotation if it has one.

        A slice's own end is less reliable, because Perfetto swaps the ends of slices that overlap on one track.
        """
        return self._column_or_end("noted_end")

    def _column_or_end(self, name: Column) -> Ints:
        times = self.spans.column(name)
        np.add(self.spans.start, self.spans.duration, out=times, where=times == UNKNOWN)
        return times

    def readings(self, edge: str) -> tuple[Ints, Ints]:
        """Returns a lower and an upper bound for each event's start time or end time. `edge` is "start" or "end".

        In a ledger the bounds differ, because the workload reads the clock just before and just after an event starts
        or ends.
        """
        if edge == "start":
            return self.spans.start, self._column_or_end("latest_start")
        inner = self.spans.column("earliest_end")
        return np.maximum(self.spans.start, inner, out=inner), self.spans.end

    @property
    def has_an_end(self) -> Mask:
        """A mask of the events whose end time is known.

        It excludes unclosed spans, and overlapping kernels or copies whose true end is not annotated.
        """
        spans = self.spans
        if not (self.conventions.has_flows and self.domain.table in ("dispatch", "copy") and spans.depth.any()):
            return ~spans.unclosed
        order = np.argsort(spans.lane, kind="stable")
        nested = spans.depth[order] > 0
        overlapping = np.empty(len(spans), bool)
        overlapping[order] = nested | np.append(nested[1:], False)
        return np.asarray(~spans.unclosed & ~(overlapping & (spans.column("noted_end") == UNKNOWN)))
