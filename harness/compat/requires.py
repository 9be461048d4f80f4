"""Asks `amd-smi` about `requires`, where the run's own record is silent. Only a plain "N/A" counts as a lack."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from harness.artifacts.recording import Recording
from harness.artifacts.run import Run
from harness.ruleset.model import RuleSet, TableCheck


class _Question(NamedTuple):
    command: str
    fields: str
    """A regular expression for the keys that hold the readings."""


_USAGE, _TEMPERATURE, _CLOCK = "metric -u", "metric -t", "metric -c"
_QUESTIONS = {
    "xgmi": _Question("xgmi", "bit_rate|max_bandwidth|read|write"),
    "pcie": _Question("metric -P", "width|speed|bandwidth"),
    "busy": _Question(_USAGE, "(gfx|umc|mm)_activity"),
    **{name: _Question(_USAGE, name) for name in ("gfx_activity", "umc_activity", "mm_activity")},
    **{f"{engine}_busy": _Question(_USAGE, f"{engine}_busy") for engine in ("vcn", "jpeg")},
    **{f"{engine}_activity": _Question(_USAGE, f"{engine}_(activity|busy)") for engine in ("vcn", "jpeg")},
    "temp": _Question(_TEMPERATURE, "hotspot|edge"),
    **{f"{sensor}_temperature": _Question(_TEMPERATURE, sensor) for sensor in ("hotspot", "edge")},
    **dict.fromkeys(("power", "current_socket_power"), _Question("metric -p", r"(\w+_)?socket_power")),
    **{f"{unit}_clock": _Question(_CLOCK, rf"{unit}_\d+") for unit in ("gfx", "mem")},
    "mem_usage": _Question("monitor", "vram_used"),
}
_SECTIONS = "link_metrics|pcie|usage|temperature|power|clock"


def lacks_here(rules: RuleSet, run: Run, recording: Recording) -> dict[str, str]:
    """What the rules require and this machine lacks, each with the cause. Nothing for a run made elsewhere."""
    record = run.record
    if (record.host if record else recording.host) != os.uname().nodename or (record and record.simulated):
        return {}
    queries = [query for rule in rules.checks if isinstance(rule, TableCheck) for query in rule.validation_queries]
    required = {rule.requires for rule in rules.checks} | {query.requires for query in queries}
    decided = {*record.lacks, *(["xgmi"] if record.gpus else [])} if record else set()
    questions = {name: question for name, question in _QUESTIONS.items() if name in required - decided}
    answers = {command: _amd_smi(command) for command in {question.command for question in questions.values()}}
    return {
        name: f"`amd-smi {command}` shows none on this machine, where the run was made"
        for name, (command, fields) in questions.items()
        if set(_shown(answers[command], fields)) == {False}
    }


def _amd_smi(command: str) -> Any:
    from harness.launch.process import Unanswered
    from harness.launch.smi import query
    from harness.launch.tools import find_tool

    tool = find_tool("amd-smi", Path("/"), os.environ)
    try:
        return tool and query(tool, command)
    except Unanswered:
        return None


def _shown(document: Any, fields: str) -> Iterator[bool]:
    """For each such field of each GPU, whether it has a reading. Versions differ in what they wrap them in."""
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
