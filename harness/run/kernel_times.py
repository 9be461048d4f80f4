"""Sums the run time of each kernel over all processes of a run."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec import Struct, field

from harness.model.domains import BY_NAME
from harness.model.table import Table
from harness.profiler.columns import blocks
from harness.profiler.names import without_descriptor_suffix
from harness.profiler.recording import Recording
from harness.result import KernelTime

MAX_KERNELS = 20


class KernelTimes(Struct):
    """The number of launches and the total nanoseconds of each kernel, keyed by the kernel's name."""

    launches: Counter[str] = field(default_factory=Counter)
    nanoseconds: Counter[str] = field(default_factory=Counter)

    def add(self, other: "KernelTimes") -> None:
        self.launches.update(other.launches)
        self.nanoseconds.update(other.nanoseconds)

    def longest(self) -> tuple[KernelTime, ...]:
        names = sorted(self.launches, key=lambda name: (-self.nanoseconds[name], name))
        return tuple(KernelTime(name, self.launches[name], self.nanoseconds[name]) for name in names[:MAX_KERNELS])


def kernel_times(recordings: Sequence[Recording]) -> KernelTimes:
    """Sums the kernel times of one process, using whichever of its files has the most kernels.

    A kernel with no valid end time is counted, but adds no time.
    """
    recording = max(recordings, key=lambda one: (len(one.kernels), one.format == "rocpd"))
    kernels, times = recording.kernels, KernelTimes()
    codes = kernels.codes("name")
    totals = np.zeros(max(codes, default=-1) + 1)
    for block in blocks(len(kernels)):
        spans = kernels[block]
        durations = spans.duration
        if recording.conventions.has_flows and spans.depth.any():  # Perfetto swaps the ends of overlapping slices
            durations = Table("", BY_NAME["kernel"], spans, recording.conventions).end - spans.start
        totals += np.bincount(spans.name, np.where(spans.unclosed, 0, durations.clip(0)), len(totals))
    for code, count in codes.items():
        name = without_descriptor_suffix(kernels.strings[code])
        times.launches[name] += count
        times.nanoseconds[name] += int(totals[code])
    return times
