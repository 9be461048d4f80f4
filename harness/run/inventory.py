"""Classifies a file's records by kind of data, such as kernels or one metric, and counts them."""

import re
from collections import Counter
from collections.abc import Iterable

from harness.model.domains import domain_of
from harness.profiler.launch_counters import is_hardware_counter
from harness.profiler.metrics import ALLOCATED_BYTES, BY_NAME, BYTES_IN_FLIGHT, cpu_counter
from harness.profiler.names import category_kind, is_copy_name, is_sample_wrapper, is_sampled, is_scratch_name
from harness.profiler.recording import Recording, Series
from harness.profiler.reports import Profile
from harness.profiler.spans import Spans

_BY_TABLE = {
    "api_call": "calls",
    "dispatch": "kernels",
    "copy": "copies",
    "allocation": "allocations",
    "scratch": "allocations",
    "region": "regions",
}


def records_in(recording: Recording) -> Counter[str]:
    records = span_kinds(recording.spans) + span_kinds(recording.allocations) + span_kinds(recording.marks)
    for series in recording.series:
        records[series_kind(series, recording)] += len(series.times)
    if recording.counts:
        records["counters"] += sum(map(len, recording.counts.values.values()))
    if isinstance(profile := recording.report, Profile):
        records["regions"] += sum(row.count for tree in profile.trees.get("wall_clock", ()) for row in tree)
    return +records


def span_kinds(spans: Spans) -> Counter[str]:
    """Counts the spans by kind of data, such as kernels, copies or regions.

    The category of a span usually determines its kind. Kernels and copies on a stream's track share a category, so they
    are distinguished by name. The spans that only wrap a call stack sample are not counted.
    """
    kinds: Counter[str] = Counter()
    for category, count in spans.count_by("category").items():
        if is_sampled(category) or category_kind(category) == "kernel-or-copy":
            for name, own in spans[spans.having("category", category.__eq__)].count_by("name").items():
                kinds[span_kind(category, name)] += 0 if is_sample_wrapper(name) else own
        else:
            kinds[span_kind(category)] += count
    return +kinds


def span_kind(category: str, name: str = "") -> str:
    if category_kind(category) == "kernel-or-copy":
        return "copies" if is_copy_name(name) else "allocations" if is_scratch_name(name) else "kernels"
    return "stacks" if is_sampled(category) else _BY_TABLE[domain_of(category).table]


def series_kind(series: Series, recording: Recording) -> str:
    is_counted = recording.tool == "rocprofv3" and not series.name.startswith((BYTES_IN_FLIGHT, ALLOCATED_BYTES))
    return "counters" if is_counted or is_hardware_counter(series) else metric_kind(series.metric)


def metric_kind(metric: str) -> str:
    """Returns the kind of data that a metric belongs to, such as `cpu.frequency`.

    The series of all cores, threads and agents belong to one kind, which has the same name in every file format.
    """
    if metric in BY_NAME:
        return metric
    counter = cpu_counter(metric)
    name = counter.name if counter else metric.removeprefix("the CPU counter of ").replace(" ", "_")
    if counter or metric.startswith("the CPU counter of "):
        return "cpu.frequency" if "frequenc" in name else f"cpu.{name.partition('_of_core')[0]}"
    if metric.startswith((BYTES_IN_FLIGHT, ALLOCATED_BYTES)):
        return BYTES_IN_FLIGHT if metric.startswith(BYTES_IN_FLIGHT) else ALLOCATED_BYTES
    return re.sub(r" ?\[\d+\]", "", metric)


def kinds_of_metric(metric: str, recordings: Iterable[Recording]) -> set[str]:
    """Returns the kinds of data, such as `counters` or `cpu.frequency`, under which the report lists a metric.

    It examines the metric's series in the recordings, because a name alone does not identify a hardware counter.
    """
    return {series_kind(one, file) for file in recordings for one in file.metric(metric)} or {metric_kind(metric)}
