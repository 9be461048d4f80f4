"""Types for a file's descriptions of the objects that its events refer to, such as agents and kernel symbols."""

import json
from collections.abc import Callable, Mapping
from typing import Any

Described = dict[str, dict[str, Any]]
"""The fields of each object, keyed by the object's id. The field names are rocprofiler-sdk's."""
Descriptions = Mapping[str, Callable[[], Described]]
"""Maps each kind of object, such as `agent`, to a function that loads the descriptions of those objects.

A function is called only if a second file describes the same kind of object.
"""


def flattened(fields: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flattens a nested JSON object to its scalar values, joining nested keys with `_`. Lists are dropped."""
    found: dict[str, Any] = {}
    for name, value in fields.items():
        if isinstance(value, dict):
            found |= flattened(value, f"{prefix}{name}_")
        elif not isinstance(value, list):
            found[prefix + name] = value
    return found


def fields_in(extdata: object) -> dict[str, Any]:
    """Parses the JSON object in a database column. Returns an empty dictionary if the column holds anything else."""
    try:
        fields = json.loads(str(extdata), strict=False)
    except (ValueError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) else {}
