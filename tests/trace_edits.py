"""Edits the slices of a recorded trace."""

from contextlib import contextmanager

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace

BEGIN, END = 1, 2
_VALUES = ("uint_value", "int_value", "string_value", "pointer_value")


class Slice:
    """Its two packets. Indexing reads and writes the annotations."""

    def __init__(self, begin):
        self.begin, self.end, self.event = begin, None, begin.track_event

    @property
    def name(self):
        return self.event.name

    @property
    def category(self):
        return self.event.categories[0]

    def __contains__(self, key):
        return any(one.name == key for one in self.event.debug_annotations)

    def _annotation(self, key):
        annotation = next(one for one in self.event.debug_annotations if one.name == key)
        return annotation, next(field for field in _VALUES if annotation.HasField(field))

    def __getitem__(self, key):
        return getattr(*self._annotation(key))

    def __setitem__(self, key, value):
        setattr(*self._annotation(key), value)

    def move(self, start, end):
        self.begin.timestamp, self.end.timestamp = start, end
        for key, time in (("begin_ns", start), ("end_ns", end), ("delta_ns", end - start)):
            if key in self:
                self[key] = time

    def remove(self):
        self.begin.ClearField("track_event")
        self.end.ClearField("track_event")


@contextmanager
def edited_trace(path):
    """Gives the trace and its slices, with their names spelt out, and then writes the file again."""
    trace = Trace.FromString(path.read_bytes())
    interned, stacks, slices = {}, {}, []
    for packet in trace.packet:
        sequence, event = packet.trusted_packet_sequence_id, packet.track_event
        for table in ("event_names", "event_categories", "debug_annotation_names"):
            interned |= {(sequence, table, entry.iid): entry.name for entry in getattr(packet.interned_data, table)}
        if event.type == BEGIN:
            if event.name_iid:
                event.name = interned[sequence, "event_names", event.name_iid]
            event.categories.extend(interned[sequence, "event_categories", iid] for iid in event.category_iids)
            event.ClearField("category_iids")
            for annotation in event.debug_annotations:
                if annotation.name_iid:
                    annotation.name = interned[sequence, "debug_annotation_names", annotation.name_iid]
            slices.append(Slice(packet))
            stacks.setdefault((sequence, event.track_uuid), []).append(slices[-1])
        elif event.type == END and stacks[sequence, event.track_uuid]:
            stacks[sequence, event.track_uuid].pop().end = packet
    yield trace, slices
    path.write_bytes(trace.SerializeToString())


def add_slice(trace, like, category, name, start, end, **annotations):
    """Adds a copy of a slice, before the tracing service's closing packets."""
    at = max(number for number, packet in enumerate(trace.packet) if packet.HasField("track_event")) + 1
    for offset, packet in enumerate((like.begin, like.end)):
        trace.packet.insert(at + offset, packet)
        for field in ("interned_data", "previous_packet_dropped", "first_packet_on_sequence"):
            trace.packet[at + offset].ClearField(field)
    added = Slice(trace.packet[at])
    added.end, added.event.name, added.event.categories[0] = trace.packet[at + 1], name, category
    added.event.ClearField("flow_ids")
    added.move(start, end)
    for key, value in annotations.items():
        added[key] = value
    return added
