"""The sweep: which faults a recording gives, what they do to its files, and how they are judged."""

import csv
import json
import sqlite3
import tarfile
from contextlib import closing

import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent
from support import TRACES, edit_database, rule_file, run, writable_copy
from sweeps import survivors_in_a_sample

from harness import validate
from harness.run.run import open_run
from harness.simulate.sweep.explanations.matching import Explainer
from harness.simulate.sweep.faults import faults_of, sources_of

SWEPT = {
    "events/1.4-sdma": "sdma",
    "real-stack/1.4-gpu-connect": "gpu-connect",
    "events/1.8-sdma": "sdma",
    "formats/sdma": "sdma",
}
SAMPLE_SIZE = 150


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    wanted = tuple(f"{name}/" for name in (*SWEPT, "real-stack/1.8-sdma"))
    for name in ("real-stack", "events", "formats"):
        with tarfile.open(TRACES / f"{name}.tar.xz") as archive:
            archive.extractall(folder, (member for member in archive if member.name.startswith(wanted)), filter="data")
    return folder


@pytest.fixture(scope="module")
def sdma(recordings):
    """Four kernels, eight copies and 53 HIP calls, under rocprof-sys 1.8."""
    return recordings / "real-stack/1.8-sdma"


@pytest.fixture(scope="module")
def faults(sdma):
    return faults_in(sdma)


def faults_in(path):
    return {fault.name: fault for fault in faults_of(sources_of(open_run(path)))}


def reason_for(name, path):
    opened = open_run(path)
    sources = sources_of(opened)
    return Explainer(sources, opened).explain(next(fault for fault in faults_of(sources) if fault.name == name))


def written(fault, folder):
    for source, changes in fault.changes.items():
        source.write(changes, folder / source.path.name)
    return folder


def ask(folder, statement):
    with closing(sqlite3.connect(folder / "rocpd.db")) as connection:
        return connection.execute(statement).fetchall()


def events(folder):
    packets = Trace.FromString((folder / "perfetto-trace.proto").read_bytes()).packet
    return [packet.track_event for packet in packets if packet.HasField("track_event")]


def annotated(folder, key):
    return [note.uint_value for event in events(folder) for note in event.debug_annotations if note.name == key]


def test_every_column_of_every_table_with_rows_has_a_fault(sdma, faults):
    swept = {(name.split("/")[1].split(":")[0], name.split("/")[2].split(".")[0]) for name in faults if name[0] == "d"}
    views = [
        name for (name,) in ask(sdma, "SELECT name FROM sqlite_master WHERE type = 'view' AND name GLOB 'rocpd_*'")
    ]
    held = {
        (view.removeprefix("rocpd_"), column)
        for view in views
        if ask(sdma, f"SELECT 1 FROM {view} LIMIT 1")
        for (column,) in ask(sdma, f"SELECT name FROM pragma_table_info('{view}')")
    }
    assert len(held) > 150 and held <= swept


def test_every_annotation_has_a_fault(sdma, faults):
    keys = {note.name for event in events(sdma) for note in event.debug_annotations if note.name.isidentifier()}
    assert len(keys) > 30 and {f"args.{key}" for key in keys} <= {name.split("/")[2] for name in faults}


def test_a_column_that_nobody_knows_has_faults_and_no_reason(sdma, tmp_path):
    folder = writable_copy(sdma, tmp_path / "run")
    edit_database(folder / "rocpd.db", "ALTER TABLE {kernel_dispatch} ADD COLUMN cluster_size INTEGER DEFAULT 2")
    assert reason_for("database/kernel_dispatch/cluster_size/one", folder) is None


@pytest.mark.parametrize(
    ("operation", "sizes"),
    [
        ("size/one", [2**19] + [2**20] * 7),
        ("size/all", [2**30] * 8),
        ("rows/drop", [2**20] * 7),
        ("rows/double", [2**20] * 9),
        ("rows/drop-all", []),
    ],
)
def test_an_edit_of_both_files_leaves_them_equal(faults, tmp_path, operation, sizes):
    folder = written(faults[f"both/memory_copy/{operation}"], tmp_path)
    assert [size for (size,) in ask(folder, "SELECT size FROM memory_copies ORDER BY size")] == sizes
    assert sorted(annotated(folder, "bytes")) == sizes
    types = [event.type for event in events(folder)]
    assert types.count(TrackEvent.TYPE_SLICE_BEGIN) == types.count(TrackEvent.TYPE_SLICE_END)


def test_a_swap_keeps_the_values_and_a_null_removes_one(sdma, faults, tmp_path):
    assert annotated(sdma, "dispatch_id") == [1, 2, 3, 4]
    name = "trace/slice:rocm_hip_stream/args.dispatch_id"
    assert annotated(written(faults[f"{name}/swap"], tmp_path), "dispatch_id") == [3, 2, 1, 4]
    assert annotated(written(faults[f"{name}/null"], tmp_path), "dispatch_id") == [1, 2, 4]


@pytest.mark.parametrize("name", ["kernel_dispatch/queue_id/one", "region:rocm_hip_api/rows/drop-all"])
def test_an_edit_leaves_no_dangling_reference_to_give_it_away(sdma, faults, tmp_path, name):
    folder = written(faults[f"database/{name}"], tmp_path)
    assert ask(folder, "PRAGMA foreign_key_check") == ask(sdma, "PRAGMA foreign_key_check")
    state = "SELECT (SELECT count(*) FROM regions), (SELECT sum(queue_id) FROM kernels)"
    assert ask(folder, state) != ask(sdma, state)


def test_an_edit_of_the_ledger_changes_one_value(sdma, faults, tmp_path):
    [original] = sdma.glob("ledger-*.json")
    expected = json.loads(original.read_text())
    expected["copies"][1]["count"] = 2
    assert json.loads((written(faults["ledger/copies/count/one"], tmp_path) / original.name).read_text()) == expected


def test_an_edit_of_all_files_reaches_the_csv_and_the_json(recordings, tmp_path):
    written(faults_in(recordings / "formats/sdma")["both/kernel_dispatch/grid_size_x/all"], tmp_path)
    [process] = json.loads((tmp_path / "28176_results.json").read_text())["rocprofiler-sdk-tool"]
    in_json = [one["dispatch_info"]["grid_size"]["x"] for one in process["buffer_records"]["kernel_dispatch"]]
    rows = csv.DictReader((tmp_path / "28176_kernel_trace.csv").read_text().splitlines())
    assert in_json == [int(row["Grid_Size_X"]) for row in rows] == [4096 * 1024] * 4


@pytest.mark.parametrize("pattern", ["*.csv", "*_results.json"])
def test_a_csv_or_a_json_that_is_written_with_no_change_says_the_same(recordings, tmp_path, pattern):
    folder = writable_copy(recordings / "formats/sdma", tmp_path / "run")
    [source] = (one for one in sources_of(open_run(folder)) if one.path.match(pattern))
    source.write({}, source.path)
    assert validate("integrity", folder)


def test_a_lost_event_of_the_ledger_leaves_a_ledger_that_opens(recordings, tmp_path):
    folder = writable_copy(recordings / "formats/sdma", tmp_path / "run")

    def calls():
        opened = open_run(folder)
        assert not opened.damaged
        return list(opened.events(opened.ledgers[0], "call")["start"])

    before = calls()
    written(faults_in(folder)["ledger/event:call/rows/drop"], folder)
    assert calls() == before[: len(before) // 2] + before[len(before) // 2 + 1 :]


def test_a_reason_holds_only_while_no_second_source_has_the_field(recordings, sdma):
    registers, flags = "database/info_kernel_symbol/sgpr_count/one", "database/arg:numa/value.flags/one"
    assert "register counts" in reason_for(registers, sdma)
    assert reason_for(registers, recordings / "formats/sdma") is None
    assert "this argument" in reason_for(flags, sdma / "rocpd.db")
    assert reason_for(flags, sdma) is None


def test_each_outcome_and_the_kept_files_and_the_untouched_run(sdma, tmp_path):
    before = {path: path.read_bytes() for path in sdma.iterdir()}
    rules = rule_file(
        tmp_path,
        {"sql": "SELECT sum(size) FROM memory_copies", "expected_result": 8 * 2**20, "format": "rocpd"},
        {"sql": "SELECT 1", "expected_result": 2, "format": "rocpd"},
    )
    expected = {
        "database/memory_copy/id/one": "explained",
        "database/memory_copy/dst_address/swap": "survived",
        "database/memory_copy/size/one": "caught",
        "database/memory_copy/size/null": "not-applicable",
    }
    flags = ("--sweep", "--rules", rules, "--keep", tmp_path / "kept", "--json", tmp_path / "score.json")
    done = run("rocprof-harness", "mutate", *flags, *(f"--only={name}" for name in expected), sdma)
    score = json.loads((tmp_path / "score.json").read_text())
    assert {fault["name"]: fault["outcome"] for fault in score["faults"]} == expected
    assert (done.returncode, score["survivors"]) == (1, ["database/memory_copy/dst_address/swap"])
    assert "database/memory_copy: dst_address (swap)" in done.stdout
    assert list((tmp_path / "kept").rglob("*.db")) == [tmp_path / "kept" / score["survivors"][0] / "rocpd.db"]
    assert {path: path.read_bytes() for path in sdma.iterdir()} == before


@pytest.mark.slow
def test_a_survivor_with_a_reason_exits_0_and_an_unknown_name_exits_2(sdma):
    call = ("rocprof-harness", "mutate", "--sweep", "--rules=sdma", sdma, "--only")
    assert run(*call, "database/info_pmc/description").returncode == 0
    done = run(*call, "database/kernel_dispach")
    assert done.returncode == 2 and 'did you mean "database/kernel_dispatch"' in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(("recording", "rules"), SWEPT.items())
def test_no_fault_survives_without_a_reason(recordings, recording, rules):
    assert survivors_in_a_sample(rules, recordings / recording, SAMPLE_SIZE) == []
