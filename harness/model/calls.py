"""Describes a process's HIP calls: each call's stream, its device, and the later call that waited for it.

"Work" in this module means the kernels and copies that a call starts.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from msgspec import Struct, field

from harness.memory import stored_column
from harness.profiler import hip
from harness.profiler.columns import NONE, blocks, first_after, last_before, narrowed, numbered
from harness.profiler.details import UNKNOWN, Codes, Ints, Mask, Narrow
from harness.profiler.spans import Spans


class Calls(Struct, frozen=True, eq=False, dict=True):
    spans: Spans
    gpu_count: int
    """A lower bound on the number of GPUs in the machine, inferred from the recording."""
    threads_merged: bool
    """True if all threads share one track, on which overlapping calls get the wrong end times."""
    pauses: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    """The start time of each pause in tracing. A pause may hide any call, such as `hipSetDevice`."""

    def __len__(self) -> int:
        return len(self.spans)

    @property
    def rows(self) -> Codes:
        return np.arange(len(self), dtype=np.int32)

    def named(self, test: Callable[[str], object]) -> Mask:
        return self.spans.having("name", test)

    def number(self, *names: str) -> Ints:
        return self.spans.argument(*names, parse=hip.number)

    def _handles(self, *names: str) -> Narrow:
        """Returns each call's stream or event handle, from the argument in `names`, as a small integer to save memory.

        The handles 0 to 2, which are the null, legacy and per-thread streams, keep their values.
        """
        numbers = {handle: handle for handle in range(UNKNOWN, hip.LAST_IMPLICIT_STREAM + 1)}
        return narrowed(
            self.spans.argument(*names, parse=lambda text: numbers.setdefault(hip.number(text), len(numbers)))
        )

    @stored_column
    def tracing_interval(self) -> Narrow:
        """Returns, for each call, the number of pauses in tracing that came before it."""
        if not len(self.pauses):
            return np.broadcast_to(np.int8(0), len(self))
        return narrowed(self.pauses.searchsorted(self.spans.start, "right"))

    def launch_sizes(self, rows: Narrow) -> tuple[Narrow, Narrow]:
        """Returns the workgroup sizes and grid sizes of these calls in threads, with one (x, y, z) row per call."""
        argument = self.spans[rows].argument
        number = partial(argument, parse=hip.number)
        workgroups, grids = [], []
        for axis in "xyz":
            dim3, upper = partial(hip.extent, axis), axis.upper()
            block = argument("dimBlocks", "blockDimX", parse=dim3)
            block = np.where(block == UNKNOWN, number(f"blockDim{upper}", f"localWorkSize{upper}"), block)
            count = argument("numBlocks", "gridDim", parse=dim3)
            count = np.where(count == UNKNOWN, number(f"gridDim{upper}"), count)
            threads = count.clip(max=2**33) * block.clip(max=2**20)
            workgroups.append(narrowed(block))
            threads = np.where((count == UNKNOWN) | (block == UNKNOWN), number(f"globalWorkSize{upper}"), threads)
            grids.append(narrowed(threads))
        return np.stack(workgroups, axis=1), np.stack(grids, axis=1)

    def copied_bytes(self) -> Ints:
        sizes = np.where(self.named(hip.copies_contiguous), self.number("sizeBytes"), UNKNOWN)
        if (rectangles := self.named(hip.copies_a_rectangle)).any():
            width, height = self.number("width"), self.number("height")
            sizes = np.where(rectangles & (width > 0) & (height > 0), width * height, sizes)
        return sizes

    @stored_column
    def direction(self) -> Narrow:
        """Returns each copy call's direction, from its name or its `kind` argument.

        With managed or shared memory, the real direction may differ from the one that the program asked for. If the
        program uses such memory, every direction is UNKNOWN.
        """
        if self.named(hip.shares_memory).any():
            return np.full(len(self), UNKNOWN, np.int8)
        by_name = np.array([hip.direction(name) for name in self.spans.strings], np.int8)[self.spans.name]
        kinds = self.spans.argument("kind", parse=hip.direction).astype(np.int8)
        return np.where(self.named(hip.copies), np.where(by_name == UNKNOWN, kinds, by_name), UNKNOWN)

    @stored_column
    def handle(self) -> Narrow:
        """Returns each call's stream handle. A call without one, such as `hipMemcpy`, gets the null stream."""
        handles = self._handles("stream", "hStream")
        handles[(handles == UNKNOWN) & (self.number("sizeBytes") != UNKNOWN)] = 0
        return handles

    @stored_column
    def stream(self) -> Narrow:
        """Returns a stream number for each call. Calls with the same number certainly used the same stream.

        The handles alone are not enough, because a destroyed stream's handle may be reused.
        """
        device, explicit = self.chosen_device, self.handle > hip.LAST_IMPLICIT_STREAM
        lifetime = narrowed(first_after(self.handle, self.rows, self.handle, self.named(hip.destroys_stream)))
        per_thread = self.named(hip.is_per_thread)
        own_thread = narrowed(np.where(explicit, 0, self.spans.lane * 2 + per_thread))
        stream = numbered(self.handle, np.where(explicit, lifetime, device), own_thread, self.tracing_interval)
        uncertain = ~explicit & ((device == UNKNOWN) | (self.threads_merged & (per_thread | (self.handle > 0))))
        return narrowed(np.where((self.handle == UNKNOWN) | uncertain, UNKNOWN, stream))

    @stored_column
    def chosen_device(self) -> Narrow:
        """Returns, for each call, the current HIP device of the calling thread.

        Sometimes the file shows that the device may have changed, but not to what. The calls after each such change
        share a placeholder device id, which is -2 or lower.
        """
        devices, rows = narrowed(self.number("deviceId")), self.rows
        counts = self.number("count")[self.named(hip.counts_devices)]
        counts = counts[(counts > 0) & (counts <= 1024)]  # some writers give the argument's address
        sets = self.named(hip.sets_device)
        if len(counts) or self.gpu_count:
            # A call with a higher device id must have failed.
            sets &= devices < (counts.max() if len(counts) else self.gpu_count)
        unseen = self.named(hip.sets_device_unseen) | (sets & (devices == UNKNOWN))
        devices = np.where(unseen, -2 - rows, devices)
        last = last_before(self.spans.lane, rows + 1, self.spans.lane, sets | unseen)
        chosen = np.where(last == NONE, 0, devices[last])
        if (since_paused := self.tracing_interval != np.where(last == NONE, 0, self.tracing_interval[last])).any():
            chosen = np.where(since_paused, -2 - len(self) - numbered(self.spans.lane, self.tracing_interval), chosen)
        return narrowed(np.full(len(self), UNKNOWN) if self.threads_merged and chosen.any() else chosen)

    @stored_column
    def device(self) -> Narrow:
        """Returns the device on which each call's kernel or copy runs, which is the device of the call's stream."""
        made_unseen = (self._creation == NONE) & (self.handle > hip.LAST_IMPLICIT_STREAM) & (self.tracing_interval > 0)
        device = np.where(self._creation == NONE, self.chosen_device, self.chosen_device[self._creation])
        return np.where(made_unseen, UNKNOWN, device)

    @stored_column
    def _creation(self) -> Narrow:
        """Returns, for each call, the row of the call that created its stream."""
        created = self.named(hip.creates_stream) & (self.handle > hip.LAST_IMPLICIT_STREAM)
        return narrowed(last_before(self.stream, self.rows, self.stream, created))

    @property
    def on_null_stream(self) -> Mask:
        return np.asarray((self.handle == 0) & ~self.named(hip.is_per_thread))

    @property
    def on_blocking_stream(self) -> Mask:
        """A mask of the calls whose stream is known to have been created without `hipStreamNonBlocking`."""
        plain = self.named("hipStreamCreate".__eq__) | (self.number("flags") == 0)
        return np.asarray((self._creation != NONE) & plain[self._creation])

    @stored_column
    def captured(self) -> Mask:
        """Returns a mask of the calls made during a graph capture, which start no kernel or copy.

        Calls after the last `hipStreamEndCapture` are never marked, because a capture that never ends probably failed.
        """
        ends = self.named(hip.ends_capture)
        depth = np.cumsum(self.named(hip.begins_capture).astype(np.int8) - ends, dtype=np.int32)
        return np.asarray((depth > depth.min(initial=0)) & np.logical_or.accumulate(ends[::-1])[::-1])

    @stored_column
    def next_row(self) -> Narrow:
        """Returns, for each call, the row of the first call that starts after it has returned."""
        return np.maximum(self.spans.start.searchsorted(self.spans.end).astype(np.int32), self.rows + 1)

    def waited_by(self, copied_to_host: Mask) -> Narrow:
        """Returns, for each call, the row of the call that waited for its kernels and copies to finish.

        If several calls waited, the call that returned first is chosen.
        """
        timed = ~self.spans.unclosed & ~self.captured
        if self.threads_merged:
            timed &= self.spans.depth <= 1
        to_host = copied_to_host | (self.spans.argument("kind", parse=hip.direction) == hip.DEVICE_TO_HOST)
        blocking_copies = self.named(hip.waits_for_its_copy) & to_host & timed & ~self.copies_nothing
        stream_waits = (self.named(hip.waits_for_stream) & timed) | blocking_copies
        first = np.full(len(self), NONE, np.int32)
        for rows in self._waits(timed, blocking_copies, stream_waits):
            if rows.max(initial=NONE) != NONE:
                self._keep_earlier_wait(first, np.where(timed, rows, NONE))
        return first

    def _keep_earlier_wait(self, first: Narrow, others: Narrow) -> None:
        """Keeps, for each call, whichever of two candidate synchronising calls returned earlier.

        `first` and `others` each give one candidate's row for every call. The result is written to `first`.
        """
        np.copyto(first, others, where=first == NONE)
        for block in blocks(len(self)):
            rows = block.start + np.flatnonzero((others[block] != NONE) & (others[block] != first[block]))
            sooner = rows[self.spans[others[rows]].end < self.spans[first[rows]].end]
            first[sooner] = others[sooner]

    def _waits(self, timed: Mask, blocking_copies: Mask, stream_waits: Mask) -> Iterator[Narrow]:
        """Yields one array for each kind of synchronisation, such as `hipStreamSynchronize` or `hipEventSynchronize`.

        The array gives, for each call, the row of the first call of that kind that waited for it.
        """
        yield np.where(blocking_copies | self.named(hip.finishes_its_work), self.rows, NONE)
        yield self._through_the_null_stream(blocking_copies)
        on_its_stream = first_after(self.stream, self.next_row, self.stream, stream_waits)
        yield on_its_stream
        yield first_after(self.device, self.next_row, self.chosen_device, self.named(hip.waits_for_device) & timed)
        yield self._through_events(timed, self.named(hip.waits_for_event), np.where(timed, self.rows, NONE))
        if (joins := self.named(hip.makes_stream_wait) & timed).any():
            yield self._through_events(timed, joins, on_its_stream)

    @stored_column
    def copies_nothing(self) -> Mask:
        """Returns a mask of the copy calls that HIP refuses or skips.

        Such a call has a null pointer, equal pointers or a size of 0.
        """
        to, from_ = self.number("dst"), self.number("src")
        return np.asarray(
            (to == 0) | (from_ == 0) | ((to == from_) & (to != UNKNOWN)) | (self.number("sizeBytes") == 0)
        )

    def _through_the_null_stream(self, blocking_copies: Mask) -> Narrow:
        """Returns, for each call on a blocking stream, the row of the next blocking copy on its device's null stream.

        A copy on the null stream starts only when the device's blocking streams are idle, so it waits for them.
        """
        if not (on_null := blocking_copies & self.on_null_stream).any():
            return np.full(len(self), NONE, np.int32)
        waits = first_after(self.device, self.next_row, self.chosen_device, on_null)
        return np.where(self.on_blocking_stream, waits, NONE)

    def _through_events(self, timed: Mask, users: Mask, waits: Narrow) -> Narrow:
        """Returns, for each call, the row of a later call that waited for its GPU work by means of a HIP event.

        For example, a launch is followed by `hipEventRecord` on the same stream, and then by `hipEventSynchronize`.

        `users` marks the calls that wait on an event. For each of them, `waits` gives the call that blocks the host
        until the event completes. For `hipEventSynchronize`, that is the call itself.
        """
        if not users.any() or not (records := self.named(hip.records_event) & timed).any():
            return np.full(len(self), NONE, np.int32)
        events = self._handles("event")
        following = first_after(events, self.next_row, events, records | users)
        wait = np.where((following != NONE) & users[following], waits[following], NONE)
        record = first_after(self.stream, self.next_row, self.stream, records & (wait != NONE))
        return np.where(record == NONE, NONE, wait[record])

    def failed(self, alike: Mask) -> Mask:
        """Returns a mask of the calls that failed.

        Most files do not record return codes. A failure is then inferred from a later call of a function such as
        `hipGetErrorString` on the same thread. `alike` marks the calls of interest, such as all copies, and the error
        is attributed to the most recent of them.
        """
        if ((results := self.spans.column("result")) != UNKNOWN).any():
            return results > 0
        lanes = self.spans.lane
        asks = self.named(hip.names_an_error) & (self.spans.argument("hipError", "hip_error", parse=hip.error) != 0)
        if not asks.any():
            return np.asarray(asks)
        following = first_after(lanes, self.next_row, lanes, asks | alike)
        return np.asarray((following != NONE) & asks[following])

    def drained_by(self) -> Narrow:
        """Returns, for each call, the row of a later call on the same thread that probably waited for its GPU work.

        For example, `hipFree` waits for the device to be idle. This guess is used when `waited_by` finds no call.
        """
        lanes = self.spans.lane
        draining = first_after(lanes, self.next_row, lanes, self.named(hip.drains_device))
        blocking = first_after(lanes, self.next_row, lanes, self.named(hip.blocks))
        return np.where((self.stream == UNKNOWN) & (blocking != NONE), blocking, draining)
