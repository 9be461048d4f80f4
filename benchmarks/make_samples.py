"""Lengthens a gpu-connect run by repeating the samples in its trace and its database.

Usage: make_samples.py OUT RUN POLLS
"""

import math
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace
from template import COUNTER, END, Template, placeholder

TRACE, DATABASE = "perfetto-trace.proto", "rocpd.db"
POLL_NS = 20_000_000
ACCUMULATORS = ("Data", "Acc")

# Each repeat starts after the previous one ends, and the running totals continue from their previous values.
SCRIPT = """
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
CREATE TEMP TABLE repeat AS
  WITH RECURSIVE counting(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counting WHERE n < {repeats})
  SELECT n FROM counting;
CREATE TEMP TABLE growth (pmc_id INTEGER PRIMARY KEY, step REAL);
INSERT INTO growth SELECT pmc_id, (MAX(value) - MIN(value)) * (name GLOB '*_data_*' OR name GLOB '*_acc')
  FROM rocpd_pmc_event JOIN rocpd_info_pmc info ON info.id = pmc_id GROUP BY pmc_id;
CREATE TEMP TABLE events AS SELECT id, category_id FROM rocpd_event WHERE id IN (SELECT event_id FROM rocpd_sample);
CREATE TEMP TABLE readings AS SELECT event_id, pmc_id, value, step FROM rocpd_pmc_event JOIN growth USING (pmc_id);
CREATE TEMP TABLE samples AS SELECT track_id, timestamp, event_id FROM rocpd_sample;

INSERT INTO rocpd_event{suffix} (id, category_id) SELECT id + n * {events}, category_id FROM repeat CROSS JOIN events;
INSERT INTO rocpd_pmc_event{suffix} (event_id, pmc_id, value)
  SELECT event_id + n * {events}, pmc_id, value + n * step FROM repeat CROSS JOIN readings;
INSERT INTO rocpd_sample{suffix} (track_id, timestamp, event_id)
  SELECT track_id, timestamp + n * {period}, event_id + n * {events} FROM repeat CROSS JOIN samples;
UPDATE rocpd_region{suffix} SET end = end + {repeats} * {period} WHERE end = (SELECT MAX(end) FROM rocpd_region);
"""


def lengthen_database(path: Path, polls: int) -> tuple[int, int]:
    """Repeats the samples until there are `polls` polls. Returns the number of repeats and their period in ns."""
    with closing(sqlite3.connect(path)) as database:
        [[own_polls, period, events, suffix]] = database.execute(
            "SELECT COUNT(DISTINCT timestamp), MAX(timestamp) - MIN(timestamp) + ?,"
            " (SELECT MAX(id) FROM rocpd_event), '_' || guid FROM rocpd_sample",
            [POLL_NS],
        )
        repeats = math.ceil(polls / own_polls) - 1
        database.executescript(SCRIPT.format(repeats=repeats, period=period, events=events, suffix=suffix))
    return repeats, period


def lengthen_trace(path: Path, repeats: int, period: int) -> None:
    packets = Trace.FromString(path.read_bytes()).packet
    last = max((packet for packet in packets if packet.track_event.type == END), key=lambda packet: packet.timestamp)
    last.timestamp += repeats * period
    for annotation in last.track_event.debug_annotations:
        annotation.uint_value = last.timestamp
    names = {packet.track_descriptor.uuid: packet.track_descriptor.name for packet in packets}
    samples = [packet for packet in packets if packet.track_event.type == COUNTER]
    tracks = np.array([packet.track_event.track_uuid for packet in samples], np.uint64)
    times = np.array([packet.timestamp for packet in samples])
    values = np.array(
        [packet.track_event.counter_value + packet.track_event.double_counter_value for packet in samples]
    )
    steps = np.zeros(len(samples))
    for track, name in names.items():
        if any(word in name for word in ACCUMULATORS):
            steps[tracks == track] = np.ptp(values[tracks == track])

    track_mark, time_mark, value_mark = placeholder(), placeholder(), placeholder()
    # A template cannot store a 64-bit track id in its 7-byte varint.
    small_ids = {int(track): number for number, track in enumerate(np.unique(tracks), 1)}
    event = {"type": COUNTER, "track_uuid": track_mark, "double_counter_value": value_mark}
    sequence = {"trusted_packet_sequence_id": samples[0].trusted_packet_sequence_id, "sequence_flags": 2}
    template = Template([{**sequence, "timestamp": time_mark, "track_event": event}])
    for packet in packets:
        if packet.track_descriptor.uuid in small_ids:
            packet.track_descriptor.uuid = small_ids[packet.track_descriptor.uuid]
        if packet.track_event.track_uuid in small_ids:
            packet.track_event.track_uuid = small_ids[packet.track_event.track_uuid]
    ids = np.array([packet.track_event.track_uuid for packet in samples])

    closing_packets = next(row for row, packet in enumerate(packets) if packet.service_event.tracing_disabled)
    with path.open("wb") as out:
        out.write(Trace(packet=packets[:closing_packets]).SerializeToString())
        for n in range(1, repeats + 1):
            out.write(template.filled({track_mark: ids, time_mark: times + n * period, value_mark: values + n * steps}))
        for packet in packets[closing_packets:]:
            if packet.timestamp:
                packet.timestamp += repeats * period
        out.write(Trace(packet=packets[closing_packets:]).SerializeToString())


def write(folder: Path, run: Path, polls: int) -> None:
    folder.mkdir()
    for name in (TRACE, DATABASE):
        shutil.copyfile(run / name, folder / name)
    lengthen_trace(folder / TRACE, *lengthen_database(folder / DATABASE, polls))


if __name__ == "__main__":
    write(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
