"""Presents a JSON file as tables. The objects at one JSON path form a table, and their keys are its columns."""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any, ClassVar

from harness.simulate.faults import NotApplicable
from harness.simulate.sweep.source import Changes, Row, Source, Table, slug

Place = tuple[str | int, ...]

_KEY, _VALUE = "key", "value"


class JsonSource(Source):
    """The base class for JSON files that the sweep edits as tables.

    Each JSON object normally becomes one row. A list such as `[1, 2]` or a map of counts such as `{"a": 1, "b": 2}`
    becomes one row for each number, with the number in the column `value`.
    """

    times: ClassVar[tuple[str, ...]] = ()
    """The JSON keys whose values are timestamps. A start time must be listed before the matching end time."""

    def table_of(self, row: Row) -> str:
        return slug(".".join(step for step in row.place if isinstance(step, str)) or "top")

    def event_of(self, row: Row) -> Hashable:
        return None

    def read(self) -> list[Table]:
        self._text = self.path.read_bytes()
        self.document = json.loads(self._text)
        tables: dict[str, list[Row]] = defaultdict(list)
        for row in _rows(self.document, ()):
            row.event = self.event_of(row)
            is_entry = _KEY in row.values and row.place[-1:] == (row.values[_KEY],)
            tables[self.table_of(Row(row.values, row.place[:-1]) if is_entry else row)].append(row)
        return [
            Table(name, rows, [key for key in self.times if key in rows[0].values]) for name, rows in tables.items()
        ]

    def write(self, changes: Changes, path: Path) -> None:
        top = [json.loads(self._text)]
        # Edit the last row first, so that deleting a row does not shift the rows that are still to be edited.
        for row in sorted(changes, key=lambda row: row.place, reverse=True):
            steps: list[Any] = [0, *row.place]
            last = steps.pop()
            owner: Any = reduce(getitem, steps, top)
            if isinstance(owner, list):
                owner[last : last + 1] = [_changed(owner[last], values) for values in changes[row]]
            elif len(changes[row]) > 1:
                raise NotApplicable("a JSON object cannot have the same key twice")
            else:
                old = owner.pop(last)
                owner.update({values.get(_KEY, last): _changed(old, values) for values in changes[row]})
        path.write_text("".join(map(json.dumps, top)))


def _rows(node: Any, place: Place) -> Iterator[Row]:
    if isinstance(node, list):
        for index, item in enumerate(node):
            yield from _rows(item, (*place, index))
    elif not isinstance(node, dict):
        yield Row({_VALUE: node}, place)
    elif place and isinstance(place[-1], str) and all(type(value) is int for value in node.values()):
        yield from (Row({_KEY: key, _VALUE: value}, (*place, key)) for key, value in node.items())
    else:
        if scalars := {key: value for key, value in node.items() if not isinstance(value, list | dict)}:
            yield Row(scalars, place)
        for key in (key for key in node if key not in scalars):
            yield from _rows(node[key], (*place, key))


def _changed(old: Any, values: dict[str, Any]) -> Any:
    return old | values if isinstance(old, dict) else values.get(_VALUE, old)
