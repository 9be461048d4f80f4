"""Invariants for all HIP calls, whether or not they start a kernel or a copy."""

import re
from collections.abc import Iterator

import numpy as np

from harness.checks.invariants.table import (
    OF_WORK,
    Context,
    Violations,
    in_calls,
)
from harness.model.work import Work
from harness.profiler.columns import (
    blocks,
    gathered,
    neighbours,
    repeats,
)
from harness.profiler.details import UNKNOWN, Ints
from harness.profiler.spans import Spans
from harness.result import Reason

NEARLY_EQUAL_NS = 2_000
_HAS_PARAMETERS = re.compile(r"hip(.*(Launch|Malloc|Free|Mem|Stream|Event|Graph|Module).*|[GS]etDevice.*)")


@OF_WORK.add("calls", "call-has-arguments", Reason.MISSING, "Expected each HIP call to have all its arguments")
def _call_has_arguments(work: Work, context: Context) -> Violations:
    """Finds calls that lack arguments. Only records in the categories that end in `_EXT` carry arguments."""
    calls = work.hip_calls
    recorded = calls.having("category", lambda category: category.endswith("_EXT"))
    if "arguments" in work.conventions.promises and recorded.any():
        table = calls.details.argument_table()
        counts = np.bincount(table.set, minlength=table.set_count)[table.set_of_span[calls.id]]
        most = np.zeros(len(calls.strings), np.int64)
        np.maximum.at(most, calls.name, counts)
        least = np.maximum(most[calls.name], calls.having("name", _HAS_PARAMETERS.fullmatch))
        yield in_calls(
            work,
            counts < least,
            recorded,
            detail=lambda row: f"The first has {counts[row]} arguments instead of at least {least[row]}",
        )


@OF_WORK.add("unique", "argument-once", Reason.DUPLICATE, "Expected no HIP call to have two arguments of the same name")
def _argument_once(work: Work, context: Context) -> Violations:
    if work.conventions.lists_agents and len(calls := work.hip_calls):
        table = calls.details.argument_table()
        codes: dict[str, int] = {}
        names = np.array([codes.setdefault(name, len(codes)) for name, _ in table.pairs], np.int64)
        has_repeat = np.zeros(table.set_count, bool)
        has_repeat[table.set[repeats(table.set.astype(np.int64) << 32 | names[table.pair])]] = True
        yield in_calls(work, has_repeat[table.set_of_span[calls.id]])


@OF_WORK.add("possible-work", "call-takes-time", Reason.OUT_OF_RANGE, "Expected each HIP call to last longer than 0 ns")
def _call_takes_time(work: Work, context: Context) -> Violations:
    yield in_calls(work, (work.hip_calls.duration == 0) & ~work.hip_calls.unclosed)


@OF_WORK.add(
    "possible-work", "argument-has-value", Reason.MISSING, "Expected no HIP call to have an argument stored as SQL NULL"
)
def _argument_has_value(work: Work, context: Context) -> Violations:
    """Finds arguments that are NULL in the database.

    The profiler stores every argument as text, even a null pointer.
    """
    if work.conventions.lists_agents and len(calls := work.hip_calls):
        table = calls.details.argument_table()
        yield in_calls(work, table.summed([value is None for _, value in table.pairs], calls.id) > 0)


@OF_WORK.add(
    "unique",
    "one-call-at-a-time",
    Reason.DUPLICATE,
    "Expected no HIP call to start inside a call of the same function on its thread",
)
def _one_call_at_a_time(work: Work, context: Context) -> Violations:
    calls, duplicates = work.hip_calls, np.zeros(len(work.hip_calls), bool)
    for earlier_rows, later_rows in _neighbours_by_block(calls) if _occur_at_several_depths(calls) else ():
        earlier, later = calls[earlier_rows], calls[later_rows]
        inside = (later.start < earlier.end) & (later.start != earlier.start)
        if work.traced_calls.threads_merged and inside.any():
            # Two threads may enter one function at the same time, and get their ids in either order.
            ids = work.ids_of(later)
            inside &= (
                (later.start - earlier.start <= NEARLY_EQUAL_NS) & (ids == work.ids_of(earlier)) & (ids != UNKNOWN)
            )
        duplicates[later_rows[inside]] = True
    yield in_calls(work, duplicates)


def _occur_at_several_depths(spans: Spans) -> bool:
    """True if the spans of some name occur at more than one nesting depth."""
    if not len(depths := spans.depth) or depths.min() == depths.max():
        return False
    names, by_name = spans.name, np.zeros(len(spans.strings), np.int32)
    by_name[names] = depths
    return bool((gathered(by_name, names) != depths).any())


def _neighbours_by_block(spans: Spans) -> Iterator[tuple[Ints, Ints]]:
    unpaired = np.empty(0, np.int64)
    for block in blocks(len(spans)):
        rows = np.concatenate([unpaired, np.arange(block.start, block.stop)])
        earlier, later = neighbours(spans[rows].lane, spans[rows].name)
        yield rows[earlier], rows[later]
        unpaired = np.delete(rows, earlier)
