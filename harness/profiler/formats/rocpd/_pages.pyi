"""Type stubs for the C++ reader of SQLite table pages. A "place" is a column's position in the stored row."""

import sqlite3
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

NULL: int
"""The value that represents SQL NULL in a column of integers."""

class Damage(sqlite3.DatabaseError): ...

class NotPlain(Exception):
    """Raised when a value must be read through SQLite, because it is text instead of a number or is not stored."""

class Pages:
    def __init__(self, descriptor: int, file_size: int, /) -> None: ...
    def leaves(self, root: int, /) -> list[int]:
        """Returns the numbers of a table's leaf pages, in order. The other methods take any slice of this list."""
    def rowids(self, leaves: Sequence[int], /) -> NDArray[np.int64]: ...
    def integers(self, leaves: Sequence[int], places: Sequence[int], key: int, /) -> list[NDArray[np.int64]]:
        """Returns columns as integers, converted as by `CAST`.

        `key` is the position of the INTEGER PRIMARY KEY, or -1.
        """
    def reals(self, leaves: Sequence[int], place: int, /) -> NDArray[np.float64]:
        """Returns a column as floats, with NaN for NULL."""
    def first_alike(self, leaves: Sequence[int], places: Sequence[int], /) -> NDArray[np.int64]:
        """Returns, for each row, the rowid of the first row that has the same values in these columns."""
