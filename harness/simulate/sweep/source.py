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
    """A key for finding the same event in the other files.

    For a span, the key is its start and end. For a sample, the key is its series and its timestamp.
    """
    reading: Any = None
    """The counter id and value that belong to a row of the database's `sample` table, which stores no values itself."""


class Table(Struct, frozen=True):
    """A file's rows of one kind, such as its kernel dispatches."""

    name: str
    """The table's name, in the form `TABLE` or `TABLE:KIND`."""
    rows: list[Row]
    times: Sequence[str] = ()
    """The columns that hold a timestamp in nanoseconds. If the rows have a start and an end, those come first."""
    references: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """The valid ids for each foreign key column, which is a column that refers to another table or to a track."""
    key: str | None = None
    """The column whose values must be unique."""
    is_detail: bool = False
    """True if the rows are not events themselves, but details of events in another table, such as call arguments."""

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for row in self.rows for column in row.values))


Changes = dict[Row, list[dict[str, Any]]]
"""Maps each edited row to the rows that replace it. A replacement lists only the values that change.

For example, `[{"size": 7}]` changes one value, `[]` deletes the row, and `[{}, {}]` duplicates the row.
"""


class Source(ABC):
    name: ClassVar[str]
    """The name of the file format, such as `trace`. The names of the faults in this format begin with it."""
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
    """Returns a lookup function that takes a row, and finds the rows for the same event in these other files."""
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
    """Replaces special characters with `_`, so that the text can be part of a fault's name.

    Fault names must be plain, because users type them after `--only`, and `--keep` uses them as folder names.
    """
    return re.sub(r"[^\w.-]+", "_", text, flags=re.ASCII).strip("._")[:80] or "none"


def series_kind(name: str) -> str:
    """Returns a name such as `xgmi.read` for a counter, leaving out the GPU number and the link number."""
    return slug(identify(name).metric or re.sub(r"\d+", "", name))
