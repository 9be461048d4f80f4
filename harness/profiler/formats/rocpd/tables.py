"""The suffixed tables of a rocpd file, as numpy columns. The views are never used: they drop rows unseen."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from harness.cores import LARGE_BYTES, ahead
from harness.profiler.details import Codes
from harness.profiler.formats.rocpd._pages import NULL as NULL
from harness.profiler.formats.rocpd.file import DatabaseFile
from harness.profiler.formats.rocpd.part import Columns as Columns
from harness.profiler.formats.rocpd.part import Part, Texts

T = TypeVar("T")

_PAGES_AT_ONCE = 1024
_MOST_THREADS = 8
_IDS_A_PART = 1 << 48
_CORE = ("string", "region", "event", "pmc_event", "info_agent", "kernel_dispatch")
_TABLE = re.compile(rf"rocpd_(?:{'|'.join(_CORE)})((?:_[0-9a-f][0-9a-f_-]*)?)|rocpd_string(_.+)", re.IGNORECASE)


class Tables:
    """A merged file has each table once for each process.

    Their ids are kept apart by an offset. A column that is named with a leading `+` comes without it.
    """

    def __init__(self, file: DatabaseFile) -> None:
        self.ask, self.path = file.ask, file.path
        self.threads = _MOST_THREADS if file.size >= LARGE_BYTES else 1
        roots = dict(self.ask("SELECT name, rootpage FROM sqlite_master WHERE type = 'table'"))
        self.names = list(roots)
        matches = filter(None, map(_TABLE.fullmatch, self.names))
        self.suffixes = sorted({match[1] or match[2] or "" for match in matches})
        self._file, self._roots = file, roots
        self._known: dict[str, list[Part]] = {}

    def has(self, table: str) -> bool:
        return len(self._parts(table)) == len(self.suffixes)

    @staticmethod
    def own_id(row_id: int) -> int:
        """The id as its own process's table stores it, which is what a `where` compares."""
        return row_id % _IDS_A_PART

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

    def _each_stretch(self, table: str, read: Callable[[Part, list[int]], T]) -> Iterator[T]:
        jobs = [
            partial(read, part, part.leaves[first : first + _PAGES_AT_ONCE])
            for part in self._parts(table)
            for first in range(0, len(part.leaves), _PAGES_AT_ONCE)
        ]
        return ahead(jobs, self.threads)

    def _parts(self, table: str) -> list[Part]:
        if table not in self._known:
            self._known[table] = [
                Part(self._file, name, self._roots[name], number * _IDS_A_PART)
                for number, suffix in enumerate(self.suffixes)
                if (name := f"rocpd_{table}{suffix}") in self._roots
            ]
        return self._known[table]
