"""The suffixed tables of a rocpd file, as numpy columns. The views are never used: they drop rows unseen."""

import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from harness.cached import cached_property
from harness.cores import LARGE_BYTES, ahead
from harness.profiler.columns import distinct
from harness.profiler.details import Codes, Ints
from harness.profiler.formats.rocpd._pages import NULL as NULL
from harness.profiler.formats.rocpd.file import DatabaseFile
from harness.profiler.sql import quoted

T = TypeVar("T")
Columns = dict[str, Ints]
Texts = tuple[Any, ...]

_PAGES_AT_ONCE = 1024
_MOST_THREADS = 8
_IDS_A_PART = 1 << 48
_IS_AN_ID = re.compile(r"(\w+_|p|t)?id").fullmatch
_VIRTUAL_COLUMN = 2
_CORE = ("string", "region", "event", "pmc_event", "info_agent", "kernel_dispatch")
_TABLE = re.compile(rf"rocpd_(?:{'|'.join(_CORE)})((?:_[0-9a-f][0-9a-f_-]*)?)|rocpd_string(_.+)", re.IGNORECASE)


class Tables:
    """A merged file has each table once for each process.

    Their ids are kept apart by an offset. A column that is named with a leading `+` comes without it.
    """

    def __init__(self, file: DatabaseFile) -> None:
        self.ask = file.ask
        self.threads = _MOST_THREADS if file.size >= LARGE_BYTES else 1
        roots = dict(self.ask("SELECT name, rootpage FROM sqlite_master WHERE type = 'table'"))
        self.names = list(roots)
        matches = filter(None, map(_TABLE.fullmatch, self.names))
        self.suffixes = sorted({match[1] or match[2] or "" for match in matches})
        self._file, self._roots = file, roots
        self._known: dict[str, list[_Part]] = {}

    def has(self, table: str) -> bool:
        return len(self._parts(table)) == len(self.suffixes)

    def rows(self, table: str, *columns: str, where: str = "1") -> list[Any]:
        """For small tables. Columns may be expressions."""
        return [row for part in self._parts(table) for row in part.rows(columns, where)]

    def integers(self, table: str, *columns: str) -> Columns:
        stretches = [dict.fromkeys(columns, np.empty(0, np.int64)), *self.stretches(table, *columns)]
        return {column: np.concatenate([stretch.pop(column) for stretch in stretches]) for column in columns}

    def stretches(self, table: str, *columns: str) -> Iterator[Columns]:
        """Integer columns, some rows at a time."""
        return self._each_stretch(table, lambda part, leaves: part.integers(leaves, columns))

    def with_reals(self, table: str, real: str, *columns: str) -> Iterator[tuple[NDArray[np.float64], Columns]]:
        """A real column beside those."""
        return self._each_stretch(
            table, lambda part, leaves: (part.reals(leaves, real), part.integers(leaves, columns))
        )

    def texts(self, table: str, *columns: str) -> tuple[list[Texts], Codes]:
        """The distinct rows of these columns, and which of them each row is, in the order of `integers`."""
        codes: dict[Texts, int] = {}
        stretches = [np.empty(0, np.int32)]
        for texts, rows in self._each_stretch(table, lambda part, leaves: part.texts(leaves, columns)):
            stretches.append(np.array([codes.setdefault(one, len(codes)) for one in texts], np.int32)[rows])
        return list(codes), np.concatenate(stretches)

    def _each_stretch(self, table: str, read: Callable[["_Part", list[int]], T]) -> Iterator[T]:
        jobs = [
            partial(read, part, part.leaves[first : first + _PAGES_AT_ONCE])
            for part in self._parts(table)
            for first in range(0, len(part.leaves), _PAGES_AT_ONCE)
        ]
        return ahead(jobs, self.threads)

    def _parts(self, table: str) -> list["_Part"]:
        if table not in self._known:
            self._known[table] = [
                _Part(self._file, name, self._roots[name], number * _IDS_A_PART)
                for number, suffix in enumerate(self.suffixes)
                if (name := f"rocpd_{table}{suffix}") in self._roots
            ]
        return self._known[table]


class _Part:
    """One process's table. SQLite says where its columns lie, and the C++ reader takes them from the pages."""

    def __init__(self, file: DatabaseFile, name: str, root: int, offset: int) -> None:
        self._file, self._name, self._root, self._offset = file, quoted(name), root, offset

    @cached_property
    def leaves(self) -> list[int]:
        return self._file.pages.leaves(self._root)

    def rows(self, columns: Sequence[str], where: str) -> list[Any]:
        terms = (f"{column} + {self._offset}" if self._offset and _IS_AN_ID(column) else column for column in columns)
        return self._file.ask(f"SELECT {', '.join(terms)} FROM {self._name} WHERE {where}")

    def integers(self, leaves: list[int], columns: Sequence[str]) -> Columns:
        read = self._file.pages.integers(leaves, self._places(columns), self._key)
        found = dict(zip(columns, read, strict=True))
        if self._offset:
            for column in filter(_IS_AN_ID, columns):
                found[column][found[column] != NULL] += self._offset
        return found

    def reals(self, leaves: list[int], column: str) -> NDArray[np.float64]:
        return self._file.pages.reals(leaves, *self._places([column]))

    def texts(self, leaves: list[int], columns: Sequence[str]) -> tuple[list[Texts], Ints]:
        """Only one row of each kind is asked of SQLite, which knows the file's encoding."""
        alike = self._file.pages.first_alike(leaves, self._places(columns))
        firsts = distinct(alike)
        where = f"rowid IN ({','.join(map(str, firsts.tolist()))}) ORDER BY rowid"
        texts = self.rows([f"CAST({column} AS TEXT)" for column in columns], where)
        if len(texts) != len(firsts):
            raise sqlite3.DatabaseError(f"some rows of {self._name} are not found by their ids")
        return texts, firsts.searchsorted(alike)

    def _places(self, columns: Sequence[str]) -> list[int]:
        names = [name.lower() for name, _, _ in self._stored]
        wanted = [column.removeprefix("+") for column in columns]
        for column in wanted:
            if column not in names:
                raise sqlite3.OperationalError(f"no such column: {column}")
        return list(map(names.index, wanted))

    @cached_property
    def _key(self) -> int:
        keys = [(place, kind.upper()) for place, (_, kind, is_key) in enumerate(self._stored) if is_key]
        return keys[0][0] if [kind for _, kind in keys] == ["INTEGER"] else -1

    @cached_property
    def _stored(self) -> list[tuple[str, str, int]]:
        """The name and type of each column that a row holds, and whether it is of the primary key."""
        described = self._file.ask(f"PRAGMA table_xinfo({self._name})")
        return [(name, kind, key) for _, name, kind, _, _, key, hidden in described if hidden != _VIRTUAL_COLUMN]
