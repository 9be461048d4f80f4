"""The profiler's `ROCPROFSYS_*` settings, read as it reads them."""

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
"""Each word of ROCPROFSYS_AMD_SMI_METRICS, with the metrics that it asks for. One that ends in a dot is a family."""
ON_EVERY_GPU = frozenset({"busy", "temp", "mem_usage"})
"""These are sampled by default. So is power, which some GPUs do not report."""

ONLY_BY_DOMAINS = ("hip", "hsa", "copy", "allocation", "scratch", "rocdecode", "rocjpeg")
"""Nothing but ROCPROFSYS_ROCM_DOMAINS turns these on."""
ALSO_TRACED_BY = {"rccl": "USE_RCCLP", "kernel": "ROCM_EVENTS"}
FOLLOW_AN_ALLOCATION = {"memory_allocation": "allocation", "hsa_api": "hsa", "hsa_amd_ext_api": "hsa"}
"""The words of ROCPROFSYS_ROCM_DOMAINS whose domain has a record if `hipMalloc` was called."""
FILTERED = {
    "HIP_RUNTIME_API": ("hip", "hip"),
    "HIP_COMPILER_API": ("hip", "__hip"),
    "HSA_CORE_API": ("hsa", "hsa_(?!amd_|ext_|ven_)"),
    "HSA_AMD_EXT_API": ("hsa", "hsa_amd_"),
    "RCCL_API": ("rccl", "nccl"),
}
"""For each ROCPROFSYS_ROCM_*_OPERATIONS: its domain, and how the names start that it filters."""


def is_on(value: str | None, default: bool = False) -> bool:
    """Every word but these few means "on"."""
    return not re.fullmatch(r"off|false|no|n|f|0+", value.lower()) if value else default


def words(value: str) -> list[str]:
    return re.findall(r"[^\s,;:]+", value)


def word_for(metric: str) -> str:
    family = metric.partition(".")[0] + "."
    return next(word for word, metrics in METRIC_WORDS.items() if metric in metrics or family in metrics)


def indices(value: str) -> set[int] | None:
    """Of a list such as `0,2-4`. None stands for all, and for a list that is not understood."""
    if value.lower() in ("none", "off"):
        return set()
    spans = [re.fullmatch(r"(\d{1,4})(?:-(\d{1,4}))?", word) for word in re.findall(r"[^\s,;]+", value)]
    if not spans or not all(spans):
        return None
    ends = (sorted((int(span[1]), int(span[2] or span[1]))) for span in spans if span)
    return {index for first, last in ends for index in range(first, last + 1)}


def operation_filter(value: str) -> Callable[[str], object] | None:
    """Each word is a regular expression that is searched for in a call's name, in any case."""
    try:
        return re.compile("|".join(words(value)), re.IGNORECASE).search if words(value) else None
    except re.error:
        return None


def known_to(version: str, settings: Mapping[str, str]) -> dict[str, str]:
    """Without the settings and metric names that this version does not know. An unknown metric ends the run."""
    known = {name: value for name, value in settings.items() if has(version, name)}
    asked = words(known.get(_METRICS, ""))
    metrics = [metric for metric in asked if has(version, metric)]
    if metrics:
        known[_METRICS] = ",".join(metrics)
    elif asked:
        del known[_METRICS]
    return known


def hertz(setting: str | None) -> float | None:
    """The profiler samples at most a thousand times a second."""
    try:
        return min(float(setting or 0), 1000) or None
    except ValueError:
        return None
