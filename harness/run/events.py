"""`ledger-HOST-PID.bin`: the rows of a ledger's events, as columns."""

from collections.abc import Callable, Sequence
from io import BytesIO
from itertools import accumulate
from pathlib import Path

import numpy as np

from harness.files import why_not_to_read
from harness.profiler.columns import narrowed
from harness.profiler.details import UNKNOWN, Ints, Narrow
from harness.run.ledger import FIRST_COLUMNS, EventTable
from harness.text import counted

_WORD = np.dtype("<i8")
_ROWS_AT_ONCE = 8192
"""So many stay in the processor's cache while their columns are taken out."""


def rows_file(ledger_file: Path) -> Path:
    return ledger_file.with_suffix(".bin")


def why_unreadable(path: Path, tables: Sequence[EventTable], folder: Path) -> str | None:
    """Only the file's size is looked at."""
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
    """Those of some tables, one table after another. A column is read each time that it is asked for."""

    def __init__(self, path: Path, tables: Sequence[EventTable], is_wanted: Callable[[EventTable], bool]) -> None:
        offsets = accumulate((table.rows * table.width * _WORD.itemsize for table in tables), initial=0)
        stored = zip(tables, offsets, strict=False)
        self._path, self._stored = (
            path,
            [(table, offset) for table, offset in stored if table.rows and is_wanted(table)],
        )
        self.tables = [table for table, _ in self._stored]
        """Those that have rows."""

    def __len__(self) -> int:
        return sum(table.rows for table in self.tables)

    def __getitem__(self, name: str) -> Ints:
        """One of the first columns, which every table has."""
        return self.first_columns(name)[0]

    def first_columns(self, *names: str) -> list[Ints]:
        """Several of those, in one pass over the file."""
        return self._columns(len(names), lambda table: list(map(FIRST_COLUMNS.index, names)))

    def field(self, name: str) -> Ints:
        """-1 stands where a table has no such field."""
        return self._columns(
            1, lambda table: [len(FIRST_COLUMNS) + table.fields.index(name)] if name in table.fields else []
        )[0]

    def by_table(self, value: Callable[[EventTable], int]) -> Narrow:
        """For each row, a number that follows from its table, such as a code for its name."""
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
