"""Checks the durations and sizes of spans against bounds. A failure quotes the worst span."""

from collections.abc import Callable, Mapping

import numpy as np

from harness.checks.check import Bounds
from harness.profiler.details import UNKNOWN
from harness.profiler.spans import Spans
from harness.result import Findings, Reason, failed
from harness.run.timings import elapsed
from harness.text import counted, duration, number

STATISTICS: dict[str, tuple[str, Callable[[Spans], float]]] = {
    "mean_ns": ("mean", lambda spans: float(spans.duration.mean())),
    "median_ns": ("median", lambda spans: float(np.median(spans.duration))),
    "p95_ns": ("95th percentile", lambda spans: float(np.percentile(spans.duration, 95, method="inverted_cdf"))),
    "total_ns": ("total", lambda spans: float(spans.duration.sum(dtype=float))),
    "elapsed_ns": ("elapsed time", elapsed),
}
"""For each rule key, the statistic's name in messages and the function that computes it."""

_LONGEST_NAME = 100


def quoted(spans: Spans, row: int, origin: int) -> str:
    """Returns a span's name and start time for a message. The time is relative to `origin`, the start of the run."""
    return f'"{spans.label(row)[:_LONGEST_NAME]}" at {(int(spans.start[row]) - origin) / 1e9:.6f} s'


def expected_and_found(bounds: Bounds, nanoseconds: float) -> tuple[str, str]:
    """Formats the bounds on a duration and the duration itself, such as `at most 4 ms` and `4.5 ms`.

    Both are given in nanoseconds if rounding would hide the difference.
    """
    low, high = (None if bound is None else duration(bound) for bound in (bounds.min, bounds.max))
    if (found := duration(nanoseconds)) in (low, high):
        return f"{bounds} ns", f"{nanoseconds:,.15g} ns"
    if low and high:
        return low if low == high else f"{low} to {high}", found
    return f"at least {low}" if low else f"at most {high}", found


def invalid_spans(spans: Spans, origin: int) -> Findings:
    if len(open_ := spans[spans.unclosed]):
        yield failed(
            Reason.UNCLOSED_SLICE,
            f"Expected each span to end, but {quoted(open_, 0, origin)} begins and never ends",
            "span-closed",
        )
    if len(backwards := spans[(spans.duration < 0) & ~spans.unclosed]):
        worst = int(backwards.duration.argmin())
        early = duration(-float(backwards.duration[worst]))
        message = (
            f"Expected each span to end after it starts, "
            f"but {quoted(backwards, worst, origin)} ends before it starts, by {early}"
        )
        yield failed(Reason.NEGATIVE_DURATION, message, "span-forwards")


def wrong_durations(spans: Spans, bounds: Bounds, origin: int) -> Findings:
    off = np.where(spans.unclosed | (spans.duration < 0), 0, bounds.excess(spans.duration))
    if count := np.count_nonzero(off > 0):
        worst = int(off.argmax())
        expected, found = expected_and_found(bounds, int(spans.duration[worst]))
        message = (
            f"Expected each span to last {expected}, but {quoted(spans, worst, origin)} lasts {found}. "
            f"{count:,} of {len(spans):,} are out of range"
        )
        yield failed(Reason.OUT_OF_RANGE, message, "span-duration")


def wrong_statistics(spans: Spans, wanted: Mapping[str, Bounds], what: str, origin: int) -> Findings:
    """Checks statistics of the spans' durations. `what` describes the spans in messages.

    Nothing is checked if a span is unclosed or has a negative duration, since `invalid_spans` reports that.
    """
    if spans.unclosed.any() or (spans.duration < 0).any():
        return
    for key, bounds in wanted.items():
        word, statistic = STATISTICS[key]
        if not len(spans):
            yield failed(Reason.MISSING, f"Expected at least one span for the {word}, found {what}", "span-statistic")
        elif (value := statistic(spans)) not in bounds:
            too_long = bounds.max is not None and value > bounds.max
            extreme, row = ("longest", spans.duration.argmax()) if too_long else ("shortest", spans.duration.argmin())
            worst = f"The {extreme}, {quoted(spans, int(row), origin)}, lasts {duration(int(spans.duration[row]))}"
            expected, found = expected_and_found(bounds, value)
            message = f"Expected the {word} of {what} to be {expected}, found {found}. {worst}"
            yield failed(Reason.OUT_OF_RANGE, message, "span-statistic")


def wrong_mean(count: float, nanoseconds: float, bounds: Bounds, what: str) -> Findings:
    """Checks the mean duration of the spans of several processes, given their count and their total duration."""
    if not count:
        yield failed(Reason.MISSING, f"Expected at least one span for the mean, found {what}", "span-statistic")
    elif (mean := nanoseconds / count) not in bounds:
        expected, found = expected_and_found(bounds, mean)
        yield failed(
            Reason.OUT_OF_RANGE, f"Expected the mean of {what} to be {expected}, found {found}", "span-statistic"
        )


def wrong_sizes(spans: Spans, bounds: Bounds, origin: int) -> Findings:
    sizes = spans.bytes
    if len(unsized := spans[sizes == UNKNOWN]):
        example = quoted(unsized, 0, origin)
        message = (
            f"Expected each span to have a size, "
            f"but the file holds no size for {len(unsized):,} of {counted(len(spans), 'span')}, such as {example}"
        )
        hint = (
            '"bytes" applies only to copies whose sizes are recorded; to check the size that a call requests, '
            'use "arguments"'
        )
        yield failed(Reason.MISSING, message, "span-sized", hint=hint)
    off = np.where(sizes == UNKNOWN, 0, bounds.excess(sizes))
    if count := np.count_nonzero(off > 0):
        worst = int(off.argmax())
        message = (
            f"Expected each copy to move {bounds} bytes, but {quoted(spans, worst, origin)} moves "
            f"{number(int(sizes[worst]), 'bytes')}. {count:,} of {len(spans):,} are out of range"
        )
        yield failed(Reason.OUT_OF_RANGE, message, "span-size")
