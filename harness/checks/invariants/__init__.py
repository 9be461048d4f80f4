"""The table of invariants. Each is a function in one of these modules, which only selects the offending rows."""

from harness.checks.invariants import annotations, calls, copies, ids, kernels, order, places, possible, series, spans
from harness.checks.invariants.table import OF_SOURCE, OF_TABLE, OF_WORK

__all__ = [
    "OF_SOURCE",
    "OF_TABLE",
    "OF_WORK",
    "annotations",
    "calls",
    "copies",
    "ids",
    "kernels",
    "order",
    "places",
    "possible",
    "series",
    "spans",
]
