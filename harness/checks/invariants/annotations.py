"""Invariants for Perfetto annotations: a slice's annotations agree with the slice itself and with its track."""

import numpy as np

from harness.checks.invariants.table import (
    OF_TABLE,
    Context,
    Violations,
    in_table,
)
from harness.checks.violation import Violation
from harness.model.schema import ON_THE_HOST
from harness.model.table import Table
from harness.profiler.columns import distinct, minority, numbered
from harness.profiler.details import UNKNOWN, Column, Ints, Mask
from harness.profiler.spans import Spans
from harness.result import Reason

_TRACK_OWNERS: dict[str, Column] = {"api_call": "thread", "region": "thread", "dispatch": "queue"}


@OF_TABLE.add(
    "agree", "annotated-times", Reason.MISMATCH, "Expected each slice's annotated times to equal its own times"
)
def _annotated_times(table: Table, context: Context) -> Violations:
    spans, skew = table.spans, context.limits["max_device_skew_ns"]

    def differing(key: str, noted: Ints, expected: Ints) -> Violation:
        is_noted = (noted != UNKNOWN) | (noted != UNKNOWN).any()
        wrong = is_noted & (np.abs(noted - expected) > skew) & ~spans.unclosed
        return in_table(
            table,
            wrong,
            detail=lambda row: (
                f"The first has {key} {'none' if noted[row] == UNKNOWN else noted[row]} instead of {expected[row]}"
            ),
        )

    if table.conventions.has_flows:
        yield differing("begin_ns", table.column("noted_start"), spans.start)
        yield differing("delta_ns", table.column("noted_duration"), table.end - spans.start)
        if (table.end != spans.end).any():
            swapped = _ends_only_swapped(context.source.recording.spans, spans) & (table.end >= spans.start)
            yield differing("end_ns", np.where(swapped, spans.end, table.end), spans.end)


@OF_TABLE.add(
    "agree", "annotated-thread", Reason.MISMATCH, "Expected each slice's annotations to name the thread of its track"
)
def _annotated_thread(table: Table, context: Context) -> Violations:
    if table.conventions.has_flows and "thread" in table.conventions.promises and table.domain.table in ON_THE_HOST:
        noted, threads = table.column("noted_thread"), table.column("thread")
        yield in_table(
            table,
            noted != threads,
            noted != UNKNOWN,
            detail=lambda row: f"The first names thread {noted[row]} instead of {threads[row]}",
        )


def _ends_only_swapped(everything: Spans, spans: Spans) -> Mask:
    """Marks the slices whose end differs from their annotated end only because Perfetto swapped end times.

    Perfetto swaps the ends of two slices that overlap on one track, which is not a fault. On such a track, the slices'
    end times and the annotated end times are the same values in a different order.
    """
    others = everything[np.isin(everything.lane, spans.lane)]
    noted = np.where((ends := others.column("noted_end")) == UNKNOWN, others.end, ends)
    first, second = (np.lexsort((times, others.lane)) for times in (others.end, noted))
    return ~np.isin(spans.lane, others.lane[first][others.end[first] != noted[second]])


@OF_TABLE.add(
    "agree", "track-of-own-stream", Reason.MISMATCH, "Expected each event on a stream's track to belong to that stream"
)
def _track_of_own_stream(table: Table, context: Context) -> Violations:
    if (on_one := (named := table.column("track_stream")) != UNKNOWN).any():
        streams = table.column("stream")
        wrong = (
            (streams != named) & (streams != UNKNOWN) if table.domain.table not in ("api_call", "region") else on_one
        )
        yield in_table(table, wrong, on_one, detail=lambda row: f"The first is on the track of stream {named[row]}")


@OF_TABLE.add(
    "agree",
    "track-has-one-owner",
    Reason.MISMATCH,
    "Expected each thread and each queue to have exactly one track of its own",
)
def _track_has_one_owner(table: Table, context: Context) -> Violations:
    recording, lanes = context.source.recording, table.spans.lane
    if not table.conventions.has_flows or table.domain.name.endswith("samples"):
        return
    own = table.column("track_stream") == UNKNOWN
    wrong = np.zeros(len(table), bool)
    if table.domain.table in ("dispatch", "copy"):
        wrong = np.isin(lanes, distinct(recording.hip_calls.lane))
    elif table.domain.table == "region":
        wrong = np.isin(lanes, np.append(distinct(recording.kernels.lane), distinct(recording.copies.lane)))
    if table.domain.table == "copy" and ((named := table.column("track_destination")) != UNKNOWN).any():
        destination = table.column("destination")  # a trace without annotations has it only in the track's name
        wrong |= (named != destination) & (destination != UNKNOWN)
    if (field := _TRACK_OWNERS.get(table.domain.table)) and not context.source.threads_merged:
        owners = table.column(field)
        known = own & ((owners != UNKNOWN) | (field == "thread"))
        owners = numbered(owners, table.spans.gpu) if field == "queue" else owners
        wrong |= minority(lanes, owners, known) | minority(owners, lanes, known)
    yield in_table(
        table,
        wrong,
        own,
        detail=lambda row: f"The first is on the track {recording.tracks[lanes[row]].strip() or 'with no name'}",
    )
