"""Recognises the known defects that corrupt or lose a series of samples."""

from collections.abc import Callable

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from harness.checks.defects.case import Case
from harness.checks.diff.series import differing_samples
from harness.checks.violation import Violation
from harness.profiler.comparable import comparable_series
from harness.profiler.details import Mask
from harness.profiler.launch_counters import is_hardware_counter
from harness.profiler.metrics import cpu_counter
from harness.profiler.recording import Recording


def _equal_after(case: Case, repair: Callable[[NDArray[np.float64]], NDArray[np.float64]]) -> bool:
    """True if the trace and the database agree on the finding's metric after `repair` corrects the trace's values."""
    trace, database = case.facts.recording("perfetto"), case.facts.recording("rocpd")
    if not (trace and database):
        return False
    stored, sources = comparable_series(database, trace), (case.facts.source(trace), case.facts.source(database))
    return not any(
        differing_samples(replace(series, values=repair(series.values)), stored[key], *sources)
        for key, series in comparable_series(trace, database).items()
        if series.metric == case.finding.metric and key in stored
    )


def memory_use_scaled(case: Case) -> bool:
    trace = case.facts.recording("perfetto")
    if case.finding.metric != "gpu.memory" or not trace or trace.mode == "legacy":
        return False
    if case.finding.invariant == "samples-equal":
        return _equal_after(case, lambda values: values * 1e6)
    return case.recording is trace and all(series.extremes[1] < 1 for series in trace.metric("gpu.memory"))


def fraction_dropped(case: Case) -> bool:
    counters = case.facts.reference.metric(case.finding.metric or "")
    return any(map(is_hardware_counter, counters)) and _equal_after(case, np.floor)


def legacy_lacks_process_counters(case: Case) -> bool:
    trace = case.facts.recording("perfetto")
    if not trace or trace.mode != "legacy" or case.finding.gpu is not None:
        return False
    counters = (counter for metric in trace.metrics if (counter := cpu_counter(metric)))
    return not any(counter.is_per_process for counter in counters) and "core" not in (case.finding.metric or "")


def _gpus_with_counters(recording: Recording | None) -> set[int | None]:
    return {series.gpu for series in recording.series if is_hardware_counter(series)} if recording else set()


def identical_gpus_lose_counters(case: Case) -> Mask | bool:
    """Recognises the hardware counters that are missing because the database has counters for only one GPU."""
    database = case.facts.recording("rocpd")
    if len(kept := _gpus_with_counters(database)) != 1:
        return False
    if isinstance(case.found, Violation):
        return case.recording is database and ~np.isin(case.violation.spans.gpu, [gpu or 0 for gpu in kept])
    return _is_about_a_traced_counter(case) and case.finding.gpu not in kept


def database_lacks_counters(case: Case) -> bool:
    database = case.facts.recording("rocpd")
    is_about_them = (
        case.recording is database if isinstance(case.found, Violation) else _is_about_a_traced_counter(case)
    )
    return is_about_them and not _gpus_with_counters(database)


def _is_about_a_traced_counter(case: Case) -> bool:
    trace = case.facts.recording("perfetto")
    return trace is not None and any(map(is_hardware_counter, trace.metric(case.finding.metric or "")))


def orders_may_differ(case: Case) -> bool:
    """True if the run's GPUs may be in a different order than in AMD SMI, which sorts them by PCI address."""
    addresses = [gpu.pci for gpu in case.facts.run.record.gpus] if case.facts.run.record else []
    return not addresses or addresses != sorted(addresses)


def has_no_legacy_trace(case: Case) -> bool:
    return all(recording.mode != "legacy" for recording in case.facts.recordings)
