"""Compares the process's memory, page fault and CPU time counters with what Linux reported to the idle workload."""

import math

from harness.checks.cpu_ledgers.regions import clock_offset
from harness.grouping import grouped
from harness.profiler.metrics import cpu_counter
from harness.profiler.recording import Recording, Series
from harness.profiler.settings import hertz
from harness.result import Finding, Findings, Reason, failed, or_pass
from harness.run.facts import Facts
from harness.run.ledger import Ledger, Usage
from harness.text import counted, duration, number

UNITS = {"MB": 1e6, "megabytes": 1e6, "KB": 1e3, "sec": 1e9}
"""The size of each unit in bytes or nanoseconds. Any other unit has the factor 1."""
MIN_RATE_SHARE = 0.25
_TOLERANCES = {"memory": 8e6, "page_faults": 0, "user_time": 1e7}
"""The tolerance of each counter. Linux counts resident pages in batches, and CPU time in timer ticks."""


def check_process_counters(ledger: Ledger, recording: Recording, facts: Facts) -> Findings:
    if not ledger.rests:
        yield failed(Reason.MISSING, "Expected the ledger to list an idle period, found none", "ledger-has-rests")
        return
    counters = {counter: one for one in recording.series if (counter := cpu_counter(one.metric))}
    if recording.mode == "legacy" and not any(counter.is_per_process for counter in counters):
        message = "Expected counters of memory, page faults and user time, found none"
        yield failed(Reason.MISSING, message, "process-counters")
        return
    by_name = {counter.name: one for counter, one in counters.items()}
    offset, failures = clock_offset(ledger.threads, recording), []
    for name in _TOLERANCES:
        if name not in by_name:
            message = f"Expected a counter of the process's {name.replace('_', ' ')}, found none"
            failures.append(failed(Reason.MISSING, message, "counter-recorded"))
        elif wrong := [
            one for rest in ledger.rests if (one := _check_idle_period(by_name[name], name, rest, offset, facts))
        ]:
            failures += (first for first, *_ in grouped(wrong, lambda one: one.invariant).values())
    success = f"memory, page faults and user time match Linux's values in {counted(len(ledger.rests), 'idle period')}"
    yield from or_pass(failures, success)


def _check_idle_period(
    series: Series, name: str, rest: tuple[Usage, Usage], offset: int, facts: Facts
) -> Finding | None:
    """Checks a process counter, such as memory use, during one period in which the workload was idle.

    Each sample must lie between the readings that the workload took before and after that period.
    """
    start, end = (usage.time + offset for usage in rest)
    # A poll's timestamp and readings are not simultaneous, so the first and last may be outside the idle period.
    values = series.values[(series.times > start) & (series.times < end)][1:-1].tolist()
    frequency = min(hertz(facts.setting("PROCESS_SAMPLING_FREQ")) or 0, 100)
    if len(values) < (least := max(int(MIN_RATE_SHARE * frequency * (end - start) / 1e9), 1)):
        period = f"while the workload was idle for {duration(end - start)}"
        message = f"Expected at least {counted(least, 'sample')} of {series.name} {period}, found {len(values):,}"
        return failed(Reason.NO_SAMPLES, message, "enough-samples", subject=name)
    low, high = sorted(getattr(usage, name) for usage in rest)
    unit = UNITS.get(series.stated_unit, 1)

    def outside(scale: float) -> list[float]:
        return [value for value in values if not low - _TOLERANCES[name] <= value * scale <= high + _TOLERANCES[name]]

    if not (wrong := outside(unit)):
        return None
    expected = f"{number(low / unit)} to {number(high / unit, series.stated_unit)}, as Linux reported"
    is_cut = all(value.is_integer() and math.floor(low / unit) <= value <= high / unit for value in values)
    broken = {"reading-scale": not outside(unit * 1000), "reading-unit": not outside(1), "reading-fraction": is_cut}
    message = f"Expected {series.name} to be {expected}, found {number(wrong[0], series.stated_unit)}"
    return failed(Reason.MISMATCH, message, next(filter(broken.get, broken), "reading"), subject=name)
