"""Converts a profiler's events to the form in which the program saw them, for comparison with the ledger.

Calls and kernels that the compiler or the runtime adds are left out. Several records of one copy are merged into one
event. Each kernel and copy gets the thread and the start time of its HIP call.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec.structs import replace

from harness.model.domains import BY_NAME
from harness.model.source import Source
from harness.model.work import Work
from harness.profiler import hip
from harness.profiler.columns import NONE, depths, numbered
from harness.profiler.details import UNKNOWN, ArgumentTable, Codes, Column, Details, Ints, Mask, Narrow
from harness.profiler.listed import listed_spans
from harness.profiler.names import is_compiler_call, is_copy_kernel
from harness.profiler.spans import Spans
from harness.run.ledger_source import CATEGORIES


class _Rows(Details):
    """Provides the per-span columns of `spans`, such as the thread, but takes those in `columns` from there instead."""

    def __init__(self, spans: Spans, columns: dict[Column, Narrow]) -> None:
        self._spans, self._columns = spans, columns

    def column(self, name: Column, ids: Codes) -> Ints:
        if name in self._columns:
            return self._columns[name][ids].astype(np.int64)
        return super().column(name, ids) if name == "noted_end" else self._spans[ids].column(name)

    def sizes(self, name: Literal["grid", "workgroup"], ids: Codes) -> Narrow:
        return self._spans[ids].sizes(name)

    def argument_table(self) -> ArgumentTable:
        table = self._spans.details.argument_table()
        return replace(table, set_of_span=table.set_of_span[self._spans.id]) if table.annotated else table


def program_view(source: Source, kind: str, pid: int) -> tuple[Source, bool]:
    """Returns a process's recorded events of one kind, such as kernels, in the form in which the ledger lists them.

    The second result is True if the events can be matched with the ledger's one by one. That requires the thread and
    the start time of each event's HIP call.
    """
    if kind in ("allocation", "rccl"):
        return _only(source, source.table(BY_NAME[kind]).spans), True
    processes = source.processes
    if len(processes) > 1:
        processes = [work for work in processes if pid in work.hip_calls[:1].column("process")] or processes
    if not processes:
        return _only(source, Spans.none()), False
    work = processes[0]
    if kind == "call":
        calls = work.hip_calls
        is_implicit = calls.having("name", is_compiler_call) | _error_lookups_of_the_runtime(calls)
        return _only(source, calls[~is_implicit]), not source.threads_merged
    rows = np.flatnonzero(work.own_kernels) if kind == "kernel" else _copy_records(work)
    have_calls = bool(len(work.hip_calls)) and NONE not in work.call[rows] and not source.threads_merged
    if kind == "kernel":
        columns: dict[Column, Narrow] = {"position": _graph_positions(work, rows)}
        kernels = _at_their_calls(work, rows, kind, work.spans.strings, work.spans.name[rows], columns)
        return _only(source, kernels), have_calls
    return _only(source, _copies(work, rows), is_partial=True), have_calls


def regions_on(source: Source, spans: Spans, threads: Ints) -> Source:
    """Converts the spans to regions for comparison with the ledger. `threads` gives the thread of each span."""
    category = np.full(len(spans), len(spans.strings))
    strings, details = [*spans.strings, CATEGORIES["region"]], _Rows(spans, {"thread": threads})
    return _only(source, listed_spans(strings, spans.name, category, spans.start, spans.end, spans.lane, details))


def _error_lookups_of_the_runtime(calls: Spans) -> Mask:
    """Marks the calls, such as `hipGetErrorName`, that HIP itself makes from inside a call that failed."""
    is_lookup = calls.having("name", hip.names_an_error)
    return is_lookup & (depths(calls.start, calls.end, calls.lane) > 0) if is_lookup.any() else is_lookup


def _only(source: Source, spans: Spans, *, is_partial: bool = False) -> Source:
    conventions = source.recording.conventions
    if is_partial:
        conventions = replace(conventions, is_partial=True, promises=frozenset())
    nothing = Spans.none()
    recording = replace(source.recording, spans=spans, allocations=nothing, marks=nothing, conventions=conventions)
    return replace(source, recording=recording)


def _at_their_calls(
    work: Work, rows: Narrow, kind: str, strings: Sequence[str], names: Narrow, columns: dict[Column, Narrow]
) -> Spans:
    """Returns kernels or copies with the start time and thread of their HIP calls.

    A kernel or copy that has no HIP call keeps its own start time.
    """
    spans, has_call = work.spans[rows], work.call[rows] != NONE
    calls = work.hip_calls[work.call[rows][has_call]]
    start, threads = spans.start.copy(), np.full(len(rows), UNKNOWN)
    start[has_call], threads[has_call] = calls.start, calls.thread
    category, details = np.full(len(rows), len(strings)), _Rows(spans, {**columns, "thread": threads})
    return listed_spans([*strings, CATEGORIES[kind]], names, category, start, start, threads, details)


def _graph_positions(work: Work, kernels: Ints) -> Narrow:
    """Returns each kernel's position within its HIP graph launch, counting from 0.

    The kernels are ordered by dispatch id, because the timestamps of short kernels are too imprecise to order them.
    """
    positions = np.zeros(len(kernels), np.int32)
    if len(nodes := np.flatnonzero(work.of_call(work.calls.named(hip.launches_graph), False)[kernels])):
        launches, dispatches = work.call[kernels[nodes]], work.spans[kernels[nodes]].column("dispatch")
        order = np.lexsort((dispatches, launches))
        ranks = np.arange(len(nodes)) - launches[order].searchsorted(launches[order])
        positions[nodes[order]] = UNKNOWN if UNKNOWN in dispatches else ranks
    return positions


def _copy_records(work: Work) -> Ints:
    """Returns the rows of all copy records, including the kernels that HIP uses for small and same-device copies."""
    is_blit_kernel = work.spans.having("name", is_copy_kernel)
    if len(work.hip_calls):
        is_blit_kernel &= work.of_call(work.calls.named(hip.copies), True)
    return np.flatnonzero(~work.is_kernel | is_blit_kernel)


def _copies(work: Work, rows: Ints) -> Spans:
    """Returns one span for each copy that the program made, named after its direction, such as `host-to-device`.

    One copy can have several records, because HIP may split it or stage it through the host. These records are merged.
    If HIP performed a copy only with blit kernels, its direction, size, agents and addresses are unknown.
    """
    spans, by_kernel, directions = work.spans[rows], work.is_kernel[rows], work.direction[rows]
    ids = np.where(work.call[rows] != NONE, work.call[rows], len(work.hip_calls) + work.ids[rows])
    copy = numbered(np.where((work.call[rows] == NONE) & (work.ids[rows] == UNKNOWN), -1 - rows, ids))
    count = int(copy.max(initial=-1)) + 1

    def any_of(pieces: Mask) -> Mask:
        return np.bincount(copy[pieces], minlength=count) > 0

    def lowest(values: Narrow, pieces: Mask) -> Ints:
        found = np.full(count, np.iinfo(np.int64).max)
        np.minimum.at(found, copy[pieces], values[pieces].astype(np.int64))
        return np.where(any_of(pieces), found, UNKNOWN)

    is_staged = any_of(directions == hip.DEVICE_TO_HOST) & any_of(directions == hip.HOST_TO_DEVICE)
    leaving = ~by_kernel & ~(is_staged[copy] & (directions == hip.HOST_TO_DEVICE))
    arriving = ~by_kernel & ~(is_staged[copy] & (directions == hip.DEVICE_TO_HOST))
    has_no_kernel = ~any_of(by_kernel)
    sizes = np.zeros(count, np.int64)
    np.add.at(sizes, copy[arriving], spans.bytes[arriving])
    columns: dict[Column, Narrow] = {
        "bytes": np.where(has_no_kernel & (lowest(spans.bytes, arriving) != UNKNOWN), sizes, UNKNOWN),
        "source": lowest(spans.column("source"), leaving),
        "destination": lowest(spans.column("destination"), arriving),
        "source_address": lowest(spans.column("source_address"), leaving & has_no_kernel[copy]),
        "destination_address": lowest(spans.column("destination_address"), arriving & has_no_kernel[copy]),
    }
    names = ["", *hip.DIRECTIONS.values(), "of no direction"]
    way = np.where(is_staged, hip.DEVICE_TO_DEVICE, lowest(directions, ~by_kernel))
    codes = np.where(any_of(~by_kernel), np.where(way == UNKNOWN, len(names) - 1, way), 0)
    return _at_their_calls(work, lowest(rows, np.ones(len(rows), bool)), "copy", names, codes, columns)
