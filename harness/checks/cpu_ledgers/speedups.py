"""Compares the causal profiler's predicted speed-ups with each function's share of the run time in the ledger."""

import math

from harness.profiler.experiments import Experiments, predictions
from harness.result import Findings, Reason, failed, passed, warned
from harness.run.ledger import Ledger
from harness.text import listed

MIN_CORE_SHARE = 0.75


def check_predictions(ledger: Ledger, report: Experiments, deviations: float) -> Findings:
    """Compares each speed-up that the causal profiler predicts with the speed-up that follows from the ledger.

    For example, if a function's CPU time is 40% of the wall-clock time, a virtual speed-up of 50% should gain 20%.
    """
    everything = predictions(report.experiments)
    to_check = [one for one in everything if one.virtual_speedup and one.experiment in ledger.cpu_ns]
    if not to_check:
        message = f"Expected a causal experiment on {listed(ledger.cpu_ns)} with a baseline at 0% speed-up, found none"
        yield failed(Reason.MISSING, message, "experiment-present")
    core_share = sum(ledger.cpu_ns.values()) / max(ledger.ended - ledger.started, 1)
    for one in to_check:
        expected = one.virtual_speedup * ledger.cpu_ns[one.experiment] / max(ledger.ended - ledger.started, 1)
        both = (
            other
            for other in everything
            if other.experiment == one.experiment and other.virtual_speedup in (0, one.virtual_speedup)
        )
        error = math.sqrt(sum(other.deviation**2 / other.count for other in both))
        allowed = deviations * error + expected / 5
        comparison = (
            f"{one}; expected {expected:.1f}% from the ledger's timings, within {allowed:.1f} percentage points"
        )
        is_wrong = abs(one.speedup - expected) > allowed or one.speedup < expected / 10
        if is_wrong and core_share < MIN_CORE_SHARE:  # a change of load between experiments looks like a speed-up
            message = f"{comparison}, but the workload was running on a core for only {core_share:.0%} of its time"
            yield warned(Reason.MISMATCH, message, "speedup-precise", hint="run it on a quiet machine")
        elif is_wrong:
            yield failed(Reason.MISMATCH, comparison, "speedup")
        elif allowed > expected / 2:
            message = f"{comparison}, but that margin is too wide to confirm the prediction"
            yield warned(Reason.MISMATCH, message, "speedup-precise", hint="run it on a quiet machine")
        else:
            yield passed(comparison)
