"""Invariants for the profiler's settings: everything that they request is recorded, and nothing else is."""

import re
from collections.abc import Iterable

import numpy as np

from harness.checks.invariants.table import OF_SOURCE, Context, Violations, examined, in_table
from harness.checks.violation import Outcomes
from harness.model.domains import BY_NAME as DOMAINS
from harness.model.domains import named_by
from harness.model.source import Source
from harness.profiler import hip, settings
from harness.profiler.columns import distinct
from harness.profiler.metrics import BY_NAME, core_of, cpu_counter, title
from harness.profiler.recording import Series
from harness.profiler.versions import has
from harness.result import Reason, failed
from harness.run.requested import RequestedSettings, requested_settings
from harness.text import listed, ranges

SHORTEST_POLLED_RUN_NS = 200_000_000


@OF_SOURCE.add(
    "as-configured", "series-asked-for", Reason.MISMATCH, "Expected only the series that the settings ask for"
)
def _series_asked_for(source: Source, context: Context) -> Outcomes:
    asked, series = requested_settings(context.facts.run, source.recording), source.recording.series
    of_gpus = [one for one in series if one.metric in BY_NAME]
    if switch := asked.turned_off("USE_PROCESS_SAMPLING"):
        yield from _unrequested(asked, switch, [*of_gpus, *(one for one in series if cpu_counter(one.metric))])
        return
    if switch := asked.turned_off("USE_AMD_SMI"):
        yield from _unrequested(asked, switch, of_gpus)
    if of_gpus and (words := asked.metrics) is not None:
        yield from _unrequested(
            asked, "AMD_SMI_METRICS", (s for s in of_gpus if settings.word_for(s.metric) not in words)
        )
    if of_gpus and (gpus := asked.devices("SAMPLING_GPUS")) is not None:
        yield from _unrequested(asked, "SAMPLING_GPUS", (one for one in of_gpus if one.gpu not in {*gpus, None}))
    if (cores := asked.devices("SAMPLING_CPUS")) is not None:
        yield from _unrequested(
            asked, "SAMPLING_CPUS", (one for one in series if core_of(one.metric) not in {*cores, None})
        )


def _unrequested(asked: RequestedSettings, setting: str, series: Iterable[Series]) -> Outcomes:
    yield examined(1, "setting")
    if extra := [one for one in series if len(one.values)]:
        gpus = {one.gpu for one in extra if one.gpu is not None}
        found = listed(dict.fromkeys(title(one.metric) for one in extra)) + (f" of GPU {ranges(gpus)}" if gpus else "")
        yield failed(
            Reason.MISMATCH,
            f"Expected only the samples that {asked.quoted(setting)} asks for, found samples of {found}",
        )


@OF_SOURCE.add(
    "as-configured", "legacy-trace-asked-for", Reason.MISMATCH, "Expected a legacy trace if the settings ask for one"
)
def _legacy_trace_asked_for(source: Source, context: Context) -> Outcomes:
    recording, asked = source.recording, requested_settings(context.facts.run, source.recording)
    is_asked_for = settings.is_on(asked.settings.get("TRACE_LEGACY")) and has(context.facts.version, "legacy_trace")
    # Only the events that end slices show which kind a trace is.
    if is_asked_for and recording.mode == "cached" and not recording.spans.unclosed.all():
        text = f"Expected a legacy trace with {asked.quoted('TRACE_LEGACY')}, found a cached trace"
        yield failed(Reason.MISMATCH, text)


@OF_SOURCE.add(
    "as-configured", "metric-arrived", Reason.MISSING, "Expected samples of each metric that the settings ask for"
)
def _metric_arrived(source: Source, context: Context) -> Outcomes:
    recording, asked = source.recording, requested_settings(context.facts.run, source.recording)
    is_certain = "AMD_SMI_METRICS" in asked.settings or asked.settings.get("CONFIG_FILE") == ""
    if not is_certain or asked.turned_off("USE_PROCESS_SAMPLING", "USE_AMD_SMI") or source.coverage != "exact":
        return
    found = {settings.word_for(metric) for metric in (*recording.metrics, *recording.omits) if metric in BY_NAME}
    if not found and not _was_polled(source, asked, context):
        return
    for word in sorted(settings.ON_EVERY_GPU if asked.metrics is None else settings.ON_EVERY_GPU & asked.metrics):
        yield examined(1, "setting")
        if word not in found:
            text = f"Expected samples of {word}, which ROCPROFSYS_AMD_SMI_METRICS asks for, found none on any GPU"
            yield failed(Reason.MISSING, text)
    if with_memory := {one.gpu for one in recording.metric("gpu.memory")}:  # a GPU partition may have only this metric
        for gpu in {one.gpu for one in recording.series if one.metric in BY_NAME} - with_memory:
            yield failed(Reason.MISSING, "Expected samples of memory use, as on the other GPUs, found none", gpu=gpu)


def _was_polled(source: Source, asked: RequestedSettings, context: Context) -> bool:
    """True if the GPU sampler must have run. It starts when HIP initializes, and does not run in a child process."""
    if not asked.metrics or asked.devices("SAMPLING_GPUS") is not None or len(context.facts.run.processes) > 1:
        return False
    if not asked.overridden.isdisjoint(("USE_PROCESS_SAMPLING", "USE_AMD_SMI")):
        return False
    starts = source.recording.hip_calls.start
    return len(source.recording.kernels) > 0 and len(starts) > 0 and starts[-1] - starts[0] >= SHORTEST_POLLED_RUN_NS


@OF_SOURCE.add("as-configured", "gpu-sampled", Reason.MISSING, "Expected samples of each GPU that the settings ask for")
def _gpu_sampled(source: Source, context: Context) -> Outcomes:
    """Finds GPUs that the settings ask to sample but that have no samples.

    GPUs that do not exist are ignored. Another check reports a file that has no samples at all.
    """
    recording, asked = source.recording, requested_settings(context.facts.run, source.recording)
    gpus = {one.gpu for one in recording.series if one.metric in BY_NAME and one.gpu is not None}
    if gpus and asked.settings:
        listed_gpus, count = asked.devices("SAMPLING_GPUS"), max(one.gpu_count for one in context.facts.sources)
        expected = distinct(recording.kernels.gpu).tolist() if listed_gpus is None else listed_gpus & set(range(count))
        yield examined(1, "setting")
        for gpu in sorted(set(expected) - gpus - {-1}):
            text = "Expected samples of the GPU, which ROCPROFSYS_SAMPLING_GPUS asks for, found none"
            yield failed(Reason.MISSING, text, gpu=gpu)


@OF_SOURCE.add(
    "as-configured", "core-sampled", Reason.MISSING, "Expected frequency samples of each core that the settings ask for"
)
def _core_sampled(source: Source, context: Context) -> Outcomes:
    recording, asked = source.recording, requested_settings(context.facts.run, source.recording)
    cores = {core for metric in recording.metrics if (core := core_of(metric)) is not None}
    if cores and (absent := {core for core in asked.devices("SAMPLING_CPUS") or () if core < max(cores)} - cores):
        text = (
            f"Expected frequency samples of each core in {asked.quoted('SAMPLING_CPUS')}, "
            f"found no frequency of core {ranges(absent)}"
        )
        yield failed(Reason.MISSING, text)


@OF_SOURCE.add(
    "as-configured", "domain-asked-for", Reason.MISMATCH, "Expected only the domains that the settings ask for"
)
def _domain_asked_for(source: Source, context: Context) -> Violations:
    asked, unasked = requested_settings(context.facts.run, source.recording), {}
    if domains := asked.settings.get("ROCM_DOMAINS"):
        others = (
            name for name, switch in settings.ALSO_TRACED_BY.items() if not settings.is_on(asked.settings.get(switch))
        )
        unasked = dict.fromkeys({*settings.ONLY_BY_DOMAINS, *others} - named_by(domains), "ROCM_DOMAINS")
    if asked.turned_off("USE_SAMPLING"):
        unasked |= dict.fromkeys(("timer-samples", "overflow-samples"), "USE_SAMPLING")
    for name, setting in sorted(unasked.items()):
        yield examined(1, "setting")
        if table := source.tables.get(name):
            expectation = f"Expected no {table.domain.noun} with {asked.quoted(setting)}"
            yield in_table(table, np.ones(len(table), bool), expectation=expectation)


@OF_SOURCE.add(
    "as-configured", "domain-arrived", Reason.MISSING, "Expected records of each domain that the settings ask for"
)
def _domain_arrived(source: Source, context: Context) -> Outcomes:
    """Checks that a traced domain, such as HSA calls, is not empty if the program allocates GPU memory.

    This applies only to the domains in which every GPU allocation produces records. Other checks cover kernels and
    copies.
    """
    asked, record = requested_settings(context.facts.run, source.recording), context.facts.run.record
    if source.coverage != "exact" or (record and record.simulated and not record.emulated):
        return
    for word in set(settings.words(asked.settings.get("ROCM_DOMAINS", ""))) & settings.FOLLOW_AN_ALLOCATION.keys():
        domain = DOMAINS[settings.FOLLOW_AN_ALLOCATION[word]]
        if domain.name in source.tables or domain.name in source.recording.conventions.omits:
            continue
        if source.recording.hip_calls.having("name", hip.allocates_on_device).any() and not asked.has_filter(
            domain.name
        ):
            text = (
                f"Expected {domain.noun} records, because {word} is traced and the program allocates GPU memory, "
                f"found none"
            )
            yield failed(Reason.MISSING, text)


@OF_SOURCE.add(
    "as-configured",
    "operation-asked-for",
    Reason.MISMATCH,
    "Expected only the calls that the operation filters in the settings allow",
)
def _operation_asked_for(source: Source, context: Context) -> Violations:
    """Finds calls that an operation filter should have dropped.

    An include list that matches no operation allows all of them.
    """
    asked = requested_settings(context.facts.run, source.recording)
    for setting, value in asked.settings.items():
        match = value and re.fullmatch(r"ROCM_(\w+)_OPERATIONS(_EXCLUDE)?", setting)
        if match and match[1] in settings.FILTERED:
            domain, names = settings.FILTERED[match[1]]
            if (table := source.tables.get(domain)) and (matches := settings.operation_filter(value)):
                own = table.spans.having("name", re.compile(names).match)
                named = table.spans.having("name", matches) & own
                if match[2] or named.any():
                    expectation = f"Expected only the calls that {asked.quoted(setting)} allows"
                    yield in_table(table, named if match[2] else ~named, own, expectation=expectation)
