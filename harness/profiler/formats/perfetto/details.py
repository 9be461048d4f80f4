"""Derives the ids, sizes and arguments of a trace's slices from their annotations, flows and track names."""

import re
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Literal

import numpy as np

from harness.memory import Store, stored_column
from harness.profiler.columns import distinct, first_known, gathered, look_up, narrowed
from harness.profiler.details import UNKNOWN, Arguments, ArgumentTable, Codes, Column, Details, Ints, Mask, Narrow
from harness.profiler.formats.perfetto._scanner import Scanner
from harness.profiler.formats.perfetto.annotations import Annotations, may_have_annotation_for
from harness.profiler.formats.perfetto.tables import decode
from harness.profiler.names import is_sampled, is_scratch_name

_TRACK_OF_A_GPU = re.compile(r"GPU Kernel Dispatch \[(\d{1,9})\]")
_TRACK_OF_COPIES = re.compile(r"GPU Memory Copy to Agent \[(\d{1,9})\]")
_TRACK_OF_A_STREAM = re.compile(r"(?:STREAM \[\D*|HIP Activity Stream )(\d{1,18})")
_TRACK_OF_SAMPLES = re.compile(r"Thread \d+ (?:Overflow )?\(S\) (\d{1,18})$")
_SLICES_FOR_THE_OFFSET = 64
_AGENT_LABELS: dict[Column, str] = {"agent": "agent", "source": "src_agent", "destination": "dst_agent"}
_ANNOTATED_AS: dict[Column, Column] = {"noted_thread": "thread", "call_stream": "stream"}
_READ_AS_TEXT = {"grid_size", "workgroup_size", *_AGENT_LABELS.values()}


class TraceDetails(Details):
    def __init__(self, scanner: Scanner, slices: Store, strings: Sequence[str]) -> None:
        self._scanner, self._strings, self._slices = scanner, strings, slices
        self._count = len(slices["start"])

    def column(self, name: Column, ids: Codes) -> Ints:
        if not len(ids):
            return np.empty(0, np.int64)
        if name in _ANNOTATED_AS:
            return self._annotated(_ANNOTATED_AS[name], ids).astype(np.int64)
        if name == "track_destination":
            return self._in_track_names(_TRACK_OF_COPIES)[ids].astype(np.int64)
        if name in ("gpu", "thread", "process", "correlation", "flow", "track_stream"):
            whole: Narrow = getattr(self, f"_{name}")
            return gathered(whole, ids).astype(np.int64, copy=False)
        if name == "parent" and not self._may_have_parent_ids:
            return np.full(len(ids), UNKNOWN, np.int64)
        values = self._annotated(name, ids).astype(np.int64, copy=False)
        if name in ("noted_start", "noted_end") and self._clock_offset:
            return np.where(values == UNKNOWN, UNKNOWN, values + self._clock_offset)
        return values

    def sizes(self, name: Literal["grid", "workgroup"], ids: Codes) -> Narrow:
        parsed = partial(self.argument_table().parsed, [f"{name}_size"], ids)
        return np.stack([narrowed(parsed(partial(_size, axis))) for axis in range(3)], axis=1)

    def argument_table(self) -> ArgumentTable:
        return self._annotations.table

    def arguments(self, ids: Codes) -> list[Arguments]:
        found: dict[int, Arguments] = {}
        for row, key, _, _, value in self._scanner.arguments(self._wanted(ids)):
            found.setdefault(row, {})[decode(key)] = decode(value) if isinstance(value, bytes) else value
        return [found.get(row, {}) for row in ids.tolist()]

    def other_fields(self, ids: Codes) -> set[str]:
        return set(self.argument_table().names_of(ids)) - _READ_AS_TEXT

    def _wanted(self, ids: Codes) -> Mask:
        wanted = np.zeros(self._count, dtype=bool)
        wanted[ids] = True
        return wanted

    def _not_sampled(self) -> Mask:
        """Returns a mask of the slices that are not sampled stack frames.

        Sampled frames have many annotations, and none of them is needed here.
        """
        return gathered(np.array([not is_sampled(text) for text in self._strings]), self._slices["category"])

    @cached_property
    def _annotations(self) -> Annotations:
        return Annotations(self._scanner, self._not_sampled())

    @cached_property
    def _may_have_parent_ids(self) -> bool:
        """False if a quick test shows that no slice has a parent id annotation.

        This test avoids decoding all annotations of a trace that has no kernels or copies.
        """
        return "_annotations" in vars(self) or may_have_annotation_for(self._scanner, "parent")

    @stored_column
    def _flow(self) -> Narrow:
        """Each slice's flow id.

        Flow ids are read apart from the annotations, so that checking a trace without GPU work need not decode those.
        """
        if self._scanner.has_flows and len(flows := self._scanner.first_flows(self._not_sampled())):
            return narrowed(flows)
        return np.full(self._count, UNKNOWN, np.int8)

    def _annotated(self, name: Column, ids: Codes | None = None) -> Narrow:
        if name in _AGENT_LABELS and (labelled := self._labelled(name, "Agent")) is not None:
            return labelled if ids is None else labelled[ids]
        return self._annotations.column(name, ids)

    @cached_property
    def _clock_offset(self) -> int:
        """The offset, in ns, between the slices' timestamps and the times in their annotations.

        It is not 0 if the trace was moved to another clock, as when the traces of several nodes are joined.
        """
        ids = distinct(np.linspace(0, self._count - 1, _SLICES_FOR_THE_OFFSET).astype(np.int32))
        noted = (arguments.get("begin_ns") for arguments in self.arguments(ids))
        starts = self._slices["start"][ids].tolist()
        offsets = {start - time for start, time in zip(starts, noted, strict=True) if isinstance(time, int)}
        return offsets.pop() if len(offsets) == 1 and abs(min(offsets)) < 2**62 else 0

    def _labelled(self, name: Column, kind: str) -> Narrow | None:
        """Parses the agent numbers that rocprofv3 writes as text, such as `Agent-1`.

        With `--agent-index type-relative` the text is `GPU-0` instead. `kind` is the word before the hyphen.
        """
        table, key = self.argument_table(), _AGENT_LABELS[name]
        if not any(value.startswith(f"{kind}-") for value in table.values_of(key)):
            return None
        return narrowed(table.parsed([key], np.arange(self._count, dtype=np.int32), partial(_number_after, f"{kind}-")))

    def _in_track_names(self, pattern: re.Pattern[str]) -> Narrow:
        matches = (pattern.match(self._strings[name]) for name, *_ in self._scanner.tracks())
        return self._by_track([int(match[1]) if match else UNKNOWN for match in matches])

    @stored_column
    def _track_stream(self) -> Narrow:
        return self._in_track_names(_TRACK_OF_A_STREAM)

    def _by_track(self, values: Sequence[int]) -> Narrow:
        return gathered(narrowed(np.array(values, np.int64)), self._slices["lane"])

    def _shared_along_flows(self, column: Narrow) -> Narrow:
        """Fills in a column's unknown values from other slices on the same flow.

        A flow joins a HIP call to its kernel or copy.
        """
        flows = self._flow
        known, lacking = ((flows != UNKNOWN) & rows for rows in (column != UNKNOWN, column == UNKNOWN))
        if lacking.any():
            column = column.copy()
            column[lacking] = look_up(flows[known], column[known], flows[lacking])
        return narrowed(column)

    @stored_column
    def _correlation(self) -> Narrow:
        return self._shared_along_flows(self._annotated("correlation"))

    @stored_column
    def _thread(self) -> Narrow:
        threads = self._scanner.threads()
        tids = self._by_track(
            [UNKNOWN if utid is None else threads[utid][0] for _, _, utid, *_ in self._scanner.tracks()]
        )
        if (samplers := self._in_track_names(_TRACK_OF_SAMPLES)).max(initial=UNKNOWN) != UNKNOWN:
            tids = np.where(samplers != UNKNOWN, samplers, tids)
        return self._shared_along_flows(np.where(tids != UNKNOWN, tids, self._annotated("thread")))

    @stored_column
    def _process(self) -> Narrow:
        threads, processes = self._scanner.threads(), self._scanner.processes()
        upids = (upid if utid is None else threads[utid][2] for _, _, utid, upid, _ in self._scanner.tracks())
        return self._shared_along_flows(self._by_track([processes[upid][0] if upid else UNKNOWN for upid in upids]))

    @stored_column
    def _gpu(self) -> Narrow:
        """The GPU index of each slice.

        A kernel's GPU is in the name of its track. A copy gets the GPU of the kernels on the same agent or stream.
        """
        if by_label := [one for name in _AGENT_LABELS if (one := self._labelled(name, "GPU")) is not None]:
            return first_known(by_label)
        gpus = self._in_track_names(_TRACK_OF_A_GPU)
        agents, streams = self._annotated("agent"), self._annotated("stream")
        kernels, copies = gpus != UNKNOWN, np.flatnonzero(self._annotated("source") != UNKNOWN)
        ends = (self._annotated(end)[copies] for end in ("source", "destination"))
        source, destination = (look_up(agents[kernels], gpus[kernels], end) for end in ends)
        by_stream = look_up(streams[kernels & (streams > 0)], gpus[kernels & (streams > 0)], streams[copies])
        gpus[copies] = np.select([source != UNKNOWN, destination != UNKNOWN], [source, destination], by_stream)
        if any(scratch := list(map(is_scratch_name, self._strings))):  # a scratch event's `agent_id` counts only GPUs
            gpus = np.where(gathered(np.array(scratch), self._slices["name"]), agents, gpus)
        return narrowed(gpus)


def _size(axis: int, text: str) -> int:
    """Parses one axis of a grid or workgroup size such as `(32,32,1)`.

    rocprofv3 writes only the total, such as `1024`, which is read as `(1024,1,1)`.
    """
    numbers = re.findall(r"-?\d{1,18}", text)
    return int([*numbers, "1", "1"][axis]) if numbers else UNKNOWN


def _number_after(prefix: str, label: str) -> int:
    return int(label[len(prefix) :]) if re.fullmatch(rf"{prefix}[0-9]{{1,9}}", label) else UNKNOWN
