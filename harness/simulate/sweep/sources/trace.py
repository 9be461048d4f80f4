"""Presents a Perfetto trace to the sweep, with tables for each slice category, each metric and each kind of track."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from copy import deepcopy
from functools import reduce
from pathlib import Path
from typing import Any, ClassVar

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import TrackEvent

from harness.profiler.metrics import identify
from harness.profiler.names import category_kind, is_copy_name
from harness.run.discovery import Process
from harness.run.run import Run
from harness.simulate.faults.editor import NotApplicable
from harness.simulate.faults.trace_editor import Packet, encode, read_packets
from harness.simulate.sweep.source import Changes, Interval, Row, Source, Table, series_kind, slug

_TIMES = {"slice": ("start", "end", "args.begin_ns", "args.end_ns"), "counter": ("timestamp",)}
_READ_SEPARATELY = ("type", "name", "name_iid", "categories", "category_iids", "track_uuid", "debug_annotations")


class Trace(Source):
    """A Perfetto trace. A row's `place` lists the indexes of its packets, such as a slice's begin and end packets."""

    name = "trace"
    aliases: ClassVar[Mapping[str, str]] = {
        "begin_ns": "start",
        "end_ns": "end",
        "name": "name_id",
        "operation": "name_id",
        "corr_id": "stack_id",
        "ancestor_id": "parent_stack_id",
        "queue": "queue_id",
        "stream_ID": "stream_id",
        "bytes": "size",
        "copy_bytes": "size",
        "grid_size": "grid_size_x",
        "workgroup_size": "workgroup_size_x",
        "LDS_Block_Size": "group_segment_size",
        "Scratch_Size": "private_segment_size",
    }

    @classmethod
    def files(cls, run: Run, process: Process) -> list[Path]:
        return [artifact.path for artifact in process if artifact.format == "perfetto"]

    def read(self) -> list[Table]:
        self._packets = read_packets(self.path)
        self._encoded = [encode([packet]) for packet in self._packets]
        self._annotations: dict[int, list[str]] = {}
        self._default_tracks: list[int] = []
        kinds: dict[str, list[Row]] = defaultdict(list)
        tracks = self._tracks()
        for kind, row in (*self._events(tracks), *((_track_kind(row), row) for row in tracks.values())):
            kinds[kind].append(row)
        in_use: dict[str, dict[int, None]] = defaultdict(dict)
        for kind, rows in kinds.items():
            in_use[kind.partition(":")[0]] |= {row.values["track"]: None for row in rows if "track" in row.values}
        tables = []
        for kind, rows in kinds.items():
            table = kind.partition(":")[0]
            if table == "counter":  # Sort by time, so that the middle row is not the first sample of a series.
                rows.sort(key=lambda row: row.values["timestamp"])
            references = {"track": list(in_use[table]), "parent_uuid": list(tracks)}
            tables.append(Table(kind, rows, _TIMES.get(table, ()), references, "uuid"))
        return tables

    def _tracks(self) -> dict[int, Row]:
        tracks: dict[int, Row] = {}
        for index, packet in enumerate(self._packets):
            if packet.HasField("track_descriptor"):
                row = tracks.setdefault(packet.track_descriptor.uuid, Row({}, []))
                row.values |= _fields(packet.track_descriptor)
                row.place.append(index)
        return tracks

    def _events(self, tracks: dict[int, Row]) -> Iterator[tuple[str, Row]]:
        interned: dict[int, dict[tuple[str, int], str]] = defaultdict(dict)
        default_track: dict[int, int] = defaultdict(int)
        open_slices: dict[int, list[Row]] = defaultdict(list)
        for index, packet in enumerate(self._packets):
            sequence, event = packet.trusted_packet_sequence_id, packet.track_event
            for table in ("event_categories", "event_names", "debug_annotation_names"):
                interned[sequence] |= {(table, one.iid): one.name for one in getattr(packet.interned_data, table)}
            if packet.HasField("trace_packet_defaults"):
                default_track[sequence] = packet.trace_packet_defaults.track_event_defaults.track_uuid
            self._default_tracks.append(default_track[sequence])
            track = event.track_uuid or default_track[sequence]
            if value := event.WhichOneof("counter_value_field"):
                described = tracks[track].values if track in tracks else {}
                found = identify(name := described.get("name") or described.get("static_name", ""))
                values = {"timestamp": packet.timestamp, "value": getattr(event, value), "track": track}
                series = (found.metric, found.gpu, found.link)
                yield f"counter:{series_kind(name)}", Row(values, [index], (series, packet.timestamp))
            elif event.type in (TrackEvent.TYPE_SLICE_BEGIN, TrackEvent.TYPE_INSTANT):
                row = Row({"track": track, **self._slice(index, interned[sequence])}, [index])
                if event.type == TrackEvent.TYPE_SLICE_BEGIN:
                    open_slices[track].append(row)
                yield _slice_kind(row), row
            elif event.type == TrackEvent.TYPE_SLICE_END and open_slices[track]:
                row = open_slices[track].pop()
                row.values |= {"end": packet.timestamp, **self._args(index, interned[sequence])}
                row.place.append(index)
                row.event = Interval(row.values["start"], packet.timestamp)

    def _slice(self, index: int, interned: dict[tuple[str, int], str]) -> dict[str, Any]:
        packet = self._packets[index]
        event = packet.track_event
        categories = [*(interned.get(("event_categories", iid), "") for iid in event.category_iids), *event.categories]
        return {
            "name": event.name or interned.get(("event_names", event.name_iid), ""),
            "category": ",".join(categories),
            "start": packet.timestamp,
            **{key: value for key, value in _fields(event).items() if key.partition(".")[0] not in _READ_SEPARATELY},
            **self._args(index, interned),
        }

    def _args(self, index: int, interned: dict[tuple[str, int], str]) -> dict[str, Any]:
        notes = self._packets[index].track_event.debug_annotations
        keys = [f"args.{note.name or interned.get(('debug_annotation_names', note.name_iid), '')}" for note in notes]
        self._annotations[index] = keys
        kinds = (note.WhichOneof("value") for note in notes)
        found = {key: getattr(note, kind) for key, note, kind in zip(keys, notes, kinds, strict=True) if kind}
        return {key: value for key, value in found.items() if isinstance(value, int | float | str)}

    def write(self, changes: Changes, path: Path) -> None:
        encoded = list(self._encoded)
        for row, successors in changes.items():
            for index in row.place:
                try:
                    packets = [self._changed(row, index, values) for values in successors]
                except (TypeError, ValueError) as error:
                    raise NotApplicable("the trace's field cannot hold the new value") from error
                encoded[index] = encode(packets or [_emptied(self._packets[index])])
        path.write_bytes(b"".join(encoded))

    def _changed(self, row: Row, index: int, values: dict[str, Any]) -> Packet:
        packet = deepcopy(self._packets[index])
        event, is_first = packet.track_event, index == row.place[0]
        for column, value in values.items():
            if packet.HasField("track_descriptor"):
                _set(packet.track_descriptor, column, value)
            elif column.startswith("args."):
                if column in self._annotations[index]:
                    _annotate(event, self._annotations[index].index(column), value)
            elif column == "track":
                if value is None and self._default_tracks[index] == row.values["track"]:
                    raise NotApplicable("the event is on the default track, so removing its track id changes nothing")
                _set(event, "track_uuid", value)
            elif column in ("start", "timestamp", "end"):
                if is_first != (column == "end"):
                    _set(packet, "timestamp", value)
            elif is_first:
                _set_in_event(event, column, value)
        return packet


def _slice_kind(row: Row) -> str:
    """Returns the name of the sweep's table for a slice, which is based on the slice's category.

    On a stream's track, copies and kernels share one category, so the table of copies gets the suffix `.copy`.
    """
    category = row.values["category"]
    is_copy = category_kind(category) == "kernel-or-copy" and is_copy_name(row.values["name"])
    return f"slice:{slug(category)}" + (".copy" if is_copy else "")


def _track_kind(track: Row) -> str:
    parts = {column.partition(".")[0] for column in track.values}
    return "track:" + next((kind for kind in ("process", "thread", "counter") if kind in parts), "other")


def _fields(message: Any, prefix: str = "") -> dict[str, Any]:
    """Flattens a protobuf message into a dictionary with keys such as `thread.tid`.

    For a repeated field, only the first value is included.
    """
    found: dict[str, Any] = {}
    for field, value in message.ListFields():
        if hasattr(value, "ListFields"):
            found |= _fields(value, f"{prefix}{field.name}.")
        elif not field.message_type:
            found[prefix + field.name] = value[0] if hasattr(value, "append") else value
    return found


def _set(message: Any, path: str, value: Any) -> None:
    *parents, name = path.split(".")
    owner = reduce(getattr, parents, message)
    if value is None:
        owner.ClearField(name)
    elif hasattr(repeated := getattr(owner, name), "append"):
        repeated[:1] = [value]
    else:
        setattr(owner, name, value)


def _set_in_event(event: Any, column: str, value: Any) -> None:
    if column == "value":
        column = event.WhichOneof("counter_value_field")
    elif column == "name":
        event.ClearField("name_iid")
    elif column == "category":
        event.ClearField("category_iids")
        column = "categories"
    _set(event, column, value)


def _annotate(event: Any, position: int, value: Any) -> None:
    if value is None:
        del event.debug_annotations[position]
    else:
        note = event.debug_annotations[position]
        setattr(note, note.WhichOneof("value"), value)


def _emptied(packet: Packet) -> Packet:
    """Returns the packet without its event or track descriptor. Its interned names stay, for later packets to use."""
    emptied = deepcopy(packet)
    emptied.ClearField("track_descriptor" if packet.HasField("track_descriptor") else "track_event")
    return emptied
