"""Presents a rocpd database to the sweep. Its large tables are split into one table for each category or counter."""

import shutil
import sqlite3
from collections import defaultdict
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any

from harness.grouping import grouped
from harness.profiler.metrics import identify
from harness.run.discovery import Process
from harness.run.run import Run
from harness.simulate.faults.database_editor import Tables, open_tables
from harness.simulate.faults.editor import NotApplicable
from harness.simulate.sweep.source import Changes, Interval, Row, Source, Table, series_kind, slug

_TABLES = """
    SELECT substr(name, 7, length(name) - 6 - length('@')), name FROM sqlite_master
    WHERE type = 'table' AND name GLOB 'rocpd_*@' ORDER BY rowid"""
_TIMES = ("start", "end", "timestamp", "init", "fini")
_BY_CATEGORY = ("region", "event", "arg", "sample")
_KIND_IN = {"memory_allocate": "type", "metadata": "tag"}


class Database(Source):
    name = "database"

    @classmethod
    def files(cls, run: Run, process: Process) -> list[Path]:
        return [artifact.path for artifact in process if artifact.format == "rocpd"]

    def read(self) -> list[Table]:
        self._rows: dict[str, dict[int, Row]] = defaultdict(dict)
        self._targets: dict[str, dict[str, str]] = {}
        with open_tables(self.path) as tables:
            short = {full: name for name, full in tables.run(_TABLES) if name.isidentifier()}
            for full, name in short.items():
                keys = tables.run('SELECT "from", "table" FROM pragma_foreign_key_list(?)', full)
                self._targets[name] = {column: short[target] for column, target in keys if target in short}
                cursor = tables.run(f"SELECT id, * FROM rocpd_{name}@ ORDER BY id")
                columns = [column for column, *_ in cursor.description[1:]]
                self._rows[name] = {id: Row(dict(zip(columns, rest, strict=True)), (name, id)) for id, *rest in cursor}
        self._by_event = {
            name: grouped(self._rows[name].values(), lambda row: row.values.get("event_id")) for name in self._targets
        }
        self._match_events()
        used = self._used()
        self._resolve_strings()
        return [table for name in self._targets for table in self._tables(name, used)]

    def _target(self, row: Row | None, column: str) -> Row | None:
        table = self._targets[row.place[0]].get(column) if row else None
        return self._rows[table].get(row.values[column]) if row and table else None

    def _match_events(self) -> None:
        """Sets each row's `event` key, which matches the row with the same span or sample in other files.

        All values of one poll share an event id. The poll's n-th `pmc_event` row belongs to its n-th `sample` row.
        """
        self._sample_of: dict[Row, Row] = {}
        for event, samples in self._by_event.get("sample", {}).items():
            values = self._by_event.get("pmc_event", {}).get(event, [])
            for value, sample in zip(values, samples, strict=False):
                self._sample_of[value], sample.reading = sample, (value.values["pmc_id"], value.values["value"])
                value.event = sample.event = (self._series(value), sample.values["timestamp"])
        for row in (row for rows in self._rows.values() for row in rows.values() if _is_span(row)):
            for part in (row, *self._details(row)):
                part.event = Interval(row.values["start"], row.values["end"])

    def _series(self, value: Row) -> Hashable:
        counter = self._target(value, "pmc_id")
        agent, found = self._target(counter, "agent_id"), identify(str(counter and counter.values["name"]))
        gpu = agent.values["type_index"] if agent and agent.values["type"] == "GPU" else None
        return found.metric, gpu, found.link

    def _details(self, row: Row) -> list[Row]:
        """Returns the rows that must be deleted or duplicated together with `row`, such as a call's arguments."""
        if _is_span(row) and (event := self._target(row, "event_id")):
            return [event, *self._by_event.get("arg", {}).get(row.values["event_id"], ())]
        return [self._sample_of[row]] if row in self._sample_of else []

    def _used(self) -> dict[Row, str]:
        """Finds the rows that are in use, by following foreign keys from the tables that nothing refers to.

        The result maps each used row to the first `TABLE.COLUMN` that refers to it.
        """
        targets = {target for columns in self._targets.values() for target in columns.values()}
        used = {row: "" for name in self._targets if name not in targets for row in self._rows[name].values()}
        for row in (queue := list(used)):
            for column in self._targets[row.place[0]]:
                if (target := self._target(row, column)) and target not in used:
                    used[target] = f"{row.place[0]}.{column}"
                    queue.append(target)
        return used

    def _resolve_strings(self) -> None:
        """Makes the rows easier to edit, by replacing each string id with the string itself.

        Each call argument also gets its own column. For example, the value of `size` moves to the column `value.size`.
        """
        for name, targets in self._targets.items():
            for row in self._rows[name].values():
                for column in (column for column, target in targets.items() if target == "string"):
                    text = self._target(row, column)
                    row.values[column] = text and text.values["string"]
                if name == "arg":
                    row.values[f"value.{row.values['name']}"] = row.values.pop("value")

    def _tables(self, name: str, used: dict[Row, str]) -> Iterator[Table]:
        everything = self._rows[name]
        rows = [row for row in everything.values() if row in used] or list(everything.values())
        references: dict[str, list[Any]] = {"id": [max(everything, default=0) + 1]}
        for column, target in self._targets[name].items():
            choices = sorted(self._rows[target].values(), key=lambda row: row not in used)
            if target != "string":
                references[column] = [row.place[1] for row in choices]
        for kind, own in grouped(rows, lambda row: self._kind(row, used)).items():
            times = [column for column in _TIMES if column in own[0].values]
            is_detail = name in ("event", "arg", "sample")
            yield Table(f"{name}:{slug(kind)}" if kind else name, own, times, references, "id", is_detail)

    def _kind(self, row: Row, used: dict[Row, str]) -> str:
        table = row.place[0]
        if row not in used:
            return "unused"
        if table == "pmc_event":
            counter = self._target(row, "pmc_id")
            return series_kind(str(counter and counter.values["name"]))
        if table in _BY_CATEGORY:
            event = row if table == "event" else self._target(row, "event_id")
            return str(event and event.values["category_id"])
        if table in _KIND_IN:
            return str(row.values[_KIND_IN[table]])
        return used[row] if table == "string" else ""

    def write(self, changes: Changes, path: Path) -> None:
        shutil.copyfile(self.path, path)
        try:
            with open_tables(path) as tables:
                for row, successors in changes.items():
                    self._replace(tables, row, successors)
        except sqlite3.IntegrityError as error:
            raise NotApplicable("a constraint of the database forbids this edit") from error

    def _replace(self, tables: Tables, row: Row, successors: list[dict[str, Any]]) -> None:
        table, id = row.place
        if not successors:
            for lost in (row, *self._details(row)):
                tables.replace(lost.place[0], lost.place[1], [])
        elif len(successors) > 1:
            self._double(tables, row)
        else:
            stored = {}
            for column, value in successors[0].items():
                is_text = self._targets[table].get(column) == "string" and value is not None
                stored[column.partition(".")[0]] = tables.string(str(value)) if is_text else value
            tables.replace(table, id, [stored])

    def _double(self, tables: Tables, row: Row) -> None:
        copies = [(part.place[0], tables.clone(*part.place)) for part in (row, *self._details(row))]
        event = dict(copies[1:]).get("event")
        for table, id in copies:
            if event is not None and table != "event":
                tables.replace(table, id, [{"event_id": event}])


def _is_span(row: Row) -> bool:
    return {"start", "end", "event_id"} <= row.values.keys()
