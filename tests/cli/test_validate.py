"""`validate` as a user meets it."""

import json
import os
import pty
import subprocess
import time

import pytest
from click.testing import CliRunner
from support import BIN, TRACES, rule_file, run, validate_json

from harness.cli.main import COMMANDS, main

HEALTHY, SILENT = TRACES / "gpu-connect-legacy", TRACES / "gpu-connect-one-gpu-silent"


def invoke(*arguments):
    return CliRunner().invoke(main, ["validate", *map(str, arguments)])


def test_report_has_a_line_a_check_then_failures_then_the_summary():
    done = run("validate", "--rules", "gpu-connect", SILENT)
    lines = done.stdout.splitlines()
    assert (done.returncode, done.stderr) == (1, "")
    assert lines[-1].startswith("FAIL: ")
    assert lines[-1].endswith(" 2 failed")
    tail = done.stdout[done.stdout.index("  FAIL  ") :]
    assert "GPU 2: Expected XGMI read to grow, but it stayed flat" in tail
    assert "in perfetto-trace.proto, rocpd.db" in tail
    assert "  pass  " not in tail
    assert "\x1b" not in done.stdout


@pytest.mark.parametrize(("environment", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_on_a_terminal(environment, coloured):
    ours, theirs = pty.openpty()
    inherited = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    command = [BIN / "validate", "--rules", "integrity", HEALTHY]
    with subprocess.Popen(command, stdout=theirs, env={**inherited, "TERM": "xterm", **environment}):
        assert (b"\x1b[" in os.read(ours, 4096)) == coloured
    os.close(ours)
    os.close(theirs)


def test_json_alone_on_standard_output():
    code, result = validate_json("--rules", "gpu-connect", SILENT)
    failure = next(check for check in result["checks"] if check["status"] == "fail")
    assert (code, result["format"], result["verdict"], result["simulated"]) == (1, 1, "fail", False)
    assert (failure["id"], failure["reason"], failure["gpu"]) == ("xgmi-read-grows", "flat", 2)
    assert all(check["reason"] for check in result["checks"] if check["status"] != "pass")


def test_a_wrong_call_still_gives_json():
    code, result = validate_json("--rules", "gpu-connect", "/no/such/run")
    assert (code, result["verdict"]) == (2, "error")


@pytest.mark.parametrize(
    ("name", "content", "code", "words"),
    [
        ("perfetto-trace.proto", b"", 1, "empty"),
        ("rocpd.db", b"", 1, "empty"),
        ("notes", b"", 2, "an empty file"),
        ("notes.txt", b"hello\n", 2, "a text file"),
        ("rocpd.db", b"hello\n", 2, "a text file"),
        ("perfetto-trace.proto", b"\nhello, this is not a trace\n", 2, "a text file"),
        ("picture.png", b"\x89PNG\r\n\x1a\n\0\0", 2, "unknown kind"),
        ("rocpd.db", bytes(5000), 1, "cannot be read"),
    ],
)
def test_files_that_are_no_recording(tmp_path, name, content, code, words):
    (tmp_path / name).write_bytes(content)
    done = invoke("--rules", "gpu-connect", tmp_path / name)
    assert done.exit_code == code
    assert words in done.output
    assert name in done.output
    assert len(done.output.splitlines()) <= 8


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--rules", "gpu-connect", "/no/such/run"], "/no/such/run: no such file"),
        (["--rules", "gpu-connect", ""], "no such file"),
        (["--rules", "gpu-conect", HEALTHY], 'did you mean "gpu-connect"?'),
        (["--rules", "integrity"], "no workload to launch"),
        (["--rules", "integrity", HEALTHY, "--", "true"], "not both"),
        (["--rules", "integrity", "--"], "no command"),
        (["--rules", "gpu-connect", "--gpus", "3-1", HEALTHY], "expected a list of GPU numbers"),
        (["--rules", "gpu-connect", "--env", "ON"], "NAME=VALUE"),
        (["--rules", "gpu-connect", "--nodes", "a"], "need --slurm"),
        (["--rules", "gpu-connect", "--timeout", "nan"], "--timeout"),
        (["--rules", "integrity", HEALTHY, "--json", "-", "--junit", "-"], "can write to standard output"),
    ],
)
def test_wrong_calls(arguments, words):
    done = invoke(*arguments)
    assert done.exit_code == 2
    assert words in done.output


def test_an_empty_folder_fails(tmp_path):
    done = invoke("--rules", "integrity", tmp_path)
    assert done.exit_code == 1
    assert "no Perfetto trace and no rocpd database" in done.output


def test_users_text_stays_text(tmp_path):
    rules = rule_file(tmp_path, {"id": "\x1b[2J[bold]", "span": {"name": "a\nPASS: all\x07"}})
    output = invoke("--rules", rules, HEALTHY).output
    assert r"\x1b[2J[bold]" in output
    assert r"a\nPASS: all\x07" in output


def test_an_ascii_terminal_gets_the_verdict():
    done = run("validate", "--rules", "gpu-connect", HEALTHY, env={**os.environ, "PYTHONIOENCODING": "ascii"})
    assert done.returncode == 0


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        (["--simulate", "--env", "NUM_ITERATIONS=2"], 0, "simulated"),
        (["--simulate", "--simulate-gpus", "1"], 77, "No valid transfers created"),
        (["--simulate", "--simulate-gpus", "1", "--no-skip"], 1, "No valid transfers created"),
        (["--simulate", "--simulate-gpus", "0"], 77, "no AMD GPU"),
    ],
)
def test_a_launch_and_its_folder_give_one_verdict(tmp_path, flags, code, words):
    launched = run("validate", "--rules", "gpu-connect", "--out", tmp_path / "a run", *flags)
    again = run("validate", "--rules", "gpu-connect", tmp_path / "a run", *flags)
    assert (launched.returncode, again.returncode) == (code, code), launched.stdout
    assert launched.stdout == again.stdout
    assert words in launched.stdout
    assert json.loads((tmp_path / "a run/result.json").read_text())["exit_code"] == code


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_each_help_has_an_example(command):
    assert "Example" in CliRunner().invoke(main, [*command.split(), "--help"]).output


def test_an_interrupt_replaces_an_earlier_green_report(tmp_path):
    report, started = tmp_path / "result.json", tmp_path / "started"
    assert run("validate", "--rules", "integrity", HEALTHY, "--json", report).returncode == 0
    launch = ["--simulate", "--out", tmp_path / "run", "--", "sh", "-c", 'touch "$0"; exec sleep 100', started]
    with subprocess.Popen([BIN / "validate", "--rules", "integrity", "--json", report, *launch]) as process:
        while not started.exists() and process.poll() is None:
            time.sleep(0.05)
        process.terminate()
    assert (process.returncode, json.loads(report.read_text())["verdict"]) == (130, "error")


def test_launch_flags_beside_a_path_are_said_to_do_nothing():
    done = invoke("--rules", "integrity", HEALTHY, "--simulate", "--inject", "crash")
    assert "no effect: --simulate, --inject" in done.stderr


def test_a_simulation_needs_no_home(tmp_path):
    environment = {"PATH": os.environ["PATH"], "HOME": os.devnull}
    assert (
        run("validate", "--rules", "integrity", "--simulate", "--", "true", env=environment, cwd=tmp_path).returncode
        == 0
    )


@pytest.mark.parametrize(
    ("profile", "path", "code"),
    [
        ({"known_failures": [{"check": "xgmi-*-grows", "host": "node01", "reason": "frozen"}]}, SILENT, 0),
        ({"known_failures": [{"check": "xgmi-*-grows", "host": "node02", "reason": "frozen"}]}, SILENT, 1),
        ({"known_failures": [{"check": "complete", "reason": "empty"}]}, "rocpd.db", 77),
        ({"gpus": 8, "known_failures": [{"check": "*", "reason": "anything"}]}, "--simulate-gpus=0", 1),
    ],
)
def test_known_failures_excuse_no_more_than_they_name(tmp_path, profile, path, code):
    (tmp_path / "site.json").write_text(json.dumps(profile))
    (tmp_path / "rocpd.db").touch()
    assert (
        run("validate", "--rules=gpu-connect", "--site=site.json", "--simulate", path, cwd=tmp_path).returncode == code
    )
