"""Presents rocprofv3's CSV files for one process to the sweep, with one table for each file."""

import csv
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any, ClassVar

from harness.profiler.formats.rocprofv3_csv import Rocprofv3Csv
from harness.run.discovery import Process
from harness.run.run import Run
from harness.simulate.sweep.source import Changes, Interval, Row, Source, Table, slug

_TIMES = ("Start_Timestamp", "End_Timestamp")


class Csv(Source):
    name = "csv"
    aliases: ClassVar[Mapping[str, str]] = {
        "start_timestamp": "start",
        "end_timestamp": "end",
        "function": "name_id",
        "direction": "name_id",
        "domain": "category_id",
        "kind": "category_id",
        "correlation_id": "stack_id",
        "allocation_size": "size",
        "lds_block_size": "group_segment_size",
        "scratch_size": "private_segment_size",
    }

    @classmethod
    def files(cls, run: Run, process: Process) -> list[Path]:
        return [artifact.path for artifact in process if artifact.format == Rocprofv3Csv.name]

    @property
    def paths(self) -> list[Path]:
        return list(self._files)

    def field(self, column: str) -> str:
        return super().field(column.lower())

    def read(self) -> list[Table]:
        prefix = Rocprofv3Csv().label(self.path).removesuffix("*.csv")
        paths = [*Rocprofv3Csv().files(self.path), self.path.with_name(f"{prefix}agent_info.csv")]
        self._files: dict[Path, Table] = {}
        for path in filter(Path.exists, paths):
            with path.open(newline="", errors="surrogateescape") as file:
                records = [{key: _typed(text) for key, text in one.items() if key} for one in csv.DictReader(file)]
            rows = [Row(values, number, _event(values)) for number, values in enumerate(records)]
            name = slug(path.stem.removeprefix(prefix).removesuffix("_trace"))
            self._files[path] = Table(name, rows, _TIMES)
        return [table for table in self._files.values() if table.rows]

    def write(self, changes: Changes, path: Path) -> None:
        for own, table in self._files.items():
            with path.with_name(own.name).open("w", newline="", errors="surrogateescape") as file:
                writer = csv.DictWriter(file, table.columns, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
                writer.writeheader()
                writer.writerows(row.values | values for row in table.rows for values in changes.get(row, [{}]))
            if table.name != "agent_info" and all(changes.get(row) == [] for row in table.rows):
                path.with_name(own.name).unlink()  # rocprofv3 writes no file without rows


def _typed(text: str | None) -> Any:
    return int(text) if text and text.isdecimal() else text


def _event(values: dict[str, Any]) -> Hashable:
    return Interval(*map(values.__getitem__, _TIMES)) if values.keys() >= set(_TIMES) else None
