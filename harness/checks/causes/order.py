"""Work starts after its call does, and ends before the call that waited for it returns."""

import numpy as np

from harness.checks.causes.calls import NONE
from harness.checks.causes.kernels import own_kernels
from harness.checks.causes.pairs import work_failure
from harness.checks.causes.work import Work
from harness.profiler import hip
from harness.profiler.columns import numbered
from harness.profiler.details import UNKNOWN
from harness.result import Findings, Reason, failed
from harness.run.facts import Facts
from harness.text import duration

OVERLAP_FACTOR = 10
"""Times the clocks' skew. On real GPUs, neighbours on a stream overlapped by under 1 µs."""


def out_of_order(work: Work, skew: float, facts: Facts) -> Findings:
    calls, joined = work.calls.spans, work.call != NONE
    early = np.where(joined, calls.start[work.call] - work.spans.start, 0)
    if len(work.hsa_calls):
        early = np.where(work.hsa_call == NONE, early, work.hsa_calls.start[work.hsa_call] - work.spans.start)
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
    else:
        yield from _out_of_turn(work, OVERLAP_FACTOR * skew, facts)


def _out_of_turn(work: Work, most_overlap: float, facts: Facts) -> Findings:
    """A stream runs one thread's kernels one after the other."""
    calls = work.calls
    in_turn = calls.named(hip.launches) & (calls.stream != UNKNOWN) & (calls.number("flags") <= 0)
    rows = np.flatnonzero(own_kernels(work) & work.of_call(in_turn, False) & ~work.spans.unclosed)
    if calls.threads_merged or len(rows) < 2:
        return
    lines = numbered(calls.stream[work.call[rows]], calls.spans.lane[work.call[rows]])
    order = np.lexsort((work.call[rows], lines))
    earlier, later = rows[order[:-1]], rows[order[1:]]
    follows = (np.diff(lines[order]) == 0) & (work.call[earlier] != work.call[later])
    overlap = np.where(follows, work.end[earlier] - work.spans.start[later], 0)
    if count := np.count_nonzero(overlap > most_overlap):
        what = f"{count:,} of {len(rows):,} kernels start before the one ahead of them on their stream has ended"
        failure = work_failure(
            Reason.OUT_OF_RANGE, f"{what}; the worst by {duration(overlap.max())}", work, int(later[overlap.argmax()])
        )
        ends_in_turn = not np.any(follows & (work.end[later] < work.end[earlier]))
        yield facts.excuse("emulator-starts-early" if ends_in_turn else None, failure)


def calls_against_their_ids(work: Work, skew: float) -> Findings:
    """A thread's HIP and HSA calls draw their ids from one count, so they start in that order."""
    both = work.hip_calls, work.hsa_calls
    if work.traced_calls.threads_merged or work.by_flows or not len(work.hsa_calls):
        return
    ids, starts, lanes = (
        np.concatenate([getattr(one, name) for one in both]) for name in ("correlation_id", "start", "lane")
    )
    order = np.lexsort((ids, lanes))
    order = order[ids[order] > 0]
    backwards = np.where(np.diff(lanes[order]) == 0, -np.diff(starts[order]), 0)
    if count := np.count_nonzero(backwards > skew):
        worst = f"the worst, with id {ids[order[backwards.argmax() + 1]]}, by {duration(backwards.max())}"
        yield failed(
            Reason.OUT_OF_RANGE, f"{count:,} HIP and HSA calls start before the call with the id before theirs; {worst}"
        )
