"""The first builds of profiler 1.9 abort as they store XGMI data. The text is from AMD's pull request 10987."""

import shlex
import subprocess
import sys

import pytest
from support import edit_json, findings, unexplained, validate_json, writable_copy

from harness import validate

ABORT = """terminate called after throwing an instance of 'std::runtime_error'
  what():  PMC Info not registered: [name=device_xgmi_read_data_link0, agent=GPU:0]
"""
DEFECT = "database-lacks-xgmi-links"


def aborted(source, tmp_path, version="1.9.0"):
    folder = writable_copy(source, tmp_path / "run")
    with (folder / "console.log").open("a") as log:
        log.write(ABORT)
    ending = {"how": "signalled", "code": 6}
    edit_json(folder / "run.json", lambda record: record.update(ending=ending, versions={"profiler": version}))
    return folder


def named(result):
    return [(check.id, check.status) for check in result.checks if check.defect == DEFECT]


@pytest.mark.parametrize("database", ["whole", "cut", "empty", "absent"])
def test_the_defect_is_named_once_and_the_trace_is_judged(real_stack, tmp_path, database):
    folder = aborted(real_stack / "1.8-gpu-connect", tmp_path)
    content = (path := folder / "rocpd.db").read_bytes()
    path.write_bytes({"whole": content, "cut": content[:9000]}.get(database, b""))
    if database == "absent":
        path.unlink()
    result = validate("gpu-connect", folder)
    assert (named(result), unexplained(result)) == ([("launch", "fail")], set())
    assert {("xgmi-read-grows", None), ("xgmi-matches-ledger", None)} <= findings(result, "pass")
    assert validate("gpu-connect", folder, allow_known_defects=True)


def test_a_silent_gpu_still_fails(real_stack, tmp_path):
    result = validate("gpu-connect", aborted(real_stack / "1.8-one-gpu-silent", tmp_path), allow_known_defects=True)
    assert {(reason, gpu) for _, reason, gpu in unexplained(result)} == {("flat", 1)}


def test_with_no_trace_nothing_passes(real_stack, tmp_path):
    folder = aborted(real_stack / "1.8-gpu-connect", tmp_path)
    (folder / "perfetto-trace.proto").unlink()
    assert named(validate("gpu-connect", folder)) == [("launch", "fail")]
    assert not validate("gpu-connect", folder, allow_known_defects=True)


def test_a_later_version_has_no_excuse(real_stack, tmp_path):
    result = validate("gpu-connect", aborted(real_stack / "1.8-gpu-connect", tmp_path, "1.10.0"))
    assert (named(result), ("launch", "crashed", None) in unexplained(result)) == ([], True)


@pytest.mark.slow
def test_a_launch_that_left_no_trace_is_repeated_with_the_database_off(tmp_path):
    """The launcher is the mock profiler, but for its abort."""
    subprocess.run([sys.executable, "-m", "harness.simulate", tmp_path / "node", "--machine=profiler-1.9"], check=True)
    launcher = tmp_path / "rocprof-sys-run"
    launcher.write_text(
        f'#!/bin/sh\nif [ "$ROCPROFSYS_USE_ROCPD" = ON ]; then printf %s {shlex.quote(ABORT)}; kill -ABRT $$; fi\n'
        f'exec {shlex.quote(str(tmp_path / "node/bin/rocprof-sys-run"))} "$@"\n'
    )
    launcher.chmod(0o755)
    code, result = validate_json("--rules=gpu-connect", "--simulate", "--launcher", launcher, "--out", tmp_path / "run")
    first_launch = [(check["id"], check["defect"]) for check in result["checks"] if check["run"] == 0]
    assert (code, first_launch, len(result["runs"])) == (1, [("launch", DEFECT)], 2)
    assert ("xgmi-read-grows", "pass") in {(check["id"], check["status"]) for check in result["checks"]}


@pytest.mark.parametrize("ending", [{"how": "timeout", "code": 300}, {"how": "exited", "code": 1}])
def test_another_bad_ending_is_not_the_defect(real_stack, tmp_path, ending):
    folder = aborted(real_stack / "1.8-gpu-connect", tmp_path)
    edit_json(folder / "run.json", lambda record: record.update(ending=ending))
    assert "launch" in {id for id, *_ in unexplained(validate("gpu-connect", folder, allow_known_defects=True))}


def test_the_abort_does_not_excuse_a_workload_that_failed(real_stack, tmp_path):
    folder = aborted(real_stack / "1.8-gpu-connect", tmp_path)
    ledger = edit_json(next(folder.glob("ledger-*.json")), lambda ledger: ledger.update(verified=False))
    assert not validate("gpu-connect", folder, allow_known_defects=True)
    edit_json(ledger, lambda ledger: ledger.update(verified=True))
    with (folder / "console.log").open("a") as log:
        log.write("Data verification: FAILED\n")
    assert not validate("gpu-connect", folder, allow_known_defects=True)
