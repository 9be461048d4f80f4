"""Which span lies directly around which, and which call caused a kernel or a copy."""

import numpy as np

from harness.profiler.columns import NONE, distinct, last_before, look_up
from harness.profiler.details import UNKNOWN, Ints, Mask
from harness.profiler.names import is_hsa_call
from harness.profiler.recording import Recording
from harness.profiler.spans import Spans


def children_of(name: str, recording: Recording) -> tuple[Mask, Mask]:
    """The spans whose parent has this name, and the kernels and copies whose call is not in the file.

    A kernel or a copy runs on no thread. It has two parents: its call, and the span directly around that call.
    """
    spans = recording.spans
    work = recording.is_of_kind("kernel") | recording.is_of_kind("copy")
    named = np.append(spans.having("name", name.__eq__), False)  # the last stands for NONE
    around = _around(spans)
    children = named[around]
    calls = _calls(recording, work, around)
    children[work] = named[calls] | ((calls != NONE) & named[around[calls]])
    orphans = np.zeros(len(spans), bool)
    orphans[work] = calls == NONE
    return children, orphans


def _around(spans: Spans) -> Ints:
    """For each span, the row of the last one that began on its lane one level further out."""
    levels = spans.lane.astype(np.int64) << 32 | spans.depth
    rows = last_before(levels - 1, np.arange(len(spans)), levels, np.ones(len(spans), bool))
    return np.where(spans.depth > 0, rows, NONE)


def _calls(recording: Recording, work: Mask, around: Ints) -> Ints:
    """The row of the call that caused each kernel and copy."""
    spans, calls = recording.spans, np.full(np.count_nonzero(work), NONE)
    if not len(calls):
        return calls
    ids = spans.correlation_id
    if (ids[work] == UNKNOWN).all():  # a trace without annotations has only flows
        ids = spans.column("flow")
    hip, hsa = recording.is_of_kind("hip"), spans.having("category", is_hsa_call)
    callers = (hip | hsa) & (ids != UNKNOWN) & (ids != 0)
    # Ids are a process's own, and a merged file holds several.
    owners = spans.column("process") if len(recording.processes) > 1 else np.zeros(len(spans), np.int64)
    for owner in distinct(owners[work]):
        rows, own = np.flatnonzero(callers & (owners == owner)), owners[work] == owner
        calls[own] = look_up(ids[rows], rows, ids[work][own], NONE)
    # Where HSA is traced too, work joins an HSA call within the HIP call.
    while (inner := (calls != NONE) & hsa[calls] & (around[calls] != NONE) & (hip | hsa)[around[calls]]).any():
        calls[inner] = around[calls[inner]]
    return calls
