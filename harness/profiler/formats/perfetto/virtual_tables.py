"""Exposes numpy arrays as SQLite virtual tables. The C++ scanner serves the rows, so none is copied."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import cache
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from harness.errors import HarnessError
from harness.profiler.formats.perfetto import _scanner


class Column(Struct, frozen=True):
    values: NDArray[Any] | None = None
    """The column's values, as uint8, int32, int64 or float64. If None, the values are the row numbers, from 0."""
    present: NDArray[np.bool_] | None = None
    """A mask that is false for the rows whose value is NULL."""
    texts: Sequence[bytes] | None = None
    """The strings that `values` indexes, for a text column. They are bytes, so that invalid UTF-8 keeps its length."""
    kinds: NDArray[np.uint8] | None = None
    """For a column of mixed types, each value's type as an index into `ARGUMENT_KINDS`.

    SQL then receives each value formatted as text.
    """
    rises: bool = False
    """True if the values never decrease, as with ids or times, so that they can be searched without an index."""


@contextmanager
def connection_with(tables: Mapping[str, tuple[str, list[Column]]]) -> Iterator[sqlite3.Connection]:
    """Opens an in-memory database with these virtual tables.

    Each name maps to its SQL column definitions and its data.
    """
    served = _scanner.SqlTables()
    for name, (definitions, columns) in tables.items():
        row_count = next(len(column.values) for column in columns if column.values is not None)
        served.add(name, f"CREATE TABLE {name} ({definitions})", row_count, columns)
    with closing(served.offer(_connect_with_scanner) if tables else sqlite3.connect(":memory:")) as connection:
        for name, (definitions, _) in tables.items():
            # The extension ignores the column definitions. They are given so that users can see them in
            # `sqlite_master`.
            connection.execute(f"CREATE VIRTUAL TABLE {name} USING columns({definitions})")
        yield connection


def _connect_with_scanner() -> sqlite3.Connection:
    if not hasattr(sqlite3.Connection, "load_extension"):
        _load_scanner_into_new_connections()
        return sqlite3.connect(":memory:")
    connection = sqlite3.connect(":memory:")
    connection.enable_load_extension(True)
    connection.load_extension(_scanner.__file__)
    connection.enable_load_extension(False)
    return connection


@cache
def _load_scanner_into_new_connections() -> None:
    """Registers the scanner as a SQLite auto-extension, for a Python built without `load_extension`, such as pyenv's.

    The extension does nothing in connections other than ours.
    """
    import _sqlite3
    import ctypes

    try:
        register = ctypes.CDLL(getattr(_sqlite3, "__file__", None)).sqlite3_auto_extension
    except AttributeError as error:
        cause = "SQL on a trace needs a SQLite extension, which this Python cannot load"
        raise HarnessError(f"{cause}; use one that was built with --enable-loadable-sqlite-extensions") from error
    register(ctypes.CDLL(_scanner.__file__).sqlite3_extension_init)
