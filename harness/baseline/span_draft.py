"""Drafts the checks on how many spans a run has."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from harness.model.domains import domain_of
from harness.profiler.names import RUNTIME_KERNEL_PREFIX, category_kind, is_sampled, plain_kernel_name
from harness.run.summary import Summary

Check = dict[str, Any]

MIN_COUNT_FACTOR, MAX_COUNT_FACTOR = 0.75, 1.5
"""The drafted bounds on a count, as multiples of the count in the trusted run."""
MAX_NAMES = 25
"""At most this many span names of each kind get a check of their own."""

_INTERNAL_DOMAINS = ("hsa", "kfd", "numa", "scratch")
"""Domains that get no check.

The ROCm runtime and the driver cause their events, so the counts depend on the ROCm version and not on the program.
"""
_VARIABLE_DOMAINS = ("pthread", "allocation", "unlisted")
"""Domains that contain events from both the ROCm runtime and the program. Their event counts vary between runs."""
_VARIABLE_NAMES = re.compile(rf"{RUNTIME_KERNEL_PREFIX}|__hip|hsa_|amd_comgr_|hip\w*Query|pthread_")
"""Matches names whose counts vary: the runtime's kernels and calls, compiler-added calls, polling and pthreads."""


def span_checks(summary: Summary) -> Iterator[Check]:
    formats = summary.formats
    every = {name for contents in formats.values() for name in contents.categories}
    regions = sorted(name for name in every if name and category_kind(name) == "region")
    for category in regions:
        if domain_of(category).name not in _INTERNAL_DOMAINS:
            counts = {format: contents.categories[category] for format, contents in formats.items()}
            steady = _has_stable_count(category, summary)
            yield _count_check(f"category-{category}", {"category": category}, counts, steady, summary)
    # A function's name may belong both to a region and to any number of sampled frames.
    unsampled = {"category": [name for name in regions if not is_sampled(name)]} if any(map(is_sampled, every)) else {}
    left_out = _names_of_the_runtime(summary)
    for kind in ("kernel", "copy", "hip", "region"):
        names = sum((contents.names[kind] for contents in formats.values()), Counter())
        chosen = [name for name, _ in names.most_common() if name and not _VARIABLE_NAMES.match(name)]
        if kind == "region":
            chosen = [name for name in chosen if name not in left_out]
        elif len(chosen) > MAX_NAMES:
            counts = {format: contents.names[kind].total() for format, contents in formats.items()}
            yield _count_check(f"every-{kind}", {"kind": kind}, counts, len(chosen) == len(names), summary)
        for name in chosen[:MAX_NAMES]:
            counts = {format: contents.names[kind][name] for format, contents in formats.items()}
            span = {"kind": kind, "name": name, **(unsampled if kind == "region" else {})}
            yield _count_check(id_of(kind, name), span, counts, True, summary)


def id_of(kind: str, name: str) -> str:
    short = plain_kernel_name(name) if kind == "kernel" else name.removeprefix("MEMORY_COPY_")
    return short if kind == "hip" else f"{kind}-{short}"


def only_in(formats: Sequence[str], summary: Summary) -> Check:
    """Returns the rule keys that restrict a drafted check to a file format that has the data to check.

    `formats` lists the formats that have the data. If only the trace has it, the result is `{"format": "perfetto"}`. If
    all of the run's formats have it, the result is empty.
    """
    return {"format": formats[0]} if len(formats) < len(summary.formats) else {}


def over_all_processes(summary: Summary) -> Check:
    return {"processes": "total"} if len(summary.run.processes) > 1 else {}


def _has_stable_count(category: str, summary: Summary) -> bool:
    if is_sampled(category) or domain_of(category).name in _VARIABLE_DOMAINS:
        return False
    names = (name for contents in summary.formats.values() for name in contents.spans.get(category, ()))
    return not any(map(_VARIABLE_NAMES.match, names))


def _names_of_the_runtime(summary: Summary) -> set[str]:
    """Returns the names of the spans that come from the ROCm runtime or the driver. No check is drafted for them.

    Spans in unrecognised categories (the domain `unlisted`) are not returned, because they may be the program's own
    regions.
    """
    return {
        name
        for contents in summary.formats.values()
        for category, names in contents.spans.items()
        if domain_of(category).name in (*_INTERNAL_DOMAINS, "allocation")
        for name in names
    }


def _count_check(id: str, span: Check, counts: dict[str, int], steady: bool, summary: Summary) -> Check:
    seen = {format: count for format, count in counts.items() if count}
    bounds = {
        "min": math.ceil(MIN_COUNT_FACTOR * min(seen.values())),
        "max": math.ceil(MAX_COUNT_FACTOR * max(seen.values())),
    }
    scope = only_in(list(seen), summary) | over_all_processes(summary)
    return {"id": id, "span": span, "count": bounds if steady else {"min": 1}, **scope}
