"""Hardware counters of a trace or a database, booked to the kernel launches that they were read for."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from harness.profiler.columns import distinct
from harness.profiler.counts import Counts
from harness.profiler.details import UNKNOWN, Ints
from harness.profiler.families import spellings
from harness.profiler.names import plain_kernel_name
from harness.profiler.recording import Recording, Series
from harness.profiler.spans import Spans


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
