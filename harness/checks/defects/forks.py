"""Recognises the known defect in which rocprofv3's files for a forked child repeat the parent's records and ids."""

from collections import Counter
from pathlib import Path

import numpy as np

from harness.checks.cpu_ledgers.regions import check_no_extra_regions, clock_offset, spans_named, with_marks
from harness.checks.defects.case import Case
from harness.checks.defects.expected_calls import are_recorded, calls_in
from harness.profiler.details import Mask
from harness.run.discovery import number_in
from harness.run.ledger import Ledger
from harness.run.totals import names_in


def has_parents_process_id(case: Case) -> bool:
    """True if a child's files have no process id other than the child's and the parent's."""
    if not (family := _parent_and_child(case)):
        return False
    return all(one.processes.keys() <= {ledger.pid for ledger in family} for one in case.facts.recordings)


def has_parents_thread_id(case: Case) -> Mask | bool:
    """Marks the events whose two thread ids differ only because one is the parent process's and one is the child's.

    The two ids come from two files, or from a slice's track and its annotation.
    """
    if not (family := _parent_and_child(case)):
        return False
    violation = case.violation
    threads = [table.column("thread") for table in violation.tables]
    threads = threads or [violation.spans.column("noted_thread"), violation.spans.thread]
    return np.asarray(np.isin(threads, [ledger.pid for ledger in family]).all(axis=0))


def has_parents_regions(case: Case) -> bool:
    """True if a forked child's file is correct, except that it repeats the parent's regions from before the fork."""
    if not (family := _parent_and_child(case)):
        return False
    (parent, child), recording = family, with_marks(case.recording)
    threads = [*parent.threads, *child.threads]
    spans, offset = spans_named(recording, names_in(threads)), clock_offset(threads, recording)
    is_own = spans.start - offset >= child.started
    before_the_fork = Counter(call.name for call in calls_in(parent, case.facts) if call.start[0] < child.started)
    return (
        not any(check_no_extra_regions(threads, recording))
        and Counter(spans[~is_own].count_by("name")) <= before_the_fork
        and are_recorded(calls_in(child, case.facts), spans[is_own], offset)
    )


def is_copy_of_parents_file(case: Case) -> bool:
    """True if a file duplicates another because it belongs to a forked child that ran no timed region of its own."""
    pid = number_in(Path(case.finding.artifact or ""))
    children = (ledger for ledger in case.facts.run.ledgers if ledger.parent and ledger.pid == pid)
    return any(not any(one.inner_ns for thread in child.threads for one in thread.regions) for child in children)


def _parent_and_child(case: Case) -> tuple[Ledger, Ledger] | None:
    """Returns the ledgers of a parent and its forked child, if the child's files contain the parent's thread id.

    Otherwise returns None.
    """
    ledgers = {ledger.pid: ledger for ledger in case.facts.run.ledgers}
    for recording in case.facts.recordings:
        child = ledgers.get(number_in(recording.path) or 0)
        parent = ledgers.get(child.parent or 0) if child else None
        if child and parent and parent.pid in np.append(recording.spans.thread, recording.marks.thread):
            return parent, child
    return None
