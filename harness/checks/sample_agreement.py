"""A process's trace and its database hold the same GPU samples."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from harness.artifacts.names import BY_NAME, title
from harness.artifacts.recording import Recording, Series
from harness.checks.finding import Findings, counted, failed, number, seconds
from harness.checks.timeline import main_region
from harness.result import CheckResult, Reason

_MEMORY_DIVIDED_TWICE = 1e6


def differing_series(trace: Recording, database: Recording) -> Findings:
    """GPU metrics alone: the two formats give CPU counters other names and units."""
    traced, stored = (
        {(s.gpu, s.metric, s.link): s for s in side.series if s.metric in BY_NAME and len(s.times)}
        for side in (trace, database)
    )
    run = main_region(database.spans)
    faults: dict[int | None, list[CheckResult]] = {}
    for key in {**traced, **stored}:
        gpu, metric, link = key
        name = f"GPU {gpu}: {title(metric)}" + ("" if link is None else f" on link {link}")
        if key in traced and key in stored:
            difference = _differing_samples(traced[key], stored[key], run)
        elif key in traced:
            difference = None if metric in database.omits else "is in the trace, and the database lacks it"
        else:  # a legacy trace has no link tracks for a GPU that supports none; the database holds zeros
            placeholder = not stored[key].readings.any() and not any(
                k[0] == gpu and not k[1].startswith("gpu.") for k in traced
            )
            difference = (
                None if placeholder and not metric.startswith("gpu.") else "is in the database, and the trace lacks it"
            )
        if difference:
            fault = failed(Reason.MISMATCH, f"{name} {difference}", metric=metric, gpu=gpu, link=link)
            faults.setdefault(gpu, []).append(fault)
    for first, *others in faults.values():
        yield replace(first, message=f"{first.message}; {len(others)} more series differ") if others else first


def _differing_samples(traced: Series, stored: Series, run: tuple[int, int] | None) -> str | None:
    if np.array_equal(traced.times, stored.times) and np.array_equal(traced.values, stored.values):
        return None
    _, in_trace, in_database = np.intersect1d(traced.times, stored.times, return_indices=True)
    counts = f"has {counted(len(traced.times), 'sample')} in the trace and {len(stored.times):,} in the database"
    if not len(in_trace):
        return f"{counts}, at other times: the first are {seconds(abs(int(traced.times[0] - stored.times[0])))} apart"
    for series, shared, other in ((stored, in_database, "trace"), (traced, in_trace, "database")):
        alone = np.ones(len(series.times), bool)
        alone[shared] = alone[[0, -1]] = False  # a poll at either end may have reached one file only
        if run and other == "trace":  # a legacy trace keeps only the polls within the main thread's life
            alone &= (series.times >= run[0]) & (series.times <= run[1])
        if alone.any():
            return f"{counts}: the {other} lacks {np.count_nonzero(alone):,}, the first at {series.times[alone][0]} ns"
    first, second = traced.values[in_trace], stored.values[in_database]
    same = np.isclose(first, second, rtol=1e-13, atol=0, equal_nan=True)
    same |= traced.unsupported[in_trace] & stored.unsupported[in_database]
    if traced.metric == "gpu.memory":
        same |= np.isclose(first * _MEMORY_DIVIDED_TWICE, second, rtol=1e-6) | (np.abs(first - second) < 1)
    if same.all():
        return None
    at = int(same.argmin())
    values = f"reads {number(first[at])} in the trace and {number(second[at])} in the database"
    return f"{values} at {traced.times[in_trace][at]} ns ({np.count_nonzero(~same):,} of {len(same):,} samples differ)"
