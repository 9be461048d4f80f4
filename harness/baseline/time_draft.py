"""Drafts the bounds on time for `init --max-slowdown`."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from harness.baseline.noise import SIGNIFICANT_FACTOR, jitter
from harness.baseline.span_draft import MAX_NAMES, Check, id_of, only_in, over_all_processes
from harness.profiler.details import Ints
from harness.profiler.names import RUNTIME_KERNEL_PREFIX, direction_of
from harness.run.summary import Contents, Summary
from harness.text import duration

WIDENED = " to allow for noise"
"""The suffix on the description of a bound that was made wider than the user asked for."""

_HOST_JITTER_NS = 20e6
_MIN_INTERNAL_KERNEL_SHARE = 0.1
"""An internal kernel of the HIP runtime gets a bound only if it takes at least this fraction of all kernel time."""


class _Time(NamedTuple):
    launches: int
    total: float

    @classmethod
    def of(cls, durations: Iterable[Ints]) -> "_Time":
        parts = list(durations)
        return cls(sum(map(len, parts)), sum(float(part.sum(dtype=float)) for part in parts))


def time_checks(summary: Summary, max_slowdown: float) -> Iterator[Check]:
    """Yields checks that limit the elapsed time, and the mean time of the costliest kernels, copies and regions."""
    factor = 1 + max_slowdown / 100
    elapsed = {format: max(own.timings.elapsed, default=0) for format, own in summary.formats.items()}
    if timed := [format for format, nanoseconds in elapsed.items() if nanoseconds > 0]:
        bound = _bound("elapsed_ns", max(elapsed.values()), factor, _HOST_JITTER_NS)
        yield {"id": "program-time", "span": {}, **bound, **only_in(timed, summary)}
    for kind, times_in in (("kernel", _kernel_times), ("copy", _copy_times), ("region", _region_times)):
        by_name: dict[str, dict[str, _Time]] = defaultdict(dict)
        for format, contents in summary.formats.items():
            for name, time in times_in(contents).items():
                by_name[name][format] = time
        names = sorted(by_name, key=lambda name: (-max(time.total for time in by_name[name].values()), name))
        for name in names[:MAX_NAMES]:
            span = {"kind": kind, "name": name}
            yield from _mean_check(f"{id_of(kind, name)}-time", span, by_name[name], factor, summary)
        if kind == "kernel" and names[MAX_NAMES:]:
            together = {format: _all_kernels(contents) for format, contents in summary.formats.items()}
            yield from _mean_check("every-kernel-time", {"kind": kind}, together, factor, summary)


def _all_kernels(contents: Contents) -> _Time:
    return _Time.of(part for parts in contents.timings.kernels.values() for part in parts)


def _kernel_times(contents: Contents) -> dict[str, _Time]:
    times = {name: _Time.of(parts) for name, parts in contents.timings.kernels.items()}
    least = _MIN_INTERNAL_KERNEL_SHARE * sum(time.total for time in times.values())
    return {
        name: time
        for name, time in times.items()
        if name and (time.total >= least or RUNTIME_KERNEL_PREFIX not in name)
    }


def _copy_times(contents: Contents) -> dict[str, _Time]:
    copies = contents.timings.copies.items()
    return {
        name: _Time.of(part for (way, _), parts in copies if way == (direction_of(name) or name) for part in parts)
        for name in filter(None, contents.names["copy"])
    }


def _region_times(contents: Contents) -> dict[str, _Time]:
    """Returns the times of the regions that are long enough in total for their slowdown to stand out from noise."""
    times = {name: _Time.of(parts) for name, parts in contents.timings.regions.items()}
    return {name: time for name, time in times.items() if name and time.total >= _HOST_JITTER_NS}


def _mean_check(id: str, span: Check, times: Mapping[str, _Time], factor: float, summary: Summary) -> Iterator[Check]:
    if timed := {format: time for format, time in times.items() if time.total}:
        slowest = max(timed.values(), key=lambda time: time.total / time.launches)
        noise = _HOST_JITTER_NS / slowest.launches if span["kind"] == "region" else jitter(slowest.launches)
        # In a simulation the CPU does the work, and its speed varies far more than a GPU's.
        allowance = math.inf if summary.simulated else noise
        bound = _bound("mean_ns", slowest.total / slowest.launches, factor, allowance)
        yield {"id": id, "span": span, **bound, **only_in(list(timed), summary), **over_all_processes(summary)}


def _bound(key: str, nanoseconds: float, factor: float, allowance: float) -> Check:
    """Returns the part of a drafted check that limits a duration: the maximum under `key`, and a description.

    The maximum is the measured duration multiplied by `factor`. For short durations, that margin could be smaller than
    the timing noise. The margin is then widened to `allowance` nanoseconds, but not beyond the measured duration
    itself.
    """
    asked = factor * nanoseconds
    limit = max(asked, min(nanoseconds + allowance, SIGNIFICANT_FACTOR * nanoseconds))
    before = duration(nanoseconds).replace("µ", "u")  # json.dumps would escape the µ
    description = f"{before} in the trusted run, plus {100 * (limit / nanoseconds - 1):,.4g}%"
    return {key: {"max": math.ceil(min(limit, 2**63))}, "description": description + (WIDENED if limit > asked else "")}
