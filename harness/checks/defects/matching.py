"""Matches the findings and violations of one check with the table of known defects."""

from __future__ import annotations

from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache
from typing import TYPE_CHECKING

from msgspec.structs import replace

from harness.checks.check import Check
from harness.checks.defects.case import Case
from harness.checks.violation import Outcome, to_finding
from harness.profiler.known_defects import DEFECTS
from harness.profiler.recording import Recording
from harness.result import Finding, Findings, Reason, Status
from harness.run.facts import Facts

if TYPE_CHECKING:
    from harness.checks.defects.table import Match


def explained(outcomes: Iterable[Outcome], check: Check, recording: Recording | None, facts: Facts) -> Findings:
    """Converts the outcomes to findings, each tagged with the known defect that explains it, if any.

    A defect that explains several violations is reported once.
    """
    reported = set()
    for outcome in outcomes:
        case = Case(outcome, check, facts, recording)
        if isinstance(outcome, Finding):
            yield _with_cause(case)
            continue
        for finding in _split_by_cause(case):
            if finding.defect is None or finding.defect not in reported:
                reported.add(finding.defect)
                yield finding


def has_known_cause(invariant: str, facts: Facts) -> bool:
    """True if this run's profiler has a defect that breaks the invariant."""
    return any(facts.may_have(match.defect) for match in breaking(invariant))


@cache
def breaking(invariant: str | None) -> list[Match]:
    """Returns the rows of the table whose defects can break this invariant."""
    if not invariant:  # a run with no fault does not need to import the table
        return []
    from harness.checks.defects.table import MATCHES

    return [match for match in MATCHES if any(_fits(invariant, one) for one in match.invariants.split())]


def _fits(name: str, pattern: str) -> bool:
    """True if the name matches the wildcard pattern."""
    # The substring test is quick, and saves `fnmatchcase` from compiling most patterns.
    return all(part in name for part in pattern.split("*")) and fnmatchcase(name, pattern)


def _with_cause(case: Case) -> Finding:
    finding = case.finding
    for match in breaking(finding.invariant):
        if not finding.defect and match.explains(case):
            finding = _tagged(finding, match, case)
    return finding


def _split_by_cause(case: Case) -> Findings:
    violation, rest = case.violation, case.violation.wrong
    # Defects that this profiler version should not have come last. They only add a hint to unexplained rows.
    for match in sorted(breaking(violation.invariant), key=lambda match: not case.facts.may_have(match.defect)):
        if rest.any() and (rows := rest & match.explains(case)).any():
            yield _tagged(to_finding(replace(violation, wrong=rows)), match, case)
            rest = rest & ~rows
    if rest.any():
        yield to_finding(replace(violation, wrong=rest))


def _tagged(failure: Finding, match: Match, case: Case) -> Finding:
    failure = with_defect(failure, match.defect, case.facts)
    only_warns = failure.defect and not match.fails(case)
    return replace(failure, status=Status.WARN, reason=Reason.KNOWN_DEFECT) if only_warns else failure


def with_defect(failure: Finding, defect: str, facts: Facts) -> Finding:
    """Adds the known defect's name, summary and workaround to a failure, if this profiler version has the defect.

    If the defect was fixed before this version, the failure only gets a hint that mentions it.
    """
    known = DEFECTS[defect]
    if facts.may_have(defect):
        text = f"{failure.text}. Known defect {defect}: {known.summary}"
        return replace(failure, text=text, defect=defect, hint=known.workaround)
    if (version := facts.tools.get(known.tool)) and known.ended_before(version):
        hint = f"{known.tool} had a similar defect up to {known.last}, but this is {version}: {known.summary}"
        return replace(failure, hint=failure.hint or hint)
    return failure
