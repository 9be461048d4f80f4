"""Builds spans from plain columns, for a source that is a flat list of records, such as a CSV file or a ledger."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from harness.memory import Store
from harness.profiler.columns import gathered, in_time_order, numbered
from harness.profiler.details import Arguments, ArgumentTable, Codes, Column, Details, Ints, Narrow
from harness.profiler.spans import Spans, SpanTable


class ListedDetails(Details):
    """Span details held in memory. Each column has one row per record, in the order of the original list."""

    def __init__(
        self,
        columns: Mapping[Column, Narrow],
        sizes: Mapping[Literal["grid", "workgroup"], Narrow] | None = None,
        arguments: ArgumentTable | None = None,
    ) -> None:
        self._columns, self._sizes, self._arguments = columns, sizes or {}, arguments

    def column(self, name: Column, ids: Codes) -> Ints:
        if name not in self._columns:
            return super().column(name, ids)
        return self._columns[name][ids].astype(np.int64, copy=False)

    def sizes(self, name: Literal["grid", "workgroup"], ids: Codes) -> Narrow:
        return self._sizes[name][ids] if name in self._sizes else super().sizes(name, ids)

    def argument_table(self) -> ArgumentTable:
        return self._arguments or ArgumentTable.empty(max(map(len, self._columns.values()), default=0))

    def arguments(self, ids: Codes) -> list[Arguments]:
        return [{**own} for own in self.argument_table().of_spans(ids)]


def listed_spans(
    strings: Sequence[str],
    name: Narrow,
    category: Narrow,
    start: Ints,
    end: Ints,
    lane: Narrow,
    details: Details,
    first_id: int = 0,
) -> Spans:
    """Builds spans from columns of records, which may be in any order. `name` and `category` index `strings`."""
    order = in_time_order(start, end).astype(np.int32)
    columns = Store(
        name=gathered(name, order).astype(np.int32, copy=False),
        category=gathered(category, order).astype(np.int32, copy=False),
        duration=gathered(end - start, order),
        start=gathered(start, order),
        unclosed=np.zeros(len(start), bool),
        lane=gathered(numbered(lane), order),
        id=order + first_id,
    )
    return Spans(SpanTable(strings, columns, details))
