"""`compare` on two fleets."""

import json
import shutil
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from support import TRACES

from harness.cli.main import main
from harness.result import DataStatus, DataSummary, Finding, KernelTime, Measured, Reason, Result, RunInfo, Status


def compare(*arguments):
    done = CliRunner().invoke(main, ["compare", *map(str, arguments)], catch_exceptions=False)
    return done.exit_code, " ".join(done.output.split())


def node(host, status="pass", gpu=0, rules="set", rocm="7.1", bandwidth=50, kernel=10**6, copies="verified"):
    reason = {"pass": None, "skip": Reason.NO_GPU}.get(status, Reason.FLAT)
    data = (DataSummary("copies", 0 if copies == "absent" else 5, DataStatus(copies)),)
    run = RunInfo(
        host, host, "2026-03-01T01:00:00Z", "1.4", rocm, data=data, kernels=(KernelTime("k", 10, 10 * kernel),)
    )
    measurements = (Measured("link_bandwidth", bandwidth, "GB/s"),) if bandwidth else ()
    return Result(
        (Finding("grows", Status(status), "seen", reason, gpu=gpu, rules=rules),), (run,), (), 3, measurements
    )


@pytest.fixture
def fleets(tmp_path):
    """Two result files. Both also have the healthy node `n0`."""

    def write(old, new):
        for name, nodes in (("old.json", old), ("new.json", new)):
            (tmp_path / name).write_text(json.dumps(Result.join([node("n0"), *nodes]).to_json()))
        return tmp_path / "old.json", tmp_path / "new.json"

    return write


@pytest.mark.parametrize(
    ("old", "new", "code", "words"),
    [
        ([node("n1")], [node("n1")], 0, "PASS: of 2 nodes, none is worse"),
        ([node("n1")], [node("n1", "fail")], 1, "Worse n1 pass to fail"),
        ([node("n1")], [node("n1", "skip")], 1, "Worse n1 pass to skip"),
        ([node("n1"), node("n1", rules="b")], [node("n1"), node("n1", "skip", rules="b")], 1, "b now skips: seen"),
        ([node("n1")], [node("n1", copies="absent")], 1, "Worse n1 pass to pass set no longer records copies"),
        ([node("n1", "fail")], [node("n1", "fail", gpu=1)], 1, "Worse n1 fail to fail now also fails grows: GPU 1"),
        ([node("n1", "fail")], [node("n1", "skip")], 1, "Worse n1 fail to skip"),
        ([], [node("n1", "fail")], 1, "Worse n1 absent to fail"),
        ([node("n1"), node("n2")], [], 1, "Missing n[1-2] pass to absent"),
        ([node("n1"), node("n1", rules="other")], [node("n1")], 1, "Missing n1 pass to pass NEW has no run of other"),
        ([node("n1", "fail")], [node("n1")], 0, "Better n1 fail to pass no longer fails grows"),
        ([node("n1", "fail")], [node("n1", "fail")], 0, "none is worse, 1 still failing"),
        ([node("n1")], [node("n1", "warn")], 0, "Now warning n1 grows"),
        ([], [node("n1")], 0, "New nodes n1"),
        ([node("n1")], [node("n1", bandwidth=40)], 0, "Slower n1 measurement link_bandwidth 25% slower"),
        (
            [node("n1"), node("n2")],
            [node("n1", rocm="7.2"), node("n2", rocm="7.2")],
            0,
            "n[1-2] ROCm 7.1 to 7.2 n0 ROCm still 7.1",
        ),
        ([node("n1")], [node("n1"), Result(errors=("no job ran",))], 1, "Errors NEW no job ran"),
    ],
)
def test_what_became_of_a_node(fleets, old, new, code, words):
    outcome = compare(*fleets(old, new))
    assert outcome[0] == code and words in outcome[1]


@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        ({"bandwidth": 46, "kernel": 1_090_000}, 0, "none is worse or more than 10% slower"),
        ({"bandwidth": 45}, 1, "FAIL: 1 node more than 10% slower"),
        ({"kernel": 1_110_000}, 1, "n1 kernel k 11% slower"),
        ({"bandwidth": None}, 1, "FAIL: 1 node lacking a measurement"),
    ],
)
def test_the_limit_on_a_slowdown(fleets, change, code, words):
    outcome = compare("--max-slowdown", 10, *fleets([node("n1")], [node("n1", **change)]))
    assert outcome[0] == code and words in outcome[1]


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        (["--ignore", "n[12]"], 0, "of 1 node, none is worse"),
        (["--only", "n1"], 1, "FAIL: 1 node worse (with"),
        (["--only", "n1", "--ignore", "grows"], 0, "PASS"),
        (["--only", "n9"], 2, "matches no name"),
        (["--ignore", "n*"], 2, "leaves nothing"),
        (["--only", "n0", "--only", "k", "--ignore", "k"], 2, "leaves nothing"),
    ],
)
def test_filters_take_hosts_and_names(fleets, flags, code, words):
    outcome = compare(*flags, *fleets([node("n1"), node("n2")], [node("n1", "fail")]))
    assert outcome[0] == code and words in outcome[1]


def test_fleets_that_only_skip_do_not_pass(tmp_path):
    skipped = Result.join(node(host, "skip", bandwidth=None, copies="absent") for host in "ab").to_json()
    for run in skipped["runs"]:
        run["kernels"] = []
    (path := tmp_path / "skipped.json").write_text(json.dumps(skipped))
    code, text = compare(path, path)
    assert code == 1 and text.endswith("FAIL: no node has a check that ran on both sides")


def test_each_node_is_a_case_in_the_reports(tmp_path, fleets):
    document, junit, page = (tmp_path / name for name in ("out.json", "out.xml", "out.html"))
    sides = fleets([node("<b>"), node("n2")], [node("<b>", "fail")])
    assert compare("--json", document, "--junit", junit, "--html", page, *sides)[0] == 1
    found = [
        (one["change"], one["name"], one["old"], one["new"]) for one in json.loads(document.read_text())["differences"]
    ]
    assert found == [("worse", "<b>", "pass", "fail"), ("missing", "n2", "pass", None)]
    cases = {case.get("name"): case.find("failure") is not None for case in ElementTree.parse(junit).iter("testcase")}
    assert cases == {"undamaged": False, "compared": False, "n0": False, "<b>": True, "n2": True}
    assert "<td>&lt;b&gt;</td>" in page.read_text()
    assert compare(document, sides[0]) == (
        2,
        f"error: {document}: not a result of validate --json: it is a report of the compare command",
    )


@pytest.mark.parametrize("text", ['{"format": 1, "verdict": "pa', '{"format": 1, "verdict": "pass"}', "[]"])
def test_a_file_that_is_no_result(tmp_path, fleets, text):
    old, new = fleets([], [])
    new.write_text(text)
    code, output = compare(old, new)
    assert code == 2 and f"{new}: not a result of validate --json" in output


def test_a_wrong_call_withdraws_a_comparison_and_never_a_result(tmp_path, fleets):
    old, new = fleets([], [])
    before = old.read_text()
    assert compare("--json", old, new)[0] == 2 and old.read_text() == before
    assert compare("--json", report := tmp_path / "out.json", old, new)[0] == 0
    assert compare("--json", report, old)[0] == 2 and json.loads(report.read_text())["verdict"] == "error"


@pytest.mark.slow
def test_folders_of_real_runs(tmp_path):
    sides = {"old": ["legacy", "legacy", "legacy"], "new": ["cached", "one-gpu-silent"]}
    for side, recordings in sides.items():
        for number, name in enumerate(recordings):
            (folder := tmp_path / side / f"gpu{number}").mkdir(parents=True)
            shutil.copy(TRACES / f"gpu-connect-{name}" / "perfetto-trace.proto", folder)
            record = {"format": 1, "rules": "mine", "host": folder.name, "started": "2026-03-01T01:00:00Z"}
            (folder / "run.json").write_text(json.dumps(record | {"ending": {"how": "exited", "code": 0}}))
    rules = tmp_path / "mine.json"
    rules.write_text('{"checks": [{"id": "grows", "metric": "xgmi.read", "expect": "grows"}]}')
    code, text = compare("--rules", rules, tmp_path / "old", tmp_path / "new")
    assert code == 1 and "Worse gpu1 pass to fail" in text and "GPU 2" in text and "Missing gpu2" in text
    assert text.endswith("FAIL: 1 node worse, 1 node missing")
