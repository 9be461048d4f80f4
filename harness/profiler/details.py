"""What a file says of its spans beyond names and times. It is read on demand, as columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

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


@dataclass(frozen=True)
class ArgumentTable:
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
        wanted = np.array([name in names and value is not None for name, value in self.pairs], bool)
        numbers = np.zeros(len(self.pairs), np.int64)
        numbers[wanted] = [parse(self.pairs[code][1] or "") for code in np.flatnonzero(wanted).tolist()]
        rows = np.flatnonzero(wanted[self.pair])
        column = np.full(self.span_count, UNKNOWN)
        column[self.span[rows]] = numbers[self.pair[rows]]
        return column[ids]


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


def find(ids: Ints, wanted: Ints) -> tuple[NDArray[np.intp], Mask]:
    """For each wanted id: its row among `ids`, and whether it is there at all."""
    if not len(ids):
        return np.zeros(len(wanted), np.intp), np.zeros(len(wanted), bool)
    if ids.min() >= 0 and ids.max() < 2 * len(wanted):  # a table of rows by id is then cheaper than searching
        by_id = np.zeros(ids.max() + 1, np.intp)
        by_id[ids] = np.arange(len(ids))
        rows = by_id.take(wanted, mode="clip")
    else:
        order = np.argsort(ids, kind="stable")
        rows = order.take(np.searchsorted(ids[order], wanted), mode="clip")
    return rows, ids[rows] == wanted


def look_up(ids: Ints, values: Ints, wanted: Ints, absent: int = UNKNOWN) -> Ints:
    rows, found = find(ids, wanted)
    return np.where(found, values[rows], absent) if len(ids) else np.full(len(wanted), absent)
