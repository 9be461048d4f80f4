"""What a trace becomes. The counts of the real recordings are those of the workload that made them."""

import gc
import subprocess
import sys

import pytest
from support import DATA, TRACES, needs_shared
from trace_bytes import BEGIN, CLEARED, COUNTER, END, INSTANT, REAL, event, packet, trace

from harness.profiler.formats.perfetto.reader import read_trace


@pytest.mark.parametrize(("mode", "samples"), [("legacy", 46), ("cached", 45)])
def test_a_real_recording(mode, samples):
    recording = read_trace(TRACES / f"gpu-connect-{mode}/perfetto-trace.proto")
    assert recording.writer == f"rocprof-sys {mode} (Perfetto v46.0)"
    assert recording.spans.count_by("category") == {"host": 1, "rocm_hip_api": 180}
    assert sum(map(len, recording.hip_calls.arguments())) >= 420
    assert [(series.link, len(series.times)) for series in recording.metric("xgmi.read", gpu=2)] == [
        (link, samples) for link in range(8)
    ]
    assert list(recording.processes.values()) == ["./workload"]


@needs_shared
@pytest.mark.parametrize(
    ("folder", "writer"),
    [("omnitrace-loads", "omnitrace"), ("rocprofv3-gfx1035", "rocprofv3"), ("no-slices", "rocprof-sys")],
)
def test_writers(folder, writer):
    assert read_trace(next((DATA / "real" / folder).glob("*.p[rf]*"))).writer.split()[0] == writer


def test_a_stand_in_is_named_as_one(read):
    assert "simulated" in read(REAL + trace({"system_info": {"tracing_service_version": "v46.0 simulated"}})).writer


def test_spans_and_their_arguments(read):
    spans = read(
        trace(
            event(BEGIN, 10, name="call", debug_annotations=[{"name": "size", "uint_value": 8}]),
            event(INSTANT, 15),
            event(END, 30, debug_annotations=[{"name": "result", "string_value": "ok"}]),
            event(BEGIN, 40, name="open"),
        )
    ).spans
    assert [spans.strings[name] for name in spans.name] == ["call", "", "open"]
    assert (spans.duration[:2].tolist(), spans.depth.tolist()) == ([20, 0], [0, 1, 0])
    assert spans.unclosed.tolist() == [False, False, True]
    assert spans[::-1].arguments() == [{}, {}, {"size": 8, "result": "ok"}]


def test_series_keep_empty_tracks_and_all_ones(read):
    tracks = (packet(track_descriptor={"uuid": n, "name": f"GPU [{n}] Power (S)", "counter": {}}) for n in (1, 2))
    used, empty = read(trace(*tracks, event(COUNTER, 9, counter_value=-1), event(COUNTER, 5, counter_value=3))).series
    assert (used.metric, used.gpu, used.times.tolist(), used.values.tolist()) == ("gpu.power", 1, [5, 9], [3, -1])
    assert (empty.gpu, len(empty.times)) == (2, 0)


def test_text_that_is_not_utf8(read):
    recording = read(trace(event(INSTANT, 1, name="abc")).replace(b"abc", b"a\xffc"))
    assert recording.spans.count_by("name") == {"a\ufffdc": 1}
    assert recording.sql.query("SELECT name, hex(name) FROM slice").rows == [("a\ufffdc", "61FF63")]


def test_columns_outlive_their_recording(read):
    starts = read(trace(*(event(INSTANT, time) for time in range(50_000)))).spans.start
    gc.collect()
    assert starts.tolist() == list(range(50_000))


def test_many_rows_from_writers_that_take_turns(read):
    count = 70_000
    notes = [{"name": "n", "int_value": 2}]
    events = (event(INSTANT, time, debug_annotations=notes) for turn in range(7) for time in range(turn, count, 7))
    statement = "SELECT COUNT(*), SUM(int_value), SUM(ts = id) FROM slice JOIN args USING (arg_set_id)"
    assert read(trace(*events)).sql.query(statement).rows == [(count, 2 * count, count)]


def test_only_the_tables_that_a_statement_names_are_filled(read):
    with read(REAL).sql.connect("SELECT * FROM Slice") as connection:
        counts = connection.execute("SELECT (SELECT COUNT(*) FROM slice), (SELECT COUNT(*) FROM counter)").fetchone()
    assert counts == (181, 0)
    connection.close()


def test_progress_rises_to_the_size_of_the_file(tmp_path):
    (tmp_path / "joined.proto").write_bytes(REAL * 4)
    calls = []
    read_trace(tmp_path / "joined.proto", lambda *call: calls.append(call))
    assert len(calls) > 1
    assert calls == sorted(calls)
    assert calls[-1] == (4 * len(REAL), 4 * len(REAL))


def test_reading_does_not_pay_for_importing_protobuf():
    code = (
        "import sys, pathlib; from harness.profiler.formats.perfetto.reader import read_trace;"
        "read_trace(pathlib.Path(sys.argv[1])); sys.exit('google.protobuf' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, TRACES / "gpu-connect-legacy/perfetto-trace.proto"], check=True)


@pytest.mark.parametrize(
    ("name", "parent"), [({"name": "ancestor_id"}, 7), ({"name_iid": 1}, 7), ({"name": "corr_id"}, -1)]
)
def test_a_parent_is_read_whether_or_not_its_key_is_interned(read, name, parent):
    keys = [{"iid": 1, "name": "ancestor_id"}] if "name_iid" in name else []
    first = packet(sequence_flags=CLEARED, interned_data={"debug_annotation_names": keys})
    begin = event(BEGIN, 10, name="call", debug_annotations=[{**name, "uint_value": 7}])
    assert read(trace(first, begin, event(END, 20))).spans.column("parent").tolist() == [parent]
