"""Suggests corrections for misspelt category and metric names in rules.

A valid name that merely does not occur in the run is not treated as a misspelling.
"""

import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

from harness.profiler.categories import used_by_one_format
from harness.profiler.metrics import BY_NAME
from harness.spelling import meant_name, meant_part
from harness.text import closest

_NAMESPACES = {name.partition(".")[0] for name in BY_NAME}
_FILLERS = {"rocm", "api", "ext", "runtime", "core"}
"""The words to ignore when comparing categories, so that `rocm_hip_api` matches `HIP_RUNTIME_API`, for example."""


def suggest_category(
    category: str, known: Collection[str], present: Collection[str], beside: Collection[str] = ()
) -> str | None:
    """Suggests the category that a rule probably meant, if the file has no spans of `category`.

    `present` lists the categories in the file, and `known` lists every category that the profilers write. `beside`
    lists the other categories in the same rule, and a valid name is not corrected to one of those.

    Returns None if there is nothing to suggest.
    """
    if category in present:
        return None
    if category in known:
        in_file = _fuller_categories(category, [other for other in present if other in known])
        return None if set(in_file) & set(beside) else next(iter(in_file), None)
    close = closest(category, sorted(known), 0.6 if category.startswith("rocm") else 0.8)
    if close and close in present:
        return close
    in_file = _fuller_categories(category, present) or _fuller_categories(close or "", present)
    return next(iter(in_file), None) or close or meant_name(category, present)


def _fuller_categories(category: str, present: Iterable[str]) -> list[str]:
    """Returns the categories in `present` that contain all the words of `category`, closest match first."""

    def words(name: str) -> set[str]:
        return set(re.findall(r"[a-z\d]+", name.lower())) - _FILLERS

    own = words(category)
    fuller = (other for other in present if own and own <= words(other) and not used_by_one_format(category, other))
    return sorted(fuller, key=lambda other: (len(words(other)), other))


def suggest_metric(pattern: str, present: Collection[str]) -> str | None:
    """Suggests a correction for a metric name or pattern that matches nothing. Returns None if there is none."""
    known = [*BY_NAME, *present]
    if any(fnmatchcase(name, pattern) for name in known):
        return None
    head, dot, tail = pattern.partition(".")
    if dot and (namespace := closest(head, sorted(_NAMESPACES), 0.6)):
        corrected = f"{namespace}.{tail}"
        return (
            corrected if any(fnmatchcase(name, corrected) for name in known) else closest(corrected, sorted(BY_NAME), 0)
        )
    for part in filter(None, pattern.split("*")):
        if not any(part in name for name in known) and (meant := meant_part(part, known)):
            return pattern.replace(part, meant)
    return closest(pattern, sorted(BY_NAME), 0.8)
