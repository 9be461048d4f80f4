"""An invariant is a named condition that every valid recording meets."""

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
    """The value of `health`, `cause` or `agree` under which it is checked."""
    name: str
    reason: Reason
    expectation: str
    """Continues "Expected ..."."""
    select: Callable[[Any, Context], Iterable[Outcome]]
    also: Mapping[str, str]
    """The names and expectations of further invariants that the same function checks."""


class Invariants(Generic[Subject]):
    """Those that look at one kind of subject."""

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
"""These look at one process's HIP calls, kernels and copies."""


def examined(count: int, noun: str) -> Violation:
    """For an invariant whose subjects are not events, and which reports their faults as findings."""
    return Violation(Spans.none(), noun, np.zeros(count, bool))


def in_table(table: Table, wrong: Mask, among: Mask | None = None, **more: Any) -> Violation:
    return Violation(table.spans, table.domain.noun, wrong if among is None else wrong & among, among, **more)


def in_work(work: Work, wrong: Mask, among: Mask | None = None, noun: str = "GPU operation", **more: Any) -> Violation:
    """The rows are kernels and copies."""
    return Violation(work.spans, noun, wrong if among is None else wrong & among, among, work=work, **more)


def in_calls(work: Work, wrong: Mask, among: Mask | None = None, noun: str = "HIP call", **more: Any) -> Violation:
    return Violation(work.hip_calls, noun, wrong if among is None else wrong & among, among, work=work, **more)
