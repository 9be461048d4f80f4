"""Launches through the real profiler, replayed. traces/README.md says what each is."""

import pytest
from msgspec.structs import replace
from support import edit_database, findings, run, said, writable_copy

from harness import open_run, validate
from harness.run.record import Child, Ending


@pytest.fixture
def changed(launches, tmp_path):
    def change(name, **record):
        folder = writable_copy(launches / name, tmp_path / name)
        replace(open_run(folder).record, **record).save(folder)
        return folder

    return change


@pytest.mark.parametrize(
    ("name", "rules", "defects"),
    [
        ("kernels-counters", "counters/valu_heavy", set()),
        ("legacy-sampling", "integrity", set()),
        ("mpi-cached", "integrity", set()),
        ("mpi-legacy", "integrity", {"mpi-extra-end"}),
        ("child-process-pid", "integrity", {"threads-on-one-track"}),
        ("sampling", "integrity", set()),
        ("python-source", "integrity", {"recursion-stored-once"}),
        ("python-builtin", "integrity", {"recursion-stored-once"}),
        ("counters-two-gpus", "integrity", {"identical-gpus-lose-counters", "memory-use-scaled"}),
    ],
)
def test_healthy_launches_pass_even_strictly(launches, name, rules, defects):
    result = validate(rules, launches / name, strict=True)
    assert result, said(result)
    assert {check.defect for check in result.checks if check.status == "warn"} == defects


def test_a_sensor_that_amd_smi_refuses_is_a_warning(launches):
    result = validate("gpu-connect", launches / "power-unsupported")
    assert (result.verdict, findings(result, "warn")) == ("pass", {("power", "missing")})


def test_a_defect_that_loses_what_the_rules_are_about_fails_and_is_named(launches):
    failures = [c for c in validate("transferbench", launches / "counters-two-gpus").checks if c.status == "fail"]
    assert {check.id for check in failures} == {"waves-counted", "cycles-counted"}
    assert all(check.defect == "identical-gpus-lose-counters" and check.defect in check.message for check in failures)
    flags = ("--rules=transferbench", "--allow-known-defects", "--strict", launches / "counters-two-gpus")
    assert run("validate", *flags).returncode == 0


def test_a_rule_on_memory_use_cannot_pass_a_cached_trace(launches, tmp_path):
    (rules := tmp_path / "r.json").write_text(
        '{"checks": [{"id": "small", "metric": "gpu.memory", "expect": "between", "max": 1000}]}'
    )
    [failure] = (c for c in validate(rules, launches / "counters-two-gpus").checks if c.status == "fail")
    assert (failure.defect, failure.artifact) == ("memory-use-scaled", "perfetto-trace.proto")


@pytest.mark.parametrize(("version", "status"), [("1.1.0", "warn"), ("1.4.0", "fail")])
def test_no_defect_excuses_a_version_in_which_it_is_fixed(changed, version, status):
    folder = changed("child-process-pid", versions={"profiler": version})
    edit_database(folder / "rocpd-3579.db", "UPDATE {memory_copy} SET src_agent_id = dst_agent_id")
    assert "agents that match its direction" in said(validate("integrity", folder), status)


@pytest.mark.parametrize(("version", "status"), [("1.2.0", "warn"), ("1.2.1", "fail")])
def test_the_first_database_lacks_host_and_mpi_regions(changed, version, status):
    folder = changed("mpi-cached", versions={"profiler": version})
    for database in folder.glob("*.db"):
        edit_database(database, "DELETE FROM {region}")
    assert "regions-agree" in {id for id, _ in findings(validate("integrity", folder), status)}


def test_allocations_are_counted_in_both_files(changed):
    folder = changed("counters-two-gpus")
    edit_database(folder / "rocpd.db", "DELETE FROM {memory_allocate} WHERE id = 3")
    assert "1 violation among 18 allocations" in said(validate("integrity", folder))


def test_a_crash_gives_the_profilers_own_line_once(launches):
    printed = run("validate", "--rules=counters/valu_heavy", launches / "counter-unknown").stdout
    assert printed.count("[critical] Unable to find all counters") == printed.count("FAIL  ") == 1
    assert "libc" not in printed


def test_our_own_interrupt_is_no_crash(changed):
    folder = changed("legacy-sampling", ending=Ending("timeout", 5))
    with (folder / "console.log").open("a") as log:
        log.write("[rocprofiler-systems][7][0] Signal 2 caught : Interrupt\n### ERROR ### [PID=7] signal=2 (SIGINT)\n")
    result = validate("integrity", folder)
    assert findings(result, "fail") == {("launch", "timeout")}
    assert "ERROR" not in said(result)


def test_a_wrapper_alone_fails_and_names_the_program(launches):
    [failure] = (check for check in validate("integrity", launches / "wrapper-only").checks if check.status == "fail")
    assert failure.id == "program-recorded"
    assert "/opt/profiler/progs/w" in failure.message
    assert "--timeout" in failure.hint


@pytest.mark.parametrize(
    ("name", "seconds", "status", "reason"),
    [("solver", 2.0, "fail", "missing"), ("solver", 0.01, "fail", "missing"), ("sleep", 2.0, "warn", "known-defect")],
)
def test_a_driver_fails_where_its_unrecorded_child_did_the_work(changed, name, seconds, status, reason):
    folder = changed("child-process-pid", children=[Child(3579, 3572, name, seconds)])
    for file in folder.glob("*3579*"):
        file.unlink()
    result = validate("integrity", folder)
    assert findings(result, status) == {("program-recorded", reason)}
    assert name in said(result, status)


def test_a_parent_and_child_that_shared_a_database_fail(launches):
    assert ("every-process", "missing") in findings(validate("integrity", launches / "child-process"), "fail")


@pytest.mark.parametrize(("record", "failures"), [({}, {("log", "logged-error")}), ({"gpus": []}, set())])
def test_amd_smi_may_fail_to_start_only_where_there_is_no_gpu(changed, record, failures):
    with ((folder := changed("child-process-pid", **record)) / "console.log").open("a") as log:
        log.write("[06:18:56.709][P:7 T:7][gpu.cpp:108 operator()][error] Exception thrown initializing amd-smi: 34\n")
    assert findings(validate("integrity", folder), "fail") == failures
