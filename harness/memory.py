"""Measures free memory, and moves large NumPy columns to temporary files when memory is short."""

import ctypes
import mmap
import resource
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from harness.errors import HarnessError

Column = TypeVar("Column", bound=NDArray[Any])
Value = TypeVar("Value")

_SMALL_BYTES = 16 << 20
_COLUMNS_AT_THE_PEAK = 128
"""A safety factor: a NumPy column stays in memory only if the free memory is at least this many times its size.

It is an upper bound on the number of large columns that are in use at once while a file is checked.
"""
_M_ARENA_MAX = -8


def address_space_cap() -> int | None:
    """Returns the address-space limit (`ulimit -v`) in bytes, or None if there is none."""
    cap = resource.getrlimit(resource.RLIMIT_AS)[0]
    return None if cap == resource.RLIM_INFINITY else cap


def share_one_heap() -> None:
    """Makes all threads share one malloc arena, so that each can reuse the memory that another has freed."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)


# By default, glibc reserves 64 MiB of address space for each thread's heap, which under `ulimit -v` leaves less for
# data. This runs on import, because it must take effect before the first thread starts.
if address_space_cap():
    share_one_heap()


def free_memory() -> int:
    """Returns the bytes that this process can still allocate, given free RAM, `ulimit -v` and cgroup limits."""
    import psutil

    used = psutil.Process().memory_info()
    free: int = psutil.virtual_memory().available
    if cap := address_space_cap():
        free = min(free, cap - used.vms)
    try:
        group = Path("/sys/fs/cgroup" + Path("/proc/self/cgroup").read_text().strip().rpartition("::")[2])
        files = (folder / "memory.max" for folder in (group, *group.parents))
        limits = [file.read_text().strip() for file in files if file.exists()]
    except OSError:
        return free
    return min([free, *(int(limit) - used.rss for limit in limits if limit.isdigit())])


def is_too_large(value: object) -> bool:
    """True if the value is a NumPy array so large that it should be kept in a temporary file."""
    if not isinstance(value, np.ndarray) or value.nbytes <= _SMALL_BYTES or not value.flags.c_contiguous:
        return False
    return value.nbytes * _COLUMNS_AT_THE_PEAK > free_memory()


class Store:
    """Holds NumPy columns by name.

    A very large column is kept in a temporary file, and is mapped into memory only while it is in use.
    """

    def __init__(self, **columns: NDArray[Any]) -> None:
        self._columns: dict[str, NDArray[Any] | Spilled] = {}
        for name, column in columns.items():
            self[name] = column

    def __contains__(self, name: str) -> bool:
        return name in self._columns

    def __getitem__(self, name: str) -> NDArray[Any]:
        column = self._columns[name]
        return column.mapped() if isinstance(column, Spilled) else column

    def __setitem__(self, name: str, column: NDArray[Any]) -> None:
        self._columns[name] = Spilled(column) if is_too_large(column) else column


def stored_column(compute: Callable[[Any], Column]) -> Column:
    """Turns a method into a cached property. If the column that it returns is very large, it is cached in a file."""
    return cast(Column, _StoredColumn(compute))


def stored(compute: Callable[[Any], Value]) -> Value:
    """Turns a method into a cached property.

    It replaces `functools.cached_property`. Before Python 3.12, that uses one lock for all instances, so threads would
    wait for each other.
    """
    return cast(Value, _StoredColumn(compute))


class _StoredColumn:
    def __init__(self, compute: Callable[[Any], Any]) -> None:
        self._compute, self._name, self.__doc__ = compute, compute.__name__, compute.__doc__

    def __get__(self, owner: object, _: type | None = None) -> Any:
        if owner is None:
            return self
        kept, spilled = vars(owner), f"_spilled_{self._name}"
        if spilled not in kept:
            column = self._compute(owner)
            if not is_too_large(column):
                kept[self._name] = column  # later lookups find the instance attribute, and bypass __get__
                return column
            kept[spilled] = Spilled(column)
            del column
        return kept[spilled].mapped()


class Spilled:
    """A column that has been moved to a temporary file."""

    def __init__(self, column: NDArray[Any]) -> None:
        import tempfile

        self._dtype, self._shape = column.dtype, column.shape
        self._in_use: weakref.ref[NDArray[Any]] | None = None
        try:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the column)
            weakref.finalize(self, self._file.close)
            self._file.write(column.data)
            self._file.flush()
        except OSError as error:
            cause = f"memory is short, and a temporary file cannot be written: {error.strerror}"
            raise HarnessError(f"{tempfile.gettempdir()}: {cause}; set TMPDIR to a folder with room") from error

    def mapped(self) -> NDArray[Any]:
        if self._in_use and (column := self._in_use()) is not None:
            return column
        try:
            pages = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
        except OSError as error:
            raise MemoryError from error
        column = np.ndarray(self._shape, self._dtype, pages)
        self._in_use = weakref.ref(column)
        return column
