"""What the differ and the invariants find: the rows that break one condition. One function words them."""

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
    """The offending rows of `spans`. With none, this only says how many were examined."""
    among: Mask | None = None
    """The rows that were examined, if not all were."""
    detail: Callable[[int], str] | None = None
    """Continues "The first ..." with the expected and the found value of a row."""
    severity: NDArray[Any] | None = None
    """If given, the worst row is shown instead of the first."""
    doubt: str | None = None
    """Why a healthy run could look the same, which makes this a warning."""
    invariant: str = ""
    reason: Reason = Reason.MISMATCH
    expectation: str = ""
    """Continues "Expected ..."."""
    work: Work | None = None
    """The process, if the rows are its HIP calls, or its kernels and copies."""
    tables: tuple[Table, ...] = ()
    """The two sides of a comparison. The rows are those of the first."""

    @property
    def examined(self) -> int:
        return len(self.wrong) if self.among is None else int(np.count_nonzero(self.among))


Outcome = Finding | Violation
Outcomes = Iterator[Outcome]


def faults_or_pass(outcomes: Iterable[Outcome], success: str | None = None) -> Outcomes:
    """The faults among these, or else one pass. If no row was examined and there is no `success`, nothing applies."""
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
        del one  # it holds whole columns, which would stay while the next is worked out
    yield from faults
    if not faults and (success or examined):
        text = success or f"no fault in {listed(counted(count, noun) for noun, count in examined.items())}"
        yield passed(f"{text}; nothing to check for {listed(unchecked)}" if unchecked and not success else text)


def worded(violation: Violation) -> Finding:
    spans, wrong, severity = violation.spans, violation.wrong, violation.severity
    row = int(wrong.argmax() if severity is None else np.where(wrong, severity, -1).argmax())
    found = f"{counted(int(wrong.sum()), 'exception')} among {counted(violation.examined, violation.noun)}"
    if len(names := spans[wrong].count_by("name")) > 1:
        commonest = sorted(names, key=names.__getitem__, reverse=True)
        found += f" ({listed((f'{names[name]:,} of {name[:_LONGEST_NAME]}' for name in commonest), 3)})"
    bars = tuple(_timeline(violation.work, spans, row)) if violation.work is not None else ()
    place = listed(map(_described, bars), 5) or f'"{spans.label(row)[:_LONGEST_NAME]}" {spans.at(spans.start[row])}'
    which = "The first" if severity is None else "The worst"
    example = f"{which} {violation.detail(row)}: {place}" if violation.detail else f"{which} is {place}"
    gpu = int(spans[row : row + 1].gpu[0])
    return Finding(
        "",
        Status.WARN if violation.doubt else Status.FAIL,
        f"Expected {violation.expectation}, found {found}. {example}",
        violation.reason,
        hint=violation.doubt,
        gpu=None if gpu == UNKNOWN else gpu,
        subject=violation.invariant,
        timeline=bars,
        invariant=violation.invariant,
    )


def _described(bar: Bar) -> str:
    label = f"the wait in {bar.label}" if bar.role == "wait" else bar.label
    return f"{label} from {bar.start / 1e9:.6f} to {bar.end / 1e9:.6f} s"


def _timeline(work: Work, spans: Spans, row: int) -> Iterator[Bar]:
    """A call, its kernels and copies, and the call that waited for those."""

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
