"""`query` and `inspect`."""

import json
import re

import pytest
from click.testing import CliRunner
from compat.samples import Slice, write_trace
from support import DATA, TRACES, as_rank, needs_shared, recorded_copy, run
from trace_bytes import BEGIN, COUNTER, INSTANT, REAL, event, packet, trace

from harness.cli.main import main

RUN = TRACES / "gpu-connect-legacy"
TRACE, DATABASE = RUN / "perfetto-trace.proto", RUN / "rocpd.db"
ESCAPE = "\x1b[2J\n"


def call(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, env={"COLUMNS": "120"})


@pytest.fixture
def file_of(tmp_path):
    def write(data):
        (tmp_path / "trace.proto").write_bytes(data)
        return tmp_path / "trace.proto"

    return write


def test_query_in_each_form():
    sql = "SELECT category, COUNT(*) AS n, NULL AS blank FROM slice GROUP BY 1"
    assert run("rocprof-harness", "query", TRACE, sql).stdout.splitlines() == [
        "category        n  blank",
        "host            1   NULL",
        "rocm_hip_api  180   NULL",
    ]
    assert call("query", TRACE, sql, "--csv").stdout == "category,n,blank\nhost,1,\nrocm_hip_api,180,\n"
    assert json.loads(call("query", TRACE, sql, "--json").stdout) == {
        "columns": ["category", "n", "blank"],
        "rows": [["host", 1, None], ["rocm_hip_api", 180, None]],
    }


def test_query_reads_a_database_as_it_is():
    assert json.loads(call("query", DATABASE, "SELECT COUNT(*) FROM regions", "--json").stdout)["rows"] == [[181]]


@pytest.mark.parametrize(
    ("arguments", "printed"),
    [
        (["SELECT COUNT(*) n FROM slice"], "n\n181\n"),
        (["SELECT COUNT(*) n FROM rocpd_info_agent WHERE type = 'GPU'"], "n\n4\n"),
        (["SELECT COUNT(*) n FROM sqlite_master WHERE name = 'regions'"], "n\n0\n"),
        (["SELECT COUNT(*) n FROM sqlite_master WHERE name = 'regions'", "--format=rocpd"], "n\n1\n"),
    ],
)
def test_query_asks_the_format_that_has_the_tables(arguments, printed):
    assert call("query", RUN, *arguments, "--csv").stdout == printed


def test_query_names_the_file_where_several_answer(tmp_path):
    for rank in (0, 1):
        as_rank(RUN, tmp_path, rank)
    sql = "SELECT COUNT(*) n FROM regions"
    assert call("query", tmp_path, sql, "--csv").stdout == "file,n\nrocpd-0.db,181\nrocpd-1.db,181\n"
    (tmp_path / "rocpd-1.db").write_bytes(b"")
    done = call("query", tmp_path, sql)
    assert (done.exit_code, done.stdout) == (1, "") and "rocpd-1.db" in done.stderr


def test_a_folder_that_cannot_answer(tmp_path):
    assert call("query", tmp_path, "SELECT 1").exit_code == 1
    assert call("query", RUN, "SELECT * FROM slice", "--format=rocpd").exit_code == 2
    done = call("query", RUN, "SELECT * FROM slicez")
    assert done.exit_code == 2 and done.stderr.count("no such table: slicez") == 2
    ((folder := recorded_copy(tmp_path)) / "rocpd.db").unlink()
    assert "holds no rocpd database" in call("query", folder, "SELECT 1", "--format=rocpd").stderr
    assert "holds no Perfetto trace" in call("query", DATABASE, "SELECT 1", "--format=perfetto").stderr


def test_json_holds_no_word_that_json_lacks():
    printed = call("query", TRACE, "SELECT 1e999, -1e999, x'00ff', 0.1", "--json").stdout
    assert json.loads(printed, parse_constant=pytest.fail)["rows"] == [[float("inf"), float("-inf"), "00ff", 0.1]]


@pytest.mark.parametrize("file", [TRACE, DATABASE], ids=["trace", "database"])
@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["SELECT * FROM slicez"], "no such table: slicez\nTo list the tables"),
        (["SELEC 1"], "syntax error"),
        (["DROP TABLE slice"], "may only read"),
        (["SELECT 1; SELECT 2"], "one statement"),
        ([" "], "no statement"),
        (["SELECT 1", "--csv", "--json"], "not both"),
    ],
)
def test_a_wrong_query(file, arguments, words):
    done = call("query", file, *arguments)
    assert (done.exit_code, done.stdout) == (2, "")
    assert words in done.stderr


def test_query_on_a_cut_trace_warns_and_answers(file_of):
    done = call("query", file_of(REAL[:-9]), "SELECT COUNT(*) FROM slice", "--json")
    assert (done.exit_code, json.loads(done.stdout)["rows"]) == (0, [[181]])
    assert "cut off" in done.stderr


@pytest.mark.parametrize("command", [["query", "SELECT 1"], ["inspect"]], ids=["query", "inspect"])
def test_files_with_nothing_to_read(command, file_of, tmp_path):
    def on(path):
        done = call(command[0], path, *command[1:])
        return done.exit_code, done.output

    assert on(tmp_path / "absent")[0] == 2
    assert on(RUN / "console.log")[0] == 2
    code, output = on(file_of(b""))
    assert code == 1
    assert "the file is empty" in output


@pytest.mark.parametrize("command", [["query", "SELECT name FROM slice"], ["inspect"], ["inspect", "--all"]])
def test_names_cannot_drive_the_terminal(command, file_of):
    counter = packet(track_descriptor={"uuid": 2, "name": ESCAPE, "counter": {"unit_name": ESCAPE}})
    process = packet(track_descriptor={"uuid": 3, "process": {"pid": 1, "process_name": ESCAPE}})
    events = event(INSTANT, 1, name=ESCAPE, categories=[ESCAPE]), event(COUNTER, 1, track_uuid=2, counter_value=1)
    printed = run("rocprof-harness", command[0], file_of(trace(counter, process, *events)), *command[1:]).stdout
    assert "\x1b" not in printed
    assert r"\x1b[2J\n" in printed


def test_inspect_a_run():
    printed = call("inspect", RUN).stdout
    for line in (
        r"perfetto-trace\.proto .* rocprof-sys legacy",
        r"GPUs +0-3 .*gfx942",
        r"rocm_hip_api +180 +180 +hip",
        rf"xgmi\.read +0-3 +0-7 +{4 * 8 * 46:,} +{4 * 8 * 46:,} +49\.\d Hz +0 to [\d,]+ KB",
        r"pcie\.speed .* 32 GT/s",
        r"Arguments\nrocm_hip_api .*sizeBytes",
        r"Health +no truncation",
    ):
        assert re.search(line, printed), line
    assert "GPU [2] XGMI Read Data [03] (S)" in call("inspect", RUN, "--all").stdout


def test_inspect_shows_what_took_most_time(tmp_path):
    slices = [
        Slice("void ns::quick<1>()", 0, 1000, "rocm_kernel_dispatch"),
        Slice("void ns::quick<2>()", 1000, 4000, "rocm_kernel_dispatch"),
        Slice("slow(int)", 4000, 9000, "rocm_kernel_dispatch"),
        Slice("MEMORY_COPY_HOST_TO_DEVICE", 9000, 9100, "rocm_memory_copy", {"bytes": 2000}),
        Slice("MEMORY_COPY_HOST_TO_DEVICE", 9100, 9400, "rocm_memory_copy", {"bytes": 3000}),
        Slice("open()", 9400, None, "rocm_kernel_dispatch"),
    ]
    printed = " ".join(call("inspect", write_trace(tmp_path / "trace.proto", slices)).stdout.split())
    assert "Mean slow 1 5 µs 5 µs quick 2 4 µs 2 µs Copy" in printed
    assert "host-to-device 2 400 ns 200 ns 5.0 kB" in printed


def test_inspect_shows_what_is_wrong_and_what_was_not_read(file_of):
    printed = call("inspect", file_of(trace(event(BEGIN, 1), packet(ftrace_events={})) + b"\n\x05")).stdout
    for words in ("truncated: the trace is cut off", "1 of 1 spans never end", "not read: 1 ftrace_events"):
        assert words in printed


def test_inspect_keeps_to_one_screen_unless_asked(file_of):
    tracks = [packet(track_descriptor={"uuid": n, "name": f"counter {n}", "counter": {}}) for n in range(2, 200)]
    events = [event(INSTANT, n, name=f"name {n}", categories=[f"category {n % 50}"]) for n in range(2000)]
    file = file_of(trace(*tracks, *events))
    lines = call("inspect", file).stdout.splitlines()
    assert len(lines) <= 50
    assert max(len(line) for line in lines[1:]) <= 120
    assert "name 1999" in call("inspect", file, "--all").stdout


def test_inspect_a_folder_with_no_output(tmp_path):
    done = call("inspect", tmp_path)
    assert done.exit_code == 1
    assert "holds no Perfetto trace" in done.output


@needs_shared
@pytest.mark.parametrize(
    ("folder", "line"),
    [
        ("real/w7800-transpose", r"gpu\.power +0 +324 +324 .* not supported"),
        ("real/w7800-transpose", r"transpose_a +1,000 +4\.486 s +4\.486 ms"),
        ("real/mi250x-pmc", r"CPU Frequency \[0-127\]"),
        ("real/omnitrace-rejected", r"warning: .*stray zero byte, at byte 57,531"),
        ("recorded/two-processes", r"user +160 +160"),
        ("recorded/writer-drop", r"data-loss: the trace shows that packets were dropped in 27 places"),
    ],
)
def test_inspect_real_runs(folder, line):
    assert re.search(line, call("inspect", DATA / folder).stdout)
