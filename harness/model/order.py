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
"""Two arrays of rows of HIP calls. Each call in the second array had to wait for the matching call in the first."""


def awaited(work: Work) -> Narrow:
    """Returns, for each kernel or copy, the row of a kernel or copy that had to end before it started, or NONE.

    If there are several, the row that ended last is returned.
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
    """Marks the kernels and copies that take their turn in their call's stream.

    That excludes a launch with the flag `hipExtAnyOrderLaunch`, and what the runtime runs for itself during a call.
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
    """Sets `kept[calls[i]]` to `rows[i]`, unless that call already has a row that ends later."""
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
    """Pairs the last call before each `hipEventRecord` with the first call after the matching `hipStreamWaitEvent`."""
    events, is_record = calls.number("event"), calls.named(hip.records_event)
    # HIP may give a destroyed event's handle to a new event, which has not been recorded.
    records = last_before(events[waits], calls.next_row[waits], events, is_record | calls.named(hip.destroys_event))
    hidden_records = np.cumsum(calls.named(hip.may_record_event)) + calls.tracing_interval
    is_certain = (records != NONE) & (is_record & ~calls.captured)[records]
    is_certain &= (calls.next_row[records] <= waits) & (hidden_records[records] == hidden_records[waits])
    records, waits = records[is_certain], waits[is_certain]
    earlier = last_before(streams[records], records, streams, has_work)
    return earlier, first_after(streams[waits], waits, streams, has_work)
