"""How spans lie on threads, which the profiler's known defects disturb."""

import numpy as np

from harness.profiler.columns import tally
from harness.profiler.names import ALLOCATIONS, SCRATCH, category_kind, is_sampled
from harness.profiler.recording import Recording
from harness.profiler.spans import Spans


def threads(recording: Recording) -> int:
    def on_a_thread(category: str) -> bool:
        on_own_track = is_sampled(category) or category in (ALLOCATIONS, SCRATCH)
        return category_kind(category) in ("hip", "region") and not on_own_track

    return int(np.count_nonzero(tally(recording.spans.lane[recording.spans.having("category", on_a_thread)])))


def outermost(spans: Spans) -> int:
    count = 0
    for lane in np.flatnonzero(np.bincount(spans.lane)):
        own = spans[spans.lane == lane]
        after_the_last = own.start[1:] >= np.maximum.accumulate(own.start + own.duration)[:-1]
        count += 1 + int(np.sum(after_the_last | (np.diff(own.start) == 0)))  # a twin is no recursion
    return count
