"""What the driver says through `amd-smi`: a witness that does not depend on the profiler."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness.launch.process import Unanswered, ask

_PATIENCE = 30
_KB = {"B": 1 / 1024, "KB": 1, "MB": 1024, "GB": 1024**2, "TB": 1024**3}


def numbering(amd_smi: Path) -> dict[str, int]:
    """AMD SMI's number for each PCI address, which is also the profiler's."""
    gpus = _entries(query(amd_smi, "list"), "gpu")
    return {gpu["bdf"].lower(): gpu["gpu"] for gpu in gpus if isinstance(gpu["gpu"], int)}


def xgmi_links(amd_smi: Path) -> dict[str, dict[str, dict[str, int]]]:
    """The KB that each GPU has read and written, by its peer. One with no counters is left out."""
    found: dict[str, dict[str, dict[str, int]]] = {}
    gpus = list(_entries(query(amd_smi, "xgmi"), "link_metrics"))
    if not gpus:
        raise Unanswered("listed no GPU")
    for gpu in gpus:
        for direction in ("read", "write"):
            for link in _entries(gpu["link_metrics"], direction):
                if (amount := _kilobytes(link[direction])) is not None:
                    totals = found.setdefault(gpu["bdf"].lower(), {}).setdefault(link["bdf"].lower(), {})
                    totals[direction] = totals.get(direction, 0) + amount
    return found


def query(amd_smi: Path, subject: str) -> Any:
    answer = ask([str(amd_smi), *subject.split(), "--json"], timeout=_PATIENCE)
    try:  # a banner about permissions may come first
        return json.loads(re.sub(r"(?sm)\A.*?^(?=[\[{]\s*[\[{\"\]}])", "", answer))
    except ValueError as error:
        raise Unanswered(f"did not print JSON: {error}") from error


def _entries(document: Any, key: str) -> Iterator[dict[str, Any]]:
    """The objects that have a PCI address and this key. Versions differ in what they wrap them in."""
    if isinstance(document, dict) and key in document and isinstance(document.get("bdf"), str):
        yield document
    elif isinstance(document, dict | list):
        for part in document.values() if isinstance(document, dict) else document:
            yield from _entries(part, key)


def _kilobytes(amount: Any) -> int | None:
    value, unit = (amount.get("value"), str(amount.get("unit"))) if isinstance(amount, dict) else (amount, "KB")
    if isinstance(value, int | float) and 0 <= value < 2**63 and unit in _KB:  # all-ones is "not supported"
        return round(value * _KB[unit])
    return None
