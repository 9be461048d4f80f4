"""Applies the table of known defects to what one check found."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache

from msgspec.structs import replace

from harness.checks.check import Check
from harness.checks.defects.case import Case
from harness.checks.defects.table import MATCHES, Match
from harness.checks.violation import Outcome, worded
from harness.profiler.recording import Recording
from harness.result import Finding, Findings
from harness.run.facts import Facts


def explained(outcomes: Iterable[Outcome], check: Check, recording: Recording | None, facts: Facts) -> Findings:
    """Words the violations, and names the defects. A defect that explains several violations is reported once."""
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


@cache
def _breaking(invariant: str | None) -> list[Match]:
    return [match for match in MATCHES if any(fnmatchcase(invariant or "", one) for one in match.invariants.split())]


def _with_cause(case: Case) -> Finding:
    finding = case.finding
    for match in _breaking(finding.invariant):
        if not finding.defect and match.explains(case):
            finding = _tagged(finding, match, case)
    return finding


def _split_by_cause(case: Case) -> Findings:
    violation, rest = case.violation, case.violation.wrong
    for match in _breaking(violation.invariant):
        if rest.any() and (rows := rest & match.explains(case)).any():
            yield _tagged(worded(replace(violation, wrong=rows)), match, case)
            rest = rest & ~rows
    if rest.any():
        yield worded(replace(violation, wrong=rest))


def _tagged(failure: Finding, match: Match, case: Case) -> Finding:
    return (case.facts.blame if match.fails(case) else case.facts.excuse)(match.defect, failure)
