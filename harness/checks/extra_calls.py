"""Finds recorded RCCL calls that the workload did not make."""

from collections.abc import Iterator

import numpy as np

from harness.checks.diff.pairing import pair
from harness.checks.violation import Violation
from harness.model.domains import BY_NAME
from harness.profiler.columns import depths
from harness.run.comparison import Comparison

_CALLED_BY_THE_PROFILER = "ncclCommCuDevice"
"""rocprof-sys calls this function after each collective, to find the GPU on which to count its bytes."""


def extra_rccl_calls(comparison: Comparison) -> Iterator[Violation]:
    """Yields a violation for the RCCL calls on the workload's threads that are not in the ledger.

    RCCL may call its own functions, but only from inside another RCCL call or on a thread that it started.
    """
    recorded = comparison.recorded.table(BY_NAME["rccl"])
    is_complete = not any(table.left_out for table in comparison.ledger.events or () if table.kind == "rccl")
    if not (comparison.rows and len(recorded) and is_complete) or comparison.recorded.threads_merged:
        return
    spans, is_extra = recorded.spans, np.ones(len(recorded), bool)
    _, paired = pair(comparison.rows.table(BY_NAME["rccl"]), recorded)
    is_extra[paired] = False
    checked = np.isin(spans.lane, spans.lane[paired]) & (depths(spans.start, spans.end, spans.lane) == 0)
    checked &= ~spans.having("name", _CALLED_BY_THE_PROFILER.__eq__)
    yield Violation(
        spans,
        "RCCL call",
        is_extra & checked,
        checked,
        invariant="rccl-in-ledger",
        expectation="Expected each outermost RCCL call on the workload's threads to be in the ledger",
    )
