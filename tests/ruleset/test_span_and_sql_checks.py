"""Our own format's checks on spans, tracks and SQL. Each passes once and fails once."""

import json

import pytest
from compat.samples import Slice, write_database, write_trace

import harness

SLICES = [
    Slice("main", 0, 1000),
    Slice("hipMalloc", 10, 40, "rocm_hip_api", {"size": "4096", "ptr": "0xffffffffffffff01"}),
    Slice("hipMemcpy", 50, 60, "rocm_hip_api", {"size": 64, "kind": "H2D"}),
    Slice("hipMemcpy", 70, 90, "rocm_hip_api", {"size": 128, "kind": "H2D"}),
    Slice("scale<4>", 55, 58, "rocm_kernel_dispatch", track=2),
]
COPIES = {"name": "hipMemcpy"}
COUNT_SLICES = {"sql": "SELECT COUNT(*) FROM slice", "format": "perfetto"}
COUNT_REGIONS = {"sql": "SELECT COUNT(*) FROM regions", "format": "rocpd"}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    return {
        "perfetto": write_trace(folder / "perfetto-trace.proto", SLICES, {"queue": [2, 0]}),
        "rocpd": write_database(folder / "rocpd.db", polls=0),
    }


@pytest.fixture
def reasons(tmp_path):
    def reasons(check, paths):
        (rules := tmp_path / "rules.json").write_text(json.dumps({"checks": [{"id": "it", **check}]}))
        own = [found for found in harness.validate(rules, paths).checks if found.id == "it"]
        assert own
        return [found.reason for found in own if found.status == "fail"]

    return reasons


@pytest.mark.parametrize(
    ("check", "reason"),
    [
        ({"span": COPIES, "count": 2}, None),
        ({"span": COPIES, "count": {"min": 3}}, "out-of-range"),
        ({"span": COPIES, "count": 0}, "out-of-range"),
        ({"span": {"name": "hipMem"}}, "missing"),
        ({"span": {"contains": "hipM"}, "count": 3}, None),
        ({"span": {"pattern": r"^scale<\d>$", "kind": "kernel"}, "count": 1}, None),
        ({"span": {"pattern": "^scale", "kind": "hip"}}, "missing"),
        ({"span": {"category": ["host", "rocm_kernel_dispatch"]}, "count": 2}, None),
        ({"span": {"depth": 1}, "count": 3}, None),
        ({"span": {"depth": 2}}, "missing"),
        ({"span": {"argument": "kind"}, "count": 2}, None),
        ({"span": COPIES, "duration_ns": {"min": 10, "max": 20}}, None),
        ({"span": COPIES, "duration_ns": {"max": 19}}, "out-of-range"),
        ({"span": COPIES, "arguments": {"kind": "H2D", "size": {"min": 64}}}, None),
        ({"span": COPIES, "arguments": {"size": 64}}, "out-of-range"),
        ({"span": COPIES, "arguments": {"kind": {"min": 0}}}, "out-of-range"),
        ({"span": COPIES, "arguments": {"absent": 1}}, "missing"),
        ({"span": {"name": "hipMalloc"}, "arguments": {"size": 4096, "ptr": 2**64 - 255}}, None),
        ({"span": {"name": "hipMalloc"}, "arguments": {"ptr": 2**64 - 254}}, "out-of-range"),
        ({"span": {}, "order": ["hipMalloc", "hipMemcpy", "scale<4>"]}, None),
        ({"span": {}, "order": ["hipMemcpy", "hipMalloc"]}, "mismatch"),
        ({"span": {"category": "absent"}, "count": {"max": 5}, "order": ["a", "b"]}, "missing"),
        ({"span": {"kind": "hip"}, "outline": [{"contains": "Malloc", "count": 1, "depth": 1}]}, None),
        ({"span": {"kind": "hip"}, "outline": [{"name": "hipMemcpy", "count": 2, "depth": 1}]}, "mismatch"),
        ({"track": "queue", "expect": "paired"}, None),
        ({"track": "stack", "expect": "present"}, "missing"),
        ({**COUNT_SLICES, "expected_result": 5}, None),
        ({**COUNT_SLICES, "expected_result": 5, "comparison": "less_than"}, "out-of-range"),
        ({**COUNT_SLICES, "sql": "SELECT nothing FROM slice", "expected_result": 5}, "query-error"),
        ({**COUNT_REGIONS, "expected_result": 120}, None),
        ({**COUNT_REGIONS, "expected_result": 119}, "out-of-range"),
        ({"span": {"kind": "hip"}, "format": "rocpd", "count": 120, "arguments": {"sizeBytes": 4096}}, None),
        ({"span": {"kind": "hip"}, "format": "rocpd", "duration_ns": 999}, "out-of-range"),
    ],
    ids=str,
)
def test_checks(reasons, files, check, reason):
    assert reasons(check, files[check.get("format", "perfetto")]) == ([reason] if reason else [])


@pytest.mark.parametrize(
    ("processes", "count", "passes"),
    [("each", 5, False), ("any", 5, True), ("any", 4, False), ("total", 7, True), ("total", 5, False)],
)
def test_several_processes(reasons, tmp_path, processes, count, passes):
    ranks = [write_trace(tmp_path / f"perfetto-trace-{rank}.proto", SLICES[:n]) for rank, n in enumerate((5, 2))]
    for check in ({"span": {}, "count": count}, {**COUNT_SLICES, "expected_result": count}):
        assert (not reasons({**check, "processes": processes}, ranks)) == passes


def test_sql_that_writes_is_a_rule_error_with_its_place(reasons, files):
    with pytest.raises(harness.UsageError, match=r"rules\.json: line 1, column 13: SQL may only read"):
        reasons({**COUNT_SLICES, "sql": "DELETE FROM slice", "expected_result": 0}, files["perfetto"])
