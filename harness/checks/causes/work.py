"""A process's kernels and copies, each joined to its HIP call."""

import re
from typing import cast
from weakref import WeakKeyDictionary

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple, replace

from harness.cached import cached_property
from harness.checks.causes.calls import NONE, Calls, last_before
from harness.checks.causes.peer_copies import mislabelled
from harness.checks.threads import threads
from harness.profiler import hip
from harness.profiler.columns import blocks, distinct, find, gathered, repeats
from harness.profiler.details import UNKNOWN, Ints, Mask, Narrow
from harness.profiler.names import direction_of, is_hsa_call
from harness.profiler.recording import Recording
from harness.profiler.spans import Spans
from harness.run.facts import Facts

FEWEST_IDS_IN_A_PAUSE = 4
"""A shorter hole in the correlation ids is a lost call."""
MOST_PAUSES_WITH_WORK = 2
"""Work that was launched in a pause is seldom recorded. Where it is again and again, its calls were lost."""


class Work(Struct, frozen=True, eq=False, dict=True):
    spans: Spans
    """Kernels and copies."""
    is_kernel: Mask
    traced_calls: Calls
    all_spans: Spans
    is_other: Mask
    """Which of the file's spans are the process's, and neither HIP calls nor work."""
    origin: int
    """The start of the run."""
    is_trace: bool
    between_gpus: Mask
    """The copies that a known defect labels as copies to or from the host."""

    def __len__(self) -> int:
        return len(self.spans)

    @property
    def hip_calls(self) -> Spans:
        return self.traced_calls.spans

    @cached_property
    def hsa_calls(self) -> Spans:
        return self.all_spans[self.is_other & self.all_spans.having("category", is_hsa_call)]

    @property
    def other_ids(self) -> Ints:
        """Those of HSA calls, markers and the like."""
        return self.all_spans[self.is_other].correlation_id

    @cached_property
    def calls(self) -> Calls:
        return replace(self.traced_calls, pauses=self.pauses.starts)

    @cached_property
    def by_flows(self) -> bool:
        """A trace without annotations has no ids, and only its flows join a call to its work."""
        return self.is_trace and bool((self.spans.correlation_id == UNKNOWN).all())

    def ids_of(self, spans: Spans) -> Ints:
        ids = spans.column("flow") if self.by_flows else spans.correlation_id
        ids[ids == 0] = UNKNOWN
        return ids

    @cached_property
    def ids(self) -> Ints:
        return self.ids_of(self.spans)

    @cached_property
    def repeated_ids(self) -> Mask:
        """The HIP calls that have the id of an earlier one."""
        return repeats(self.ids_of(self.hip_calls))

    @cached_property
    def hsa_call(self) -> Ints:
        return self._row_among(self.hsa_calls)

    @cached_property
    def call(self) -> Ints:
        """The row of each one's HIP call. Where HSA is traced too, work joins an HSA call within that one."""
        rows, inner = self._row_among(self.hip_calls), self.hsa_calls
        if len(inner) and len(calls := self.hip_calls):
            begun = calls.start.searchsorted(inner.start, side="right")
            around = last_before(inner.lane, begun, calls.lane, np.ones(len(calls), bool))
            around[calls.end[around] < inner.start] = NONE
            rows = np.where((rows == NONE) & (self.hsa_call != NONE), around[self.hsa_call], rows)
        return rows

    def _row_among(self, calls: Spans) -> Ints:
        if not len(calls):
            return np.broadcast_to(NONE, len(self))
        rows, found = find(self.ids_of(calls), self.ids)
        return np.where(found & (self.ids != UNKNOWN), rows.astype(np.int32, copy=False), NONE)

    def of_call(self, column: np.ndarray, absent: int | bool = UNKNOWN) -> np.ndarray:
        """A column of the calls, as one of the work."""
        return np.where(self.call == NONE, absent, gathered(column, self.call))

    def total_by_call(self, amounts: np.ndarray) -> Narrow:
        """A column of the work, added up for each call. Of a mask, that gives a count."""
        totals, call = np.zeros(len(self.calls), np.int32 if amounts.dtype == bool else np.int64), self.call
        for block in blocks(len(self)):
            joined = call[block] != NONE
            np.add.at(totals, call[block][joined], amounts[block][joined].astype(totals.dtype))
        return cast(Narrow, totals)

    @cached_property
    def direction(self) -> Narrow:
        by_name = [hip.direction_code(direction_of(name)) for name in self.spans.strings]
        directions: Narrow = np.array(by_name, np.int8)[self.spans.name]
        directions[self.between_gpus] = hip.DEVICE_TO_DEVICE
        return directions

    @cached_property
    def end(self) -> Ints:
        """Slices that overlap on one track swap their ends. There only an annotation can have the true one."""
        spans = self.spans
        if not (self.is_trace and spans.depth.any()):
            return spans.end
        noted = spans.column("end")
        overlapping = np.isin(spans.lane, spans.lane[spans.depth > 0])
        return np.where(overlapping, np.where(noted == UNKNOWN, spans.start, noted), spans.end)

    @cached_property
    def waited_by(self) -> Ints:
        """For each call."""
        return self.calls.waited_by(self.total_by_call(self.direction == hip.DEVICE_TO_HOST) > 0)

    @cached_property
    def due(self) -> Mask:
        """The calls whose work, if they have any, was done while tracing was on, and so must be in the file."""
        calls = self.calls
        waited_by = np.where(self.waited_by == NONE, calls.drained_by(), self.waited_by)
        return np.asarray((waited_by != NONE) & (calls.stretch == calls.stretch[waited_by]) & ~calls.captured)

    @cached_property
    def pauses(self) -> "Pauses":
        calls = self.hip_calls
        ids = calls.correlation_id
        if np.count_nonzero(ids > 0) <= len(ids) / 2:  # an early trace has ids only where there is work
            return Pauses.none()
        calls, ids = calls[ids > 0], ids[ids > 0]
        order = np.argsort(ids, kind="stable")
        calls, ids = calls[order], np.append(0, ids[order])
        at, others = np.flatnonzero(np.diff(ids) > FEWEST_IDS_IN_A_PAUSE), distinct(self.other_ids)
        taken = others.searchsorted(ids[at + 1], side="right") - others.searchsorted(ids[at], side="right")
        at = at[ids[at + 1] - ids[at] - 1 - taken >= FEWEST_IDS_IN_A_PAUSE]
        if not len(at):
            return Pauses.none()
        starts = np.maximum.accumulate(np.where(at > 0, calls[at - 1].start + 1, np.iinfo(np.int64).min))
        pauses = Pauses(ids[at], ids[at + 1], starts, calls[at].start)
        # A pause leaves out either the work that began in it, or the work that ended in it.
        lone = (self.call == NONE) & (self.hsa_call == NONE)
        began = np.isin(np.arange(len(at)), pauses.holding(self.ids[lone]))
        ends = np.sort(self.end)
        ended = ends.searchsorted(pauses.ends) > ends.searchsorted(pauses.starts)
        return pauses.without(np.flatnonzero(began & (ended | (began.sum() > MOST_PAUSES_WITH_WORK))))


class Pauses(Struct, frozen=True):
    """Stretches in which tracing was off, known by the holes that they leave in the correlation ids."""

    ids_before: Ints
    ids_after: Ints
    starts: Ints
    ends: Ints

    @classmethod
    def none(cls) -> "Pauses":
        return cls(*[np.empty(0, np.int64)] * 4)

    def holding(self, ids: Ints) -> Ints:
        """The pause in which each id was given out."""
        at = self.ids_before.searchsorted(ids) - 1
        return np.where((at >= 0) & (ids < np.append(self.ids_after, 0)[at]), at, NONE)

    def without(self, rows: Ints) -> "Pauses":
        return Pauses(*(np.delete(column, rows) for column in astuple(self)))


_joined: WeakKeyDictionary[Recording, list[Work]] = WeakKeyDictionary()


def work_by_process(recording: Recording, facts: Facts) -> list[Work]:
    """Ids are a process's own, and a merged file holds several. Those with neither calls nor work are left out."""
    if recording in _joined:
        return _joined[recording]
    kernels, copies, calls = (recording.is_of_kind(kind) for kind in ("kernel", "copy", "hip"))
    spans, owners = recording.spans, [np.ones(len(kernels), bool)]
    if not (of_gpus := kernels | copies | calls).any():
        return []
    if len(recording.processes) > 1:
        processes = spans.column("process")
        owners = [processes == pid for pid in distinct(processes[of_gpus])]
    sampled = [series.gpu for series in recording.series if series.gpu is not None]
    gpu_count = len(recording.agents) or (max(sampled) + 1 if sampled and not facts.setting("SAMPLING_GPUS") else 0)
    _joined[recording] = [
        Work(
            work := spans[own & (kernels | copies)],
            kernels[own & (kernels | copies)],
            Calls(
                spans[own & calls] if len(owners) > 1 else recording.hip_calls,
                gpu_count,
                _threads_merged(recording, facts),
            ),
            spans,
            own & ~of_gpus,
            min(int(one.spans.start[0]) for one in (recording, *facts.recordings) if len(one.spans)),
            recording.format == "perfetto",
            mislabelled(work, recording, facts),
        )
        for own in owners
    ]
    return _joined[recording]


def forget_work(recording: Recording) -> None:
    _joined.pop(recording, None)


def _threads_merged(recording: Recording, facts: Facts) -> bool:
    if recording.format != "perfetto" or recording.mode == "legacy" or not facts.may_have("threads-on-one-track"):
        return False
    if len(lanes := recording.hip_calls.lane) and lanes.min() < lanes.max():
        return False
    database = facts.recording("rocpd")
    return threads(recording) == 1 and not (database and threads(database) == 1)


def is_traced(domain: str, recording: Recording, facts: Facts) -> bool:
    """Whether `kernel_dispatch` or `memory_copy` surely was: the file has some, or the run's settings name it."""
    if recording.is_of_kind("kernel" if domain == "kernel_dispatch" else "copy").any():
        return True
    return recording.tool == "rocprof-sys" and bool(re.search(domain, (facts.setting("ROCM_DOMAINS") or "").lower()))
