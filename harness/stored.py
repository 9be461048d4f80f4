"""JSON documents as the structs that they describe."""

import json
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from harness.errors import UsageError

T = TypeVar("T")


def from_json(kind: type[T], document: Any) -> T:
    """Raises ValueError, naming the key, where the document does not fit. Unknown keys are a later release's."""
    try:
        return msgspec.convert(document, kind, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from error


def read_stored(path: Path, version: int) -> Any:
    """A document that the harness or a workload wrote, in this version of its format or an earlier one."""
    document = json.loads(path.read_bytes())
    written = document.get("format") if isinstance(document, dict) else None
    if not isinstance(written, int):
        raise ValueError(
            'it has no "format" number' if written is None else f'its "format" is {written!r:.20}, and no whole number'
        )
    if written > version:
        raise UsageError(f"{path}: format {written} is newer than this release reads; upgrade rocprof-harness")
    return document
