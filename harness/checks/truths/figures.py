"""Compares the causal profiler's predicted speed-ups with each function's share of the run time in the ledger."""

import math

from harness.profiler.experiments import Experiments, predictions
from harness.result import Findings, Reason, failed, passed, warned
from harness.run.ledger import Ledger
from harness.text import listed

MIN_CORE_SHARE = 0.75


def speedups(ledger: Ledger, report: Experiments, deviations: float) -> Findings:
    """Compares each predicted speed-up with the one that the ledger implies. A function's share is taken of the
    wall-clock time, so that it is right on a busy machine too.
    """
    everything = predictions(report.experiments)
    judged = [one for one in everything if one.virtual_speedup and one.experiment in ledger.cpu_ns]
    if not judged:
        message = f"no experiment on {listed(ledger.cpu_ns)} has one at 0% to be compared with"
        yield failed(Reason.MISSING, message, "experiment-present")
    core_share = sum(ledger.cpu_ns.values()) / max(ledger.ended - ledger.started, 1)
    for one in judged:
        due = one.virtual_speedup * ledger.cpu_ns[one.experiment] / max(ledger.ended - ledger.started, 1)
        both = (
            other
            for other in everything
            if other.experiment == one.experiment and other.virtual_speedup in (0, one.virtual_speedup)
        )
        error = math.sqrt(sum(other.deviation**2 / other.count for other in both))
        allowed = deviations * error + due / 5
        told = f"{one}; {due:.1f}% follows from the ledger, give or take {allowed:.1f}"
        is_wrong = abs(one.speedup - due) > allowed or one.speedup < due / 10
        if is_wrong and core_share < MIN_CORE_SHARE:  # a change of load between experiments looks like an effect
            message = f"{told}, but the workload had a core for only {core_share:.0%} of its time"
            yield warned(Reason.MISMATCH, message, "speedup-precise", hint="run it on a quiet machine")
        elif is_wrong:
            yield failed(Reason.MISMATCH, told, "speedup")
        elif allowed > due / 2:
            message = f"{told}, which is too wide to tell"
            yield warned(Reason.MISMATCH, message, "speedup-precise", hint="run it on a quiet machine")
        else:
            yield passed(told)
