"""Reads one table of one process in a rocpd database.

SQLite gives the column layout, and the C++ reader takes the values directly from the pages. SQLite reads the rows
instead if a value must be computed (a default value, a generated column or a number stored as text), and for a `WITHOUT
ROWID` table, which is stored as an index.
"""

import sqlite3
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.profiler.columns import distinct
from harness.profiler.details import Ints
from harness.profiler.formats.rocpd._pages import NULL, NotPlain
from harness.profiler.formats.rocpd.file import DatabaseFile
from harness.profiler.sql import quoted

Columns = dict[str, Ints]
Texts = tuple[Any, ...]
Chunk = Sequence[int]
"""Identifies consecutive rows of a table: by their page numbers, or by row positions in a `WITHOUT ROWID` table."""

_PAGES_AT_ONCE = 1024
_ROWS_AT_ONCE = 1 << 18
_VIRTUAL_COLUMN = 2
_NOT_STORED = 1 << 31


class Part:
    """One table of one process, read through SQL. A subclass divides its rows into chunks."""

    def __init__(self, file: DatabaseFile, name: str) -> None:
        self._file, self._name = file, quoted(name)

    @cached_property
    def chunks(self) -> list[Chunk]:
        raise NotImplementedError

    def _select(self, terms: Sequence[str], chunk: Chunk) -> list[Any]:
        raise NotImplementedError

    @property
    def column_names(self) -> list[str]:
        return [name.lower() for _, name, *_ in self._described]

    def rows(self, columns: Sequence[str], where: str) -> list[Any]:
        return self._file.query(f"SELECT {', '.join(columns)} FROM {self._name} WHERE {where}")

    def integers(self, chunk: Chunk, columns: Sequence[str]) -> Columns:
        terms = [f"ifnull(CAST({column} AS INTEGER), {NULL})" for column in columns]
        return dict(zip(columns, np.array(self._select(terms, chunk), np.int64).T, strict=True))

    def reals(self, chunk: Chunk, column: str) -> NDArray[np.float64]:
        """Returns a column of one chunk as floats, with NaN for any value that is not a number."""
        number = f"CASE WHEN {column} = CAST({column} AS NUMERIC) THEN CAST({column} AS REAL) END"
        return np.array(self._select([number], chunk), np.float64).ravel()

    def texts(self, chunk: Chunk, columns: Sequence[str]) -> tuple[list[Texts], Ints]:
        """Reads text columns of one chunk. Returns a list of value tuples, and each row's index into that list."""
        rows = self._select(_as_text(columns), chunk)
        return rows, np.arange(len(rows))

    @cached_property
    def _described(self) -> list[Any]:
        return self._file.query(f"PRAGMA table_xinfo({self._name})")


def open_part(file: DatabaseFile, name: str, root: int) -> Part:
    keys = [quoted(column) for _, _, column in file.query(f"PRAGMA index_info({quoted(name)})")]
    return _WithoutRowids(file, name, keys) if keys else _Paged(file, name, root)


class _WithoutRowids(Part):
    def __init__(self, file: DatabaseFile, name: str, keys: Sequence[str]) -> None:
        super().__init__(file, name)
        self._order = ", ".join(keys)

    @cached_property
    def chunks(self) -> list[Chunk]:
        [(count,)] = self.rows(["count(*)"], "1")
        return [range(count)[first : first + _ROWS_AT_ONCE] for first in range(0, count, _ROWS_AT_ONCE)]

    def _select(self, terms: Sequence[str], chunk: Chunk) -> list[Any]:
        return self.rows(terms, f"1 ORDER BY {self._order} LIMIT {len(chunk)} OFFSET {chunk[0]}")


class _Paged(Part):
    def __init__(self, file: DatabaseFile, name: str, root: int) -> None:
        super().__init__(file, name)
        self._root = root

    @cached_property
    def chunks(self) -> list[Chunk]:
        leaves = self._file.pages.leaves(self._root)
        return [leaves[first : first + _PAGES_AT_ONCE] for first in range(0, len(leaves), _PAGES_AT_ONCE)]

    def integers(self, chunk: Chunk, columns: Sequence[str]) -> Columns:
        try:
            return dict(zip(columns, self._file.pages.integers(chunk, self._places(columns), self._key), strict=True))
        except NotPlain:
            return super().integers(chunk, columns)

    def reals(self, chunk: Chunk, column: str) -> NDArray[np.float64]:
        try:
            return self._file.pages.reals(chunk, *self._places([column]))
        except NotPlain:
            return super().reals(chunk, column)

    def texts(self, chunk: Chunk, columns: Sequence[str]) -> tuple[list[Texts], Ints]:
        """Reads text columns of one chunk. Returns the distinct value tuples, and each row's index among them.

        SQLite decodes each distinct tuple only once.
        """
        try:
            alike = self._file.pages.first_alike(chunk, self._places(columns))
        except NotPlain:
            return super().texts(chunk, columns)
        if not len(firsts := distinct(alike)):
            return [], alike
        return self._by_rowid(_as_text(columns), firsts), firsts.searchsorted(alike)

    def _select(self, terms: Sequence[str], chunk: Chunk) -> list[Any]:
        return self._by_rowid(terms, self._file.pages.rowids(chunk))

    def _by_rowid(self, terms: Sequence[str], rowids: Ints) -> list[Any]:
        rows = self.rows(terms, f"_rowid_ IN ({','.join(map(str, rowids.tolist()))}) ORDER BY _rowid_")
        if len(rows) != len(rowids):
            raise sqlite3.DatabaseError(f"some rows of {self._name} cannot be found by their rowids")
        return rows

    def _places(self, columns: Sequence[str]) -> list[int]:
        try:
            return [self._place_by_name[column] for column in columns]
        except KeyError as error:
            raise sqlite3.OperationalError(f"no such column: {error.args[0]}") from None

    @cached_property
    def _place_by_name(self) -> dict[str, int]:
        stored = [name for _, name, *_, hidden in self._described if hidden != _VIRTUAL_COLUMN]
        return {name.lower(): stored.index(name) if name in stored else _NOT_STORED for _, name, *_ in self._described}

    @cached_property
    def _key(self) -> int:
        keys = {name.lower(): kind.upper() for _, name, kind, _, _, is_key, _ in self._described if is_key}
        return self._place_by_name[next(iter(keys))] if list(keys.values()) == ["INTEGER"] else -1


def _as_text(columns: Sequence[str]) -> list[str]:
    return [f"CAST({column} AS TEXT)" for column in columns]
