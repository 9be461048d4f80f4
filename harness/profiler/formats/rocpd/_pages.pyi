"""The C++ reader of a table's pages. A place is a column's position among those that a row stores."""

import sqlite3
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

NULL: int
"""Stands for NULL in a column of integers."""

class Damage(sqlite3.DatabaseError): ...

class NotPlain(Exception):
    """A value takes SQLite to work out: it is text where a number is wanted, or the row does not store it."""

class Pages:
    def __init__(self, descriptor: int, file_size: int, /) -> None: ...
    def leaves(self, root: int, /) -> list[int]:
        """The pages that hold the rows, in order. The other methods take any stretch of them."""
    def rowids(self, leaves: Sequence[int], /) -> NDArray[np.int64]: ...
    def integers(self, leaves: Sequence[int], places: Sequence[int], key: int, /) -> list[NDArray[np.int64]]:
        """As `CAST` gives them. `key` is the place of the INTEGER PRIMARY KEY, or -1."""
    def reals(self, leaves: Sequence[int], place: int, /) -> NDArray[np.float64]:
        """NaN for NULL."""
    def first_alike(self, leaves: Sequence[int], places: Sequence[int], /) -> NDArray[np.int64]:
        """For each row, the rowid of the first one that has the same values in these places."""
