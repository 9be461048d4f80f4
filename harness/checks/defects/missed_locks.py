"""Recognises the wrong lock calls of a thread whose pthread_create call the profiler missed.

The profiler ignores such a thread's locks until it records another region on the thread. It also misses the thread's
end, so it then records the locks that its own destructors take.
"""

import sys

from harness.checks.cpu_ledgers.regions import clock_offset, spans_named, with_marks
from harness.checks.defects.case import Case
from harness.checks.defects.expected_calls import Call, are_recorded, calls_in
from harness.checks.defects.threads import starts_during_a_create
from harness.grouping import grouped
from harness.profiler.names import is_sampled
from harness.profiler.spans import Spans
from harness.run.totals import names_in

_MUTEX_CALLS = ("pthread_mutex_lock", "pthread_mutex_unlock")


def differ_only_on_missed_threads(case: Case) -> bool:
    """True if a legacy trace differs from the ledger only by the lock calls of threads that the profiler missed.

    The trace must lack one pthread_create call for each of those threads.
    """
    ledger = case.facts.ledger
    if not ledger or case.recording.mode != "legacy":
        return False
    trace = with_marks(case.recording)
    calls = grouped(calls_in(ledger, case.facts), lambda call: call.thread)
    spans, offset = spans_named(trace, names_in(ledger.threads)), clock_offset(ledger.threads, trace)
    threads = {*calls, *spans.thread.tolist()}
    wrong = [tid for tid in threads if not are_recorded(calls.get(tid, []), spans[spans.thread == tid], offset)]
    creates = spans_named(trace, ["pthread_create"])
    started = max(len(threads - {ledger.pid}), len(spans_named(trace, ["pthread_join"])))
    if ledger.pid in wrong or not 0 < len(wrong) <= started - len(creates):
        return False
    others = trace.spans[
        ~trace.spans.having("name", _MUTEX_CALLS.__contains__) & ~trace.spans.having("category", is_sampled)
    ]
    for tid in wrong:
        own = calls.get(tid, [])
        noticed = int(others.start[others.thread == tid].min(initial=sys.maxsize))
        first = min([noticed, *(call.start[0] + offset for call in own)])
        if not starts_during_a_create(first, creates[creates.thread != tid]):
            return False
        if not _has_locks_from(noticed, own, spans[spans.thread == tid], offset):
            return False
    return True


def _has_locks_from(noticed: int, calls: list[Call], spans: Spans, offset: int) -> bool:
    """True if one thread's spans match its calls, apart from the locks before `noticed` and after its last call.

    `noticed` is the time of the first other region that the profiler recorded on the thread.
    """
    expected = [call for call in calls if call.name not in _MUTEX_CALLS or call.start[0] + offset > noticed]
    last_end = max([noticed, *(call.end[1] + offset for call in calls)])
    in_destructors = spans.having("name", _MUTEX_CALLS.__contains__) & (spans.start > last_end)
    return are_recorded(expected, spans[~in_destructors], offset)
