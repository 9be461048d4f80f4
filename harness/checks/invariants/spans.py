"""Invariants for every event of a source."""

import re
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from harness.checks.invariants.table import (
    OF_SOURCE,
    Context,
    Violations,
    in_table,
)
from harness.checks.timeline import before_the_process, clock_mismatch, far_outside
from harness.checks.violation import Outcomes, Violation
from harness.model.domains import domain_of
from harness.model.source import Source
from harness.profiler.columns import neighbours, numbered, repeats, tied
from harness.profiler.details import UNKNOWN, Mask
from harness.profiler.names import category_kind, is_sampled
from harness.profiler.spans import Spans
from harness.result import Reason, failed
from harness.text import duration, listed

_OPEN_IN_AN_IDLE_WORKER = re.compile(r"ompt?_(thread|implicit_task|sync_region\w*|\w*barrier_implicit\w*)")
_PARALLEL_REGION = re.compile(r"ompt?_parallel")
_DROPPED_EVENTS = re.compile(r"(rocm_)?kfd_event_dropped_events", re.IGNORECASE)


def _all_events(source: Source) -> Iterator[Spans]:
    recording = source.recording
    return filter(len, (recording.spans, recording.allocations, recording.marks))


def _is_call_or_work(spans: Spans) -> Mask:
    return spans.having(
        "category", lambda category: domain_of(category).table != "region" or category_kind(category) != "region"
    )


@OF_SOURCE.add("closed", "span-ends", Reason.UNCLOSED_SLICE, "Expected each span to end")
def _span_ends(source: Source, context: Context) -> Violations:
    return (Violation(spans, "span", spans.unclosed & ~_idle_workers(spans, context)) for spans in _all_events(source))


def _idle_workers(spans: Spans, context: Context) -> Mask:
    """Marks the unclosed spans of idle OpenMP workers.

    OpenMP ends a worker's last task only after the profiler shuts down.
    """
    idle = np.zeros(len(spans), bool)
    if not spans.unclosed.any():
        return idle
    rows = np.flatnonzero(spans.having("name", _OPEN_IN_AN_IDLE_WORKER.fullmatch))
    rows = np.delete(rows, neighbours(spans[rows].lane, spans[rows].name)[0])
    idle[rows] = spans[rows].unclosed & ~np.isin(spans[rows].thread, [UNKNOWN, *context.source.recording.processes])
    # A span is not exempt if another file shows that it did end.
    begun = spans.count_by("name")
    for other in (one.recording.spans for one in context.facts.sources if one is not context.source and idle.any()):
        exit_time = other.main_region[1] if other.main_region else other.start.max(initial=0)
        ended = other[(other.duration > 0) & (other.end < exit_time)].count_by("name")
        for name, count in spans[idle].count_by("name").items():
            idle &= ~spans.having("name", name.__eq__) | (ended.get(name, 0) + count <= begun[name])
    return idle


@OF_SOURCE.add("ordered", "end-after-start", Reason.NEGATIVE_DURATION, "Expected no span to end before it starts")
def _end_after_start(source: Source, context: Context) -> Violations:
    return (Violation(spans, "span", (spans.duration < 0) & ~spans.unclosed) for spans in _all_events(source))


@OF_SOURCE.add(
    "ordered",
    "parallel-region-takes-time",
    Reason.OUT_OF_RANGE,
    "Expected each OpenMP parallel region to last longer than 0 ns",
)
def _parallel_region_takes_time(source: Source, context: Context) -> Violations:
    if table := source.tables.get("openmp"):
        is_parallel = table.spans.having("name", _PARALLEL_REGION.fullmatch) & ~table.spans.unclosed
        yield in_table(table, table.spans.duration == 0, is_parallel)


@OF_SOURCE.add(
    "no-loss", "no-kfd-event-dropped", Reason.DATA_LOSS, "Expected no report from the KFD driver that it dropped events"
)
def _no_kfd_event_dropped(source: Source, context: Context) -> Violations:
    spans = source.recording.spans
    if (notices := spans.having("category", _DROPPED_EVENTS.fullmatch)).any():
        yield Violation(spans, "span", notices)


@OF_SOURCE.add("linked", "event-has-name", Reason.MISSING, "Expected each kernel, copy and API call to have a name")
def _event_has_name(source: Source, context: Context) -> Violations:
    spans = source.recording.spans
    if (nameless := spans.having("name", lambda name: not name)).any():
        yield Violation(spans, "span", nameless & _is_call_or_work(spans))


@OF_SOURCE.add(
    "unique",
    "event-once",
    Reason.DUPLICATE,
    "Expected each kernel, copy, allocation, call and region to be recorded once",
)
def _event_once(source: Source, context: Context) -> Violations:
    """Finds duplicate events.

    Sampled call stacks are exempt, because they can validly repeat a frame with the same times.
    """
    for spans in _all_events(source):
        rows, repeated = tied(spans.start), np.zeros(len(spans), bool)
        rows = rows[~spans[rows].having("category", is_sampled) & (spans[rows].duration > 0)]
        duplicates = spans[rows]
        repeated[rows] = repeats(numbered(duplicates.start, duplicates.duration, duplicates.name, duplicates.lane))
        yield Violation(spans, "span", repeated)


@OF_SOURCE.add(
    "in-time", "starts-with-process", Reason.OUT_OF_RANGE, "Expected each span to start while the process ran"
)
def _starts_with_process(source: Source, context: Context) -> Violations:
    spans = source.recording.spans
    early = before_the_process(spans, context.facts)
    yield Violation(
        spans,
        "span",
        early,
        detail=lambda row: (
            f"The first starts {duration(spans.start[row])} after boot, and lasts {duration(spans.duration[row])}"
        ),
    )


@OF_SOURCE.add(
    "in-time", "within-the-run", Reason.OUT_OF_RANGE, "Expected no event or sample to lie far outside the run"
)
def _within_the_run(source: Source, context: Context) -> Outcomes:
    recording = source.recording
    if (early := before_the_process(recording.spans, context.facts)).any():
        recording = replace(recording, spans=recording.spans[~early])
    yield from list(far_outside(recording)) or clock_mismatch(recording, context.facts)


@OF_SOURCE.add("not-empty", "something-traced", Reason.MISSING, "Expected at least one region, call or kernel")
def _something_traced(source: Source, context: Context) -> Outcomes:
    if not len(source.recording.spans):
        counters = listed(dict.fromkeys(series.metric for series in source.recording.series), 2)
        content = f"The file has only the counters {counters}" if counters else "The file has no counters either"
        yield failed(Reason.MISSING, f"Expected at least one region, call or kernel, found none. {content}")
