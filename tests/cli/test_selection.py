"""`--check`, and the recipe for `git bisect run` that rests on it."""

import json
import os
import re
import subprocess
import sys

import pytest
from support import ROOT, TRACES, findings, recorded_copy, rule_file, run, validate_json

from harness import UsageError, ruleset, validate
from harness.options import Options
from harness.ruleset.launches import launches

HEALTHY, SILENT = TRACES / "gpu-connect-legacy", TRACES / "gpu-connect-one-gpu-silent"


def statuses(result):
    return {(check.id, str(check.status)) for check in result.checks}


def test_only_matching_checks_are_reported_and_the_data_table_stays_whole():
    result = validate("gpu-connect", SILENT, checks=["xgmi-*-present", "power"])
    assert statuses(result) == {("xgmi-read-present", "pass"), ("xgmi-write-present", "pass"), ("power", "pass")}
    assert {row.kind for row in result.runs[0].data if row.status == "wrong"} >= {"xgmi.read", "xgmi.write"}
    assert statuses(validate("gpu-connect", SILENT, checks="xgmi-read-grows")) == {("xgmi-read-grows", "fail")}


def test_each_pattern_must_match():
    done = run("validate", "--rules", "gpu-connect", "--check", "power", "--check", "xgmi-read-grow", "--simulate")
    assert done.returncode == 2
    assert '--check "xgmi-read-grow" matches no check of gpu-connect; did you mean "xgmi-read-grows"?' in done.stderr


def test_a_selected_check_that_does_not_apply_is_never_a_pass():
    cached = TRACES / "gpu-connect-cached"  # its warning of a known defect must not make a pass
    result = validate("integrity", cached, checks="kernels-match-ledger")
    assert (result.exit_code, statuses(result)) == (77, {("kernels-match-ledger", "skip")})
    assert validate("integrity", cached, checks="kernels-match-ledger", no_skip=True).exit_code == 1


def test_a_selected_check_for_another_mode_is_a_skip(tmp_path):
    rules = rule_file(tmp_path, {"span": {"kind": "hip"}}, {"span": {"kind": "hip"}, "modes": ["rewrite"]})
    assert statuses(validate(rules, HEALTHY, checks="c1", modes="run")) == {("c1", "skip")}


def test_a_cut_file_fails_whatever_is_selected(tmp_path):
    trace = recorded_copy(tmp_path) / "perfetto-trace.proto"
    trace.write_bytes(trace.read_bytes()[:-1])
    result = validate("gpu-connect", trace.parent, checks="power")
    assert findings(result, "fail") == {("complete", "truncated")}


def test_only_the_rule_sets_with_a_selected_check_are_launched(tmp_path):
    both = ruleset.load(["gpu-connect", "cpu/threads"])
    assert [first.name for first, *_ in launches(both, Options(check=("xgmi-*-grows",)))] == ["gpu-connect"]
    own = ruleset.load(["sdma", rule_file(tmp_path, {"span": {"kind": "hip"}})])
    assert [first.name for first, *_ in launches(own, Options(check=("c0",)))] == ["sdma"]
    with pytest.raises(UsageError, match="matches no check of integrity"):
        validate(command="true", checks="xgmi-*")


@pytest.mark.slow
def test_the_repeat_command_keeps_the_selection(tmp_path):
    selection = ["--check", "xgmi-read-*", "--check", "power"]
    code, result = validate_json("--rules", "gpu-connect", "--simulate", "--out", tmp_path / "run", *selection)
    assert (code, {one["id"] for one in result["checks"]}) == (0, {"xgmi-read-present", "xgmi-read-grows", "power"})
    assert "--check 'xgmi-read-*' --check power" in result["runs"][0]["repeat"]


TOY_PROFILER = f"""#!{os.path.realpath(sys.executable)}
import os, shutil, sqlite3, sys
if "--version" in sys.argv:
    sys.exit(print("rocprof-sys-run v1.4.0"))
if CRASHES:
    os.abort()
path = os.environ["ROCPROFSYS_OUTPUT_PATH"] + "/rocpd.db"
database = sqlite3.connect(shutil.copyfile({str(HEALTHY / "rocpd.db")!r}, path))
[(suffix,)] = database.execute("SELECT value FROM rocpd_metadata WHERE tag = 'uuid'")
if LOSES_CALLS:
    database.executescript(f"DELETE FROM `rocpd_region{{suffix}}` WHERE id > 100")
"""
TOY_BUILD = "cmake_minimum_required(VERSION 3.20)\nproject(toy NONE)\ninstall(PROGRAMS rocprof-sys-run TYPE BIN)\n"


@pytest.mark.slow
def test_the_guides_bisect_recipe_finds_the_commit(tmp_path):
    script, repository = ROOT / "examples/bisect.sh", tmp_path / "toy profiler"
    rules = rule_file(
        tmp_path, {"span": {"kind": "hip"}, "count": 180}, run={"command": ["true"], "formats": ["rocpd"]}
    )
    repository.mkdir()

    def git(*words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        return subprocess.run(["git", *identity, *words], cwd=repository, capture_output=True, text=True).stdout

    git("init")
    # The search starts in the middle, at the two commits that cannot be tested.
    for name in ("first", "broken build", "crash", "repaired", "loses calls", "last"):
        source = TOY_PROFILER.replace("CRASHES", str(name == "crash"))
        (repository / "rocprof-sys-run").write_text(source.replace("LOSES_CALLS", str(name in ("loses calls", "last"))))
        (repository / "CMakeLists.txt").write_text(TOY_BUILD + "message(FATAL_ERROR broken)" * (name == "broken build"))
        git("add", "rocprof-sys-run", "CMakeLists.txt")
        git("commit", "--allow-empty", "-m", name)
    git("bisect", "start", "HEAD", "HEAD~5")
    output = git("bisect", "run", "sh", script, "c0", "--rules", rules)
    verdicts = {name: word for word, name in re.findall(r"^# (.+): \[\w+\] (.+)", git("bisect", "log"), re.MULTILINE)}
    assert verdicts["loses calls"] == "first bad commit", output
    assert (verdicts["crash"], verdicts["repaired"]) == ("skip", "good"), json.dumps(verdicts)
    git("checkout", git("log", "--all", "--format=%H", "--grep=broken build").strip())
    assert subprocess.run(["sh", script, "c0", "--rules", rules], cwd=repository, capture_output=True).returncode == 125
