import json
import os
import signal
import subprocess
import time

import pytest
from support import BIN, TRACES, rule_file, run

import harness

LEGACY, SILENT = TRACES / "gpu-connect-legacy", TRACES / "gpu-connect-one-gpu-silent"
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"


def test_a_result_is_true_for_a_pass_alone():
    assert [bool(harness.validate("gpu-connect", folder)) for folder in (LEGACY, SILENT)] == [True, False]
    assert not harness.Result()


def test_the_api_refuses_a_command_beside_paths():
    with pytest.raises(harness.UsageError, match="not both"):
        harness.validate("integrity", LEGACY, command="./app")


@pytest.mark.parametrize(("number", "code"), [(signal.SIGTERM, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_a_call_that_is_ended_leaves_no_earlier_pass(tmp_path, number, code):
    report = tmp_path / "result.json"
    run("validate", "--rules=integrity", "--json", report, LEGACY)
    passing = report.read_text()
    rules = rule_file(tmp_path, {"sql": ENDLESS, "format": "rocpd", "expected_result": 1})
    with subprocess.Popen([BIN / "validate", "--rules", rules, "--json", report, LEGACY]) as process:
        while report.read_text() == passing and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(number)
    assert (process.returncode, json.loads(report.read_text())["verdict"]) == (code, "error")


@pytest.mark.parametrize(
    ("command", "code"),
    [
        (["validate", "--rules=gpu-connect", "--junit=-", LEGACY], 0),
        (["validate", "--rules=gpu-connect", SILENT], 1),
        (["rocprof-harness", "inspect", LEGACY], 0),
        (["validate-rocpd", "-db", LEGACY / "rocpd.db"], 65),
    ],
)
def test_the_exit_code_does_not_depend_on_a_reader(command, code):
    command = [BIN / command[0], *command[1:]]
    reader, writer = os.pipe()
    os.close(reader)
    assert subprocess.run(command, stdout=writer, stderr=writer).returncode == code
    os.close(writer)
    assert subprocess.run(["sh", "-c", '"$@" >&- 2>&-', "sh", *command]).returncode == code


def test_history_does_not_call_a_check_that_did_not_run_passing(tmp_path):
    history, rules = tmp_path / "history.db", rule_file(tmp_path, {"span": {"name": "absent"}})
    run("validate", "--rules", rules, "--history", history, LEGACY)
    rule_file(tmp_path, {"agree": "kernels"}, {"span": {"kind": "hip"}})
    run("validate", "--rules", rules, "--history", history, LEGACY)
    printed = run("rocprof-harness", "history", history).stdout
    assert "Failing" in printed and "passing" not in printed
