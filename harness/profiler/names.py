"""Classifies and normalises the names that the profilers give to categories, kernels, copies and calls."""

import re
from collections.abc import Collection
from typing import Literal

SpanKind = Literal["hip", "kernel", "copy", "region"]

SIMULATED = "simulated"
"""The word that the mock profiler puts in its files, to show that they are not from a real profiler."""
ALLOCATIONS = "rocm_memory_allocate"
"""The category of memory allocations in a trace."""
SCRATCH = "rocm_scratch_memory"
STREAM_WORK = "rocm_hip_stream"
"""The category of every slice on a HIP stream's track. Such a track does not name its GPU."""
RUNTIME_KERNEL_PREFIX = "__amd_rocclr_"
"""The name prefix of the internal kernels that HIP uses for copies and fills."""
ENDS_OF_RANGES = ("roctxRangePop", "roctxRangeStop")

_CATEGORIES: dict[str, SpanKind | Literal["kernel-or-copy"]] = {
    **dict.fromkeys(("rocm_hip_api", "rocm_hip", "hip_api", "HIP_RUNTIME_API", "HIP_RUNTIME_API_EXT"), "hip"),
    **dict.fromkeys(("HIP_COMPILER_API", "HIP_COMPILER_API_EXT"), "hip"),
    **dict.fromkeys(("rocm_kernel_dispatch", "kernel_dispatch", "KERNEL_DISPATCH"), "kernel"),
    **dict.fromkeys(("rocm_memory_copy", "memory_copy", "MEMORY_COPY"), "copy"),
    **dict.fromkeys((STREAM_WORK, "device_hip"), "kernel-or-copy"),
}


def category_kind(category: str) -> SpanKind | Literal["kernel-or-copy"]:
    return _CATEGORIES.get(category, "region")


def is_host_category(category: str) -> bool:
    """True if spans of this category come from the profiler's own wrappers, not from rocprofiler-sdk or the sampler."""
    return category == "rocm_ompt_api" or not (category.startswith("rocm_") or is_sampled(category))


def is_copy_name(name: str) -> bool:
    return bool(re.match(r"MEMORY_COPY_|Copy(Host|Device)To(Host|Device)$", name))


def is_scratch_name(name: str) -> bool:
    return name.startswith("SCRATCH_MEMORY_")


def direction_of(copy_name: str) -> str:
    """Returns a copy's direction, such as `host-to-device` for `MEMORY_COPY_HOST_TO_DEVICE`.

    Other names give an empty string.
    """
    ends = re.fullmatch(r"(?:MEMORY_COPY_|Copy)(host|device)_?to_?(host|device)", copy_name, re.IGNORECASE)
    return f"{ends[1]}-to-{ends[2]}".lower() if ends else ""


def is_rccl_call(name: str) -> bool:
    return name.startswith("nccl")


def is_hsa_call(category: str) -> bool:
    return bool(re.fullmatch(r"rocm_hsa(_api)?|hsa_api|HSA_\w+_API", category))


def is_sample_wrapper(name: str) -> bool:
    """True for the slice that a trace wraps around all of a thread's call stack samples. It is not a real event."""
    return name.endswith("samples [rocprof-sys]")


def is_compiler_call(name: str) -> bool:
    """True for the HIP calls that the compiler inserts to register and configure kernels."""
    return name.startswith("__hip")


def plain_call_name(name: str) -> str:
    """Returns a HIP function's name without its version suffix (`R0600`) or its per-thread-stream suffix (`_spt`)."""
    return re.sub(r"(R\d{4}|_spt)$", "", name)


def is_copy_kernel(name: str) -> bool:
    return name.startswith(f"{RUNTIME_KERNEL_PREFIX}copy")


def plain_kernel_name(name: str) -> str:
    """Returns a kernel's bare function name, such as `copy` for `void ns::copy<4>(float*) [clone .kd]`."""
    name = name.replace("(anonymous namespace)::", "").removesuffix(".kd")
    return re.split(r"[<(]", name, maxsplit=1)[0].removesuffix(" [clone .kd]").split(" ")[-1].split("::")[-1]


def without_descriptor_suffix(name: str) -> str:
    return name.removesuffix(" [clone .kd]").removesuffix(".kd")


def is_same_kernel(full_name: str, other: str) -> bool:
    """True if `other` is the same kernel name as `full_name`, or its truncated or mangled form."""
    plain, other = plain_kernel_name(full_name), without_descriptor_suffix(other)
    is_mangled = other.startswith("_Z") and f"{len(plain)}{plain}" in other
    return is_mangled or other in (without_descriptor_suffix(full_name), plain)


def plain_among(name: str, plain_names: Collection[str]) -> str:
    """Returns a kernel's bare function name, even if `name` is mangled.

    A mangled name is searched for the candidates in `plain_names`. The earliest match is returned, because a mangled
    name has the function's name before the names of its parameter types.
    """
    if not name.startswith("_Z"):
        return plain_kernel_name(name)
    places = ((name.find(f"{len(plain)}{plain}"), plain) for plain in plain_names)
    return min((place for place in places if place[0] >= 0), default=(0, name))[1]


def is_sampled(category: str) -> bool:
    return "sampling" in category
