"""What each GPU family calls a counter. The facts are in `families.json`."""

import json
import re
from functools import cache
from pathlib import Path
from typing import Any


def spellings(counter: str, arch: str | None = None) -> list[str]:
    """The counter's names on this architecture, or on any. Empty where it has none. A sum goes by its terms."""
    if arch and _has_no_counters(arch):
        return []
    by_families = _table()["counters"].get(counter.upper()) or _table()["sums"].get(counter.upper())
    if by_families is None:
        return [counter]
    own = (names for families, names in by_families.items() if arch is None or _family(arch) in families.split())
    return [name for names in own for name in names]


def sums(counter: str) -> list[dict[str, int]]:
    """For a figure that is added up from counters: each family's weights. Empty for a plain counter."""
    return list(_table()["sums"].get(counter.upper(), {}).values())


def events(counter: str, arch: str) -> list[str]:
    """What to ask a profiler for."""
    names = spellings(counter, arch)
    return names if sums(counter) else names[:1]


def absence(counter: str, arch: str) -> str | None:
    """Why this architecture has no such counter."""
    if spellings(counter, arch):
        return None
    if _family(arch) or _has_no_counters(arch):
        return f"{arch} has no {counter} counter"
    return f"the name of {counter} on {arch} is not known"


def wave_size(arch: str) -> int | None:
    """The one that HIP compiles for."""
    family = _family(arch)
    return int(_table()["families"][family]["wave_size"]) if family else None


def _has_no_counters(arch: str) -> bool:
    return bool(re.match(_table()["without_counters"], arch))


def _family(arch: str) -> str | None:
    families: dict[str, Any] = _table()["families"]
    plain = arch.partition(":")[0]
    return next((name for name, family in families.items() if re.fullmatch(family["architectures"], plain)), None)


@cache
def _table() -> Any:
    return json.loads(Path(__file__).with_suffix(".json").read_bytes())
