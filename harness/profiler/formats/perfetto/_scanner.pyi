"""The C++ scanner. A name, category or unit is an index into `strings()`, where 0 is NULL."""

import sqlite3
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_PACKET_BYTES: int
ARGUMENT_KINDS: list[str]

_Numbers = list[NDArray[np.int64]]

class SqlTables:
    """The virtual tables of one connection. They must outlive its statements."""

    def add(self, name: str, declaration: str, row_count: int, columns: list[Any], /) -> None:
        """Each column is a `virtual_tables.Column`."""
    def offer(self, connect: Callable[[], sqlite3.Connection], /) -> sqlite3.Connection:
        """Calls `connect`. A connection that loads this module as an extension meanwhile gets the tables."""

class Session:
    service_version: bytes
    started: int | None
    disabled: int | None
    from_service: bool
    drained: bool
    has_stats: bool

class Finding:
    count: int
    first: int
    name: int

class Scanner:
    offset: int
    cut_bytes: int
    zero_tail: int
    damage: str
    packets: int
    preamble_packets: int
    annotated_begins: int
    annotated_ends: int
    has_flows: bool

    def __init__(self, inflate: Callable[[bytes], bytes], /) -> None:
        """`inflate` raises ValueError for bad data, with words that complete "the packet there ..."."""
    def leave_annotations_in(self, descriptor: int, name: str, /) -> None:
        """What is fed is this file, byte for byte. Asking for annotations after it has changed raises OSError."""
    def feed(self, piece: bytes, /) -> bool:
        """False once the stream is damaged."""
    def finish(self) -> None: ...
    def sessions(self) -> list[Session]: ...
    def findings(self) -> dict[str, Finding]: ...
    def unread(self) -> dict[int, int]:
        """Counts by TracePacket field number."""
    def strings(self) -> list[bytes]: ...
    def take_slices(self) -> dict[str, NDArray[Any]]:
        """Once: `start`, `duration`, `name`, `category`, `depth`, `lane` and `parent`."""
    def counters(self) -> list[tuple[int, int, NDArray[np.int64], NDArray[np.float64]]]:
        """Name, unit, times, values."""
    def tracks(self) -> list[tuple[int, int | None, int | None, int | None, int | None]]:
        """Name, parent, utid, upid, index into `counters()`."""
    def threads(self) -> list[tuple[int, int, int]]:
        """Tid, name, upid."""
    def processes(self) -> list[tuple[int, int]]:
        """Pid, name."""
    def arguments(self, wanted: NDArray[np.bool_], /) -> list[tuple[int, bytes, bytes, str, int | float | bytes]]:
        """Slice, key, flat key, type, value."""
    def argument_table(self) -> tuple[dict[str, NDArray[Any]], list[bytes], list[bytes], list[bytes]]:
        """The columns of `ArgumentTable` in details.h, then its keys, its flat keys and its texts."""
    def columns(
        self, wanted: NDArray[np.bool_], by_slice: list[str], by_set: list[str], ignored: list[str], /
    ) -> tuple[_Numbers, _Numbers, NDArray[np.int32], NDArray[np.int32], NDArray[np.int32], list[bytes]]:
        """The members of `AnnotationColumns` in details.h, in order."""
    def may_have_annotation(self, name: bytes, /) -> bool: ...
    def first_flows(self, wanted: NDArray[np.bool_], /) -> NDArray[np.int64]:
        """By slice. Empty where none has one."""
    def flows(self, starts: NDArray[np.int64], durations: NDArray[np.int64], /) -> list[tuple[int, int]]: ...
    def stats(self) -> dict[tuple[str, int], int]:
        """By name and buffer, which is -1 where there is none."""
