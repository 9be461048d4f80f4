"""The verdicts that the READMEs of the reference data state."""

import json

import pytest
from support import DATA, edit_database, findings, needs_shared, said, writable_copy

from harness import UsageError, open_run, validate

pytestmark = needs_shared

CASES = json.loads((DATA / "faults/cases.json").read_text()) if DATA.is_dir() else []
LOSSES = ("tiny-buffer-discard", "tiny-buffer-ring", "tiny-buffer-stale-stats", "writer-drop")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_fault_cases(case):
    result = validate("gpu-connect", DATA / "faults" / case["name"])
    assert result.verdict == case["verdict"], said(result)
    if case["reasons"]:
        assert {reason for _, reason in findings(result, "fail")} & set(case["reasons"])
    if case["gpu"] is not None:
        assert f"GPU {case['gpu']}" in said(result)


@pytest.mark.parametrize("part", ["", "perfetto-trace.proto", "rocpd.db"])
@pytest.mark.parametrize(
    ("name", "reason", "gpus"),
    [
        ("gpu-connect-legacy", None, set()),
        ("gpu-connect-cached", None, set()),
        ("gpu-connect-idle", "flat", {0, 1, 2, 3}),
        ("gpu-connect-one-gpu-silent", "flat", {2}),
        ("gpu-connect-unsupported", "missing", {0, 1, 2, 3}),
        ("gpu-connect-unsupported-cached", "missing", {0, 1, 2, 3}),
        ("clean-legacy", "missing", set()),
    ],
)
def test_gpu_connect_on_recordings(name, reason, gpus, part):
    result = validate("gpu-connect", DATA / "recorded" / name / part, strict=reason is None)
    failures = [check for check in result.checks if check.status == "fail"]
    assert {check.reason for check in failures} == ({reason} if reason else set())
    assert {check.gpu for check in failures} - {None} == gpus


def test_integrity_fails_the_four_lossy_traces_and_no_other_file():
    files = [*DATA.glob("recorded/**/*.proto"), *DATA.glob("recorded/**/*.db")]
    failing = {file for file in files if validate("integrity", file).verdict != "pass"}
    assert len(files) == 39
    assert failing == {DATA / "recorded" / name / "perfetto-trace.proto" for name in LOSSES}


def test_integrity_on_recorded_folders():
    folders = [folder for folder in (DATA / "recorded").iterdir() if folder.is_dir()]
    failing = {folder.name for folder in folders if validate("integrity", folder).verdict != "pass"}
    assert failing == {*LOSSES, "sigterm", "sigkill"}


@pytest.mark.parametrize(
    ("pattern", "warnings"),
    [
        ("w7800-transpose/*.proto", {"sentinel"}),
        ("w7800-transpose/*.db", {"sentinel", "known-defect"}),
        ("mi308x-transpose/*.db", {"known-defect"}),
        ("w7800-api-only/*.db", set()),
        ("no-slices/*.proto", {"missing"}),
        ("mi250x-pmc/*.proto", set()),
        ("omnitrace-loads/*.proto", {"known-defect"}),
        ("omnitrace-rejected/*.proto", {"known-defect"}),
        ("rocprofv3-gfx1035/*.pftrace", set()),
    ],
)
def test_files_of_real_gpus(pattern, warnings):
    [file] = (DATA / "real").glob(pattern)
    result = validate("integrity", file)
    assert result.verdict == "pass"
    assert {reason for _, reason in findings(result, "warn")} == warnings
    assert validate("gpu-connect", file).verdict == "fail"


@pytest.mark.parametrize("path", ["real/rocprof-v1", "real/rocprof-v1/result.db"])
def test_a_database_of_the_first_rocprof_is_refused(path):
    with pytest.raises(UsageError, match=r"rocprof v1.*not rocpd"):
        validate("integrity", DATA / path)


@pytest.mark.parametrize(
    ("folder", "kernels", "copies", "regions", "samples"),
    [
        ("w7800-transpose", 1004, 48, 2130, 1296),
        ("mi308x-transpose", 1004, 48, 2130, 2684),
        ("w7800-api-only", 0, 0, 4132, 0),
    ],
)
def test_real_databases_are_read_whole(folder, kernels, copies, regions, samples):
    [recording] = open_run(next((DATA / "real" / folder).glob("*.db"))).recordings()
    assert (len(recording.kernels), len(recording.copies)) == (kernels, copies)
    assert len(recording.spans) == kernels + copies + regions
    assert sum(len(series.values) for series in recording.series) == samples


def test_the_w7800_pair_agrees():
    passes = said(validate("integrity", DATA / "real/w7800-transpose"), "pass")
    assert "the same 1,004 kernels" in passes
    result = validate("integrity", DATA / "real/w7800-transpose")
    assert {check.defect for check in result.checks if check.id == "copies-agree"} == {"copy-agents-equal"}


@pytest.mark.parametrize(
    ("script", "check", "reason"),
    [
        ("DELETE FROM {kernel_dispatch} WHERE id = 500", "kernels-agree", "mismatch"),
        ("UPDATE {kernel_dispatch} SET `end` = `end` + 5000 WHERE id = 500", "kernels-agree", "mismatch"),
        ("UPDATE {kernel_dispatch} SET agent_id = 1 WHERE id > 500", "kernels-agree", "mismatch"),
        ("UPDATE {kernel_dispatch} SET grid_size_x = 1", "kernels-agree", "mismatch"),
        ("DELETE FROM {memory_copy} WHERE id = 7", "copies-agree", "mismatch"),
        (
            "UPDATE {kernel_dispatch} SET start = start + 6e10, `end` = `end` + 6e10 WHERE id = 9",
            "times-in-run",
            "out-of-range",
        ),
        ("UPDATE {region} SET start = 0 WHERE id = 9", "times-in-run", "out-of-range"),
        ("DELETE FROM {info_kernel_symbol}", "no-orphans", "orphan"),
        (
            "CREATE TEMP TABLE t AS SELECT * FROM {kernel_dispatch} WHERE id = 9; UPDATE t SET id = 9999;"
            "INSERT INTO {kernel_dispatch} SELECT * FROM t",
            "no-duplicates",
            "duplicate",
        ),
    ],
)
def test_faults_in_the_w7800_database(tmp_path, script, check, reason):
    folder = writable_copy(DATA / "real/w7800-transpose", tmp_path / "run")
    edit_database(folder / "rocpd-3638851.db", script)
    assert (check, reason) in findings(validate("integrity", folder), "fail")


def test_merged_trace_is_not_counted_twice(tmp_path):
    rules = tmp_path / "rules.json"
    check = {"id": "user", "span": {"category": "user"}}

    def verdict(**more):
        rules.write_text(json.dumps({"checks": [{**check, **more}]}))
        return validate(rules, DATA / "recorded/two-processes").verdict

    assert verdict(count=160, processes="total") == "pass"
    assert verdict(count=320, processes="total") == "fail"
    assert verdict(count=100, processes="any") == "pass"
    assert verdict(count=99, processes="any") == "fail"
    assert verdict(count=100) == "fail"
    assert verdict(count={"min": 60}) == "pass"


@pytest.mark.parametrize(
    ("log", "status"),
    [("run-succeeds-with-backtrace", "warn"), ("instrument-bad-config", "fail"), ("instrument-rewrite", "pass")],
)
def test_real_logs(tmp_path, log, status):
    folder = writable_copy(DATA / "real/mi250x-pmc", tmp_path / "run")
    (folder / "console.log").write_bytes((DATA / f"real/logs/{log}.log").read_bytes())
    assert {check.status for check in validate("integrity", folder).checks if check.id == "log"} == {status}


def test_merged_trace_shows_that_a_process_is_gone(tmp_path):
    folder = writable_copy(DATA / "recorded/two-processes", tmp_path / "run")
    assert validate("integrity", folder, strict=True).verdict == "pass"
    (folder / "perfetto-trace-7.proto").unlink()
    (folder / "rocpd-7.db").unlink()
    result = validate("integrity", folder)
    assert findings(result, "warn") == {("every-process", "mismatch")}
    assert "only metadata-7.json" in said(result)


def test_merged_trace_alone_is_not_held_to_one_ranks_database(tmp_path):
    folder = writable_copy(DATA / "recorded/two-processes", tmp_path / "run")
    for trace in folder.glob("perfetto-trace-*"):
        trace.unlink()
    assert validate("integrity", folder).verdict == "pass"


@pytest.mark.parametrize("name", ["clean-legacy", "clean-cached"])
def test_a_region_that_the_database_lacks_is_not_taken_for_recursion(tmp_path, name):
    folder = writable_copy(DATA / "recorded" / name, tmp_path / "run")
    edit_database(folder / "rocpd.db", "DELETE FROM {region} WHERE id = 100")
    assert findings(validate("integrity", folder), "fail") == {("regions-agree", "mismatch")}
