import json
import shutil
import subprocess
import sys

import pytest
from msgspec import to_builtins
from support import BASE_PYTHON, ROOT, TRACES

from harness import ruleset
from harness.run.ledger import Ledger

QUICK = {
    "run": {"workload": "quick", "labels": ["mine", "skip"]},
    "checks": [
        {"id": "busy", "span": {"category": "host"}},
        {"id": "warm", "span": {"category": "host"}, "duration_ns": {"min": 1}},
    ],
}


@pytest.fixture
def pytest_in(home):
    def run(*arguments):
        command = [sys.executable, "-m", "pytest", "-v", "-rs", "-p", "no:hypothesispytest", *map(str, arguments)]
        done = subprocess.run([*command, f"--basetemp={home}/temp"], cwd=home, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    return run


@pytest.fixture
def quick(home):
    """The flags for a rule set whose workload is a script that counts its launches."""
    (home / "quick.json").write_text(json.dumps(QUICK))
    (home / "quick").write_text(
        f"#!{BASE_PYTHON}\nimport os, shutil, sys\nprint(file=open('launches', 'a'))\n"
        "shutil.copy('ledger-host-1.json', os.environ['HARNESS_LEDGER_DIR'])\nsys.exit(int(open('status').read()))\n"
    )
    ledger = Ledger("quick", "host", 1, None, True, [], {}, {}, [], [])
    (home / "ledger-host-1.json").write_text(json.dumps({"format": 1, **to_builtins(ledger)}))
    (home / "quick").chmod(0o755)
    (home / "status").write_text("0")
    return ("--harness-rules=quick.json", "--harness-bin-dir=.", "--harness-simulate")


def test_each_check_is_an_item_with_our_message(pytest_in):
    code, output = pytest_in("--harness-rules=gpu-connect", f"--harness-path={TRACES}/gpu-connect-one-gpu-silent")
    [rules] = ruleset.load(["gpu-connect"])
    assert code == 1
    assert all(f"gpu-connect::{check.id} " in output for check in rules.checks)
    assert "gpu-connect::xgmi-read-grows FAILED" in output
    assert "gpu-connect::hip-calls PASSED" in output
    assert "xgmi-read-grows: flat: GPU 2" in output


@pytest.mark.slow
def test_workers_share_one_launch_and_labels_are_markers(pytest_in, quick, home):
    code, output = pytest_in(*quick, "-n2", "-m", "mine", "--strict-markers")
    assert (code, (home / "launches").read_text()) == (0, "\n"), output
    assert "3 passed" in output


def test_a_crash_fails_although_no_listed_check_is_about_it(pytest_in, quick, home):
    (home / "status").write_text("3")
    code, output = pytest_in(*quick)
    assert code == 1
    assert "quick::launch FAILED" in output
    assert "exited with status 3" in output


@pytest.mark.parametrize(("flags", "expected"), [((), "3 skipped"), (("--harness-no-skip",), "3 failed")])
def test_a_skip_is_a_real_skip_with_its_reason(pytest_in, quick, flags, expected):
    _, output = pytest_in(*quick, "--harness-simulate-gpus=0", *flags)
    assert expected in output
    assert "no AMD GPU" in output


@pytest.mark.slow
def test_an_item_chosen_alone_does_not_hide_a_run_that_left_nothing(pytest_in, quick):
    code, output = pytest_in(*quick, "--harness-inject=no-output", "-k", "warm")
    assert code == 1
    assert "1 failed" in output


@pytest.mark.slow
def test_a_rule_set_with_no_workload_checks_the_others_launch(pytest_in, quick, home):
    cold = {"id": "cold", "span": {"category": "host"}, "duration_ns": {"max": 1}}
    (home / "cold.json").write_text(json.dumps({"checks": [cold]}))
    _, output = pytest_in(*quick, "--harness-rules=cold.json")
    assert "cold::cold FAILED" in output
    assert (home / "launches").read_text() == "\n"


def test_a_misspelt_rule_set_is_a_usage_error(pytest_in):
    code, output = pytest_in("--harness-rules=gpu-conect")
    assert code == pytest.ExitCode.USAGE_ERROR
    assert 'did you mean "gpu-connect"' in output


@pytest.mark.parametrize(
    ("flag", "outcome"),
    [
        ("--harness-strict", "1 passed"),
        ("--harness-simulate-gpus=0", "1 passed"),
        ("--harness-inject=crash", "1 failed"),
    ],
)
@pytest.mark.slow
def test_the_fixture_in_the_example(pytest_in, home, flag, outcome):
    shutil.copy(ROOT / "examples/pytest/test_app.py", home)
    assert outcome in pytest_in("--harness-simulate", flag)[1]


def test_an_unrelated_run_loads_nothing_of_ours(pytest_in, home):
    (home / "test_other.py").write_text(
        "import sys\n"
        "def test_modules():\n"
        "    ours = {name for name in sys.modules if name.split('.')[0] in ('harness', 'numpy', 'click', 'psutil')}\n"
        "    assert ours == {'harness', 'harness.pytest_plugin'}\n"
    )
    code, output = pytest_in("-p", "no:xdist")
    assert code == 0, output


@pytest.mark.slow
def test_the_fixtures_run_folder_is_named_after_the_test(pytest_in, home):
    (home / "rules.json").write_text('{"run": {"modes": ["baseline"]}, "checks": [{"id": "a", "output": "hi"}]}')
    (home / "test_app.py").write_text("def test_greets(rocprof):\n    rocprof('echo', 'hi', rules='rules.json')\n")
    code, output = pytest_in("--harness-out=runs")
    assert code == 0, output
    assert [folder.name.partition("-")[0] for folder in (home / "runs").iterdir()] == ["test_greets"]
