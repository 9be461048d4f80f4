"""Healthy machines in the shapes that the real HIP, SDK and profiler write, and faults that look nearly the same."""

import re

import numpy as np
import pytest
from msgspec.structs import replace
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace
from support import assert_healthy, edit_database, edit_json, failed_ids, findings, said, writable_copy
from trace_edits import add_slice, edited_trace

from harness import open_run, validate
from harness.checks.diff.series import diff_series
from harness.model.source import Source
from harness.profiler.formats.perfetto.reader import read_trace
from harness.profiler.launch_counters import by_launch
from harness.profiler.metrics import identify
from harness.profiler.recording import Health, Recording, Series

SHARED_IDS = "transferbench-shared-stream-ids"
PULLED = "peer-copy-on-destination-stream"


@pytest.fixture
def copy(real_shapes, tmp_path):
    return lambda name: writable_copy(real_shapes / name, tmp_path / name)


def trace_in(folder):
    return next(folder.glob("perfetto-trace*"))


def database_in(folder):
    return next(folder.glob("rocpd*.db"))


def set_versions(folder, **versions):
    edit_json(folder / "run.json", lambda record: record["versions"].update(versions))


@pytest.mark.parametrize(
    "name",
    [
        "control-no-service-packets",
        "control-peer-copy",
        "control-stream-tracks-1.9",
        "null-and-side-stream-1.9",
        PULLED,
        "scratch",
        "small-module-launch",
    ],
)
def test_healthy_shapes_pass_strictly(real_shapes, name):
    assert_healthy(real_shapes / name)


def test_shared_stream_ids_are_a_known_defect(real_shapes):
    result = validate("transferbench", real_shapes / SHARED_IDS, strict=True)
    assert result, said(result)
    assert {check.defect for check in result.checks if check.status == "warn"} == {"stream-ids-shared"}


@pytest.mark.parametrize("versions", [{"profiler": "1.8.0"}, {"rocm": "7.14.0"}, {"rocm": "7.0.2"}])
def test_a_version_that_counts_streams_correctly_has_no_such_excuse(copy, versions):
    set_versions(folder := copy(SHARED_IDS), **versions)
    assert "kernels-match-calls" in failed_ids(folder)


@pytest.mark.parametrize("rows", ["1", "id = (SELECT min(id) FROM {kernel_dispatch} WHERE stream_id = 18)"])
def test_stream_ids_that_the_faulty_numbering_would_not_give_fail(copy, rows):
    trace_in(folder := copy(SHARED_IDS)).unlink()
    for table in ("kernel_dispatch", "memory_copy"):
        edit_database(database_in(folder), f"UPDATE {{{table}}} SET stream_id = 1 WHERE stream_id = 18 AND {rows}")
    assert "kernels-match-calls" in failed_ids(folder)


def test_the_legacy_writer_of_1_3_may_mix_stream_and_queue_tracks(copy):
    set_versions(folder := copy("null-and-side-stream-1.9"), profiler="1.3.0", rocm="7.2.0")
    with edited_trace(trace_in(folder)) as (_, slices):
        for one in slices:
            one.end.track_event.debug_annotations.add(name="end_ns", uint_value=one.end.timestamp)
            for annotation in one.event.debug_annotations:
                annotation.name = annotation.name.replace("corr_id", "stack_id")
    assert read_trace(trace_in(folder)).mode == "legacy"
    assert "the GPU of some" in said(assert_healthy(folder), "pass")


def test_a_kernel_on_a_queue_track_must_still_have_the_databases_gpu(copy):
    with edited_trace(trace_in(folder := copy("null-and-side-stream-1.9"))) as (trace, _):
        for track in (packet.track_descriptor for packet in trace.packet if "Dispatch" in packet.track_descriptor.name):
            track.name = track.name.replace("[0]", "[1]")
    assert "kernels-agree" in failed_ids(folder)


def test_checks_say_that_stream_tracks_name_no_gpu(real_shapes):
    result = validate("integrity", real_shapes / "control-stream-tracks-1.9")
    assert {
        check.id
        for check in result.checks
        if re.search("not compared: GPU|nothing to check for kernel-on-chosen-gpu", check.message)
    } == {
        "kernels-match-calls",
        "kernels-agree",
    }


def test_counters_are_booked_to_kernels_on_both_kinds_of_track(real_shapes):
    kernels = read_trace(trace_in(real_shapes / "null-and-side-stream-1.9")).kernels
    rows, _ = by_launch(Series("SQ_WAVES", "SQ_WAVES", 0, None, "", kernels.start, np.ones(8)), kernels)
    assert rows.tolist() == list(range(8))


def set_copy_ends(folder, in_trace, in_database):
    """The CPU is agent 0, and device N is agent N + 1. The call copies from device 1 to device 0."""
    with edited_trace(trace_in(folder)) as (trace, slices):
        for track in (packet.track_descriptor for packet in trace.packet):
            if track.name.startswith("GPU Memory Copy"):
                track.name = f"GPU Memory Copy to Agent [{in_trace[1]}] Thread 0"
        [one] = (one for one in slices if "src_agent_id" in one)
        one["src_agent_id"], one["dst_agent_id"] = in_trace
    source, destination = (f"(SELECT id FROM {{info_agent}} WHERE logical_index = {agent})" for agent in in_database)
    edit_database(
        database_in(folder), f"UPDATE {{memory_copy}} SET src_agent_id = {source}, dst_agent_id = {destination}"
    )


def move_copy_to_the_sources_stream(folder):
    """The streams are then created on device 1, where the kernels run."""
    trace_in(folder).unlink()
    first_choice = "SELECT min(id) FROM {arg} WHERE name = 'deviceId'"
    script = f"UPDATE {{arg}} SET value = '1' WHERE id = ({first_choice});"
    edit_database(database_in(folder), script + "UPDATE {kernel_dispatch} SET agent_id = agent_id + 1")


@pytest.mark.parametrize(
    ("ends", "on_the_destinations_stream", "is_valid"),
    [
        ((1, 2), True, True),
        ((2, 2), True, False),
        ((1, 3), True, False),
        ((3, 1), True, False),
        ((2, 1), False, True),
        ((1, 2), False, False),
        ((1, 1), False, False),
    ],
)
def test_only_the_destinations_stream_changes_a_peer_copys_ends(copy, ends, on_the_destinations_stream, is_valid):
    set_copy_ends(folder := copy(PULLED), ends, ends)
    if on_the_destinations_stream and is_valid:
        assert_healthy(folder)
    elif not on_the_destinations_stream:
        move_copy_to_the_sources_stream(folder)
    assert ("copies-match-calls" not in failed_ids(folder)) == is_valid


def test_the_two_files_must_give_a_copy_the_same_ends(copy):
    set_copy_ends(folder := copy(PULLED), (1, 1), (2, 1))
    assert failed_ids(folder) == {"copies-agree"}


@pytest.mark.parametrize(("version", "status"), [("1.1.0", "warn"), ("1.2.0", "fail")])
def test_only_the_first_database_stores_one_end_twice(copy, version, status):
    set_copy_ends(folder := copy(PULLED), (2, 1), (1, 1))
    move_copy_to_the_sources_stream(folder)
    set_versions(folder, profiler=version)
    [check] = (check for check in validate("integrity", folder).checks if check.id == "copies-match-calls")
    assert (check.status, check.defect) == (status, "copy-agents-equal" if status == "warn" else None)


@pytest.mark.parametrize("threads", [32, 256])
def test_a_small_launch_has_the_smaller_of_workgroup_and_grid(copy, threads):
    edit_database(
        database_in(folder := copy("small-module-launch")),
        f"UPDATE {{kernel_dispatch}} SET workgroup_size_x = {threads}",
    )
    assert "kernels-match-calls" in failed_ids(folder)


def store_scratch(folder, count):
    columns = "nid, pid, tid, agent_id, start, `end`, event_id"
    rows = f"SELECT {columns}, 'ALLOC', 'SCRATCH', 4096 FROM {{kernel_dispatch}} LIMIT {count}"
    edit_database(database_in(folder), f"INSERT INTO {{memory_allocate}} ({columns}, type, level, size) {rows}")


@pytest.mark.parametrize(("stored", "failures"), [(1, set()), (2, {"regions-agree"})])
def test_scratch_events_are_counted_against_the_database(copy, stored, failures):
    store_scratch(folder := copy("scratch"), stored)
    assert failed_ids(folder) == failures


def test_a_scratch_event_on_a_streams_track_is_no_kernel(copy):
    store_scratch(folder := copy("control-stream-tracks-1.9"), 1)
    with edited_trace(trace_in(folder)) as (trace, slices):
        kernel = next(one for one in slices if one.category == "rocm_hip_stream")
        start = kernel.begin.timestamp - 2000
        edit_database(database_in(folder), f"UPDATE {{memory_allocate}} SET start = {start}, `end` = {start + 1000}")
        edit_database(database_in(folder), "UPDATE {memory_allocate} SET stream_id = 1, queue_id = 1")
        add_slice(trace, kernel, "rocm_hip_stream", "SCRATCH_MEMORY_ALLOC", start, start + 1000)
    assert_healthy(folder)


def cut(folder, packets):
    trace = Trace.FromString(trace_in(folder).read_bytes())
    del trace.packet[packets:]
    trace_in(folder).write_bytes(trace.SerializeToString())


@pytest.mark.parametrize("packets", [21, 64, 800, -1])
def test_a_trace_without_service_packets_that_was_cut_is_incomplete(copy, packets):
    cut(folder := copy("control-no-service-packets"), packets)
    assert ("complete", "truncated") in findings(validate("integrity", folder), "fail")


def test_without_a_database_such_a_cut_cannot_be_ruled_out(copy):
    cut(folder := copy("control-no-service-packets"), 800)
    database_in(folder).unlink()
    assert ("complete", "truncated") in findings(validate("integrity", folder), "warn")


def test_a_schema_that_is_too_new_gives_one_failure(real_shapes):
    result = validate("integrity", real_shapes / "schema-4")
    [failure] = (check for check in result.checks if check.status in ("fail", "warn"))
    assert (result.verdict, "schema is too new" in failure.message, "4.0.0" in failure.message) == ("fail", True, True)


def counters(series):
    """`series` has each counter's name with its times and values."""
    built = (Series(name, *identify(name), np.array(times), np.array(values, float)) for name, times, values in series)
    return Recording(None, "", Health(), series=tuple(built), mode="cached")


@pytest.mark.parametrize("last", [2300, 2400])
@pytest.mark.parametrize("has_a_counter_for_each_core", [True, False])
def test_cpu_frequencies_are_compared_under_their_new_names(last, has_a_counter_for_each_core):
    polls = [10, 20]
    traced = [
        ("CPU [0] Core [0] Frequency (S)", polls, [2000, 2100]),
        ("CPU [1] Core [1] Frequency (S)", polls, [2200, 2300]),
    ]
    stored = [("cpu_frequency", [10, 10, 20, 20], [2000, 2200, 2100, last])]
    if has_a_counter_for_each_core:
        stored = [
            ("cpu_frequency [0] Core [0]", polls, [2000, 2100]),
            ("cpu_frequency [1] Core [1]", polls, [2200, last]),
        ]
    [found] = diff_series(Source("trace", counters(traced)), Source("database", counters(stored)))
    assert found.status == ("pass" if last == 2300 else "fail")


def test_a_region_that_starts_at_boot_fails_naming_the_defect(emulated):
    result = validate("integrity", emulated / "rocprof-sys-main-early")
    assert {(check.id, check.status, check.defect) for check in result.checks if check.status in ("fail", "warn")} == {
        ("times-in-run", "fail", "region-start-corrupted"),
        ("profile-agrees", "fail", "region-start-corrupted"),
    }


@pytest.mark.parametrize(
    ("start", "version", "defect"),
    [(112, "1.4.0", "region-start-corrupted"), (112, "1.8.0", None), (6000 * 10**9, "1.4.0", "region-start-corrupted")],
)
def test_an_early_start_fails_with_the_database_alone(emulated, tmp_path, start, version, defect):
    folder = writable_copy(emulated / "rocprof-sys-main-early", tmp_path / "run")
    for file in (trace_in(folder), *folder.glob("wall_clock*")):
        file.unlink()
    replace(open_run(folder).record, versions={"profiler": version}).save(folder)
    edit_database(database_in(folder), f"UPDATE {{region}} SET start = {start} WHERE start = 112")
    [check] = (check for check in validate("integrity", folder).checks if check.id == "times-in-run")
    assert (check.status, check.defect) == ("fail", defect)
