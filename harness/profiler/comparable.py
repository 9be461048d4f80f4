"""Normalises the names and units of counter series, so that a process's trace and database can be compared."""

import numpy as np
from msgspec.structs import replace

from harness.profiler.launch_counters import is_hardware_counter
from harness.profiler.metrics import ALL_FREQUENCIES, BY_NAME, cpu_counter
from harness.profiler.recording import Recording, Series

Key = tuple[str, int | None, int | None]
"""Identifies a series by its metric, GPU and link."""


def comparable_series(recording: Recording, other: Recording) -> dict[Key, Series]:
    """Returns the series of `recording`, normalised for comparison with those of `other`.

    rocprofv3's series and RCCL's byte counts are left out, because each format stores those differently.
    """
    if recording.tool == "rocprofv3":
        return {}
    found, others = _by_key(recording, other), _by_key(other, recording)
    for key, series in found.items():
        counter = cpu_counter(series.name.removesuffix(" (S)"))
        if (
            counter
            and counter.scale > 1
            and key in others
            and series.extremes[1] > 1e3 * max(others[key].extremes[1], 1)
        ):
            found[key] = replace(series, values=series.values / counter.scale)
    return {key: one for key, one in found.items() if key in others or not _is_placeholder(one, recording, other)}


def is_in_every_file(series: Series) -> bool:
    """True if both the trace and the database must have this series: a GPU metric, CPU counter or hardware counter.

    Any other series may be absent from one of the files, or have a different name there.
    """
    return series.metric in BY_NAME or bool(_is_cpu_counter(series)) or is_hardware_counter(series)


def is_polled(series: Series) -> bool:
    """True if the sampler polls this series.

    MPI and UCX byte totals are not polled, so their timestamps differ between files.
    """
    return " Comm " not in series.metric


def precision(series: Series, *recordings: Recording) -> float:
    """Returns how far two files' values of this series may differ because of rounding.

    A database stores GPU memory use in whole MB, and a legacy trace truncates CPU counters to integers.
    """
    if _is_cpu_counter(series):
        return 1e-3 if any(recording.mode == "cached" for recording in recordings) else 1
    return 0.999 if series.metric == "gpu.memory" else 0


def _is_cpu_counter(series: Series) -> bool:
    return series.metric.startswith("the CPU counter")


def _by_key(recording: Recording, other: Recording) -> dict[Key, Series]:
    summed = any(cpu_counter(metric) == ALL_FREQUENCIES for file in (recording, other) for metric in file.metrics)
    found: dict[Key, Series] = {}
    cores = []
    for series in (one for one in recording.series if len(one.times) and not one.metric.startswith("RCCL Comm")):
        if (counter := cpu_counter(series.metric)) and summed and counter.is_frequency:
            cores.append(series)
        elif counter:
            found[counter.title, None, None] = replace(series, metric=counter.title)
        elif is_hardware_counter(series):  # a legacy trace also has a zero at each kernel's end
            kept = ~(np.abs(series.values) < 1)
            found[series.metric, series.gpu, None] = replace(
                series, times=series.times[kept], values=series.values[kept]
            )
        else:
            found[series.metric, series.gpu, series.link] = series
    if cores:  # one of the files has no separate series for each core
        times, poll = np.unique(np.concatenate([one.times for one in cores]), return_inverse=True)
        sums = np.bincount(poll, np.concatenate([one.values for one in cores])).astype(float)
        found[ALL_FREQUENCIES.title, None, None] = replace(
            cores[0], metric=ALL_FREQUENCIES.title, times=times, values=sums
        )
    return found


def _is_placeholder(series: Series, recording: Recording, other: Recording) -> bool:
    """True if the series holds only zeros that the profiler wrote because it could not read the metric.

    A database has such zeros for link metrics, and a legacy trace has them for CPU frequencies.
    """
    if recording.format == "rocpd":
        is_link_metric = series.metric.startswith(("xgmi.", "pcie."))
        return is_link_metric and other.mode != "cached" and not series.readings.any()
    return recording.mode == "legacy" and "frequenc" in series.metric and not series.values.any()
