"""Samples, counters, bytes and speed-ups, each against the figure that the workload knows."""

import math
from collections.abc import Mapping

import numpy as np

from harness.checks.truths.regions import spans_named
from harness.profiler.experiments import Experiments, predictions
from harness.profiler.metrics import cpu_counter
from harness.profiler.recording import Recording, Series
from harness.result import Finding, Findings, Reason, failed, or_pass
from harness.run.facts import Facts
from harness.run.ledger import Ledger, Usage
from harness.text import counted, duration, listed, number

FEWEST_SAMPLES = 100
_UNITS = {"MB": 1e6, "megabytes": 1e6, "KB": 1e3, "sec": 1e9}
"""In bytes or nanoseconds. Any other unit is taken for those, or for a count."""
_GRAINS = {"memory": 8e6, "page_faults": 0, "user_time": 1e7}
"""The kernel counts resident pages in batches, and splits CPU time by ticks."""
_MPI_TRACKS = {"MPI_Send": "MPI Comm Send", "MPI_Recv": "MPI Comm Recv"}


def shares(ledger: Ledger, samples: Mapping[str, int], deviations: float) -> Findings:
    """`samples` is how many have each function on their stack."""
    total = sum(samples.get(name, 0) for name in ledger.cpu_ns)
    if total < FEWEST_SAMPLES:
        seen = f"{counted(total, 'sample')} have {listed(ledger.cpu_ns)} on their stack"
        yield failed(Reason.NO_SAMPLES, f"{seen}; expected at least {FEWEST_SAMPLES}")
        return
    failures, found = [], []
    for name, spent in ledger.cpu_ns.items():
        due, share = spent / sum(ledger.cpu_ns.values()), samples.get(name, 0) / total
        error = deviations * math.sqrt(due * (1 - due) / total)
        found.append(f"{share:.0%}")
        if abs(share - due) > error:
            seen = f"{name} has {share:.1%} of {counted(total, 'sample')}"
            failures.append(failed(Reason.MISMATCH, f"{seen}; the ledger has {due:.1%}, give or take {error:.1%}"))
    yield from or_pass(failures[:1], f"{counted(total, 'sample')} split {listed(found)}, as the CPU time did")


def resources(ledger: Ledger, recording: Recording, facts: Facts) -> Findings:
    by_name = {counter.name: one for one in recording.series if (counter := cpu_counter(one.metric))}
    failures = []
    for name in _GRAINS:
        if name not in by_name:
            failures.append(failed(Reason.MISSING, f"there is no CPU counter of {name.replace('_', ' ')}"))
        elif wrong := [one for rest in ledger.rests if (one := _at_rest(by_name[name], name, rest, facts))]:
            failures.append(next((one for one in wrong if not one.defect), wrong[0]))
    yield from or_pass(
        failures, f"memory, page faults and user time are the kernel's, at {counted(len(ledger.rests), 'rest')}"
    )


def _at_rest(series: Series, name: str, rest: tuple[Usage, Usage], facts: Facts) -> Finding | None:
    """Nothing much changes while the workload rests, so a sample then lies between its two readings."""
    values = series.values[(series.times > rest[0].time) & (series.times < rest[1].time)]
    if not len(values):
        return failed(
            Reason.NO_SAMPLES, f"{series.name} has no sample during a rest of {duration(rest[1].time - rest[0].time)}"
        )
    low, high = sorted(getattr(usage, name) for usage in rest)
    value, unit = float(np.median(values)), _UNITS.get(series.stated_unit, 1)

    def fits(seen: float, grain: float = _GRAINS[name]) -> bool:
        return bool(low - grain <= seen <= high + grain)

    if fits(value * unit):
        return None
    due = f"the kernel said {number(low / unit)} to {number(high / unit, series.stated_unit)}"
    failure = failed(Reason.MISMATCH, f"{series.name} reads {number(value, series.stated_unit)}; {due}", subject=name)
    if fits(value):
        return facts.blame("cpu-counters-mislabelled", failure)
    is_cut = value.is_integer() and math.floor(low / unit) <= value <= high / unit
    return facts.blame("cpu-counters-whole" if is_cut and series.name.endswith("(S)") else None, failure)


def mpi_bytes(ledger: Ledger, recording: Recording) -> Findings:
    """By the counters of a profiler that was built with MPI, and by the arguments that a legacy trace has."""
    failures, found = [], []
    for call, track in _MPI_TRACKS.items():
        due = sum(region.bytes for thread in ledger.threads for region in thread.regions if region.name == call)
        totals = [
            one.values.max(initial=0) * _UNITS.get(one.stated_unit, 1) for one in recording.series if track in one.name
        ]
        counts = [own.get("arg1-int") for own in spans_named(recording, [call]).arguments()]
        if any(counts):
            totals.append(sum(count for count in counts if isinstance(count, int)))
        for total in totals:
            found.append(f"{due:,} in {call}")
            if not math.isclose(total, due, rel_tol=1e-6):
                failures.append(failed(Reason.MISMATCH, f"{call} moved {total:,.0f} bytes, for {due:,} in the ledger"))
    yield from or_pass(failures, f"the ledger's bytes: {listed(dict.fromkeys(found))}" if found else None)


def speedups(ledger: Ledger, report: Experiments, deviations: float) -> Findings:
    """A function's share is of the wall-clock time, so that it is right on a busy machine too."""
    everything = predictions(report.experiments)
    judged = [one for one in everything if one.virtual_speedup and one.experiment in ledger.cpu_ns]
    if not judged:
        yield failed(Reason.MISSING, f"no experiment on {listed(ledger.cpu_ns)} has one at 0% to be compared with")
    for one in judged:
        due = one.virtual_speedup * ledger.cpu_ns[one.experiment] / max(ledger.ended - ledger.started, 1)
        both = (
            other
            for other in everything
            if other.experiment == one.experiment and other.virtual_speedup in (0, one.virtual_speedup)
        )
        error = math.sqrt(sum(other.deviation**2 / other.count for other in both))
        allowed = min(deviations * error + due / 5, 0.9 * due)  # or no effect at all could pass
        wrong = abs(one.speedup - due) > allowed
        expected = f"{due:.1f}% follows from the ledger, give or take {allowed:.1f}"
        yield from or_pass([failed(Reason.MISMATCH, f"{one}; {expected}")] if wrong else [], f"{one}; {expected}")
