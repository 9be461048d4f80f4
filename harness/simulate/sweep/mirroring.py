"""Repeats each edit of the database in the profiler's other files, so that the files still agree with each other."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from harness.simulate.sweep.operations import ROWS, Edit, edits
from harness.simulate.sweep.source import Changes, Row, Source, Table, counterparts_among

_DURATION = "delta_ns"


def mirrored_edits(primary: Source, others: Sequence[Source]) -> Iterator[tuple[Table, Edit, dict[Source, Changes]]]:
    """Yields faults that make the same edit in several files, so that comparing the files cannot reveal them.

    Each result has a table of `primary`, an edit of that table, and the changes to make in each file. An edit is
    skipped if none of the other files has the edited data.
    """
    counterparts = counterparts_among(others)
    for table in primary.tables:
        shared = [row for row in table.rows if counterparts(row)]
        for edit in edits(replace(table, rows=shared)) if shared else ():
            mirrored: dict[Source, Changes] = defaultdict(dict)
            for row, successors in edit.changes.items():
                for source, counterpart in counterparts(row):
                    own = [_values_for(source, counterpart, primary, row, values) for values in successors]
                    if own != [{}]:
                        mirrored[source][counterpart] = own
            if mirrored and not (edit.column == ROWS and table.is_detail):
                yield table, edit, {primary: edit.changes, **mirrored}


def _values_for(source: Source, counterpart: Row, primary: Source, row: Row, values: dict[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for column, new in values.items():
        old, field = row.values[column], primary.field(column)
        for own, value in counterpart.values.items():
            if source.field(own) == field:
                found.update((own, converted) for converted in _converted(old, new, value))
            elif source.field(own) == _DURATION and column in ("start", "end") and counterpart.event == row.event:
                times = row.values | values
                found[own] = ((times["end"] or 0) - (times["start"] or 0)) % 2**64
    return found


def _converted(old: Any, new: Any, other: Any) -> Iterator[Any]:
    """Converts an edited value to the type and unit that a second file uses.

    The edit changes `old` to `new`, and the second file stores `old` as `other`. For example, if 8 becomes 4 and the
    second file has "8", this yields "4". It yields nothing if `other` is a different value from `old`.
    """
    if other in (old, str(old)):
        yield new if None in (new, other) else type(other)(new)
    elif isinstance(old, float) and isinstance(other, int | float) and old and other:  # The unit differs.
        yield None if new is None else type(other)(other * new / old)
    elif isinstance(other, str) and other.startswith(f"({old},"):
        yield None if new is None else other.replace(str(old), str(new), 1)
