"""Work starts after its call does, and ends before the call that waited for it returns."""

import numpy as np

from harness.checks.causes.calls import NONE
from harness.checks.causes.pairs import work_failure
from harness.checks.causes.work import Work
from harness.result import Findings, Reason
from harness.text import duration


def out_of_order(work: Work, skew: float) -> Findings:
    calls, joined = work.calls.spans, work.call != NONE
    early = np.where(joined, calls.start[work.call] - work.spans.start, 0)
    if count := np.count_nonzero(early > skew):
        what = f"{count:,} of {len(work):,} kernels and copies start before their call"
        what += f"; the worst by {duration(early.max())}"
        yield work_failure(Reason.OUT_OF_RANGE, what, work, int(early.argmax()))
    wait = work.of_call(work.waited_by, NONE)
    late = np.where((wait != NONE) & ~work.spans.unclosed, work.end - calls.end[wait], 0)
    if count := np.count_nonzero(late > skew):
        what = f"{count:,} of {len(work):,} kernels and copies end after the call that waited for them has returned"
        what += f"; the worst by {duration(late.max())}"
        yield work_failure(Reason.OUT_OF_RANGE, what, work, int(late.argmax()), with_wait=True)
