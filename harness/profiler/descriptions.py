"""Types for a file's descriptions of the objects that its events refer to, such as agents and kernel symbols."""

import json
from collections.abc import Callable, Mapping
from typing import Any

Described = dict[str, dict[str, Any]]
"""The fields of each object, keyed by the object's id. The field names are rocprofiler-sdk's."""
Descriptions = Mapping[str, Callable[[], Described]]
"""A loader for each kind of object, such as `agent`. It is called only if a second file describes that kind too."""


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
    """Returns the fields of a JSON object in a database column, or none if the column holds anything else."""
    try:
        fields = json.loads(str(extdata), strict=False)
    except (ValueError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) else {}
