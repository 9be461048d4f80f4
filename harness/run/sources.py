"""Wraps each recording of a process in a `Source`, with the context from `run.json` and the settings."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from harness.model.domains import named_by
from harness.model.source import Source, thread_count
from harness.profiler.details import Ints
from harness.profiler.format import formats
from harness.profiler.recording import Recording
from harness.run.run import Run

_MASKS = (("ROCR_VISIBLE_DEVICES",), ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"))
"""The environment variables that hide GPUs: first ROCr's, then HIP's. In each group, the first one set is used."""


def sources_of(recordings: Sequence[Recording], run: Run, *, may_merge_threads: bool) -> tuple[Source, ...]:
    origin = min((int(one.spans.start[0]) for one in recordings if len(one.spans)), default=0)
    domains = run.settings.get("ROCPROFSYS_ROCM_DOMAINS", "")
    return tuple(
        Source(
            formats()[recording.format].noun,
            recording,
            coverage(recording, run.settings),
            named_by(domains) if recording.tool == "rocprof-sys" else recording.requested,
            origin,
            _gpu_count(recording, run),
            may_merge_threads and _has_one_track(recording, recordings),
            _gpus_by_device(run),
        )
        for recording in recordings
    )


def coverage(recording: Recording, settings: Mapping[str, str]) -> Literal["exact", "window", "windows"]:
    """Returns how much of the run a file covers: all of it (`exact`), one time `window`, or several `windows`.

    Only a legacy trace can be limited to windows, by settings such as ROCPROFSYS_TRACE_DELAY.
    """
    if recording.format != "perfetto" or recording.mode == "cached":
        return "exact"
    if any_is_set(settings, "TRACE_PERIODS"):
        return "windows"
    return "window" if any_is_set(settings, "TRACE_DELAY", "TRACE_DURATION") else "exact"


def any_is_set(settings: Mapping[str, str], *limits: str) -> bool:
    return any(settings.get(f"ROCPROFSYS_{name}", "").strip("0.") for name in limits)


def _gpu_count(recording: Recording, run: Run) -> int:
    sampled = [series.gpu for series in recording.series if series.gpu is not None]
    samples_all = sampled and not run.settings.get("ROCPROFSYS_SAMPLING_GPUS")
    return len(recording.agents) or (max(sampled) + 1 if samples_all else 0)


def _has_one_track(trace: Recording, recordings: Sequence[Recording]) -> bool:
    """True if the trace may show the known defect that puts the events of all threads on one track.

    That is suspected if a cached trace has only one thread, unless the database confirms that there was only one.
    """
    if trace.format != "perfetto" or trace.mode == "legacy":
        return False
    if len(lanes := trace.hip_calls.lane) and lanes.min() < lanes.max():
        return False
    return thread_count(trace) == 1 and not any(one.format == "rocpd" and thread_count(one) == 1 for one in recordings)


def _gpus_by_device(run: Run) -> Ints | None:
    """Maps HIP's device ids to GPU indices. Returns None if a mask is not numeric or a GPU is inaccessible."""
    record = run.record
    if not (record and record.gpus) or any(gpu.index is None for gpu in record.gpus):
        return None
    gpus = np.arange(len(record.gpus))
    for names in _MASKS:
        if mask := next(filter(None, map(run.settings.get, names)), None):
            if not all(word.isdecimal() and int(word) < len(gpus) for word in mask.split(",")):
                return None
            gpus = gpus[[int(word) for word in mask.split(",")]]
    return gpus if len(gpus) == sum(gpu.usable for gpu in record.gpus) else None
