"""The trace processor's tables, built in SQLite for the statement that needs them."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing

import numpy as np

from harness.memory import Store
from harness.profiler.formats.perfetto._scanner import Scanner

Rows = Iterable[tuple[object, ...]]

_BATCH = 1 << 16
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


class _Source:
    """A method for each table gives its rows. Text stays in bytes, so that what is not UTF-8 keeps its length."""

    def __init__(self, scanner: Scanner, slices: Store) -> None:
        self.scanner, self.slices = scanner, slices
        self.text: list[bytes | None] = [None, *map(_until_nul, scanner.strings()[1:])]

    def slice(self) -> Iterator[tuple[object, ...]]:
        slices, text = self.slices, np.array(self.text, dtype=object)
        for start in range(0, len(slices["start"]), _BATCH):
            rows = slice(start, start + _BATCH)
            ids = range(start, start + len(slices["start"][rows]))
            yield from zip(
                ids,
                slices["start"][rows].tolist(),
                slices["duration"][rows].tolist(),
                slices["lane"][rows].tolist(),
                text[slices["category"][rows]].tolist(),
                text[slices["name"][rows]].tolist(),
                slices["depth"][rows].tolist(),
                [None if parent < 0 else parent for parent in slices["parent"][rows].tolist()],
                ids,
                strict=True,
            )

    def counter(self) -> Iterator[tuple[object, ...]]:
        counters = self.scanner.counters()
        used = [
            (row, *counters[index][2:]) for row, (*_, index) in enumerate(self.scanner.tracks()) if index is not None
        ]
        if not used:
            return
        tracks, times, values = zip(*used, strict=True)
        columns = np.concatenate(times), np.repeat(tracks, list(map(len, times))), np.concatenate(values)
        order = np.argsort(columns[0], kind="stable")
        for start in range(0, len(order), _BATCH):
            rows = order[start : start + _BATCH]
            yield from zip(range(start, start + len(rows)), *(column[rows].tolist() for column in columns), strict=True)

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

    def args(self) -> Iterator[tuple[object, ...]]:
        count = len(self.slices["start"])
        for start in range(0, count, _BATCH):
            wanted = np.zeros(count, dtype=bool)
            wanted[start : start + _BATCH] = True
            for row, key, flat_key, kind, value in self.scanner.arguments(wanted):
                keys = b"debug." + _until_nul(flat_key), b"debug." + _until_nul(key)
                if isinstance(value, bytes):
                    yield row, *keys, None, _until_nul(value), None, kind, _until_nul(value)
                elif isinstance(value, float):
                    yield row, *keys, None, None, value, kind, value
                else:
                    yield row, *keys, value, None, None, kind, _display(value, kind)

    def flow(self) -> Rows:
        flows = self.scanner.flows(self.slices["start"], self.slices["duration"])
        return ((row, *pair) for row, pair in enumerate(flows))

    def stats(self) -> Rows:
        stats = {(name, -1): 0 for name in _STATS} | self.scanner.stats()
        return ((name, None if index < 0 else index, value) for (name, index), value in sorted(stats.items()))


def _until_nul(text: bytes) -> bytes:
    return text.partition(b"\0")[0]


def _display(value: int, kind: str) -> str | int:
    if kind == "bool":
        return "true" if value else "false"
    return hex(value % (1 << 64)) if kind == "pointer" else value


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


def connect(scanner: Scanner, slices: Store, statement: str) -> closing[sqlite3.Connection]:
    """A new database in which the tables that the statement names are filled. The others are there, empty."""
    connection = sqlite3.connect(":memory:")
    source, words = _Source(scanner, slices), set(re.findall(r"\w+", statement.lower()))
    for name, columns in _COLUMNS.items():
        connection.execute(f"CREATE TABLE {name} ({columns})")
        if name in words:
            values = ("CAST(? AS TEXT)" if column.endswith("TEXT") else "?" for column in columns.split(","))
            connection.executemany(f"INSERT INTO {name} VALUES ({', '.join(values)})", getattr(source, name)())
    connection.execute("CREATE INDEX counter_by_track ON counter (track_id)")
    connection.execute("CREATE INDEX args_by_set ON args (arg_set_id)")
    connection.commit()
    connection.execute("PRAGMA query_only = ON")
    return closing(connection)
