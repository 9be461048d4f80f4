"""Samples of call stacks, against the CPU time that each function took."""

import math
from collections import Counter
from collections.abc import Mapping

from harness.checks.truths.regions import clock_offset
from harness.profiler.names import is_sampled
from harness.profiler.recording import Recording
from harness.profiler.reports import Profile
from harness.profiler.settings import hertz, is_on
from harness.result import Finding, Findings, Reason, failed, or_pass
from harness.run.facts import Facts
from harness.run.ledger import Ledger
from harness.text import counted, duration, listed

COMPONENT = "sampling_cpu_clock"
FEWEST_SAMPLES = 100
SLOWEST_TICK_HZ = 100
"""A CPU timer fires at most once for each tick of the kernel."""
RATE_MARGIN = 0.3
EDGE_SHARE = 0.1
"""Of the work, at either end. A sample's span reaches back to the sample before it."""


def against_cpu_time(ledger: Ledger, recording: Recording, facts: Facts, deviations: float) -> Findings:
    counts = _on_the_stack(recording)
    total = sum(counts[name] for name in ledger.cpu_ns)
    if not sum(ledger.cpu_ns.values()):
        yield failed(Reason.MISSING, "the ledger gives no function any CPU time")
    elif total < FEWEST_SAMPLES:
        seen = f"{counted(total, 'sample')} have {listed(ledger.cpu_ns)} on their stack"
        yield failed(Reason.NO_SAMPLES, f"{seen}; expected at least {FEWEST_SAMPLES}")
    else:
        failures = (
            _wrong_share(ledger, counts, total, deviations),
            _wrong_rate(ledger, total, facts),
            None if recording.report else _wrong_times(ledger, recording),
        )
        shares = listed(f"{counts[name] / total:.0%}" for name in ledger.cpu_ns)
        yield from or_pass(filter(None, failures), f"{counted(total, 'sample')} split {shares}, as the CPU time did")


def _on_the_stack(recording: Recording) -> Counter[str]:
    if not isinstance(recording.report, Profile):
        return Counter(recording.spans[recording.spans.having("category", is_sampled)].count_by("name"))
    counts: Counter[str] = Counter()
    for tree in recording.report.trees[COMPONENT]:
        for row in tree:
            counts[row.name] += row.count
    return counts


def _wrong_share(ledger: Ledger, counts: Mapping[str, int], total: int, deviations: float) -> Finding | None:
    for name, spent in ledger.cpu_ns.items():
        due, share = spent / sum(ledger.cpu_ns.values()), counts[name] / total
        error = deviations * math.sqrt(due * (1 - due) / total)
        if abs(share - due) > error:
            seen = f"{name} has {share:.1%} of {counted(total, 'sample')}"
            return failed(Reason.MISMATCH, f"{seen}; the ledger has {due:.1%}, give or take {error:.1%}")
    return None


def _wrong_rate(ledger: Ledger, total: int, facts: Facts) -> Finding | None:
    frequency, spent = hertz(facts.setting("SAMPLING_FREQ")), sum(ledger.cpu_ns.values())
    if not frequency or is_on(facts.setting("SAMPLING_REALTIME")):
        return None
    least = spent / 1e9 * min(frequency, SLOWEST_TICK_HZ) * (1 - RATE_MARGIN)
    most = spent / 1e9 * frequency * (1 + RATE_MARGIN)
    if least <= total <= most:
        return None
    due = f"{duration(spent)} of CPU time at {frequency:g} Hz gives {least:.0f} to {most:.0f}"
    return failed(Reason.OUT_OF_RANGE, f"there are {counted(total, 'sample')}; {due}")


def _wrong_times(ledger: Ledger, recording: Recording) -> Finding | None:
    spans = recording.spans
    own = spans[spans.having("category", is_sampled) & spans.having("name", ledger.cpu_ns.__contains__)]
    start, length = ledger.started + clock_offset(ledger.threads, recording), ledger.ended - ledger.started
    first, last = int(own.start.min()) - start, int(own.end.max()) - start
    if max(abs(first), abs(last - length)) <= EDGE_SHARE * length:
        return None
    seen = f"the samples reach from {first / 1e9:.3f} to {last / 1e9:.3f} s"
    return failed(Reason.OUT_OF_RANGE, f"{seen}; the work ran from 0 to {length / 1e9:.3f} s")
