"""The registry of invariants. An invariant is a named condition that every valid recording meets."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from msgspec.structs import replace

from harness.checks.violation import Outcome, Outcomes, Violation
from harness.model.source import Source
from harness.model.table import Table
from harness.model.work import Work
from harness.profiler.details import Mask
from harness.profiler.spans import Spans
from harness.result import Finding, Reason
from harness.run.facts import Facts

Subject = TypeVar("Subject")
Violations = Iterator[Violation]


class Context(NamedTuple):
    source: Source
    facts: Facts
    limits: Mapping[str, Any]
    """The check's thresholds, by their keys in a rule file."""


class Invariant(NamedTuple):
    aspect: str
    """The value of the rule key `health`, `cause` or `agree` that selects this invariant."""
    name: str
    reason: Reason
    expectation: str
    """The condition, as a clause that begins a failure's message, such as "Expected each span to end"."""
    select: Callable[[Any, Context], Iterable[Outcome]]
    also: Mapping[str, str]
    """Further invariants that the same function checks. It maps each name to its "Expected ..." clause."""


class Invariants(Generic[Subject]):
    """The invariants that examine one type of subject: a source, a table, or a process's GPU work."""

    def __init__(self) -> None:
        self.rows: list[Invariant] = []

    def add(
        self, aspect: str, name: str, reason: Reason, expectation: str, also: Mapping[str, str] | None = None
    ) -> Callable[[Callable[[Subject, Context], Iterable[Outcome]]], None]:
        return lambda select: self.rows.append(Invariant(aspect, name, reason, expectation, select, also or {}))

    def check(self, aspect: str, subject: Subject, context: Context) -> Outcomes:
        for row in (row for row in self.rows if row.aspect == aspect):
            for found in row.select(subject, context):
                if isinstance(found, Finding):
                    yield replace(found, invariant=found.invariant or row.name)
                else:
                    expectation = found.expectation or row.also.get(found.invariant, row.expectation)
                    yield replace(
                        found, invariant=found.invariant or row.name, reason=row.reason, expectation=expectation
                    )


OF_SOURCE = Invariants[Source]()
OF_TABLE = Invariants[Table]()
OF_WORK = Invariants[Work]()
"""The invariants that examine one process's HIP calls, kernels and copies."""


def examined(count: int, noun: str) -> Violation:
    """Returns an empty violation, which reports that `count` items were checked and that none was wrong.

    The message of a passing check can then say how many items it examined.
    """
    return Violation(Spans.none(), noun, np.zeros(count, bool))


def in_table(table: Table, wrong: Mask, among: Mask | None = None, **more: Any) -> Violation:
    return Violation(table.spans, table.domain.noun, wrong if among is None else wrong & among, among, **more)


def in_work(work: Work, wrong: Mask, among: Mask | None = None, noun: str = "GPU operation", **more: Any) -> Violation:
    """Builds a violation about a process's kernels and copies.

    `wrong` marks the ones that break the invariant, and `among` marks the ones that were checked.
    """
    return Violation(work.spans, noun, wrong if among is None else wrong & among, among, work=work, **more)


def in_calls(work: Work, wrong: Mask, among: Mask | None = None, noun: str = "HIP call", **more: Any) -> Violation:
    return Violation(work.hip_calls, noun, wrong if among is None else wrong & among, among, work=work, **more)
