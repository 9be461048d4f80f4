"""Files as format 1 was released. Every later release opens them whole, so they are never written again.

The record and the ledger were made up to fit `traces/gpu-connect-legacy`; the commands wrote the rest.
"""

import json
import shutil
from pathlib import Path

from support import TRACES, findings, recorded_copy, run

from harness import Result, validate
from harness.ruleset.site import load_site

STORED = Path(__file__).with_name("1")


def test_run_folder(tmp_path):
    folder = recorded_copy(tmp_path)
    for name in ("run.json", "ledger-node01-5.json"):
        shutil.copy(STORED / name, folder)
    result = validate("gpu-connect", folder, strict=True)
    assert (result.verdict, result.runs[0].rocm_version) == ("pass", "7.2.0")
    assert {("calls-match-ledger", None), ("xgmi-matches-ledger", None)} <= findings(result, "pass")


def test_rule_file():
    assert validate(STORED / "rules.json", TRACES / "gpu-connect-legacy").verdict == "pass"
    assert validate(STORED / "rules.json", TRACES / "gpu-connect-one-gpu-silent").verdict == "fail"


def test_result():
    stored = json.loads((STORED / "result.json").read_text())
    result = Result.from_json(stored)
    assert (result.verdict, len(result.checks)) == ("fail", len(stored["checks"]))
    assert {check.gpu for check in result.checks if check.reason == "flat"} == {2}


def test_site_profile():
    site = load_site(STORED / "site.json")
    assert (site.gpus, site.arch, site.profiler) == (2, "gfx942", "1.4.0")


def test_history(tmp_path):
    history = shutil.copy(STORED / "history.db", tmp_path)
    assert run("validate", "--rules", "integrity", TRACES / "gpu-connect-legacy", "--history", history).returncode == 0
    assert "xgmi-write-grows" in run("rocprof-harness", "history", history).stdout
