"""What is done in pieces, or side by side, gives what is done at once."""

import gzip
import json
import mmap
import os
import signal
import subprocess
import sys
import tempfile
import zlib

import numpy as np
import pytest
from hip_programs import Program
from msgspec.structs import replace
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace
from support import TRACES, as_rank, edit_database, recorded_copy, said, validate_json

from harness import HarnessError, cores, memory, open_run, pipeline, ruleset, validate
from harness.checks.policy import Policy
from harness.profiler import columns, spans
from harness.profiler.columns import first_after
from harness.profiler.formats.perfetto.reader import read_trace
from harness.profiler.formats.rocpd import part, tables
from harness.profiler.formats.rocpd.reader import read_database
from harness.report.page.render import as_html
from harness.run import events, reading
from harness.run.discovery import Artifact
from harness.run.ledger import EventTable
from harness.run.report_data import ReportCache

LENGTHS = [0, 10, 40_000, 40_000, 65_400, 65_535, 65_536, 300_000, 3]


def annotated(lengths):
    packets = [{"trusted_packet_sequence_id": 1, "track_descriptor": {"uuid": 1}}]
    for time, length in enumerate(lengths):
        notes = [{"name": "text", "string_value": "x" * length}]
        instant = {"type": 3, "track_uuid": 1, "name": "a", "debug_annotations": notes}
        packets.append({"trusted_packet_sequence_id": 1, "timestamp": time, "track_event": instant})
    return Trace(packet=packets).SerializeToString()


def in_one_packet(data):
    return Trace(packet=[{"compressed_packets": zlib.compress(data)}]).SerializeToString()


@pytest.mark.parametrize("packed", [bytes, gzip.compress, in_one_packet])
def test_annotations_of_any_size_come_back(tmp_path, packed):
    (path := tmp_path / "trace").write_bytes(packed(annotated(LENGTHS)))
    slices = read_trace(path).spans
    path.unlink()
    assert [len(arguments["text"]) for arguments in slices.arguments()] == LENGTHS


def test_a_trace_that_changed_gives_no_wrong_annotations(tmp_path):
    (path := tmp_path / "trace").write_bytes(annotated(LENGTHS))
    os.utime(path, (0, 0))
    slices = read_trace(path).spans
    path.write_bytes(annotated(LENGTHS[::-1]))
    with pytest.raises(OSError, match="trace: it has changed"):
        slices.arguments()


def test_a_database_in_chunks(tmp_path, monkeypatch):
    path = recorded_copy(tmp_path) / "rocpd.db"
    edit_database(path, "UPDATE {sample} SET timestamp = timestamp + id; UPDATE {pmc_event} SET value = id + 0.5")
    edit_database(path, "UPDATE {pmc_event} SET pmc_id = 99999 WHERE id IN (20, 4000)")
    rows = "SELECT timestamp, value FROM rocpd_sample JOIN rocpd_pmc_event USING (id) WHERE pmc_id < 99999 ORDER BY 2"
    monkeypatch.setattr(part, "_PAGES_AT_ONCE", 3)
    monkeypatch.setattr(tables, "LARGE_BYTES", 0)
    recording = read_database(path)
    samples = [pair for one in recording.series for pair in zip(one.times.tolist(), one.values.tolist(), strict=True)]
    assert sorted(samples, key=lambda pair: pair[1]) == recording.sql.query(rows).rows
    [trouble] = recording.health.troubles
    assert trouble.text.startswith("2 of 4,968 rows of rocpd_pmc_event have a value of pmc_id")


@pytest.mark.parametrize("rows_in_a_block", [1, 2, 3, 1000])
def test_a_doubled_call_is_found_across_blocks(tmp_path, monkeypatch, rows_in_a_block):
    monkeypatch.setattr(columns, "_ROWS_PER_BLOCK", rows_in_a_block)
    program = Program().some_work()
    assert validate("integrity", program.write(tmp_path / "healthy", "legacy"))
    call = program.call("hipGetLastError")
    program.done.calls.append(replace(call, start=call.start + 100, end=call.end - 100, call=call.call + 1))
    result = validate("integrity", program.write(tmp_path / "doubled", "legacy"))
    assert "of the same function on its thread, found 1 violation among 8 HIP calls" in said(result, "fail")


def test_many_runs_keep_their_order_and_their_verdicts(tmp_path):
    sources = ["gpu-connect-one-gpu-silent" if run == 3 else "gpu-connect-legacy" for run in range(5)]
    paths = [recorded_copy(tmp_path / str(run), name) for run, name in enumerate(sources)]
    code, result = validate_json("--rules", "gpu-connect", *paths)
    assert code == 1 and [run["path"] for run in result["runs"]] == list(map(str, paths))
    assert {check["run"] for check in result["checks"] if check["status"] == "fail"} == {3}


def test_the_one_bad_rank_among_many_is_named(tmp_path):
    (folder := tmp_path / "ranks").mkdir()
    for rank in range(6):
        as_rank(TRACES / ("gpu-connect-one-gpu-silent" if rank == 4 else "gpu-connect-legacy"), folder, rank)
    code, result = validate_json("--rules", "gpu-connect", folder)
    flat = [check for check in result["checks"] if check["reason"] == "flat"]
    files = {file for check in flat for file in (check["artifact"], *check["also_in"])}
    assert code == 1 and files == {"perfetto-trace-4.proto", "rocpd-4.db"}


@pytest.mark.parametrize(
    ("third", "outcome"),
    [
        ("2", [0, 1, 2, 3, 4]),
        ("int('x')", "ValueError"),
        (f"os.kill(os.getpid(), {signal.SIGKILL.value})", "HarnessError"),
    ],
)
def test_workers_give_results_in_order_or_the_cause(third, outcome):
    script = f"""
import json, multiprocessing, os
from harness.workers import in_workers
try:
    outcome = list(in_workers([lambda: 0, lambda: 1, lambda: {third}, lambda: 3, lambda: 4], 2))
except Exception as error:
    outcome = type(error).__name__
print(json.dumps([outcome, len(multiprocessing.active_children())]))
"""
    assert json.loads(subprocess.check_output([sys.executable, "-c", script], timeout=60)) == [outcome, 0]


def test_the_page_reads_no_file_again(monkeypatch):
    report_cache, run = ReportCache(), open_run(TRACES / "gpu-connect-one-gpu-silent")
    result = pipeline.check(ruleset.load(["gpu-connect"]), [run], Policy(), report_cache=report_cache)
    from_the_files = as_html(result, {}, None)
    monkeypatch.delattr(Artifact, "read")
    assert "<svg" in from_the_files and as_html(result, {}, None, report_cache) == from_the_files


@pytest.mark.parametrize("name", ["gpu-connect-legacy", "gpu-connect-one-gpu-silent"])
def test_files_side_by_side_give_the_same_findings(monkeypatch, name):
    in_turn = validate("gpu-connect", TRACES / name)
    monkeypatch.setattr(reading, "LARGE_BYTES", 0)
    monkeypatch.setattr(spans, "_MAX_ROWS_CACHED", 0)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    assert validate("gpu-connect", TRACES / name) == in_turn


def test_a_failure_stops_the_jobs_beside_it(monkeypatch):
    def endless():
        while True:
            cores.stop_if_abandoned()

    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    with pytest.raises(ValueError, match="invalid literal"):
        list(cores.in_threads([lambda: int("x"), endless], 2))


@pytest.fixture
def short_of_memory(monkeypatch):
    def from_now_on():
        monkeypatch.setattr(memory, "_SMALL_BYTES", 0)
        monkeypatch.setattr(memory, "free_memory", lambda: 0)
        monkeypatch.setattr(spans, "_MAX_ROWS_CACHED", 0)

    return from_now_on


@pytest.mark.parametrize("late", [0, 10**9])
def test_columns_in_temporary_files_give_the_same_findings(tmp_path, short_of_memory, late):
    program = Program().some_work()
    kernel = program.done.kernels[0]
    program.done.kernels[0] = replace(kernel, end=kernel.end + late)
    folder = program.write(tmp_path / "run", "legacy")
    in_memory = validate("integrity", folder)
    short_of_memory()
    assert validate("integrity", folder) == in_memory
    assert ("end before the call that waited" in said(in_memory)) == bool(late)
    assert isinstance(read_trace(folder / "perfetto-trace.proto").spans.start.base, mmap.mmap)


def test_no_room_for_temporary_files_is_an_error_that_names_the_folder(tmp_path, monkeypatch, short_of_memory):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    short_of_memory()
    with pytest.raises(HarnessError, match=r"absent: memory is short.*set TMPDIR"):
        validate("integrity", TRACES / "gpu-connect-legacy/perfetto-trace.proto")


def test_a_join_of_many_rows_and_many_keys_does_not_overflow():
    rows = np.arange(200_000, dtype=np.int32)
    keys, is_second = rows // 2, rows % 2 == 1
    assert (first_after(keys, rows, keys, is_second) == keys * 2 + 1).all()


def test_a_ledgers_columns_in_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(events, "_ROWS_AT_ONCE", 2)
    listed = [EventTable("kernel", "a", 1), EventTable("call", "b", 5, ("size",)), EventTable("call", "c", 3)]
    np.arange(4 + 5 * 5 + 3 * 4, dtype="<i8").tofile(path := tmp_path / "ledger.bin")
    calls = events.Events(path, listed, lambda table: table.kind == "call")
    end, thread = calls.first_columns("end", "thread")
    assert thread.tolist() == (end - 2).tolist() == [4, 9, 14, 19, 24, 29, 33, 37]
    assert calls.field("size").tolist() == [8, 13, 18, 23, 28, -1, -1, -1]


@pytest.mark.parametrize("ranges", [[(0, 3), (0, 500), (0, 2)], [(-1, 4), (0, 2**40), (7, 8)], [(0, 500)] * 4])
def test_long_columns_are_numbered_in_sorted_order(monkeypatch, ranges):
    monkeypatch.setattr(columns, "_ROWS_PER_BLOCK", 64)
    random = np.random.default_rng(0)
    keys = [columns.narrowed(random.integers(low, high, 1000)) for low, high in ranges]
    expected = np.unique(np.stack(keys, axis=1), axis=0, return_inverse=True)[1]
    assert columns.numbered(*keys).tolist() == expected.ravel().tolist()
