"""Invariants for hardware counters: each kernel has a value, and the value is plausible for that kernel."""

import numpy as np

from harness.checks.invariants.table import OF_SOURCE, Context, Violations
from harness.checks.violation import Outcomes, Violation
from harness.model.source import Source
from harness.profiler import launch_counters
from harness.profiler.details import UNKNOWN
from harness.profiler.launch_counters import CounterTotals, per_kernel
from harness.result import Reason, failed
from harness.run.requested import requested_settings
from harness.text import counted, number

RESTORED_WAVES = 0.05
"""The allowed fraction of extra waves. A preempted wave is counted again when it is restored."""


@OF_SOURCE.add(
    "derived", "counter-during-kernel", Reason.MISMATCH, "Expected each counter value to be timestamped during a kernel"
)
def _counter_during_kernel(source: Source, context: Context) -> Outcomes:
    for counter in per_kernel(source.recording) if source.coverage == "exact" else ():
        if counter.strays:
            text = (
                f"Expected each value of {counter.name} to be timestamped during a kernel, "
                f"found {counter.strays:,} outside any kernel"
            )
            yield failed(Reason.MISMATCH, text, metric=counter.name)


@OF_SOURCE.add(
    "derived", "counter-for-each-kernel", Reason.MISMATCH, "Expected a counter to be recorded once for each kernel"
)
def _counter_for_each_kernel(source: Source, context: Context) -> Violations:
    def miscounted(counter: CounterTotals) -> Violation:
        return Violation(
            source.recording.kernels,
            "kernel",
            counter.expected & (counter.samples != counter.instances),
            counter.expected,
            lambda row: f"The first has {counted(counter.samples[row], 'value')} instead of {counter.instances[row]}",
            expectation=f"Expected {counter.name} to be recorded once for each kernel",
        )

    yield from map(miscounted, per_kernel(source.recording) if source.coverage == "exact" else ())


@OF_SOURCE.add(
    "derived", "counter-counts", Reason.MISMATCH, "Expected a counter of waves, cycles or instructions to be above 0"
)
def _counter_counts(source: Source, context: Context) -> Violations:
    for counter in per_kernel(source.recording):
        kernels, has_value = source.recording.kernels, counter.samples > 0
        zero, caveat = has_value & (counter.totals == 0), None
        if launch_counters.counts_any_work(counter.name):
            zero &= ~np.isin(kernels.gpu, kernels.gpu[has_value & ~zero])
            caveat = (
                None
                if len(source.recording.copies)
                else "the kernels may be empty, in which case this counter is correctly 0"
            )
        elif not launch_counters.counts_every_kernel(counter.name):
            continue
        yield Violation(
            kernels, "kernel", zero, has_value, caveat=caveat, expectation=f"Expected {counter.name} to be above 0"
        )


@OF_SOURCE.add("derived", "waves-from-grid", Reason.MISMATCH, "Expected each kernel's wave count to match its grid")
def _waves_from_grid(source: Source, context: Context) -> Violations:
    counters = (one for one in per_kernel(source.recording) if launch_counters.counts_waves(one.name))
    return (_against_the_grid(counter, source, context) for counter in counters)


def _against_the_grid(counter: CounterTotals, source: Source, context: Context) -> Violation:
    kernels, totals = source.recording.kernels, counter.totals
    grid, workgroup = kernels.grid.astype(float), kernels.workgroup.astype(float)
    checked = (totals != 0) & (np.minimum(grid, workgroup) > 0).all(axis=1)
    workgroup = workgroup.clip(min=1)
    fewest, most = (rounded(grid / workgroup).prod(axis=1) for rounded in (np.floor, np.ceil))
    sizes, fits = launch_counters.wave_sizes(context.facts.architectures), np.zeros(len(kernels), bool)
    waves = [np.ceil(workgroup.prod(axis=1) / size) for size in sizes]
    for in_a_workgroup in waves:
        fits |= (totals >= fewest * in_a_workgroup) & (totals <= most * in_a_workgroup * (1 + RESTORED_WAVES))

    def detail(row: int) -> str:
        expected = " or ".join(number(most[row] * in_a_workgroup[row]) for in_a_workgroup in waves)
        return f"The first has {number(totals[row])} instead of {expected}"

    expectation = f"Expected {counter.name} to be the number of waves in the kernel's grid"
    return Violation(kernels, "kernel", checked & ~fits, checked, detail, expectation=expectation)


@OF_SOURCE.add(
    "as-configured",
    "counter-as-asked",
    Reason.MISMATCH,
    "Expected only the hardware counters that were requested",
    also={"counter-on-each-gpu": "Expected the kernels of each GPU to have the counters that were requested"},
)
def _counter_as_asked(source: Source, context: Context) -> Outcomes:
    recording, asked = source.recording, requested_settings(context.facts.run, source.recording).counters
    if asked is None:
        return
    counters = filter(launch_counters.is_hardware_counter, recording.series)
    found = {(launch_counters.plain_name(series.metric), series.gpu) for series in counters}
    for name, gpu in sorted(found, key=str):
        if (name, gpu) not in asked and (name, None) not in asked:
            text = f"Expected only the counters that ROCPROFSYS_ROCM_EVENTS lists, found {name} too"
            yield failed(Reason.MISMATCH, text, metric=name, gpu=gpu)
    # The profiler's first release loses the names of some tracks.
    if not asked or source.coverage != "exact" or "" in recording.metrics:
        return
    if found or not context.facts.why_missing("hardware_counters"):
        gpus = recording.kernels.gpu
        for name, device in sorted(asked, key=str):
            having = [gpu for own, gpu in found if own == name and gpu is not None]
            required = np.ones(len(gpus), bool) if device is None else gpus == device
            yield Violation(
                recording.kernels,
                "kernel",
                required & ~np.isin(gpus, [*having, UNKNOWN] if having else []),
                required,
                caveat="the machine has several GPU models, and one may not support this counter"
                if len(context.facts.architectures) > 1
                else None,
                invariant="counter-on-each-gpu",
                expectation=f"Expected each kernel to have {name}, which ROCPROFSYS_ROCM_EVENTS asks for",
            )
