"""Invariants for threads and processes, such as that each record lies within the lifetime of its process."""

import numpy as np

from harness.checks.invariants.table import OF_SOURCE, OF_TABLE, Context, Violations, in_table
from harness.checks.stack_rate import THREAD_SET_UP_SECONDS, is_cut_short
from harness.checks.timeline import SLACK, before_the_process, outside, process_lifetime
from harness.checks.violation import Outcomes, Violation
from harness.model.domains import BY_NAME, domain_of
from harness.model.schema import ON_THE_HOST
from harness.model.source import Source
from harness.model.table import Table
from harness.profiler.columns import NONE, blocks, depths, distinct, last_before, tally
from harness.profiler.details import UNKNOWN, Ints
from harness.profiler.names import is_compiler_call, is_host_category
from harness.profiler.spans import Spans
from harness.profiler.stacks import SLOWEST_TICK_HZ, frames
from harness.result import Reason, failed
from harness.run.sampling import sampling_of
from harness.text import counted

MIN_EXPECTED_STACKS = 10
_THREAD_SLACK = SLACK // 10


def _is_sampled(table: Table) -> bool:
    return table.domain.name.endswith("-samples")


@OF_TABLE.add("linked", "record-has-thread", Reason.MISSING, "Expected each record to name its thread")
def _record_has_thread(table: Table, context: Context) -> Violations:
    if table.conventions.lists_agents and "thread" in table.conventions.promises and table.domain.table in ON_THE_HOST:
        yield in_table(table, np.concatenate([table.spans[block].thread <= 0 for block in blocks(len(table))]))


@OF_SOURCE.add(
    "in-time", "within-the-process", Reason.OUT_OF_RANGE, "Expected each record to lie within its process's lifetime"
)
def _within_the_process(source: Source, context: Context) -> Violations:
    """Finds records whose times lie outside the process's lifetime.

    The lifetime is an estimate, so a few such records may give only a warning. They can come from static constructors,
    or from GPU work that was still queued at exit.
    """
    life, is_complete = process_lifetime(source.recording, context.facts)
    if not life:
        return
    calls = source.recording.hip_calls
    starts_up = len(calls) and calls[:1].start[0] < life[0]

    def violation(table: Table) -> Violation:
        spans, wrong = table.spans, np.zeros(len(table), bool)
        may_end_at_exit = table.domain.table == "region" and table.domain.name != "marker" and not _is_sampled(table)
        for block in blocks(len(spans)):
            part = spans[block]
            end = part.start if may_end_at_exit else part.end
            first = end if _is_sampled(table) else part.start  # a stack sample is taken at its span's end
            wrong[block] = (first < life[0] - SLACK) | ((end > life[1] + SLACK) & ~part.unclosed)
        if wrong.any():
            wrong &= ~before_the_process(spans, context.facts) & ~spans.having("name", is_compiler_call)
        is_sure = (is_complete and table.domain.table in ON_THE_HOST) or (_is_sampled(table) and not starts_up)
        caveat = (
            None
            if is_sure or wrong.mean() > 0.5
            else "these events may really have happened while the program was starting up or exiting"
        )

        def detail(row: int) -> str:
            start, end = int(spans.start[row]), int(spans.end[row])
            return f"The first lies {outside(start if start < life[0] else end, life)} the process's lifetime"

        return in_table(table, wrong, detail=detail, caveat=caveat)

    yield from map(violation, source.tables.values())


@OF_SOURCE.add(
    "in-time", "within-the-thread", Reason.OUT_OF_RANGE, "Expected each record to start while its thread ran"
)
def _within_the_thread(source: Source, context: Context) -> Violations:
    """Finds records before their thread's pthread_create or after its pthread_join.

    Those calls do not identify the thread, so the n-th thread to start is matched with the n-th pthread_create.
    """
    recording, calls = source.recording, source.table(BY_NAME["pthread"]).spans
    created, joined = (calls[calls.having("name", name.__eq__)] for name in ("pthread_create", "pthread_join"))
    if not len(created) or len(recording.processes) != 1 or source.coverage != "exact" or source.threads_merged:
        return
    spans = recording.spans
    own = spans.having("category", lambda category: domain_of(category).name in source.tables)
    own &= spans.having("category", lambda category: domain_of(category).table in ON_THE_HOST)
    spans = spans[own & ~before_the_process(spans, context.facts)]
    edges = spans[_first_and_last_rows(spans)]
    edges = edges[~np.isin(edges.thread, [UNKNOWN, *recording.processes])]
    if len(distinct(threads := edges.thread)) != len(created):
        return
    firsts = np.sort(np.unique(threads, return_index=True)[1])
    lasts = np.sort(len(edges) - 1 - np.unique(threads[::-1], return_index=True)[1])
    wrong = np.zeros(len(edges), bool)
    wrong[firsts] = edges.start[firsts] < created.start - _THREAD_SLACK
    if len(joined) == len(created) and not joined.unclosed.any():
        wrong[lasts] |= edges.start[lasts] > np.sort(joined.end) + _THREAD_SLACK
    yield Violation(edges, "record", wrong, detail=lambda row: f"The first is on thread {threads[row]}")


def _first_and_last_rows(spans: Spans) -> Ints:
    """Returns the rows of the first and the last span on each track."""
    firsts, lasts = np.full((2, int(spans.lane.max(initial=0)) + 1), [[len(spans)], [-1]])
    for block in blocks(len(spans)):
        np.minimum.at(firsts, spans[block].lane, np.arange(block.start, block.stop))
        np.maximum.at(lasts, spans[block].lane, np.arange(block.start, block.stop))
    return np.union1d(firsts[lasts >= 0], lasts[lasts >= 0])


@OF_TABLE.add(
    "ordered",
    "well-nested",
    Reason.OUT_OF_RANGE,
    "Expected a thread's calls and stack frames to nest without partial overlap",
)
def _well_nested(table: Table, context: Context) -> Violations:
    """Finds spans that partly overlap on one thread. Perfetto traces are skipped, because their slices always nest."""
    if (_is_sampled(table) or table.domain.table == "api_call") and not table.conventions.has_flows:
        wrong = np.zeros(len(table), bool)
        for block in blocks(len(table)):
            if (part := table.spans[block]).depth.min() < part.depth.max():
                end = part.end
                levels = part.lane.astype(np.int64) << 32 | depths(part.start, end, part.lane)
                around = last_before(levels - 1, np.arange(len(part)), levels, np.ones(len(part), bool))
                wrong[block] = (around != NONE) & (part.start < end[around]) & (end[around] < end)
        yield in_table(table, wrong)


@OF_SOURCE.add("linked", "thread-has-stacks", Reason.MISSING, "Expected each busy thread to have call stacks")
def _thread_has_stacks(source: Source, context: Context) -> Outcomes:
    """Finds threads that should have sampled call stacks but have none.

    The profiler's log gives each sampled thread's CPU time, which shows how many threads should have stacks.
    """
    if "timer-samples" not in source.tables or is_cut_short(sampling := sampling_of(context.facts.run), context.facts):
        return
    pids = source.recording.processes
    if rates := sampling.stack_hertz(pids):
        sampling_time = MIN_EXPECTED_STACKS / min(*rates.values(), SLOWEST_TICK_HZ)
        least = sampling_time + sampling.cpu_delay_seconds + THREAD_SET_UP_SECONDS
        busy = sum(seconds > least for _, seconds in sampling.cpu_time(pids).seconds)
        if (found := np.count_nonzero(tally(frames(source.recording.spans).lane))) < busy:
            text = (
                f"Expected call stacks on {counted(busy, 'thread')} with over {least:.1f} s of CPU time in the log, "
                f"found them on {found}"
            )
            yield failed(Reason.MISSING, text)


@OF_TABLE.add(
    "agree",
    "threads-keep-their-tracks",
    Reason.MISMATCH,
    "Expected each region to be on its thread's track if the trace has a track for that thread",
)
def _threads_keep_their_tracks(table: Table, context: Context) -> Violations:
    """Finds regions that the trace puts on a track with no thread id, although their thread has a track of its own.

    The database shows which thread ran each region. The `agree` check misses this fault, because it does not compare
    threads if no region of a domain has one.
    """
    trace, database = context.source.recording, context.facts.reference
    if not (database is not trace and trace.mode != "legacy" and table.domain.table == "region"):
        return
    stored = context.facts.source(database).table(table.domain).spans
    stored = stored[stored.having("category", is_host_category) & ~np.isin(stored.thread, list(database.processes))]
    if len(stored) and (table.column("thread") == UNKNOWN).all():
        yield in_table(table, np.isin(table.spans.start, stored.start[np.isin(stored.thread, trace.spans.thread)]))


@OF_SOURCE.add(
    "as-configured",
    "kernel-as-probed",
    Reason.MISMATCH,
    "Expected the file to name the same Linux kernel release as run.json",
)
def _kernel_as_probed(source: Source, context: Context) -> Outcomes:
    record, describe = context.facts.run.record, source.recording.descriptions.get("host")
    if record and describe and source.recording.host == record.host and (probed := record.versions.get("kernel")):
        for release in {host.get("release") for host in describe().values()} - {probed}:
            yield failed(Reason.MISMATCH, f"Expected the Linux kernel {probed}, as in run.json, found {release!r:.80}")
