"""MPI's bytes and causal speed-ups, each against the figure that the workload knows."""

import math

from harness.checks.truths.regions import spans_named
from harness.checks.truths.resources import UNITS
from harness.profiler.experiments import Experiments, predictions
from harness.profiler.recording import Recording
from harness.result import Findings, Reason, failed, or_pass, passed, warned
from harness.run.ledger import Ledger
from harness.text import listed

_MPI_TRACKS = {"MPI_Send": "MPI Comm Send", "MPI_Recv": "MPI Comm Recv"}


def mpi_bytes(ledger: Ledger, recording: Recording) -> Findings:
    """By the counters of a profiler that was built with MPI, and by the calls' arguments, which may be text."""
    failures, found = [], []
    for call, track in _MPI_TRACKS.items():
        due = sum(region.bytes for thread in ledger.threads for region in thread.regions if region.name == call)
        totals = [
            one.values.max(initial=0) * UNITS.get(one.stated_unit, 1) for one in recording.series if track in one.name
        ]
        counts = [own.get("arg1-int") for own in spans_named(recording, [call]).arguments()]
        if any(count is not None for count in counts):
            totals.append(sum(int(str(count)) for count in counts if str(count).isdecimal()))
        if not totals and recording.mode == "legacy":
            message = f"no {call} has its size; a later version may name it otherwise"
            failures.append(warned(Reason.MISSING, message, "calls-sized"))
        for total in totals:
            found.append(f"{due:,} in {call}")
            if not math.isclose(total, due, rel_tol=1e-6):
                message = f"{call} moved {total:,.0f} bytes, for {due:,} in the ledger"
                failures.append(failed(Reason.MISMATCH, message, "bytes-match"))
    yield from or_pass(failures, f"the ledger's bytes: {listed(dict.fromkeys(found))}" if found else None)


def speedups(ledger: Ledger, report: Experiments, deviations: float) -> Findings:
    """A function's share is of the wall-clock time, so that it is right on a busy machine too."""
    everything = predictions(report.experiments)
    judged = [one for one in everything if one.virtual_speedup and one.experiment in ledger.cpu_ns]
    if not judged:
        message = f"no experiment on {listed(ledger.cpu_ns)} has one at 0% to be compared with"
        yield failed(Reason.MISSING, message, "experiment-present")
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
        if abs(one.speedup - due) > allowed or one.speedup < due / 10:  # no noise excuses no effect at all
            yield failed(Reason.MISMATCH, told, "speedup")
        elif allowed > due / 2:
            message = f"{told}, which is too wide to tell"
            yield warned(Reason.MISMATCH, message, "speedup-precise", hint="run it on a quiet machine")
        else:
            yield passed(told)
