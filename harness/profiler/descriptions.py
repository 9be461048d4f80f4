"""What a file says of the things that its events refer to, such as agents and kernel symbols."""

from collections.abc import Callable, Mapping
from typing import Any

Described = dict[str, dict[str, Any]]
"""The fields of each thing, by its id. They have the names that rocprofiler-sdk gives them."""
Descriptions = Mapping[str, Callable[[], Described]]
"""By the kind of thing. They are read only if a second file describes that kind too."""


def flattened(fields: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The scalars of a JSON object, with `_` between the parts of each path."""
    found: dict[str, Any] = {}
    for name, value in fields.items():
        if isinstance(value, dict):
            found |= flattened(value, f"{prefix}{name}_")
        elif not isinstance(value, list):
            found[prefix + name] = value
    return found
