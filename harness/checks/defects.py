"""Matches what the checks found with the profiler's known defects. No check knows of any."""

from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from harness.checks import program_end
from harness.checks.stream_ids import fit_the_faulty_numbering
from harness.checks.threads import outermost
from harness.checks.timeline import before_the_process, is_timed_by_the_cache, with_early_start
from harness.checks.violation import Outcome, Violation, worded
from harness.checks.window import left_open
from harness.model.source import Source, thread_count
from harness.model.table import Table
from harness.profiler.columns import look_up
from harness.profiler.details import UNKNOWN, Mask
from harness.profiler.names import is_host_category
from harness.profiler.recording import Recording
from harness.result import Finding, Findings
from harness.run.facts import Facts


class Case(NamedTuple):
    violation: Violation
    recording: Recording
    """The file that was checked, or the last of those that were compared."""
    facts: Facts

    def side(self, source: str) -> tuple[Table, Source] | None:
        """One side of a comparison."""
        sources = {one.name: one for one in self.facts.sources}
        return next(((table, sources[source]) for table in self.violation.tables if table.source == source), None)


def _threads_on_one_track(case: Case) -> Mask | bool:
    """Each call is then on the finishing thread. Regions that overlap swap their ends, but each end is still there."""
    trace, database = case.side("trace"), case.side("database")
    if not (trace and database) or trace[1].recording.mode == "legacy":
        return False
    table, source = trace
    if case.violation.invariant.endswith("-thread-equal"):
        return thread_count(source.recording) == 1 and table.column("thread") != UNKNOWN
    on_the_host = table.domain.table in ("api_call", "region")
    spans = source.recording.spans
    return on_the_host and source.threads_merged and (bool(spans.unclosed.any()) or np.isin(database[0].end, spans.end))


def _main_thread_unnamed(case: Case) -> Mask | bool:
    trace, database = case.side("trace"), case.side("database")
    if not (trace and database) or trace[1].recording.mode == "legacy":
        return False
    is_main = np.isin(database[0].column("thread"), list(trace[1].recording.processes))
    return np.asarray(is_main & (trace[0].column("thread") == UNKNOWN))


def _ended_thread_named(case: Case) -> Mask | bool:
    """The database names a thread on which, by a legacy trace, nothing happens from then on."""
    trace, database = case.side("trace"), case.side("database")
    if not (trace and database) or trace[1].recording.mode == "cached":
        return False
    spans = trace[1].recording.spans
    threads, last_rows = np.unique(spans.thread[::-1], return_index=True)
    last_start = look_up(threads, spans.start[::-1][last_rows], database[0].column("thread"))
    is_known = (database[0].column("thread") != UNKNOWN) & (trace[0].column("thread") != UNKNOWN)
    return np.asarray(is_known & (last_start < trace[0].spans.start) & (trace[0].domain.table == "region"))


def _recursion_stored_once(case: Case) -> Mask | bool:
    """The database has at least one region for each outermost one of a name that is nested in itself."""
    trace, database = case.side("trace"), case.side("database")
    if not (trace and database) or trace[0].domain.table != "region" or trace[1].threads_merged:
        return False
    traced, stored = (source.table(trace[0].domain).spans for _, source in (trace, database))
    traced_counts, stored_counts = traced.count_by("name"), stored.count_by("name")

    def is_recursive(name: str) -> bool:
        own = traced[traced.having("name", name.__eq__)]
        return outermost(own) <= stored_counts.get(name, 0) < traced_counts.get(name, 0)

    return case.violation.spans.having("name", is_recursive)


def _database_lacks_regions(case: Case) -> Mask | bool:
    return not len(case.violation.tables[1]) and case.violation.spans.having("category", is_host_category)


def _start_corrupted(case: Case) -> Mask | bool:
    if not case.violation.tables:
        return case.recording.mode != "legacy" and case.violation.spans.having("category", is_timed_by_the_cache)
    if not (database := case.side("database")):
        return False
    spans = database[1].recording.spans
    early = spans[before_the_process(spans, case.facts) & spans.having("category", is_timed_by_the_cache)]
    return database[0].spans.having("name", early.count_by("name").__contains__)


def _copy_agents_equal(case: Case) -> bool:
    copies = (side[1].recording if (side := case.side("database")) else case.recording).copies
    is_database = bool(side) or case.recording.conventions.lists_agents
    return is_database and bool(
        ((ends := copies.column("source")) == copies.column("destination")).all() and (ends != UNKNOWN).all()
    )


def _ends_in_turn(case: Case) -> Mask | bool:
    work = case.violation.work
    return work is not None and work.end >= work.end[work.kernel_ahead()]


def _stream_ids_shared(case: Case) -> bool:
    work, judged = case.violation.work, case.violation.among
    return work is not None and judged is not None and fit_the_faulty_numbering(work, judged, case.facts)


class Match(NamedTuple):
    defect: str
    invariants: str
    """The patterns of those that it breaks."""
    explains: Callable[[Case], Mask | bool] = lambda case: True
    """Which of the rows show the defect's own pattern. The others remain a failure."""


MATCHES = (
    Match("region-start-corrupted", "starts-with-process *-start-equal *-length-equal", _start_corrupted),
    Match("main-thread-unnamed", "*-thread-equal", _main_thread_unnamed),
    Match("threads-on-one-track", "*-thread-equal *-end-equal", _threads_on_one_track),
    Match("ended-thread-named", "*-thread-equal", _ended_thread_named),
    Match("database-lacks-regions", "*-in-database", _database_lacks_regions),
    Match("recursion-stored-once", "*-in-database *-end-equal *-length-equal", _recursion_stored_once),
    Match(
        "program-region-left-open", "span-ends", lambda case: program_end.is_only_open_span(case.recording, case.facts)
    ),
    Match("regions-left-open", "span-ends", lambda case: left_open(case.recording, case.facts)),
    Match(
        "copy-agents-equal", "copy-agents-* peer-copy-between-* copy-*-agent-equal copy-gpu-equal", _copy_agents_equal
    ),
    Match("peer-copies-mislabelled", "peer-copy-labelled"),
    Match("emulator-starts-early", "stream-in-order", _ends_in_turn),
    Match("stream-ids-shared", "stream-id-unique", _stream_ids_shared),
)


def explained(outcomes: Iterable[Outcome], recording: Recording | None, facts: Facts) -> Findings:
    """Words one check's violations. A defect that explains several of them is reported once."""
    reported = set()
    for outcome in outcomes:
        if isinstance(outcome, Finding):
            yield outcome
            continue
        for finding in _split_by_cause(Case(outcome, recording or facts.recordings[-1], facts)):
            if finding.defect is None or finding.defect not in reported:
                reported.add(finding.defect)
                yield finding


def _split_by_cause(case: Case) -> Findings:
    violation, rest = case.violation, case.violation.wrong
    for match in MATCHES:
        is_broken = rest.any() and any(fnmatchcase(violation.invariant, one) for one in match.invariants.split())
        if is_broken and (rows := rest & match.explains(case)).any():
            failure, rest = worded(replace(violation, wrong=rows)), rest & ~rows
            yield (
                with_early_start(failure, case.facts)
                if match is MATCHES[0]
                else case.facts.excuse(match.defect, failure)
            )
    if rest.any():
        yield worded(replace(violation, wrong=rest))
