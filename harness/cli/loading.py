"""Imports a command's module as quickly as possible."""

import gc
import os
from importlib import import_module
from typing import Any

_BLAS_THREADS = "OPENBLAS_NUM_THREADS"
_GC_THRESHOLD = 10_000


def load(module: str, name: str) -> Any:
    """Imports `harness.<module>` and returns its attribute `name`.

    OpenBLAS is limited to one thread, because its threads cost time and address space and no check multiplies matrices.
    """
    unset = _BLAS_THREADS not in os.environ
    os.environ.setdefault(_BLAS_THREADS, "1")
    gc.disable()  # imports create little garbage, and collecting during them takes a tenth of the start-up time
    try:
        return getattr(import_module(f"harness.{module}"), name)
    finally:
        gc.freeze()
        gc.set_threshold(_GC_THRESHOLD)
        gc.enable()
        if unset:  # a launched program must not inherit the limit
            del os.environ[_BLAS_THREADS]
