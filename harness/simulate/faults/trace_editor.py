"""Edits a Perfetto trace through the official protobuf classes, leaving all other packets unchanged."""

import copy
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

from harness.profiler.metrics import identify
from harness.profiler.names import category_kind, is_copy_name, is_scratch_name
from harness.simulate.faults.editor import Detail, Editor, NotApplicable, Sample, Series, Span

Packet = Any

_ANNOTATIONS: dict[Detail, tuple[str, ...]] = {
    "correlation": ("corr_id", "stack_id"),
    "dispatch": ("dispatch_id",),
    "grid": ("grid_size",),
    "workgroup": ("workgroup_size",),
    "bytes": ("bytes", "copy_bytes"),
    "stream": ("stream_id", "stream_ID"),
}


def read_packets(path: Path) -> list[Packet]:
    try:
        return list(Trace.FromString(path.read_bytes()).packet)
    except DecodeError as error:
        raise NotApplicable("the trace is not plain protobuf, so it cannot be rewritten") from error


def encode(packets: Iterable[Packet]) -> bytes:
    return bytes(Trace(packet=packets).SerializeToString())


class TraceEditor(Editor):
    def __init__(self, path: Path) -> None:
        self._packets = read_packets(path)
        self._ends: dict[int, int] = {}
        self._annotation_names: dict[int, list[str]] = {}
        self._by_descriptor: dict[int, Series] = {}
        super().__init__(path, self._read_series(), sorted(self._read_spans(), key=lambda span: span.start))

    def _read_series(self) -> list[Series]:
        tracks: dict[int, Series] = {}
        for index, packet in enumerate(self._packets):
            event = packet.track_event
            if field := event.WhichOneof("counter_value_field"):
                if series := tracks.get(event.track_uuid):
                    series.samples.append(Sample(packet.timestamp, getattr(event, field), index))
            elif (track := packet.track_descriptor).HasField("counter"):
                found = identify(track.name or track.static_name)
                self._by_descriptor[index] = tracks.setdefault(
                    track.uuid, Series(found.metric, found.gpu, found.link, [])
                )
        self._by_descriptor = {index: series for index, series in self._by_descriptor.items() if series.samples}
        return [series for series in tracks.values() if series.samples]

    def _read_spans(self) -> Iterator[Span]:
        interned: dict[tuple[int, str, int], str] = {}
        open_spans: dict[tuple[int, int], list[Span]] = defaultdict(list)
        for index, packet in enumerate(self._packets):
            sequence, event = packet.trusted_packet_sequence_id, packet.track_event
            if packet.HasField("interned_data"):
                for table in ("event_categories", "event_names", "debug_annotation_names"):
                    interned |= {
                        (sequence, table, text.iid): text.name for text in getattr(packet.interned_data, table)
                    }
            if event.type == TrackEvent.TYPE_SLICE_BEGIN:
                categories = [interned.get((sequence, "event_categories", iid), "") for iid in event.category_iids]
                kind = category_kind(",".join([*categories, *event.categories]))
                name = event.name or interned.get((sequence, "event_names", event.name_iid), "")
                if kind == "kernel-or-copy":
                    kind = "copy" if is_copy_name(name) else "region" if is_scratch_name(name) else "kernel"
                notes = {
                    note.name or interned.get((sequence, "debug_annotation_names", note.name_iid), ""): note
                    for note in event.debug_annotations
                }
                self._annotation_names[index] = list(notes)
                chosen = notes["deviceId"].string_value if name == "hipSetDevice" and "deviceId" in notes else ""
                device = int(chosen) if chosen.isdecimal() else None
                open_spans[sequence, event.track_uuid].append(Span(kind, name, packet.timestamp, 0, index, device))
            elif event.type == TrackEvent.TYPE_SLICE_END and (stack := open_spans[sequence, event.track_uuid]):
                self._ends[stack[-1].origin] = index
                yield stack.pop()._replace(end=packet.timestamp)

    def _write(self, samples: list[tuple[Sample, list[Sample]]], spans: list[tuple[Span, list[Span]]]) -> None:
        replaced: dict[int, list[Packet]] = {}
        for sample, successors in samples:
            replaced[sample.origin] = [self._sample_packet(new) for new in successors]
        for span, new_spans in spans:
            replaced[span.origin] = [self._begin_packet(new) for new in new_spans]
            end = self._ends[span.origin]
            replaced[end] = [self._at(end, new.end) for new in new_spans]
        replaced |= {index: [] for index, series in self._by_descriptor.items() if not series.samples}
        packets: list[Packet] = []
        for index, packet in enumerate(self._packets):
            packets += replaced.get(index, [packet]) or _interned_data_only(packet)
        self.path.write_bytes(encode(packets))

    def _at(self, index: int, time: int) -> Packet:
        packet = copy.deepcopy(self._packets[index])
        packet.timestamp = time
        return packet

    def _sample_packet(self, sample: Sample) -> Packet:
        packet = self._at(sample.origin, sample.time)
        event, value = packet.track_event, sample.value
        if event.HasField("counter_value") and abs(value) < 2**64 and value == int(value):
            event.counter_value = (int(value) + 2**63) % 2**64 - 2**63
        else:
            event.double_counter_value = value
        return packet

    def _begin_packet(self, span: Span) -> Packet:
        packet = self._at(span.origin, span.start)
        event = packet.track_event
        event.name = span.name
        for name, note in zip(self._annotation_names[span.origin], event.debug_annotations, strict=False):
            if span.overwrite and name in _ANNOTATIONS[span.overwrite[0]]:
                _set(note, span.overwrite[1])
            elif name in ("begin_ns", "end_ns"):
                _set(note, span.start if name == "begin_ns" else span.end)
        return packet


def _set(note: Any, value: int) -> None:
    if note.HasField("string_value"):
        note.string_value = f"({value},1,1)"
    else:
        note.uint_value = value % 2**64


def _interned_data_only(removed: Packet) -> list[Packet]:
    """Returns what must remain of a deleted packet: its interned strings, which later packets may refer to."""
    if not removed.HasField("interned_data"):
        return []
    removed.ClearField("track_event")
    return [removed]
