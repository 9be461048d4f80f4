"""Reads GPU data through `amd-smi`, which is independent of the profiler."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from harness.launch.process import ToolError, ask

_TIMEOUT = 30
_KB = {"B": 1 / 1024, "KB": 1, "MB": 1024, "GB": 1024**2, "TB": 1024**3}


class _Query(NamedTuple):
    command: str
    fields: str
    """A regular expression for the keys that hold the readings."""


_USAGE, _TEMPERATURE, _CLOCK = "metric -u", "metric -t", "metric -c"
_QUERIES = {
    "xgmi": _Query("xgmi", "bit_rate|max_bandwidth|read|write"),
    "pcie": _Query("metric -P", "width|speed|bandwidth"),
    "busy": _Query(_USAGE, "(gfx|umc|mm)_activity"),
    **{name: _Query(_USAGE, name) for name in ("gfx_activity", "umc_activity", "mm_activity")},
    **{f"{engine}_busy": _Query(_USAGE, f"{engine}_busy") for engine in ("vcn", "jpeg")},
    **{f"{engine}_activity": _Query(_USAGE, f"{engine}_(activity|busy)") for engine in ("vcn", "jpeg")},
    "temp": _Query(_TEMPERATURE, "hotspot|edge"),
    **{f"{sensor}_temperature": _Query(_TEMPERATURE, sensor) for sensor in ("hotspot", "edge")},
    **dict.fromkeys(("power", "current_socket_power"), _Query("metric -p", r"(\w+_)?socket_power")),
    **{f"{unit}_clock": _Query(_CLOCK, rf"{unit}_\d+") for unit in ("gfx", "mem")},
    "mem_usage": _Query("monitor", "vram_used"),
}
_SECTIONS = "link_metrics|pcie|usage|temperature|power|clock"


def numbering(amd_smi: Path) -> dict[str, int]:
    """Returns AMD SMI's GPU number for each PCI address. The profiler uses the same numbers."""
    gpus = _entries(query(amd_smi, "list"), "gpu")
    return {gpu["bdf"].lower(): gpu["gpu"] for gpu in gpus if isinstance(gpu["gpu"], int)}


def xgmi_links(amd_smi: Path) -> dict[str, dict[str, dict[str, int]]]:
    """Returns the KB read and written over XGMI, by GPU, peer and direction. GPUs with no counters are left out."""
    found: dict[str, dict[str, dict[str, int]]] = {}
    gpus = list(_entries(query(amd_smi, "xgmi"), "link_metrics"))
    if not gpus:
        raise ToolError("listed no GPU")
    for gpu in gpus:
        for direction in ("read", "write"):
            for link in _entries(gpu["link_metrics"], direction):
                if (amount := _kilobytes(link[direction])) is not None:
                    totals = found.setdefault(gpu["bdf"].lower(), {}).setdefault(link["bdf"].lower(), {})
                    totals[direction] = totals.get(direction, 0) + amount
    return found


def query(amd_smi: Path, subject: str) -> Any:
    answer = ask([str(amd_smi), *subject.split(), "--json"], timeout=_TIMEOUT)
    try:  # a banner about permissions may come first
        return json.loads(re.sub(r"(?sm)\A.*?^(?=[\[{]\s*[\[{\"\]}])", "", answer))
    except ValueError as error:
        raise ToolError(f"did not print JSON: {error}") from error


def _entries(document: Any, key: str) -> Iterator[dict[str, Any]]:
    """Yields the JSON objects that have a PCI address and this key.

    It searches at every depth, because the layout differs between versions of amd-smi.
    """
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


def not_shown(amd_smi: Path, capabilities: Collection[str]) -> dict[str, str]:
    """Finds the capabilities that the GPUs lack, because amd-smi prints "N/A" for them on every GPU.

    The result maps each of these capabilities to the amd-smi subcommand that printed "N/A".
    """
    queries = {name: question for name, question in _QUERIES.items() if name in capabilities}
    answers = {}
    for command in {question.command for question in queries.values()}:
        with suppress(ToolError):
            answers[command] = query(amd_smi, command)
    return {
        name: command for name, (command, keys) in queries.items() if set(_shown(answers.get(command), keys)) == {False}
    }


def _shown(document: Any, fields: str) -> Iterator[bool]:
    """Searches amd-smi's JSON for keys that match the regex `fields`, and yields True for each that has a reading.

    It yields False for each that is "N/A". All levels are searched, because the layout differs between versions.
    """
    if isinstance(document, list):
        for part in document:
            yield from _shown(part, fields)
    elif isinstance(document, dict) and document.get("link_type") == "PCIE":
        yield False
    elif isinstance(document, dict):
        for key, value in document.items():
            if re.fullmatch(fields, key) or (value == "N/A" and re.fullmatch(_SECTIONS, key)):
                yield _has_reading(value)
            else:
                yield from _shown(value, fields)


def _has_reading(value: Any) -> bool:
    if isinstance(value, dict):
        return any(_has_reading(part) for key, part in value.items() if key != "unit")
    return any(map(_has_reading, value)) if isinstance(value, list) else value != "N/A"


def summed(links: Iterable[Mapping[str, int]]) -> dict[str, int]:
    totals: Counter[str] = Counter()
    for link in links:
        totals.update(link)
    return dict(totals)
