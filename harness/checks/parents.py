"""Finds each span's parent: the span that directly encloses it or, for a kernel or copy, the call that caused it."""

import numpy as np

from harness.model.source import Source
from harness.profiler.columns import NONE, last_before
from harness.profiler.details import Ints, Mask
from harness.profiler.names import is_hsa_call
from harness.profiler.recording import Recording
from harness.profiler.spans import Spans


def children_of(name: str, recording: Recording) -> tuple[Mask, Mask]:
    """Finds the spans whose parent is called `name`.

    Returns two masks: those spans, and the kernels and copies whose call is not in the file. A kernel or a copy has two
    parents: its call, and the span that directly encloses that call.
    """
    spans = recording.spans
    work = recording.is_of_kind("kernel") | recording.is_of_kind("copy")
    named = np.append(spans.having("name", name.__eq__), False)  # the extra last entry is for NONE
    around = _enclosing_rows(spans)
    children = named[around]
    calls = _calls(recording, work, around)
    children[work] = named[calls] | ((calls != NONE) & named[around[calls]])
    orphans = np.zeros(len(spans), bool)
    orphans[work] = calls == NONE
    return children, orphans


def _enclosing_rows(spans: Spans) -> Ints:
    """Returns the row of the span that directly encloses each span on its track, or NONE at depth 0."""
    levels = spans.lane.astype(np.int64) << 32 | spans.depth
    rows = last_before(levels - 1, np.arange(len(spans)), levels, np.ones(len(spans), bool))
    return np.where(spans.depth > 0, rows, NONE)


def _calls(recording: Recording, work: Mask, around: Ints) -> Ints:
    """Returns the row of the call that caused each kernel and copy."""
    calls = np.full(len(recording.spans), NONE)
    for own in Source("", recording).processes:
        for among, rows in ((own.hsa_calls, own.hsa_call), (own.hip_calls, own.call)):
            calls[own.spans.rows[rows != NONE]] = among.rows[rows[rows != NONE]]
    # Without a HIP call, the outermost HSA call is the cause.
    calls, hsa = calls[work], np.append(recording.spans.having("category", is_hsa_call), False)
    while (inner := hsa[calls] & hsa[around[calls]]).any():
        calls[inner] = around[calls[inner]]
    return calls
