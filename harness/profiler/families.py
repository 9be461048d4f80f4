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
    if sums(counter):
        return [name for weights in sums(counter, arch) for term in weights for name in term_spellings(term)]
    by_families = _table()["counters"].get(counter.upper())
    if by_families is None:
        return [counter]
    return [name for names in _entries(by_families, arch) for name in names]


def sums(counter: str, arch: str | None = None) -> list[dict[str, int]]:
    """For a figure that is added up from counters: this family's weights, or each one's. Empty for a plain counter."""
    return _entries(_table()["sums"].get(counter.upper(), {}), arch)


def term_spellings(term: str) -> list[str]:
    """The name that profilers are asked for, and the one that perf lists."""
    return [term, term.removesuffix("_sum")]


def events(counter: str, arch: str) -> list[str]:
    """What to ask a profiler for."""
    return [term for weights in sums(counter, arch) for term in weights] or spellings(counter, arch)[:1]


def is_only_on_some(counter: str) -> bool:
    """Whether even a current GPU may lack it."""
    return counter.upper() in _table()["only_on_some"]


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


def _entries(by_families: dict[str, Any], arch: str | None) -> list[Any]:
    return [entry for families, entry in by_families.items() if arch is None or _family(arch) in families.split()]


def _has_no_counters(arch: str) -> bool:
    return bool(re.match(_table()["without_counters"], arch))


def _family(arch: str) -> str | None:
    families: dict[str, Any] = _table()["families"]
    plain = arch.partition(":")[0]
    return next((name for name, family in families.items() if re.fullmatch(family["architectures"], plain)), None)


@cache
def _table() -> Any:
    return json.loads(Path(__file__).with_suffix(".json").read_bytes())
