"""Reads the individual events of a ledger from `ledger-HOST-PID.bin`, as columns."""

from collections.abc import Callable, Sequence
from io import BytesIO
from itertools import accumulate
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from harness.files import why_not_to_read
from harness.profiler.columns import narrowed
from harness.profiler.details import UNKNOWN, Ints, Narrow
from harness.run.ledger import FIRST_COLUMNS, EventTable
from harness.text import counted

_WORD = np.dtype("<i8")
_ROWS_AT_ONCE = 8192
"""The number of rows in one read, small enough to stay in the CPU cache while columns are extracted."""


def rows_file(ledger_file: Path) -> Path:
    return ledger_file.with_suffix(".bin")


def why_unreadable(path: Path, tables: Sequence[EventTable], folder: Path) -> str | None:
    """Returns why the event file cannot be used, or None. Its size is checked, but not its contents."""
    expected = sum(table.rows * table.width for table in tables) * _WORD.itemsize
    rows = f"{counted(expected, 'byte')} for the ledger's {counted(sum(table.rows for table in tables), 'event')}"
    if not (path.is_symlink() or path.exists()):
        return f"expected {rows}, found no such file" if expected else None
    if cause := why_not_to_read(path, folder):
        return cause
    try:
        with path.open("rb") as file:
            size = file.seek(0, 2)
    except OSError as error:
        return error.strerror
    return None if size == expected else f"expected {rows}, found {size:,}"


class Events:
    """The events of selected ledger tables, concatenated. A column is read from the file each time it is used."""

    def __init__(self, path: Path, tables: Sequence[EventTable], is_wanted: Callable[[EventTable], bool]) -> None:
        offsets = accumulate((table.rows * table.width * _WORD.itemsize for table in tables), initial=0)
        stored = zip(tables, offsets, strict=False)
        self._path, self._stored = (
            path,
            [(table, offset) for table, offset in stored if table.rows and is_wanted(table)],
        )
        self.tables = [table for table, _ in self._stored]
        """The selected tables that have at least one row."""

    def __len__(self) -> int:
        return sum(table.rows for table in self.tables)

    def __getitem__(self, name: str) -> Ints:
        """Returns one of the columns that every table has: `thread`, `start`, `end` or `result`."""
        return self.first_columns(name)[0]

    def first_columns(self, *names: str) -> list[Ints]:
        """Returns several of the columns that every table has, in one pass over the file."""
        return self._columns(len(names), lambda table: list(map(FIRST_COLUMNS.index, names)))

    def field(self, name: str) -> Ints:
        """Returns the named field of each event, or -1 for the events whose table has no such field."""
        return self._columns(
            1, lambda table: [len(FIRST_COLUMNS) + table.fields.index(name)] if name in table.fields else []
        )[0]

    def names(self) -> NDArray[np.str_]:
        """Returns the name of each event."""
        return np.repeat([table.name for table in self.tables], [table.rows for table in self.tables])

    def by_table(self, value: Callable[[EventTable], int]) -> Narrow:
        """Calls `value` once for each table, and returns an array that repeats the result for each of its events."""
        values = narrowed(np.array(list(map(value, self.tables)), np.int64))
        return np.repeat(values, [table.rows for table in self.tables])

    def _columns(self, count: int, positions: Callable[[EventTable], list[int]]) -> list[Ints]:
        columns, row = [np.full(len(self), UNKNOWN) for _ in range(count)], 0
        with self._path.open("rb") if self._stored else BytesIO() as file:
            for table, offset in self._stored:
                file.seek(offset)
                indices = positions(table)
                for first in range(0, table.rows if indices else 0, _ROWS_AT_ONCE):
                    rows = min(_ROWS_AT_ONCE, table.rows - first)
                    words = np.frombuffer(file.read(rows * table.width * _WORD.itemsize), _WORD)
                    for column, index in zip(columns, indices, strict=True):
                        column[row + first : row + first + rows] = words[index :: table.width]
                row += table.rows
        return columns
