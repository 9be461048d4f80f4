"""Parses the profiler's `ROCPROFSYS_*` settings in the same way as the profiler does."""

import re
from collections.abc import Callable, Mapping

from harness.profiler.versions import has

DEFAULT_DOMAINS = "hip_runtime_api,marker_api,kernel_dispatch,memory_copy,scratch_memory"

_METRICS = "ROCPROFSYS_AMD_SMI_METRICS"

METRIC_WORDS = {
    "busy": ("gpu.busy", "gpu.umc_busy", "gpu.mm_busy"),
    "temp": ("gpu.temperature",),
    "power": ("gpu.power",),
    "mem_usage": ("gpu.memory",),
    "vcn_activity": ("gpu.vcn",),
    "jpeg_activity": ("gpu.jpeg",),
    "sdma_usage": ("gpu.sdma",),
    "gfx_clock": ("gpu.gfx_clock",),
    "mem_clock": ("gpu.memory_clock",),
    "xgmi": ("xgmi.",),
    "pcie": ("pcie.",),
}
"""Maps each value in ROCPROFSYS_AMD_SMI_METRICS to the metrics that it enables. A name ending in a dot is a prefix."""
ON_EVERY_GPU = frozenset({"busy", "temp", "mem_usage"})
"""The metric groups that are sampled by default and that every GPU reports. Some GPUs do not report power."""

ONLY_BY_DOMAINS = ("hip", "hsa", "copy", "allocation", "scratch", "rocdecode", "rocjpeg")
"""The domains that can be enabled only through ROCPROFSYS_ROCM_DOMAINS."""
ALSO_TRACED_BY = {"rccl": "USE_RCCLP", "kernel": "ROCM_EVENTS"}
FOLLOW_AN_ALLOCATION = {"memory_allocation": "allocation", "hsa_api": "hsa", "hsa_amd_ext_api": "hsa"}
"""The values of ROCPROFSYS_ROCM_DOMAINS under which a `hipMalloc` call must produce an event.

Each value maps to the domain in which that event is expected.
"""
FILTERED = {
    "HIP_RUNTIME_API": ("hip", "hip"),
    "HIP_COMPILER_API": ("hip", "__hip"),
    "HSA_CORE_API": ("hsa", "hsa_(?!amd_|ext_|ven_)"),
    "HSA_AMD_EXT_API": ("hsa", "hsa_amd_"),
    "RCCL_API": ("rccl", "nccl"),
}
"""Maps each ROCPROFSYS_ROCM_*_OPERATIONS filter to its domain, and to a pattern for the calls that it covers."""


def is_on(value: str | None, default: bool = False) -> bool:
    """Parses a boolean setting as the profiler does: any value except off, false, no, n, f and 0 is true."""
    return not re.fullmatch(r"off|false|no|n|f|0+", value.lower()) if value else default


def words(value: str) -> list[str]:
    return re.findall(r"[^\s,;:]+", value)


def word_for(metric: str) -> str:
    family = metric.partition(".")[0] + "."
    return next(word for word, metrics in METRIC_WORDS.items() if metric in metrics or family in metrics)


def indices(value: str) -> set[int] | None:
    """Parses a list such as `0,2-4`. Returns None if the value means all devices or cannot be parsed."""
    if value.lower() in ("none", "off"):
        return set()
    spans = [re.fullmatch(r"(\d{1,4})(?:-(\d{1,4}))?", word) for word in re.findall(r"[^\s,;]+", value)]
    if not spans or not all(spans):
        return None
    ends = (sorted((int(span[1]), int(span[2] or span[1]))) for span in spans if span)
    return {index for first, last in ends for index in range(first, last + 1)}


def silent_ranks(settings: Mapping[str, str], count: int) -> set[int]:
    """Returns the MPI ranks that ROCPROFSYS_RANK_FILTER_OUTPUT stops from writing files.

    The profiler ignores a filter that names none of the job's ranks.
    """
    ranks = set(range(count))
    chosen = ranks & (indices(settings.get("ROCPROFSYS_RANK_FILTER_OUTPUT", "")) or set())
    return ranks - chosen if chosen else set()


def operation_filter(value: str) -> Callable[[str], object] | None:
    """Compiles a ROCPROFSYS_ROCM_*_OPERATIONS filter into a function that tests a call's name.

    Each word of the filter is a case-insensitive regular expression that may match anywhere in the name. Returns None
    if the filter is empty or invalid.
    """
    try:
        return re.compile("|".join(words(value)), re.IGNORECASE).search if words(value) else None
    except re.error:
        return None


def known_to(version: str, settings: Mapping[str, str]) -> dict[str, str]:
    """Returns the settings without any setting or metric that this profiler version lacks.

    An unknown metric would make the profiler abort.
    """
    known = {name: value for name, value in settings.items() if has(version, name)}
    asked = words(known.get(_METRICS, ""))
    metrics = [metric for metric in asked if has(version, metric)]
    if metrics:
        known[_METRICS] = ",".join(metrics)
    elif asked:
        del known[_METRICS]
    return known


def hertz(setting: str | None) -> float | None:
    """Parses a sampling rate, capped at the profiler's maximum of 1,000 Hz. Returns None if it is unset or invalid."""
    try:
        return min(float(setting or 0), 1000) or None
    except ValueError:
        return None
