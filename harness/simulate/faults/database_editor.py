"""Edits the samples and spans of a rocpd database in place, row by row."""

import errno
import math
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from harness.errors import UsageError
from harness.journal import forget_super_journal
from harness.profiler.metrics import identify
from harness.profiler.names import category_kind
from harness.profiler.sql import BASE_SECONDS, could_not_write
from harness.simulate.faults.editor import Detail, Editor, NotApplicable, Sample, Series, Span

_BYTES_PER_EXTRA_SECOND = 100_000

# All values of one poll share an event id. The poll's n-th `pmc_event` row belongs to its n-th `sample` row.
_VALUES = """
    SELECT id, event_id, pmc_id, value, row_number() OVER (PARTITION BY event_id ORDER BY id) FROM rocpd_pmc_event"""
_SAMPLES = "SELECT event_id, row_number() OVER (PARTITION BY event_id ORDER BY id), id, timestamp FROM rocpd_sample"
_COUNTERS = """
    SELECT pmc.id, pmc.name, agent.type_index FROM rocpd_info_pmc pmc
    LEFT JOIN rocpd_info_agent agent ON agent.id = pmc.agent_id AND agent.type = 'GPU'"""
_SPANS = """
    SELECT 'region', id, category, name, start, "end", event_id FROM regions
    UNION ALL SELECT 'kernel_dispatch', id, category, name, start, "end", NULL FROM kernels
    UNION ALL SELECT 'memory_copy', id, category, name, start, "end", NULL FROM memory_copies ORDER BY start"""
_DEVICES = "SELECT event_id, CAST(value AS INTEGER) FROM rocpd_arg WHERE name = 'deviceId'"


class Tables:
    """Runs SQL statements on a rocpd database. An `@` in a statement becomes the GUID suffix of the table names."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        (self._suffix,) = connection.execute("SELECT value FROM rocpd_metadata WHERE tag = 'uuid'").fetchone()

    def run(self, statement: str, *values: object) -> sqlite3.Cursor:
        if not self._suffix.isidentifier():
            raise NotApplicable("the suffix of the database's table names is not a valid identifier")
        return self._connection.execute(statement.replace("@", self._suffix), values)

    def clone(self, table: str, row: int) -> Any:
        described = self.run(f"SELECT * FROM rocpd_{table}@ LIMIT 0").description
        columns = ", ".join(f'"{name}"' for name, *_ in described if name != "id")
        insert = f"INSERT INTO rocpd_{table}@ ({columns}) SELECT {columns} FROM rocpd_{table}@ WHERE id = ?"
        return self.run(insert, row).lastrowid

    def replace(self, table: str, row: int, successors: list[dict[str, object]]) -> None:
        if not successors:
            self.run(f"DELETE FROM rocpd_{table}@ WHERE id = ?", row)
        for number, columns in enumerate(successors):
            assignments = ", ".join(f'"{column}" = ?' for column in columns)
            target = self.clone(table, row) if number else row
            self.run(f"UPDATE rocpd_{table}@ SET {assignments} WHERE id = ?", *columns.values(), target)

    def string(self, text: str) -> Any:
        self.run("INSERT OR IGNORE INTO rocpd_string@ (string) VALUES (?)", text)
        return self.run("SELECT id FROM rocpd_string@ WHERE string = ?", text).fetchone()[0]


@contextmanager
def open_tables(path: Path) -> Iterator[Tables]:
    """Opens a copy of a database for editing.

    Statements have a time limit, because a view or a trigger in an untrusted file could run forever.
    """
    forget_super_journal(path)
    seconds = BASE_SECONDS + path.stat().st_size // _BYTES_PER_EXTRA_SECOND
    deadline = time.process_time() + seconds
    try:
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.set_progress_handler(lambda: time.process_time() > deadline, 100_000)
            connection.execute("PRAGMA synchronous = OFF")
            yield Tables(connection)
    except sqlite3.DatabaseError as error:
        if could_not_write(error):
            raise OSError(errno.ENOSPC, str(error), str(path)) from error
        if time.process_time() > deadline:
            raise UsageError(f"{path.name}: a view or a trigger did not finish within {seconds} s") from error
        if not str(error).startswith("no such"):
            raise
        raise NotApplicable(f"the database has {error}") from error


class DatabaseEditor(Editor):
    def __init__(self, path: Path) -> None:
        self._sample_rows: dict[int, int] = {}
        self._span_rows: list[tuple[str, int, int | None]] = []
        with open_tables(path) as tables:
            super().__init__(path, self._read_series(tables), list(self._read_spans(tables)))

    def _read_series(self, tables: Tables) -> list[Series]:
        counters = {}
        for pmc, name, gpu in tables.run(_COUNTERS):
            found = identify(name)
            counters[pmc] = Series(found.metric, gpu, found.link, [])
        polls = {(event, nth): (row, time) for event, nth, row, time in tables.run(_SAMPLES)}
        for row, event, pmc, value, nth in tables.run(_VALUES):
            time = polls.get((event, 1), (0, 0))[1]
            if (event, nth) in polls:
                self._sample_rows[row] = polls[event, nth][0]
            if pmc in counters:
                counters[pmc].samples.append(Sample(time, math.nan if value is None else value, row))
        return [series for series in counters.values() if series.samples]

    def _read_spans(self, tables: Tables) -> Iterator[Span]:
        devices = dict(tables.run(_DEVICES).fetchall())
        for origin, (table, row, category, name, start, end, event) in enumerate(tables.run(_SPANS)):
            self._span_rows.append((table, row, event))
            kind = {"kernel_dispatch": "kernel", "memory_copy": "copy"}.get(table) or category_kind(category or "")
            yield Span(kind, name or "", start, end, origin, devices.get(event) if name == "hipSetDevice" else None)

    def _write(self, samples: list[tuple[Sample, list[Sample]]], spans: list[tuple[Span, list[Span]]]) -> None:
        with open_tables(self.path) as tables:
            for sample, successors in samples:
                tables.replace("pmc_event", sample.origin, [{"value": float(new.value)} for new in successors])
                if row := self._sample_rows.get(sample.origin):
                    tables.replace("sample", row, [{"timestamp": new.time} for new in successors])
            for span, new_spans in spans:
                table, row, event = self._span_rows[span.origin]
                tables.replace(table, row, [self._columns(tables, span, new) for new in new_spans])
                if not new_spans and event is not None:
                    tables.run("DELETE FROM rocpd_arg@ WHERE event_id = ?", event)

    def _columns(self, tables: Tables, old: Span, new: Span) -> dict[str, object]:
        columns: dict[str, object] = {"start": new.start, "end": new.end}
        if new.overwrite:
            columns |= self._overwritten(tables, old, *new.overwrite)
        if new.name == old.name:
            return columns
        if new.kind != "kernel":
            return {**columns, "name_id": tables.string(new.name)}
        row = self._span_rows[old.origin][1]
        (symbol,) = tables.run("SELECT kernel_id FROM rocpd_kernel_dispatch@ WHERE id = ?", row).fetchone()
        renamed = tables.clone("info_kernel_symbol", symbol)
        tables.replace("info_kernel_symbol", renamed, [{"kernel_name": new.name, "display_name": new.name}])
        return {**columns, "kernel_id": renamed, "region_name_id": tables.string(new.name)}

    def _overwritten(self, tables: Tables, span: Span, detail: Detail, value: int) -> dict[str, object]:
        if detail == "correlation":
            table, row, _ = self._span_rows[span.origin]
            event = f"SELECT event_id FROM rocpd_{table}@ WHERE id = ?"
            tables.run(f"UPDATE rocpd_event@ SET stack_id = ? WHERE id = ({event})", value, row)
            return {}
        if detail in ("grid", "workgroup"):
            return {f"{detail}_size_x": value, f"{detail}_size_y": 1, f"{detail}_size_z": 1}
        return {"size" if detail == "bytes" else f"{detail}_id": value}
