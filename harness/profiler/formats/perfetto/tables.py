"""Provides the tables of Perfetto's trace processor in SQLite, building only those that a SQL statement uses."""

import re
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from harness.memory import Store
from harness.profiler.formats.perfetto._scanner import ARGUMENT_KINDS, Scanner
from harness.profiler.formats.perfetto.virtual_tables import Column, connection_with

Rows = Iterable[tuple[object, ...]]

_STATS = (
    "clock_sync_failure",
    "interned_data_tokenizer_errors",
    "invalid_clock_snapshots",
    "misplaced_end_event",
    "tokenizer_skipped_packets",
    "trace_sorter_negative_timestamp_dropped",
    "traced_chunks_discarded",
    "traced_final_flush_failed",
    "traced_flushes_failed",
    "track_event_parser_errors",
    "track_event_tokenizer_errors",
)


def decode(text: bytes) -> str:
    return text.decode(errors="replace")


class _Arguments(NamedTuple):
    columns: Store
    keys: list[bytes]
    flat_keys: list[bytes]
    texts: list[bytes]


_decoded: WeakKeyDictionary[Store, _Arguments] = WeakKeyDictionary()
"""Caches each trace's decoded arguments for all its SQL statements. The key is the trace's slice store."""
_decoding = threading.Lock()


class _LargeTables:
    """Provides the large tables. Each method returns one table's columns, which SQLite reads without copying."""

    def __init__(self, scanner: Scanner, slices: Store) -> None:
        self.scanner, self.slices = scanner, slices

    def slice(self) -> list[Column]:
        slices, strings = self.slices, self.scanner.strings()
        return [
            Column(),
            Column(slices["start"], rises=True),
            Column(slices["duration"]),
            Column(slices["lane"]),
            Column(slices["category"], slices["category"] != 0, strings),
            Column(slices["name"], slices["name"] != 0, strings),
            Column(slices["depth"]),
            Column(slices["parent"], slices["parent"] >= 0),
            Column(),
        ]

    def counter(self) -> list[Column]:
        counters = self.scanner.counters()
        used = {row: counters[index] for row, (*_, index) in enumerate(self.scanner.tracks()) if index is not None}
        times = np.concatenate([np.empty(0, np.int64), *(times for _, _, times, _ in used.values())])
        order = np.argsort(times, kind="stable")
        values = np.concatenate([np.empty(0), *(values for *_, values in used.values())])[order]
        tracks = np.array(list(used), np.int32).repeat([len(values) for *_, values in used.values()])[order]
        return [Column(), Column(times[order], rises=True), Column(tracks), Column(values, ~np.isnan(values))]

    def args(self) -> list[Column]:
        """Returns the columns of the `args` table. EXTRACT_ARG in scanner/sql_tables.cpp depends on their order."""
        columns, keys, flat_keys, texts = self._arguments()
        kinds, values = columns["kind"], columns["value"]
        is_string, is_real = (kinds == ARGUMENT_KINDS.index(kind) for kind in ("string", "real"))
        reals = values.view(np.float64)
        is_known = ~(is_real & np.isnan(reals))  # SQLite has NULL in place of NaN
        return [
            Column(columns["slice"], rises=True),
            Column(columns["key"], texts=flat_keys),
            Column(columns["key"], texts=keys),
            Column(values, ~(is_string | is_real)),
            Column(values, is_string, texts),
            Column(reals, is_real & is_known),
            Column(kinds, texts=[kind.encode() for kind in ARGUMENT_KINDS]),
            Column(values, is_known, texts, kinds),
        ]

    def _arguments(self) -> _Arguments:
        with _decoding:
            if self.slices not in _decoded:
                columns, keys, flat_keys, texts = self.scanner.argument_table()
                keys, flat_keys = ([b"debug." + key for key in own] for own in (keys, flat_keys))
                _decoded[self.slices] = _Arguments(Store(**columns), keys, flat_keys, texts)
            return _decoded[self.slices]

    def flow(self) -> list[Column]:
        flows = self.scanner.flows(self.slices["start"], self.slices["duration"])
        outgoing, incoming = np.array(flows, np.int32).reshape(-1, 2).T.copy()
        return [Column(), Column(outgoing), Column(incoming)]


class _SmallTables:
    """Provides the small tables. Each method returns one table's rows, which are copied into SQLite."""

    def __init__(self, scanner: Scanner) -> None:
        self.scanner = scanner
        self.text: list[bytes | None] = [None, *(text.partition(b"\0")[0] for text in scanner.strings()[1:])]

    def _tracks(self) -> Iterator[tuple[tuple[object, ...], int | None, int | None, int | None]]:
        for row, (name, parent, utid, upid, counter) in enumerate(self.scanner.tracks()):
            yield (row, self.text[name], parent), utid, upid, counter

    def track(self) -> Rows:
        return (track for track, *_ in self._tracks())

    def thread_track(self) -> Rows:
        return ((*track, utid) for track, utid, _, counter in self._tracks() if utid is not None and counter is None)

    def process_track(self) -> Rows:
        return ((*track, upid) for track, _, upid, counter in self._tracks() if upid is not None and counter is None)

    def counter_track(self) -> Rows:
        units = [self.text[unit] for _, unit, _, _ in self.scanner.counters()]
        return ((*track, units[counter]) for track, _, _, counter in self._tracks() if counter is not None)

    def thread(self) -> Rows:
        threads = enumerate(self.scanner.threads())
        return ((utid, utid, tid, self.text[name] if utid else b"swapper", upid) for utid, (tid, name, upid) in threads)

    def process(self) -> Rows:
        return ((upid, upid, pid, self.text[name]) for upid, (pid, name) in enumerate(self.scanner.processes()))

    def stats(self) -> Rows:
        stats = {(name, -1): 0 for name in _STATS} | self.scanner.stats()
        return ((name, None if index < 0 else index, value) for (name, index), value in sorted(stats.items()))


_ID = "id INTEGER PRIMARY KEY"
_TRACK = f"{_ID}, name TEXT, parent_id INT"
_SLICE = "ts INT, dur INT, track_id INT, category TEXT, name TEXT, depth INT, parent_id INT, arg_set_id INT"
_VALUES = "int_value INT, string_value TEXT, real_value REAL, value_type TEXT, display_value TEXT"
_COLUMNS = {
    "slice": f"{_ID}, {_SLICE}",
    "counter": f"{_ID}, ts INT, track_id INT, value REAL",
    "track": _TRACK,
    "thread_track": f"{_TRACK}, utid INT",
    "process_track": f"{_TRACK}, upid INT",
    "counter_track": f"{_TRACK}, unit TEXT",
    "thread": "utid INTEGER PRIMARY KEY, id INT, tid INT, name TEXT, upid INT",
    "process": "upid INTEGER PRIMARY KEY, id INT, pid INT, name TEXT",
    "args": f"arg_set_id INT, flat_key TEXT, key TEXT, {_VALUES}",
    "flow": f"{_ID}, slice_out INT, slice_in INT",
    "stats": "name TEXT, idx INT, value INT",
}


@contextmanager
def connect(scanner: Scanner, slices: Store, statement: str) -> Iterator[sqlite3.Connection]:
    """Opens an in-memory database with the trace's tables. Only the tables that `statement` names are filled."""
    words = set(re.findall(r"\w+", statement.lower()))
    if "extract_arg" in words:
        words.add("args")
    named = [name for name in _COLUMNS if name in words]
    large, small = _LargeTables(scanner, slices), _SmallTables(scanner)
    served = {name: (_COLUMNS[name], getattr(large, name)()) for name in named if hasattr(large, name)}
    with connection_with(served) as connection:
        for name, columns in _COLUMNS.items():
            connection.execute(f"CREATE TABLE IF NOT EXISTS {name} ({columns})")
            if name in named and name not in served:
                values = ("CAST(? AS TEXT)" if column.endswith("TEXT") else "?" for column in columns.split(","))
                connection.executemany(f"INSERT INTO {name} VALUES ({', '.join(values)})", getattr(small, name)())
        connection.commit()
        connection.execute("PRAGMA query_only = ON")
        yield connection
