"""The reader against the trace processor: its stored answers, and its live ones for random traces."""

import json

import pytest
from click.testing import CliRunner
from random_traces import RandomTrace
from support import DATA, needs_shared, uses_the_oracle
from trace_bytes import BEGIN, END, INSTANT, event, packet, trace

from harness.cli.query import command as query

pytestmark = needs_shared

EXPECTED = sorted([*DATA.glob("conformance/*.expected.json"), *DATA.glob("real/*/*.expected.json")])
BEYOND_CONFORMANCE = [
    "SELECT name, COUNT(*) FROM track GROUP BY 1 ORDER BY 1",
    "SELECT (SELECT COUNT(*) FROM thread_track), (SELECT COUNT(*) FROM process_track)",
    "SELECT COUNT(DISTINCT track_id) FROM slice",
    "SELECT id, ts, parent_id FROM slice ORDER BY id",
    "SELECT value_type, COUNT(*) FROM slice JOIN args USING (arg_set_id) WHERE key GLOB 'debug*' GROUP BY 1 ORDER BY 1",
]


def queries_in(path):
    return json.loads(path.read_text(encoding="utf-8"))["queries"]


@pytest.fixture
def agrees_with_oracle(oracle, read):
    def check(data, queries_of="conformance/flows.expected.json"):
        recording = read(data)
        statements = [entry["sql"] for entry in queries_in(DATA / queries_of)] + BEYOND_CONFORMANCE
        for statement, rows in zip(statements, oracle(recording.path, *statements), strict=True):
            assert list(map(list, recording.sql.query(statement).rows)) == rows, statement

    return check


def test_the_reference_files_are_all_found():
    assert len(EXPECTED) >= 64


@pytest.mark.parametrize("expected", EXPECTED, ids=lambda path: path.name)
def test_query_gives_the_expected_rows(expected):
    [file] = expected.parent.glob(expected.name.split(".")[0] + ".p*")
    for entry in queries_in(expected):
        done = CliRunner().invoke(query, [str(file), entry["sql"], "--json"])
        assert done.exit_code == 0, done.output
        assert json.loads(done.stdout)["rows"] == entry["rows"], entry["sql"]


@uses_the_oracle
@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 30))])
def test_random_traces(seed, agrees_with_oracle):
    agrees_with_oracle(RandomTrace(seed).file(1500))


@pytest.mark.slow
@uses_the_oracle
@pytest.mark.parametrize(
    "folders",
    [
        ("recorded/gpu-connect-legacy", "recorded/clean-cached", "recorded/gpu-connect-idle"),
        ("real/w7800-transpose", "real/rocprofv3-gfx1035", "real/mi250x-pmc"),
        ("recorded/writer-drop", "recorded/tiny-buffer-ring", "recorded/tiny-buffer-discard", "recorded/sampling"),
    ],
    ids=lambda folders: folders[0],
)
def test_real_traces_joined(folders, agrees_with_oracle):
    files = [next((DATA / folder).glob("*.p[rf]*")) for folder in folders]
    summary = "real/no-slices/perfetto-trace-3457722.expected.json"
    agrees_with_oracle(b"".join(file.read_bytes() for file in files), summary)


@pytest.mark.slow
@uses_the_oracle
def test_nesting_past_the_deepest_level(agrees_with_oracle):
    notes = {"debug_annotations": [{"name": "n", "int_value": 1}], "flow_ids": [1]}
    begins = [event(BEGIN, time, name=f"level {time}", **notes) for time in range(520)]
    ends = [event(END, 1000 + time) for time in range(520)]
    agrees_with_oracle(trace(*begins, event(INSTANT, 600, name="instant"), *ends))


@pytest.mark.slow
@uses_the_oracle
def test_a_clock_that_goes_back_can_no_longer_be_converted(agrees_with_oracle):
    def snapshot(boot, wall):
        return packet(
            clock_snapshot={"clocks": [{"clock_id": 6, "timestamp": boot}, {"clock_id": 1, "timestamp": wall}]}
        )

    before, after = (event(INSTANT, 600, name=name) | {"timestamp_clock_id": 1} for name in ("before", "after"))
    agrees_with_oracle(trace(snapshot(100, 500), before, snapshot(200, 400), after))
