"""Recognises the known defects that a program's overlapping regions, signals or locks provoke."""

from harness.checks.defects.case import Case
from harness.checks.defects.expected_calls import Call, closed_newest_first, overlaps_swap_ends
from harness.profiler.settings import is_on
from harness.run.log_patterns import first_match


def user_regions_swap_ends(case: Case) -> bool:
    return case.recording.format == "perfetto" and overlaps_swap_ends(case, "user")


def have_each_others_ends(case: Case) -> bool:
    """True if the trace differs from the database only because overlapping regions have each other's end times.

    That happens because each end event in a trace closes the most recently opened region on its track.
    """
    trace, database = case.side("trace"), case.side("database")
    if not (trace and database):
        return False
    wrong = case.violation.wrong
    threads, starts = trace[0].spans.lane[wrong].tolist(), trace[0].spans.start[wrong].tolist()
    stored = zip(threads, starts, database[0].end[wrong].tolist(), strict=True)
    closed, _ = closed_newest_first(Call("", thread, (start, start), (end, end)) for thread, start, end in stored)
    traced = zip(threads, starts, trace[0].end[wrong].tolist(), strict=True)
    return {(call.thread, call.start[0], call.end[0]) for call in closed} == set(traced)


def waits_for_the_cache_lock(case: Case) -> bool:
    """True if locks were traced, and the backtrace at the time limit is inside the trace cache's `store`."""
    in_store = first_match([r"^\[PID=\d+\].*trace_cache.*buffer_storage.*store"], case.facts.run.log or [])
    return is_on(case.facts.setting("TRACE_THREAD_LOCKS")) and in_store is not None


def hangs_after_its_own_signal(case: Case) -> bool:
    """True if the run hung in rocprofv3's signal handler after the program deliberately ended itself with a signal.

    The handler's log line alone does not prove this, because the harness also sends a signal to stop any hung program.
    """
    run = case.facts.run
    has_finished = bool(run.ledgers and case.facts.expected_exit)
    return has_finished and first_match(["executing chained sigaction"], run.log or []) is not None


def exits_on_a_closed_sample_file(case: Case) -> bool:
    """True if the program failed with the profiler's error that its temporary file of samples is invalid."""
    return "temporary file for offloading buffer is in an invalid state" in (case.finding.subject or "")
