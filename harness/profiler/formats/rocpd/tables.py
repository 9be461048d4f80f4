"""The suffixed tables of a rocpd file, as numpy columns. The views are never used: they drop rows unseen."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from harness.cores import LARGE_BYTES, ahead
from harness.profiler.details import Ints
from harness.profiler.formats.rocpd.file import Connections, DatabaseFile
from harness.profiler.sql import quoted

T = TypeVar("T")
Columns = dict[str, Ints]

NULL = np.iinfo(np.int64).min + 1
"""Stands for NULL in a column of integers."""

_ROWS_AT_ONCE = 50_000
_MOST_THREADS = 8
_SEPARATOR = "\U0010fffd"
"""A character for private use."""
_IDS_A_PART = 1 << 48
_CORE = ("string", "region", "event", "pmc_event", "info_agent", "kernel_dispatch")
_TABLE = re.compile(rf"rocpd_(?:{'|'.join(_CORE)})((?:_[0-9a-f][0-9a-f_-]*)?)|rocpd_string(_.+)", re.IGNORECASE)


class Tables:
    """A merged file has each table once for each process. Their ids are kept apart by an offset."""

    def __init__(self, file: DatabaseFile) -> None:
        self._connections = Connections(file)
        self.threads = _MOST_THREADS if file.size >= LARGE_BYTES else 1
        self.names = [name for (name,) in self.ask("SELECT name FROM sqlite_master WHERE type = 'table'")]
        matches = filter(None, map(_TABLE.fullmatch, self.names))
        self.suffixes = sorted({match[1] or match[2] or "" for match in matches})

    def ask(self, statement: str) -> list[Any]:
        with self._connections.lend(statement) as connection:
            return connection.execute(statement).fetchall()

    def has(self, table: str) -> bool:
        return all(f"rocpd_{table}{suffix}" in self.names for suffix in self.suffixes)

    def rows(self, table: str, *columns: str, where: str = "1") -> list[Any]:
        return [
            row
            for name, terms in self._parts(table, columns)
            for row in self.ask(f"SELECT {', '.join(terms)} FROM {name} WHERE {where}")
        ]

    def integers(self, table: str, *columns: str) -> Columns:
        stretches = [dict.fromkeys(columns, np.empty(0, np.int64)), *self.stretches(table, *columns)]
        return {column: np.concatenate([stretch.pop(column) for stretch in stretches]) for column in columns}

    def stretches(self, table: str, *columns: str) -> Iterator[Columns]:
        """Integer columns, some rows at a time."""
        return self._each_stretch(table, columns, self._integers)

    def with_reals(self, table: str, real: str, *columns: str) -> Iterator[tuple[NDArray[np.float64], Columns]]:
        """A real column beside those. Text would round a real, so those with a fraction come as rows."""
        whole = f"{real} = CAST({real} AS INTEGER)"
        key = f"CASE WHEN {whole} THEN {real} END"

        def read(terms: dict[str, str], rows: str) -> tuple[NDArray[np.float64], Columns]:
            integers = self._integers(terms, rows)
            reals = (exact := integers.pop(key)).astype(np.float64)
            if (rest := exact == NULL).any():
                number = f"CASE WHEN typeof({real}) IN ('real', 'integer') THEN {real} END"
                found = self.ask(f"SELECT {number} FROM {rows} AND ({whole} AND {real} <> {NULL}) IS NOT 1")
                reals[rest] = np.array(found, np.float64).ravel()
            return reals, integers

        return self._each_stretch(table, (key, *columns), read)

    def texts(self, table: str, text: str) -> Iterator[list[str]]:
        """An expression's text for each row, in the order of `integers`, some rows at a time."""

        def read(_: object, rows: str) -> str | None:
            [(joined,)] = self.ask(f"SELECT group_concat({text}, char({ord(_SEPARATOR)})) FROM {rows}")
            return cast(str | None, joined)

        return (joined.split(_SEPARATOR) for joined in self._each_stretch(table, (), read) if joined is not None)

    def _integers(self, terms: dict[str, str], rows: str) -> Columns:
        """SQLite joins each column into one string: several times faster than rows, and outside the GIL."""
        joined = ", ".join(f"group_concat(ifnull(CAST({term} AS INTEGER), {NULL}))" for term in terms.values())
        [texts] = self.ask(f"SELECT {joined} FROM {rows}")
        return {column: np.fromstring(text or "", np.int64, sep=",") for column, text in zip(terms, texts, strict=True)}

    def _each_stretch(
        self, table: str, columns: tuple[str, ...], read: Callable[[dict[str, str], str], T]
    ) -> Iterator[T]:
        jobs = [
            partial(read, dict(zip(columns, terms, strict=True)), f"{name} WHERE {rows}")
            for name, terms in self._parts(table, columns)
            for rows in self._ranges(name)
        ]
        return ahead(jobs, self.threads)

    def _parts(self, table: str, columns: tuple[str, ...]) -> Iterator[tuple[str, list[str]]]:
        for part, suffix in enumerate(self.suffixes):
            if (name := f"rocpd_{table}{suffix}") in self.names:
                shift = f" + {part * _IDS_A_PART}" if part else ""
                yield quoted(name), [c + shift if re.fullmatch(r"(\w+_|p|t)?id", c) else c for c in columns]

    def _ranges(self, name: str) -> Iterator[str]:
        """Ranges of rows, so that no string nears SQLite's limit."""
        [(low, last)] = self.ask(f"SELECT (SELECT min(rowid) FROM {name}), (SELECT max(rowid) FROM {name})")
        if low is not None:
            step = max(_ROWS_AT_ONCE, (last - low) // 1000)
            yield from (f"rowid BETWEEN {start} AND {start + step - 1}" for start in range(low, last + 1, step))
