"""Defines how a span's details, such as its ids and arguments, are read from a file on demand."""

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
"""An array of signed integers of any width."""
Mask = NDArray[np.bool_]
Arguments = dict[str, int | float | str | None]

UNKNOWN = -1
"""The value of a field that the file does not record."""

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
    "position",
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
"""The names of the integer columns that a span can have.

`agent`, `source` and `destination` are agent indices, which count CPUs as well as GPUs.

Columns named `noted_*` come from a slice's annotations, and columns named `track_*` from its track's name.

`latest_start` and `earliest_end` are the times that a workload read just after a region began and just before it ended.

`position` is a kernel's index within its graph launch. It is filled only for a comparison with the ledger.
"""


def in_decimal(argument: str | None) -> str | None:
    """Converts a hexadecimal argument to decimal, because one format writes addresses in hex and another in decimal."""
    return str(int(argument, 16)) if argument and _IS_HEX(argument) else argument


class Unreadable(HarnessError):
    """Raised when a part of a file that is read on demand turns out to be damaged or absent."""


class ArgumentTable(Struct, frozen=True, dict=True):
    """Stores the arguments of all spans in a file, without duplicates.

    Most calls have the same arguments as an earlier call. Each distinct list of arguments (an argument set) is
    therefore stored once, with one row per argument, and each span refers to its set by number.
    """

    set_of_span: Narrow
    """The number of each span's argument set, indexed by `Spans.id`. Set 0 is empty."""
    set_count: int
    set: Codes
    pair: Codes
    pairs: Sequence[tuple[str, str | None]]
    """The distinct (name, value) pairs. The column `pair` holds indices into this list."""
    left_out: frozenset[str] = frozenset()
    """The names of arguments that the file may have but that are never loaded into this table."""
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
        """A CRC-32 checksum of each (name, value) pair."""
        pairs = ((name, in_decimal(value)) for name, value in self.pairs)
        return np.array([zlib.crc32(ascii(pair).encode()) for pair in pairs], float)

    def names_of(self, ids: Codes) -> frozenset[str]:
        """Returns the names of the arguments that any of these spans has."""
        used = np.zeros(self.set_count, bool)
        used[self.set_of_span[ids]] = True
        return frozenset(
            self.pairs[code][0] for code in np.flatnonzero(np.bincount(self.pair[used[self.set]])).tolist()
        )

    def values_of(self, name: str) -> list[str]:
        return [self.pairs[code][1] or "" for code in self._codes_by_name.get(name, ())]

    def summed(self, by_pair: ArrayLike, ids: Codes) -> NDArray[Any]:
        """Adds up a number, such as a checksum, over each span's arguments, and returns one total per span.

        `by_pair` gives the number for each (name, value) pair in `pairs`.
        """
        return np.bincount(self.set, np.array(by_pair, float)[self.pair], self.set_count)[self.set_of_span[ids]]

    def parsed(self, names: Sequence[str], ids: Codes, parse: Callable[[str], int]) -> Ints:
        """Returns one argument of each span as an integer. `names` lists the names that the argument may have.

        Each distinct value is parsed only once.
        """
        by_set = self.parsed_by_set(names, parse)
        return np.full(len(ids), UNKNOWN) if by_set is None else by_set[self.set_of_span[ids]]

    def parsed_by_set(self, names: Sequence[str], parse: Callable[[str], int]) -> Ints | None:
        """Returns one argument of each argument set as an integer, or None if no set has an argument in `names`."""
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
        """Maps each argument name to its positions in `pairs`, leaving out the pairs whose value is None."""
        valued = (code for code, (_, value) in enumerate(self.pairs) if value is not None)
        return grouped(valued, lambda code: self.pairs[code][0])


class Details:
    """Reads the ids, sizes and arguments of spans.

    This base class returns UNKNOWN for everything. Each format with spans has a subclass.
    """

    def column(self, name: Column, ids: Codes) -> Ints:
        return np.full(len(ids), UNKNOWN)

    def sizes(self, name: Literal["grid", "workgroup"], ids: Codes) -> Narrow:
        """Returns each span's grid or workgroup size, as a row of x, y and z."""
        return np.full((len(ids), 3), UNKNOWN)

    def argument_table(self) -> ArgumentTable:
        return ArgumentTable.empty(0)

    def arguments(self, ids: Codes) -> list[Arguments]:
        return [{} for _ in ids]

    def numeric_arguments(self, ids: Codes) -> Iterator[tuple[str, Narrow]]:
        """Yields the name and the values of each argument that the source stores as numbers instead of as text."""
        return iter(())

    def other_fields(self, ids: Codes) -> set[str]:
        """Returns the names of the fields that the file has for these spans but that the harness ignores.

        A passing comparison lists them as not compared. This applies only to kernels, copies and allocations.
        """
        return set()
