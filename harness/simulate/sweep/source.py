"""Presents a file as tables of plain rows, so that one set of operations can edit any format."""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from msgspec import Struct, field

from harness.profiler.metrics import identify
from harness.run.discovery import Process
from harness.run.run import Run


class Interval(NamedTuple):
    start: int
    end: int


class Row(Struct, eq=False):
    values: dict[str, Any]
    """The row's values, by column name. The rows of one table need not have the same columns."""
    place: Any
    """The row's location in the file. Each subclass of `Source` uses its own form of location."""
    event: Hashable = None
    """A key that identifies the row's event in every file: a span's `Interval`, or a sample's series and timestamp."""
    reading: Any = None
    """The sample's value, if this row has a sample's timestamp and another table has the value."""


class Table(Struct, frozen=True):
    """A file's rows of one kind, such as its kernel dispatches."""

    name: str
    """The table's name, in the form `TABLE` or `TABLE:KIND`."""
    rows: list[Row]
    times: Sequence[str] = ()
    """The columns that hold a timestamp in nanoseconds. If the rows have a start and an end, those come first."""
    references: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """Maps each column that refers to another table or track to the ids that are valid in the column."""
    key: str | None = None
    """The column whose values must be unique."""
    is_detail: bool = False
    """True if the rows only add details to events that another table holds."""

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for row in self.rows for column in row.values))


Changes = dict[Row, list[dict[str, Any]]]
"""Maps each edited row to the rows that replace it. A replacement lists only the values that change.

For example, `[{"size": 7}]` changes one value, `[]` deletes the row, and `[{}, {}]` duplicates the row.
"""


class Source(ABC):
    name: ClassVar[str]
    """The format's name, which is the first part of its faults' names."""
    aliases: ClassVar[Mapping[str, str]] = {}
    """Maps this format's field names to the database's names, where they differ."""
    by_profiler: ClassVar[bool] = True

    def __init__(self, path: Path) -> None:
        self.path = path
        self.tables = self.read()

    @property
    def paths(self) -> list[Path]:
        """Returns the files that `write` creates: the source's own file, and any file that must change with it."""
        return [self.path]

    @classmethod
    @abstractmethod
    def files(cls, run: Run, process: Process) -> list[Path]:
        """Returns the process's files that have this format."""

    @abstractmethod
    def read(self) -> list[Table]: ...

    @abstractmethod
    def write(self, changes: Changes, path: Path) -> None:
        """Writes a changed copy of the file. Raises `NotApplicable` if the format cannot hold the change."""

    def field(self, column: str) -> str:
        """Returns the name that the database uses for this column, so that columns of two formats can be matched."""
        name = column.rpartition(".")[2]
        return self.aliases.get(name, name)


def counterparts_among(sources: Sequence[Source]) -> Callable[[Row], list[tuple[Source, Row]]]:
    """Returns a function that finds the rows of these sources which describe the same event as a given row."""
    indexes: dict[Source, dict[Hashable, list[Row]]] = {source: defaultdict(list) for source in sources}
    for source, index in indexes.items():
        for row in (row for table in source.tables for row in table.rows):
            for key in _keys(row):
                index[key].append(row)

    def counterparts(row: Row) -> list[tuple[Source, Row]]:
        best = {source: next(filter(None, map(index.get, _keys(row))), []) for source, index in indexes.items()}
        return [(source, counterpart) for source, rows in best.items() for counterpart in rows]

    return counterparts


def _keys(row: Row) -> list[Hashable]:
    """Returns the keys by which a row is matched with the rows of other files.

    Spans match if their starts or their ends are equal, because rocprofv3 shortens overlapping kernels in its trace.
    """
    if isinstance(row.event, Interval):
        return [row.event, ("start", row.event.start), ("end", row.event.end)]
    return [] if row.event is None else [row.event]


def slug(text: str) -> str:
    """Makes text safe for use in a fault's name, which is matched by `--only` and used as a folder by `--keep`."""
    return re.sub(r"[^\w.-]+", "_", text, flags=re.ASCII).strip("._")[:80] or "none"


def series_kind(name: str) -> str:
    """Returns a counter's name without its GPU and link numbers, such as `xgmi.read`."""
    return slug(identify(name).metric or re.sub(r"\d+", "", name))
