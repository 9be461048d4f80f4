"""What a run holds is looked at, and what is not looked at does not pass."""

import json
import shutil

import pytest
from msgspec.structs import replace
from support import TRACES, as_rank, edit_database, findings, rule_file, run, said, validate_json
from witnesses import CALLS, RECORD, furnish

from harness import UsageError, validate
from harness.run.record import Ending

LEGACY = TRACES / "gpu-connect-legacy"
ANY_CALL = {"span": {"kind": "hip"}}


def test_a_check_that_looked_at_nothing_is_not_applied(folder):
    traced = replace(RECORD, environment={"ROCPROFSYS_ROCM_DOMAINS": "hip_api,kernel_dispatch,memory_copy"})
    [facts] = validate("integrity", furnish(folder, traced)).runs
    assert {"kernels-agree", "copies-agree", "kernels-match-ledger", "work-in-order"} <= set(facts.unapplied)
    assert "regions-agree" not in facts.unapplied


def test_rules_that_all_look_at_nothing_fail(tmp_path):
    assert findings(validate(rule_file(tmp_path, {"agree": "kernels"}), LEGACY), "fail") == {
        ("something-checked", "missing")
    }


@pytest.mark.parametrize(("count", "if_absent"), [({"max": 5}, "fail"), (0, "pass"), ({"min": 0, "max": 5}, "pass")])
def test_a_misspelt_name_does_not_pass_an_upper_bound(tmp_path, count, if_absent):
    for name, verdict in (("hipMemcpyAsnc", "fail"), ("hipGraphLaunch", if_absent)):
        rules = rule_file(tmp_path, {"span": {"kind": "hip", "name": name}, "count": count})
        assert validate(rules, LEGACY).verdict == verdict


@pytest.mark.parametrize(("kind", "suggested"), [("hip", True), ("kernel", False)])
def test_the_name_that_is_suggested_is_of_the_same_kind(tmp_path, kind, suggested):
    result = validate(rule_file(tmp_path, {"span": {"kind": kind, "name": "hipMemcpyAsnc"}}), LEGACY)
    assert {"hipMemcpyAsync" in (check.hint or "") for check in result.checks} == {suggested}


@pytest.mark.parametrize(
    ("name", "value"), [("busy_gfx", 250), ("temp", -300), ("power", 1e6), ("pcie_link_width", 255), ("temp", "NULL")]
)
def test_impossible_readings_fail_integrity(folder, name, value):
    one = f"SELECT max(e.id) FROM rocpd_pmc_event e JOIN rocpd_info_pmc p ON p.id = pmc_id WHERE name = 'device_{name}'"
    database = edit_database(folder / "rocpd.db", f"UPDATE {{pmc_event}} SET value = {value} WHERE id = ({one})")
    assert findings(validate("integrity", database), "fail") == {("readings-possible", "out-of-range")}


@pytest.mark.parametrize("record", [None, RECORD])
@pytest.mark.parametrize(("pattern", "verdict"), [("60 rounds", "pass"), ("61 rounds", "fail")])
def test_must_print_holds_where_no_workload_is_named(folder, tmp_path, record, pattern, verdict):
    rules = rule_file(tmp_path, ANY_CALL, run={"must_print": [pattern]})
    assert validate(rules, furnish(folder, record)).verdict == verdict
    (folder / "console.log").unlink()
    assert "no console.log" in said(validate(rules, folder))


@pytest.mark.parametrize("file", ["rocpd.db", "perfetto-trace.proto"])
def test_naming_a_file_hides_neither_the_crash_nor_the_ledger(folder, file):
    furnish(folder, replace(RECORD, ending=Ending("signalled", 11)), calls=CALLS | {"hipFree": 1})
    assert findings(validate("integrity", folder / file), "fail") == {
        ("launch", "crashed"),
        ("calls-match-ledger", "mismatch"),
    }


@pytest.fixture
def two_ranks(tmp_path):
    (folder := tmp_path / "ranks").mkdir()
    for rank in (0, 1):
        as_rank(LEGACY, folder, rank)
    assert validate("integrity", folder, strict=True)
    return folder


def test_ledgers_that_match_no_recording_fail(two_ranks):
    furnish(two_ranks, None, pid=77)
    assert "Expected a recording of process 77" in said(validate("integrity", two_ranks))


@pytest.mark.parametrize("check", [ANY_CALL, {"sql": "SELECT 1", "format": "rocpd", "expected_result": 1}])
def test_two_ranks_with_the_same_files_fail(two_ranks, tmp_path, check):
    for name in ("perfetto-trace-{}.proto", "rocpd-{}.db"):
        shutil.copy(two_ranks / name.format(0), two_ranks / name.format(1))
    assert findings(validate(rule_file(tmp_path, check), two_ranks), "fail") == {("every-process", "duplicate")}


def test_a_number_in_the_prefix_is_no_rank(tmp_path):
    for rank in (0, 1, 3):
        as_rank(LEGACY, tmp_path, rank, prefix="mi300x-")
    assert "none from rank 2" in said(validate("integrity", tmp_path))


def test_a_damaged_database_fails_rules_that_only_ask_sql(folder, tmp_path):
    database = folder / "rocpd.db"
    page = "SELECT rootpage FROM sqlite_master WHERE type = 'table' AND name GLOB 'rocpd_pmc_event*'"
    [[number]] = json.loads(run("rocprof-harness", "query", "--json", database, page).stdout)["rows"]
    with database.open("r+b") as file:
        file.seek((number - 1) * 4096)
        file.write(b"\xa5" * 4096)
    rules = rule_file(tmp_path, required_tables=[{"name": "rocpd_region"}])
    assert findings(validate(rules, database), "fail") == {("sound", "corrupt")}
    assert run("validate-rocpd", "-db", database, "-r", rules).returncode == 65


def test_one_rule_sets_skip_does_not_skip_another(tmp_path, silent):
    skipping = rule_file(tmp_path, ANY_CALL, run={"skip_on": ["60 rounds"]})
    result = validate([skipping, "gpu-connect"], silent)
    assert result.verdict == "fail"
    assert {check.status for check in result.checks if check.rules == "rules"} == {"skip"}


def test_a_site_profile_cannot_pass_a_folder_with_no_record(tmp_path):
    (site := tmp_path / "site.json").write_text('{"gpus": 4}')
    code, result = validate_json("--rules=gpu-connect", "--site", site, LEGACY)
    assert (code, [check["id"] for check in result["checks"] if check["status"] == "fail"]) == (1, ["site"])


@pytest.mark.parametrize(("check", "reported"), [("xgmi-raed-grows", True), ("sdma-shows", False), ("launch", False)])
def test_a_known_failure_that_names_no_check_is_reported(tmp_path, check, reported):
    (site := tmp_path / "site.json").write_text(json.dumps({"known_failures": [{"check": check, "reason": "why"}]}))
    _, result = validate_json("--rules=gpu-connect", "--site", site, LEGACY)
    hints = [one["hint"] for one in result["checks"] if one["id"] == "site-known-failures"]
    assert hints == (['did you mean "xgmi-read-grows"?'] if reported else [])


@pytest.mark.parametrize(("value", "verdict"), [("y", "fail"), ("T", "fail"), ("2", "fail"), ("n", "pass")])
def test_a_database_that_was_asked_for_in_any_spelling_must_be_there(folder, value, verdict):
    (folder / "rocpd.db").unlink()
    replace(RECORD, environment={"ROCPROFSYS_USE_ROCPD": value}).save(folder)
    assert validate("integrity", folder).verdict == verdict


def test_nul_bytes_in_a_log_hide_nothing(folder):
    (folder / "console.log").write_bytes(bytes(4096) + b"### ERROR ### [rocprofiler-systems] signal=11\n")
    assert findings(validate("integrity", folder), "fail") == {("log", "crashed")}


@pytest.mark.parametrize(
    "line",
    [
        "Exit code: 1",
        "[myapp][error] retrying",
        "Signal 15 caught, shutting down cleanly",
        "Error reading configuration file app.ini; using defaults",
        "chown: Operation not permitted",
        "plugin.so: cannot open shared object file",
    ],
)
def test_a_programs_own_lines_are_not_the_profilers(folder, line):
    assert validate("integrity", furnish(folder, log=line), strict=True)


def test_each_launch_in_a_folder_goes_to_its_own_rule_set(tmp_path):
    for name in ("first", "second"):
        RECORD.save(shutil.copytree(LEGACY, tmp_path / name))
    result = validate("all", tmp_path)
    assert (result.verdict, {check.rules for check in result.checks}) == ("pass", {"gpu-connect"})
    assert not validate(["gpu-connect", "sdma"], tmp_path)


def test_a_file_of_counters_is_a_wrong_call_for_other_rules(tmp_path):
    (file := tmp_path / "1_counter_collection.csv").write_text("Dispatch_Id,Kernel_Name,Counter_Name,Counter_Value\n")
    with pytest.raises(UsageError, match="hardware counters"):
        validate("integrity", file)


@pytest.mark.parametrize(("low", "high", "verdict"), [(4, 4, "pass"), (1, 3, "fail"), (5, 9, "fail")])
def test_between_inclusive(tmp_path, low, high, verdict):
    query = {
        "query": "SELECT 4",
        "comparison": "between_inclusive",
        "expected_result": low,
        "expected_result_max": high,
    }
    rules = rule_file(tmp_path, required_tables=[{"name": "rocpd_region", "validation_queries": [query]}])
    assert validate(rules, LEGACY).verdict == verdict


def test_a_crash_is_found_from_a_subfolder_a_deep_file_and_a_link(folder, tmp_path):
    furnish(folder, replace(RECORD, ending=Ending("signalled", 11)), log="")
    (deep := folder / "a/b/c").mkdir(parents=True)
    for name in ("rocpd.db", "perfetto-trace.proto"):
        (folder / name).rename(deep / name)
    (link := tmp_path / "link.db").symlink_to(deep / "rocpd.db")
    for path in (folder / "a", deep / "rocpd.db", link):
        assert findings(validate("integrity", path), "fail") == {("launch", "crashed")}


def test_a_launch_of_a_workload_needs_its_log_and_its_own_ledger(folder):
    furnish(folder, replace(RECORD, workload="transferBench"), workload="sdma-test")
    assert findings(validate("gpu-connect", folder), "fail") >= {("log", "missing"), ("every-process", "mismatch")}


def test_ranks_that_are_far_apart_or_in_folders(tmp_path):
    for rank in (0, 9):
        as_rank(LEGACY, tmp_path, rank)
    assert "none from rank 1, 2" in said(validate("integrity", tmp_path))
    for rank in (0, 9):
        (own := tmp_path / f"rank{rank}").mkdir()
        for file in tmp_path.glob(f"*-{rank}.*"):
            file.rename(own / file.name.replace(f"-{rank}", ""))
    assert "none from rank 1, 2" in said(validate("integrity", tmp_path))


@pytest.mark.parametrize(
    ("line", "verdict"),
    [
        ("mpirun noticed that process rank 1 with PID 0 on node a exited on signal 11 (Segmentation fault).", "fail"),
        ("srun: error: gpu01: task 0: Segmentation fault", "fail"),
        ("Aborted (core dumped)", "fail"),
        ("run.sh: line 3: 4242 Bus error      ./app", "fail"),
        ("terminate called without an active exception", "fail"),
        ("HW Exception by GPU node-2 (Agent handle: 0x1) reason :GPU Hang", "fail"),
        ("Error in worker thread: 0.0001 (tolerance 0.01)", "pass"),
        ("Result: FAILED 0, PASSED 12", "pass"),
    ],
)
def test_a_crash_that_only_the_log_tells_of(folder, line, verdict):
    (folder / "console.log").write_text(line)
    assert validate("integrity", folder).verdict == verdict
