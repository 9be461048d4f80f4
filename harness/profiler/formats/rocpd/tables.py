"""The suffixed tables of a rocpd file, as numpy columns. The views are never used: they drop rows unseen."""

import re
import sqlite3
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.profiler.details import Ints
from harness.profiler.formats.rocpd.file import DatabaseFile
from harness.profiler.sql import quoted

NULL = np.iinfo(np.int64).min + 1
"""Stands for NULL in a column of integers."""

_ROWS_AT_ONCE = 200_000
_SEPARATOR = "\U0010fffd"
"""A character for private use."""
_IDS_A_PART = 1 << 48
_CORE = ("string", "region", "event", "pmc_event", "info_agent", "kernel_dispatch")
_TABLE = re.compile(rf"rocpd_(?:{'|'.join(_CORE)})((?:_[0-9a-f][0-9a-f_-]*)?)|rocpd_string(_.+)", re.IGNORECASE)


class Tables:
    """A merged file has each table once for each process. Their ids are kept apart by an offset."""

    def __init__(self, file: DatabaseFile) -> None:
        self._file = file
        self._connections: dict[int, sqlite3.Connection] = {}
        self.names = [name for (name,) in self.ask("SELECT name FROM sqlite_master WHERE type = 'table'")]
        matches = filter(None, map(_TABLE.fullmatch, self.names))
        self.suffixes = sorted({match[1] or match[2] or "" for match in matches})

    def ask(self, statement: str) -> list[Any]:
        if (thread := threading.get_ident()) not in self._connections:
            self._connections[thread] = self._file.connect()
        return self._connections[thread].execute(statement).fetchall()

    def has(self, table: str) -> bool:
        return all(f"rocpd_{table}{suffix}" in self.names for suffix in self.suffixes)

    def rows(self, table: str, *columns: str, where: str = "1") -> list[Any]:
        return [
            row
            for name, terms in self._parts(table, columns)
            for row in self.ask(f"SELECT {', '.join(terms)} FROM {name} WHERE {where}")
        ]

    def integers(self, table: str, *columns: str) -> dict[str, Ints]:
        """SQLite joins each column into one string: several times faster than rows, and outside the GIL."""
        chunks: list[list[Ints]] = [[np.empty(0, np.int64)] for _ in columns]
        for name, terms in self._parts(table, columns):
            joined = ", ".join(f"group_concat(ifnull(CAST({term} AS INTEGER), {NULL}))" for term in terms)
            for stretch in self._stretches(name):
                [texts] = self.ask(f"SELECT {joined} FROM {name} WHERE {stretch}")
                for chunk, text in zip(chunks, texts, strict=True):
                    chunk.append(np.fromstring(text or "", np.int64, sep=","))
        return {column: np.concatenate(chunk) for column, chunk in zip(columns, chunks, strict=True)}

    def with_reals(self, table: str, real: str, *columns: str) -> tuple[NDArray[np.float64], dict[str, Ints]]:
        """A real column, and integer ones. Text would round a real, so those with a fraction come as rows."""
        whole = f"{real} = CAST({real} AS INTEGER)"
        integers = self.integers(table, key := f"CASE WHEN {whole} THEN {real} END", *columns)
        reals = (exact := integers.pop(key)).astype(np.float64)
        if (rest := exact == NULL).any():
            number = f"CASE WHEN typeof({real}) IN ('real', 'integer') THEN {real} END"
            rows = self.rows(table, number, where=f"({whole} AND {real} <> {NULL}) IS NOT 1 ORDER BY rowid")
            reals[rest] = np.array(rows, np.float64).ravel()
        return reals, integers

    def texts(self, table: str, text: str) -> Iterator[list[str]]:
        """An expression's text for each row, in the order of `integers`, a stretch at a time."""
        for name, _ in self._parts(table, ()):
            for stretch in self._stretches(name):
                [(joined,)] = self.ask(
                    f"SELECT group_concat({text}, char({ord(_SEPARATOR)})) FROM {name} WHERE {stretch}"
                )
                yield [] if joined is None else joined.split(_SEPARATOR)

    def _parts(self, table: str, columns: tuple[str, ...]) -> Iterator[tuple[str, list[str]]]:
        for part, suffix in enumerate(self.suffixes):
            if (name := f"rocpd_{table}{suffix}") in self.names:
                shift = f" + {part * _IDS_A_PART}" if part else ""
                yield quoted(name), [c + shift if re.fullmatch(r"(\w+_|p|t)?id", c) else c for c in columns]

    def _stretches(self, name: str) -> Iterator[str]:
        """Ranges of rows, so that no string nears SQLite's limit."""
        [(low, last)] = self.ask(f"SELECT (SELECT min(rowid) FROM {name}), (SELECT max(rowid) FROM {name})")
        if low is not None:
            step = max(_ROWS_AT_ONCE, (last - low) // 1000)
            yield from (f"rowid BETWEEN {start} AND {start + step - 1}" for start in range(low, last + 1, step))
