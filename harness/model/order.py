"""Finds the earlier kernel or copy that each kernel and copy had to wait for, according to the HIP calls.

HIP orders kernels and copies in three ways: within a stream, through an event, and between the null stream and the
blocking streams of a device.
"""

from collections.abc import Iterator

import numpy as np

from harness.model.calls import Calls
from harness.model.work import Work
from harness.profiler import hip
from harness.profiler.columns import NONE, first_after, last_before, neighbours, numbered
from harness.profiler.details import UNKNOWN, Ints, Mask, Narrow
from harness.profiler.names import is_copy_kernel

_Dependencies = tuple[Narrow, Narrow]
"""Pairs of HIP calls whose GPU work must run in order, as two arrays of row numbers: (earlier, later)."""


def awaited(work: Work) -> Narrow:
    """Returns, for each kernel or copy, the row of the earlier kernel or copy that it had to wait for.

    If it had to wait for several, the row is that of the last to end. If it had to wait for nothing, the row is NONE.
    """
    calls, queued = work.calls, _queued_in_order(work)
    rows, last_of_call = np.flatnonzero(queued), np.full(len(calls), NONE, np.int32)
    _keep_last_to_end(last_of_call, work.call[rows], rows, work.end)
    streams, has_work = calls.stream, last_of_call != NONE
    if _lacks_arguments(work):
        recorded = np.where(work.spans.stream == UNKNOWN, UNKNOWN, numbered(work.spans.stream, work.spans.lane))
        streams = np.where(has_work, recorded[last_of_call], UNKNOWN)
    # Two threads may queue work in one stream at the same time, so only each thread's own order is certain.
    streams = np.where(streams == UNKNOWN, UNKNOWN, numbered(streams, calls.spans.lane))
    by_call = np.full(len(calls), NONE, np.int32)
    for earlier, later in _dependencies(calls, streams, has_work & (streams != UNKNOWN)):
        exist = (earlier != NONE) & (later != NONE)
        _keep_last_to_end(by_call, later[exist], last_of_call[earlier[exist]], work.end)
    return np.where(queued, work.of_call(by_call, NONE), NONE)


def _lacks_arguments(work: Work) -> bool:
    """True if the calls do not name their streams, so that the kernels' recorded streams must be used instead."""
    return not (work.conventions.has_arguments or work.conventions.trims_overlaps)


def _queued_in_order(work: Work) -> Mask:
    """Returns a mask of the kernels and copies that must run in stream order.

    Launches with the flag `hipExtAnyOrderLaunch` are not marked, nor is the HIP runtime's own internal work.
    """
    calls = work.calls
    launches = calls.named(hip.launches) & (calls.number("flags") <= 0)
    if _lacks_arguments(work):
        launches &= ~calls.named(lambda name: name.startswith("hipExt"))
        queued = work.own_kernels & work.of_call(launches, False)
    else:
        queued = work.own_kernels & work.of_call(launches | calls.named(hip.launches_graph), False)
        is_copy = ~work.is_kernel | work.spans.having("name", is_copy_kernel)
        queued |= is_copy & work.of_call(calls.named(hip.copies), False)
        queued |= work.is_kernel & ~is_copy & work.of_call(calls.named(hip.fills), False)
    return np.asarray(queued & ~work.spans.unclosed)


def _keep_last_to_end(kept: Narrow, calls: Narrow, rows: Narrow, end: Ints) -> None:
    """Records in `kept`, for each HIP call, the candidate kernel or copy that ends last.

    `rows[i]` is a candidate for the call `calls[i]`. An entry that is already in `kept` is a candidate too.
    """
    order = np.argsort(end[rows], kind="stable")
    calls, rows = calls[order], rows[order]
    is_later = (kept[calls] == NONE) | (end[rows] > end[kept[calls]])
    kept[calls[is_later]] = rows[is_later]


def _dependencies(calls: Calls, streams: Narrow, has_work: Mask) -> Iterator[_Dependencies]:
    rows = np.flatnonzero(has_work)
    earlier, later = neighbours(streams[rows])
    yield rows[earlier], rows[later]
    if len(waits := np.flatnonzero(calls.named(hip.makes_stream_wait) & ~calls.captured)):
        yield _through_events(calls, waits, streams, has_work)
    if (on_null := has_work & calls.on_null_stream).any():
        devices = np.where(calls.device == UNKNOWN, UNKNOWN, numbered(calls.device, calls.spans.lane))
        blocking = np.flatnonzero(has_work & calls.on_blocking_stream)
        yield last_before(devices[blocking], blocking, devices, on_null), blocking
        yield blocking, first_after(devices[blocking], blocking, devices, on_null)


def _through_events(calls: Calls, waits: Ints, streams: Narrow, has_work: Mask) -> _Dependencies:
    """Finds the pairs of calls that `hipStreamWaitEvent` puts in order.

    The earlier call is the last launch or copy before `hipEventRecord` on the recording stream. The later call is the
    first launch or copy after `hipStreamWaitEvent` on the waiting stream.
    """
    events, is_record = calls.number("event"), calls.named(hip.records_event)
    # HIP may give a destroyed event's handle to a new event, which has not been recorded.
    records = last_before(events[waits], calls.next_row[waits], events, is_record | calls.named(hip.destroys_event))
    hidden_records = np.cumsum(calls.named(hip.may_record_event)) + calls.tracing_interval
    is_certain = (records != NONE) & (is_record & ~calls.captured)[records]
    is_certain &= (calls.next_row[records] <= waits) & (hidden_records[records] == hidden_records[waits])
    records, waits = records[is_certain], waits[is_certain]
    earlier = last_before(streams[records], records, streams, has_work)
    return earlier, first_after(streams[waits], waits, streams, has_work)
