"""Defines a source: one record of what a process did, either a profiler's output file or the workload's ledger."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from harness.grouping import grouped
from harness.model.calls import Calls
from harness.model.domains import BY_NAME, UNLISTED, Domain, domain_of
from harness.model.table import Table
from harness.model.work import Work
from harness.profiler.columns import distinct, tally
from harness.profiler.details import Ints
from harness.profiler.names import (
    ALLOCATIONS,
    SCRATCH,
    STREAM_WORK,
    category_kind,
    is_rccl_call,
    is_sample_wrapper,
    is_sampled,
)
from harness.profiler.recording import Recording
from harness.profiler.spans import Spans

MARKS = Domain("mark", "mark", "region", "")
"""The pseudo-domain of zero-length API records, such as ROCTx marks. rocprofv3's database stores those separately."""


class Totals(NamedTuple):
    """Event counts by name, such as launches per kernel: those that the ledger expects and those that a file has.

    Events with no name are counted under the empty string. Each of them may stand in for any missing event.
    """

    noun: str
    expected: Counter[str]
    found: Counter[str]
    at_least: bool = False


class Source(Struct, frozen=True, eq=False, dict=True):
    name: str
    """The name of this source in messages, such as `trace`."""
    recording: Recording
    coverage: Literal["exact", "window", "windows", "at least"] = "exact"
    """How much of the run the source covers.

    It may cover the whole run, one time window, several windows, or only some of the events (`at least`).
    """
    requested: frozenset[str] = frozenset()
    """The domains that the run's settings are known to enable."""
    origin: int = 0
    """The timestamp, in ns, at which the run started."""
    gpu_count: int = 0
    """The number of GPUs in the machine, as far as the run's files show it. It is 0 if unknown."""
    threads_merged: bool = False
    """True if the profiler put the events of all threads on one track."""
    gpus_by_device: Ints | None = None
    """Maps HIP device ids to GPU indices. It is None if `run.json` does not determine the mapping."""

    @cached_property
    def tables(self) -> Mapping[str, Table]:
        """The event table of each domain that has events in this source, keyed by the domain's name."""
        found = ((domain, spans) for domain, spans in self._events() if len(spans))
        return {domain.name: Table(self.name, domain, spans, self.recording.conventions) for domain, spans in found}

    def table(self, domain: Domain) -> Table:
        return self.tables.get(domain.name) or Table(self.name, domain, Spans.none(), self.recording.conventions)

    def traces(self, domain: str) -> bool:
        """True if the domain was certainly traced: the source has events of it, or the run's settings enable it."""
        return domain in self.requested or domain in self.tables

    def _events(self) -> Iterator[tuple[Domain, Spans]]:
        recording = self.recording
        yield from zip(
            map(BY_NAME.__getitem__, ("hip", "kernel", "copy")),
            (recording.hip_calls, recording.kernels, recording.copies),
            strict=True,
        )
        regions = recording.of_kind("region")
        regions = regions[~regions.having("name", is_sample_wrapper)]
        if recording.tool == "rocprofv3":
            instants = (regions.duration == 0) & regions.having("category", _is_api_category)
            yield MARKS, recording.marks if len(recording.marks) else regions[instants]
            regions = regions[~instants]
        # A cached trace puts RCCL calls in the fallback category `rocm`, so they are recognised by name.
        is_unlisted = regions.having("category", lambda category: domain_of(category) == UNLISTED)
        if (of_rccl := is_unlisted & regions.having("name", is_rccl_call)).any():
            yield BY_NAME["rccl"], regions[of_rccl]
            regions = regions[~of_rccl]
        for spans in (regions, recording.allocations):
            for domain, categories in grouped(spans.count_by("category"), _domain_of_region).items():
                yield domain, spans[spans.having("category", categories.__contains__)]

    @cached_property
    def processes(self) -> list[Work]:
        """The HIP calls, kernels and copies of each process in the file that has any.

        They are split by process because ids are unique only within a process, and a merged file holds several.
        """
        recording, spans = self.recording, self.recording.spans
        kernels, copies, calls = (recording.is_of_kind(kind) for kind in ("kernel", "copy", "hip"))
        if not (is_gpu_event := kernels | copies | calls).any():
            return []
        owners = [np.ones(len(spans), bool)]
        if len(recording.processes) > 1:
            pids = spans.column("process")
            owners = [pids == pid for pid in distinct(pids[is_gpu_event])]
        all_calls = Calls(recording.hip_calls, self.gpu_count, self.threads_merged)
        return [
            Work(
                spans[own & (kernels | copies)],
                kernels[own & (kernels | copies)],
                replace(all_calls, spans=spans[own & calls]) if len(owners) > 1 else all_calls,
                own & ~is_gpu_event,
                recording,
                self.origin,
            )
            for own in owners
        ]

    def forget_processes(self) -> None:
        """Drops the cached value of `processes`, which takes much memory."""
        vars(self).pop("processes", None)


def _domain_of_region(category: str) -> Domain:
    """Returns the domain of a span that is not a HIP call, a kernel or a copy.

    If such a span is on a HIP stream's track, it can only be a scratch memory event.
    """
    return BY_NAME["scratch"] if category == STREAM_WORK else domain_of(category)


def _is_api_category(category: str) -> bool:
    return domain_of(category).table == "api_call" or domain_of(category).name == "marker"


def thread_count(recording: Recording) -> int:
    """Returns the number of threads (or tracks) that have HIP calls or host regions."""

    def on_a_thread(category: str) -> bool:
        on_own_track = is_sampled(category) or category in (ALLOCATIONS, SCRATCH)
        return category_kind(category) in ("hip", "region") and not on_own_track

    return int(np.count_nonzero(tally(recording.spans.lane[recording.spans.having("category", on_a_thread)])))
