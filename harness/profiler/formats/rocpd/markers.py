"""rocprofv3 stores a ROCTx range under its function's name with the message beside it, and a mark as a sample."""

import json

import numpy as np

from harness.profiler.columns import look_up
from harness.profiler.details import UNKNOWN
from harness.profiler.formats.rocpd.tables import Tables
from harness.profiler.recording import Instant

_RANGES = "MARKER_CORE_RANGE_API"


def range_messages(tables: Tables) -> dict[int, str]:
    """The message of each marker event that should have one, by the event's id."""
    categories = dict(tables.rows("string", "id", "string", where=f"string IN ('{_RANGES}', 'MARKER_CORE_API')"))
    if not categories:
        return {}
    of_markers = f"category_id IN ({', '.join(str(tables.own_id(row_id)) for row_id in categories)})"
    messages = {}
    for event, category, extdata in tables.rows("event", "id", "category_id", "extdata", where=of_markers):
        if category in categories and ((message := _message(extdata)) or categories[category] == _RANGES):
            messages[event] = message
    return messages


def _message(extdata: object) -> str:
    try:
        return str(json.loads(str(extdata), strict=False)["message"])
    except (ValueError, KeyError, TypeError):
        return ""


def read_instants(tables: Tables) -> tuple[Instant, ...]:
    """An API record that lasts 0 ns is a sample, on a track that has its category's name."""
    apis = {row_id for (row_id,) in tables.rows("string", "id", where="string GLOB '[A-Z]*_API*'")}
    tids = dict(tables.rows("info_thread", "id", "+tid"))
    tracks = tables.rows("track", "id", "name_id", "tid")
    threads = {row_id: tids.get(thread, UNKNOWN) for row_id, name, thread in tracks if name in apis}
    if not threads:
        return ()
    samples = tables.integers("sample", "track_id", "timestamp", "event_id")
    own = np.isin(samples["track_id"], list(threads))
    events, messages = tables.integers("event", "id", "stack_id"), range_messages(tables)
    ids = look_up(events["id"], events["stack_id"], samples["event_id"][own])
    columns = (samples[name][own].tolist() for name in ("track_id", "timestamp", "event_id"))
    return tuple(
        Instant(time, correlation_id, threads[track], messages.get(event))
        for track, time, event, correlation_id in zip(*columns, ids.tolist(), strict=True)
    )
