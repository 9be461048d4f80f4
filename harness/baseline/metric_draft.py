"""Drafts the checks on a run's GPU metrics and other counters."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from harness.baseline.span_draft import Check, only_in
from harness.profiler.metrics import BY_NAME
from harness.run.participants import NOISE_KB
from harness.run.summary import Readings, Summary

TOLERANCE_FACTOR = 4
"""The drafted bounds allow a link to carry this many times less or more traffic than in the trusted run."""

_BUSY_SAMPLES = 5
_CEILINGS = {
    "gpu.temperature": 120,
    "gpu.power": 1500,
    "gpu.memory": 320_000,
    "gpu.gfx_clock": 4000,
    "gpu.memory_clock": 4000,
    "xgmi.width": 16,
    "xgmi.speed": 64,
    "pcie.width": 16,
    "pcie.speed": 640,
}
"""The highest value that current hardware can report for each metric, in the metric's unit.

Drafted rules use these as upper bounds, because the trusted run may have missed the peaks.
"""
_HEADROOM = 1.25
_FASTEST_LINK = 300_000_000
"""The cap on the XGMI transfer rate that a drafted rule allows, in KB/s.

It is four times the rated bandwidth of the fastest link. The driver updates its byte counters in bursts, so the rate
between two samples can exceed the link's real bandwidth.
"""


def active_gpus(summary: Summary) -> set[int | None]:
    return {
        gpu
        for contents in summary.formats.values()
        for metric, places in contents.metrics.items()
        for (gpu, _), one in places.items()
        if _is_busy(metric, one) or _carries_traffic(metric, one)
    }


def metric_checks(summary: Summary) -> Iterator[Check]:
    others: dict[str, list[str]] = defaultdict(list)
    polled = []
    for metric in sorted({name for contents in summary.formats.values() for name in contents.metrics if name}):
        having = {format: own for format, own in summary.formats.items() if metric in own.metrics}
        if metric == "gpu.memory" and "rocpd" in having:  # a cached trace scales it wrongly
            having = {"rocpd": having["rocpd"]}
        scope = only_in(list(having), summary)
        if any(own.processes_with[metric] < own.processes for own in having.values()):
            scope["processes"] = "any"
        if metric in BY_NAME:
            series = [one for own in having.values() for one in own.metrics[metric].values()]
            polled += [] if scope else [metric]
            for word, expectation in _expectations(metric, series):
                yield {"id": f"{metric}-{word}", "metric": metric, **expectation, **scope}
        else:  # CPU and hardware counters vary too much between runs to be given bounds
            others[json.dumps(scope)].append(_with_wildcard_index(metric))
    if {"xgmi.read", "xgmi.write"} <= set(polled):
        yield {"id": "xgmi-same-links", "metric": ["xgmi.read", "xgmi.write"], "expect": "same-links"}
    if polled:
        yield {"id": "sampling-steady", "metric": polled, "expect": "sampled"}
    for key, metrics in others.items():
        scope, names = json.loads(key), list(dict.fromkeys(metrics))
        yield {"id": f"counters-{scope.get('format', '')}", "metric": names, "expect": "present", **scope}


def _with_wildcard_index(counter: str) -> str:
    """Replaces a counter's index with a wildcard, since another machine has other cores and agents.

    For example, `CPU Frequency [3]` becomes `CPU Frequency *`.
    """
    pattern = re.sub(r"\[\d+\]", "*", counter)
    return counter if "[" in pattern else pattern


def _expectations(metric: str, series: Sequence[Readings]) -> Iterator[tuple[str, Check]]:
    low, high = min(one.low for one in series), max(one.high for one in series)
    if BY_NAME[metric].accumulates:
        yield "never-decreases", {"expect": "never-decreases"}
        if growth := [one.growth for one in series if _carries_traffic(metric, one)]:
            yield "grows", {"expect": "grows", "min": _rounded(min(growth) / TOLERANCE_FACTOR)}
            # All of a link's growth could fall between two samples. The check treats them as at least 0.1 s apart.
            rate = min(10 * TOLERANCE_FACTOR * max(growth), _FASTEST_LINK)
            yield "possible", {"expect": "between", "min": 0, "max_rate": _rounded(rate)}
    elif BY_NAME[metric].unit == "%":
        yield "in-range", {"expect": "between", "min": 0, "max": 100}
        if any(_is_busy(metric, one) for one in series):
            yield "reaches", {"expect": "reaches", "min": 1}
    elif ceiling := _CEILINGS.get(metric):
        # An idle link drops to its lowest width and speed, so the minimum only requires it to be up.
        is_never_zero = metric.endswith((".width", ".speed", ".temperature")) and low > 0
        most = ceiling if high <= ceiling else _rounded(min(_HEADROOM * high, BY_NAME[metric].possible[1]))
        if metric == "gpu.memory" and high > 0:  # memory use depends on the program, and a short run can miss its peak
            most = min(most, _rounded(TOLERANCE_FACTOR * TOLERANCE_FACTOR * high))
        yield "in-range", {"expect": "between", "min": int(is_never_zero), "max": most}
    else:
        yield "in-range", {"expect": "between", "min": 0}


def _is_busy(metric: str, readings: Readings) -> bool:
    return metric in ("gpu.busy", "gpu.sdma") and readings.nonzero >= _BUSY_SAMPLES


def _carries_traffic(metric: str, readings: Readings) -> bool:
    return metric in ("xgmi.read", "xgmi.write") and readings.growth > NOISE_KB


def _rounded(value: float) -> float:
    """Rounds to two significant digits, so that nobody mistakes the bound for a measured value."""
    rounded = float(f"{min(value, 1e300):.2g}")
    return int(rounded) if 1 <= rounded < 1e15 and rounded.is_integer() else rounded
