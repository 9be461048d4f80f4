"""Recognises the known defects that a program's region names, signals, locks or child processes provoke."""

from pathlib import Path

import numpy as np

from harness.checks.defects.case import Case
from harness.profiler.settings import is_on
from harness.run.discovery import number_in
from harness.run.log_patterns import first_match
from harness.run.totals import names_in


def has_an_empty_name(case: Case) -> bool:
    """True if the ledger lists a region with an empty name."""
    return any("" in names_in(ledger.threads) for ledger in case.facts.run.ledgers)


def is_of_user_regions_in_a_trace(case: Case) -> bool:
    trace = case.recording
    return trace.format == "perfetto" and bool(trace.spans.having("category", "user".__eq__).any())


def have_each_others_ends(case: Case) -> bool:
    """True if the regions that differ have the same set of end times in the trace and the database."""
    trace, database = case.side("trace"), case.side("database")
    if not (trace and database):
        return False
    wrong = case.violation.wrong
    return np.array_equal(np.sort(trace[0].end[wrong]), np.sort(database[0].end[wrong]))


def waits_for_the_cache_lock(case: Case) -> bool:
    """True if locks were traced, and the backtrace at the time limit is inside the trace cache's `store`."""
    in_store = first_match([r"^\[PID=\d+\].*trace_cache.*buffer_storage.*store"], case.facts.run.log or [])
    return is_on(case.facts.setting("TRACE_THREAD_LOCKS")) and in_store is not None


def hangs_after_its_own_signal(case: Case) -> bool:
    """True if the program was meant to end by a signal, and rocprofv3 passed that signal to another handler.

    The signal with which the harness stops any hung program leaves the same line, so that line alone proves nothing.
    """
    run = case.facts.run
    has_finished = bool(run.ledgers and case.facts.expected_exit)
    return has_finished and first_match(["executing chained sigaction"], run.log or []) is not None


def exits_on_a_closed_sample_file(case: Case) -> bool:
    """True if the log line that explains the exit status is the profiler's complaint about its file of samples."""
    return "temporary file for offloading buffer is in an invalid state" in (case.finding.subject or "")


def is_of_a_forked_child(case: Case) -> bool:
    """True if the files are named after a child process, and have records with the thread id of its parent."""
    parents = {ledger.pid: ledger.parent for ledger in case.facts.run.ledgers if ledger.parent}
    return any(
        parents.get(number_in(one.path) or 0) in np.append(one.spans.thread, one.marks.thread)
        for one in case.facts.recordings
    )


def repeats_its_parent(case: Case) -> bool:
    """True if the file whose events are those of another file belongs to a child process."""
    children = {ledger.pid for ledger in case.facts.run.ledgers if ledger.parent}
    return number_in(Path(case.finding.artifact or "")) in children
