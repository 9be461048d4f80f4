"""Invariants for GPU sensors: memory use reflects the recorded allocations, and load reflects the kernels.

Only lower bounds are checked, because other processes on the same GPU can raise both readings.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from harness.checks.invariants.table import OF_SOURCE, Context, examined
from harness.checks.readings import STALE_SECONDS
from harness.checks.violation import Outcomes
from harness.model.source import Source
from harness.model.work import Work
from harness.profiler import hip
from harness.profiler.columns import NONE, distinct
from harness.profiler.details import UNKNOWN, Ints
from harness.profiler.metrics import allocates_host_memory, title
from harness.profiler.recording import Series
from harness.profiler.spans import Spans
from harness.result import Reason, failed, warned
from harness.run.requested import requested_settings
from harness.text import number, seconds

SHARE_IN_USE = 0.9
"""The fraction of the allocated bytes that memory use must reach.

The margin allows for a profiler that counts 1,024 KB as 1 MB.
"""
MIN_ALLOCATED_BYTES = 16 * 2**20
"""Smaller totals are not checked, because the runtime's own allocations and frees hide them."""
SHORTEST_LOAD_NS, MIN_SAMPLES = 500_000_000, 5
_STALE_NS = int(STALE_SECONDS * 1e9)

Judge = Callable[[Series], str | None]
"""A function that describes what is wrong with a series, or returns None if nothing is."""


@OF_SOURCE.add(
    "derived",
    "memory-covers-allocations",
    Reason.MISMATCH,
    "Expected a GPU's memory use to be at least the size of its live allocations",
    also={
        "samples-on-their-gpu": (
            "Expected kernels and allocations to raise the load and memory use of their own GPU, not of another"
        )
    },
)
def _memory_covers_allocations(source: Source, context: Context) -> Outcomes:
    if not source.recording.metric("gpu.memory") or source.coverage != "exact":
        return
    if requested_settings(context.facts.run, source.recording).has_filter("hip"):
        return
    if allocates_host_memory(context.facts.architectures, (agent.product for agent in source.recording.agents)):
        return
    for work in source.processes:
        calls = work.calls
        if not (allocates := calls.named(hip.allocates_on_device)).any():
            continue
        frees = calls.spans[calls.named(hip.frees_memory)]
        frees = frees[frees.argument("ptr", "dev_ptr", parse=hip.number) != 0]
        unfreed = max(int(allocates.sum()) - len(frees), 0)
        for device in distinct(calls.chosen_device[allocates]).tolist():
            own = calls.spans[allocates & (calls.chosen_device == device)]
            if device >= 0 and own.argument("size", "sizeBytes", parse=hip.number).sum() >= MIN_ALLOCATED_BYTES:
                judge = _against_allocations(own, frees, unfreed)
                yield from _on_its_gpu("gpu.memory", _gpu_of(device, work, source), judge, source, context)


def _against_allocations(allocations: Spans, frees: Spans, unfreed: int) -> Judge:
    """Returns a function that checks that a GPU's sampled memory use covers the memory that the program has allocated.

    The calls do not show which buffer was freed or which allocation failed, so the lowest possible amount is used. Each
    free is assumed to release the largest buffer. `unfreed` more of the largest allocations are assumed to have failed.
    """
    order = np.argsort(allocations.end)
    ends, sizes = allocations.end[order], allocations.argument("size", "sizeBytes", parse=hip.number)[order].clip(min=0)
    allocated, largest = (np.append(0, np.cumsum(column)) / 1e6 for column in (sizes, np.sort(sizes)[::-1]))

    def live(times: Ints) -> NDArray[np.float64]:
        gone = np.minimum(frees.start.searchsorted(times + _STALE_NS) + unfreed, len(sizes))
        return np.asarray(allocated[ends.searchsorted(times - _STALE_NS)] - largest[gone])

    def judge(series: Series) -> str | None:
        expected = np.where(series.unsupported, 0, live(series.times))
        row = int(np.nan_to_num(SHARE_IN_USE * expected - series.values, nan=-np.inf).argmax())
        if series.values[row] < SHARE_IN_USE * expected[row] - 1:
            return (
                f"Expected {title(series.metric)} to be at least the {number(expected[row], 'MB')} that are "
                f"allocated, found {number(series.values[row], 'MB')} {allocations.at(series.times[row])}"
            )
        began_before = series.times[0] + _STALE_NS < allocations.start[0]
        if began_before and (rise := np.ptp(series.readings)) < expected.max() / 2 - 1:
            return (
                f"Expected {title(series.metric)} to rise as {number(expected.max(), 'MB')} are allocated, "
                f"found a rise of {number(rise, 'MB')}"
            )
        return None

    return judge


def _gpu_of(device: int, work: Work, source: Source) -> int:
    """Returns the GPU index of a HIP device: from the run record, or else from where the device's kernels ran."""
    if source.gpus_by_device is not None and device < len(source.gpus_by_device):
        return int(source.gpus_by_device[device])
    launched = work.is_kernel & (work.call != NONE)
    gpus = distinct(work.spans.gpu[launched][work.calls.device[work.call[launched]] == device])
    return int(gpus[0]) if len(gpus) == 1 else UNKNOWN


@OF_SOURCE.add(
    "derived",
    "busy-follows-kernels",
    Reason.MISMATCH,
    "Expected a GPU's busy percentage to be above 0 while it runs kernels",
)
def _busy_follows_kernels(source: Source, context: Context) -> Outcomes:
    """Checks that a GPU's load is above 0 while it runs kernels.

    Emulated runs are skipped, because the emulator's load readings are modelled only for the built-in workloads.
    """
    if not source.recording.metric("gpu.busy") or ((record := context.facts.run.record) and record.emulated):
        return
    kernels = source.recording.kernels
    gpus = kernels.gpu
    for gpu in distinct(gpus).tolist():
        own = kernels[(gpus == gpu) & ~kernels.unclosed]
        if (load := int(own.duration.sum())) >= SHORTEST_LOAD_NS and 2 * load >= own.end.max() - own.start[0]:
            yield from _on_its_gpu("gpu.busy", gpu, _against_load(own, load), source, context)


def _against_load(kernels: Spans, load: int) -> Judge:
    def judge(series: Series) -> str | None:
        during = series.values[(series.times > kernels.start[0]) & (series.times < kernels.end.max())]
        if len(during) >= MIN_SAMPLES and not during.any():
            return (
                f"Expected {title(series.metric)} to be above 0 while kernels run for {seconds(load)}, "
                f"found 0 in all {len(during):,} samples"
            )
        return None

    return judge


def _on_its_gpu(metric: str, gpu: int, judge: Judge, source: Source, context: Context) -> Outcomes:
    """Checks one GPU's series of a metric with the function `judge`.

    If the series fails but another GPU's series would pass, the failure says that the samples are on the wrong GPU. If
    `gpu` is UNKNOWN, it is enough that any GPU's series passes.
    """
    faults = {one.gpu: judge(one) for one in source.recording.metric(metric) if len(one.readings)}
    gpu_count = max(one.gpu_count for one in context.facts.sources)
    may_be_elsewhere = not all(faults.values()) or len(faults) != gpu_count
    if gpu == UNKNOWN and not may_be_elsewhere:
        gpu = next(iter(faults), None) or 0
    if fault := faults.get(gpu):
        invariant = "samples-on-their-gpu" if may_be_elsewhere else None
        is_certain = context.facts.architectures or metric != "gpu.memory"  # an APU allocates the host's memory
        yield (failed if is_certain else warned)(Reason.MISMATCH, fault, metric=metric, gpu=gpu, invariant=invariant)
    elif gpu in faults or (gpu == UNKNOWN and not all(faults.values())):
        yield examined(len(source.recording.metric(metric)[0].times), "GPU sample")
