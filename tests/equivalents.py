"""Rewrites a run folder into one that says the same: later, with other ids, or in another order."""

import re
import sqlite3
from contextlib import closing, contextmanager

import numpy as np
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace

MINUTE = 60 * 10**9
TIME_COLUMNS = "SELECT name FROM pragma_table_info(?) WHERE name IN ('start', 'end', 'timestamp', 'init', 'fini')"
INTERNED = ("event_categories", "event_names", "debug_annotation_names")


def traces(folder):
    """Each trace's packets, which are written back after the caller has changed them."""
    for path in sorted([*folder.rglob("*.proto"), *folder.rglob("*.pftrace")]):
        packets = list(Trace.FromString(path.read_bytes()).packet)
        yield packets
        path.write_bytes(Trace(packet=packets).SerializeToString())


@contextmanager
def database(path):
    """The connection, and the full name of each table by its short one."""
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("PRAGMA synchronous = OFF")
        [(suffix,)] = connection.execute("SELECT value FROM rocpd_metadata WHERE tag = 'uuid'")
        names = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB 'rocpd_*'")
        yield connection, {name.removeprefix("rocpd_").removesuffix(suffix): name for (name,) in names}


def databases(folder):
    for path in sorted(folder.rglob("*.db")):
        with database(path) as opened:
            yield opened


def shift_times(folder, random):
    """A time is any number within ten minutes of the last region. One that a defect has corrupted stays."""
    with database(min(folder.rglob("*.db"))) as (connection, _):
        [(last,)] = connection.execute("SELECT max(start) FROM rocpd_region")
    shift = random.randrange(MINUTE, 100_000 * MINUTE)

    def later(value):
        return value + shift if value and abs(value - last) < min(10 * MINUTE, last / 2) else value

    _change_times(folder, later)
    _change_times_in_other_files(folder, later)


def _change_times(folder, later):
    for connection, tables in databases(folder):
        connection.create_function("later", 1, later)
        for table in tables.values():
            for (column,) in connection.execute(TIME_COLUMNS, [table]).fetchall():
                connection.execute(f'UPDATE {table} SET "{column}" = later("{column}")')
    for packet in (packet for packets in traces(folder) for packet in packets):
        for timed in (packet, *packet.clock_snapshot.clocks):
            if timed.timestamp:
                timed.timestamp = later(timed.timestamp)
        for note in packet.track_event.debug_annotations:
            if note.uint_value:
                note.uint_value = later(note.uint_value)


def _change_times_in_other_files(folder, later):
    for path in folder.rglob("ledger-*.bin"):
        np.array(list(map(later, np.fromfile(path, "<i8").tolist())), "<i8").tofile(path)
    for path in (*folder.rglob("ledger-*.json"), *folder.rglob("*_trace.csv"), *folder.rglob("*_results.json")):
        path.write_text(re.sub(r"(?<![\w.])\d+(?![\w.])", lambda n: _number(n[0], later), path.read_text()))


def _number(digits, change):
    return digits if digits.startswith("0") else str(change(int(digits)))


def _renumber(connection, tables, table, new_ids):
    """The new ids are above the old ones, so no two rows share one in between."""
    connection.create_function("renumbered", 1, lambda id: new_ids.get(id, id))
    connection.execute(f"UPDATE {table} SET id = renumbered(id)")
    for other in tables.values():
        keys = connection.execute('SELECT "from" FROM pragma_foreign_key_list(?) WHERE "table" = ?', [other, table])
        for (column,) in keys.fetchall():
            connection.execute(f"UPDATE {other} SET {column} = renumbered({column})")


def _ids(connection, table):
    return [id for (id,) in connection.execute(f"SELECT id FROM {table} ORDER BY id")]


def _rising(random, count, above):
    return sorted(random.sample(range(above + 1, above + 1 + 5 * count), count))


# The ids of the other tables are the process's, the runtime's or the SDK's own, which other sources repeat.
RECORDS = ("region", "kernel_dispatch", "memory_copy", "memory_allocate", "arg")
POLLED = ("pmc_event", "sample")
DEFINITIONS = ("string", "event", "track")


def renumber_rows(folder, random):
    for connection, tables in databases(folder):
        for table in (tables[name] for name in (*RECORDS, *POLLED, *DEFINITIONS)):
            old = _ids(connection, table)
            new = _rising(random, len(old), max(old, default=0))
            _renumber(connection, tables, table, dict(zip(old, new, strict=True)))


def reorder_rows(folder, random):
    """A row's place is its id. The nth value of a poll belongs to its nth sample, so a poll moves as a whole."""
    for connection, tables in databases(folder):
        polls = {id: random.random() for id in _ids(connection, tables["event"])}
        for name in (*RECORDS, *POLLED, *DEFINITIONS):
            old = _ids(connection, table := tables[name])
            if name in POLLED:
                event_of = dict(connection.execute(f"SELECT id, event_id FROM {table}"))
                old.sort(key=lambda id, event_of=event_of: polls.get(event_of[id], 0))
            else:
                random.shuffle(old)
            _renumber(connection, tables, table, {id: place for place, id in enumerate(old, max(old, default=0) + 1)})


def renumber_tracks_and_names(folder, random):
    """Perfetto derives a thread's uuid, and a flow's id, by XOR with the process's, so one mask keeps all that."""
    mask, offset = random.getrandbits(63), random.randrange(1, 1000)
    for packet in (packet for packets in traces(folder) for packet in packets):
        event, track = packet.track_event, packet.track_descriptor
        defaults = packet.trace_packet_defaults.track_event_defaults
        for owner, field in ((event, "track_uuid"), (defaults, "track_uuid"), (track, "uuid"), (track, "parent_uuid")):
            if uuid := getattr(owner, field):
                setattr(owner, field, uuid ^ mask)
        if event.flow_ids:
            event.flow_ids[:] = [id ^ mask for id in event.flow_ids]
        if event.category_iids:
            event.category_iids[:] = [iid + offset for iid in event.category_iids]
        for named in (event, *event.debug_annotations):
            if named.name_iid:
                named.name_iid += offset
        for entry in (entry for table in INTERNED for entry in getattr(packet.interned_data, table)):
            entry.iid += offset


def renumber_correlations(folder, random):
    """The SDK counts its ids up from 1, and 0 is none. Adding a number keeps their order, and leaves no gap."""
    offset = random.randrange(1, 10**6)
    for connection, tables in databases(folder):
        for column in ("stack_id", "parent_stack_id"):
            connection.execute(f"UPDATE {tables['event']} SET {column} = {column} + {offset} WHERE {column}")
    for packets in traces(folder):
        names = {}
        for packet in packets:
            event, sequence = packet.track_event, packet.trusted_packet_sequence_id
            names |= {(sequence, one.iid): one.name for one in packet.interned_data.debug_annotation_names}
            for note in event.debug_annotations:
                name = note.name or names[sequence, note.name_iid]
                if name in ("corr_id", "stack_id", "ancestor_id") and (old := note.uint_value):
                    note.uint_value += offset
                    if name != "ancestor_id":
                        event.flow_ids[:] = [id ^ old ^ note.uint_value for id in event.flow_ids]


def reorder_packets(folder, random):
    """Interleaves the tracks anew. Each keeps its order, and no event passes a packet that a later one may need."""
    for packets in traces(folder):
        reordered, tracks = [], {}

        def flush(reordered=reordered, tracks=tracks):
            turns = [track for track, own in tracks.items() for _ in own]
            random.shuffle(turns)
            reordered.extend(tracks[track].pop(0) for track in turns)
            tracks.clear()

        for packet in packets:
            is_free = packet.timestamp_clock_id and not (packet.HasField("interned_data") or packet.sequence_flags & 1)
            if packet.HasField("track_event") and is_free:
                tracks.setdefault(packet.track_event.track_uuid, []).append(packet)
            else:
                flush()
                reordered.append(packet)
        flush()
        packets[:] = reordered


REWRITES = (
    shift_times,
    renumber_rows,
    renumber_tracks_and_names,
    renumber_correlations,
    reorder_rows,
    reorder_packets,
)
