"""Seeded random traces that the trace processor loads. Small pools of ids, names and times make things collide."""

import gzip
import math
import random

from trace_bytes import BEGIN, CLEARED, COUNTER, END, INSTANT, NEEDS_STATE, compressed, trace

NAMES = ["a", "b", "c", "hipMemcpy", "", "x.y[0]", "né"]
INTEGERS = [0, 1, -1, 7, 2**31, 2**53 + 1, 2**63 - 1, -(2**63)]
REALS = [0.0, -0.0, 0.1, 3.0, -2.5, 1e20, 1e-7, 1 / 3, math.nan]
MONOTONIC, REALTIME, RAW, BOOTTIME, INCREMENTAL, PRIVATE, UNKNOWN_CLOCK = 3, 1, 5, 6, 64, 65, 77
# Extra values have tracks of their own, since one with a missing ancestor crashes the trace processor.
EXTRA_COUNTERS = [
    {"uuid": 50, "name": "plain", "counter": {}},
    {"uuid": 51, "counter": {"type": 1, "is_incremental": True, "unit_multiplier": 1000}},
]


class RandomTrace(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.sloppiness = self.choice([0, 0.01, 0.05])
        self.span = self.choice([20, 300, 100_000])
        self.sequences = range(1, self.randint(2, 5))
        self.clocks = self.random() < 0.5
        self.snapshot_time = 1000
        self.tracks = {}
        for uuid in range(1, self.randint(4, 16)):
            self.tracks[uuid] = self.new_track(uuid)
        self.counters = [uuid for uuid, track in self.tracks.items() if "counter" in track]
        self.lanes = [uuid for uuid in self.tracks if uuid not in self.counters]

    def sloppy(self):
        return self.random() < self.sloppiness

    def some(self, chance, **fields):
        return {name: value for name, value in fields.items() if self.random() < chance}

    def few(self, make, most=3):
        return [make() for _ in range(self.randint(1, most))]

    def iid(self):
        return self.choice([9, 2**40]) if self.sloppy() else self.randint(1, 4)

    def uuid(self, pool):
        return self.choice([0, 99, *self.tracks]) if self.sloppy() or not pool else self.choice(pool)

    def new_track(self, uuid):
        track = {"uuid": uuid, **self.some(0.7, **{self.choice(["name", "static_name"]): self.choice(NAMES)})}
        if self.random() < 0.6 and uuid > 1:
            track["parent_uuid"] = self.choice([98, uuid, uuid + 1]) if self.sloppy() else self.randrange(1, uuid)
        pid, kind = self.choice([10, 20]), self.random()
        if kind < 0.15:
            track["process"] = {"pid": pid, **self.some(0.7, process_name=self.choice(NAMES))}
        elif kind < 0.4:
            name = self.some(0.7, thread_name=self.choice(NAMES))
            track["thread"] = {"pid": pid, "tid": self.choice([10, 11, 12, 20]), **name}
            track |= self.some(0.3, disallow_merging_with_system_tracks=True)
        elif kind < 0.65:
            track["counter"] = self.some(
                0.3,
                type=self.randint(0, 2),
                unit=self.randint(0, 3),
                unit_name=self.choice(["KB", ""]),
                unit_multiplier=self.choice([0, 1000, -1]),
                is_incremental=True,
                categories=["c"],
            )
        else:
            track |= self.some(0.3, sibling_merge_behavior=self.randint(1, 3), sibling_merge_key=self.choice("kl"))
        return track

    def annotation(self, depth=0, named=True):
        name = self.choice([{"name": self.choice(NAMES)}, {"name_iid": self.iid()}])
        name = name if named and not self.sloppy() else {}
        if depth < 3 and self.random() < 0.3:
            key = self.choice(["dict_entries", "array_values"])
            return {**name, key: self.few(lambda: self.annotation(depth + 1, key == "dict_entries"))}
        values = [
            {},
            {"bool_value": self.random() < 0.5},
            {"int_value": self.choice(INTEGERS)},
            {"uint_value": self.choice(INTEGERS) % 2**64},
            {"pointer_value": self.choice(INTEGERS) % 2**64},
            {"double_value": self.choice(REALS)},
            {"string_value": self.choice(NAMES)},
            {"string_value_iid": self.iid()},
        ]
        return name | self.choice(values)

    def label(self, chance):
        name = self.choice([{"name": self.choice(NAMES)}, {"name_iid": self.iid()}])
        categories = self.some(chance / 2, categories=self.few(lambda: self.choice(NAMES), 2))
        return self.some(chance, **name) | categories | self.some(chance / 2, category_iids=self.few(self.iid, 2))

    def extra_uuid(self):
        return 99 if self.sloppy() else self.choice(EXTRA_COUNTERS)["uuid"]

    def extras(self):
        uuids = self.few(self.extra_uuid, 9 if self.sloppy() else 3)
        count = len(uuids) + self.sloppy()
        if self.random() < 0.5:
            return {
                "extra_counter_values": self.choices([0, 5, -5], k=count),
                **self.some(0.8, extra_counter_track_uuids=uuids),
            }
        return {"extra_double_counter_values": [0.5] * count, "extra_double_counter_track_uuids": uuids}

    def event(self):
        kind = self.choices([BEGIN, END, INSTANT, COUNTER], [4, 4, 2, 3])[0]
        event = {"type": kind} if not self.sloppy() else self.some(0.5, type=0)
        event |= self.some(0.85, track_uuid=self.uuid(self.counters if kind == COUNTER else self.lanes))
        event |= self.label(0.15 if kind in (END, COUNTER) else 0.9)
        if kind == COUNTER and not self.sloppy():
            event |= self.choice(
                [{"counter_value": self.choice(INTEGERS)}, {"double_counter_value": self.choice(REALS)}]
            )
        if self.random() < 0.1:
            event |= self.extras()
        flows = ["flow_ids", "terminating_flow_ids", "flow_ids_old", "terminating_flow_ids_old"]
        event |= self.some(0.07, **{key: self.few(lambda: self.randint(0, 5), 2) for key in flows})
        return event | self.some(0.3, debug_annotations=self.few(self.annotation))

    def interned(self):
        def texts(key):
            encode = str.encode if key == "str" else str
            return [{"iid": iid, key: encode(self.choice(NAMES))} for iid in (1, 2, 3, 4, 2**40) if not self.sloppy()]

        kinds = dict.fromkeys(["event_categories", "event_names", "debug_annotation_names"], "name")
        return {kind: texts(key) for kind, key in {**kinds, "debug_annotation_string_values": "str"}.items()}

    def defaults(self):
        extras = self.few(self.extra_uuid)
        defaults = {
            "track_event_defaults": self.some(0.7, track_uuid=self.uuid(self.lanes), extra_counter_track_uuids=extras)
        }
        return defaults | self.some(0.5, timestamp_clock_id=self.clock())

    def clock(self):
        return self.choice([MONOTONIC, REALTIME, RAW, BOOTTIME, INCREMENTAL, PRIVATE]) if self.clocks else BOOTTIME

    def snapshot(self, clocks):
        self.snapshot_time += self.randint(50, 200)
        special = {INCREMENTAL: {"is_incremental": True}, PRIVATE: {"unit_multiplier_ns": 10}}
        times = {clock: self.snapshot_time + self.randint(0, 40) for clock in clocks}
        return {"clocks": [{"clock_id": id, "timestamp": time, **special.get(id, {})} for id, time in times.items()]}

    def stats(self):
        def losses(*names):
            return self.some(0.3, **{name: self.randint(0, 9) for name in names})

        names = "chunks_overwritten", "patches_failed", "abi_violations", "chunks_discarded", "trace_writer_packet_loss"
        return {
            "buffer_stats": self.few(lambda: losses(*names)),
            "writer_stats": self.few(lambda: {"sequence_id": self.randint(1, 5), "buffer": self.randint(0, 1)}),
            "final_flush_outcome": self.randint(0, 2),
            **losses("chunks_discarded", "flushes_failed"),
        }

    def time(self):
        ts = 2**64 - 5 if self.sloppy() and not self.clocks else 1000 + self.randrange(self.span)
        clock = UNKNOWN_CLOCK if self.sloppy() else self.clock()
        return {} if self.sloppy() else {"timestamp": ts, **self.some(0.3, timestamp_clock_id=clock)}

    def restart(self):
        flag = self.choice([{"sequence_flags": CLEARED}, {"incremental_state_cleared": True}])
        return flag | {"interned_data": self.interned()} | self.some(0.7, trace_packet_defaults=self.defaults())

    def descriptor(self, uuid):
        track = self.new_track(uuid) if self.sloppy() else dict(self.tracks[uuid])
        if self.random() < 0.2:
            track.pop("static_name", None)
            track["name"] = self.choice(NAMES)
        return {"track_descriptor": track, **(self.time() if self.random() < 0.5 else {})}

    def body(self):
        kind = self.random()
        if self.sloppy():
            going_back = {"clocks": [{"clock_id": id, "timestamp": 5} for id in self.clock_groups()[0]]}
            odd = [{"previous_packet_dropped": 1}, {"trace_stats": self.stats()}, self.time()]
            return self.choice(odd + [{"clock_snapshot": going_back}] * self.clocks)
        if kind < 0.03:
            return self.restart()
        if kind < 0.05:
            return self.choice([{"interned_data": self.interned()}, {"trace_packet_defaults": self.defaults()}])
        if kind < 0.12:
            return self.descriptor(self.choice(list(self.tracks)))
        if kind < 0.17 and self.clocks:
            return {"clock_snapshot": self.snapshot(self.choice(self.clock_groups()))}
        return {"track_event": self.event(), **self.time(), **self.some(0.7, sequence_flags=NEEDS_STATE)}

    def clock_groups(self):
        return [
            [BOOTTIME, MONOTONIC, REALTIME],
            [MONOTONIC, RAW],
            [BOOTTIME, INCREMENTAL],
            [PRIVATE, MONOTONIC],
            [RAW, MONOTONIC],
            [REALTIME, BOOTTIME],
        ]

    def packets(self, count):
        packets = []
        for sequence in self.sequences:
            snapshots = [{"clock_snapshot": self.snapshot(group)} for group in self.clock_groups() if self.clocks]
            packets += [{"trusted_packet_sequence_id": sequence, **body} for body in (*snapshots, self.restart())]
        described = [self.descriptor(uuid) for uuid in self.sample(list(self.tracks), len(self.tracks))]
        bodies = [{"track_descriptor": track} for track in EXTRA_COUNTERS]
        bodies += [body for body in described if not self.sloppy()] + [self.body() for _ in range(count)]
        return packets + [{"trusted_packet_sequence_id": self.choice(self.sequences), **body} for body in bodies]

    def file(self, count):
        packets = self.packets(count)
        start, stop = sorted(self.sample(range(1, len(packets)), 2))
        middle = trace(*packets[start:stop])
        data = trace(*packets[:start]) + self.choice([middle, compressed(middle)]) + trace(*packets[stop:])
        return gzip.compress(data[:50], mtime=0) + gzip.compress(data[50:], mtime=0) if self.random() < 0.2 else data
