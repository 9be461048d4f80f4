"""The faults do what they say, as seen without the project's own readers."""

import json
import sqlite3
from contextlib import closing

import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace
from support import DATA, TRACES, needs_shared, run, writable_copy

from harness.result import Reason
from harness.simulate.faults import CATALOGUE, TOPICS, Need, NotApplicable, Specimen

LEGACY = TRACES / "gpu-connect-legacy"


def with_fault(name, folder):
    writable_copy(LEGACY, folder)
    specimen = Specimen(
        {"perfetto": folder / "perfetto-trace.proto", "rocpd": folder / "rocpd.db"}, dict.fromkeys(Need, True)
    )
    return CATALOGUE[name].apply(specimen), specimen.gpu


def trace_contents(folder):
    packets = Trace.FromString((folder / "perfetto-trace.proto").read_bytes()).packet
    names = {packet.track_descriptor.uuid: packet.track_descriptor.name for packet in packets}
    events = [(packet.timestamp, packet.track_event) for packet in packets if packet.HasField("track_event")]
    return sorted(
        (time, names.get(event.track_uuid, ""), event.name, event.counter_value or event.double_counter_value)
        for time, event in events
    )


def database_contents(folder):
    with closing(sqlite3.connect(f"{(folder / 'rocpd.db').as_uri()}?immutable=1", uri=True)) as connection:
        return [
            connection.execute(query).fetchall()
            for query in (
                "SELECT event_id, pmc_id, value FROM rocpd_pmc_event ORDER BY 1, 2",
                "SELECT name, start, duration FROM regions ORDER BY 2",
            )
        ]


def test_names_are_unique_and_reasons_exist():
    assert len(CATALOGUE) == sum(map(len, TOPICS.values()))
    assert not CATALOGUE.keys() & TOPICS.keys()
    for name, fault in CATALOGUE.items():
        assert set(fault.reasons.split()) <= {reason.value for reason in Reason}
        assert name.startswith("ok-") == (not fault.reasons)


def test_the_list_has_every_fault():
    listed = {line.split()[0] for line in run("rocprof-harness", "mutate", "--list").stdout.splitlines()}
    assert listed == {*CATALOGUE, *TOPICS}


@needs_shared
def test_every_reference_case_has_its_fault():
    for case in json.loads((DATA / "faults/cases.json").read_text()):
        name = case["name"] if case["name"] in CATALOGUE else case["name"].removesuffix(f"-{case['dialect']}")
        assert set(CATALOGUE[name].reasons.split()) & set(case["reasons"]) or case["verdict"] == "pass"


@needs_shared
@pytest.mark.parametrize(
    "name", ["write-flat", "one-gpu-read-flat", "gpu-unsampled", "all-ones", "no-hip-calls", "db-unit-error"]
)
def test_a_fault_gives_the_contents_of_the_reference_case(name, tmp_path):
    with_fault(name, tmp_path / name)
    assert trace_contents(tmp_path / name) == trace_contents(DATA / "faults" / name)
    assert database_contents(tmp_path / name) == database_contents(DATA / "faults" / name)


def test_a_fault_in_one_sample_changes_that_sample_alone(tmp_path):
    assert with_fault("counter-dips", tmp_path / "run") == ({"perfetto", "rocpd"}, 3)
    [(_, track, _, value)] = set(trace_contents(tmp_path / "run")) - set(trace_contents(LEGACY))
    [(_, _, stored)] = set(database_contents(tmp_path / "run")[0]) - set(database_contents(LEGACY)[0])
    assert track.startswith("GPU [3] XGMI Read Data")
    assert value == stored
    assert value + 1 in [sample[3] for sample in trace_contents(LEGACY) if sample[1] == track]


def test_a_fault_in_one_file_leaves_the_other(tmp_path):
    assert with_fault("db-loses-calls", tmp_path / "run") == ({"rocpd"}, None)
    assert len(database_contents(tmp_path / "run")[1]) == 181 - 60
    assert (tmp_path / "run/perfetto-trace.proto").read_bytes() == (LEGACY / "perfetto-trace.proto").read_bytes()


def test_a_fault_that_changes_nothing_does_not_apply(tmp_path):
    with_fault("write-flat", tmp_path / "run")
    with pytest.raises(NotApplicable):
        CATALOGUE["write-flat"].apply(Specimen({"rocpd": tmp_path / "run/rocpd.db"}, {}))


@needs_shared
def test_hardware_counters_are_zeroed_and_sensors_are_not(tmp_path):
    [trace] = writable_copy(DATA / "real/mi250x-pmc", tmp_path / "run").glob("*.proto")
    trace = trace.rename(trace.with_name("perfetto-trace.proto"))
    before = set(trace_contents(trace.parent))
    CATALOGUE["hardware-counters-zero"].apply(Specimen({"perfetto": trace}, {}))
    changed = set(trace_contents(trace.parent)) - before
    assert {value for *_, value in changed} == {0}
    assert not [track for _, track, *_ in changed if "Temperature" in track or "Power" in track]
