"""A format, a launch mode and a kind of check are each one new file, as docs/reference/architecture.md says."""

import json
import shutil
import subprocess
import sys

import pytest
from support import recorded_copy, rule_file, said

from harness import UsageError, validate

FORMAT = """
from harness.profiler.format import Format
from harness.profiler.recording import Health, Recording
from harness.result import Reason, failed

class Notes(Format):
    name, title, noun, file_names, switch = "notes", "file of notes", "notes", r"notes.*[.]nt", "ROCPROFSYS_NOTES"
    def claims(self, path, head):
        return head.startswith(b"NOTES")
    def read(self, path, progress, *, columns):
        whole = path.read_bytes().endswith(b"END")
        return Recording(path, self.name, Health(() if whole else (failed(Reason.TRUNCATED, "no END"),)))
"""
TOOL = """
from harness.profiler.tool import Mode

class Twice(Mode):
    name = mode = "twice"
    def steps(self, request):
        return [["touch", str(request.folder / "first-step")], [str(request.launcher), "--", *request.program]]
"""
KIND = """
from harness.checks.check import RecordingCheck
from harness.result import Reason, failed

class SizeCheck(RecordingCheck, frozen=True, kw_only=True):
    key = "size"
    size: int
    def of_recording(self, recording, facts):
        yield failed(Reason.OUT_OF_RANGE, f"{recording.format} is over {self.size}")
"""


@pytest.fixture
def python_with(tmp_path):
    """Runs code in a process in which a package has one more module."""

    def run(package, module, code):
        (tmp_path / "more").mkdir(exist_ok=True)
        (tmp_path / "more/new.py").write_text(module)
        extend = f"import json, {package}; {package}.__path__.append({str(tmp_path / 'more')!r})"
        done = subprocess.run([sys.executable, "-c", f"{extend}\n{code}"], cwd=tmp_path, capture_output=True, text=True)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    return run


def command(*words):
    return f"from harness.cli.validate import command; command({['--json=-', *map(str, words)]!r})"


def failures(result):
    return {(check["id"], check["artifact"]) for check in result["checks"] if check["status"] == "fail"}


def test_a_third_format_is_checked_and_leaves_the_agreement_checks_on(python_with, tmp_path):
    folder = recorded_copy(tmp_path)
    (folder / "notes.nt").write_text("NOTES, cut off")
    shutil.copyfile(recorded_copy(tmp_path, "gpu-connect-one-gpu-silent") / "rocpd.db", folder / "rocpd.db")
    result = python_with("harness.profiler.formats", FORMAT, command("--rules=integrity", folder))
    assert failures(result) >= {("complete", "notes.nt"), ("samples-agree", "rocpd.db")}


def test_a_launch_mode(python_with, tmp_path):
    flags = ("--rules=integrity", "--simulate", "--mode=twice", "--out=run", "--", "sleep", "0")
    assert python_with("harness.profiler.tools", TOOL, command(*flags))["verdict"] == "pass"
    assert (tmp_path / "run/first-step").exists()


def test_a_kind_of_check(python_with, tmp_path):
    code = (
        "from harness import open_run, pipeline; from harness.checks.check import RuleSet, check_from\n"
        "from harness.checks.policy import Policy\n"
        "rules = RuleSet('r', (check_from({'id': 'small', 'size': 1}),))\n"
        f"print(json.dumps(pipeline.check([rules], [open_run({str(recorded_copy(tmp_path))!r})], Policy()).to_json()))"
    )
    assert failures(python_with("harness.checks.kinds", KIND, code)) == {
        ("small", "perfetto-trace.proto"),
        ("small", "rocpd.db"),
    }


def test_a_rule_file_sets_the_thresholds_of_what_it_includes(tmp_path):
    def with_thresholds(**thresholds):
        return validate(rule_file(tmp_path, include=["gpu-connect"], thresholds=thresholds), folder)

    folder = recorded_copy(tmp_path)
    assert with_thresholds(power={"max": 400})
    assert "to read 0 to 200, found" in said(with_thresholds(power={"max": 200}))
    assert "to read 0 to 9, found" in said(with_thresholds(**{"readings-possible": {"ranges": {"gpu.power": [0, 9]}}}))
    assert "Hz" in said(with_thresholds(**{"sampling-steady": {"min_rate_share": 2}}), "warn")
    with pytest.raises(UsageError, match='did you mean "power"'):
        with_thresholds(powr={"max": 1})
    with pytest.raises(UsageError, match="no threshold of this name"):
        with_thresholds(power={"driver_slack": 1})


def test_the_api_takes_a_time_out_an_environment_and_a_site(tmp_path):
    (site := tmp_path / "site.json").write_text('{"gpus": 8}')
    program = [sys.executable, "-c", "import os, time; time.sleep(int(os.environ['NAP']))"]
    result = validate(
        "integrity", command=program, simulate=True, out=tmp_path, env={"NAP": "60"}, timeout=2, site=site
    )
    assert {("launch", "timeout"), ("site-gpus", "missing")} <= {(check.id, check.reason) for check in result.checks}
