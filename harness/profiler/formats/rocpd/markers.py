"""Reads ROCTx ranges and marks from rocprofv3's database.

A range is stored under the ROCTx function's name, with its message in `extdata`. A mark is stored as a sample.
"""

import json

import numpy as np

from harness.profiler.columns import find, look_up
from harness.profiler.details import UNKNOWN
from harness.profiler.formats.rocpd.tables import Tables
from harness.profiler.listed import ListedDetails, listed_spans
from harness.profiler.spans import Spans

_RANGES = "MARKER_CORE_RANGE_API"


def range_messages(tables: Tables) -> dict[int, str]:
    """Returns the message of each ROCTx range and mark, keyed by event id."""
    categories = dict(tables.rows("string", "id", "string", where=f"string IN ('{_RANGES}', 'MARKER_CORE_API')"))
    if not categories:
        return {}
    of_markers = f"category_id IN ({', '.join(map(str, categories))})"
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


def read_marks(tables: Tables) -> Spans:
    """Reads the zero-length API records, which are stored as samples on a track named after their category."""
    apis = dict(tables.rows("string", "id", "string", where="string GLOB '[A-Z]*_API*'"))
    tids = dict(tables.rows("info_thread", "id", "tid"))
    codes = {"": 0}
    tracks = [
        (row_id, codes.setdefault(apis[name], len(codes)), tids.get(thread, UNKNOWN))
        for row_id, name, thread in tables.rows("track", "id", "name_id", "tid")
        if name in apis
    ]
    if not tracks:
        return Spans.none()
    track_ids, categories, threads = np.array(tracks, np.int64).T
    samples = tables.integers("sample", "track_id", "timestamp", "event_id")
    rows, own = find(track_ids, samples["track_id"])
    rows, times, event_ids = rows[own], samples["timestamp"][own], samples["event_id"][own]
    events, messages = tables.integers("event", "id", "stack_id", "parent_stack_id"), range_messages(tables)
    names = np.array([codes.setdefault(messages.get(event, ""), len(codes)) for event in event_ids.tolist()], np.int64)
    ids, parents = (look_up(events["id"], events[column], event_ids) for column in ("stack_id", "parent_stack_id"))
    details = ListedDetails({"correlation": ids, "parent": parents.clip(min=UNKNOWN), "thread": threads[rows]})
    return listed_spans(list(codes), names, categories[rows], times, times, threads[rows], details)
