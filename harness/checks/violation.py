"""A violation is the set of events that break one condition. This module turns violations into findings."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from harness.model.table import Table
from harness.model.work import Work
from harness.profiler.columns import NONE
from harness.profiler.details import UNKNOWN, Mask
from harness.profiler.names import plain_kernel_name
from harness.profiler.spans import Spans
from harness.result import Bar, Finding, Reason, Status, passed
from harness.text import counted, listed

_LONGEST_NAME = 100


class Violation(Struct, frozen=True, eq=False):
    spans: Spans
    noun: str
    wrong: Mask
    """Marks the rows of `spans` that break the condition.

    It may mark no row. The object then only records how many rows were checked, for the message of a passing check.
    """
    among: Mask | None = None
    """Marks the rows that were checked. None means all rows."""
    detail: Callable[[int], str] | None = None
    """Returns a sentence about the example row for the message, such as "The first has 0 bytes"."""
    severity: NDArray[Any] | None = None
    """How badly each row breaks the condition. If given, the message shows the worst row instead of the first."""
    caveat: str | None = None
    """Explains why a healthy run could look the same. If set, the violation is a warning, with this as its hint."""
    invariant: str = ""
    reason: Reason = Reason.MISMATCH
    expectation: str = ""
    """The condition, as a clause that begins the message, such as "Expected each span to end"."""
    work: Work | None = None
    """The process's HIP calls, kernels and copies. They are used to show the events related to an offending row."""
    tables: tuple[Table, ...] = ()
    """The two tables that were compared, if any. `spans` holds the rows of the first."""

    @property
    def examined(self) -> int:
        return len(self.wrong) if self.among is None else int(np.count_nonzero(self.among))


Outcome = Finding | Violation
Outcomes = Iterator[Outcome]


def faults_or_pass(outcomes: Iterable[Outcome], success: str | None = None) -> Outcomes:
    """Yields the failures and warnings among the outcomes, or one passing finding if there are none.

    Yields nothing if no row was checked and there is no `success` message, because the check then does not apply.
    """
    faults: list[Outcome] = []
    examined: dict[str, int] = {}
    unchecked = []
    for one in outcomes:
        if isinstance(one, Finding) or one.wrong.any():
            faults.append(one)
        elif count := one.examined:
            examined[one.noun] = max(examined.get(one.noun, 0), count)
        elif len(one.wrong):
            unchecked.append(one.invariant)
        del one  # frees its columns before the next outcome is computed
    yield from faults
    if not faults and (success or examined):
        text = success or f"Found no fault in {listed(counted(count, noun) for noun, count in examined.items())}"
        yield passed(f"{text}; nothing to check for {listed(unchecked)}" if unchecked and not success else text)


def to_finding(violation: Violation) -> Finding:
    """Returns the finding for a violation: the expectation, the number of offending rows, and one example."""
    spans, wrong, severity = violation.spans, violation.wrong, violation.severity
    row = int(wrong.argmax() if severity is None else np.where(wrong, severity, -1).argmax())
    found = f"{counted(int(wrong.sum()), 'violation')} among {counted(violation.examined, violation.noun)}"
    if len(names := spans[wrong].count_by("name")) > 1:
        commonest = sorted(names, key=names.__getitem__, reverse=True)
        found += f" ({listed((f'{names[name]:,} of {name[:_LONGEST_NAME]}' for name in commonest), 3)})"
    bars = tuple(_timeline(violation.work, spans, row)) if violation.work is not None else ()
    place = listed(map(_described, bars), 5) or f'"{spans.label(row)[:_LONGEST_NAME]}" {spans.at(spans.start[row])}'
    if violation.detail:
        example = f"{violation.detail(row)}: {place}"
    else:
        example = f"The {'first' if severity is None else 'worst'} is {place}"
    gpu = int(spans[row : row + 1].gpu[0])
    return Finding(
        "",
        Status.WARN if violation.caveat else Status.FAIL,
        f"{violation.expectation}, found {found}. {example}",
        violation.reason,
        hint=violation.caveat,
        gpu=None if gpu == UNKNOWN else gpu,
        subject=violation.invariant,
        timeline=bars,
        invariant=violation.invariant,
    )


def _described(bar: Bar) -> str:
    label = f"the wait in {bar.label}" if bar.role == "wait" else bar.label
    return f"{label} from {bar.start / 1e9:.6f} to {bar.end / 1e9:.6f} s"


def _timeline(work: Work, spans: Spans, row: int) -> Iterator[Bar]:
    """Yields the timeline of one row: its HIP call, that call's kernels and copies, and the call that waited."""

    def bar(role: str, spans: Spans, row: int, end: int) -> Bar:
        label, id = spans.label(row), int(spans[row : row + 1].correlation_id[0])
        if role == "work" and work.is_kernel[row]:
            label = f"kernel {plain_kernel_name(label) or label}"
        label = label[:_LONGEST_NAME] + (f" (id {id})" if id > 0 and role != "wait" else "")
        return Bar(role, label, int(spans.start[row]) - work.origin, int(end) - work.origin)

    calls = work.hip_calls
    call = int(work.call[row]) if spans is work.spans else row
    if call != NONE:
        yield bar("call", calls, call, calls.end[call])
    for own in [row] if spans is work.spans else np.flatnonzero(work.call == call)[:3].tolist():
        yield bar("work", work.spans, own, work.end[own])
    if call != NONE and len(work) and (wait := int(work.waited_by[call])) not in (NONE, call):
        yield bar("wait", calls, wait, calls.end[wait])
