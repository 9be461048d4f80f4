"""Writes traces with Perfetto's own messages, and takes real ones apart."""

import zlib

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace
from support import TRACES

BEGIN, END, INSTANT, COUNTER = 1, 2, 3, 4
CLEARED, NEEDS_STATE = 1, 2
REAL = (TRACES / "gpu-connect-legacy/perfetto-trace.proto").read_bytes()


def trace(*packets):
    return Trace(packet=packets).SerializeToString()


def packet(sequence=1, **fields):
    return {"trusted_packet_sequence_id": sequence, **fields}


def event(kind, timestamp, sequence=1, **fields):
    return packet(sequence, timestamp=timestamp, track_event={"type": kind, "track_uuid": 1, **fields})


def compressed(data):
    return trace({"compressed_packets": zlib.compress(data)})


def boundaries(data):
    """The offset of each packet, and the end of the last."""
    offsets = [0]
    while offsets[-1] < len(data):
        at, size, shift = offsets[-1] + 1, 0, 0
        while data[at] > 127:
            size |= (data[at] & 127) << shift
            at, shift = at + 1, shift + 7
        offsets.append(at + 1 + (size | data[at] << shift))
    return offsets


def faults(recording):
    """The reasons of the troubles that are not benign."""
    return {str(trouble.reason) for trouble in recording.health.troubles if not trouble.benign}
