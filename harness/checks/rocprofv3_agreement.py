"""rocprofv3 writes its trace and its database from the same records, so the two are compared row by row."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from harness.checks.detail_agreement import differing_counts, differing_rows, span_counts
from harness.profiler import hip
from harness.profiler.columns import distinct, look_up, numbered
from harness.profiler.details import UNKNOWN, Column, Ints, Mask
from harness.profiler.names import is_same_kernel, rocprofv3_api
from harness.profiler.recording import Recording
from harness.profiler.spans import Spans
from harness.result import Finding, Findings, Reason, failed, warned
from harness.text import counted, duration

_NOUNS = {"hsa": "HSA call", "marker": "marker", "rccl": "RCCL call", "rocdecode": "rocDecode call"}
_IN_ONE_FILE_BY_DESIGN = ("rocjpeg", "ompt", "kfd")
_AGENT_ANNOTATIONS: dict[str, dict[Column, str]] = {
    "kernel": {"agent": "agent"},
    "copy": {"source": "src_agent", "destination": "dst_agent"},
}
_SIZE_LIMIT = 2**32
"""The trace has the product of a size's three axes, in 32 bits."""


def differing_calls(trace: Recording, database: Recording, skew: float) -> Findings:
    groups = {"HIP call": (trace.hip_calls, database.hip_calls)}
    traced, stored = trace.of_kind("region"), database.of_kind("region")
    instants = (traced.duration == 0) & ~traced.having("category", _is_in_one_file)
    if instants.sum() != database.instants:
        expected = f"Expected {counted(instants.sum(), 'mark')} in the database, as in the trace"
        yield failed(Reason.MISMATCH, f"{expected}, found {database.instants:,}")
    traced = traced[~instants]
    for api, noun in _NOUNS.items():
        groups[noun] = _of_api(traced, api), _of_api(stored, api)
    for noun, sides in groups.items():
        counts = differing_counts(noun, *map(span_counts, sides))
        if failure := counts or _differing_rows(noun, *sides, trace, database, skew):
            yield failure
    for file, regions in (("trace", traced), ("database", stored)):
        for category, count in regions.count_by("category").items():
            if rocprofv3_api(category) not in _NOUNS and not _is_in_one_file(category):
                unknown = f"The {file} has {counted(count, 'region')} of the unknown category {category}"
                yield warned(Reason.MISMATCH, f"{unknown}, which could not be compared with the other file")


def _of_api(regions: Spans, api: str) -> Spans:
    return regions[regions.having("category", lambda category: rocprofv3_api(category) == api)]


def _is_in_one_file(category: str) -> bool:
    return rocprofv3_api(category) in _IN_ONE_FILE_BY_DESIGN


def has_only_counters(trace: Recording) -> bool:
    """If counters are collected without kernel tracing, only the database lists the kernels."""
    return not len(trace.kernels) and any(" PMC " in series.name for series in trace.series)


def differing_work(noun: str, trace: Recording, database: Recording, skew: float) -> Finding | None:
    traced, stored = (trace.kernels, database.kernels) if noun == "kernel" else (trace.copies, database.copies)
    if len(traced) != len(stored):
        return differing_counts(noun, span_counts(traced), _counts_as_traced(stored, traced))
    return _differing_rows(noun, traced, stored, trace, database, skew)


def _counts_as_traced(stored: Spans, traced: Spans) -> Counter[str]:
    """Options can truncate or mangle the database's kernel names, and never change the trace's."""
    names, counts = span_counts(traced), Counter[str]()
    for name, count in span_counts(stored).items():
        counts[name if name in names else next((own for own in names if is_same_kernel(own, name)), name)] += count
    return counts


def _differing_rows(
    noun: str, traced: Spans, stored: Spans, trace: Recording, database: Recording, skew: float
) -> Finding | None:
    if not len(traced):
        return None
    traced, stored = _in_same_order(noun, traced, stored)
    for what, first, second in _columns(noun, traced, stored):
        if (first != UNKNOWN).any() and (wrong := first != second).any():
            row = int(wrong.argmax())
            values = (f"no {what}" if side[row] == UNKNOWN else f"{what} {side[row]}" for side in (first, second))
            return differing_rows(noun, traced, wrong, *values)
    return (
        _differing_names(noun, traced, stored)
        or _differing_agents(noun, traced, stored, database)
        or _differing_times(noun, traced, stored, trace, skew)
    )


def _in_same_order(noun: str, traced: Spans, stored: Spans) -> tuple[Spans, Spans]:
    """The kernels of one graph launch share a correlation id, and keep their order only within each queue."""
    keys = [traced.correlation_id], [stored.correlation_id]
    if (keys[0][0] == UNKNOWN).all():
        return traced, stored
    if noun == "kernel" and ((queues := traced.argument("queue", parse=hip.number)) != UNKNOWN).all():
        keys[0].insert(0, queues)
        keys[1].insert(0, stored.lane.astype(np.int64))
    return traced[np.lexsort(keys[0])], stored[np.lexsort(keys[1])]


def _columns(noun: str, traced: Spans, stored: Spans) -> Iterator[tuple[str, Ints, Ints]]:
    yield "correlation id", traced.correlation_id, stored.correlation_id
    yield "thread", traced.thread, stored.thread
    if noun in _AGENT_ANNOTATIONS:
        yield "stream", traced.stream, stored.stream
    if noun == "copy":
        yield "size", traced.bytes, stored.bytes
    if noun == "kernel":
        yield "grid size", traced.grid.prod(axis=1), stored.grid.prod(axis=1) % _SIZE_LIMIT
        yield "workgroup size", traced.workgroup.prod(axis=1), stored.workgroup.prod(axis=1)


def _differing_names(noun: str, traced: Spans, stored: Spans) -> Finding | None:
    pairs = numbered(traced.name, stored.name)
    is_same = is_same_kernel if noun == "kernel" else str.__eq__
    examples = np.unique(pairs, return_index=True)[1].tolist()
    wrong = np.array([not is_same(traced.label(row), stored.label(row)) for row in examples])[pairs]
    if not wrong.any():
        return None
    return differing_rows(noun, traced, wrong, "that name", f"the name {stored.label(int(wrong.argmax()))}")


def _differing_agents(noun: str, traced: Spans, stored: Spans, database: Recording) -> Finding | None:
    for column, annotation in _AGENT_ANNOTATIONS.get(noun, {}).items():
        labels, codes = _agent_labels(traced, column, annotation)
        agents = stored.column(column)
        pairs = numbered(codes, agents)
        examples = np.unique(pairs, return_index=True)[1].tolist()
        fits = [labels.get(int(codes[row])) in database.agent_labels.get(int(agents[row]), ()) for row in examples]
        if labels and (wrong := ~np.array(fits)[pairs]).any():
            row = int(wrong.argmax())
            in_trace = f"{annotation} {labels.get(int(codes[row]), 'unset')}"
            return differing_rows(noun, traced, wrong, in_trace, f"agent {agents[row]}")
    return None


def _agent_labels(traced: Spans, column: Column, annotation: str) -> tuple[dict[int, str], Ints]:
    """Each label by its code, and each span's code. Older traces have a number where newer ones have `Agent-1`."""
    if ((numbers := traced.column(column)) != UNKNOWN).any():
        return {number: f"Agent-{number}" for number in distinct(numbers).tolist() if number != UNKNOWN}, numbers
    by_label: dict[str, int] = {}
    codes = traced.argument(annotation, parse=lambda label: by_label.setdefault(label, len(by_label)))
    return {code: label for label, code in by_label.items()}, codes


def _differing_times(noun: str, traced: Spans, stored: Spans, trace: Recording, skew: float) -> Finding | None:
    ends = traced.end
    if (ends != stored.end).any():
        ends = look_up(trace.spans.id, _true_ends(trace.spans), traced.id)
    for edge, first, second in (("start", traced.start, stored.start), ("end", ends, stored.end)):
        wrong = np.abs(first - second) > skew
        if noun == "kernel" and wrong.any():
            wrong &= ~_within_an_overlap(first, stored)
        if wrong.any():
            row = int(wrong.argmax())
            in_database = f"{traced.at(second[row])}, {duration(abs(first[row] - second[row]))} apart"
            return differing_rows(noun, traced, wrong, f"its {edge} {traced.at(first[row])}", in_database)
    return None


def _true_ends(spans: Spans) -> Ints:
    """Slices that overlap on one track swap their ends. If that is all that differs, the annotations are right."""
    ends, noted = spans.end, spans.column("end")
    first, second = (np.lexsort((times, spans.lane)) for times in (ends, noted))
    altered_lanes = spans.lane[first][ends[first] != noted[second]]
    return np.where(np.isin(spans.lane, altered_lanes), ends, noted)


def _within_an_overlap(times: Ints, kernels: Spans) -> Mask:
    """Where kernels of one queue overlap, the trace moves one's end and the next one's start into the overlap."""
    running = np.zeros(len(times), np.int64)
    for queue in distinct(kernels.lane):
        own = kernels.lane == queue
        begun = np.sort(kernels.start[own]).searchsorted(times[own], "right")
        running[own] = begun - np.sort(kernels.end[own]).searchsorted(times[own], "left")
    return np.asarray((running > 1) & (kernels.start <= times) & (times <= kernels.end))
