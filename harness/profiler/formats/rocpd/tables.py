"""The suffixed tables of a rocpd file, as numpy columns. The views are never used: they drop rows unseen."""

import re
import sqlite3
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from harness.cores import LARGE_BYTES, ahead
from harness.grouping import grouped
from harness.profiler.details import Codes
from harness.profiler.formats.rocpd._pages import NULL as NULL
from harness.profiler.formats.rocpd.file import DatabaseFile
from harness.profiler.formats.rocpd.part import Columns as Columns
from harness.profiler.formats.rocpd.part import Part, Stretch, Texts, open_part
from harness.profiler.sql import quoted

T = TypeVar("T")

_MOST_THREADS = 8
_PAGES_AT_AN_END = 64
_CORE = ("string", "region", "event", "pmc_event", "info_agent", "info_process", "kernel_dispatch")
_TABLE = re.compile(rf"rocpd_(?:{'|'.join(_CORE)})(_.+|)")
_IS_A_GUID = re.compile(r"(?:[_-]?[0-9a-f]){32}", re.IGNORECASE).fullmatch


class Tables:
    """One process's tables. A merged file has each table once for each process, under that process's suffix."""

    def __init__(self, file: DatabaseFile, suffix: str | None = None) -> None:
        """Without a suffix they are those of all processes, whose ids then repeat."""
        self.ask, self.path = file.ask, file.path
        self.threads = _MOST_THREADS if file.size >= LARGE_BYTES else 1
        roots = dict(self.ask("SELECT name, rootpage FROM sqlite_master WHERE type = 'table'"))
        self.names = list(roots)
        """Of the whole file, with any that a user has added."""
        self._file, self._roots = file, roots
        self._known: dict[str, list[Part]] = {}
        self.suffixes = self._suffixes() if suffix is None else [suffix]

    def _suffixes(self) -> list[str]:
        """A user's copy of a table has a suffix too, which is neither a GUID nor what the metadata gives."""
        tables = grouped(filter(None, map(_TABLE.fullmatch, self.names)), lambda match: match[1])
        own = sorted(suffix for suffix in tables if _IS_A_GUID(suffix) or self._names_itself(suffix))
        return own or sorted(tables, key=lambda suffix: (-len(tables[suffix]), len(suffix)))[:1]

    def _names_itself(self, suffix: str) -> bool:
        try:
            return (suffix,) in self.ask(f"SELECT value FROM {quoted(f'rocpd_metadata{suffix}')} WHERE tag = 'uuid'")
        except sqlite3.OperationalError:
            return False

    @property
    def own_names(self) -> list[str]:
        """The profiler's tables, and those that SQLite keeps for them."""
        own = (name for name in self.names if name.startswith("rocpd_") and name.endswith(tuple(self.suffixes)))
        return [*filter(self._roots.get, own), *(name for name in self.names if name.startswith("sqlite_"))]

    def has(self, table: str) -> bool:
        return len(self._parts(table)) == len(self.suffixes)

    def column_names(self, table: str) -> set[str]:
        return {name for part in self._parts(table) for name in part.column_names}

    def rows(self, table: str, *columns: str, where: str = "1") -> list[Any]:
        """For small tables. Columns may be expressions."""
        return [row for part in self._parts(table) for row in part.rows(columns, where)]

    def integers(self, table: str, *columns: str) -> Columns:
        stretches = [dict.fromkeys(columns, np.empty(0, np.int64)), *self.stretches(table, *columns)]
        return {column: np.concatenate([stretch.pop(column) for stretch in stretches]) for column in columns}

    def stretches(self, table: str, *columns: str) -> Iterator[Columns]:
        """Integer columns, some rows at a time."""
        return self._each_stretch(table, lambda part, stretch: part.integers(stretch, columns))

    def with_reals(self, table: str, real: str, *columns: str) -> Iterator[tuple[NDArray[np.float64], Columns]]:
        """A real column beside those."""
        return self._each_stretch(
            table, lambda part, stretch: (part.reals(stretch, real), part.integers(stretch, columns))
        )

    def texts(self, table: str, *columns: str) -> tuple[list[Texts], Codes]:
        """The distinct rows of these columns, and which of them each row is, in the order of `integers`."""
        codes: dict[Texts, int] = {}
        stretches = [np.empty(0, np.int32)]
        for texts, rows in self._each_stretch(table, lambda part, stretch: part.texts(stretch, columns)):
            stretches.append(np.array([codes.setdefault(one, len(codes)) for one in texts], np.int32)[rows])
        return list(codes), np.concatenate(stretches)

    def values_at_ends(self, table: str, column: str) -> set[str | None]:
        """The distinct texts on a table's first and last pages, which are all pages of a small table."""
        found: set[str | None] = set()
        for part in (part for part in self._parts(table) if part.stretches):
            first, last = part.stretches[0], part.stretches[-1]
            is_small = len(part.stretches) == 1 and len(first) <= 2 * _PAGES_AT_AN_END
            for stretch in [first] if is_small else [first[:_PAGES_AT_AN_END], last[-_PAGES_AT_AN_END:]]:
                found.update(text for (text,) in part.texts(stretch, [column])[0])
        return found

    def _each_stretch(self, table: str, read: Callable[[Part, Stretch], T]) -> Iterator[T]:
        assert len(self.suffixes) < 2, "columns are read for one process at a time"
        jobs = [partial(read, part, stretch) for part in self._parts(table) for stretch in part.stretches]
        return ahead(jobs, self.threads)

    def _parts(self, table: str) -> list[Part]:
        if table not in self._known:
            names = (f"rocpd_{table}{suffix}" for suffix in self.suffixes)
            self._known[table] = [
                open_part(self._file, name, self._roots[name]) for name in names if name in self._roots
            ]
        return self._known[table]
