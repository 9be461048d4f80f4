"""A process's trace and its database hold the same samples."""

import numpy as np
from msgspec.structs import replace

from harness.checks.traffic import lost_to
from harness.profiler.metrics import ALL_FREQUENCIES, BY_NAME, XGMI_TOTALS, CpuCounter, cpu_counter, title
from harness.profiler.recording import Recording, Series
from harness.result import Finding, Findings, Reason, failed
from harness.run.facts import Facts
from harness.text import counted, moment, number, seconds

_MEMORY_DIVIDED_TWICE = 1e6


def differing_series(trace: Recording, database: Recording, facts: Facts) -> Findings:
    traced, stored = (
        {(s.gpu, s.metric, s.link): s for s in side.series if s.metric in BY_NAME and len(s.times)}
        for side in (trace, database)
    )
    run = database.spans.main_region
    failures: dict[object, list[Finding]] = {}
    for key in {**traced, **stored}:
        gpu, metric, link = key
        if key in traced and key in stored:
            difference = _differing_samples(traced[key], stored[key], run)
            scaled = difference and metric == "gpu.memory" and _is_a_millionth(traced[key], stored[key], run)
            defect = "memory-use-scaled" if scaled and trace.mode != "legacy" else None
        elif key in traced:
            difference, defect = "is in the trace, and the database lacks it", lost_to(metric, database)
        elif _is_placeholder(stored[key], trace):
            continue
        else:
            difference, defect = "is in the database, and the trace lacks it", None
        if difference:
            name = f"{title(metric)}" + ("" if link is None else f" on link {link}")
            failure = failed(Reason.MISMATCH, f"{name} {difference}", metric=metric, gpu=gpu, link=link)
            known = defect if defect and facts.may_have(defect) else None
            failures.setdefault(known or gpu, []).append(failure)
    for cause, (first, *others) in failures.items():
        failure = replace(first, text=f"{first.text}; {len(others)} more series differ") if others else first
        yield facts.excuse(cause, failure) if isinstance(cause, str) else failure
    if any(one.stated_unit == "bytes" for metric in XGMI_TOTALS for one in trace.metric(metric)):
        message = "XGMI data is labelled bytes in the trace and KB in the database"
        yield facts.excuse("xgmi-labelled-bytes", failed(Reason.MISMATCH, message))


def differing_cpu_series(trace: Recording, database: Recording, facts: Facts) -> Findings:
    """The database may hold the trace's units, or the raw readings."""
    summed = any(cpu_counter(metric) == ALL_FREQUENCIES for metric in database.metrics)
    traced, stored = (_cpu_series(side, summed) for side in (trace, database))
    run, differences = database.spans.main_region, []
    tolerance = 1e-3 if trace.mode == "cached" else 1  # a legacy trace cuts off fractions
    if trace.mode == "legacy":
        # A core whose frequency cannot be read has a track of zeros, and nothing in the database.
        traced = {key: one for key, one in traced.items() if key in stored or not key.is_frequency or one.values.any()}
        own = [counter for counter in stored if not counter.is_frequency]
        if own and all(counter.is_frequency for counter in traced):
            text = f"expected the database's {counted(len(own), 'counter')} of the process in the trace, found none"
            yield facts.excuse("legacy-lacks-process-counters", failed(Reason.MISMATCH, text))
            stored = {counter: one for counter, one in stored.items() if counter.is_frequency}
    for counter in {**traced, **stored}:
        if counter not in stored:
            differences.append(f"{counter.title} is in the trace, and the database lacks it")
        elif counter not in traced:
            differences.append(f"{counter.title} is in the database, and the trace lacks it")
        elif _differing_samples(traced[counter], stored[counter], run, tolerance):
            scaled = replace(stored[counter], values=stored[counter].values / counter.scale)
            if difference := _differing_samples(traced[counter], scaled, run, tolerance):
                differences.append(f"{counter.title} {difference}")
    if differences:
        more = f"; {len(differences) - 1} more series differ" if len(differences) > 1 else ""
        yield failed(Reason.MISMATCH, differences[0] + more)


def _cpu_series(recording: Recording, summed: bool) -> dict[CpuCounter, Series]:
    """If the database does not tell the cores apart, each poll's frequencies are added up."""
    found = [(counter, one) for one in recording.series if len(one.times) and (counter := cpu_counter(one.metric))]
    if not (cores := [one for counter, one in found if summed and counter.is_frequency]):
        return dict(found)
    times, poll = np.unique(np.concatenate([one.times for one in cores]), return_inverse=True)
    sums = np.bincount(poll, np.concatenate([one.values for one in cores])).astype(float)
    others = {counter: one for counter, one in found if not counter.is_frequency}
    return {**others, ALL_FREQUENCIES: replace(cores[0], times=times, values=sums)}


def _is_placeholder(stored: Series, trace: Recording) -> bool:
    """A legacy trace has no track for a link metric that is not supported, where the database holds zeros."""
    return trace.mode != "cached" and not stored.metric.startswith("gpu.") and not stored.readings.any()


def _is_a_millionth(traced: Series, stored: Series, run: tuple[int, int] | None) -> bool:
    return not _differing_samples(replace(traced, values=traced.values * _MEMORY_DIVIDED_TWICE), stored, run)


def _differing_samples(traced: Series, stored: Series, run: tuple[int, int] | None, tolerance: float = 0) -> str | None:
    if np.array_equal(traced.times, stored.times) and np.array_equal(traced.values, stored.values):
        return None
    _, in_trace, in_database = np.intersect1d(traced.times, stored.times, return_indices=True)
    counts = f"has {counted(len(traced.times), 'sample')} in the trace and {len(stored.times):,} in the database"
    if not len(in_trace):
        return f"{counts}, at other times: the first are {seconds(abs(int(traced.times[0] - stored.times[0])))} apart"
    origin = run[0] if run else int(stored.times[0])
    for series, shared, other in ((stored, in_database, "trace"), (traced, in_trace, "database")):
        alone = np.ones(len(series.times), bool)
        alone[shared] = alone[[0, -1]] = False  # a poll at either end may have reached one file only
        if run and other == "trace":  # a legacy trace keeps only the polls within the main thread's life
            alone &= (series.times >= run[0]) & (series.times <= run[1])
        if alone.any():
            when = moment(int(series.times[alone][0]) - origin)
            return f"{counts}: the {other} lacks {np.count_nonzero(alone):,}, the first {when}"
    first, second = traced.values[in_trace], stored.values[in_database]
    same = np.isclose(first, second, rtol=1e-13, atol=tolerance, equal_nan=True)
    same |= traced.unsupported[in_trace] & stored.unsupported[in_database]
    if traced.metric == "gpu.memory":
        same |= np.abs(first - second) < 1  # the database holds whole MB
    if same.all():
        return None
    at = int(np.where(same, -1, np.nan_to_num(np.abs(first - second), nan=np.inf)).argmax())
    values = f"reads {number(first[at])} in the trace and {number(second[at])} in the database"
    when = moment(int(traced.times[in_trace][at]) - origin)
    return f"{values} {when} ({np.count_nonzero(~same):,} of {len(same):,} samples differ)"
