"""How rocprofiler-sdk spells the constants of OpenMP's tools interface."""

CONSTANTS = {
    "worker": 2,
    "scope_begin": 1,
    "scope_end": 2,
    "sync_region_taskwait": 5,
    "mutex_critical": 5,
    "task_complete": 1,
    "task_switch": 7,
}
"""Those that the ledger of `cpu/openmp` has, each with its number in the standard."""
