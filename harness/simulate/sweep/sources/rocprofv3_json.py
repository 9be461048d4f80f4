"""Presents rocprofv3's JSON file to the sweep. Each list of records is a table, with columns such as `grid_size.x`."""

import json
from collections.abc import Iterator, Mapping
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any, ClassVar

from harness.grouping import grouped
from harness.profiler.formats.rocprofv3_json import TOP_KEY, Rocprofv3Json
from harness.run.discovery import Process
from harness.run.run import Run
from harness.simulate.faults.editor import NotApplicable
from harness.simulate.sweep.source import Changes, Interval, Row, Source, Table

_TIMES = ("start_timestamp", "end_timestamp", "init_time", "fini_time")
_Steps = tuple[str | int, ...]


class Json(Source):
    """rocprofv3's JSON file, with one row for each record.

    A row's `place` holds the JSON path of the record, and the path of each column inside the record.
    """

    name = "json"
    aliases: ClassVar[Mapping[str, str]] = {
        "start_timestamp": "start",
        "end_timestamp": "end",
        "correlation_id_internal": "stack_id",
        "correlation_id_ancestor": "parent_stack_id",
        "bytes": "size",
        "allocation_size": "size",
        "size": "size_of_the_struct",
    }

    @classmethod
    def files(cls, run: Run, process: Process) -> list[Path]:
        return [artifact.path for artifact in process if artifact.format == Rocprofv3Json.name]

    def field(self, column: str) -> str:
        if column.startswith("args."):
            return column.removeprefix("args.")
        return super().field(column.removeprefix("dispatch_info.").removesuffix(".handle").replace(".", "_"))

    def read(self) -> list[Table]:
        self._text = self.path.read_text(errors="surrogateescape")
        try:
            [process] = json.loads(self._text)[TOP_KEY]
        except (ValueError, KeyError) as error:
            raise NotApplicable(f"expected rocprofv3's JSON output for exactly one process: {error}") from error
        launches = (one["dispatch_info"] for one in process["buffer_records"].get("kernel_dispatch", ()))
        used = {launch["kernel_id"] for launch in launches}

        def kind(row: Row) -> str:
            name = ".".join(step for step in row.place[0] if isinstance(step, str)).removeprefix("buffer_records.")
            return f"{name}:unused" if name == "kernel_symbols" and row.values["kernel_id"] not in used else name

        rows = [_row(process["metadata"], ("metadata",))]
        for steps in _lists(process):
            rows += (_row(one, (*steps, index)) for index, one in enumerate(reduce(getitem, steps, process)))
        return [
            Table(name, own, [key for key in _TIMES if key in own[0].values])
            for name, own in grouped(rows, kind).items()
        ]

    def write(self, changes: Changes, path: Path) -> None:
        document = json.loads(self._text)
        # Edit the last row first, so that deleting a row does not shift the rows that are still to be edited.
        for row in sorted(changes, key=lambda row: row.place[0], reverse=True):
            (*steps, last), columns = row.place
            owner = reduce(getitem, steps, document[TOP_KEY][0])
            for column, value in (pair for values in changes[row] for pair in values.items()):
                *inner, key = columns[column]
                reduce(getitem, inner, owner[last])[key] = value
            if isinstance(owner, list):
                owner[last : last + 1] = [owner[last]] * len(changes[row])
            elif len(changes[row]) > 1:
                raise NotApplicable("a JSON object cannot have the same key twice")
            elif not changes[row]:
                del owner[last]
        path.write_text(json.dumps(document, separators=(",", ":")))


def _lists(process: dict[str, Any]) -> Iterator[_Steps]:
    """Yields the JSON path of each list to edit.

    The lookup tables of kind and operation names are left out, because a run uses few of their entries.
    """
    yield from ((key,) for key in ("agents", "code_objects", "kernel_symbols") if key in process)
    yield "strings", "marker_api"
    yield from (("buffer_records", key) for key in process["buffer_records"])


def _row(record: Any, steps: _Steps) -> Row:
    columns = {".".join(map(str, inner)): inner for inner in _scalars(record, ())}
    for index, argument in enumerate(record.get("args", ())):
        columns[f"args.{argument['name']}"] = ("args", index, "value")
        columns[f"type.{argument['name']}"] = ("args", index, "type")
    values: dict[str, Any] = {column: reduce(getitem, inner, record) for column, inner in columns.items()}
    event = Interval(record["start_timestamp"], record["end_timestamp"]) if "end_timestamp" in record else None
    return Row(values, (steps, columns), event)


def _scalars(node: Any, steps: _Steps) -> Iterator[_Steps]:
    if isinstance(node, dict):
        for key, value in node.items():
            yield from _scalars(value, (*steps, key))
    elif not isinstance(node, list):
        yield steps
