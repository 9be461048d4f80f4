"""One account of what a process did: a file that the profiler wrote, or the workload's ledger."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from harness.grouping import grouped
from harness.model.calls import Calls
from harness.model.domains import BY_NAME, Domain, domain_of
from harness.model.table import Table
from harness.model.work import Work
from harness.profiler.columns import distinct, tally
from harness.profiler.details import Ints
from harness.profiler.names import ALLOCATIONS, SCRATCH, STREAM_WORK, category_kind, is_frame_of_samples, is_sampled
from harness.profiler.recording import Recording
from harness.profiler.spans import Spans

MARKS = Domain("mark", "mark", "region", "")
"""The API records of 0 ns, of whatever domain, from a profiler whose database keeps those apart."""


class Totals(NamedTuple):
    """Two sources' events, added up by some key. One found under the empty key may be any that is missing."""

    noun: str
    expected: Counter[str]
    found: Counter[str]
    at_least: bool = False


class Source(Struct, frozen=True, eq=False, dict=True):
    name: str
    """In a sentence, such as `trace`."""
    recording: Recording
    coverage: Literal["exact", "window", "windows", "at least"] = "exact"
    """Whether it has the whole run, one interval of it, several, or only some of the events."""
    requested: frozenset[str] = frozenset()
    """The domains that the run's settings are known to ask for."""
    origin: int = 0
    """The start of the run."""
    gpu_count: int = 0
    """The most that the run shows there to be."""
    threads_merged: bool = False
    """All threads lie on one track."""
    gpus_by_device: Ints | None = None
    """The GPU index of each of HIP's device ids, where the run's record tells."""

    @cached_property
    def tables(self) -> Mapping[str, Table]:
        """By the domain's name, for the domains that have events."""
        found = ((domain, spans) for domain, spans in self._events() if len(spans))
        return {domain.name: Table(self.name, domain, spans, self.recording.conventions) for domain, spans in found}

    def table(self, domain: Domain) -> Table:
        return self.tables.get(domain.name) or Table(self.name, domain, Spans.none(), self.recording.conventions)

    def traces(self, domain: str) -> bool:
        """True if the domain surely was traced: the source has some of it, or the run's settings name it."""
        return domain in self.requested or domain in self.tables

    def _events(self) -> Iterator[tuple[Domain, Spans]]:
        recording = self.recording
        yield from zip(
            map(BY_NAME.__getitem__, ("hip", "kernel", "copy")),
            (recording.hip_calls, recording.kernels, recording.copies),
            strict=True,
        )
        regions = recording.of_kind("region")
        regions = regions[~regions.having("name", is_frame_of_samples)]
        if recording.tool == "rocprofv3":
            instants = (regions.duration == 0) & regions.having("category", _is_of_an_api)
            yield MARKS, recording.marks if len(recording.marks) else regions[instants]
            regions = regions[~instants]
        for spans in (regions, recording.allocations):
            for domain, categories in grouped(spans.count_by("category"), _domain_of_region).items():
                yield domain, spans[spans.having("category", categories.__contains__)]

    @cached_property
    def processes(self) -> list[Work]:
        """Ids are a process's own, and a merged file holds several. Those with neither calls nor work are left out."""
        recording, spans = self.recording, self.recording.spans
        kernels, copies, calls = (recording.is_of_kind(kind) for kind in ("kernel", "copy", "hip"))
        if not (of_gpus := kernels | copies | calls).any():
            return []
        owners = [np.ones(len(spans), bool)]
        if len(recording.processes) > 1:
            pids = spans.column("process")
            owners = [pids == pid for pid in distinct(pids[of_gpus])]
        all_calls = Calls(recording.hip_calls, self.gpu_count, self.threads_merged)
        return [
            Work(
                spans[own & (kernels | copies)],
                kernels[own & (kernels | copies)],
                replace(all_calls, spans=spans[own & calls]) if len(owners) > 1 else all_calls,
                own & ~of_gpus,
                recording,
                self.origin,
            )
            for own in owners
        ]

    def forget_processes(self) -> None:
        """They take much memory."""
        vars(self).pop("processes", None)


def _domain_of_region(category: str) -> Domain:
    """What is on a stream's track, and is neither a kernel nor a copy, is scratch memory."""
    return BY_NAME["scratch"] if category == STREAM_WORK else domain_of(category)


def _is_of_an_api(category: str) -> bool:
    return domain_of(category).table == "api_call" or domain_of(category).name == "marker"


def thread_count(recording: Recording) -> int:
    """How many tracks or threads have calls or regions."""

    def on_a_thread(category: str) -> bool:
        on_own_track = is_sampled(category) or category in (ALLOCATIONS, SCRATCH)
        return category_kind(category) in ("hip", "region") and not on_own_track

    return int(np.count_nonzero(tally(recording.spans.lane[recording.spans.having("category", on_a_thread)])))
