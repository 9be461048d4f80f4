"""Reads stored JSON documents, and converts them to structs."""

import json
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from harness.errors import UsageError

T = TypeVar("T")


def from_json(kind: type[T], document: Any) -> T:
    """Converts a JSON document to the struct `kind`, or raises a ValueError that names the offending key.

    Unknown keys are ignored, since a later release may have added them.
    """
    try:
        return msgspec.convert(document, kind, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from error


def read_stored(path: Path, version: int) -> Any:
    """Reads a JSON file that the harness or a workload wrote. It refuses a format newer than `version`."""
    document = json.loads(path.read_bytes())
    written = document.get("format") if isinstance(document, dict) else None
    if not isinstance(written, int):
        raise ValueError(
            'it has no "format" number'
            if written is None
            else f'its "format" is {written!r:.20}, which is not an integer'
        )
    if written > version:
        raise UsageError(f"{path}: format {written} is too new for this release; upgrade rocprof-harness")
    return document
