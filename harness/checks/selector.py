"""Picks spans by name, category, depth and argument."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np

from harness.profiler.names import plain_kernel_name
from harness.profiler.recording import Recording, Spans
from harness.text import counted, did_you_mean, listed

_NOUNS = {"hip": "HIP call", "kernel": "kernel", "copy": "copy", "region": "region", None: "span"}


@dataclass(frozen=True)
class Selector:
    """Which spans a check is about."""

    name: str | None = None
    contains: str | None = None
    pattern: str | None = None
    category: tuple[str, ...] = ()
    kind: Literal["hip", "kernel", "copy", "region"] | None = None
    depth: int | None = None
    argument: str | None = None

    def takes(self, name: str) -> bool:
        matches = self.pattern is None or re.search(self.pattern, name)
        return bool(matches) and self.name in (None, name) and (self.contains or "") in name


def select(selector: Selector, recording: Recording) -> Spans:
    spans = recording.of_kind(selector.kind) if selector.kind else recording.spans
    keep = spans.having("name", selector.takes)
    if selector.category:
        keep &= spans.having("category", selector.category.__contains__)
    if selector.depth is not None:
        keep &= spans.depth == selector.depth
    spans = spans if keep.all() else spans[keep]
    if selector.argument:
        return spans[np.array([selector.argument in arguments for arguments in spans.arguments()], dtype=bool)]
    return spans


def described(selector: Selector, count: float) -> str:
    conditions = {
        'named "{}"': selector.name,
        'whose name holds "{}"': selector.contains,
        "matching /{}/": selector.pattern,
        "in category {}": " or ".join(selector.category) or None,
        "at depth {}": selector.depth,
        'with the argument "{}"': selector.argument,
    }
    said = (words.format(value) for words, value in conditions.items() if value is not None)
    return " ".join((counted(count, _NOUNS[selector.kind]), *said))


def nearest(selector: Selector, recording: Recording) -> str | None:
    spans = recording.of_kind(selector.kind) if selector.kind else recording.spans
    categories, nouns = spans.count_by("category"), counted(2, _NOUNS[selector.kind]).removeprefix("2 ")
    if selector.category:
        if not set(selector.category) & set(categories):
            return f"the file's categories are {listed(categories, 8)}" if categories else None
        spans = spans[spans.having("category", selector.category.__contains__)]
    names = spans.count_by("name")
    wanted = selector.name or selector.contains or selector.pattern
    if not wanted or wanted in names or not names:
        return None
    # A kernel's whole name holds its parameters, which a misspelt part of it is nothing like.
    close = did_you_mean(wanted, [*names, *(map(plain_kernel_name, names) if not selector.name else ())])
    return close or f"the file's {nouns} include {listed(names)}"
