"""Compares the number of call stack samples in each function with that function's CPU time in the ledger."""

import math
from collections import Counter
from collections.abc import Mapping

from harness.checks import stack_rate
from harness.checks.cpu_ledgers import SAMPLED_COMPONENT
from harness.checks.cpu_ledgers.regions import clock_offset
from harness.profiler.names import is_sampled
from harness.profiler.recording import Recording
from harness.profiler.reports import Profile, calls_by_name
from harness.profiler.stacks import frames, tick_hertz, times_by_thread
from harness.result import Finding, Findings, Reason, failed, or_pass
from harness.run.facts import Facts
from harness.run.ledger import Ledger
from harness.run.sampling import CPU_TIME, REAL_TIME, sampling_of
from harness.text import counted, duration, listed

MIN_SAMPLES = 100
EDGE_SHARE = 0.1
"""How far the first and the last stack sample may be from the workload's start and end, as a fraction of its run time.

A margin is needed because each sample is stored as a span that starts at the previous sample.
"""


def check_sample_counts(ledger: Ledger, recording: Recording, facts: Facts, deviations: float) -> Findings:
    counts = _on_the_stack(recording)
    total = sum(counts[name] for name in ledger.cpu_ns)
    if not sum(ledger.cpu_ns.values()):
        message = "Expected the ledger to list CPU time for at least one function, found none"
        yield failed(Reason.MISSING, message, "ledger-has-time")
    elif total < MIN_SAMPLES:
        message = f"Expected at least {MIN_SAMPLES} call stack samples in {listed(ledger.cpu_ns)}, found {total:,}"
        yield failed(Reason.NO_SAMPLES, message, "enough-stacks")
    else:
        failures = (
            _wrong_share(ledger, counts, total, deviations),
            _wrong_rate(ledger, total, recording, facts),
            None if recording.report else _wrong_times(ledger, recording),
        )
        shares = listed(f"{counts[name] / total:.0%}" for name in ledger.cpu_ns)
        success = f"the functions' shares of {counted(total, 'sample')} ({shares}) match their CPU time in the ledger"
        yield from or_pass(filter(None, failures), success)


def _on_the_stack(recording: Recording) -> Counter[str]:
    if not isinstance(recording.report, Profile):
        return Counter(recording.spans[recording.spans.having("category", is_sampled)].count_by("name"))
    return calls_by_name(row for tree in recording.report.trees[SAMPLED_COMPONENT] for row in tree)


def _wrong_share(ledger: Ledger, counts: Mapping[str, int], total: int, deviations: float) -> Finding | None:
    for name, spent in ledger.cpu_ns.items():
        expected, share = spent / sum(ledger.cpu_ns.values()), counts[name] / total
        error = deviations * math.sqrt(expected * (1 - expected) / total)
        if abs(share - expected) > error:
            wanted = f"Expected {name} in {expected:.1%} of {counted(total, 'sample')}, give or take {error:.1%}"
            message = f"{wanted}, to match its CPU time in the ledger, found it in {share:.1%}"
            return failed(Reason.MISMATCH, message, "share-of-time")
    return None


def _wrong_rate(ledger: Ledger, total: int, recording: Recording, facts: Facts) -> Finding | None:
    rates, spent = sampling_of(facts.run).stack_hertz([ledger.pid]), sum(ledger.cpu_ns.values())
    if not rates or REAL_TIME in rates:
        return None
    frequency, seconds = rates[CPU_TIME], spent / 1e9
    if total > stack_rate.MAX_SHARE * seconds * frequency:
        expected = f"Expected about {seconds * frequency:,.0f} call stacks for {duration(spent)} of CPU time"
        return failed(Reason.OUT_OF_RANGE, f"{expected} at {frequency:g} Hz, found {total:,}", "stacks-not-faster")
    tick = tick_hertz(times_by_thread(frames(recording.spans)))
    return stack_rate.against_cpu_time(total, seconds, frequency, tick, certain=seconds)


def _wrong_times(ledger: Ledger, recording: Recording) -> Finding | None:
    spans = recording.spans
    own = spans[spans.having("category", is_sampled) & spans.having("name", ledger.cpu_ns.__contains__)]
    regions = [region for thread in ledger.threads for region in thread.regions]
    began = min((region.first_start for region in regions), default=ledger.started)
    length = max((region.last_end for region in regions), default=ledger.ended) - began
    start = began + clock_offset(ledger.threads, recording)
    first, last = int(own.start.min()) - start, int(own.end.max()) - start
    if max(abs(first), abs(last - length)) <= EDGE_SHARE * length:
        return None
    expected = f"Expected call stack samples from 0 to {length / 1e9:.3f} s, while the workload ran"
    message = f"{expected}, found them from {first / 1e9:.3f} to {last / 1e9:.3f} s"
    return failed(Reason.OUT_OF_RANGE, message, "stacks-span-work")
