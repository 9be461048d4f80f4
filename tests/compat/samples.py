"""Small traces, databases and rule files whose content is known by construction, and a way to run the commands."""

import io
import json
import sqlite3
from contextlib import closing, redirect_stderr, redirect_stdout
from typing import NamedTuple

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent
from support import TRACES

from harness.compat import perfetto, rocpd

ALL_ONES = float(2**64 - 1)
START = 10**12
PERIOD = 20_000_000
LINKS = 7
LEGACY_NAME = "GPU [{gpu}] XGMI {Way} Data [{link:02}] (S)"
CACHED_NAME = "GPU [{gpu}] device_xgmi_{way}_data [{link}] (S)"


class Outcome(NamedTuple):
    code: int
    text: str

    @property
    def last(self):
        return self.text.splitlines()[-1]


def _outcome(main, arguments):
    with redirect_stdout(io.StringIO()) as text, redirect_stderr(text):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as end:
            return Outcome(end.code, text.getvalue())
    raise AssertionError("the command gave no exit code")


def validate_rocpd(*arguments):
    return _outcome(rocpd.main, arguments)


def validate_trace(trace, *arguments):
    return _outcome(perfetto.main, ["-i", trace, *arguments])


def growing(gpu, link, poll):
    return 1_000_000 + 7_919 * (gpu * LINKS + link) + 5_000 * poll


def xgmi_tracks(value=growing, gpus=2, name=LEGACY_NAME):
    return {
        name.format(gpu=gpu, link=link, way=way, Way=way.title()): [value(gpu, link, poll) for poll in range(120)]
        for gpu in range(gpus)
        for way in ("read", "write")
        for link in range(LINKS)
    }


class Slice(NamedTuple):
    name: str
    start: int
    end: int | None
    category: str = "host"
    arguments: dict | None = None
    track: int = 1


def write_trace(path, slices=(), counters=None, dropped=0):
    """`dropped` is how many chunks the trace's statistics say were discarded."""
    trace = Trace()

    def add(time=0, **fields):
        trace.packet.add(trusted_packet_sequence_id=1, timestamp=START + time, **fields)

    for track in {one.track for one in slices}:
        add(track_descriptor={"uuid": track, "name": f"thread {track}"})
    for one in slices:
        notes = [
            {"name": key, "string_value" if isinstance(value, str) else "int_value": value}
            for key, value in (one.arguments or {}).items()
        ]
        begin = {"name": one.name, "categories": [one.category], "debug_annotations": notes}
        add(one.start, track_event={"type": TrackEvent.TYPE_SLICE_BEGIN, "track_uuid": one.track, **begin})
        if one.end is not None:
            add(one.end, track_event={"type": TrackEvent.TYPE_SLICE_END, "track_uuid": one.track})
    for uuid, (name, values) in enumerate((counters or {}).items(), 100):
        add(track_descriptor={"uuid": uuid, "name": name, "counter": {}})
        for poll, value in enumerate(values):
            sample = {"type": TrackEvent.TYPE_COUNTER, "track_uuid": uuid, "double_counter_value": value}
            add(poll * PERIOD, track_event=sample)
    if dropped:
        add(trace_stats={"buffer_stats": [{"chunks_discarded": dropped}]})
    path.write_bytes(trace.SerializeToString())
    return path


_GAUGES = {
    "xgmi_link_width": ("XgmiLinkWidth", 16),
    "xgmi_link_speed": ("XgmiLinkSpeed", 32),
    "pcie_link_width": ("PcieLinkWidth", 16),
    "pcie_link_speed": ("PcieLinkSpeed", 320),
    "pcie_bandwidth_inst": ("PcieBwInst", 18),
}
_TOTALS = {
    "pcie_bandwidth_acc": "PcieBwAcc",
    **{f"xgmi_{way}_data_{link}": f"Xgmi{way.title()}_{link}" for way in ("read", "write") for link in range(LINKS)},
}


def write_database(path, *changes, gpus=2, polls=120, host="elsewhere"):
    """A healthy run in the real schema: 20 metrics a GPU, and 120 HIP calls over 2.4 s.

    Each change is a statement in which `@` stands for the tables' suffix.
    """
    real = TRACES / "gpu-connect-legacy/rocpd.db"
    with closing(sqlite3.connect(f"{real.as_uri()}?immutable=1", uri=True)) as source:
        schema = [text for (text,) in source.execute("SELECT sql FROM sqlite_master WHERE name NOT LIKE 'sqlite%'")]
        metadata = dict(source.execute("SELECT tag, value FROM rocpd_metadata"))
    with closing(sqlite3.connect(path)) as database:
        database.executescript(f"PRAGMA synchronous = OFF; BEGIN; {';'.join(schema)}")

        def add(table, **row):
            marks = ", ".join("?" * len(row))
            statement = f"INSERT INTO rocpd_{table}{metadata['uuid']} ({', '.join(row)}) VALUES ({marks})"
            return database.execute(statement, list(row.values())).lastrowid

        for tag, value in metadata.items():
            add("metadata", tag=tag, value=value)
        node = add("info_node", hash=1, machine_id="1", hostname=host)
        owner = {"nid": node, "pid": add("info_process", nid=node, pid=1, command="transferBench")}
        _add_calls(add, owner)
        _add_metrics(add, owner, gpus, polls)
        for change in changes:
            database.execute(change.replace("@", metadata["uuid"]))
        database.commit()
    return path


def _add_calls(add, owner):
    thread = add("info_thread", **owner, tid=1)
    category, name = (add("string", string=text) for text in ("rocm_hip_api", "hipMemcpyAsync"))
    for call in range(120):
        event, start = add("event", category_id=category), START + call * PERIOD
        add("region", **owner, tid=thread, start=start, end=start + 1000, name_id=name, event_id=event)
        add("arg", event_id=event, position=0, type="size_t", name="sizeBytes", value="4096")


def _add_metrics(add, owner, gpus, polls):
    category = add("string", string="amd_smi")
    symbols = {name: symbol for name, (symbol, _) in _GAUGES.items()} | _TOTALS
    for gpu in range(gpus):
        agent = add("info_agent", **owner, type="GPU", absolute_index=gpu, type_index=gpu, name="gfx942")
        events = [add("event", category_id=category) for _ in range(polls)]
        for place, (name, symbol) in enumerate(symbols.items()):
            units = "KB" if "_data_" in name else ""
            counter = add("info_pmc", **owner, agent_id=agent, name=f"device_{name}", symbol=symbol, units=units)
            track = add("track", **owner, name_id=add("string", string=f"device_{name} [{gpu}]"))
            for poll, event in enumerate(events):
                value = _GAUGES[name][1] if name in _GAUGES else growing(gpu * 3, place, poll)
                add("pmc_event", event_id=event, pmc_id=counter, value=value)
                add("sample", track_id=track, timestamp=START + poll * PERIOD, event_id=event)


def query(statement, expected=0, **more):
    return {"query": statement, "expected_result": expected, "description": "held", "error_message": "broke", **more}


def write_rules(path, *queries, **table):
    """A rule file in upstream's format, by default about the view `regions`."""
    named = {} if "name_prefix" in table else {"name": "regions"}
    rule = {**named, "required_columns": [], "validation_queries": list(queries), **table}
    path.write_text(json.dumps({"required_tables": [rule]}, indent=1))
    return path
