"""How spans lie on threads, which the profiler's known defects disturb."""

import numpy as np

from harness.profiler.spans import Spans


def outermost(spans: Spans) -> int:
    count = 0
    for lane in np.flatnonzero(np.bincount(spans.lane)):
        own = spans[spans.lane == lane]
        after_the_last = own.start[1:] >= np.maximum.accumulate(own.start + own.duration)[:-1]
        count += 1 + int(np.sum(after_the_last | (np.diff(own.start) == 0)))  # a twin is no recursion
    return count
