"""Lists the span categories and timemory components that any version of the profilers writes."""

# fmt: off
_ROCPROF_SYS = frozenset((
    "host", "user", "python", "kokkos", "mpi", "ucx", "shmem", "pthread", "numa", "vaapi", "rccl", "ompt", "causal",
    "rocprofsys", "comm_data", "amd_smi", "sampling", "timer_sampling", "overflow_sampling", "process_sampling",
    "rocm", "rocm_hip_api", "rocm_hsa_api", "rocm_marker_api", "rocm_ompt_api", "rocm_rccl_api", "rocm_rocdecode_api",
    "rocm_rocjpeg_api", "rocm_hip_stream", "rocm_kernel_dispatch", "rocm_memory_copy", "rocm_memory_allocate",
    "rocm_scratch_memory", "rocm_page_migration", "rocm_counter_collection", "rocm_kfd_page_fault",
    "rocm_kfd_page_migrate", "rocm_kfd_queue", "rocm_kfd_event_queue", "rocm_kfd_event_dropped_events",
    "rocm_kfd_event_unmap_from_gpu",
))
_OMNITRACE = frozenset((
    "rocm_hip", "rocm_hsa", "rocm_roctx", "rocm_rccl", "rocm_smi", "device_hip", "device_hsa",
))
_ROCPROFV3_TRACE = frozenset((
    "hip_api", "hsa_api", "marker_api", "rccl_api", "rocdecode_api", "rocjpeg_api", "openmp", "kernel_dispatch",
    "memory_copy", "memory_allocation", "scratch_memory", "counter_collection",
))
_ROCPROFV3_DATABASE = frozenset((
    "HIP_RUNTIME_API", "HIP_RUNTIME_API_EXT", "HIP_COMPILER_API", "HIP_COMPILER_API_EXT", "HSA_CORE_API",
    "HSA_AMD_EXT_API", "HSA_IMAGE_EXT_API", "HSA_FINALIZE_EXT_API", "MARKER_CORE_API", "MARKER_CORE_RANGE_API",
    "MARKER_CONTROL_API", "MARKER_NAME_API", "RCCL_API", "RCCL_API_EXT", "ROCDECODE_API", "ROCDECODE_API_EXT",
    "ROCJPEG_API", "OMPT", "KERNEL_DISPATCH", "MEMORY_COPY", "MEMORY_ALLOCATION", "SCRATCH_MEMORY",
))
COMPONENTS = frozenset((
    "wall_clock", "trip_count", "cpu_clock", "cpu_util", "user_clock", "system_clock", "thread_cpu_clock",
    "thread_cpu_util", "process_cpu_clock", "process_cpu_util", "monotonic_clock", "monotonic_raw_clock", "peak_rss",
    "page_rss", "current_peak_rss", "virtual_memory", "num_major_page_faults", "num_minor_page_faults", "num_io_in",
    "num_io_out", "read_bytes", "written_bytes", "read_char", "written_char", "papi_array", "papi_vector",
    "sampling_wall_clock", "sampling_cpu_clock", "sampling_percent",
))
# fmt: on
SPAN_CATEGORIES = _ROCPROF_SYS | _OMNITRACE | _ROCPROFV3_TRACE | _ROCPROFV3_DATABASE


def used_by_one_format(one: str, other: str) -> bool:
    """True if both category names occur in the same file format, which means that they are different categories.

    Otherwise they could be two formats' names for one category, like `rocm_hip_api` and `hip_api`.
    """
    writers = _ROCPROF_SYS, _OMNITRACE, _ROCPROFV3_TRACE, _ROCPROFV3_DATABASE, COMPONENTS
    return any(one in names and other in names for names in writers)
