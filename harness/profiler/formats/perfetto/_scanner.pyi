"""Type stubs for the C++ trace scanner. Names, categories and units are indices into `strings()`, where 0 is NULL."""

import sqlite3
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_PACKET_BYTES: int
ARGUMENT_KINDS: list[str]

_Numbers = list[NDArray[np.int64]]

class SqlTables:
    """The SQLite virtual tables of one connection. This object must outlive the connection's statements."""

    def add(self, name: str, declaration: str, row_count: int, columns: list[Any], /) -> None:
        """Adds a table. Each item of `columns` is a `virtual_tables.Column`."""
    def offer(self, connect: Callable[[], sqlite3.Connection], /) -> sqlite3.Connection:
        """Calls `connect` and returns the new connection, which gets these tables.

        `connect` must load this module as a SQLite extension.
        """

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
        """Creates a scanner that decompresses packets with the function `inflate`.

        For bad data, `inflate` must raise ValueError with text that completes the sentence "the packet there ...".
        """
    def leave_annotations_in(self, descriptor: int, name: str, /) -> None:
        """Makes the scanner read annotations from this file on demand, instead of keeping them in memory.

        The bytes fed must be exactly this file. Reading annotations after it has changed raises OSError.
        """
    def feed(self, piece: bytes, /) -> bool:
        """Scans the next piece of the trace. Returns False once the stream is found to be damaged."""
    def finish(self) -> None: ...
    def sessions(self) -> list[Session]: ...
    def findings(self) -> dict[str, Finding]: ...
    def unread(self) -> dict[int, int]:
        """Returns the number of packets that were not interpreted, keyed by TracePacket field number."""
    def strings(self) -> list[bytes]: ...
    def take_slices(self) -> dict[str, NDArray[Any]]:
        """Returns the slice columns `start`, `duration`, `name`, `category`, `depth`, `lane` and `parent`.

        The scanner gives up its own copy, so this can be called only once.
        """
    def counters(self) -> list[tuple[int, int, NDArray[np.int64], NDArray[np.float64]]]:
        """Returns (name, unit, times, values) for each counter track."""
    def tracks(self) -> list[tuple[int, int | None, int | None, int | None, int | None]]:
        """Returns (name, parent, utid, upid, index into `counters()`) for each track."""
    def threads(self) -> list[tuple[int, int, int]]:
        """Returns (tid, name, upid) for each thread."""
    def processes(self) -> list[tuple[int, int]]:
        """Returns (pid, name) for each process."""
    def arguments(self, wanted: NDArray[np.bool_], /) -> list[tuple[int, bytes, bytes, str, int | float | bytes]]:
        """Returns (slice, key, flat key, type, value) for each argument of the wanted slices."""
    def argument_table(self) -> tuple[dict[str, NDArray[Any]], list[bytes], list[bytes], list[bytes]]:
        """Returns the columns of `ArgumentTable` in details.h, followed by its keys, flat keys and texts."""
    def columns(
        self, wanted: NDArray[np.bool_], by_slice: list[str], by_set: list[str], ignored: list[str], /
    ) -> tuple[_Numbers, _Numbers, NDArray[np.int32], NDArray[np.int32], NDArray[np.int32], list[bytes]]:
        """Reads the annotations of the wanted slices.

        Returns the members of `AnnotationColumns` in details.h, in order.
        """
    def may_have_annotation(self, name: bytes, /) -> bool: ...
    def first_flows(self, wanted: NDArray[np.bool_], /) -> NDArray[np.int64]:
        """Returns the first flow id of each slice, or an empty array if no slice has a flow."""
    def flows(self, starts: NDArray[np.int64], durations: NDArray[np.int64], /) -> list[tuple[int, int]]: ...
    def stats(self) -> dict[tuple[str, int], int]:
        """Returns the trace's statistics, keyed by name and buffer index. The index is -1 for a global statistic."""
