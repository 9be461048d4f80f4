"""Collects the durations of a run's processes, kernels, copies and annotated regions."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from msgspec import Struct, field

from harness.model.domains import is_marked_by_the_program
from harness.profiler.details import UNKNOWN, Ints
from harness.profiler.names import direction_of
from harness.profiler.recording import Recording
from harness.profiler.spans import Spans


class Timings(Struct):
    """Durations in nanoseconds, with one array for each process, in order of start time.

    Spans with no valid end time are left out.
    """

    kernels: dict[str, list[Ints]] = field(default_factory=lambda: defaultdict(list))
    """The durations of each kernel, keyed by its full name."""
    copies: dict[tuple[str, int], list[Ints]] = field(default_factory=lambda: defaultdict(list))
    """The durations of copies, keyed by direction and size in bytes. The size may be UNKNOWN."""
    regions: dict[str, list[Ints]] = field(default_factory=lambda: defaultdict(list))
    """The durations of each region that the program marked with ROCTx or the user API, keyed by its name."""
    elapsed: list[int] = field(default_factory=list)
    """The elapsed time of each process that has a span."""

    @property
    def has_sizes(self) -> bool:
        return bool(self.copies) and all(size != UNKNOWN for _, size in self.copies)

    def add(self, recording: Recording) -> None:
        _add_by_name(self.kernels, recording.kernels)
        if len(recording.spans):
            self.elapsed.append(elapsed(recording.spans))
        if len(copies := _timed(recording.copies)):
            for name, size, durations in _groups(copies, copies.bytes):
                self.copies[direction_of(name) or name, size].append(durations)

    def add_regions(self, spans: Spans) -> None:
        _add_by_name(self.regions, spans[spans.having("category", is_marked_by_the_program)])


def elapsed(spans: Spans) -> int:
    """Returns the nanoseconds from the first start to the last end."""
    return int(spans.end.max()) - int(spans.start[0])


def _timed(spans: Spans) -> Spans:
    return spans[~spans.unclosed & (spans.duration >= 0)]


def _add_by_name(by_name: dict[str, list[Ints]], spans: Spans) -> None:
    spans = _timed(spans)
    for name, _, durations in _groups(spans, np.zeros(len(spans), np.int64)):
        by_name[name].append(durations)


def _groups(spans: Spans, sizes: Ints) -> Iterator[tuple[str, int, Ints]]:
    order = np.lexsort((sizes, spans.name))
    names, sizes, durations = spans.name[order], sizes[order], spans.duration[order]
    firsts = np.flatnonzero(np.diff(names, prepend=-1) | np.diff(sizes, prepend=0))
    edges = pairwise([*firsts.tolist(), len(order)])
    for name, size, (first, end) in zip(names[firsts].tolist(), sizes[firsts].tolist(), edges, strict=True):
        yield spans.strings[name], size, durations[first:end]
