"""Restores the XGMI and PCIe readings of 0 that newer legacy traces omit, so that they do not look like gaps."""

import numpy as np
from msgspec.structs import replace

from harness.profiler.details import Ints
from harness.profiler.metrics import XGMI_TOTALS
from harness.profiler.recording import Recording, Series
from harness.profiler.versions import has


def with_zeros(recordings: tuple[Recording, ...], version: str | None) -> tuple[Recording, ...]:
    """Returns the recordings, after adding back the XGMI and PCIe samples of 0 that the legacy trace left out.

    The database shows which samples were 0. If there is no database, a 0 is added at each polling time at which the
    series has no sample.
    """
    by_format = {recording.format: recording for recording in recordings}
    trace, database = by_format.get("perfetto"), by_format.get("rocpd")
    if not trace or trace.mode != "legacy":
        return recordings
    if database:
        series = _from_database(trace, database)
    elif version and has(version, "legacy_omits_zeros"):
        series = [_with_zeros_at(one, _polls(trace, one.gpu)) if _is_link_metric(one) else one for one in trace.series]
    else:
        return recordings
    return tuple(replace(one, series=tuple(series)) if one is trace else one for one in recordings)


def _from_database(trace: Recording, database: Recording) -> list[Series]:
    stored = {(one.metric, one.gpu, one.link): one for one in database.series if _is_link_metric(one)}
    series = []
    for one in trace.series:
        in_database = stored.pop((one.metric, one.gpu, one.link), None)
        series.append(_with_zeros_at(one, in_database.times[in_database.values == 0]) if in_database else one)
    with_totals = {one.gpu for one in trace.series if one.metric in XGMI_TOTALS}
    unused_slots = [one for one in stored.values() if one.metric in XGMI_TOTALS and not one.values.any()]
    return series + [slot for slot in unused_slots if slot.gpu in with_totals]


def _is_link_metric(series: Series) -> bool:
    return series.metric.startswith(("xgmi.", "pcie."))


def _polls(trace: Recording, gpu: int | None) -> Ints:
    return max((one.times for one in trace.series if one.gpu == gpu), key=len)


def _with_zeros_at(series: Series, zeros: Ints) -> Series:
    if len(zeros) == 0 or np.array_equal(zeros, series.times):
        return series
    zeros = np.setdiff1d(zeros, series.times)
    places = np.searchsorted(series.times, zeros)
    return replace(series, times=np.insert(series.times, places, zeros), values=np.insert(series.values, places, 0))
