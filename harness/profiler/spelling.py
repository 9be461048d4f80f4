"""Distinguishes a misspelt category or metric in a rule from a correct one that the run does not contain."""

import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

from harness.profiler.categories import used_by_one_format
from harness.profiler.metrics import BY_NAME
from harness.spelling import meant_name, meant_part
from harness.text import closest

_NAMESPACES = {name.partition(".")[0] for name in BY_NAME}
_FILLERS = {"rocm", "api", "ext", "runtime", "core"}
"""The words to ignore when comparing categories, because one format includes them and another does not."""


def suggest_category(
    category: str, known: Collection[str], present: Collection[str], beside: Collection[str] = ()
) -> str | None:
    """Suggests a correction for a rule's category that the file does not have. Returns None if there is none.

    `present` lists the file's categories, and `known` lists all that the profilers write. A name that resembles none of
    them may be user-defined. `beside` lists the selector's other categories, which may be other formats' names for the
    same spans.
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
