"""One process's table. SQLite says where its columns lie, and the C++ reader takes them from the pages.

Where a column's default, a generated column or a number's text has to be worked out, SQLite gives the rows.
"""

import re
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

_IS_AN_ID = re.compile(r"(\w+_|p|t)?id").fullmatch
_VIRTUAL_COLUMN = 2
_IN_NO_ROW = 1 << 31


class Part:
    def __init__(self, file: DatabaseFile, name: str, root: int, offset: int) -> None:
        self._file, self._name, self._root, self._offset = file, quoted(name), root, offset

    @cached_property
    def leaves(self) -> list[int]:
        return self._file.pages.leaves(self._root)

    @property
    def column_names(self) -> list[str]:
        return list(self._place_by_name)

    def rows(self, columns: Sequence[str], where: str) -> list[Any]:
        terms = (f"{column} + {self._offset}" if self._offset and _IS_AN_ID(column) else column for column in columns)
        return self._file.ask(f"SELECT {', '.join(terms)} FROM {self._name} WHERE {where}")

    def integers(self, leaves: list[int], columns: Sequence[str]) -> Columns:
        try:
            read = self._file.pages.integers(leaves, self._places(columns), self._key)
        except NotPlain:
            terms = [f"ifnull(CAST({column} AS INTEGER), {NULL})" for column in columns]
            read = list(np.array(self._by_rowid(terms, self._file.pages.rowids(leaves)), np.int64).T)
        found = dict(zip(columns, read, strict=True))
        if self._offset:
            for column in filter(_IS_AN_ID, columns):
                found[column][found[column] != NULL] += self._offset
        return found

    def reals(self, leaves: list[int], column: str) -> NDArray[np.float64]:
        """NaN stands for what is no number."""
        try:
            return self._file.pages.reals(leaves, *self._places([column]))
        except NotPlain:
            number = f"CASE WHEN {column} = CAST({column} AS NUMERIC) THEN CAST({column} AS REAL) END"
            return np.array(self._by_rowid([number], self._file.pages.rowids(leaves)), np.float64).ravel()

    def texts(self, leaves: list[int], columns: Sequence[str]) -> tuple[list[Texts], Ints]:
        """Only one row of each kind is asked of SQLite, which knows the file's encoding."""
        try:
            alike = self._file.pages.first_alike(leaves, self._places(columns))
        except NotPlain:
            alike = self._file.pages.rowids(leaves)
        firsts = distinct(alike)
        return self._by_rowid([f"CAST({column} AS TEXT)" for column in columns], firsts), firsts.searchsorted(alike)

    def _by_rowid(self, terms: Sequence[str], rowids: Ints) -> list[Any]:
        rows = self.rows(terms, f"_rowid_ IN ({','.join(map(str, rowids.tolist()))}) ORDER BY _rowid_")
        if len(rows) != len(rowids):
            raise sqlite3.DatabaseError(f"some rows of {self._name} are not found by their ids")
        return rows

    def _places(self, columns: Sequence[str]) -> list[int]:
        try:
            return [self._place_by_name[column.removeprefix("+")] for column in columns]
        except KeyError as error:
            raise sqlite3.OperationalError(f"no such column: {error.args[0]}") from None

    @cached_property
    def _place_by_name(self) -> dict[str, int]:
        stored = [name for _, name, *_, hidden in self._described if hidden != _VIRTUAL_COLUMN]
        return {name.lower(): stored.index(name) if name in stored else _IN_NO_ROW for _, name, *_ in self._described}

    @cached_property
    def _key(self) -> int:
        keys = {name.lower(): kind.upper() for _, name, kind, _, _, is_key, _ in self._described if is_key}
        return self._place_by_name[next(iter(keys))] if list(keys.values()) == ["INTEGER"] else -1

    @cached_property
    def _described(self) -> list[Any]:
        return self._file.ask(f"PRAGMA table_xinfo({self._name})")
