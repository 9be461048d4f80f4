"""The profiler samples as often as its settings say."""

from typing import Literal

from harness.checks.check import RecordingCheck
from harness.checks.poll_rate import check_poll_rate
from harness.checks.stack_rate import check_stack_rate
from harness.profiler.recording import Recording
from harness.result import Findings
from harness.run.facts import Facts


class RateCheck(RecordingCheck, frozen=True, kw_only=True):
    """On the rate of the polls of GPUs and CPUs, or of call stacks."""

    key = "rate"

    rate: Literal["polls", "stacks"]
    max_poll_ms: float = 3
    """The time that a poll may take beyond what its timestamps show."""

    def of_recording(self, recording: Recording, facts: Facts) -> Findings:
        if self.rate == "polls":
            return check_poll_rate(recording, facts, self.max_poll_ms * 1e6)
        return check_stack_rate(recording, facts)
