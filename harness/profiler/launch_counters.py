"""Assigns the hardware counter values in a trace or database to the kernel launches that they belong to."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.grouping import grouped
from harness.profiler.columns import distinct
from harness.profiler.counts import Counts
from harness.profiler.details import UNKNOWN, Ints, Mask
from harness.profiler.families import spellings
from harness.profiler.metrics import BY_NAME
from harness.profiler.names import plain_kernel_name
from harness.profiler.recording import Recording, Series
from harness.profiler.spans import Spans

counts_waves = partial(re.fullmatch, r"SQ_WAVES(_sum)?|Wavefronts")
counts_every_kernel = partial(
    re.fullmatch, r"(SQ_(WAVES|INSTS|(WAVE_|BUSY_|BUSY_CU_)?CYCLES)|GRBM_(COUNT|GUI_ACTIVE))(_sum)?|Wavefronts|GPUBusy"
)
"""Matches the counters that are nonzero for every kernel.

Even an empty kernel runs a wave, executes an instruction and takes some cycles.
"""
counts_any_work = partial(re.fullmatch, r"SQ_INSTS_[SV]ALU(_sum)?|[SV]ALUInsts")
"""Matches the ALU instruction counters, which are 0 only for an empty kernel."""


class CounterTotals(NamedTuple):
    """The values of one hardware counter. Each array has one row per kernel launch."""

    name: str
    totals: NDArray[np.float64]
    samples: Ints
    """The number of values that were summed into each launch's total."""
    instances: Ints
    """The number of values that each launch should have for this counter.

    rocprofv3 writes one value per instance of the hardware block, so the median over the launches on the same GPU is
    expected. rocprof-sys writes a single value.
    """
    expected: Mask
    """A mask of the launches that must have this counter, because other launches on their GPU have it."""
    strays: int
    """The number of nonzero values that belong to no launch, because no kernel was running at their timestamp."""


def is_hardware_counter(series: Series) -> bool:
    """True if the series is named like a hardware counter of rocprof-sys, such as `GPU SQ_WAVES [0]`."""
    return series.metric not in BY_NAME and bool(re.fullmatch(r"GPU \S+ \[\d+\]", series.name))


def plain_name(counter: str) -> str:
    """Returns a counter's name without its instance suffix, such as `[3]`."""
    return re.sub(r"\[\d+\]$", "", counter)


def wave_sizes(architectures: Collection[str]) -> tuple[int, ...]:
    """Returns the possible wavefront sizes on these architectures. From gfx10 on, a kernel may use either 32 or 64."""
    return (64,) if architectures and all(arch.startswith("gfx9") for arch in architectures) else (32, 64)


def per_kernel(recording: Recording) -> Iterator[CounterTotals]:
    """Yields each hardware counter's total for each kernel launch.

    rocprofv3 can be asked to count only some kernels, so its files may validly have launches without a value.
    """
    is_selective = recording.tool == "rocprofv3"
    counters = [one for one in recording.series if is_hardware_counter(one) or (is_selective and one.gpu is not None)]
    if not counters or not len(kernels := recording.kernels):
        return
    gpus, count = kernels.gpu, len(kernels)
    tied = np.diff(kernels.start) == 0  # if the GPU is unknown, a value could belong to either kernel
    ambiguous = (np.append(tied, False) | np.append(False, tied)) & (gpus == UNKNOWN)
    for name, own in grouped(counters, lambda series: series.metric).items():
        totals, samples, instances, strays = np.zeros(count), np.zeros(count, np.int64), np.ones(count, np.int64), 0
        for series in own:
            rows, values = by_launch(series, kernels)
            on_its_gpu = np.isin(gpus[rows], (series.gpu or 0, UNKNOWN))
            rows, values = rows[on_its_gpu], values[on_its_gpu]
            totals += np.bincount(rows, values, count)
            samples += (found := np.bincount(rows, minlength=count))
            strays += int(np.count_nonzero(series.values) - np.count_nonzero(values))
            if is_selective and len(rows):
                instances[gpus == series.gpu] = np.median(found[rows])
        expected = samples > 0 if is_selective else np.isin(gpus, [series.gpu or 0 for series in own])
        totals[ambiguous] = samples[ambiguous] = 0
        yield CounterTotals(name, totals, samples, instances, (expected | (samples > 0)) & ~ambiguous, strays)


def in_recording(recording: Recording, counters: Iterable[str]) -> Counts:
    """Returns the values of these counters for each kernel launch in a trace or database.

    rocprof-sys writes a value at a kernel's start and a zero at its end. rocprofv3 writes one row per counter instance.
    """
    kernels = recording.kernels
    plain = {code: plain_kernel_name(kernels.strings[code]) for code in distinct(kernels.name).tolist()}
    names = [plain[code] for code in kernels.name.tolist()]
    counts = Counts([recording.path], Counter(names), archs={agent.arch for agent in recording.agents})
    wanted = {name.upper() for counter in counters for name in spellings(counter)}
    sums: dict[tuple[str, int], float] = defaultdict(float)
    for series in recording.series:
        if names and series.metric.upper() in wanted:
            rows, values = by_launch(series, kernels)
            for row, value in zip(rows.tolist(), values.tolist(), strict=True):
                sums[series.metric, row] += value
    for (counter, row), value in sorted(sums.items()):
        counts.add(names[row], counter, value)
    return counts


def by_launch(series: Series, kernels: Spans) -> tuple[Ints, NDArray[np.float64]]:
    """Matches a series' values to kernels by time. Returns the kernel row of each matched value, and those values."""
    gpus = kernels.gpu
    own = np.flatnonzero((gpus == series.gpu) | (gpus == UNKNOWN))  # a stream's track does not name its GPU
    if not len(own):
        own = np.arange(len(kernels))
    starts = kernels.start[own]
    ends = starts + kernels.duration[own].clip(min=1)
    launch = starts.searchsorted(series.times, side="right") - 1
    during = (launch >= 0) & (series.times < ends[launch])
    # The zero that ends one launch must not count as a value of another launch that has already started.
    closing = np.flatnonzero((series.values == 0) & np.isin(series.times, ends))
    during[closing[np.unique(series.times[closing], return_index=True)[1]]] = False
    return own[launch[during]], series.values[during]
