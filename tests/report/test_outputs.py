"""Where reports go, and what happens when they cannot."""

import json
import os
import sqlite3
import subprocess
from contextlib import closing
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest
from support import BIN, TRACES, recorded_copy, rule_file, run

from harness.report.outputs import Outputs, as_json, write_reports
from harness.result import Result

SILENT = TRACES / "gpu-connect-one-gpu-silent"
SCHEMA = json.loads((files("harness.report") / "result.schema.json").read_text())
KINDS = ["json", "junit", "html", "history"]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_results_fit_the_schema(healthy, silent, made):
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    for result in (healthy, silent, made(launch="skip"), Result(errors=("no such rule set",), error_code=2)):
        jsonschema.validate(json.loads(as_json(result)), SCHEMA)


def test_the_schema_names_every_key(silent, made):
    fleet = json.loads(as_json(Result.join([silent, made(a="pass", host="other")])))
    jsonschema.validate(fleet, SCHEMA)
    assert {*SCHEMA["required"], "measurements"} == set(silent.to_json())
    assert set(SCHEMA["properties"]) == set(fleet)
    for name, key in (("run", "runs"), ("finding", "checks")):
        assert set(SCHEMA["$defs"][name]["properties"]) == set(silent.to_json()[key][0])


def test_the_schema_refuses_a_failure_with_no_reason(made):
    document = json.loads(as_json(made(grows="fail")))
    document["checks"][0]["reason"] = None
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(document, SCHEMA)


@pytest.mark.parametrize("broken", KINDS)
def test_one_unwritable_report_does_not_cost_the_others(tmp_path, made, broken):
    paths = {kind: tmp_path / kind for kind in KINDS} | {broken: tmp_path / "absent/report"}
    [message] = write_reports(made(grows="fail"), Outputs(**paths))
    assert message.startswith(f"{paths[broken]}: cannot write")
    assert {path.name for path in tmp_path.iterdir()} == set(KINDS) - {broken}


def test_an_unwritable_report_exits_3_and_the_verdict_is_printed(tmp_path):
    done = run("validate", "--rules", "gpu-connect", SILENT, "--html", tmp_path)
    assert done.returncode == 3
    assert "FAIL:" in done.stdout and "GPU 2" in done.stdout
    assert done.stderr == f"error: {tmp_path}: cannot write: Is a directory\n"


def test_a_wrong_call_still_gives_every_report(tmp_path):
    flags = [word for kind in KINDS for word in (f"--{kind}", tmp_path / kind)]
    assert run("validate", "--rules", "no-such-set", SILENT, *flags).returncode == 2
    assert all(b"no-such-set" in (tmp_path / kind).read_bytes() for kind in KINDS)


@pytest.mark.slow
def test_a_full_disk_leaves_the_earlier_report_whole(tmp_path):
    (page := tmp_path / "page.html").write_text("earlier")
    command = ['ulimit -f 8; exec "$@"', "sh", BIN / "validate", "--rules", "gpu-connect", SILENT, "--html", page]
    done = subprocess.run(["sh", "-c", *command], capture_output=True, text=True)
    assert done.returncode == 3 and "File too large" in done.stderr
    assert contents(tmp_path) == {page: b"earlier"}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["rocpd.db", "perfetto-trace.proto", "console.log", "run.json", "rocpd-empty.db"])
def test_a_report_never_replaces_a_file_of_the_run(tmp_path, made, kind, name):
    folder = recorded_copy(tmp_path)
    (folder / "rocpd-empty.db").touch()
    (link := tmp_path / "link").symlink_to(folder / name)
    before = contents(tmp_path)
    for path in (folder / name, link):
        assert len(write_reports(made(grows="pass", path=folder), Outputs(**{kind: path}))) == 1
    assert contents(tmp_path) == before


@pytest.mark.parametrize("kind", KINDS)
def test_a_report_never_replaces_a_database_a_trace_or_rules(tmp_path, kind):
    with closing(sqlite3.connect(database := tmp_path / "notes")) as connection:
        connection.executescript("pragma journal_mode = wal; create table notes (text)")
    (broken := tmp_path / "broken.json").write_text("{ rules with a typo")
    dear = database, recorded_copy(tmp_path) / "perfetto-trace.proto", rule_file(tmp_path, {"gpus": 2}), broken
    before = contents(tmp_path)
    for path in dear:
        [message] = write_reports(Result(errors=("stopped",)), Outputs(**{kind: path}, inputs=(broken,)))
        assert str(path) in message
    assert contents(tmp_path) == before


def test_reports_replace_earlier_ones_even_in_the_runs_folder(tmp_path, made):
    folder = recorded_copy(tmp_path)
    outputs = Outputs(folder / "result.json", folder / "junit.xml", folder / "report.html", folder / "history.db")
    for status in ("fail", "pass"):
        assert write_reports(made(grows=status, path=folder), outputs) == []
    assert json.loads(outputs.json.read_text())["verdict"] == "pass"


def test_two_reports_do_not_share_a_file(tmp_path, made):
    path = tmp_path / "report"
    assert write_reports(made(grows="pass"), Outputs(path, path)) == [f"{path}: cannot write two reports to one file"]
    assert json.loads(path.read_text())["verdict"] == "pass"


def test_a_link_stays_a_link(tmp_path, made):
    (link := tmp_path / "latest.json").symlink_to("today.json")
    assert write_reports(made(grows="pass"), Outputs(link)) == []
    assert link.is_symlink() and json.loads((tmp_path / "today.json").read_text())["verdict"] == "pass"


def test_a_pipe_and_a_device_take_reports(tmp_path, made):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        assert write_reports(made(grows="pass"), Outputs(pipe, Path(os.devnull), Path(os.devnull))) == []
        assert json.load(reader)["verdict"] == "pass"
    assert pipe.is_fifo()


def test_standard_output_holds_the_report_alone():
    done = run("validate", "--rules", "gpu-connect", SILENT, "--json", "/dev/stdout")
    assert json.loads(done.stdout)["verdict"] == "fail" and "FAIL:" in done.stderr


@pytest.mark.slow
def test_standard_output_that_is_a_log_file_is_added_to(tmp_path):
    with (log := tmp_path / "log").open("w") as file:
        print("earlier", file=file, flush=True)
        command = [BIN / "validate", "--rules", "gpu-connect", SILENT, "--junit", "/dev/stdout"]
        assert subprocess.run(command, stdout=file, stderr=file).returncode == 1
    earlier, _, verdict = log.read_text().partition("</testsuites>")
    assert earlier.startswith("earlier\n<?xml") and "FAIL:" in verdict


@pytest.mark.parametrize("earlier", [[], ["earlier"]])
def test_the_step_summary_is_added_to(tmp_path, made, monkeypatch, earlier):
    (summary := tmp_path / "summary").write_text("".join(earlier))
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    for status in ("pass", "fail"):
        assert write_reports(made(grows=status), Outputs()) == []
    lines = [line for line in summary.read_text().splitlines() if line.startswith(("earlier", "#"))]
    assert lines == [*earlier, "### ✓ PASS: 1 passed", "### ✕ FAIL: 1 failed"]
