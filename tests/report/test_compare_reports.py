"""The reports and the filters of `compare`."""

import json
import shutil
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from compat.samples import Slice, write_trace
from support import TRACES

from harness.cli.main import main

LEGACY, SILENT = TRACES / "gpu-connect-legacy", TRACES / "gpu-connect-one-gpu-silent"
GEMM, MARKUP = "void ns::gemm<4>(float*) [clone .kd]", "<script>alert(1)</script>"


def compare(*arguments):
    return CliRunner().invoke(main, ["compare", *map(str, arguments)], catch_exceptions=False)


def trace(path, kernels):
    slices = [Slice("main", 0, 10**9)]
    for place, (name, length) in enumerate(kernels.items(), 1):
        slices.append(Slice(name, place * 10**7, place * 10**7 + length, "rocm_kernel_dispatch", track=2))
    return write_trace(path, slices)


@pytest.fixture
def pair(tmp_path):
    """In NEW, `gemm` takes three times as long, one kernel is lost and another has appeared."""
    old = trace(tmp_path / "old.proto", {GEMM: 1000, "fill": 1000, MARKUP: 1000})
    return old, trace(tmp_path / "new.proto", {GEMM: 3000, "fill": 1000, "fresh": 1000})


def test_the_three_reports_agree_with_the_text(tmp_path, pair):
    junit, page = tmp_path / "out.xml", tmp_path / "out.html"
    done = compare("--max-slowdown", 10, "--json", "-", "--junit", junit, "--html", page, *pair)
    document = json.loads(done.stdout)
    assert done.exit_code == document["exit_code"] == 1 and document["verdict"] == "fail"
    assert done.stderr.endswith("FAIL: 1 item lost, 1 item more than 10% slower\n")
    assert [run["path"] for run in document["runs"]] == list(map(str, pair))
    found = {(one["change"], one["name"], one["fails"], one["percent"]) for one in document["differences"]}
    assert {("slower", "gemm", True, 200), ("appeared", "fresh", False, None)} < found
    cases = {case.get("name"): case.find("failure") for case in ElementTree.parse(junit).iter("testcase")}
    assert cases["undamaged"] is None and "lost: kernel" in cases["nothing-lost"].text
    assert "gemm: 3.0 times slower" in cases["no-slowdown"].get("message")
    assert "3.0 times slower" in page.read_text() and "<script" not in page.read_text()


def test_an_error_replaces_an_earlier_pass(tmp_path, pair):
    report = tmp_path / "out.json"
    assert compare("--json", report, pair[0], pair[0]).exit_code == 0
    assert json.loads(report.read_text())["verdict"] == "pass"
    assert compare("--json", report, pair[0], tmp_path / "absent").exit_code == 2
    assert json.loads(report.read_text())["verdict"] == "error"


def test_no_report_replaces_an_input(tmp_path, pair):
    before = pair[1].read_bytes()
    assert compare("--html", pair[1], *pair).exit_code == 3 and pair[1].read_bytes() == before
    (folder := tmp_path / "run").mkdir()
    shutil.copy(pair[0], folder)
    (stored := folder / "result.json").write_text(text := '{"format": 1, "verdict": "pass"}')
    assert compare("--json", stored, folder, folder).exit_code == 2 and stored.read_text() == text


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        (["--only", "fill"], 0, "PASS: no difference; no slowdown over 10% in 1 kernel (with --only 'fill')"),
        (["--only", "gemm"], 1, "FAIL: 1 item more than 10% slower"),
        (["--only", "*::gemm<*"], 1, "FAIL: 1 item more than 10% slower"),
        (["--only", GEMM], 1, "FAIL: 1 item more than 10% slower"),
        (["--only", "rocm_kernel_dispatch", "--ignore", "gemm"], 1, "FAIL: 1 item lost"),
        (["--ignore", "gemm", "--ignore", "<script*"], 0, "PASS: nothing lost"),
        (["--only", "main"], 1, "found no kernel, copy or peak measurement"),
        (["--ignore", "gemmm"], 1, "--ignore 'gemmm' matches no name"),
        (["--only", "fill", "--only", "gemmm"], 2, 'matches no name in OLD or NEW; did you mean "gemm"?'),
    ],
)
def test_filters(pair, flags, code, words):
    done = compare("--max-slowdown", 10, *flags, *pair)
    assert done.exit_code == code and words in done.output


@pytest.mark.parametrize("flags", [["--ignore", "*"], ["--only", "fresh"], ["--only", "fill", "--ignore", "f*"]])
def test_a_filter_that_leaves_nothing_is_no_pass(pair, flags):
    done = compare(*flags, *pair)
    assert done.exit_code == 2 and "leaves nothing of OLD to compare" in done.stderr


def test_filters_take_metrics_and_checks():
    done = compare("--rules", "gpu-connect", "--only", "xgmi?read*", LEGACY, SILENT)
    assert done.exit_code == 1 and "xgmi-read-grows" in done.stdout and "xgmi.read" in done.stdout
    assert "write" not in done.stdout and "pcie" not in done.stdout


def test_no_filter_hides_damage(tmp_path, pair):
    (cut := tmp_path / "cut.proto").write_bytes(pair[0].read_bytes()[:-3])
    done = compare("--only", "fill", pair[0], cut)
    assert done.exit_code == 1 and "OLD or NEW is damaged" in done.stdout


def test_a_program_that_takes_three_times_as_long_is_listed_and_does_not_fail(tmp_path):
    kernel = Slice(GEMM, 10**7, 10**7 + 1000, "rocm_kernel_dispatch", track=2)
    old, new = (write_trace(tmp_path / f"{n}.proto", [Slice("main", 0, n * 10**9), kernel]) for n in (1, 3))
    done = compare("--max-slowdown", 10, old, new)
    assert done.exit_code == 0 and "elapsed time  3.0 times slower" in done.stdout
