"""Extracts the times of each thread's call stack samples, and infers the Linux timer tick rate from them."""

import numpy as np

from harness.profiler.details import Ints
from harness.profiler.spans import Spans

SLOWEST_TICK_HZ, USUAL_TICK_HZ = 100, 250
TICKS_HZ = (SLOWEST_TICK_HZ, USUAL_TICK_HZ, 300, 1000)
"""The tick rates that Linux can be built with. A CPU-time timer fires at most once per tick."""
_ON_A_TICK_NS = 50_000
_MIN_SHARE_ON_TICKS = 0.1
_SHARE_OF_THE_BEST_FIT = 0.7


def frames(spans: Spans) -> Spans:
    """Returns the sampled stack frames. A frame's span runs from the thread's previous sample to the current one."""
    sampled = spans[spans.having("category", "timer_sampling".__eq__)]
    return sampled[sampled.having("name", lambda name: not name.startswith("samples [")) & ~sampled.unclosed]


def times_by_thread(stacks: Spans) -> list[Ints]:
    ends, lanes = stacks.end, stacks.lane
    order = np.lexsort((ends, lanes))
    ends, lanes = ends[order], lanes[order]
    is_new = np.append(True, (ends[1:] != ends[:-1]) | (lanes[1:] != lanes[:-1]))[: len(ends)]
    ends, lanes = ends[is_new], lanes[is_new]
    return np.split(ends, np.flatnonzero(np.diff(lanes)) + 1) if len(ends) else []


def tick_hertz(threads: list[Ints]) -> int:
    """Infers the Linux kernel's tick rate (CONFIG_HZ) from the times of each thread's stack samples.

    CPU-time timers fire on a tick, so many intervals between samples are multiples of the tick period. This returns the
    lowest rate whose period fits the intervals.
    """
    if not len(intervals := np.concatenate([np.empty(0, np.int64), *map(np.diff, threads)])):
        return SLOWEST_TICK_HZ
    fits = {}
    for hertz in TICKS_HZ:
        tick = 1e9 / hertz
        on_a_tick = np.abs(intervals - np.round(intervals / tick) * tick) < _ON_A_TICK_NS
        fits[hertz] = float(on_a_tick.mean()) - 2 * _ON_A_TICK_NS / tick  # minus the share expected by chance
    if (best := max(fits.values())) < _MIN_SHARE_ON_TICKS:
        return SLOWEST_TICK_HZ
    return next(hertz for hertz in TICKS_HZ if fits[hertz] >= _SHARE_OF_THE_BEST_FIT * best)
