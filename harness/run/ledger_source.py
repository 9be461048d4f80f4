"""Converts a ledger's events into a `Source`, so that they can be compared with a profiler's file."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from harness.model.source import Source
from harness.profiler import hip
from harness.profiler.columns import gathered, narrowed
from harness.profiler.details import UNKNOWN, Codes, Column, Details, Ints, Mask, Narrow
from harness.profiler.listed import listed_spans
from harness.profiler.names import plain_call_name
from harness.profiler.recording import Conventions, Health, Recording
from harness.run.events import Events
from harness.run.ledger import HOST, EventTable, Ledger, direction
from harness.run.run import Run

CATEGORIES = {
    "call": "hip_api",
    "rccl": "rccl_api",
    "kernel": "kernel_dispatch",
    "copy": "memory_copy",
    "allocation": "memory_allocation",
    "region": "timed",
}
"""The span category for each kind of ledger event.

All regions have the same category, because a ledger does not record which API created a region.
"""

_Columns = Mapping[Column, Callable[[], Narrow]]


class _EventDetails(Details):
    def __init__(self, events: Events, columns: _Columns) -> None:
        self._events, self._columns = events, columns

    def column(self, name: Column, ids: Codes) -> Ints:
        if name not in self._columns:
            return super().column(name, ids)
        return gathered(self._columns[name](), ids).astype(np.int64, copy=False)

    def sizes(self, name: Literal["grid", "workgroup"], ids: Codes) -> Narrow:
        return np.stack([self._events.field(f"{name}.{axis}")[ids] for axis in "xyz"], axis=1)

    def numeric_arguments(self, ids: Codes) -> Iterator[tuple[str, Narrow]]:
        for name in dict.fromkeys(name for table in self._events.tables for name in arguments_of(table)):
            yield name, gathered(narrowed(self._events.field(name)), ids)


def ledger_source(
    run: Run, ledger: Ledger, kind: str, other: Source, only: Collection[str] | None = None
) -> Source | None:
    """Converts the ledger's events of one kind, such as kernels, to a `Source` that can be compared with `other`.

    `other` is the profiler's file. The result uses its GPU numbers and its spelling of HIP calls, and omits events that
    no profiler records. `only` restricts the result to events with those names.

    Returns None if no events remain.
    """
    events = run.events(
        ledger, kind, lambda table: is_seen_by_a_profiler(table) and (only is None or table.name in only)
    )
    if not events:
        return None
    names = {name: code for code, name in enumerate(dict.fromkeys(map(_name, events.tables)))}
    recorded = other.recording.spans.count_by("name") if kind == "call" else {}
    spelling = {plain_call_name(name): name for name in recorded}
    strings = [name if name in recorded else spelling.get(plain_call_name(name), name) for name in names]
    places = _GpuNumbering(run, ledger, other)
    start, end, threads = events.first_columns("start", "end", "thread")
    threads = narrowed(threads)
    details = _EventDetails(events, {"thread": lambda: threads, **_columns(kind, events, places, run, ledger)})
    codes, category = events.by_table(lambda table: names[_name(table)]), events.by_table(lambda _: len(names))
    spans = listed_spans([*strings, CATEGORIES[kind]], codes, category, start, end, threads, details)
    if kind == "allocation":
        spans = spans[_is_allocated_by_hip(events, run, ledger)[spans.id]]
    conventions = Conventions(
        own_numbering=places.own_numbering | {"stream"},
        has_arguments=False,
        shortens_names=True,
        is_partial=True,
        has_readings=True,
    )
    # The ledger never lists all allocations, because the runtime also allocates memory for itself.
    has_all = not (ledger.libraries or len(events) < ledger.count(kind) or kind == "allocation")
    recording = Recording(Path(), "ledger", Health(), spans, conventions=conventions)
    return Source("ledger", recording, "exact" if has_all else "at least")


def arguments_of(table: EventTable) -> list[str]:
    """Returns the names of the table's fields that are call arguments, which a profiler may record too."""
    if table.kind == "region":
        return [name for name in table.fields if name not in ("inner_start", "inner_end", "bytes")]
    return list(table.fields) if table.kind in ("call", "rccl") else []


def is_seen_by_a_profiler(table: EventTable) -> bool:
    """True if a profiler should record the events in this table.

    Of the copies, it should record only `hipMemcpy*` calls to or from a GPU.
    """
    return table.kind != "copy" or (table.name == "runtime" and _name(table) != direction(HOST, HOST))


def _is_allocated_by_hip(allocations: Events, run: Run, ledger: Ledger) -> Mask:
    """Returns a mask of the allocations and frees that went through HIP, and that a profiler should thus record.

    That covers all GPU memory, and the host memory of `hipHostMalloc` and `hipHostFree`.
    """
    calls = run.events(
        ledger, "call", lambda table: bool(hip.allocates_on_host(table.name) or hip.frees_on_host(table.name))
    )
    is_on_a_gpu = allocations.by_table(lambda table: table.labels.get("gpu") != HOST) > 0
    return np.asarray(is_on_a_gpu | np.isin(allocations["start"], calls["start"]))


def _name(table: EventTable) -> str:
    if table.kind == "copy":
        return direction(table.labels.get("source", HOST), table.labels.get("destination", HOST))
    return table.name.upper() if table.kind == "allocation" else table.name


class _GpuNumbering:
    """Translates the ledger's PCI addresses to the GPU indices and agent indices of the profiler's file.

    Sometimes the right indices are unknown, for example under a device mask. The comparison then accepts any numbering
    that maps the GPUs one to one.
    """

    def __init__(self, run: Run, ledger: Ledger, other: Source) -> None:
        used = {text.lower() for table in ledger.events or () for text in table.labels.values()} - {HOST}
        listed = [gpu.pci.lower() for gpu in run.record.gpus] if run.record else []
        # Under a device mask, a profiler may number only the visible GPUs.
        is_unmasked = other.gpus_by_device is not None and other.gpus_by_device.tolist() == list(range(len(listed)))
        are_gpus_known = is_unmasked and used <= set(listed)
        agents = [agent.logical_index for agent in other.recording.agents]
        are_agents_known = are_gpus_known and len(agents) == len(listed) and UNKNOWN not in agents
        self.gpus = {pci: index for index, pci in enumerate(listed if are_gpus_known else sorted(used))}
        self.agents = dict(zip(listed, agents, strict=True)) if are_agents_known else self.gpus
        self.own_numbering = frozenset(
            [*(() if are_gpus_known else ["gpu"]), *(() if are_agents_known else ["agent", "source", "destination"])]
        )
        self._other = other

    def has_streams(self) -> bool:
        """True if the file has stream ids. A profiler built for an early ROCm records everything on stream 0."""
        return bool(self._other.recording.spans.stream.max(initial=0) > 0)


def _columns(kind: str, events: Events, places: _GpuNumbering, run: Run, ledger: Ledger) -> _Columns:
    def place(numbers: Mapping[str, int], label: str) -> Narrow:
        return events.by_table(lambda table: numbers.get(table.labels.get(label, "").lower(), UNKNOWN))

    def field(name: str) -> Callable[[], Ints]:
        return partial(events.field, name)

    def where(is_known: Callable[[], Mask], column: Callable[[], Narrow]) -> Callable[[], Ints]:
        return lambda: np.where(is_known(), column(), UNKNOWN)

    def address(end: str) -> Callable[[], Ints]:
        return where(partial(_is_unstaged, events, end, run, ledger), field(f"{end}_address"))

    agent = partial(place, places.agents, "gpu")
    stream = where(lambda: _has_own_stream(events, run, ledger) & places.has_streams(), field("stream"))
    by_kind: dict[str, _Columns] = {
        "call": {"result": lambda: events["result"]},
        "rccl": {"result": lambda: events["result"]},
        "kernel": {
            "gpu": partial(place, places.gpus, "gpu"),
            "agent": agent,
            "stream": stream,
            "position": field("position"),
        },
        "copy": {
            "bytes": field("bytes"),
            "source": where(partial(_is_on_own_gpu, events), partial(place, places.agents, "source")),
            "destination": where(partial(_is_on_own_gpu, events), partial(place, places.agents, "destination")),
            "source_address": address("source"),
            "destination_address": address("destination"),
            "stream": stream,
        },
        "allocation": {
            "bytes": where(lambda: events.by_table(lambda table: table.name != "free") > 0, field("bytes")),
            "address": field("address"),
            "agent": agent,
        },
        "region": {"latest_start": field("inner_start"), "earliest_end": field("inner_end")},
    }
    return by_kind.get(kind, {})


def _is_on_own_gpu(copies: Events) -> Mask:
    """Returns a mask of the copies for which the profiler should record the same GPU as the ledger.

    These are the copies on a stream of the source GPU, or of the destination GPU for a host-to-device copy. For a copy
    on another GPU's stream, the profiler records the stream's GPU instead.
    """

    def is_own(table: EventTable) -> bool:
        gpus = [gpu for end in ("source", "destination") if (gpu := table.labels.get(end, HOST)) != HOST]
        return table.labels.get("gpu", gpus[0]) == gpus[0]

    return copies.by_table(is_own) > 0


def _is_unstaged(copies: Events, end: str, run: Run, ledger: Ledger) -> Mask:
    """Returns a mask of the copies for which the profiler should record the same address as the ledger.

    `end` selects the `source` or the `destination` address. The addresses agree for GPU memory and pinned host memory.
    HIP copies pageable host memory through a staging buffer, so the profiler sees that buffer's address.
    """
    blocks = run.events(ledger, "allocation", lambda table: table.labels.get("gpu") == HOST)
    is_on_a_gpu = copies.by_table(lambda table: table.labels.get(end) != HOST) > 0
    return np.asarray(is_on_a_gpu | np.isin(copies.field(f"{end}_address"), blocks.field("address")))


def _has_own_stream(work: Events, run: Run, ledger: Ledger) -> Mask:
    """Returns a mask of the kernels or copies whose stream can be compared with the profiler's stream id.

    That requires a stream handle that always means the same stream. The null stream qualifies, because the profiler
    gives it one id on all GPUs. Other built-in handles, such as `hipStreamPerThread`, do not. A created stream
    qualifies until the first `hipStreamDestroy`, after which HIP may reuse handles.
    """
    destroys = run.events(ledger, "call", lambda table: bool(hip.destroys_stream(table.name)))
    until = destroys["start"].min(initial=np.iinfo(np.int64).max)
    handles = work.field("stream")
    return np.asarray((handles == 0) | ((handles > hip.LAST_IMPLICIT_STREAM) & (work["start"] < until)))
