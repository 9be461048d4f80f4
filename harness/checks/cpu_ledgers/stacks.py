"""Compares each sampled call stack with the stack that the ledger gives for that thread at that time."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from harness.checks.cpu_ledgers import SAMPLED_COMPONENT, frame_details
from harness.checks.cpu_ledgers.regions import clock_offset
from harness.grouping import grouped
from harness.profiler.details import UNKNOWN
from harness.profiler.recording import Recording
from harness.profiler.reports import Profile, Row
from harness.profiler.stacks import SLOWEST_TICK_HZ, frames
from harness.result import Findings, Reason, failed, or_pass
from harness.run.facts import Facts
from harness.run.ledger import Ledger
from harness.run.sampling import sampling_of
from harness.run.totals import Path
from harness.text import counted, duration

MIN_PERIODS_TO_EXPECT_A_SAMPLE = 10
"""A call stack must have a sample if a thread spent this many sampling periods of CPU time in it."""


class _StackInterval(NamedTuple):
    """An interval in which one thread had one stack."""

    thread: int
    start: int
    end: int
    cpu_ns: int
    stack: Path


class _Sample(NamedTuple):
    thread: int
    time: int
    stack: Path
    """The part of the sampled stack that lies in the workload's own functions, outermost first. It may be empty."""


def check_stacks(ledger: Ledger, recording: Recording, facts: Facts) -> Findings:
    """Compares the recorded call stacks with the ledger's. Yields nothing if the ledger lists no stacks."""
    if not (intervals := _stack_intervals(ledger, facts)):
        return
    if contradiction := _contradiction(ledger, intervals):
        yield failed(Reason.MISMATCH, f"Expected the ledger's call stacks {contradiction}", "ledger-stacks-valid")
        return
    functions = {name for interval in intervals for name in interval.stack}
    hertz = min([SLOWEST_TICK_HZ, *sampling_of(facts.run).stack_hertz([ledger.pid]).values()])
    if isinstance(recording.report, Profile):
        found = set(_profiled(recording.report.trees[SAMPLED_COMPONENT][0], functions))
        failures = list(_check_profile(intervals, found, hertz))
        success = f"all {counted(len(found), 'call path')} in the profile match the ledger's call stacks"
    else:
        samples = list(_samples(ledger, recording, functions))
        failures = [*_check_timeline(intervals, samples, hertz), *frame_details.contradictions(recording, facts)]
        count, threads = sum(bool(one.stack) for one in samples), len({interval.thread for interval in intervals})
        success = f"all {counted(count, 'call stack')} of {counted(threads, 'thread')} match the ledger at their times"
    yield from or_pass(failures, success)


def _stack_intervals(ledger: Ledger, facts: Facts) -> list[_StackInterval]:
    events = facts.run.events(ledger, "stack")
    columns = (*events.first_columns("thread", "start", "end"), events.field("cpu_ns"))
    stacks = (tuple(table.name.split(";")) for table in events.tables for _ in range(table.rows))
    return sorted(map(_StackInterval._make, zip(*(column.tolist() for column in columns), stacks, strict=True)))


def _contradiction(ledger: Ledger, intervals: list[_StackInterval]) -> str | None:
    """Returns how the ledger's stacks contradict the rest of the ledger, or None if they are consistent."""
    threads, spent = {thread.tid for thread in ledger.threads}, Counter[str]()
    for interval in intervals:
        spent[interval.stack[-1]] += interval.cpu_ns
        if interval.end < interval.start or (threads and interval.thread not in threads):
            where = f"from {interval.start} to {interval.end} ns on thread {interval.thread}"
            return f"to end after they start and to be on a thread that the ledger lists, found one {where}"
    is_complete = not any(table.left_out for table in ledger.events or ())
    if is_complete and ledger.cpu_ns and dict(spent) != ledger.cpu_ns:
        return f"to add up to the CPU times in its `cpu_ns` field, {ledger.cpu_ns}, found {dict(spent)}"
    return None


def _known_part(stack: Sequence[str], functions: Collection[str]) -> Path:
    """Returns the part of a call stack from its first to its last frame in `functions`.

    This drops the frames of the C library and the profiler. An unknown frame in between is kept, so that it is
    reported.
    """
    known = [depth for depth, name in enumerate(stack) if name in functions]
    return tuple(stack[known[0] : known[-1] + 1]) if known else ()


def _samples(ledger: Ledger, recording: Recording, functions: Collection[str]) -> Iterator[_Sample]:
    """Groups the recorded stack frames into samples.

    The frames of one sample have the same end time, and are written from the outermost to the innermost.
    """
    spans = frames(recording.spans)
    spans = spans[np.argsort(spans.id)]
    # A cached trace has the thread only in the name of the track.
    named = [int(own[1]) if (own := re.search(r"\(S\) (\d{1,10})$", track)) else UNKNOWN for track in recording.tracks]
    threads = np.where(spans.thread == UNKNOWN, np.array(named)[spans.lane] if named else UNKNOWN, spans.thread)
    times = spans.end - clock_offset(ledger.threads, recording)
    stacks: dict[tuple[int, int], list[str]] = defaultdict(list)
    for thread, time, name in zip(threads.tolist(), times.tolist(), spans.name.tolist(), strict=True):
        stacks[thread, time].append(spans.strings[name])
    return (_Sample(*when, _known_part(stack, functions)) for when, stack in sorted(stacks.items()))


def _check_timeline(intervals: list[_StackInterval], samples: list[_Sample], hertz: float) -> Findings:
    by_thread, hits, wrong = grouped(intervals, lambda interval: interval.thread), set(), []
    for sample in samples:
        own = by_thread.get(sample.thread, [])
        if interval := next((interval for interval in own if interval.start < sample.time < interval.end), None):
            hits.add((interval.thread, interval.stack))
            if sample.stack != interval.stack:
                wrong.append((sample, _formatted(interval.stack)))
        elif sample.stack and not any(_is_prefix(sample.stack, interval.stack) for interval in own):
            wrong.append((sample, "a stack that the ledger has for that thread"))
    if wrong:
        sample, expected = wrong[0]
        seconds = (sample.time - min(interval.start for interval in intervals)) / 1e9
        where = f"On thread {sample.thread}, {seconds:.3f} s into the run"
        message = f"{len(wrong):,} of {counted(len(samples), 'call stack')} are wrong. {where}"
        yield failed(
            Reason.MISMATCH, f"{message}, expected {expected}, found {_formatted(sample.stack)}", "stack-at-time"
        )
    yield from _unsampled(intervals, hits, hertz)


def _profiled(tree: Sequence[Row], functions: Collection[str]) -> Iterator[tuple[str, Path]]:
    """Yields the thread and the call path of each profile row that is a sampled function of the workload."""
    above: list[Row] = []
    for row in tree:
        above = [*(outer for outer in above if outer.depth < row.depth), row]
        if row.name in functions and row.count:
            yield row.thread, _known_part([outer.name for outer in above if outer.thread == row.thread], functions)


def _check_profile(intervals: list[_StackInterval], found: set[tuple[str, Path]], hertz: float) -> Findings:
    """Compares a profile's call paths with the ledger's stacks.

    A profile has its own thread numbers, so each of its threads is compared with the ledger thread that matches best.
    """
    by_thread, hits = grouped(intervals, lambda interval: interval.thread), set()
    for label, places in grouped(sorted(found), lambda place: place[0]).items():
        unexpected = {
            thread: [path for _, path in places if not any(_is_prefix(path, interval.stack) for interval in own)]
            for thread, own in by_thread.items()
        }
        thread = min(unexpected, key=lambda thread: len(unexpected[thread]))
        hits |= {(thread, path) for _, path in places}
        if unexpected[thread]:
            message = f"Expected thread {label} of the profile to have only call stacks of one thread in the ledger"
            yield failed(Reason.MISMATCH, f"{message}, found {_formatted(unexpected[thread][0])}", "stack-in-ledger")
    yield from _unsampled(intervals, hits, hertz)


def _unsampled(intervals: Iterable[_StackInterval], hits: Collection[tuple[int, Path]], hertz: float) -> Findings:
    spent: Counter[tuple[int, Path]] = Counter()
    for interval in intervals:
        spent[interval.thread, interval.stack] += interval.cpu_ns
    for (thread, stack), cpu_ns in spent.most_common():
        if (thread, stack) not in hits and cpu_ns * hertz >= MIN_PERIODS_TO_EXPECT_A_SAMPLE * 1e9:
            work = f"in which thread {thread} spent {duration(cpu_ns)} of CPU time"
            yield failed(
                Reason.NO_SAMPLES, f"Expected samples of {_formatted(stack)}, {work}, found none", "stack-sampled"
            )
            return


def _is_prefix(part: Path, stack: Path) -> bool:
    return stack[: len(part)] == part


def _formatted(stack: Path) -> str:
    return " > ".join(stack) or "none of the workload's functions"
