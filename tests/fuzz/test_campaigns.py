"""`rocprof-harness fuzz` with fixed seeds, under the mock profiler and its injected faults."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from support import ROOT, run, validate_json

pytestmark = pytest.mark.slow


def fuzz(tmp_path, flags):
    done = run("rocprof-harness", "fuzz", "--simulate", "--json", "--out", tmp_path / "cases", *flags.split())
    return done.returncode, json.loads(done.stdout)


def test_a_healthy_campaign_passes_and_says_what_it_covered(tmp_path):
    done = run("rocprof-harness", "fuzz", "--simulate", "--seed", 1, "--count", 8, cwd=tmp_path)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "PASS: 8 programs from seed 1; none failed")
    for words in (
        "pairs of values",
        "Known defects avoided",
        "Left out: roctx, marks, handover, pause",
        "the mock profiler wrote the output",
    ):
        assert words in done.stdout
    assert not list(tmp_path.iterdir())


def test_a_fault_gives_one_small_case_that_replays(tmp_path):
    code, result = fuzz(tmp_path, "--seed 1 --count 3 --features kernels,events --inject kernel-lost")
    [case] = result["cases"]
    assert (code, case["steps"], case["settings"], case["flaky"], case["defect"]) == (1, 1, {}, False, None)
    assert case["programs"] == result["failed"] > 1

    folder = Path(case["folder"])
    assert json.loads((folder / "rules.json").read_text())["run"]["plan"] == [{"do": "kernel"}]
    replay = ("--rules", folder / "rules.json", "--simulate", "--out", tmp_path / "replay")
    code, replayed = validate_json(*replay, "--inject", "kernel-lost")
    assert code == 1
    assert case["symptom"] in {f"{one['id']} ({one['invariant']})" for one in replayed["checks"] if one["reason"]}
    assert validate_json(*replay)[0] == 0

    report = (folder / "report.md").read_text()
    for words in ("rocprof-sys-run -- ./repro", "profiler 1.4.0", case["message"], "the mock profiler wrote"):
        assert words in report
    subprocess.run(["c++", "-fsyntax-only", f"-I{ROOT}/apps/backends/host", folder / "repro.cpp"], check=True)


def test_a_known_defect_is_reported_on_request_and_does_not_fail(tmp_path):
    code, result = fuzz(tmp_path, "--seed 61 --count 1 --features threads,kernels --include-known-defects")
    assert (code, result["avoided"]) == (0, [])
    assert [(case["defect"], case["steps"]) for case in result["cases"]] == [("threads-on-one-track", 2)]


def test_the_manuals_plan_passes(tmp_path):
    (tmp_path / "plan.json").write_text(
        re.search(r"```json\n(.*?)```", (ROOT / "docs/reference/fuzz.md").read_text(), re.S)[1]
    )
    code, result = validate_json("--rules", tmp_path / "plan.json", "--simulate", "--out", tmp_path / "run")
    # Two threads launch 3 kernels each, and a graph of one is launched twice.
    assert code == 0 and any("all 8 kernels of the ledger" in check["message"] for check in result["checks"])


def test_with_nothing_to_launch_it_skips(tmp_path):
    code, result = fuzz(tmp_path, "--simulate-gpus 0 --features kernels")
    assert (code, result["programs"]) == (77, 0)
    assert "no AMD GPU" in result["coverage"]["left_out"]["kernels"]
