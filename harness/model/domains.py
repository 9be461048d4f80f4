"""Lists the traced domains. Adding a row here makes the checks compare that domain's events between all sources."""

import re
from functools import cache
from typing import NamedTuple


class Domain(NamedTuple):
    name: str
    noun: str
    table: str
    """The name of the table in `schema.TABLES` that holds this domain's events."""
    categories: str
    """A regular expression that matches the category names that the profilers give this domain's events."""
    setting: str | None = None
    """A regular expression that matches the values in ROCPROFSYS_ROCM_DOMAINS that enable this domain."""


# fmt: off
DOMAINS = (
    Domain("hip", "HIP call", "api_call", r"rocm_hip(_api)?|hip_api|HIP_\w+_API(_EXT)?", r"hip_(\w+_)?api\w*"),
    Domain("hsa", "HSA call", "api_call", r"rocm_hsa(_api)?|hsa_api|HSA_\w+_API", r"hsa_(\w+_)?api"),
    Domain("rccl", "RCCL call", "api_call", r"rocm_rccl(_api)?|rccl(_api)?|RCCL_API(_EXT)?", r"rccl_api\w*"),
    Domain("rocdecode", "rocDecode call", "api_call", r"(rocm_)?rocdecode_api|ROCDECODE_API(_EXT)?", "rocdecode_api"),
    Domain("rocjpeg", "rocJPEG call", "api_call", r"(rocm_)?rocjpeg_api|ROCJPEG_API", "rocjpeg_api"),
    Domain("kernel", "kernel", "dispatch", r"(rocm_)?kernel_dispatch|KERNEL_DISPATCH", "kernel_dispatch"),
    Domain("copy", "copy", "copy", r"(rocm_)?memory_copy|MEMORY_COPY", "memory_copy"),
    Domain("allocation", "allocation", "allocation", r"(?i)(rocm_)?memory_allocat(e|ion)", "memory_allocation"),
    Domain("scratch", "scratch memory event", "scratch", r"(rocm_)?scratch_memory|SCRATCH_MEMORY", "scratch_memory"),
    Domain("marker", "marker", "region", r"(rocm_)?marker_api|rocm_roctx|MARKER_\w+_API", r"marker_(\w+_)?api|roctx"),
    Domain("openmp", "OpenMP region", "region", r"rocm_ompt_api|ompt|openmp|OMPT", "ompt"),
    Domain("kfd", "KFD event", "region", r"(rocm_)?kfd\w*|KFD\w*|rocm_page_migration", r"kfd_\w+|page_migration"),
    Domain("host", "host region", "region", "host"),
    Domain("user", "user region", "region", "user"),
    Domain("python", "Python call", "region", "python"),
    Domain("pthread", "pthread call", "region", "pthread"),
    Domain("numa", "NUMA call", "region", "numa"),
    Domain("mpi", "MPI call", "region", "mpi"),
    Domain("ucx", "UCX call", "region", "ucx"),
    Domain("shmem", "OpenSHMEM call", "region", "shmem"),
    Domain("kokkos", "Kokkos region", "region", "kokkos"),
    Domain("vaapi", "VA-API call", "region", "vaapi"),
    Domain("timer-samples", "sampled frame", "region", "timer_sampling"),
    Domain("overflow-samples", "sampled frame", "region", "overflow_sampling"),
)
# fmt: on
BY_NAME = {domain.name: domain for domain in DOMAINS}
UNLISTED = Domain("unlisted", "region", "region", "rocm")
"""The domain of regions with the fallback category `rocm`.

rocprof-sys has a fixed list of categories for its cached trace, and uses `rocm` for any region that is not on it.
"""


@cache
def domain_of(category: str) -> Domain:
    """Returns the domain of a span category. An unknown category becomes a new domain, so that it is still compared."""
    known = (domain for domain in (*DOMAINS, UNLISTED) if re.fullmatch(domain.categories, category))
    return next(known, Domain(category or "uncategorised", f"{category} region".strip(), "region", ""))


def is_marked_by_the_program(category: str) -> bool:
    """True for the categories of regions that a program marks itself, with ROCTx or rocprof-sys's user API."""
    return domain_of(category).name in ("user", "marker")


def named_by(setting: str) -> frozenset[str]:
    """Returns the names of the domains that a value of ROCPROFSYS_ROCM_DOMAINS enables."""
    words = re.findall(r"\w+", setting.lower())
    return frozenset(
        domain.name
        for domain in DOMAINS
        if domain.setting and any(re.fullmatch(domain.setting, word) for word in words)
    )
