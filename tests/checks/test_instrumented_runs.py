"""Upstream's programs, rewritten by the real instrumenter, under the rule files of examples/upstream."""

import pytest
from support import ROOT, edit_database, edit_json, findings, said, writable_copy

from harness import validate
from harness.simulate.faults.trace_editor import TraceEditor

RULES = ROOT / "examples/upstream"


@pytest.mark.parametrize(
    ("folder", "rules"),
    [
        ("coverage", "coverage"),
        ("rewrite", "instrument"),
        ("time-window", "time-window"),
        ("time-window-delay", "time-window-delay"),
        ("fork-rewrite", "fork"),
    ],
)
def test_a_real_run_passes_strictly(modes, folder, rules):
    result = validate(RULES / f"{rules}.json", modes / folder, strict=True)
    assert result, said(result)


def test_the_other_window_fails(modes):
    result = validate(RULES / "time-window.json", modes / "time-window-delay")
    assert {id for id, _ in findings(result, "fail")} == {"profiled", "traced", "none-later"}


def test_only_the_programs_own_region_is_left_open_by_a_defect(modes, tmp_path):
    folder = writable_copy(modes / "rewrite", tmp_path / "run")
    assert {check.defect for check in validate("integrity", folder).checks} == {None, "program-region-left-open"}
    with (folder / "console.log").open("a") as log:
        log.write("Instrumentation bundle on thread 1 (TID=1) with label 'outer' was not stopped.\n")
    assert findings(validate("integrity", folder, strict=True), "fail") == {("log", "logged-error")}


def test_the_defect_excuses_no_more_than_the_time_of_writing(modes, tmp_path):
    folder = writable_copy(modes / "rewrite", tmp_path / "run")
    edit_database(
        next(folder.glob("*.db")), "UPDATE {region} SET `end` = `end` + 60e9 WHERE id = (SELECT max(id) FROM {region})"
    )
    editor = TraceEditor(next(folder.glob("*.proto")))
    editor.spans[0] = editor.spans[0]._replace(end=editor.spans[0].end + 60 * 10**9)
    editor.save()
    assert findings(validate("integrity", folder), "fail") == {("profile-agrees", "mismatch")}


def swap_the_functions(report):
    report["summary"]["covered"]["functions"] = ["fib", "run_fake"]
    for block in report["details"]:
        if block["function"].startswith("run_"):
            block["count"] = int(not block["count"])


@pytest.mark.parametrize(
    ("change", "check", "reason"),
    [
        (swap_the_functions, "share", "mismatch"),
        (lambda report: report["details"][0].update(count=0), "sound", "corrupt"),
        (lambda report: report["summary"]["coverage"].update(addresses=7.0), "sound", "corrupt"),
        (lambda report: report["summary"]["coverage"].update(functions=1.0), "sound", "corrupt"),
        (lambda report: report["details"].clear(), "sound", "missing"),
        (lambda report: report.pop("summary"), "sound", "corrupt"),
    ],
)
def test_a_wrong_coverage_report(modes, tmp_path, change, check, reason):
    folder = writable_copy(modes / "coverage", tmp_path / "run")
    edit_json(next(folder.glob("coverage*.json")), lambda document: change(document["rocprofsys"]["coverage"]))
    assert (check, reason) in findings(validate(RULES / "coverage.json", folder), "fail")


def test_the_instrumenters_list_is_no_coverage_report(modes, tmp_path):
    folder = writable_copy(modes / "coverage", tmp_path / "run")
    next(folder.glob("coverage*.json")).unlink()
    assert (folder / "instrumentation/coverage.json").exists()
    assert "Expected a coverage report in the folder" in said(validate(RULES / "coverage.json", folder))
