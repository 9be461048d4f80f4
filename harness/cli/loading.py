"""Imports a command, as quickly as can be."""

import gc
import os
from importlib import import_module
from typing import Any

_BLAS_THREADS = "OPENBLAS_NUM_THREADS"
_OBJECTS_BETWEEN_SWEEPS = 10_000


def load(module: str, name: str) -> Any:
    """Without OpenBLAS's thread for each core: they take time and address space, and no check multiplies matrices."""
    unset = _BLAS_THREADS not in os.environ
    os.environ.setdefault(_BLAS_THREADS, "1")
    gc.disable()  # imports make no garbage, and sweeping what they do make takes a tenth of the start-up
    try:
        return getattr(import_module(f"harness.{module}"), name)
    finally:
        gc.freeze()
        gc.set_threshold(_OBJECTS_BETWEEN_SWEEPS)
        gc.enable()
        if unset:  # a launched program must not inherit it
            del os.environ[_BLAS_THREADS]
