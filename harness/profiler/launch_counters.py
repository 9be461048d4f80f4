"""Hardware counters of a trace or a database, booked to the kernel launches that they were read for."""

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
"""Even an empty kernel has a wave, an instruction and a length."""
counts_any_work = partial(re.fullmatch, r"SQ_INSTS_[SV]ALU(_sum)?|[SV]ALUInsts")
"""Only an empty kernel has none of these."""


class Counted(NamedTuple):
    """One hardware counter, with a row for each kernel."""

    name: str
    totals: NDArray[np.float64]
    samples: Ints
    """How many values the total has."""
    instances: Ints
    """How many the kernels of its GPU usually have."""
    due: Mask
    """The kernels that must have it, as others of their GPU do."""
    strays: int
    """How many values lie within no kernel."""


def is_hardware_counter(series: Series) -> bool:
    """By rocprof-sys's name for one that is read for each kernel."""
    return series.metric not in BY_NAME and bool(re.fullmatch(r"GPU \S+ \[\d+\]", series.name))


def plain_name(counter: str) -> str:
    """Without the number of an instance."""
    return re.sub(r"\[\d+\]$", "", counter)


def wave_sizes(architectures: Collection[str]) -> tuple[int, ...]:
    """From gfx10 on, each kernel is compiled for one size or the other."""
    return (64,) if architectures and all(arch.startswith("gfx9") for arch in architectures) else (32, 64)


def per_kernel(recording: Recording) -> Iterator[Counted]:
    """rocprofv3 can be told to count only some kernels, so none is due there."""
    is_selective = recording.tool == "rocprofv3"
    counters = [one for one in recording.series if is_hardware_counter(one) or (is_selective and one.gpu is not None)]
    if not counters or not len(kernels := recording.kernels):
        return
    gpus, count = kernels.gpu, len(kernels)
    tied = np.diff(kernels.start) == 0  # with no GPU to go by, a value could belong to either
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
        due = samples > 0 if is_selective else np.isin(gpus, [series.gpu or 0 for series in own])
        totals[ambiguous] = samples[ambiguous] = 0
        yield Counted(name, totals, samples, instances, (due | (samples > 0)) & ~ambiguous, strays)


def in_recording(recording: Recording, counters: Iterable[str]) -> Counts:
    """rocprof-sys stamps a value with its kernel's start and a zero with its end. rocprofv3 has a row an instance."""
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
    """The values, each with the row of the kernel that it was read for."""
    gpus = kernels.gpu
    own = np.flatnonzero((gpus == series.gpu) | (gpus == UNKNOWN))  # a stream's track names no GPU
    if not len(own):
        own = np.arange(len(kernels))
    starts = kernels.start[own]
    ends = starts + kernels.duration[own].clip(min=1)
    launch = starts.searchsorted(series.times, side="right") - 1
    during = (launch >= 0) & (series.times < ends[launch])
    # The zero that ends one launch is no value of another that is running by then.
    closing = np.flatnonzero((series.values == 0) & np.isin(series.times, ends))
    during[closing[np.unique(series.times[closing], return_index=True)[1]]] = False
    return own[launch[during]], series.values[during]
