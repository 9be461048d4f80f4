"""Tests whether the ROCm profiler records correct data on this machine.

The names in `__all__` are the public API. They are imported on first use, so that the pytest plugin does not slow down
the tests of other projects.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from harness.errors import HarnessError, UsageError
    from harness.pipeline import validate
    from harness.result import Result, Status
    from harness.run.run import open_run

__all__ = ["HarnessError", "Result", "Status", "UsageError", "open_run", "validate"]

_MODULE_OF = {
    "HarnessError": "errors",
    "UsageError": "errors",
    "Result": "result",
    "Status": "result",
    "open_run": "run.run",
    "validate": "pipeline",
}


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    return getattr(import_module(f"harness.{_MODULE_OF[name]}"), name)
