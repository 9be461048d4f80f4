"""A database's rows fit each other, and a process's files describe the same things."""

import tarfile

import pytest
from support import TRACES, edit_database, edit_json, said, unexplained, writable_copy
from trace_edits import edited_trace

from harness import validate

SYS, V3 = "events/1.4-sdma", "formats/sdma"
FIRST = "WHERE id = (SELECT min(id) FROM {%s})"


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    for name in (SYS, V3):
        with tarfile.open(TRACES / f"{name.partition('/')[0]}.tar.xz") as archive:
            archive.extractall(folder, (one for one in archive if one.name.startswith(f"{name}/")), filter="data")
    return folder


@pytest.fixture
def copy(recordings, tmp_path):
    return lambda name: writable_copy(recordings / name, tmp_path / "run")


def the(folder, pattern):
    [path] = folder.rglob(pattern)
    return path


def failures(folder):
    return said(validate("integrity", folder))


@pytest.mark.parametrize("name", [SYS, V3])
def test_the_unchanged_recordings_show_only_known_defects(recordings, name):
    assert not unexplained(validate("integrity", recordings / name))


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("UPDATE {region} SET nid = 7", "60 of 60 rows of rocpd_region have a value of nid"),
        ("DELETE FROM {info_code_object}", "rocpd_info_kernel_symbol have a value of code_object_id"),
        ("UPDATE {kernel_dispatch} SET tid = NULL " + FIRST % "kernel_dispatch", "of tid in each row of rocpd_kernel"),
        ("UPDATE {memory_copy} SET dst_address = NULL " + FIRST % "memory_copy", "found NULL in 1 of 8"),
        ("UPDATE {info_agent} SET absolute_index = NULL " + FIRST % "info_agent", "of absolute_index in each row"),
        ("UPDATE {arg} SET guid = 'other' " + FIRST % "arg", "in each row of rocpd_arg, found 'other'"),
        ("UPDATE {metadata} SET value = '_x' WHERE tag = 'uuid'", "as the uuid in rocpd_metadata, found '_x'"),
        ("DELETE FROM {metadata} WHERE tag = 'guid'", "Expected a row for guid"),
        ("UPDATE {info_agent} SET absolute_index = 1", "one row of rocpd_info_agent with absolute_index 1, found 3"),
        ("UPDATE {info_agent} SET name = 'gfx90a' WHERE type = 'GPU'", "named 'gfx942', as in its extdata"),
        ("UPDATE {info_thread} SET ppid = 1", "thread 933 to have the ppid of its process, 712"),
        ("UPDATE {info_kernel_symbol} SET group_segment_size = 64", "LDS as its kernel symbol declares, found 4 of 4"),
        (
            "UPDATE {info_kernel_symbol} SET kernel_name = 'other.kd'",
            "the display_name of the kernel 'other' to equal its",
        ),
        ("UPDATE {info_code_object} SET agent_id = 3", "has agent_id 2 instead of 3"),
        ("UPDATE {region} SET event_id = 1", "its own event, found 59"),
        ("UPDATE {sample} SET track_id = (SELECT max(track_id) FROM {sample})", "one for each counter value, found 0"),
        ("UPDATE {info_pmc} SET units = 'W'", "found the unit 'W'"),
        ("UPDATE {info_process} SET pid = 934", "Expected the ledger's process 933 in the database, found 934"),
        ("UPDATE {info_process} SET command = 'other'", "Expected process 933 to have one program"),
    ],
)
def test_a_database_that_contradicts_itself_or_another_file(copy, script, message):
    edit_database((folder := copy(SYS)) / "rocpd.db", script)
    assert message in failures(folder)


def test_a_counter_without_a_process(copy):
    with edited_trace(the(folder := copy(SYS), "*.proto")) as (trace, _):
        for track in (packet.track_descriptor for packet in trace.packet):
            if "Power" in track.name:
                track.ClearField("parent_uuid")
    assert "to belong to a process or a thread, found 1 with neither" in failures(folder)


def test_a_track_that_names_another_destination(copy):
    with edited_trace(the(folder := copy(SYS), "*.proto")) as (trace, _):
        for track in (packet.track_descriptor for packet in trace.packet if packet.track_descriptor.name):
            track.name = track.name.replace("Copy to Agent [1]", "Copy to Agent [2]")
    assert "found 4 violations among 8 copies" in failures(folder)


def test_a_call_whose_annotation_names_another_thread(copy):
    with edited_trace(the(folder := copy(V3), "*.pftrace")) as (_, slices):
        next(one for one in slices if "tid" in one)["tid"] = 5
    assert "names thread 5 instead of 28176" in failures(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda own: own["agents"][1].update(cu_count=9), "agent 1 has the cu_count 9 in the JSON and 8"),
        (lambda own: own["code_objects"].pop(), "the JSON lacks code object 1"),
        (lambda own: own["metadata"].update(pid=5), "found 5 in the JSON and 28176 in the database"),
        (lambda own: own["buffer_records"]["hip_api"][5]["retval"].update(uint64_t_retval=2), "result 2 in the JSON"),
        (lambda own: own["buffer_records"]["hip_api"][5]["stream_id"].update(handle=9), "stream 9 in the JSON"),
    ],
)
def test_a_json_that_differs_from_the_other_files(copy, change, message):
    edit_json(the(folder := copy(V3), "*_results.json"), lambda document: change(document["rocprofiler-sdk-tool"][0]))
    assert message in failures(folder)


def test_a_ledger_whose_totals_differ_from_its_events(copy):
    edit_json(the(folder := copy(SYS), "ledger-*.json"), lambda ledger: ledger["calls"].update(hipFree=1))
    assert "hipFree: expected 1, found 2" in failures(folder)
