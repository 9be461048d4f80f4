"""Predicts from the ledger which regions a profiler with a known defect records, and compares a file with that.

A defect explains a finding only if the whole prediction is right, so that it cannot hide a second fault.
"""

import sys
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from harness.checks.cpu_ledgers import regions
from harness.checks.defects.case import Case
from harness.grouping import grouped
from harness.model.domains import domain_of
from harness.profiler.recording import Recording
from harness.profiler.reports import Profile
from harness.profiler.spans import Spans
from harness.result import Finding
from harness.run.facts import Facts
from harness.run.ledger import Ledger
from harness.run.totals import names_in, without_regions

Interval = tuple[int, int]


class Call(NamedTuple):
    """One call of a region, with the intervals in which the profiler may record its start and its end."""

    name: str
    thread: int
    start: Interval
    end: Interval


def calls_in(ledger: Ledger, facts: Facts) -> list[Call]:
    events = facts.run.events(ledger, "region")
    columns = (*events.first_columns("thread", "start", "end"), events.field("inner_start"), events.field("inner_end"))
    return [
        Call(name, thread, (start, inner_start), (inner_end, end))
        for name, thread, start, end, inner_start, inner_end in zip(
            events.names().tolist(), *(column.tolist() for column in columns), strict=True
        )
    ]


def closed_newest_first(calls: Iterable[Call], unopened: Collection[str] = ()) -> tuple[list[Call], list[Call]]:
    """Predicts the recorded calls if every end event closes the most recently opened region of its thread.

    Returns two lists: the predicted calls, and the end events that found no open region. `unopened` names the regions
    whose begin event is lost.
    """
    closed, surplus = [], []
    for own in grouped(calls, lambda call: call.thread).values():
        events = sorted(
            (time, is_end, call) for call in own for is_end, time in enumerate((call.start[0], call.end[0]))
        )
        next_times = [*(time for time, _, _ in events[1:]), sys.maxsize]
        stack = []
        for (time, is_end, call), next_time in zip(events, next_times, strict=True):
            end = time, min(call.end[1], next_time)
            if not is_end:
                stack += [] if call.name in unopened else [call]
            elif stack:
                closed.append(stack.pop()._replace(end=end))
            else:
                surplus.append(call._replace(end=end))
    return closed, surplus


def are_recorded(calls: Sequence[Call], spans: Spans, offset: int = 0) -> bool:
    """True if there is exactly one span for each call, with the call's name and with times inside its intervals.

    `offset` is the profiler's clock minus the ledger's, in nanoseconds.
    """
    by_name = grouped(calls, lambda call: call.name)
    if spans.count_by("name") != {name: len(own) for name, own in by_name.items()}:
        return False
    for name, own in by_name.items():
        found = spans[spans.having("name", name.__eq__)]
        for times, intervals in ((found.start, [one.start for one in own]), (found.end, [one.end for one in own])):
            earliest, latest = np.sort(intervals, axis=0).T
            times = np.sort(times) - offset
            if (np.maximum(earliest - times, times - latest) > regions.CLOCK_RESOLUTION_NS).any():
                return False
    return True


def overlaps_swap_ends(case: Case, domain: str) -> bool:
    """True if the only fault in the file's times is that overlapping regions have each other's end times.

    At least one swapped region must belong to `domain`. A trace may also swap the ends of other regions, but a database
    may not.
    """
    if not (ledger := case.facts.ledger):
        return False
    recording, calls = regions.with_marks(case.recording), calls_in(ledger, case.facts)
    spans = regions.spans_named(recording, names_in(ledger.threads))
    in_domain = spans[spans.having("category", lambda category: domain_of(category).name == domain)].count_by("name")
    affected = spans.count_by("name") if recording.format == "perfetto" else in_domain
    swapped, _ = closed_newest_first(call for call in calls if call.name in affected)
    own_ends = {(call.name, call.end[0]) for call in calls}
    if not any(call.name in in_domain and (call.name, call.end[0]) not in own_ends for call in swapped):
        return False
    # A region with a wrong number of calls has a finding of its own.
    expected, counts = grouped(calls, lambda call: call.name), spans.count_by("name")
    complete = {name for name, count in counts.items() if count == len(expected.get(name, ()))}
    predicted = [*swapped, *(call for call in calls if call.name not in affected)]
    return are_recorded(
        [call for call in predicted if call.name in complete],
        spans[spans.having("name", complete.__contains__)],
        regions.clock_offset(ledger.threads, recording),
    )


def lacks_only(names: Collection[str], ledger: Ledger, recording: Recording, facts: Facts) -> bool:
    """True if the file's call trees and times match the ledger's once the named regions are removed from the ledger."""
    threads = [without_regions(names, thread) for thread in ledger.threads]
    if isinstance(recording.report, Profile):
        return not any(regions.compare_profile(threads, recording.report.trees["wall_clock"][0]))
    recording = regions.with_marks(recording)
    return not len(regions.spans_named(recording, names)) and not any(
        outcome.invariant in ("call-tree", "region-times") if isinstance(outcome, Finding) else outcome.wrong.any()
        for outcome in regions.compare_timeline(ledger, threads, recording, facts)
    )
