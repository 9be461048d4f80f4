"""The ids, sizes and arguments of a trace's slices, from their annotations, flows and tracks."""

import re
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Literal

import numpy as np

from harness.profiler.details import UNKNOWN, Arguments, ArgumentTable, Codes, Column, Details, Ints, look_up
from harness.profiler.formats.perfetto._scanner import Scanner
from harness.profiler.formats.perfetto.tables import decode
from harness.profiler.names import is_sampled

_KEYS: dict[Column, tuple[str, ...]] = {
    "correlation": ("corr_id", "stack_id"),
    "thread": ("tid",),
    "stream": ("stream_id",),
    "bytes": ("bytes", "copy_bytes"),
    "agent": ("node_id", "agent"),
    "source": ("src_agent", "src_agent_id"),
    "destination": ("dst_agent", "dst_agent_id"),
    "dispatch": ("dispatch_id",),
    "end": ("end_ns",),
}
"""Each writer's annotation for a column."""
_DIFFERENT_FOR_EACH_SLICE = ["begin_ns", "delta_ns", "address", "src_address", "dst_address", "cid", "pcid"]
_TRACK_OF_A_GPU = re.compile(r"GPU Kernel Dispatch \[(\d{1,9})\]")


class TraceDetails(Details):
    def __init__(self, scanner: Scanner, strings: Sequence[str]) -> None:
        self._scanner, self._strings, self._slices = scanner, strings, scanner.slices()

    def column(self, name: Column, ids: Codes) -> Ints:
        if name in ("gpu", "thread", "process", "correlation"):
            whole: Ints = getattr(self, f"_{name}")
            return whole[ids]
        return self._noted(name)[ids]

    def sizes(self, name: Literal["grid", "workgroup"], ids: Codes) -> Ints:
        parsed = partial(self.argument_table().parsed, [f"{name}_size"], ids)
        return np.stack([parsed(partial(_size, axis)) for axis in range(3)], axis=1)

    def argument_table(self) -> ArgumentTable:
        return self._annotations[1]

    def arguments(self, ids: Codes) -> list[Arguments]:
        wanted = np.zeros(len(self._slices["ts"]), dtype=bool)
        wanted[ids] = True
        found: dict[int, Arguments] = {}
        for row, key, _, _, value in self._scanner.arguments(wanted):
            found.setdefault(row, {})[decode(key)] = decode(value) if isinstance(value, bytes) else value
        return [found.get(row, {}) for row in ids.tolist()]

    @cached_property
    def _annotations(self) -> tuple[dict[str, Ints], ArgumentTable]:
        """Sampled frames are left out: they have many annotations, and none of these."""
        wanted = np.array([not is_sampled(text) for text in self._strings])[self._slices["category"]]
        keys = [key for spellings in _KEYS.values() for key in spellings]
        numbers, flows, slices, pairs, texts = self._scanner.columns(wanted, keys, _DIFFERENT_FOR_EACH_SLICE)
        by_key = dict(zip([*keys, "flow"], [*numbers, flows], strict=True))
        parts = (decode(text).partition("\0") for text in texts)
        present = {key: column for key, column in by_key.items() if len(column)}
        named = [(name, value) for name, _, value in parts]
        left_out = frozenset([*keys, *_DIFFERENT_FOR_EACH_SLICE])
        annotated = bool(present.keys() & _KEYS["correlation"])
        return present, ArgumentTable(len(wanted), slices, pairs, named, left_out, annotated)

    def _noted(self, name: Column) -> Ints:
        columns = [self._annotations[0][key] for key in _KEYS.get(name, [name]) if key in self._annotations[0]]
        if not columns:
            return np.broadcast_to(np.int64(UNKNOWN), len(self._slices["ts"]))
        return columns[0] if len(columns) == 1 else np.where(columns[0] != UNKNOWN, *columns)

    def _by_track(self, values: Sequence[int]) -> Ints:
        return np.array(values, np.int64)[self._slices["track"]]

    def _shared_along_flows(self, column: Ints) -> Ints:
        """A call and its work are joined by a flow, so what one of them says holds for the other."""
        flows = self._noted("flow")
        known, lacking = ((flows != UNKNOWN) & rows for rows in (column != UNKNOWN, column == UNKNOWN))
        if not lacking.any():
            return column
        column = column.copy()
        column[lacking] = look_up(flows[known], column[known], flows[lacking])
        return column

    @cached_property
    def _correlation(self) -> Ints:
        return self._shared_along_flows(self._noted("correlation"))

    @cached_property
    def _thread(self) -> Ints:
        threads = self._scanner.threads()
        tids = self._by_track(
            [UNKNOWN if utid is None else threads[utid][0] for _, _, utid, *_ in self._scanner.tracks()]
        )
        return self._shared_along_flows(np.where(tids != UNKNOWN, tids, self._noted("thread")))

    @cached_property
    def _process(self) -> Ints:
        threads, processes = self._scanner.threads(), self._scanner.processes()
        upids = (upid if utid is None else threads[utid][2] for _, _, utid, upid, _ in self._scanner.tracks())
        return self._shared_along_flows(self._by_track([processes[upid][0] if upid else UNKNOWN for upid in upids]))

    @cached_property
    def _gpu(self) -> Ints:
        """A kernel's track names its GPU. A copy has only agents, and takes the GPU of kernels that share one."""
        names = (_TRACK_OF_A_GPU.match(self._strings[name]) for name, *_ in self._scanner.tracks())
        gpus = self._by_track([int(name[1]) if name else UNKNOWN for name in names])
        agents, streams = self._noted("agent"), self._noted("stream")
        kernels, copies = gpus != UNKNOWN, np.flatnonzero(self._noted("source") != UNKNOWN)
        ends = (self._noted(end)[copies] for end in ("source", "destination"))
        source, destination = (look_up(agents[kernels], gpus[kernels], end) for end in ends)
        by_stream = look_up(streams[kernels & (streams > 0)], gpus[kernels & (streams > 0)], streams[copies])
        gpus[copies] = np.select([source != UNKNOWN, destination != UNKNOWN], [source, destination], by_stream)
        return gpus


def _size(axis: int, text: str) -> int:
    """Of `(32,32,1)`. rocprofv3 gives the product alone, which stands for x."""
    numbers = re.findall(r"-?\d{1,18}", text)
    return int([*numbers, "1", "1"][axis]) if numbers else UNKNOWN
