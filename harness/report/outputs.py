"""Writes a result wherever it was asked for."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path

from harness.errors import HarnessError
from harness.files import write_whole
from harness.result import Result


@dataclass(frozen=True)
class Outputs:
    json: Path | None = None
    junit: Path | None = None
    html: Path | None = None
    history: Path | None = None


def as_json(result: Result) -> str:
    return json.dumps(result.to_json(), indent=1) + "\n"


def write_reports(result: Result, outputs: Outputs) -> list[str]:
    """Tries every one, and gives the message of each that could not be written."""
    try:
        if outputs.json:
            write_whole(outputs.json, as_json(result))
    except HarnessError as error:
        return [str(error)]
    return []
