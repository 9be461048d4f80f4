"""The `rate` check: the profiler samples as often as its settings say."""

from typing import Literal

from harness.checks.check import RecordingCheck
from harness.checks.poll_rate import check_poll_rate
from harness.checks.stack_rate import check_stack_rate
from harness.profiler.recording import Recording
from harness.result import Findings
from harness.run.facts import Facts


class RateCheck(RecordingCheck, frozen=True, kw_only=True):
    """Compares the rate of GPU and CPU samples, or of call stack samples, with the profiler's settings."""

    key = "rate"

    rate: Literal["polls", "stacks"]
    """Which rate to check: `polls` for the samples of GPU and CPU metrics, or `stacks` for sampled call stacks."""
    max_poll_ms: float = 3
    """For `polls`: the allowance, in milliseconds, for the time that the profiler needs to read the metrics. The pause
    between polls may be 10% longer than the sampling period, plus this allowance. With 3 at 100 Hz, the limit is 11 + 3
    = 14 ms.
    """

    def of_recording(self, recording: Recording, facts: Facts) -> Findings:
        if self.rate == "polls":
            return check_poll_rate(recording, facts, self.max_poll_ms * 1e6)
        return check_stack_rate(recording, facts)
