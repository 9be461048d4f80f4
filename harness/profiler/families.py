"""Looks up the name of a hardware counter on each GPU family, in `families.json`."""

import json
import re
from functools import cache
from pathlib import Path
from typing import Any


def spellings(counter: str, arch: str | None = None) -> list[str]:
    """Returns the names by which profilers know a hardware counter on the GPU architecture `arch`.

    If `arch` is None, the names for all architectures are returned. The list is empty if the architecture lacks the
    counter. For a derived counter, it has the names of the raw counters that are summed.
    """
    if arch and _has_no_counters(arch):
        return []
    if sums(counter):
        return [name for weights in sums(counter, arch) for term in weights for name in term_spellings(term)]
    by_families = _table()["counters"].get(counter.upper())
    if by_families is None:
        return [counter]
    return [name for names in _entries(by_families, arch) for name in names]


def sums(counter: str, arch: str | None = None) -> list[dict[str, int]]:
    """Returns the formulas for a derived counter. A formula maps raw counters to their weights in a sum.

    There is one formula for `arch`, or one for each GPU family if `arch` is None. A raw counter has no formula.
    """
    return _entries(_table()["sums"].get(counter.upper(), {}), arch)


def term_spellings(term: str) -> list[str]:
    """Returns the two names of a counter in a sum, such as `TCC_HIT_sum` for the profilers and `TCC_HIT` for perf."""
    return [term, term.removesuffix("_sum")]


def events(counter: str, arch: str) -> list[str]:
    """Returns the event names to request from a profiler in order to read this counter on this architecture."""
    return [term for weights in sums(counter, arch) for term in weights] or spellings(counter, arch)[:1]


def is_only_on_some(counter: str) -> bool:
    """True if only some GPU models have this counter, so that its absence from a file need not be a fault."""
    return counter.upper() in _table()["only_on_some"]


def absence(counter: str, arch: str) -> str | None:
    """Returns why the counter is unavailable on this architecture, or None if it is available."""
    if spellings(counter, arch):
        return None
    if _family(arch) or _has_no_counters(arch):
        return f"{arch} has no {counter} counter"
    return f"the name of {counter} on {arch} is not known"


def wave_size(arch: str) -> int | None:
    """Returns the wavefront size that HIP compiles for on this architecture, or None if it is unknown."""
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
