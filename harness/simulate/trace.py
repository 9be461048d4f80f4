"""Writes the mock profiler's Perfetto trace, with the same packet layout as the real profiler's trace."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

from harness.simulate import dialects
from harness.simulate.activity import Event
from harness.simulate.capture import Capture, copy_name, kernel_name

_BOOTTIME = 6
_SERVICE, _WRITER = 1, 2
_STATE_CLEARED, _NEEDS_STATE = 1, 2
_CATEGORIES = (
    "host",
    "rocm_hip_api",
    "rocm_kernel_dispatch",
    "rocm_memory_copy",
    "rocm_memory_allocate",
    "rocm_hip_stream",
)
_BUFFER_KB = 1_024_000
_SYNCHRONIZATION_MARKER = bytes.fromhex("82477a76b28d42ba81dc33326d57a079")


def write_trace(capture: Capture, path: Path) -> None:
    path.write_bytes(_Writer(capture).write())


class _Writer:
    def __init__(self, capture: Capture) -> None:
        self.capture = capture
        self.trace = Trace()
        # Track ids must be unique across processes, because the traces of several processes may be merged.
        self.process = int.from_bytes(os.urandom(4), "big") << 31 | 1 << 63
        self.tracks: dict[object, int] = {}

    def write(self) -> bytes:
        lifetime = self.capture.lifetime
        self._open(lifetime.start)
        if not self.capture.is_child:
            self._slice("host", lifetime, lifetime.name, self._thread(lifetime.tid), {})
        self._spans()
        self._counters()
        self._close(lifetime.end)
        return bytes(self.trace.SerializeToString())

    def _service(self, **fields: Any) -> None:
        self.trace.packet.add(trusted_uid=0, trusted_packet_sequence_id=_SERVICE, **fields)

    def _packet(self, timestamp: int, sequence_flags: int = _NEEDS_STATE, **fields: Any) -> Any:
        return self.trace.packet.add(
            trusted_packet_sequence_id=_WRITER,
            timestamp=timestamp,
            timestamp_clock_id=_BOOTTIME,
            sequence_flags=sequence_flags,
            **fields,
        )

    def _open(self, start: int) -> None:
        capture, system = self.capture, os.uname()
        self._service(
            clock_snapshot={"clocks": [{"clock_id": _BOOTTIME, "timestamp": start}], "primary_trace_clock": _BOOTTIME}
        )
        self._service(synchronization_marker=_SYNCHRONIZATION_MARKER)
        self._service(
            trace_config={
                "buffers": [{"size_kb": _BUFFER_KB, "fill_policy": "DISCARD"}],
                "data_sources": [{"config": {"name": "track_event"}}],
                "write_into_file": True,
                "flush_period_ms": 10_000,
            }
        )
        self._service(
            system_info={
                "utsname": {"sysname": system.sysname, "release": system.release, "machine": system.machine},
                "tracing_service_version": f"simulated by rocprof-harness, as rocprof-sys {capture.machine.profiler}",
            }
        )
        self._service(timestamp=start, service_event={"tracing_started": True})
        self._packet(
            start,
            _STATE_CLEARED,
            previous_packet_dropped=1,
            first_packet_on_sequence=True,
            interned_data={"event_categories": [{"iid": iid, "name": name} for iid, name in enumerate(_CATEGORIES, 1)]},
        )
        process = {"pid": capture.pid, "cmdline": capture.command, "process_name": capture.command[0]}
        self._packet(start, track_descriptor={"uuid": self.process, "process": process})

    def _close(self, end: int) -> None:
        self._service(timestamp=end, service_event={"tracing_disabled": True})
        self._service(timestamp=end, service_event={"read_tracing_buffers_completed": True})
        buffer = {"buffer_size": _BUFFER_KB * 1024, "bytes_written": self.trace.ByteSize()}
        self._service(trace_stats={"buffer_stats": [buffer], "total_buffers": 1, "flushes_failed": 0})

    def _track(self, key: object, **descriptor: Any) -> int:
        if key not in self.tracks:
            uuid = self.tracks[key] = self.process + len(self.tracks) + 1
            described = {"uuid": uuid, "parent_uuid": self.process, **descriptor}
            self._packet(self.capture.lifetime.start, track_descriptor=described)
        return self.tracks[key]

    def _thread(self, tid: int) -> int:
        capture = self.capture
        if capture.dialect != "legacy" and capture.has_defect("threads-on-one-track"):
            tid = capture.pid
        return self._track(tid, thread={"pid": capture.pid, "tid": tid, "thread_name": capture.lifetime.name})

    def _spans(self) -> None:
        capture = self.capture
        cause_key = "stack_id" if capture.dialect == "legacy" else "corr_id"
        for call in capture.activity.calls:
            self._slice("rocm_hip_api", call, call.name, self._thread(call.tid), {cause_key: call.call, **call.args})
        for number, kernel in enumerate(capture.activity.kernels, start=1):
            agent, queue = capture.agent(kernel.gpu), capture.queues[kernel]
            name = f"GPU Kernel Dispatch [{agent - 1}] Queue {queue}"
            arguments: dict[str, int | str] = {
                "end_ns": kernel.end,
                cause_key: kernel.call,
                "stream_id": capture.streams.get(kernel.call, 0),
                "queue": queue,
                "dispatch_id": number,
                "workgroup_size": "({},{},{})".format(*kernel.workgroup),
                "grid_size": "({},{},{})".format(*kernel.grid),
            }
            self._gpu_slice("rocm_kernel_dispatch", kernel, kernel_name(kernel), name, arguments)
        for copy in capture.activity.copies:
            source, destination = capture.agent(copy.source), capture.agent(copy.destination)
            name = f"GPU Memory Copy to Agent [{destination}] Thread {capture.threads[copy.tid]}"
            arguments = {"end_ns": copy.end, cause_key: copy.call, "stream_id": capture.streams.get(copy.call, 0)}
            if capture.dialect == "legacy":
                arguments |= {"src_agent": source, "dst_agent": destination}
            else:
                arguments |= {"bytes": copy.bytes, "src_agent_id": source, "dst_agent_id": destination}
            self._gpu_slice("rocm_memory_copy", copy, copy_name(copy), name, arguments)
        if capture.dialect == "legacy":
            return
        for block in capture.activity.allocations:
            agent = capture.agent(block.gpu)
            name = f"GPU Memory Allocation to Agent [{agent}] Thread {capture.threads[block.tid]}"
            arguments = {
                "end_ns": block.end,
                cause_key: block.call,
                "bytes": max(block.bytes, 0),
                "agent_id": agent,
                "address": block.address,
            }
            operation = "ALLOCATE" if block.bytes > 0 else "FREE"
            self._slice("rocm_memory_allocate", block, operation, self._track(name, name=name), arguments)

    def _gpu_slice(self, category: str, span: Event, name: str, queue: str, arguments: Mapping[str, int | str]) -> None:
        capture = self.capture
        stream = capture.streams.get(span.call, 0)
        if stream and dialects.has_stream_tracks(capture.dialect, capture.machine.profiler):
            category, track = "rocm_hip_stream", self._track(("stream", stream), name=f"HIP Activity Stream {stream}")
        else:
            track = self._track((queue, capture.queues[span]), name=queue)
        self._slice(category, span, name, track, arguments)

    def _slice(self, category: str, span: Event, name: str, track: int, arguments: Mapping[str, int | str]) -> None:
        stopped = self.capture.stopped or span.end
        if category != "host" and span.end > stopped:
            return
        begin = {
            "type": TrackEvent.TYPE_SLICE_BEGIN,
            "track_uuid": track,
            "name": name,
            "category_iids": [_CATEGORIES.index(category) + 1],
            "flow_ids": [self.process ^ span.call] if span.call else [],
            "debug_annotations": [
                {"name": key, "uint_value" if isinstance(value, int) else "string_value": value}
                for key, value in {"begin_ns": span.start, **arguments}.items()
            ],
        }
        self._packet(span.start, track_event=begin)
        end: dict[str, object] = {"type": TrackEvent.TYPE_SLICE_END, "track_uuid": track}
        if self.capture.dialect == "legacy":
            end["debug_annotations"] = [{"name": "end_ns", "uint_value": span.end}]
            if span.end > stopped and self.capture.has_defect("regions-left-open"):
                return
        self._packet(span.end, track_event=end)

    def _counters(self) -> None:
        capture, dialect = self.capture, self.capture.dialect
        omits_zeros = dialect == "legacy" and capture.machine.profiler_has("legacy_omits_zeros")
        for gpu, readings in capture.readings.items():
            series = []
            for (metric, link), values in readings.items():
                is_link_metric = not metric.startswith("gpu.")
                if (
                    dialect == "legacy"
                    and is_link_metric
                    and (gpu in capture.without_links or (omits_zeros and not any(values)))
                ):
                    continue
                name, unit = dialects.track(dialect, metric, gpu, link)
                track = self._track(name, name=name, counter={"unit_name": unit})
                if dialect == "cached" and metric == "gpu.memory":  # Imitates the known defect memory-use-scaled.
                    series.append((track, "double_counter_value", [value / 1e6 for value in values]))
                else:
                    is_integer = is_link_metric == (dialect == "legacy")
                    series.append((track, "counter_value" if is_integer else "double_counter_value", list(values)))
            for poll, time in enumerate(capture.times):
                for track, field, samples in series:
                    if field == "counter_value" and omits_zeros and not samples[poll]:
                        continue
                    event = self._packet(time).track_event
                    event.type, event.track_uuid = TrackEvent.TYPE_COUNTER, track
                    setattr(event, field, samples[poll])
