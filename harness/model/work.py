"""Matches each of a process's kernels and copies with the HIP call that started it.

"Work" in this module means kernels and copies together.
"""

from typing import cast

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple, replace

from harness.memory import stored, stored_column
from harness.model.calls import Calls
from harness.profiler import hip
from harness.profiler.columns import NONE, blocks, distinct, find, gathered, last_before, repeats
from harness.profiler.details import UNKNOWN, Ints, Mask, Narrow
from harness.profiler.names import RUNTIME_KERNEL_PREFIX, direction_of, is_hsa_call
from harness.profiler.recording import Conventions, Recording
from harness.profiler.spans import Spans

MIN_IDS_IN_A_PAUSE = 4
"""A gap of at least this many correlation ids counts as a pause in tracing. A shorter gap means lost calls."""
MAX_PAUSES_WITH_WORK = 2
"""The most gaps in the correlation ids that may contain recorded kernels or copies and still count as pauses.

The profiler seldom records a kernel or copy that was launched while tracing was paused. If more gaps contain one, those
gaps are treated as lost HIP calls.
"""


class Work(Struct, frozen=True, eq=False, dict=True):
    spans: Spans
    """The process's kernels and copies."""
    is_kernel: Mask
    traced_calls: Calls
    is_other: Mask
    """A mask of the file's spans that belong to this process and are not HIP calls, kernels or copies."""
    recording: Recording
    origin: int
    """The timestamp at which the run started."""

    def __len__(self) -> int:
        return len(self.spans)

    @property
    def conventions(self) -> Conventions:
        return self.recording.conventions

    @property
    def hip_calls(self) -> Spans:
        return self.traced_calls.spans

    @stored
    def hsa_calls(self) -> Spans:
        return self.recording.spans[self.is_other & self.recording.spans.having("category", is_hsa_call)]

    @property
    def other_ids(self) -> Ints:
        """Returns the correlation ids of the process's other spans, such as HSA calls and markers."""
        return self.recording.spans[self.is_other].correlation_id

    @stored
    def calls(self) -> Calls:
        return replace(self.traced_calls, pauses=self.pauses.starts)

    @stored
    def by_flows(self) -> bool:
        """True if kernels and copies must be matched with their calls by Perfetto flows.

        This is the case for a trace without annotations, which has no correlation ids.
        """
        return self.conventions.has_flows and bool((self.spans.correlation_id == UNKNOWN).all())

    def ids_of(self, spans: Spans) -> Ints:
        ids = spans.column("flow") if self.by_flows else spans.correlation_id
        ids[ids == 0] = UNKNOWN
        return ids

    @stored_column
    def ids(self) -> Ints:
        return self.ids_of(self.spans)

    @stored_column
    def repeated_ids(self) -> Mask:
        """Returns a mask of the HIP calls that have the same correlation id as an earlier call."""
        return repeats(self.ids_of(self.hip_calls))

    @stored_column
    def hsa_call(self) -> Ints:
        return self._row_among(self.hsa_calls)

    @stored_column
    def call(self) -> Ints:
        """Returns the row of the HIP call that started each kernel or copy.

        If HSA calls are traced too, a kernel or copy may have the correlation id of an HSA call. The HIP call that
        encloses that HSA call is then returned.
        """
        rows = self._row_among(calls := self.hip_calls)
        if len(calls) and (through_hsa := (rows == NONE) & (self.hsa_call != NONE)).any():
            inner = self.hsa_calls[self.hsa_call[through_hsa]]
            begun = calls.start.searchsorted(inner.start, side="right")
            around = last_before(inner.lane, begun, calls.lane, np.ones(len(calls), bool))
            around[calls.end[around] < inner.start] = NONE
            rows[through_hsa] = around
        return rows

    def _row_among(self, calls: Spans) -> Ints:
        if not (len(calls) and len(self)):
            return np.broadcast_to(NONE, len(self))
        rows, found = find(self.ids_of(calls), self.ids)
        return np.where(found & (self.ids != UNKNOWN), rows.astype(np.int32, copy=False), NONE)

    def of_call(self, column: np.ndarray, absent: int | bool = UNKNOWN) -> np.ndarray:
        """Looks up a property of the HIP call that started each kernel or copy.

        `column` has one value per HIP call. A kernel or copy with no matching call gets the value `absent`.
        """
        if not len(column):  # no HIP call was traced
            column = np.zeros(1, column.dtype)
        return np.where(self.call == NONE, absent, gathered(column, self.call))

    def total_by_call(self, amounts: np.ndarray) -> Narrow:
        """Returns, for each HIP call, the sum of `amounts` over the kernels and copies that it started.

        If `amounts` is a mask, the result is a count.
        """
        totals, call = np.zeros(len(self.calls), np.int32 if amounts.dtype == bool else np.int64), self.call
        for block in blocks(len(self)):
            joined = call[block] != NONE
            np.add.at(totals, call[block][joined], amounts[block][joined].astype(totals.dtype))
        return cast(Narrow, totals)

    @property
    def own_kernels(self) -> Mask:
        """Returns a mask of the program's own kernels, leaving out those that the HIP runtime adds."""
        return self.is_kernel & ~self.spans.having("name", lambda name: name.startswith(RUNTIME_KERNEL_PREFIX))

    @stored_column
    def labelled_direction(self) -> Narrow:
        by_name = [hip.direction_code(direction_of(name)) for name in self.spans.strings]
        return gathered(np.array(by_name, np.int8), self.spans.name)

    @stored_column
    def between_gpus(self) -> Mask:
        """Returns a mask of the copies from one GPU to another."""
        copies = self.spans[~self.is_kernel]
        source, destination = copies.column("source"), copies.column("destination")
        if len(copies) and (source == UNKNOWN).all():  # a trace without annotations has no source or destination agents
            return self._is_direct_peer_copy & ~self.is_kernel
        gpus = np.array([agent.logical_index for agent in self.recording.agents])
        if not len(gpus):
            gpus = self._gpus_of_copies(source, destination)
        between = np.zeros(len(self), bool)
        between[~self.is_kernel] = (
            np.isin(source, gpus) & np.isin(destination, gpus) & (source != destination) & (source != UNKNOWN)
        )
        return between

    @stored_column
    def _is_direct_peer_copy(self) -> Mask:
        """Returns a mask of the peer copies that went directly between GPUs, and not through the host."""
        is_staged = self.copies_to_and_from_host(self.labelled_direction)
        return self.of_call(self.calls.named(hip.copies_to_a_peer) & ~is_staged, False)

    def copies_to_and_from_host(self, directions: Narrow) -> Mask:
        """Returns a mask of the HIP calls that made both a copy to the host and a copy from the host.

        This is how a copy between two GPUs appears when it is staged through host memory.
        """
        to_host, from_host = (self.total_by_call(directions == way) for way in (hip.DEVICE_TO_HOST, hip.HOST_TO_DEVICE))
        return (to_host > 0) & (from_host > 0)

    def _gpus_of_copies(self, source: Ints, destination: Ints) -> Ints:
        """Infers which agents are GPUs from the directions of the copies. This is for files that do not list agents."""
        labels, is_direct = self.labelled_direction[~self.is_kernel], self._is_direct_peer_copy[~self.is_kernel]
        to_gpu, to_host = labels == hip.HOST_TO_DEVICE, labels == hip.DEVICE_TO_HOST
        hosts = np.union1d(source[to_gpu & ~is_direct], destination[to_host & ~is_direct])
        peers = np.setdiff1d(np.union1d(source[is_direct], destination[is_direct]), hosts)
        return np.concatenate([destination[to_gpu], source[to_host], peers])

    @stored_column
    def mislabelled(self) -> Mask:
        """Returns a mask of the copies between GPUs that the profiler labelled as copies to or from the host.

        This detects a profiler that mislabels all such copies, so that the fault is reported once instead of by many
        checks. If any copy between GPUs has the right label, the mask is all false.
        """
        labels = self.labelled_direction
        if (self.between_gpus & (labels == hip.DEVICE_TO_DEVICE)).any():
            return np.zeros(len(self), bool)
        return np.asarray(self.between_gpus & (labels != UNKNOWN))

    @stored_column
    def direction(self) -> Narrow:
        return np.where(self.mislabelled, np.int8(hip.DEVICE_TO_DEVICE), self.labelled_direction)

    @stored_column
    def end(self) -> Ints:
        """Returns the end time of each kernel or copy.

        Slices that overlap on one Perfetto track get each other's end times. On such a track the annotated end is used,
        or the start if there is no annotation.
        """
        spans = self.spans
        if not (self.conventions.has_flows and spans.depth.any()):
            return spans.end
        noted = spans.column("noted_end")
        overlapping = np.isin(spans.lane, spans.lane[spans.depth > 0])
        return np.where(overlapping, np.where(noted == UNKNOWN, spans.start, noted), spans.end)

    @stored_column
    def waited_by(self) -> Ints:
        """Returns, for each HIP call, the row of the first call that waited for its kernels and copies to finish."""
        return self.calls.waited_by(self.total_by_call(self.direction == hip.DEVICE_TO_HOST) > 0)

    @stored_column
    def must_be_recorded(self) -> Mask:
        """Returns a mask of the HIP calls whose kernels and copies ended during tracing, and so must be recorded."""
        calls = self.calls
        waited_by = np.where(self.waited_by == NONE, calls.drained_by(), self.waited_by)
        return np.asarray(
            (waited_by != NONE) & (calls.tracing_interval == calls.tracing_interval[waited_by]) & ~calls.captured
        )

    @stored
    def pauses(self) -> "Pauses":
        calls = self.hip_calls
        ids = calls.correlation_id
        # Early profiler versions give ids only to calls that start GPU work.
        if np.count_nonzero(ids > 0) <= len(ids) / 2:
            return Pauses.none()
        calls, ids = calls[ids > 0], ids[ids > 0]
        order = np.argsort(ids, kind="stable")
        calls, ids = calls[order], np.append(0, ids[order])
        at, others = np.flatnonzero(np.diff(ids) > MIN_IDS_IN_A_PAUSE), distinct(self.other_ids)
        taken = others.searchsorted(ids[at + 1], side="right") - others.searchsorted(ids[at], side="right")
        at = at[ids[at + 1] - ids[at] - 1 - taken >= MIN_IDS_IN_A_PAUSE]
        if not len(at):
            return Pauses.none()
        starts = np.maximum.accumulate(np.where(at > 0, calls[at - 1].start + 1, np.iinfo(np.int64).min))
        pauses = Pauses(ids[at], ids[at + 1], starts, calls[at].start)
        # A real pause drops either the kernels and copies that began during it, or those that ended during it.
        lone = (self.call == NONE) & (self.hsa_call == NONE)
        began = np.isin(np.arange(len(at)), pauses.holding(self.ids[lone]))
        ends = np.sort(self.end)
        ended = ends.searchsorted(pauses.ends) > ends.searchsorted(pauses.starts)
        return pauses.without(np.flatnonzero(began & (ended | (began.sum() > MAX_PAUSES_WITH_WORK))))


class Pauses(Struct, frozen=True):
    """The intervals in which tracing was paused, inferred from gaps in the correlation ids."""

    ids_before: Ints
    ids_after: Ints
    starts: Ints
    ends: Ints

    @classmethod
    def none(cls) -> "Pauses":
        return cls(*[np.empty(0, np.int64)] * 4)

    def holding(self, ids: Ints) -> Ints:
        """Returns the index of the pause during which each correlation id was assigned, or NONE."""
        at = self.ids_before.searchsorted(ids) - 1
        return np.where((at >= 0) & (ids < np.append(self.ids_after, 0)[at]), at, NONE)

    def without(self, rows: Ints) -> "Pauses":
        return Pauses(*(np.delete(column, rows) for column in astuple(self)))
