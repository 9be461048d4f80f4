"""A call that goes wrong leaves no earlier pass in the place of its reports, and destroys nothing else."""

import json

import pytest
from support import TRACES, run

from harness import validate
from harness.report.outputs import Outputs, write_reports

pytestmark = pytest.mark.slow

HEALTHY = TRACES / "gpu-connect-legacy"
REPORTS = ["r.json", "r.xml", "r.html"]
FLAGS = "--json r.json --junit=r.xml --html r.html"


@pytest.fixture(scope="module")
def passing(tmp_path_factory):
    folder = tmp_path_factory.mktemp("passing")
    assert not write_reports(validate("integrity", HEALTHY), Outputs(*(folder / name for name in REPORTS)))
    return {name: (folder / name).read_text() for name in REPORTS}


def changed_by(call, files, folder):
    for name, text in files.items():
        (folder / name).write_text(text)
    assert run(*call.split(), cwd=folder).returncode == 2
    return [name for name, text in files.items() if (folder / name).read_text() != text]


@pytest.mark.parametrize(
    ("call", "withdrawn"),
    [
        (f"validate --strcit --rules integrity {FLAGS} .", REPORTS),
        (f"validate --rules integrity {FLAGS} --", REPORTS),
        (f"validate --rules integrity {FLAGS} --history -", REPORTS),
        (f"rocprof-harness validate {FLAGS} --gpus x", REPORTS),
        (f"rocprof-harness valdiate {FLAGS}", REPORTS),
        ("validate --rules integrity --jsno r.json --junit-xml r.xml .", ["r.json", "r.xml"]),
        (f"validate --rules integrity . --site {FLAGS}", REPORTS),
        (f"validate --rules integrity . -- strict {FLAGS}", REPORTS),
        ("validate --rules integrity --xml r.xml -o r.json \N{EM DASH}html r.html .", REPORTS),
        (f"rocprof-harness frob {FLAGS}", REPORTS),
        ("validate --rules integrity --baseline r.json .", []),
        ("validate --rules integrity r.json", []),
        ("validate --rules integrity . -- cat -n r.json", []),
        ("rocprof-harness comapre --json r.json r.xml", []),
        ("rocprof-harness history absent.db --html r.html", ["r.html"]),
        ("validate --strcit --site r.json r.xml -- ./app --html r.html", []),
        ("validate --strcit --json r.json r.json", []),
        ("rocprof-harness query --json r.json", []),
    ],
)
def test_a_wrong_call_withdraws_the_reports_that_it_names(passing, tmp_path, call, withdrawn):
    assert changed_by(call, passing, tmp_path) == withdrawn
    if "r.json" in withdrawn:
        assert json.loads((tmp_path / "r.json").read_text())["exit_code"] == 2
    if "r.xml" in withdrawn:
        assert 'errors="1"' in (tmp_path / "r.xml").read_text()


def test_the_files_of_other_programs_stay(tmp_path):
    others = ['{"mine": 1}', '<?xml version="1.0"?><testsuites name="pytest"/>', "<!doctype html><title>Mine</title>"]
    assert not changed_by(f"validate --strcit {FLAGS}", dict(zip(REPORTS, others, strict=True)), tmp_path)


def test_a_wrong_call_of_mutate_withdraws_the_score(tmp_path):
    call = ("rocprof-harness", "mutate", "--rules", "gpu-connect", "--json", score := tmp_path / "score.json", HEALTHY)
    assert run(*call, "--only", "xgmi-flat").returncode == 0
    assert run(*call, "--only", "no-such-fault").returncode == 2
    assert json.loads(score.read_text())["exit_code"] == 2
