"""When a run took place, and what lies far outside it."""

import numpy as np

from harness.profiler.recording import Ints, Recording, main_region
from harness.result import Findings, Reason, failed
from harness.text import seconds

_SECOND = 10**9


def far_outside(recording: Recording) -> Findings:
    spans = recording.spans
    events: list[tuple[str, Ints]] = [(f"samples of {series.name}", series.times) for series in recording.series]
    middle = spans.start if len(spans) else max((times for _, times in events), key=len, default=spans.start)
    if run := main_region(spans):
        margin = max(run[1] - run[0], 2 * _SECOND)
    elif len(middle):
        # Nothing marks the run, and a program may do anything between bursts of traced work: be generous.
        run = int(middle[len(middle) // 10]), int(middle[-1 - len(middle) // 10])
        margin = max(300 * (run[1] - run[0]), 1800 * _SECOND)
    else:
        return
    if len(spans) and not run[0] - margin <= spans.start[0] <= spans.start[-1] <= run[1] + margin:
        events.insert(0, ("span starts", spans.start))
    if len(spans) and int(spans.start[-1]) + int(spans.duration.max()) > run[1] + margin:
        events.append(("span ends", (spans.start + spans.duration)[~spans.unclosed]))
    for what, times in events:
        if failure := _stray(what, times, run, margin, "the run"):
            yield failed(Reason.OUT_OF_RANGE, failure)
            return
    on_device = np.concatenate([recording.kernels.start, recording.copies.start])
    if len(on_device) and len(calls := recording.hip_calls):
        issued = int(calls.start[0]), int((calls.start + calls.duration).max())
        margin = max(issued[1] - issued[0], 10 * _SECOND)
        if failure := _stray("kernels and copies", on_device, issued, margin, "the HIP calls"):
            yield failed(Reason.OUT_OF_RANGE, failure)


def _stray(what: str, times: Ints, run: tuple[int, int], margin: int, name: str) -> str | None:
    if not len(times) or run[0] - margin <= int(times.min()) <= int(times.max()) <= run[1] + margin:
        return None
    strays = times[(times < float(run[0] - margin)) | (times > float(run[1] + margin))]
    time = int(strays[0]) if len(strays) else int(times.max())
    where = f"{seconds(run[0] - time)} before" if time < run[0] else f"{seconds(time - run[1])} after"
    return f"{len(strays):,} of {len(times):,} {what} lie far outside {name}: the first, at {time} ns, is {where}"
