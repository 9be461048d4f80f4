"""Writes a large trace of nested calls on eight threads, for where ../shared is absent: make_trace.py OUT SLICES"""

import sys
from pathlib import Path

import numpy as np
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace

THREADS = 8
TREES_A_TURN = 500
START_NS = 1 << 44
TIMESTAMP_BYTES = 7
CALLS = ("transfer", "hipMemcpyPeerAsync", "hipStreamSynchronize")
BEGIN, END = 1, 2


def opening(thread: int) -> bytes:
    packet = {
        "trusted_packet_sequence_id": thread,
        "sequence_flags": 1,
        "trace_packet_defaults": {"track_event_defaults": {"track_uuid": thread}},
        "interned_data": {
            "event_categories": [{"iid": 1, "name": "rocm_hip_api"}],
            "event_names": [{"iid": iid, "name": name} for iid, name in enumerate(CALLS, 1)],
            "debug_annotation_names": [{"iid": 1, "name": "sizeBytes"}],
        },
        "track_descriptor": {"uuid": thread, "thread": {"pid": 1, "tid": thread}},
    }
    return Trace(packet=[packet]).SerializeToString()


def turn(thread: int) -> tuple[np.ndarray, np.ndarray]:
    """One thread's packets for a turn, and where in them each timestamp goes."""
    outer, copy, wait = ({"type": BEGIN, "category_iids": [1], "name_iid": iid} for iid in (1, 2, 3))
    copy["debug_annotations"] = [{"name_iid": 1, "uint_value": 1 << 28}] * 2
    events = [outer, copy, {"type": END}, wait, {"type": END}, {"type": END}]
    common = {"timestamp": START_NS, "trusted_packet_sequence_id": thread, "sequence_flags": 2}
    packets = [Trace(packet=[{**common, "track_event": event}]).SerializeToString() for event in events] * TREES_A_TURN
    starts = np.cumsum([0, *map(len, packets[:-1])])
    after_tags = 3  # the packet's tag and length, and the timestamp's tag
    return np.frombuffer(b"".join(packets), np.uint8).copy(), starts[:, None] + after_tags + np.arange(TIMESTAMP_BYTES)


def write(path: Path, slices: int) -> None:
    threads = range(1, THREADS + 1)
    turns, clocks = [turn(thread) for thread in threads], [START_NS] * THREADS
    steps = np.random.default_rng(1)
    with path.open("wb") as out:
        out.writelines(map(opening, threads))
        for number in range(round(slices / (TREES_A_TURN * len(CALLS)))):
            packets, places = turns[number % THREADS]
            times = clocks[number % THREADS] + steps.integers(50, 20_000, len(places)).cumsum()
            clocks[number % THREADS] = times[-1]
            packets[places] = times[:, None] >> 7 * np.arange(TIMESTAMP_BYTES) & 127 | 128
            packets[places[:, -1]] &= 127
            out.write(packets.tobytes())


if __name__ == "__main__":
    write(Path(sys.argv[1]), int(sys.argv[2]))
