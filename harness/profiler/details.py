"""What a file says of its spans beyond names and times. It is read on demand, as columns."""

import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray

from harness.errors import HarnessError
from harness.grouping import grouped

Ints = NDArray[np.int64]
Codes = NDArray[np.int32]
Narrow = NDArray[np.signedinteger[Any]]
"""Of any width."""
Mask = NDArray[np.bool_]
Arguments = dict[str, int | float | str | None]

UNKNOWN = -1
"""The file does not say."""

_IS_HEX = re.compile(r"0x[0-9a-f]{1,16}").fullmatch

Column = Literal[
    "gpu",
    "correlation",
    "thread",
    "stream",
    "bytes",
    "process",
    "agent",
    "source",
    "destination",
    "dispatch",
    "flow",
    "noted_start",
    "noted_end",
    "noted_duration",
    "noted_thread",
    "latest_start",
    "earliest_end",
    "call_stream",
    "result",
    "track_stream",
    "track_destination",
    "parent",
    "queue",
    "kernel",
    "lds",
    "scratch",
    "vgprs",
    "accum_vgprs",
    "sgprs",
    "address",
    "source_address",
    "destination_address",
]
"""`agent`, `source` and `destination` count CPUs too. A trace repeats a slice's times and thread in its annotations,
which are the `noted_` columns, and a track's name may tell a stream or a destination. A ledger may have a second pair
of readings, from within a region, which are its `latest_start` and its `earliest_end`."""


def in_decimal(argument: str | None) -> str | None:
    """One writer spells an address in hex where another has a number."""
    return str(int(argument, 16)) if argument and _IS_HEX(argument) else argument


class Unreadable(HarnessError):
    """A file's details turn out to be damaged or absent when they are asked for."""


class ArgumentTable(Struct, frozen=True, dict=True):
    """A row for each argument of each set. Most calls repeat an earlier one's arguments, and share its set."""

    set_of_span: Narrow
    """By `Spans.id`. Set 0 is empty."""
    set_count: int
    set: Codes
    pair: Codes
    pairs: Sequence[tuple[str, str | None]]
    """Each distinct name and value."""
    left_out: frozenset[str] = frozenset()
    """Names that the file may have and the table never does."""
    annotated: bool = True
    """False for a trace that was written without arguments."""

    @classmethod
    def empty(cls, span_count: int) -> "ArgumentTable":
        none = np.empty(0, np.int32)
        return cls(np.zeros(span_count, np.int8), 1, none, none, (), annotated=False)

    def of_spans(self, ids: Codes) -> list[dict[str, str | None]]:
        sets = self.set_of_span[ids]
        rows = np.isin(self.set, sets)
        by_set: dict[int, dict[str, str | None]] = defaultdict(dict)
        for set, code in zip(self.set[rows].tolist(), self.pair[rows].tolist(), strict=True):
            name, value = self.pairs[code]
            by_set[set][name] = value
        return [by_set[set] for set in sets.tolist()]

    @cached_property
    def checksums(self) -> NDArray[np.float64]:
        """For each pair."""
        pairs = ((name, in_decimal(value)) for name, value in self.pairs)
        return np.array([zlib.crc32(ascii(pair).encode()) for pair in pairs], float)

    def names_of(self, ids: Codes) -> frozenset[str]:
        """The arguments that any of these spans has."""
        used = np.zeros(self.set_count, bool)
        used[self.set_of_span[ids]] = True
        return frozenset(
            self.pairs[code][0] for code in np.flatnonzero(np.bincount(self.pair[used[self.set]])).tolist()
        )

    def values_of(self, name: str) -> list[str]:
        return [self.pairs[code][1] or "" for code in self._codes_by_name.get(name, ())]

    def summed(self, by_pair: ArrayLike, ids: Codes) -> NDArray[Any]:
        """For each span, the sum of its pairs' numbers."""
        return np.bincount(self.set, np.array(by_pair, float)[self.pair], self.set_count)[self.set_of_span[ids]]

    def parsed(self, names: Sequence[str], ids: Codes, parse: Callable[[str], int]) -> Ints:
        """Each span's argument of one of these names, as a number. Each distinct value is parsed once."""
        by_set = self.parsed_by_set(names, parse)
        return np.full(len(ids), UNKNOWN) if by_set is None else by_set[self.set_of_span[ids]]

    def parsed_by_set(self, names: Sequence[str], parse: Callable[[str], int]) -> Ints | None:
        """None if no set has such an argument."""
        codes = [code for name in names for code in self._codes_by_name.get(name, ())]
        if not codes:
            return None
        numbers, wanted = np.full(len(self.pairs), UNKNOWN), np.zeros(len(self.pairs), bool)
        numbers[codes], wanted[codes] = [parse(self.pairs[code][1] or "") for code in codes], True
        rows, by_set = wanted[self.pair], np.full(self.set_count, UNKNOWN)
        by_set[self.set[rows]] = numbers[self.pair[rows]]
        return by_set

    @cached_property
    def _codes_by_name(self) -> dict[str, list[int]]:
        """Of the pairs that have a value."""
        valued = (code for code, (_, value) in enumerate(self.pairs) if value is not None)
        return grouped(valued, lambda code: self.pairs[code][0])


class Details:
    """Those of a file with no spans. Each format that has some has a subclass."""

    def column(self, name: Column, ids: Codes) -> Ints:
        return np.full(len(ids), UNKNOWN)

    def sizes(self, name: Literal["grid", "workgroup"], ids: Codes) -> Narrow:
        """A row of x, y and z for each span."""
        return np.full((len(ids), 3), UNKNOWN)

    def argument_table(self) -> ArgumentTable:
        return ArgumentTable.empty(0)

    def arguments(self, ids: Codes) -> list[Arguments]:
        return [{} for _ in ids]

    def numeric_arguments(self, ids: Codes) -> Iterator[tuple[str, Narrow]]:
        """For a source that has arguments as numbers, and not as text: each name, and its column."""
        return iter(())

    def other_fields(self, ids: Codes) -> set[str]:
        """What the file says of these kernels, copies or allocations that no column holds."""
        return set()
