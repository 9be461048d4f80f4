"""Compares the verdicts of repeated launches of one test, to detect a flaky test."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from harness.result import Reason, Result, Status, Verdict, failed, passed
from harness.text import listed

REPEATS_AGREE = "repeats-agree"


def with_flakiness_check(tries: Sequence[Result], title: str) -> Result:
    """Joins the results of repeated launches, and adds a finding that says whether the test is flaky.

    If no launch passed, the test is failing and not flaky, so no finding is added.
    """
    result = Result.join(tries)
    passes = sum(one.verdict is Verdict.PASS for one in tries)
    if len(tries) == 1 or not passes:
        return result
    finding = passed(f"All {len(tries)} launches passed")
    if passes < len(tries):
        failures = Counter(id for one in tries for id in {c.id for c in one.checks if c.status is Status.FAIL})
        which = listed(f"{id} failed in {count}" for id, count in failures.most_common())
        message = f"The test is flaky: {passes} of {len(tries)} launches passed; {which or 'the others did not run'}"
        finding = failed(Reason.FLAKY, message, "same-verdict")
    return replace(
        result, checks=(*result.checks, replace(finding, id=REPEATS_AGREE, rules=title, run=len(result.runs) - 1))
    )
