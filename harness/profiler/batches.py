"""Converts the records in rocprofv3's CSV and JSON output to spans. Each kind of record arrives as one batch."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct, field

from harness.profiler.columns import look_up, narrowed, numbered
from harness.profiler.details import UNKNOWN, ArgumentTable, Codes, Column, Ints, Narrow
from harness.profiler.listed import ListedDetails, listed_spans
from harness.profiler.recording import Agent
from harness.profiler.spans import Spans

Size = Literal["grid", "workgroup"]

_ALLOCATION_PREFIX = "MEMORY_ALLOCATION_"
_AGENT_COLUMNS: tuple[Column, ...] = ("agent", "source", "destination")


class Texts(NamedTuple):
    """A text column, stored as its distinct strings and an index into them for each row."""

    distinct: Sequence[str]
    codes: Narrow


class Batch(Struct, frozen=True):
    category: Texts
    name: Texts
    start: Ints
    end: Ints
    columns: Mapping[Column, Narrow]
    """The batch's numeric columns. Agents are identified by their logical index."""
    sizes: Mapping[Size, Narrow] = field(default_factory=dict)
    other_fields: frozenset[str] = frozenset()
    """The names of the fields that the file has for these records but that are not read into a column."""

    @property
    def holds_memory_events(self) -> bool:
        """True if the batch holds allocations or scratch memory events, which are stored apart from other spans."""
        return not {"MEMORY_ALLOCATION", "SCRATCH_MEMORY"}.isdisjoint(self.category.distinct)


class _Details(ListedDetails):
    other: Sequence[tuple[int, frozenset[str]]] = ()
    """One (end, names) pair per batch, with the names of the fields that the harness does not read from it.

    `end` is the batch's last span id plus 1.
    """

    def other_fields(self, ids: Codes) -> set[str]:
        return set(next((fields for end, fields in self.other if len(ids) and ids[0] < end), ()))


def gpus_among(agents: Iterable[tuple[int, str, str]]) -> tuple[Agent, ...]:
    """Builds the list of GPUs from (logical index, architecture, product) tuples, numbering them in logical order."""
    return tuple(Agent(index, arch, product, logical) for index, (logical, arch, product) in enumerate(sorted(agents)))


def joined(batches: Sequence[Batch], gpus: Sequence[Agent], arguments: ArgumentTable | None = None) -> Spans:
    """Concatenates the batches into one set of spans. A span's id is its row number in the concatenation."""
    if not batches:
        return Spans.none()
    strings = {"": 0}

    def coded(texts: Texts) -> Narrow:
        plain = (text.removeprefix(_ALLOCATION_PREFIX) for text in texts.distinct)
        return np.array([strings.setdefault(text, len(strings)) for text in plain], np.int32)[texts.codes]

    own = [{**one.columns, "gpu": _gpu(one, gpus)} for one in batches]
    columns: dict[Column, Narrow] = {
        name: _stacked([one.get(name) for one in own], batches) for name in set().union(*own)
    }
    sizes = {
        name: _stacked([one.sizes.get(name) for one in batches], batches, 3)
        for name in set().union(*(one.sizes for one in batches))
    }
    names = np.concatenate([coded(one.name) for one in batches])
    categories = np.concatenate([coded(one.category) for one in batches])
    start, end = np.concatenate([one.start for one in batches]), np.concatenate([one.end for one in batches])
    lanes = np.concatenate([_lanes(one) for one in batches])
    details = _Details(columns, sizes, arguments or ArgumentTable.empty(len(start)))
    ends = accumulate(len(one.start) for one in batches)
    details.other = list(zip(ends, (one.other_fields for one in batches), strict=True))
    return listed_spans(list(strings), names, categories, start, end, lanes, details)


def _stacked(parts: Sequence[Narrow | None], batches: Sequence[Batch], *width: int) -> Narrow:
    sized = zip(parts, (len(one.start) for one in batches), strict=True)
    return np.concatenate(
        [np.full((rows, *width), UNKNOWN, np.int8) if part is None else narrowed(part) for part, rows in sized]
    )


def _gpu(batch: Batch, gpus: Sequence[Agent]) -> Narrow:
    """Returns the GPU index of each record.

    A copy belongs to its source GPU, or to its destination if the source is the host.
    """
    logical, indices = np.array([(gpu.logical_index, gpu.index) for gpu in gpus], np.int64).reshape(-1, 2).T
    found: Narrow = np.full(len(batch.start), UNKNOWN, np.int8)
    for place in filter(batch.columns.__contains__, _AGENT_COLUMNS):
        found = np.where(found == UNKNOWN, look_up(logical, indices, batch.columns[place]), found)
    return found


def _lanes(batch: Batch) -> Ints:
    """Returns a lane (track) number for each record.

    Kernels get one lane per queue, copies one per pair of agents, and calls one per thread.
    """
    columns = batch.columns
    if batch.sizes:
        return 3 * numbered(columns["agent"], columns["queue"]).astype(np.int64) + 1
    if "destination" in columns:
        return 3 * numbered(columns["source"], columns["destination"]).astype(np.int64) + 2
    return 3 * columns.get("thread", np.zeros(len(batch.start))).astype(np.int64)
