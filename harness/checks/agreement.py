"""A process's trace and its database tell the same story: counts first, then names, times and values."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

import numpy as np

from harness.artifacts.names import BY_NAME, category_kind, title
from harness.artifacts.recording import Ints, Recording, Series, Spans
from harness.checks.finding import Findings, counted, failed, faults_or, listed, number, seconds, warned
from harness.checks.scope import Scope
from harness.checks.timeline import main_region
from harness.result import CheckResult, Reason
from harness.ruleset.model import AgreeCheck

SAME_CLOCK_READING_NS = 1_000
"""Kernels and copies have one timestamp, which both files store."""
TYPICAL_SKEW_NS = 2_000_000
"""In legacy mode a region's two times are taken one after the other; 0.56 ms apart was seen."""
WORST_SKEW_NS = 100_000_000
"""The thread may lose its core in between."""

_KNOWN_TO_BE_IN_BOTH = ("user", "host", "timer_sampling", "rocm_marker_api", "python")
_KERNELS_TO_LOOK_AT = 2000
_MEMORY_DIVIDED_TWICE = 1e6


def check_agreement(rule: AgreeCheck, scope: Scope) -> Findings:
    if len(scope.recordings) != 2:
        return
    trace, database = scope.recordings
    if rule.agree == "samples":
        count = sum(len(series.times) for series in database.series if series.metric in BY_NAME)
        yield from faults_or(_samples(trace, database), f"both files have the same {counted(count, 'GPU sample')}")
    elif rule.agree == "regions":
        count = len(database.hip_calls) + len(database.of_kind("region"))
        yield from faults_or(_regions(trace, database), f"both files have the same {counted(count, 'region')}")
    else:
        kind = "kernel" if rule.agree == "kernels" else "copy"
        sides = (trace.kernels, database.kernels) if kind == "kernel" else (trace.copies, database.copies)
        fault = _differing_counts(kind, *map(_counts, sides)) or _differing_times(kind, *sides, exact=True)
        fault = fault or (_differing_gpus(*sides) if kind == "kernel" else None)
        yield from faults_or([fault] if fault else [], f"both files have the same {counted(len(sides[1]), kind)}")


def _plain(name: str) -> str:
    return name.removesuffix(" [clone .kd]").removesuffix(".kd")


def _counts(spans: Spans) -> Counter[str]:
    counts: Counter[str] = Counter()
    for name, count in spans.count_by("name").items():
        counts[_plain(name)] += count
    return counts


def _regions(trace: Recording, database: Recording) -> Findings:
    groups = {"HIP call": (trace.hip_calls, database.hip_calls)}
    sides = trace.of_kind("region"), database.of_kind("region")
    for category in sorted({*sides[0].count_by("category"), *sides[1].count_by("category")} - database.omits):
        traced, stored = (side[side.having("category", category.__eq__)] for side in sides)
        if (len(traced) and len(stored)) or category in _KNOWN_TO_BE_IN_BOTH:
            groups[f"{category} region"] = traced, stored
        else:
            only = (
                f"only the {'trace' if len(traced) else 'database'} has {counted(len(traced) + len(stored), 'region')}"
            )
            yield warned(Reason.MISMATCH, f"{only} of category {category}; its writer may not store them in both")
    # A cached trace puts all threads on one track, and then pairs their ends wrongly.
    ends_are_right = _threads(trace) >= _threads(database)
    for noun, (traced, stored) in groups.items():
        expected, seen = _counts(traced), _counts(stored)
        for name in expected - seen:  # the database keeps one of a region that is nested in itself
            if (
                noun != "HIP call"
                and ends_are_right
                and seen[name] >= _outermost(traced[traced.having("name", name.__eq__)])
            ):
                expected[name] = seen[name]
        if fault := _differing_counts(noun, expected, seen) or _differing_times(noun, traced, stored, ends_are_right):
            yield fault


def _threads(recording: Recording) -> int:
    def on_a_thread(category: str) -> bool:
        return category_kind(category) in ("hip", "region") and "sampling" not in category

    return int(np.count_nonzero(np.bincount(recording.spans.lane[recording.spans.having("category", on_a_thread)])))


def _outermost(spans: Spans) -> int:
    count = 0
    for lane in np.flatnonzero(np.bincount(spans.lane)):
        own = spans[spans.lane == lane]
        after_the_last = own.start[1:] >= np.maximum.accumulate(own.start + own.duration)[:-1]
        count += 1 + int(np.sum(after_the_last | (np.diff(own.start) == 0)))  # a twin is no recursion
    return count


def _differing_counts(noun: str, traced: Counter[str], stored: Counter[str]) -> CheckResult | None:
    lacking = {"database": traced - stored, "trace": stored - traced}
    parts = [
        f"the {side} lacks {listed((f'{count:,} of {name}' for name, count in lack.most_common()), 3)}"
        for side, lack in lacking.items()
        if lack
    ]
    totals = f"the trace has {counted(traced.total(), noun)} and the database {stored.total():,}"
    return failed(Reason.MISMATCH, f"{totals}: {'; '.join(parts)}") if parts else None


def _differing_times(
    noun: str, traced: Spans, stored: Spans, ends_are_right: bool = True, *, exact: bool = False
) -> CheckResult | None:
    both = _counts(traced), _counts(stored)
    names = {name: code for code, name in enumerate(n for n in both[0] if both[0][n] == both[1][n])}
    edges = ["start", "end"] if ends_are_right and not traced.unclosed.any() else ["start"]
    for edge in edges:
        (codes, first), (_, second) = (_by_name(side, names, edge, exact) for side in (traced, stored))
        apart = np.abs(first - second)
        limit = SAME_CLOCK_READING_NS if exact else TYPICAL_SKEW_NS if noun == "HIP call" else WORST_SKEW_NS
        if len(apart) and (apart.max() > limit or (len(apart) > 10 and np.mean(apart > TYPICAL_SKEW_NS) > 0.5)):
            at = int(apart.argmax())
            seen = f"{edge}s at {first[at]} ns in the trace and at {second[at]} ns in the database"
            return failed(Reason.MISMATCH, f"the {noun} {list(names)[codes[at]]} {seen}, {seconds(apart[at])} apart")
    return None


def _differing_gpus(traced: Spans, stored: Spans) -> CheckResult | None:
    """Writers number agents in their own ways, but kernels that share a GPU in one file must in the other."""
    alone = np.flatnonzero((np.diff(traced.start, prepend=-1) != 0) & (np.diff(traced.start, append=-1) != 0))
    some = alone[:: len(alone) // _KERNELS_TO_LOOK_AT + 1]
    pairs = {
        (first.get("node_id", first.get("agent")), second.get("agent"))
        for first, second in zip(traced[some].arguments(), stored[some].arguments(), strict=True)
    }
    gpus = [{pair[side] for pair in pairs} for side in (0, 1)]
    if None in gpus[0] or len(pairs) == len(gpus[0]) == len(gpus[1]):
        return None
    seen = listed(sorted(f"{first} as {second}" for first, second in pairs), 8)
    return failed(Reason.MISMATCH, f"kernels are booked to other GPUs: the database has the trace's agent {seen}")


def _by_name(spans: Spans, names: dict[str, int], edge: str, on_device: bool) -> tuple[Ints, Ints]:
    """The starts or ends, by name and then by time. Overlapping kernels of one track swap ends, so those go by time."""
    codes = np.array([names.get(_plain(name), -1) for name in spans.strings], np.int64)[spans.name]
    times = (spans.start if edge == "start" else spans.start + spans.duration)[codes >= 0]
    codes = codes[codes >= 0]
    order = np.argsort(times) if on_device and edge == "end" else np.lexsort((times, codes))
    return codes[order], times[order]


def _samples(trace: Recording, database: Recording) -> Findings:
    """GPU metrics alone: the two formats give CPU counters other names and units."""
    traced, stored = (
        {(s.gpu, s.metric, s.link): s for s in side.series if s.metric in BY_NAME and len(s.times)}
        for side in (trace, database)
    )
    run = main_region(database.spans)
    faults: dict[int | None, list[CheckResult]] = {}
    for key in {**traced, **stored}:
        gpu, metric, link = key
        name = f"GPU {gpu}: {title(metric)}" + ("" if link is None else f" on link {link}")
        if key in traced and key in stored:
            difference = _differing_samples(traced[key], stored[key], run)
        elif key in traced:
            difference = None if metric in database.omits else "is in the trace, and the database lacks it"
        else:  # a legacy trace has no link tracks for a GPU that supports none; the database holds zeros
            placeholder = not stored[key].readings.any() and not any(k[0] == gpu and k[1][:4] != "gpu." for k in traced)
            difference = None if placeholder and metric[:4] != "gpu." else "is in the database, and the trace lacks it"
        if difference:
            fault = failed(Reason.MISMATCH, f"{name} {difference}", metric=metric, gpu=gpu, link=link)
            faults.setdefault(gpu, []).append(fault)
    for first, *others in faults.values():
        yield replace(first, message=f"{first.message}; {len(others)} more series differ") if others else first


def _differing_samples(traced: Series, stored: Series, run: tuple[int, int] | None) -> str | None:
    if np.array_equal(traced.times, stored.times) and np.array_equal(traced.values, stored.values):
        return None
    _, in_trace, in_database = np.intersect1d(traced.times, stored.times, return_indices=True)
    counts = f"has {counted(len(traced.times), 'sample')} in the trace and {len(stored.times):,} in the database"
    if not len(in_trace):
        return f"{counts}, at other times: the first are {seconds(abs(int(traced.times[0] - stored.times[0])))} apart"
    for series, shared, other in ((stored, in_database, "trace"), (traced, in_trace, "database")):
        alone = np.ones(len(series.times), bool)
        alone[shared] = alone[[0, -1]] = False  # a poll at either end may have reached one file only
        if run and other == "trace":  # a legacy trace keeps only the polls within the main thread's life
            alone &= (series.times >= run[0]) & (series.times <= run[1])
        if alone.any():
            return f"{counts}: the {other} lacks {np.count_nonzero(alone):,}, the first at {series.times[alone][0]} ns"
    first, second = traced.values[in_trace], stored.values[in_database]
    same = np.isclose(first, second, rtol=1e-13, atol=0, equal_nan=True)
    same |= traced.unsupported[in_trace] & stored.unsupported[in_database]
    if traced.metric == "gpu.memory":
        same |= np.isclose(first * _MEMORY_DIVIDED_TWICE, second, rtol=1e-6) | (np.abs(first - second) < 1)
    if same.all():
        return None
    at = int(same.argmin())
    values = f"reads {number(first[at])} in the trace and {number(second[at])} in the database"
    return f"{values} at {traced.times[in_trace][at]} ns ({np.count_nonzero(~same):,} of {len(same):,} samples differ)"
