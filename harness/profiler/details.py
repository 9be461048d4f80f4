"""What a file says of its spans beyond names and times. It is read on demand, as columns."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Literal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from harness.grouping import grouped

Ints = NDArray[np.int64]
Codes = NDArray[np.int32]
Mask = NDArray[np.bool_]
Arguments = dict[str, int | float | str | None]

UNKNOWN = -1
"""The file does not say."""

Column = Literal[
    "gpu",
    "correlation",
    "thread",
    "stream",
    "bytes",
    "process",
    "agent",
    "source",
    "destination",
    "dispatch",
    "flow",
    "end",
]
"""`agent`, `source` and `destination` count CPUs too. `end` is a trace's own note of it, beside the slice's."""


class ArgumentTable(Struct, frozen=True, dict=True):
    """A row for each argument of each span."""

    span_count: int
    span: Codes
    """A `Spans.id`."""
    pair: Codes
    pairs: Sequence[tuple[str, str | None]]
    """Each distinct name and value."""
    left_out: frozenset[str] = frozenset()
    """Names that the file may have and the table never does."""
    annotated: bool = True
    """False for a trace that was written without arguments."""

    def of_span(self, id: int) -> dict[str, str | None]:
        return dict(self.pairs[code] for code in self.pair[self.span == id].tolist())

    def parsed(self, names: Sequence[str], ids: Codes, parse: Callable[[str], int]) -> Ints:
        """Each span's argument of one of these names, as a number. Each distinct value is parsed once."""
        codes = [code for name in names for code in self._codes_by_name.get(name, ())]
        if not codes:
            return np.full(len(ids), UNKNOWN)
        numbers = np.full(len(self.pairs) + 1, UNKNOWN)
        numbers[codes] = [parse(self.pairs[code][1] or "") for code in codes]
        wanted = np.zeros(len(self.pairs), bool)
        wanted[codes] = True
        rows = np.flatnonzero(wanted.take(self.pair))
        pair_of_span = np.full(self.span_count, len(self.pairs), np.int32)
        pair_of_span[self.span[rows]] = self.pair[rows]
        return numbers.take(pair_of_span.take(ids))

    @cached_property
    def _codes_by_name(self) -> dict[str, list[int]]:
        """Of the pairs that have a value."""
        valued = (code for code, (_, value) in enumerate(self.pairs) if value is not None)
        return grouped(valued, lambda code: self.pairs[code][0])


class Details:
    """Those of a file with no spans. Each format that has some has a subclass."""

    def column(self, name: Column, ids: Codes) -> Ints:
        return np.full(len(ids), UNKNOWN)

    def sizes(self, name: Literal["grid", "workgroup"], ids: Codes) -> Ints:
        """A row of x, y and z for each span."""
        return np.full((len(ids), 3), UNKNOWN)

    def argument_table(self) -> ArgumentTable:
        return ArgumentTable(0, np.empty(0, np.int32), np.empty(0, np.int32), ())

    def arguments(self, ids: Codes) -> list[Arguments]:
        return [{} for _ in ids]
