"""Detects tracing that was limited to part of a run. Events outside that part are then not a loss of data."""

from harness.profiler.recording import Recording
from harness.run.facts import Facts
from harness.run.sources import any_is_set, coverage


def is_partial(recording: Recording, facts: Facts) -> bool:
    return coverage(recording, facts.run.settings) != "exact"


def is_time_limited(facts: Facts) -> bool:
    return any_is_set(facts.run.settings, "TRACE_DELAY", "TRACE_DURATION", "TRACE_PERIODS")
