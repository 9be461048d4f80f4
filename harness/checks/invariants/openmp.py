"""Checks that OpenMP regions have unique correlation ids, and that their parent ids match how they nest."""

import re

from harness.checks.invariants.table import OF_TABLE, Context, Violations, in_table
from harness.model.table import Table
from harness.profiler.columns import find, repeats
from harness.profiler.details import UNKNOWN
from harness.result import Reason

_INSTANT_EVENT = re.compile(r"omp_(thread_begin|task_schedule|mutex_\w+)")


@OF_TABLE.add(
    "unique", "openmp-id-unique", Reason.DUPLICATE, "Expected each OpenMP region to have a correlation id of its own"
)
def _openmp_id_unique(table: Table, context: Context) -> Violations:
    if _has_ids(table, context):
        ids = table.column("correlation")
        yield in_table(table, (ids <= 0) | repeats(ids), detail=lambda row: f"The first has the id {ids[row]}")


@OF_TABLE.add(
    "linked", "openmp-parent-encloses", Reason.MISMATCH, "Expected each OpenMP region to lie within its parent"
)
def _openmp_parent_encloses(table: Table, context: Context) -> Violations:
    """Finds OpenMP regions that do not start inside their parent region.

    A parent that was not traced is ignored. So is a parent of zero length, which may be the creation of a task or a
    region that never ended.
    """
    if _has_ids(table, context) and (parents := table.column("parent")).max() > 0:
        spans, ids, threads = table.spans, table.column("correlation"), table.column("thread")
        rows, is_traced = find(ids, parents)
        is_outside = (threads != threads[rows]) | (spans.start < spans.start[rows]) | (spans.start > spans.end[rows])
        has_an_interval = (spans.duration > 0) | spans.having("name", _INSTANT_EVENT.fullmatch)
        wrong = (parents == UNKNOWN) | (parents >= ids) | (is_traced & is_outside & has_an_interval[rows])
        yield in_table(
            table, wrong, detail=lambda row: f"The first has the id {ids[row]} and the parent {parents[row]}"
        )


def _has_ids(table: Table, context: Context) -> bool:
    """True if the table holds OpenMP regions with ids, from a rocprof-sys database of one process.

    A trace is not checked here, because its ids are compared with the database's.
    """
    recording = context.source.recording
    is_stored = recording.tool == "rocprof-sys" and not table.conventions.has_flows and len(recording.processes) == 1
    return table.domain.name == "openmp" and is_stored and bool(table.column("correlation").max() > 0)
