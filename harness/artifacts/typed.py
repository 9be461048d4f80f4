"""Stored JSON back into the dataclasses that it was written from."""

from __future__ import annotations

from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, cast, get_args, get_origin, get_type_hints

T = TypeVar("T")


def from_json(kind: type[T], document: Any) -> T:
    """Raises ValueError, naming the key, where the document does not fit. Unknown keys are a later release's."""
    return cast(T, _built(kind, document, "the file"))


def _built(kind: Any, value: Any, key: str) -> Any:
    origin, inner = get_origin(kind) or kind, get_args(kind)
    if origin is UnionType:
        return None if value is None and NoneType in inner else _built(inner[0], value, key)
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        for field in fields(kind):
            if field.name not in value and field.default is field.default_factory is MISSING:
                raise ValueError(f'it has no "{field.name}"')
        return kind(**{name: _built(hint, value[name], name) for name, hint in _hints(kind).items() if name in value})
    if origin is list and isinstance(value, list):
        return [_built(inner[0], item, key) for item in value]
    if origin is dict and isinstance(value, dict):
        return {name: _built(inner[1], item, name) for name, item in value.items()}
    if value in inner if origin is Literal else isinstance(value, origin) or (origin is int and type(value) is float):
        return value
    raise ValueError(f"{key} cannot be {value!r:.40}")


_hints = cache(get_type_hints)
