"""A file as tables of plain rows, so that one set of operations can edit any format."""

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
    """By column. The rows of one table need not have the same columns."""
    place: Any
    """Where its source finds it in the file."""
    event: Hashable = None
    """Equal for the rows that describe one event, in any file: its `Interval`, or its series and time."""
    reading: Any = None
    """For a row that only times a counter's reading, the reading."""


class Table(Struct, frozen=True):
    """The rows of one kind."""

    name: str
    """`TABLE` or `TABLE:KIND`."""
    rows: list[Row]
    times: Sequence[str] = ()
    """The columns that hold a time in nanoseconds. A start and an end come first."""
    references: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """For each column that refers to something, the values that are valid in it."""
    key: str | None = None
    """The column whose values must be unique."""
    is_detail: bool = False
    """Its rows only add to an event that another table holds."""

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for row in self.rows for column in row.values))


Changes = dict[Row, list[dict[str, Any]]]
"""The rows that replace a row, each as the values that differ. `[]` drops the row, and `[{}, {}]` doubles it."""


class Source(ABC):
    name: ClassVar[str]
    """The first part of its faults' names."""
    aliases: ClassVar[Mapping[str, str]] = {}
    """The database's name for each field that this format calls otherwise."""
    by_profiler: ClassVar[bool] = True

    def __init__(self, path: Path) -> None:
        self.path = path
        self.tables = self.read()

    @property
    def paths(self) -> list[Path]:
        """The files that `write` writes: its own, and any beside it that must change with it."""
        return [self.path]

    @classmethod
    @abstractmethod
    def files(cls, run: Run, process: Process) -> list[Path]:
        """This process's files of the format."""

    @abstractmethod
    def read(self) -> list[Table]: ...

    @abstractmethod
    def write(self, changes: Changes, path: Path) -> None:
        """Writes a changed copy of the file. Raises `NotApplicable` if the format cannot hold the change."""

    def field(self, column: str) -> str:
        """The name that a column's field has in every source."""
        name = column.rpartition(".")[2]
        return self.aliases.get(name, name)


def twins_among(sources: Sequence[Source]) -> Callable[[Row], list[tuple[Source, Row]]]:
    """Finds the rows in which these sources describe a row's event."""
    indexes: dict[Source, dict[Hashable, list[Row]]] = {source: defaultdict(list) for source in sources}
    for source, index in indexes.items():
        for row in (row for table in source.tables for row in table.rows):
            for key in _keys(row):
                index[key].append(row)

    def twins(row: Row) -> list[tuple[Source, Row]]:
        best = {source: next(filter(None, map(index.get, _keys(row))), []) for source, index in indexes.items()}
        return [(source, twin) for source, rows in best.items() for twin in rows]

    return twins


def _keys(row: Row) -> list[Hashable]:
    """rocprofv3 shortens kernels that overlap in its trace, so one end is enough where both do not match."""
    if isinstance(row.event, Interval):
        return [row.event, ("start", row.event.start), ("end", row.event.end)]
    return [] if row.event is None else [row.event]


def slug(text: str) -> str:
    """Text from a file, made fit for a fault's name, which `--only` matches and `--keep` makes a folder of."""
    return re.sub(r"[^\w.-]+", "_", text, flags=re.ASCII).strip("._")[:80] or "none"


def series_kind(name: str) -> str:
    """The same for a counter on every GPU and link."""
    return slug(identify(name).metric or re.sub(r"\d+", "", name))
