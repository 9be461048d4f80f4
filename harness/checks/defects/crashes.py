"""Recognises profiler crashes that a known defect explains.

The harness needs to know of such a crash before it decides which files to check.
"""

from harness.checks.defects.matching import breaking, with_defect
from harness.profiler.known_defects import DEFECTS
from harness.result import Finding, Reason
from harness.run.facts import Facts
from harness.run.log_patterns import known_patterns, logged_errors, matches, own_lines
from harness.run.run import Run


def known_crash(facts: Facts) -> Finding | None:
    record = facts.run.record
    if facts.expected_exit or (
        record and not record.ranks and (record.ending.how == "timeout" or record.ending.is_ordinary)
    ):
        return None
    crashes = facts.run.once(_logged_crashes)
    tagged = (with_defect(crash, match.defect, facts) for crash in crashes for match in breaking(crash.invariant))
    return next((crash for crash in tagged if crash.defect), None)


def _logged_crashes(run: Run) -> list[Finding]:
    crashes, log = [known for known in known_patterns() if known.reason == Reason.CRASHED], own_lines(run)
    if not any(matches(crashes, log)):
        return []
    return list(logged_errors((known for known in crashes if breaking(known.invariant)), log))


def aborted_format(facts: Facts) -> str | None:
    """Returns the format that the profiler was writing when a known defect aborted it, or None."""
    crash = known_crash(facts)
    return DEFECTS[crash.defect].aborts_writing if crash and crash.defect else None
