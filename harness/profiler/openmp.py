"""Parses rocprofiler-sdk's names for the constants of OMPT, the OpenMP tools interface."""

_VALUES = {
    "worker": 2,
    "scope_begin": 1,
    "scope_end": 2,
    "sync_region_barrier": 1,
    "sync_region_taskwait": 5,
    "work_loop": 1,
    "mutex_critical": 5,
    "task_complete": 1,
    "task_switch": 7,
}
"""The OMPT constants that appear in the ledger of `cpu/openmp`, each with its value in the OpenMP standard."""
_WITH_SUBTYPES = ("sync_region_barrier", "work_loop")
"""The constants whose subtypes are treated as equal, because the subtype varies with the runtime and compiler."""
_PREFIXES = ("scope_", "sync_region_", "work_", "mutex_", "task_", "taskwait_", "initial", "other", "unknown")
_OTHER_CONSTANT = 0


def constant(text: str) -> int | None:
    """Converts the name of an OMPT constant to its value in the OpenMP standard. Other text gives None.

    A subtype such as `work_loop_dynamic` gets the value of `work_loop`. Any constant that is not in `_VALUES` gets 0,
    so that it matches nothing in the ledger.
    """
    general = next((name for name in _WITH_SUBTYPES if text.startswith(name)), text)
    return _VALUES.get(general, _OTHER_CONSTANT if text.startswith(_PREFIXES) else None)
