"""Opens a SQLite connection in which arrays are tables. The scanner serves their rows, so that none is copied."""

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
    """Of uint8, int32, int64 or float64. None stands for the row numbers, from 0."""
    present: NDArray[np.bool_] | None = None
    """False where the value is NULL."""
    texts: Sequence[bytes] | None = None
    """If given, the values are indices into these. They are bytes, so that what is not UTF-8 keeps its length."""
    kinds: NDArray[np.uint8] | None = None
    """If given, each value is shown as text in the way of its kind, which is an index into `ARGUMENT_KINDS`."""
    rises: bool = False
    """The values are ids or times that never fall, so they can be searched without an index."""


@contextmanager
def connection_with(tables: Mapping[str, tuple[str, list[Column]]]) -> Iterator[sqlite3.Connection]:
    """An in-memory database. Each table is given by its name, with its column definitions in SQL and its columns."""
    served = _scanner.SqlTables()
    for name, (definitions, columns) in tables.items():
        row_count = next(len(column.values) for column in columns if column.values is not None)
        served.add(name, f"CREATE TABLE {name} ({definitions})", row_count, columns)
    with closing(served.offer(_connect_with_scanner) if tables else sqlite3.connect(":memory:")) as connection:
        for name, (definitions, _) in tables.items():
            # The module ignores the definitions. They are for those who read `sqlite_master`.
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
    """For a Python that was built without `load_extension`, as pyenv's is. Other connections are left as they are."""
    import _sqlite3
    import ctypes

    try:
        register = ctypes.CDLL(getattr(_sqlite3, "__file__", None)).sqlite3_auto_extension
    except AttributeError as error:
        cause = "SQL on a trace needs a SQLite extension, which this Python cannot load"
        raise HarnessError(f"{cause}; use one that was built with --enable-loadable-sqlite-extensions") from error
    register(ctypes.CDLL(_scanner.__file__).sqlite3_extension_init)
