"""Repeats an edit of the database in the profiler's other files, so that no comparison between them can show it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from harness.simulate.sweep.operations import ROWS, Edit, edits
from harness.simulate.sweep.source import Changes, Row, Source, Table, counterparts_among

_DURATION = "delta_ns"


def edits_alike(leader: Source, others: Sequence[Source]) -> Iterator[tuple[Table, Edit, dict[Source, Changes]]]:
    """Yields the edits of `leader` that can be repeated in at least one other file, with the changes to each file."""
    counterparts = counterparts_among(others)
    for table in leader.tables:
        shared = [row for row in table.rows if counterparts(row)]
        for edit in edits(replace(table, rows=shared)) if shared else ():
            followed: dict[Source, Changes] = defaultdict(dict)
            for row, successors in edit.changes.items():
                for source, counterpart in counterparts(row):
                    own = [_values_for(source, counterpart, leader, row, values) for values in successors]
                    if own != [{}]:
                        followed[source][counterpart] = own
            if followed and not (edit.column == ROWS and table.is_detail):
                yield table, edit, {leader: edit.changes, **followed}


def _values_for(source: Source, counterpart: Row, leader: Source, row: Row, values: dict[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for column, new in values.items():
        old, field = row.values[column], leader.field(column)
        for own, value in counterpart.values.items():
            if source.field(own) == field:
                found.update((own, spelt) for spelt in _respelt(old, new, value))
            elif source.field(own) == _DURATION and column in ("start", "end") and counterpart.event == row.event:
                times = row.values | values
                found[own] = ((times["end"] or 0) - (times["start"] or 0)) % 2**64
    return found


def _respelt(old: Any, new: Any, theirs: Any) -> Iterator[Any]:
    """Yields the new value in the other file's notation, or nothing if that file did not have the old value."""
    if theirs in (old, str(old)):
        yield new if None in (new, theirs) else type(theirs)(new)
    elif isinstance(old, float) and isinstance(theirs, int | float) and old and theirs:  # a reading in another unit
        yield None if new is None else type(theirs)(theirs * new / old)
    elif isinstance(theirs, str) and theirs.startswith(f"({old},"):
        yield None if new is None else theirs.replace(str(old), str(new), 1)
