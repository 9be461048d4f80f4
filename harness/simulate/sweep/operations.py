"""Defines the edits that the fault sweep makes to a column or to entire rows, in any file format."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from harness.simulate.sweep.source import Changes, Row, Table

ROWS = "rows"
"""The placeholder for COLUMN in a fault name `SOURCE/TABLE/COLUMN/OPERATION`, if the fault edits entire rows."""

_MILLISECOND, _HOUR = 10**6, 3600 * 10**9
_FACTOR = 1024
_LARGEST_TO_SCALE = 2**63 // _FACTOR


class Edit(NamedTuple):
    column: str
    operation: str
    description: str
    changes: Changes


def edits(table: Table) -> Iterator[Edit]:
    """Yields every edit of the table, except edits that would leave the table unchanged."""
    for column in table.columns:
        rows = [row for row in table.rows if column in row.values]
        rows = [row for row in rows if row.values[column] is not None] or rows
        for name, (description, operation) in _ON_A_COLUMN.items():
            values = operation(table, column, rows) if name == "one" or column != table.key else {}
            if changes := {row: [{column: new}] for row, new in values.items() if new != row.values[column]}:
                yield Edit(column, name, description, changes)
    yield from _on_rows(table)


def _on_rows(table: Table) -> Iterator[Edit]:
    row = _middle(table.rows)
    yield Edit(ROWS, "drop", "One row is lost", {row: []})
    if len(table.rows) > 1:
        yield Edit(ROWS, "drop-all", "Every row of this kind is lost", {row: [] for row in table.rows})
    yield Edit(ROWS, "double", "One row is written twice", {row: [{}, {}]})
    if len(table.times) > 1:
        start, end = table.times[:2]
        if (times := (row.values.get(start), row.values.get(end)))[0] != times[1] and None not in times:
            yield Edit(ROWS, "backward", "One row ends before it starts", {row: [{start: times[1], end: times[0]}]})


def _one(table: Table, column: str, rows: list[Row]) -> dict[Row, Any]:
    """Gives one row a wrong value in the column. The value is plausible, so that a simple range check misses it."""
    row = _middle(rows)
    value = row.values[column]
    if column in table.times and isinstance(value, int):
        return {row: value + _MILLISECOND}
    used = [one.values[column] for one in rows] if isinstance(value, str) or column in table.references else []
    choices = [*(() if column == table.key else used), *table.references.get(column, ())]
    return {row: _another(value, choices)}


def _all(table: Table, column: str, rows: list[Row]) -> dict[Row, Any]:
    values = {row: row.values[column] for row in rows if row.values[column] is not None}
    if column in table.references:
        return {row: _another(value, table.references[column]) for row, value in values.items()}
    if not all(type(value) in (int, float) for value in values.values()):
        return {row: _altered(value) for row, value in values.items()} if len(values) > 1 else {}
    if column in table.times:
        return {row: value + _HOUR for row, value in values.items()}
    if not any(values.values()):
        return {row: value + _FACTOR for row, value in values.items()}
    return {row: value * _FACTOR if abs(value) < _LARGEST_TO_SCALE else value // 2 for row, value in values.items()}


def _swap(table: Table, column: str, rows: list[Row]) -> dict[Row, Any]:
    """Swaps the column's values between two rows.

    The rows must differ in another column too, or the swap would only reorder them.
    """

    def rest(row: Row) -> object:
        return row.reading or {name: value for name, value in row.values.items() if name not in (column, table.key)}

    first = _middle(rows)
    others = (row for row in rows if row.values[column] != first.values[column] and rest(row) != rest(first))
    second = next(others, first)
    return {first: second.values[column], second: first.values[column]}


def _null(table: Table, column: str, rows: list[Row]) -> dict[Row, Any]:
    return {_middle(rows): None}


_ON_A_COLUMN: dict[str, tuple[str, Callable[[Table, str, list[Row]], dict[Row, Any]]]] = {
    "one": ("One row has a wrong value", _one),
    "all": ("Every row has a wrong value", _all),
    "swap": ("Two rows exchange their values", _swap),
    "null": ("One row has no value", _null),
}


def _middle(rows: Sequence[Row]) -> Row:
    """Returns the middle row. The first and last rows are often special, which makes a fault there easier to detect."""
    return rows[len(rows) // 2]


def _another(value: Any, choices: Sequence[Any]) -> Any:
    return next((choice for choice in choices if choice not in (value, None)), _altered(value))


def _altered(value: Any) -> Any:
    if value is None:
        return 1
    if isinstance(value, bool):
        return not value
    if value in ("{}", "null"):
        return '{"x": 1}'
    if isinstance(value, bytes):
        return value + b"x"
    if isinstance(value, str):
        text, found = re.subn(r"[1-9]\d{0,17}|0(?!x)", lambda number: str(_altered(int(number[0]))), value, count=1)
        return text if found else value + "x"
    if isinstance(value, float):
        return value / 2 or 1.0
    return value // 2 if value > 1 else value + 1
