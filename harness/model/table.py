"""The events of one domain in one source, as columns that are read when they are asked for."""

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
    """The name of its source in a sentence, such as `trace`."""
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
        """-1 stands where the source does not say. A grid or a workgroup is a row of x, y and z."""
        if name == "grid" or name == "workgroup":
            return self.spans.sizes(name)
        return self.spans.column(name)

    @property
    def end(self) -> Ints:
        """Slices that overlap on one track swap their ends, so an annotation has the true one."""
        return self._or_the_end("noted_end")

    def _or_the_end(self, name: Column) -> Ints:
        times = self.spans.column(name)
        np.add(self.spans.start, self.spans.duration, out=times, where=times == UNKNOWN)
        return times

    def readings(self, edge: str) -> tuple[Ints, Ints]:
        """The earliest and the latest time of each start or end, in a source that has readings around its events."""
        if edge == "start":
            return self.spans.start, self._or_the_end("latest_start")
        inner = self.spans.column("earliest_end")
        return np.maximum(self.spans.start, inner, out=inner), self.spans.end

    @property
    def has_an_end(self) -> Mask:
        """False for a span that never ends, and for overlapping work whose true end is not annotated."""
        spans = self.spans
        if not (self.conventions.has_flows and self.domain.table in ("dispatch", "copy") and spans.depth.any()):
            return ~spans.unclosed
        order = np.argsort(spans.lane, kind="stable")
        nested = spans.depth[order] > 0
        overlapping = np.empty(len(spans), bool)
        overlapping[order] = nested | np.append(nested[1:], False)
        return np.asarray(~spans.unclosed & ~(overlapping & (spans.column("noted_end") == UNKNOWN)))
