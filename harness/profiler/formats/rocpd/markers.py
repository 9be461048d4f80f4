"""rocprofv3 stores a ROCTx range under its function's name with the message beside it, and a mark as a sample."""

import json

import numpy as np

from harness.profiler.formats.rocpd.tables import Tables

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


def count_instants(tables: Tables) -> int:
    """An API record that lasts 0 ns is a sample, on a track that has its category's name."""
    apis = {row_id for (row_id,) in tables.rows("string", "id", where="string GLOB '[A-Z]*_API*'")}
    tracks = [row_id for row_id, name in tables.rows("track", "id", "name_id") if name in apis]
    return int(np.isin(tables.integers("sample", "track_id")["track_id"], tracks).sum()) if tracks else 0
