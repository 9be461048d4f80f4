"""Generates every fault that can be injected into a run's files."""

from collections.abc import Iterator, Sequence
from inspect import isabstract

from msgspec import Struct

from harness.errors import UsageError
from harness.registry import classes_in
from harness.run.run import Run
from harness.simulate.faults import NotApplicable
from harness.simulate.sweep.mirroring import mirrored_edits
from harness.simulate.sweep.operations import Edit, edits
from harness.simulate.sweep.source import Changes, Source, Table, slug
from harness.simulate.sweep.sources.database import Database

BOTH = "both"


class Generated(Struct, frozen=True):
    name: str
    """The fault's name, in the form `SOURCE/TABLE/COLUMN/OPERATION`."""
    table: Table
    edit: Edit
    changes: dict[Source, Changes]

    @property
    def description(self) -> str:
        row, successors = next(iter(self.edit.changes.items()))
        if self.edit.column not in row.values or len(successors) != 1 or self.edit.column not in successors[0]:
            return self.edit.description
        old, new = row.values[self.edit.column], successors[0][self.edit.column]
        return f"{self.edit.description}: {old!r:.40} becomes {new!r:.40}"


def sources_of(run: Run) -> list[Source]:
    """Opens the files of one process for editing. This can modify the files, so `run` must be a copy.

    Only one process is edited, because the checks must find a fault even if the other processes are healthy.
    """
    process = max(reversed(run.processes), key=len)
    sources = []
    for kind in classes_in("harness.simulate.sweep.sources", Source):  # type: ignore[type-abstract]
        for path in () if isabstract(kind) else kind.files(run, process):
            try:
                sources.append(kind(path))
            except NotApplicable as cause:
                raise UsageError(f"{run.name_of(path)}: the sweep cannot edit this file: {cause}") from cause
    return sources


def faults_of(sources: Sequence[Source]) -> Iterator[Generated]:
    for source in sources:
        for table in source.tables:
            yield from (_fault(source.name, table, edit, {source: edit.changes}) for edit in edits(table))
    for database in (source for source in sources if isinstance(source, Database)):
        others = [source for source in sources if source.by_profiler and source is not database]
        yield from (_fault(BOTH, *found) for found in mirrored_edits(database, others))


def _fault(source: str, table: Table, edit: Edit, changes: dict[Source, Changes]) -> Generated:
    return Generated(f"{source}/{table.name}/{slug(edit.column)}/{edit.operation}", table, edit, changes)
