"""Reads the tables of a rocpd file as numpy columns. The views are never used, because they silently drop rows."""

import re
import sqlite3
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from harness.cores import LARGE_BYTES, in_threads
from harness.grouping import grouped
from harness.profiler.details import Codes
from harness.profiler.formats.rocpd._pages import NULL as NULL
from harness.profiler.formats.rocpd.file import DatabaseFile
from harness.profiler.formats.rocpd.part import Chunk, Part, Texts, open_part
from harness.profiler.formats.rocpd.part import Columns as Columns
from harness.profiler.sql import quoted

T = TypeVar("T")

_MAX_THREADS = 8
_PAGES_AT_AN_END = 64
_CORE = ("string", "region", "event", "pmc_event", "info_agent", "info_process", "kernel_dispatch")
_TABLE = re.compile(rf"rocpd_(?:{'|'.join(_CORE)})(_.+|)")
_IS_A_GUID = re.compile(r"(?:[_-]?[0-9a-f]){32}", re.IGNORECASE).fullmatch


class Tables:
    """The tables of one process.

    A merged file has a set of tables for each process, named with that process's suffix.
    """

    def __init__(self, file: DatabaseFile, suffix: str | None = None) -> None:
        """Selects the tables whose names end in `suffix`.

        If `suffix` is None, the tables of all processes are selected, and their ids may overlap.
        """
        self.query, self.path = file.query, file.path
        self.threads = _MAX_THREADS if file.size >= LARGE_BYTES else 1
        roots = dict(self.query("SELECT name, rootpage FROM sqlite_master WHERE type = 'table'"))
        self.names = list(roots)
        """The names of all tables in the file, including any that a user has added."""
        self._file, self._roots = file, roots
        self._known: dict[str, list[Part]] = {}
        self.suffixes = self._suffixes() if suffix is None else [suffix]

    def _suffixes(self) -> list[str]:
        """Returns the suffix of each process's table names.

        A suffix counts only if it is a GUID or the metadata lists it. This leaves out tables that a user has copied.
        """
        tables = grouped(filter(None, map(_TABLE.fullmatch, self.names)), lambda match: match[1])
        own = sorted(suffix for suffix in tables if _IS_A_GUID(suffix) or self._is_in_metadata(suffix))
        return own or sorted(tables, key=lambda suffix: (-len(tables[suffix]), len(suffix)))[:1]

    def _is_in_metadata(self, suffix: str) -> bool:
        try:
            return (suffix,) in self.query(f"SELECT value FROM {quoted(f'rocpd_metadata{suffix}')} WHERE tag = 'uuid'")
        except sqlite3.OperationalError:
            return False

    @property
    def own_names(self) -> list[str]:
        """The names of the profiler's tables and SQLite's internal tables, without any that a user has added."""
        own = (name for name in self.names if name.startswith("rocpd_") and name.endswith(tuple(self.suffixes)))
        return [*filter(self._roots.get, own), *(name for name in self.names if name.startswith("sqlite_"))]

    def has(self, table: str) -> bool:
        return len(self._parts(table)) == len(self.suffixes)

    def column_names(self, table: str) -> set[str]:
        return {name for part in self._parts(table) for name in part.column_names}

    def rows(self, table: str, *columns: str, where: str = "1") -> list[Any]:
        """Returns the rows of a small table through SQL. Each column may be an expression."""
        return [row for part in self._parts(table) for row in part.rows(columns, where)]

    def integers(self, table: str, *columns: str) -> Columns:
        chunks = [dict.fromkeys(columns, np.empty(0, np.int64)), *self.chunks(table, *columns)]
        return {column: np.concatenate([chunk.pop(column) for chunk in chunks]) for column in columns}

    def chunks(self, table: str, *columns: str) -> Iterator[Columns]:
        """Yields integer columns of a table, one chunk of rows at a time."""
        return self._each_chunk(table, lambda part, chunk: part.integers(chunk, columns))

    def with_reals(self, table: str, real: str, *columns: str) -> Iterator[tuple[NDArray[np.float64], Columns]]:
        """Yields a floating-point column together with integer columns, one chunk of rows at a time."""
        return self._each_chunk(table, lambda part, chunk: (part.reals(chunk, real), part.integers(chunk, columns)))

    def texts(self, table: str, *columns: str) -> tuple[list[Texts], Codes]:
        """Reads text columns. Returns the distinct value tuples, and each row's index among them.

        The rows are in the same order as those from `integers`.
        """
        codes: dict[Texts, int] = {}
        chunks = [np.empty(0, np.int32)]
        for texts, rows in self._each_chunk(table, lambda part, chunk: part.texts(chunk, columns)):
            chunks.append(np.array([codes.setdefault(one, len(codes)) for one in texts], np.int32)[rows])
        return list(codes), np.concatenate(chunks)

    def values_at_ends(self, table: str, column: str) -> set[str | None]:
        """Returns a column's distinct values on the table's first and last pages. A small table is read in full."""
        found: set[str | None] = set()
        for part in (part for part in self._parts(table) if part.chunks):
            first, last = part.chunks[0], part.chunks[-1]
            is_small = len(part.chunks) == 1 and len(first) <= 2 * _PAGES_AT_AN_END
            for chunk in [first] if is_small else [first[:_PAGES_AT_AN_END], last[-_PAGES_AT_AN_END:]]:
                found.update(text for (text,) in part.texts(chunk, [column])[0])
        return found

    def _each_chunk(self, table: str, read: Callable[[Part, Chunk], T]) -> Iterator[T]:
        assert len(self.suffixes) < 2, "columns are read for one process at a time"
        jobs = [partial(read, part, chunk) for part in self._parts(table) for chunk in part.chunks]
        return in_threads(jobs, self.threads)

    def _parts(self, table: str) -> list[Part]:
        if table not in self._known:
            names = (f"rocpd_{table}{suffix}" for suffix in self.suffixes)
            self._known[table] = [
                open_part(self._file, name, self._roots[name]) for name in names if name in self._roots
            ]
        return self._known[table]
