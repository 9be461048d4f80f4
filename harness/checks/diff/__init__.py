"""Compares two sources table by table, to find events that one lacks and fields whose values differ."""

from collections.abc import Collection, Iterator

import numpy as np
from msgspec.structs import replace

from harness.checks.diff.fields import differing_fields, uncompared_fields
from harness.checks.diff.pairing import pair, shared_names
from harness.checks.diff.times import EXACT, Tolerances, differing_times
from harness.checks.violation import Violation
from harness.model.domains import UNLISTED, Domain
from harness.model.source import Source, Totals
from harness.model.table import Table
from harness.profiler.details import UNKNOWN, Mask, Narrow
from harness.result import Finding, Reason, failed
from harness.text import counted, listed


def diff(first: Source, second: Source, tables: Collection[str], tolerances: Tolerances = EXACT) -> Iterator[Violation]:
    """Yields the differences between two sources in the schema tables that `tables` names."""
    for one, other in _comparable(first, second, tables):
        rows, other_rows = pair(one, other)
        yield from _unpaired(one, rows, other, second)
        yield from _unpaired(other, other_rows, one, first)
        if len(rows):
            one, other = _in_order(one, rows), _in_order(other, other_rows)
            yield from differing_times(one, other, tolerances)
            yield from differing_fields(one, other)


def differing_totals(totals: Totals) -> Finding | None:
    """Compares event counts by name with a ledger that gives only totals. Returns a failure if they differ."""
    noun, expected, found, at_least = totals
    missing, extra = expected - found, () if at_least else filter(None, found - expected)
    if not (wrong := [*(missing if missing.total() > found[""] else ()), *extra]):
        return None
    details = listed((f"{name}: expected {expected[name]:,}, found {found[name]:,}" for name in wrong), 3)
    wanted = "at least " * at_least + counted(expected.total(), noun)
    text = f"Expected {wanted} as in the ledger, found {found.total():,} ({details})"
    return failed(Reason.MISMATCH, text, f"{noun.lower().replace(' ', '-')}-total")


def not_compared(first: Source, second: Source, tables: Collection[str]) -> list[str]:
    """Lists what could not be compared between two sources, so that a passing check can mention it.

    The list has the domains and fields that only one source records, and the fields that the harness does not know.
    """
    left_out: list[str] = []
    for one, other in _both_sides(first, second, tables):
        if len(one) and len(other):
            left_out += uncompared_fields(one, other)
        else:
            left_out.append(f"{one.domain.noun} records, which only the {(one if len(one) else other).source} has")
    return list(dict.fromkeys(left_out))


def _comparable(first: Source, second: Source, tables: Collection[str]) -> Iterator[tuple[Table, Table]]:
    for sides in _both_sides(first, second, tables):
        if all(len(side) or side.domain.name not in side.conventions.omits for side in sides):
            yield sides


def _both_sides(first: Source, second: Source, tables: Collection[str]) -> Iterator[tuple[Table, Table]]:
    domains = dict.fromkeys(table.domain for source in (first, second) for table in source.tables.values())
    for domain in domains:
        if domain.table in tables:
            sides = _table(first, domain, second), _table(second, domain, first)
            if any(map(len, sides)):
                yield sides


def _table(source: Source, domain: Domain, other: Source) -> Table:
    """Returns the source's table of events for a domain, such as its MPI calls.

    A source may not record which domain an event belongs to. The event then gets the domain of the events with the same
    name in `other`.
    """
    unlisted = source.table(UNLISTED)
    if not len(unlisted) or (domain != UNLISTED and domain.name in source.tables):
        return source.table(domain)
    elsewhere = [table for name, table in other.tables.items() if name not in source.tables]
    names = {name for table in elsewhere if domain in (UNLISTED, table.domain) for name in table.spans.count_by("name")}
    named = unlisted.spans.having("name", names.__contains__)
    return replace(unlisted[~named if domain == UNLISTED else named], domain=domain)


def _in_order(table: Table, rows: Narrow) -> Table:
    """Returns the given rows of the table, without a copy if they are all of its rows in their original order."""
    return table if len(rows) == len(table) and (rows[1:] > rows[:-1]).all() else table[rows]


def _unpaired(table: Table, paired: Narrow, other: Table, other_source: Source) -> Iterator[Violation]:
    if not len(table):
        return
    absent = np.ones(len(table), bool)
    absent[paired] = False
    if absent.any():
        absent &= ~_may_be_absent(table, other, other_source)
    is_unknown_domain = not (len(other) or table.domain.categories or table.domain.name == "mark")
    yield Violation(
        table.spans,
        table.domain.noun,
        absent,
        caveat="the profiler may not store this category in both files" if is_unknown_domain else None,
        invariant=f"{table.domain.name}-in-{other.source.lower().replace(' ', '-')}",
        reason=Reason.MISMATCH,
        expectation=f"Expected each {table.domain.noun} in the {table.source} to be in the {other.source} too",
        tables=(table, other),
    )


def _may_be_absent(table: Table, other: Table, other_source: Source) -> Mask:
    """Marks the rows that the other source may validly lack.

    An unclosed region is reported by another check. Marks and frees of a null pointer are written only to some files.
    """
    spans = table.spans
    optional = spans.unclosed.copy()
    if table.domain.table == "region" and table.domain.name != "mark" and not table.conventions.shares_timestamps:
        optional |= spans.duration == 0
    if table.domain.table == "allocation":
        optional |= table.column("agent") == UNKNOWN if "agent" in table.conventions.promises else False
    if other_source.coverage == "exact":
        return optional
    if other_source.coverage != "window" or not len(other):
        return np.ones(len(table), bool)
    names, other_names = shared_names(table, other)
    limits = np.iinfo(np.int64)
    size = max(names.max(), other_names.max()) + 1
    first, last = np.full(size, limits.max), np.full(size, limits.min)
    np.minimum.at(first, other_names, other.spans.start)
    np.maximum.at(last, other_names, other.spans.start)
    return np.asarray(optional | (spans.start < first[names]) | (spans.start > last[names]))
