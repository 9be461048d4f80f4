"""A process's trace and its database tell the same story: counts first, then names, times and values."""

import re
from collections.abc import Iterator
from typing import Literal

import numpy as np
from msgspec.structs import replace

from harness.checks import profiles, rocprofv3_agreement
from harness.checks.check import ProcessCheck
from harness.checks.detail_agreement import differing_counts, differing_details, span_counts
from harness.checks.sample_agreement import differing_cpu_series, differing_series
from harness.checks.threads import outermost, threads
from harness.checks.timeline import with_corrupted_starts, with_early_start
from harness.checks.window import is_partial
from harness.profiler.columns import distinct, gathered, narrowed
from harness.profiler.details import UNKNOWN, Ints, Mask, Narrow
from harness.profiler.metrics import BY_NAME, cpu_counter
from harness.profiler.names import ALLOCATIONS, SCRATCH, STREAM_WORK, is_host_category, without_descriptor_suffix
from harness.profiler.recording import Recording
from harness.profiler.spans import Spans
from harness.result import Finding, Findings, Reason, failed, or_pass, warned
from harness.run.facts import Facts
from harness.text import counted, duration, listed, seconds

_KNOWN_TO_BE_IN_BOTH = ("user", "host", "timer_sampling", "rocm_marker_api", "python", "mpi", "pthread")
_FALLBACK_CATEGORY = "rocm"
_SAMPLES_FRAME = re.compile(r"samples \[rocprof-sys\]$")
_FEWEST_FOR_A_MEDIAN = 3
_MOST_INTERRUPTED = 0.75
_TRACE_IS_OUTERMOST = 4
"""A legacy trace's region holds the database's, and the setting up of a new thread: 0.5 ms more was seen."""

_UNNAMED_THREAD = "main-thread-unnamed"


class AgreeCheck(ProcessCheck, frozen=True, kw_only=True):
    """Trace against database."""

    key = "agree"

    agree: Literal["regions", "kernels", "copies", "samples", "profile"]
    max_device_skew_ns: float = 1_000
    """Kernels and copies have one timestamp, which both files store."""
    max_call_skew_ns: float = 2_000_000
    """In legacy mode a region's two times are taken one after the other; 0.56 ms apart was seen."""
    max_region_skew_ns: float = 100_000_000
    """The thread may lose its core in between."""
    max_length_skew_ns: float = 250_000
    """For the median length of the regions of one name."""
    max_total_share: float = 0.1
    """By which a region's total in a profile may differ from its spans' sum."""

    def of_process(self, facts: Facts) -> Findings:
        trace, database = facts.recording("perfetto"), facts.recording("rocpd")
        if self.agree == "profile":
            yield from _profiles(self, trace, database, facts) if trace else ()
            return
        if not (trace and database):
            return
        if "rocprofv3" in (trace.tool, database.tool) and self.agree != "samples":
            yield from _of_rocprofv3(self, trace, database)
            return
        if is_partial(trace, facts):
            database = _while_traced(database, trace)
        if self.agree == "samples":
            polled = (series for series in database.series if series.metric in BY_NAME or cpu_counter(series.metric))
            noun, count = "sample", sum(len(series.times) for series in polled)
            failures = [*differing_series(trace, database, facts), *differing_cpu_series(trace, database, facts)]
        elif self.agree == "regions":
            noun, count = "region", len(database.hip_calls) + len(database.of_kind("region"))
            failures = list(_regions(self, trace, database, facts))
        else:
            noun = "kernel" if self.agree == "kernels" else "copy"
            sides = (trace.kernels, database.kernels) if noun == "kernel" else (trace.copies, database.copies)
            failure = differing_counts(noun, *map(span_counts, sides)) or _differing_times(
                self, noun, *sides, exact=True
            )
            failure = failure or differing_details(noun, *sides)
            count, failures = len(sides[1]), [failure] if failure else []
        unchecked = _unchecked_gpus(trace.kernels) if self.agree == "kernels" else ""
        yield from or_pass(failures, f"both files have the same {counted(count, noun)}{unchecked}" if count else None)


def _unchecked_gpus(kernels: Spans) -> str:
    count = np.count_nonzero((kernels.gpu == UNKNOWN) & (kernels.column("agent") == UNKNOWN))
    return f"; the trace names no GPU for {count:,} of them, so theirs was not compared" if count else ""


def _of_rocprofv3(rule: AgreeCheck, trace: Recording, database: Recording) -> Findings:
    skew = rule.max_device_skew_ns
    if rule.agree == "regions":
        noun, count = "region", min(len(one.hip_calls) + len(one.of_kind("region")) for one in (trace, database))
        failures = list(rocprofv3_agreement.differing_calls(trace, database, skew))
    elif rule.agree == "kernels" and rocprofv3_agreement.has_only_counters(trace):
        return
    else:
        noun, count = ("kernel", len(trace.kernels)) if rule.agree == "kernels" else ("copy", len(trace.copies))
        failures = list(filter(None, [rocprofv3_agreement.differing_work(noun, trace, database, skew)]))
    yield from or_pass(failures, f"both files have the same {counted(count, noun)}" if count else None)


def _profiles(rule: AgreeCheck, trace: Recording, database: Recording | None, facts: Facts) -> Findings:
    if not profiles.is_comparable(trace, facts):
        return
    for artifact, component, tree in profiles.trees_of(trace, facts):
        tree, findings = profiles.with_the_traces_names(tree, trace, facts)
        findings += profiles.differing_counts(tree, trace, facts)
        threads_merged = len({row.thread for row in tree}) > 1 and trace.mode != "legacy"
        timeline = database if threads_merged and facts.may_have("threads-on-one-track") else trace
        if component == "wall_clock" and timeline:
            skew = rule.max_region_skew_ns / 5
            findings += profiles.differing_totals(tree, timeline.spans, rule.max_total_share, skew, facts)
        for finding in or_pass(findings, f"{component} has the trace's counts, in {counted(len(tree), 'row')}"):
            yield replace(finding, artifact=facts.run.name_of(artifact.path))


def _while_traced(database: Recording, trace: Recording) -> Recording:
    """With only as many spans of each name as the trace has: those nearest to its first."""
    spans, keep = database.spans, np.zeros(len(database.spans), bool)
    for name, count in span_counts(trace.spans).items():
        first = trace.spans.start[_named(trace.spans, name)][0]
        rows = np.flatnonzero(_named(spans, name))
        nearest = int(np.abs(spans.start[rows] - first).argmin()) if len(rows) else 0
        keep[rows[min(nearest, max(len(rows) - count, 0)) :][:count]] = True
    return replace(database, spans=spans[keep], allocations=min(database.allocations, trace.allocations))


def _named(spans: Spans, name: str) -> Mask:
    return spans.having("name", lambda own: without_descriptor_suffix(own) == name)


def _regions(rule: AgreeCheck, trace: Recording, database: Recording, facts: Facts) -> Findings:
    groups = {"HIP call": (trace.hip_calls, database.hip_calls)}
    sides = comparable_regions(trace), comparable_regions(database)
    lost = []
    for category, traced, stored in _by_category(*sides):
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
    if database.scratch_events and not is_partial(trace, facts):
        regions = trace.of_kind("region")
        if (traced_events := np.count_nonzero(_is_scratch(regions))) != database.scratch_events:
            expected = f"Expected {counted(database.scratch_events, 'scratch memory event')} as in the database"
            yield failed(Reason.MISMATCH, f"{expected}, found {traced_events:,} in the trace")
    lanes = threads(trace), threads(database)
    ends_are_right = lanes[0] >= lanes[1]
    if not ends_are_right:
        failure = failed(
            Reason.MISMATCH, f"the trace has regions on {counted(lanes[0], 'thread')} and the database on {lanes[1]:,}"
        )
        yield facts.excuse("threads-on-one-track" if trace.mode != "legacy" else None, failure)
    for noun, (traced, stored) in groups.items():
        yield from _same_regions(rule, noun, traced, stored, ends_are_right, trace, facts)


def _by_category(traced: Spans, stored: Spans) -> Iterator[tuple[str, Spans, Spans]]:
    """A cached trace gives the category `rocm` to the regions of any category that its writer does not list."""
    in_trace, in_database = (side.count_by("category") for side in (traced, stored))
    unlisted = traced[traced.having("category", _FALLBACK_CATEGORY.__eq__)].count_by("name")
    renamed = stored[stored.having("name", unlisted.__contains__)].count_by("category").keys() - in_trace.keys()
    for category in sorted({*in_trace, *in_database} - renamed):
        own = {category, *renamed} if category == _FALLBACK_CATEGORY else {category}
        yield (
            category,
            traced[traced.having("category", category.__eq__)],
            stored[stored.having("category", own.__contains__)],
        )


def _is_scratch(regions: Spans) -> Mask:
    return regions.having("category", {SCRATCH, STREAM_WORK}.__contains__)


def comparable_regions(recording: Recording) -> Spans:
    """Without allocations, which the database has in a table of their own, and the frame around a trace's samples."""
    regions = recording.of_kind("region")
    trace_only = regions.having("category", ALLOCATIONS.__eq__) | regions.having("name", _SAMPLES_FRAME.search)
    return regions[~(trace_only | _is_scratch(regions))]


def _same_regions(
    rule: AgreeCheck, noun: str, traced: Spans, stored: Spans, ends_are_right: bool, trace: Recording, facts: Facts
) -> Findings:
    expected, seen = span_counts(traced), span_counts(stored)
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
    if trace.mode == "legacy" and (corrupted := with_corrupted_starts(stored, facts)):
        text = (
            f"Expected {listed(corrupted)} to start in the database when it does in the trace, found an earlier start"
        )
        yield with_early_start(failed(Reason.MISMATCH, text), facts)
        traced, stored = (side[~side.having("name", corrupted.__contains__)] for side in (traced, stored))
    failure = differing_counts(noun, expected, seen) or _differing_times(rule, noun, traced, stored, ends_are_right)
    if ends_are_right:
        failure = failure or _differing_lengths(rule, noun, traced, stored)
    elif trace.mode == "cached":
        failure = failure or _ends_unknown_to(trace, noun, stored)
    if noun == "HIP call":
        failure = failure or _differing_calls(traced, stored, ends_are_right, trace, facts)
    if failure:
        yield failure


def _differing_calls(
    traced: Spans, stored: Spans, ends_are_right: bool, trace: Recording, facts: Facts
) -> Finding | None:
    keeps_threads = ends_are_right and (trace.mode == "legacy" or not facts.may_have("threads-on-one-track"))
    unnamed = set(trace.processes) if trace.mode != "legacy" else set()
    if failure := differing_details("HIP call", traced, stored, threads_too=keeps_threads, unnamed_threads=unnamed):
        return failure
    if not (lacking := traced.thread == UNKNOWN).any() or (stored.thread == UNKNOWN).all():
        return None
    text = f"Expected each HIP call in the trace to have its thread, found {lacking.sum():,} with none"
    lanes = distinct(traced.lane[lacking | np.isin(traced.thread, list(unnamed))])
    if np.isin(lanes, np.append(trace.kernels.lane, trace.copies.lane)).any():
        return failed(Reason.MISMATCH, f"{text}, and calls on a track of GPU work")
    if len(lanes) > max(len(unnamed), 1):
        return failed(Reason.MISMATCH, f"{text}, and the main thread's calls on {counted(len(lanes), 'track')}")
    return facts.excuse(_UNNAMED_THREAD if trace.mode != "legacy" else None, failed(Reason.MISMATCH, text))


def _differing_times(
    rule: AgreeCheck, noun: str, traced: Spans, stored: Spans, ends_are_right: bool = True, *, exact: bool = False
) -> Finding | None:
    both = span_counts(traced), span_counts(stored)
    names = {name: code for code, name in enumerate(n for n in both[0] if both[0][n] == both[1][n])}
    limit = rule.max_call_skew_ns if noun == "HIP call" else rule.max_region_skew_ns
    if exact:
        limit = rule.max_device_skew_ns
    for edge in ["start", "end"] if ends_are_right and not traced.unclosed.any() else ["start"]:
        (codes, first), (_, second) = (_by_name(side, names, edge, exact) for side in (traced, stored))
        apart = np.abs(first - second)
        if len(apart) and (apart.max() > limit or (len(apart) > 10 and np.mean(apart > rule.max_call_skew_ns) > 0.5)):
            at = int(apart.argmax())
            seen = f"{edge}s {traced.at(first[at])} in the trace and {traced.at(second[at])} in the database"
            return failed(Reason.MISMATCH, f"the {noun} {list(names)[codes[at]]} {seen}, {seconds(apart[at])} apart")
        if not apart.any():  # both files took the starts from one reading, so the ends too
            limit = rule.max_device_skew_ns
    return None


def _differing_lengths(rule: AgreeCheck, noun: str, traced: Spans, stored: Spans) -> Finding | None:
    """One region's times may be far apart in a legacy run, but not those of most regions of a name."""
    in_database = _lengths(stored)
    for name, own in _lengths(traced[~traced.unclosed]).items():
        if len(other := in_database.get(name, own[:0])) != len(own):
            continue
        # A thread that loses its core between the two readings makes the trace's longer, and may do so often.
        longer = np.mean(own - other > _TRACE_IS_OUTERMOST * rule.max_length_skew_ns + own / 10)
        shorter = np.mean(other - own > rule.max_length_skew_ns + own / 10)
        if longer > _MOST_INTERRUPTED or shorter > 0.5:
            seen = f"{duration(np.median(own))} in the trace and {duration(np.median(other))} in the database"
            return failed(Reason.MISMATCH, f"the median length of the {counted(len(own), noun)} {name} is {seen}")
    return None


def _ends_unknown_to(trace: Recording, noun: str, stored: Spans) -> Finding | None:
    """Regions that share a track may swap their ends, but each end is still there."""
    if trace.spans.unclosed.any() or not (unknown := ~np.isin(stored.end, trace.spans.end)).any():
        return None
    row = int(unknown.argmax())
    count = f"{unknown.sum():,} of the database's {counted(len(stored), noun)} end when nothing ends in the trace"
    return failed(Reason.MISMATCH, f"{count}; the first is {stored.label(row)}, {stored.at(stored.end[row])}")


def _lengths(spans: Spans) -> dict[str, Ints]:
    """By name, in the order of their starts."""
    order = np.argsort(narrowed(spans.name), kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(spans.name[order])) + 1)
    return {spans.label(rows[0]): spans.duration[rows] for rows in groups if len(rows) >= _FEWEST_FOR_A_MEDIAN}


def _by_name(spans: Spans, names: dict[str, int], edge: str, on_device: bool) -> tuple[Narrow, Ints]:
    """The starts or ends, by name and then by time. Overlapping kernels of one track swap ends, so those go by time."""
    codes = gathered(
        narrowed(np.array([names.get(without_descriptor_suffix(name), -1) for name in spans.strings], int)), spans.name
    )
    times = (spans.start if edge == "start" else spans.end)[codes >= 0]
    codes = codes[codes >= 0]
    order = np.argsort(times, kind="stable")  # quick, since they are nearly in order
    if not (on_device and edge == "end"):
        order = order[np.argsort(codes[order], kind="stable")]
    return codes[order], times[order]
