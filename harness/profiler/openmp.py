"""Maps rocprofiler-sdk's names for the constants of OMPT, the OpenMP tools interface, to their values."""

CONSTANTS = {
    "worker": 2,
    "scope_begin": 1,
    "scope_end": 2,
    "sync_region_taskwait": 5,
    "mutex_critical": 5,
    "task_complete": 1,
    "task_switch": 7,
}
"""The OMPT constants that appear in the ledger of `cpu/openmp`, each with its value in the OpenMP standard."""
