"""Presents the ledger's binary file of events to the sweep, with one table for each kind of event."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from harness.profiler.details import UNKNOWN
from harness.run.discovery import Process
from harness.run.events import rows_file
from harness.run.ledger import FIRST_COLUMNS
from harness.run.run import Run
from harness.simulate.sweep.source import Changes, Row, Source, Table
from harness.simulate.sweep.sources.ledger import Ledger, kind_of


class Events(Source):
    """The ledger's binary file of events.

    The ledger's JSON file lists the event tables under `events`. Each row's `place` is an index into that list.
    """

    name = "ledger"
    by_profiler = False

    @classmethod
    def files(cls, run: Run, process: Process) -> list[Path]:
        ledgers = (path for path in Ledger.files(run, process) if run.ledger_files[path].events)
        return [path for path in map(rows_file, ledgers) if path.exists()]

    @property
    def paths(self) -> list[Path]:
        """Returns the paths of the binary file and of the ledger's JSON file.

        An edit must also update the JSON file, because that file stores the number of rows in each table.
        """
        return [self.path, self.path.with_suffix(".json")]

    def read(self) -> list[Table]:
        self._ledger = json.loads(self.paths[1].read_bytes())
        words = iter(np.fromfile(self.path, "<i8").tolist())
        self._rows: list[Row] = []
        kinds: dict[str, list[Row]] = defaultdict(list)
        for number, table in enumerate(self._ledger["events"]):
            columns = [*FIRST_COLUMNS, *(f"field.{name}" for name in table.get("fields", ()))]
            for _ in range(table["rows"]):
                self._rows.append(row := Row({column: next(words) for column in columns}, number))
                kinds[f"event:{kind_of(table)}"].append(row)
        return [Table(kind, rows, ("start", "end")) for kind, rows in kinds.items()]

    def labels(self, row: Row) -> dict[str, str]:
        return dict(self._ledger["events"][row.place].get("labels", {}))

    def write(self, changes: Changes, path: Path) -> None:
        tables: list[dict[str, Any]] = [{**table, "rows": 0} for table in self._ledger["events"]]
        words: list[int] = []
        for row in self._rows:
            for values in changes.get(row, [{}]):
                tables[row.place]["rows"] += 1
                words += (UNKNOWN if value is None else value for value in (row.values | values).values())
        np.array(words, "<i8").tofile(path)
        path.with_suffix(".json").write_text(json.dumps({**self._ledger, "events": tables}))
