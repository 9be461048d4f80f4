"""A process's trace and its database tell the same story: counts first, then names, times and values."""

import math
import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from harness.checks.check import ProcessCheck
from harness.checks.sample_agreement import differing_series
from harness.checks.threads import outermost, threads
from harness.checks.window import is_partial
from harness.profiler.metrics import BY_NAME
from harness.profiler.names import ALLOCATIONS, is_host_category
from harness.profiler.recording import Ints, Mask, Recording, Spans
from harness.result import Finding, Findings, Reason, failed, or_pass, warned
from harness.run.facts import Facts
from harness.text import counted, listed, seconds

_KNOWN_TO_BE_IN_BOTH = ("user", "host", "timer_sampling", "rocm_marker_api", "python", "mpi", "pthread")
_SAMPLES_FRAME = re.compile(r"samples \[rocprof-sys\]$")
_SPANS_TO_LOOK_INTO = 2000
_NUMBERED_BY_EACH_WRITER = {"src_agent", "dst_agent"}


@dataclass(frozen=True, kw_only=True)
class AgreeCheck(ProcessCheck):
    """Trace against database."""

    key = "agree"

    agree: Literal["regions", "kernels", "copies", "samples"]
    max_device_skew_ns: float = 1_000
    """Kernels and copies have one timestamp, which both files store."""
    max_call_skew_ns: float = 2_000_000
    """In legacy mode a region's two times are taken one after the other; 0.56 ms apart was seen."""
    max_region_skew_ns: float = 100_000_000
    """The thread may lose its core in between."""

    def of_process(self, facts: Facts) -> Findings:
        trace, database = facts.recording("perfetto"), facts.recording("rocpd")
        if not (trace and database):
            return
        if is_partial(trace, facts):
            database = _while_traced(database, trace)
        if self.agree == "samples":
            noun, count = "GPU sample", sum(len(series.times) for series in database.series if series.metric in BY_NAME)
            failures = list(differing_series(trace, database, facts))
        elif self.agree == "regions":
            noun, count = "region", len(database.hip_calls) + len(database.of_kind("region"))
            failures = list(_regions(self, trace, database, facts))
        else:
            noun = "kernel" if self.agree == "kernels" else "copy"
            sides = (trace.kernels, database.kernels) if noun == "kernel" else (trace.copies, database.copies)
            failure = _differing_counts(noun, *map(_counts, sides)) or _differing_times(self, noun, *sides, exact=True)
            failure = failure or _differing_values(noun, *sides)
            count, failures = len(sides[1]), [failure] if failure else []
        yield from or_pass(failures, f"both files have the same {counted(count, noun)}" if count else None)


def _while_traced(database: Recording, trace: Recording) -> Recording:
    """With only as many spans of each name as the trace has: those nearest to its first."""
    spans, keep = database.spans, np.zeros(len(database.spans), bool)
    for name, count in _counts(trace.spans).items():
        first = trace.spans.start[_named(trace.spans, name)][0]
        rows = np.flatnonzero(_named(spans, name))
        nearest = int(np.abs(spans.start[rows] - first).argmin()) if len(rows) else 0
        keep[rows[min(nearest, max(len(rows) - count, 0)) :][:count]] = True
    return replace(database, spans=spans[keep], allocations=min(database.allocations, trace.allocations))


def _named(spans: Spans, name: str) -> Mask:
    return spans.having("name", lambda own: _plain(own) == name)


def _plain(name: str) -> str:
    return name.removesuffix(" [clone .kd]").removesuffix(".kd")


def _counts(spans: Spans) -> Counter[str]:
    counts: Counter[str] = Counter()
    for name, count in spans.count_by("name").items():
        counts[_plain(name)] += count
    return counts


def _regions(rule: AgreeCheck, trace: Recording, database: Recording, facts: Facts) -> Findings:
    groups = {"HIP call": (trace.hip_calls, database.hip_calls)}
    sides = comparable_regions(trace), comparable_regions(database)
    lost = []
    for category in sorted({*sides[0].count_by("category"), *sides[1].count_by("category")}):
        traced, stored = (side[side.having("category", category.__eq__)] for side in sides)
        if not len(stored) and is_host_category(category) and facts.may_have("database-lacks-regions"):
            lost.append(f"{len(traced):,} of category {category}")
        elif (len(traced) and len(stored)) or category in _KNOWN_TO_BE_IN_BOTH:
            groups[f"{category} region"] = traced, stored
        else:
            only = (
                f"only the {'trace' if len(traced) else 'database'} has {counted(len(traced) + len(stored), 'region')}"
            )
            yield warned(Reason.MISMATCH, f"{only} of category {category}; its writer may not store them in both")
    if lost:
        yield facts.excuse("database-lacks-regions", failed(Reason.MISMATCH, f"only the trace has {listed(lost)}"))
    if (trace.allocations or trace.mode == "cached") and trace.allocations != database.allocations:
        seen = f"the trace has {counted(trace.allocations, 'allocation')} and the database {database.allocations:,}"
        yield failed(Reason.MISMATCH, seen)
    lanes = threads(trace), threads(database)
    ends_are_right = lanes[0] >= lanes[1]
    if not ends_are_right:
        failure = failed(
            Reason.MISMATCH, f"the trace has regions on {counted(lanes[0], 'thread')} and the database on {lanes[1]:,}"
        )
        yield facts.excuse("threads-on-one-track" if trace.mode != "legacy" else None, failure)
    for noun, (traced, stored) in groups.items():
        yield from _same_regions(rule, noun, traced, stored, ends_are_right, facts)


def comparable_regions(recording: Recording) -> Spans:
    """Without allocations, which the database has in a table of their own, and the frame around a trace's samples."""
    regions = recording.of_kind("region")
    trace_only = regions.having("category", ALLOCATIONS.__eq__) | regions.having("name", _SAMPLES_FRAME.search)
    return regions[~trace_only]


def _same_regions(
    rule: AgreeCheck, noun: str, traced: Spans, stored: Spans, ends_are_right: bool, facts: Facts
) -> Findings:
    expected, seen = _counts(traced), _counts(stored)
    recursive = []
    for name in expected - seen:
        own = traced[traced.having("name", name.__eq__)]
        if noun != "HIP call" and ends_are_right and seen[name] >= outermost(own):
            recursive.append(f"{seen[name]:,} of {expected[name]:,} of {name}")
            expected[name] = seen[name]
        elif seen[name] >= np.count_nonzero(~own.unclosed):  # the check of open spans judges the rest
            expected[name] = seen[name]
    if recursive:
        yield facts.excuse("recursion-stored-once", failed(Reason.MISMATCH, f"the database has {listed(recursive, 3)}"))
    failure = _differing_counts(noun, expected, seen) or _differing_times(rule, noun, traced, stored, ends_are_right)
    if failure := failure or (_differing_values(noun, traced, stored) if noun == "HIP call" else None):
        yield failure


def _differing_counts(noun: str, traced: Counter[str], stored: Counter[str]) -> Finding | None:
    lacking = {"database": traced - stored, "trace": stored - traced}
    parts = [
        f"the {side} lacks {listed((f'{count:,} of {name}' for name, count in lack.most_common()), 3)}"
        for side, lack in lacking.items()
        if lack
    ]
    totals = f"the trace has {counted(traced.total(), noun)} and the database {stored.total():,}"
    return failed(Reason.MISMATCH, f"{totals}: {'; '.join(parts)}") if parts else None


def _differing_times(
    rule: AgreeCheck, noun: str, traced: Spans, stored: Spans, ends_are_right: bool = True, *, exact: bool = False
) -> Finding | None:
    both = _counts(traced), _counts(stored)
    names = {name: code for code, name in enumerate(n for n in both[0] if both[0][n] == both[1][n])}
    limit = rule.max_call_skew_ns if noun == "HIP call" else rule.max_region_skew_ns
    if exact:
        limit = rule.max_device_skew_ns
    for edge in ["start", "end"] if ends_are_right and not traced.unclosed.any() else ["start"]:
        (codes, first), (_, second) = (_by_name(side, names, edge, exact) for side in (traced, stored))
        apart = np.abs(first - second)
        if len(apart) and (apart.max() > limit or (len(apart) > 10 and np.mean(apart > rule.max_call_skew_ns) > 0.5)):
            at = int(apart.argmax())
            seen = f"{edge}s at {first[at]} ns in the trace and at {second[at]} ns in the database"
            return failed(Reason.MISMATCH, f"the {noun} {list(names)[codes[at]]} {seen}, {seconds(apart[at])} apart")
        if noun == "HIP call" and not apart.any():  # both files took the starts from one reading, so the ends too
            limit = rule.max_device_skew_ns
    return None


def _differing_values(noun: str, traced: Spans, stored: Spans) -> Finding | None:
    """Whole-number arguments that both files have, and a kernel's GPU, of spans spread over the run."""
    shared, in_trace, in_database = np.intersect1d(_untied(traced), _untied(stored), return_indices=True)
    rows = np.flatnonzero(shared >= 0)[:: len(shared) // _SPANS_TO_LOOK_INTO + 1]
    traced, stored = traced[in_trace[rows]], stored[in_database[rows]]
    gpus = set()
    for row, (first, second) in enumerate(zip(traced.arguments(), stored.arguments(), strict=True)):
        what = f"the {noun} {traced.strings[traced.name[row]]} at {traced.start[row]} ns"
        for key in sorted(first.keys() & second.keys() - _NUMBERED_BY_EACH_WRITER):
            if None not in (values := (_whole(first[key]), _whole(second[key]))) and values[0] != values[1]:
                return failed(
                    Reason.MISMATCH, f"{what} has {key} {first[key]} in the trace and {second[key]} in the database"
                )
        if noun == "kernel" and second.get("gpu") is None:
            return failed(Reason.MISMATCH, f"{what} is booked to no GPU in the database")
        gpus.add((first.get("node_id", first.get("agent")), second.get("gpu")))
    # Kernels that share a GPU in one file must share one in the other.
    sides = [{pair[side] for pair in gpus} for side in (0, 1)]
    if noun != "kernel" or None in sides[0] or len(gpus) == len(sides[0]) == len(sides[1]):
        return None
    seen = listed(sorted(f"agent {first} as GPU {second}" for first, second in gpus), 8)
    return failed(Reason.MISMATCH, f"kernels are booked to other GPUs: the database has the trace's {seen}")


def _untied(spans: Spans) -> Ints:
    """The starts that tell one span from all others; -1 for the rest."""
    tied = np.diff(spans.start) == 0
    return np.where(np.append(tied, False)[: len(spans)] | np.append(False, tied)[: len(spans)], -1, spans.start)


def _whole(value: object) -> int | None:
    """A whole number, or the product of sizes such as `(32,32,1)`."""
    match = re.fullmatch(r"\(?(\d{1,18}(,\d{1,18})*)\)?", str(value))
    return math.prod(map(int, match[1].split(","))) if match else None


def _by_name(spans: Spans, names: dict[str, int], edge: str, on_device: bool) -> tuple[Ints, Ints]:
    """The starts or ends, by name and then by time. Overlapping kernels of one track swap ends, so those go by time."""
    codes = np.array([names.get(_plain(name), -1) for name in spans.strings], np.int64)[spans.name]
    times = (spans.start if edge == "start" else spans.start + spans.duration)[codes >= 0]
    codes = codes[codes >= 0]
    order = np.argsort(times) if on_device and edge == "end" else np.lexsort((times, codes))
    return codes[order], times[order]
