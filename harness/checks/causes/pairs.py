"""A failure told by its worst case: the call, its kernel or copy, and both their times."""

from collections.abc import Iterator

from harness.checks.causes.calls import NONE
from harness.checks.causes.work import Work
from harness.profiler.details import UNKNOWN
from harness.profiler.names import plain_kernel_name
from harness.profiler.spans import Spans
from harness.result import Bar, Finding, Reason, failed
from harness.text import listed


def work_failure(reason: Reason, what: str, work: Work, row: int, *, with_wait: bool = False) -> Finding:
    """`what` says how many are wrong, and how."""
    call = int(work.call[row])
    bars = [*_call_bars(work, call, with_wait=False), _work_bar(work, row)]
    if with_wait:
        bars += list(_call_bars(work, call, with_wait=True))[1:]
    gpu = int(work.spans[row : row + 1].gpu[0])
    return _failure(reason, what, bars, None if gpu == UNKNOWN else gpu)


def call_failure(reason: Reason, what: str, work: Work, call: int, *, with_wait: bool = False) -> Finding:
    first, *wait = _call_bars(work, call, with_wait=with_wait)
    own = [_work_bar(work, row) for row in (work.call == call).nonzero()[0][:3].tolist()]
    return _failure(reason, what, [first, *own, *wait], None)


def _failure(reason: Reason, what: str, bars: list[Bar], gpu: int | None) -> Finding:
    told = listed((f"{bar.label} from {bar.start / 1e9:.6f} to {bar.end / 1e9:.6f} s" for bar in bars), 5)
    return failed(reason, f"{what}: {told}", gpu=gpu, timeline=tuple(bars), subject=reason)


def _call_bars(work: Work, call: int, *, with_wait: bool) -> Iterator[Bar]:
    calls = work.calls.spans
    if call == NONE:
        return
    yield _bar("call", calls.label(call), calls, call, int(calls.end[call]), work.origin)
    if with_wait and (wait := int(work.waited_by[call])) not in (NONE, call):
        yield _bar("wait", calls.label(wait), calls, wait, int(calls.end[wait]), work.origin)


def _work_bar(work: Work, row: int) -> Bar:
    name = work.spans.label(row)
    label = f"kernel {plain_kernel_name(name) or name}" if work.is_kernel[row] else name
    return _bar("work", label, work.spans, row, int(work.end[row]), work.origin)


def _bar(role: str, label: str, spans: Spans, row: int, end: int, origin: int) -> Bar:
    id = int(spans[row : row + 1].correlation_id[0])
    label = f"{label[:100]} (id {id})" if id > 0 and role != "wait" else label[:100]
    return Bar(role, label, int(spans.start[row]) - origin, end - origin)
