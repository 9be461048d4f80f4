"""rocprofv3 writes its trace and its database from the same records, so the two are compared row by row."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from harness.checks.detail_agreement import differing_counts, differing_rows, span_counts
from harness.checks.rocprofv3_tracks import on_wrong_track
from harness.profiler import hip
from harness.profiler.columns import distinct, numbered, repeats
from harness.profiler.details import UNKNOWN, Codes, Column, Ints, Mask
from harness.profiler.names import is_same_kernel, plain_kernel_name, rocprofv3_api, without_descriptor_suffix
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
    if failure := _differing_marks(traced[instants], database, skew):
        yield failure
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


def _differing_marks(traced: Spans, database: Recording, skew: float) -> Finding | None:
    if len(traced) != len(database.instants):
        expected = f"Expected {counted(len(traced), 'mark')} in the database, as in the trace"
        return failed(Reason.MISMATCH, f"{expected}, found {len(database.instants):,}")
    traced = traced[np.argsort(traced.correlation_id, kind="stable")]
    stored = sorted(database.instants, key=lambda mark: (mark.correlation_id, mark.time))
    ids, threads, times = (
        np.array([getattr(mark, name) for mark in stored], np.int64) for name in ("correlation_id", "thread", "time")
    )
    columns = ("correlation id", traced.correlation_id, ids), ("thread", traced.thread, threads)
    if failure := _differing_columns("mark", traced, columns):
        return failure
    if (wrong := np.array([mark.name not in (None, traced.label(row)) for row, mark in enumerate(stored)])).any():
        return differing_rows("mark", traced, wrong, "that name", f"the name {stored[wrong.argmax()].name}")
    return _times_apart("mark", traced, "time", traced.start, times, np.abs(traced.start - times) > skew)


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
    traced, stored, alike = _in_same_order(noun, traced, stored)
    return (
        _differing_columns(noun, traced, _columns(noun, traced, stored))
        or _differing_names(noun, traced, stored)
        or _differing_agents(noun, traced, stored, database)
        or _differing_times(noun, traced, stored, alike, trace, skew)
        or _misnoted_times(noun, traced, trace, skew)
        or on_wrong_track(noun, traced, stored, trace)
    )


def _in_same_order(noun: str, traced: Spans, stored: Spans) -> tuple[Spans, Spans, Codes | None]:
    """Also numbers the groups of rows that only their times tell apart, if kernels share an id.

    The kernels of one graph launch do. Where they overlap, the trace moves their starts, and so changes their order.
    """
    ids = traced.correlation_id, stored.correlation_id
    if (ids[0] == UNKNOWN).all():
        return traced, stored, None
    if noun != "kernel" or not repeats(ids[1]).any():
        return traced[np.argsort(ids[0], kind="stable")], stored[np.argsort(ids[1], kind="stable")], None
    keys = [(first, second) for _, first, second in _columns(noun, traced, stored) if (first != UNKNOWN).any()]
    if ((queues := traced.argument("queue", parse=hip.number)) != UNKNOWN).all():
        keys.insert(1, (queues, stored.lane.astype(np.int64)))
    keys.append(_name_keys(traced, stored))
    groups = [numbered(*side) for side in zip(*keys, strict=True)]
    rows = [np.argsort(side, kind="stable") for side in groups]
    return traced[rows[0]], stored[rows[1]], groups[1][rows[1]]


def _name_keys(traced: Spans, stored: Spans) -> tuple[Ints, Ints]:
    """For each side, numbers that are equal for one kernel, however the options spell it in the database."""
    names = span_counts(traced).keys()
    same_spelling, plain_names = names == span_counts(stored).keys(), set(map(plain_kernel_name, names))
    numbers: dict[str, int] = {}

    def keys(side: Spans) -> Ints:
        by_code = np.zeros(len(side.strings), np.int64)
        for code in side.codes("name"):
            name = without_descriptor_suffix(side.strings[code])
            by_code[code] = numbers.setdefault(name if same_spelling else _plain(name, plain_names), len(numbers))
        return by_code[side.name]

    return keys(traced), keys(stored)


def _plain(name: str, plain_names: set[str]) -> str:
    """A mangled name has the function's own before those of its types."""
    if not name.startswith("_Z"):
        return plain_kernel_name(name)
    places = ((name.find(f"{len(plain)}{plain}"), plain) for plain in plain_names)
    return min((place for place in places if place[0] >= 0), default=(0, name))[1]


def _differing_columns(noun: str, traced: Spans, columns: Iterable[tuple[str, Ints, Ints]]) -> Finding | None:
    for what, first, second in columns:
        if (first != UNKNOWN).any() and (wrong := first != second).any():
            row = int(wrong.argmax())
            values = (f"no {what}" if side[row] == UNKNOWN else f"{what} {side[row]}" for side in (first, second))
            return differing_rows(noun, traced, wrong, *values)
    return None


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


def _differing_times(
    noun: str, traced: Spans, stored: Spans, alike: Codes | None, trace: Recording, skew: float
) -> Finding | None:
    edges = [traced.start, traced.end, stored.start, stored.end]
    if (edges[1] != edges[3]).any():
        edges[1] = _true_ends(trace)[traced.id]
    if alike is not None:
        edges = [times[np.lexsort((times, alike))] for times in edges]
    starts, ends, stored_starts, stored_ends = edges
    for edge, first, second in (("start", starts, stored_starts), ("end", ends, stored_ends)):
        wrong = np.abs(first - second) > skew
        if noun == "kernel" and wrong.any():
            wrong &= ~(_within_an_overlap(first, stored) & (stored_starts <= first) & (first <= stored_ends))
        if failure := _times_apart(noun, traced, edge, first, second, wrong):
            return failure
    return None


def _times_apart(noun: str, traced: Spans, edge: str, first: Ints, second: Ints, wrong: Mask) -> Finding | None:
    if not wrong.any():
        return None
    row = int(wrong.argmax())
    in_database = f"{traced.at(second[row])}, {duration(abs(first[row] - second[row]))} apart"
    return differing_rows(noun, traced, wrong, f"its {edge} {traced.at(first[row])}", in_database)


def _misnoted_times(noun: str, traced: Spans, trace: Recording, skew: float) -> Finding | None:
    """Each slice repeats its times as annotations, which Perfetto shows and queries read."""
    noted, ends = {key: times[traced.id] for key, times in trace.noted_times().items()}, traced.end
    if (noted.get("end_ns", ends) != ends).any():
        ends = _true_ends(trace)[traced.id]
    for key, due in (("begin_ns", traced.start), ("end_ns", ends), ("delta_ns", ends - traced.start)):
        if key in noted and (wrong := np.abs(noted[key] - due) > skew).any():
            row = int(wrong.argmax())
            found = "none" if noted[key][row] == UNKNOWN else noted[key][row]
            count = f"{wrong.sum():,} of {counted(len(traced), noun)} in the trace have a wrong annotation"
            where = f"{traced.label(row)} {traced.at(traced.start[row])}"
            return failed(Reason.MISMATCH, f"{count}. Expected {key} {due[row]} on {where}, found {found}")
    return None


def _true_ends(trace: Recording) -> Ints:
    """Slices that overlap on one track swap their ends. If that is all that differs, the annotations are right."""
    spans, ends = trace.spans, trace.spans.end
    noted = trace.noted_times().get("end_ns", ends)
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
    return running > 1
