"""Compares each thread's recorded call tree, with its counts and times, with the ledger."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache, partial

import numpy as np
from msgspec.structs import replace

from harness.checks.diff import diff, differing_totals
from harness.checks.timeline import program_region
from harness.checks.violation import Outcomes
from harness.grouping import grouped
from harness.model.domains import is_marked_by_the_program
from harness.model.source import Totals
from harness.profiler.details import UNKNOWN, Ints
from harness.profiler.listed import ListedDetails, listed_spans
from harness.profiler.names import is_sampled
from harness.profiler.recording import Recording
from harness.profiler.reports import Row, calls_by_name, totals_by_name
from harness.profiler.spans import Spans
from harness.result import Findings, Reason, failed
from harness.run.facts import Facts
from harness.run.ledger import Ledger, Region, Thread
from harness.run.ledger_source import ledger_source
from harness.run.program_view import regions_on
from harness.run.totals import Path, Tree, counts_in, innermost_only, names_in, regions_by_name, tree_of
from harness.text import counted, duration, listed

Calls = list[tuple[int, int]]
"""The (start, end) times of all calls that belong to one node of a call tree."""

CLOCK_RESOLUTION_NS = 1_000
_PAUSE_AND_RESUME = ("roctxProfilerPause", "roctxProfilerResume")
"""rocprofv3 records these two calls in the same category as ROCTx ranges, but no ledger lists them."""


def with_marks(recording: Recording) -> Recording:
    """Returns the recording with its ROCTx marks merged into its spans.

    rocprofv3's database stores marks separately from regions, but a ledger lists them together.
    """
    if not len(recording.marks):
        return recording
    parts = recording.spans, recording.marks
    codes = {text: code for code, text in enumerate(dict.fromkeys(text for part in parts for text in part.strings))}
    names, categories = (
        np.concatenate([np.array([codes[text] for text in part.strings], int)[getattr(part, column)] for part in parts])
        for column in ("name", "category")
    )
    start, end, threads = (
        np.concatenate(own) for own in zip(*((p.start, p.end, p.thread) for p in parts), strict=True)
    )
    spans = listed_spans(list(codes), names, categories, start, end, threads, ListedDetails({"thread": threads}))
    return replace(recording, spans=spans, marks=Spans.none())


def spans_named(recording: Recording, names: Collection[str]) -> Spans:
    spans = recording.spans
    return spans[spans.having("name", names.__contains__) & ~spans.having("category", is_sampled)]


def compare_timeline(ledger: Ledger, threads: Sequence[Thread], recording: Recording, facts: Facts) -> Outcomes:
    spans = spans_named(recording, names_in(threads))
    expected_trees = {tid: tree_of(own) for tid, own in grouped(threads, lambda thread: thread.tid).items()}
    counts = Counter(spans.count_by("name"))
    if names := _stored_once(expected_trees.values(), counts) if recording.mode != "legacy" else []:
        totals = counts_in(expected_trees.values())
        counted_calls = listed(f"{name}: expected {totals[name]:,}, found {counts[name]:,}" for name in names)
        message = f"Expected every call of a recursive region, found only the innermost calls ({counted_calls})"
        yield failed(Reason.MISSING, message, "recursion-recorded")
        expected_trees = {tid: innermost_only(tree, names) for tid, tree in expected_trees.items()}
    tids = set(spans.thread.tolist())
    main = _unnamed_main_thread(expected_trees, spans, recording)
    if main is not None:
        message = f"Expected the main thread's regions on thread {main}, found them on a track with no thread id"
        yield failed(Reason.MISMATCH, message, "main-thread-named")
    elif (
        recording.format == "perfetto"
        and recording.mode != "legacy"
        and len(tids) == 1
        and tids != expected_trees.keys()
    ):
        message = f"Expected regions on {counted(len(expected_trees), 'thread')}, found all on thread {min(tids)}"
        yield failed(Reason.MISMATCH, message, "threads-apart")
        yield from _compare_start_times(expected_trees.values(), spans)
        return
    stated = spans.thread if main is None else np.where(spans.thread == UNKNOWN, main, spans.thread)
    owners = _true_threads(expected_trees, stated, spans.start) if recording.mode != "legacy" else stated
    if (moved := owners != stated).any():
        wanted = f"Expected the regions of {counted(len(set(owners[moved])), 'thread')} on the thread that ran them"
        message = f"{wanted}, found them on thread {stated[moved][0]}, which had already ended"
        yield failed(Reason.MISMATCH, message, "thread-still-runs")
    recorded = _recorded_trees(spans, owners, names)
    offset, outlasting = clock_offset(threads, recording), cache(partial(_outlasting, ledger, facts))
    faults = [
        (reason, invariant, f"Thread {tid}: {text}")
        for tid in {**expected_trees, **recorded}
        for reason, invariant, text in _faults(expected_trees.get(tid, {}), recorded.get(tid, {}), offset, outlasting)
    ]
    for (reason, invariant), own in grouped(faults, lambda fault: fault[:2]).items():
        text = own[0][2] + (f"; and {counted(len(own) - 1, 'similar difference')}" if own[1:] else "")
        yield failed(reason, text, invariant, subject=reason)
    if not faults and not offset:
        kept = ~spans.having("name", names.__contains__)
        found_rows = regions_on(facts.source(recording), spans[kept], owners[kept])
        if rows := ledger_source(facts.run, ledger, "region", found_rows, names_in(threads) - set(names)):
            yield from diff(rows, found_rows, ["region"])


def compare_profile(threads: Sequence[Thread], tree: list[Row]) -> Findings:
    """Compares a profile's call trees with the ledger's.

    A profile has its own thread numbers, so threads are matched by the shape of their call trees.
    """
    recorded = _profiled_trees(tree, names_in(threads))
    in_ledger = grouped((tree_of([thread]) for thread in threads if thread.regions), _shape)
    in_profile = grouped(recorded, _shape)
    for shape in {**in_ledger, **in_profile}:
        expected, found = in_ledger.get(shape, []), in_profile.get(shape, [])
        if len(expected) != len(found):
            calls = listed((f"{counted(count, 'call')} of {_described(path)}" for path, count in shape), 4)
            message = f"Expected {counted(len(expected), 'thread')} with {calls}, found {len(found):,} in the profile"
            yield failed(Reason.MISMATCH, message, "call-tree")
            yield from _compare_totals_by_name(threads, tree)
            return
        for path, _ in shape:
            totals = [int(one[path].total or 0) for one in found]
            lengths = [length for one in found for length in one[path].extremes or ()]
            if text := _duration_mismatch(path, [one[path] for one in expected], totals, lengths):
                yield failed(Reason.OUT_OF_RANGE, text, "region-times")
                return


def _compare_totals_by_name(threads: Sequence[Thread], tree: list[Row]) -> Findings:
    """Compares each region's total time, wherever it is nested, so that wrong nesting does not hide wrong times."""
    counts, totals = calls_by_name(tree), totals_by_name(tree)
    for name, region in regions_by_name(threads).items():
        if counts[name] == region.count and (text := _duration_mismatch((name,), [region], [totals[name]], [])):
            yield failed(Reason.OUT_OF_RANGE, text, "region-times")
            return


def _described(path: Path) -> str:
    return " inside ".join(reversed(path))


def _shape(tree: Mapping[Path, Region | Row]) -> tuple[tuple[Path, int], ...]:
    return tuple(sorted((path, calls.count) for path, calls in tree.items()))


def _unnamed_main_thread(expected_trees: Mapping[int, Tree], spans: Spans, recording: Recording) -> int | None:
    """Returns the main thread's id if a cached trace put that thread's regions on a track with no thread id.

    That is assumed if the main thread has no regions, and exactly one track lacks a thread id. Otherwise the result is
    None.
    """
    if recording.format != "perfetto" or recording.mode == "legacy":
        return None
    if len(np.unique(spans.lane[spans.thread == UNKNOWN])) != 1:
        return None
    return next((pid for pid in recording.processes if expected_trees.get(pid) and pid not in spans.thread), None)


def _true_threads(expected_trees: Mapping[int, Tree], stated: Ints, starts: Ints) -> Ints:
    """Returns the id of the thread that really ran each span, correcting the recorded ids in `stated`.

    The profiler sometimes attributes a new thread's spans to a thread that has already ended. The correct thread is
    then one that the ledger shows running at that time, and that has no recorded spans.
    """
    tids = stated.copy()
    lifetimes = {
        tid: (min(one.first_start for one in tree.values()), max(one.last_end for one in tree.values()))
        for tid, tree in expected_trees.items()
        if tree
    }
    own = set(tids.tolist())
    for tid, (start, end) in lifetimes.items():
        if tid not in own:
            ended = [other for other in own & lifetimes.keys() if lifetimes[other][1] < start]
            tids[np.isin(stated, ended) & (starts >= start) & (starts <= end)] = tid
    return tids


def _stored_once(trees: Collection[Tree], counts: Counter[str]) -> list[str]:
    """Returns the names of the recursive regions for which the file has only the innermost calls."""
    recursive = sorted({region.name for tree in trees for region in tree.values() if region.name in region.within})
    return [name for name in recursive if counts[name] == counts_in(innermost_only(t, [name]) for t in trees)[name]]


def _recorded_trees(spans: Spans, tids: Ints, leaf_names: Collection[str]) -> dict[int, dict[Path, Calls]]:
    trees: dict[int, dict[Path, Calls]] = defaultdict(lambda: defaultdict(list))
    around: dict[int, list[tuple[int, Path]]] = defaultdict(list)
    columns = (column.tolist() for column in (spans.start, -spans.end, tids, spans.name))
    for start, negative_end, tid, code in sorted(zip(*columns, strict=True)):
        stack = around[tid]
        while stack and stack[-1][0] <= start:
            stack.pop()
        path = (*(stack[-1][1] if stack else ()), spans.strings[code])
        trees[tid][path].append((start, -negative_end))
        if path[-1] not in leaf_names:
            stack.append((-negative_end, path))
    return trees


def _profiled_trees(rows: list[Row], names: Collection[str]) -> list[dict[Path, Row]]:
    trees: dict[str, dict[Path, Row]] = defaultdict(dict)
    above: list[Row] = []
    for row in rows:
        above = [*(outer for outer in above if outer.depth < row.depth), row]
        if row.name in names:
            path = tuple(outer.name for outer in above if outer.name in names and outer.thread == row.thread)
            if earlier := trees[row.thread].get(path):
                row = replace(row, count=row.count + earlier.count, total=(row.total or 0) + (earlier.total or 0))
            trees[row.thread][path] = row
    return list(trees.values())


def clock_offset(threads: Sequence[Thread], recording: Recording) -> int:
    """Returns the offset of the profiler's clock from the ledger's clock, in nanoseconds.

    The profiler's clock stops while the machine is suspended, and the ledger's does not. The offset is 0 unless the
    profiler's clock is more than a second behind.
    """
    spans, differences = spans_named(recording, names_in(threads)), []
    for name, own in grouped((region for thread in threads for region in thread.regions), lambda one: one.name).items():
        if len(starts := spans.start[spans.having("name", name.__eq__)]):
            differences.append(int(starts[0]) - min(region.first_start for region in own))
    return min(differences) if differences and np.median(differences) < -(10**9) else 0


def check_no_extra_regions(threads: Sequence[Thread], recording: Recording) -> Findings:
    spans = recording.spans
    is_marked = spans.having("category", is_marked_by_the_program)
    marked = spans[is_marked & ~spans.having("name", _PAUSE_AND_RESUME.__contains__)]
    if names := sorted(marked.count_by("name").keys() - names_in(threads)):
        message = f"Expected only regions that the ledger lists, found {listed(names)} too"
        yield failed(Reason.MISMATCH, message, "region-in-ledger")


def check_program_region(ledger: Ledger, recording: Recording) -> Findings:
    """Checks that the region which the profiler puts around the whole program covers the workload's run."""
    offset = clock_offset(ledger.threads, recording)
    if not (program := program_region(recording)):
        yield failed(Reason.MISSING, "Expected a region around the whole program, found none", "program-region")
    elif (
        beyond := max(program[0] - offset - ledger.started, ledger.ended + offset - program[1])
    ) > CLOCK_RESOLUTION_NS:
        found = f"but the run extends {duration(beyond)} beyond that region"
        message = f"Expected the region around the whole program to cover the workload's run, {found}"
        yield failed(Reason.OUT_OF_RANGE, message, "program-region")


def _outlasting(ledger: Ledger, facts: Facts) -> set[str]:
    """Returns the names of the regions that began inside another region and ended after it, according to the ledger."""
    events = facts.run.events(ledger, "region")
    order = np.lexsort((events["start"], events["thread"]))
    columns = events["thread"], events["start"], events.field("inner_start"), events.field("inner_end")
    thread, start, entered, left = (column[order] for column in columns)
    began_inside = (thread[:-1] == thread[1:]) & (entered[:-1] <= start[1:]) & (start[1:] < left[:-1])
    return set(events.names()[order[1:][began_inside & (left[:-1] < left[1:])]].tolist())


def _faults(
    tree: Tree, recorded: Mapping[Path, Calls], offset: int, outlasting: Callable[[], set[str]]
) -> Iterable[tuple[Reason, str, str]]:
    """Yields the reason, invariant and message of each difference between a thread's expected and recorded calls."""
    for path in {**tree, **recorded}:
        name, region, calls = _described(path), tree.get(path), recorded.get(path, [])
        if not region or region.count != len(calls):
            expected = region.count if region else 0
            reason = Reason.MISSING if len(calls) < expected else Reason.MISMATCH
            yield reason, "call-tree", f"Expected {counted(expected, 'call')} of {name}, found {len(calls):,}"
            continue
        starts, ends = np.array(calls).T - offset
        lengths = ends - starts
        if text := _duration_mismatch(path, [region], [lengths.sum()], [lengths.max(), lengths.min()]):
            is_cut_short = lengths.sum() < region.inner_ns and region.name in outlasting()
            yield Reason.OUT_OF_RANGE, "overlap-times" if is_cut_short else "region-times", text
        elif (beyond := max(region.first_start - starts.min(), ends.max() - region.last_end)) > CLOCK_RESOLUTION_NS:
            yield (
                Reason.OUT_OF_RANGE,
                "region-times",
                f"Expected {name} within the ledger's start and end times, found it {duration(beyond)} outside",
            )


def _duration_mismatch(path: Path, regions: list[Region], totals: list[int], lengths: list[float]) -> str | None:
    """Returns a message if a region's recorded durations are shorter or longer than the ledger allows.

    Returns None if they fit. `regions` (from the ledger) and `totals` (from the file) have one entry per thread. Both
    are sorted by duration to pair them up. `lengths` holds the durations of single calls.
    """
    inners, outers = sorted(one.inner_ns for one in regions), sorted(one.outer_ns for one in regions)
    shortest, longest = min(one.shortest_ns for one in regions), max(one.longest_ns for one in regions)
    sums = (("all calls", regions[0].count, *times) for times in zip(inners, sorted(totals), outers, strict=True))
    for which, count, least, found, most in (*sums, *(("each call", 1, shortest, one, longest) for one in lengths)):
        if not least - count * CLOCK_RESOLUTION_NS <= found <= most + count * CLOCK_RESOLUTION_NS:
            allowed = f"{duration(least)} to {duration(most)} according to the ledger"
            return f"Expected {which} of {_described(path)} to take {allowed}, found {duration(found)}"
    return None


def _compare_start_times(trees: Collection[Tree], spans: Spans) -> Findings:
    """Compares only the counts and start times of regions with the ledger.

    When several threads share one track, the end times of their regions get mixed up, but the names and start times
    stay correct.
    """
    if failure := differing_totals(totals := Totals("region", counts_in(trees), Counter(spans.count_by("name")))):
        yield replace(failure, reason=Reason.MISSING) if totals.expected - totals.found else failure
        return
    for name, own in grouped((one for tree in trees for one in tree.values()), lambda region: region.name).items():
        interval = max(region.last_end for region in own) - min(region.first_start for region in own)
        if (beyond := int(np.ptp(spans.start[spans.having("name", name.__eq__)])) - interval) > CLOCK_RESOLUTION_NS:
            expected = f"Expected the calls of {name} to start within {duration(interval)} of each other"
            message = f"{expected}, as in the ledger, but their starts span {duration(interval + beyond)}"
            yield failed(Reason.OUT_OF_RANGE, message, "region-times")
            return
