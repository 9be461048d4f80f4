"""Launches under the rocprof-sys-run on the PATH. The verdicts are known for versions 1.4 and 1.8."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import BIN, DEFECTS_ON_VIRTUAL_GPUS, ROOT, SOMETIMES_NAMED, findings, run, said, unexplained

from harness import validate
from harness.launch.build import missing_rocm_headers

LAUNCHER = shutil.which("rocprof-sys-run")
NO_HEADERS = missing_rocm_headers(os.environ)

pytestmark = [pytest.mark.real, pytest.mark.skipif(not LAUNCHER, reason="there is no rocprof-sys-run on the PATH")]
IS_1_8 = bool(LAUNCHER) and "v1.8." in subprocess.getoutput(shlex.join([LAUNCHER, "--version"]))
XGMI_DEFECT, UNNAMED = "database-lacks-xgmi-links", "main-thread-unnamed"
UNDER_1_8 = {
    "gpu-connect": {XGMI_DEFECT},
    "gpu-connect-cached": {XGMI_DEFECT, UNNAMED},
    "sdma": {UNNAMED},
    "stress": {UNNAMED},
    "transferbench": {UNNAMED, "frees-not-stored"},
}
needs_virtual_gpus = pytest.mark.skipif(bool(NO_HEADERS), reason=str(NO_HEADERS))


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def threads(tmp_path_factory):
    program = tmp_path_factory.mktemp("bin") / "threads"
    subprocess.run(["c++", "-pthread", Path(__file__).with_name("threads.cpp"), "-o", program], check=True)
    return str(program)


def on_virtual_gpus(rules, *flags):
    """Launches, and judges the folder again through the API."""
    done = run("validate", "--rules", rules, "--simulate", "--launcher", LAUNCHER, "--out=run", *flags)
    assert "real profiler, virtual GPUs" in done.stdout.splitlines()[-1]
    return validate(rules, "run")


@needs_virtual_gpus
@pytest.mark.parametrize(("rules", "expected"), (UNDER_1_8 if IS_1_8 else DEFECTS_ON_VIRTUAL_GPUS).items())
def test_a_healthy_machine_shows_only_known_defects(rules, expected):
    result = on_virtual_gpus(rules)
    assert (bool(result), unexplained(result)) == (XGMI_DEFECT not in expected, set()), said(result)
    assert {check.defect for check in result.checks if check.status == "warn"} - SOMETIMES_NAMED == expected


@needs_virtual_gpus
@pytest.mark.parametrize(
    ("fault", "gpus", "blame"),
    [
        ("one-gpu-silent", {3}, "the profiler lost that traffic"),
        ("driver-counts-nothing", {0, 1, 2, 3}, "not at fault"),
    ],
)
def test_links_that_stay_flat(fault, gpus, blame):
    result = on_virtual_gpus("gpu-connect", "--inject", fault)
    assert {(reason, gpu) for _, reason, gpu in unexplained(result)} == {("flat", gpu) for gpu in gpus}
    assert blame in said(result)


@needs_virtual_gpus
def test_an_unsupported_sensor_is_a_warning():
    result = on_virtual_gpus("gpu-connect", "--inject=power-unsupported")
    warnings = {(id, reason) for id, reason in findings(result, "warn") if reason != "known-defect"}
    assert (unexplained(result), warnings) == (set(), {("power", "missing")})


@needs_virtual_gpus
@pytest.mark.skipif(IS_1_8, reason="version 1.8 samples all metrics where a name is unknown")
def test_the_profilers_own_complaint_comes_first(threads):
    result = on_virtual_gpus("integrity", "--env=ROCPROFSYS_AMD_SMI_METRICS=nonsense", "--", threads)
    assert findings(result, "fail") == {("launch", "crashed")}
    assert "Unsupported amd-smi metric: nonsense" in said(result).splitlines()[0]


@needs_virtual_gpus
@pytest.mark.parametrize("legacy", ["ON", "OFF"])
def test_tracing_for_part_of_a_run(threads, legacy):
    settings = ["--env=ROCPROFSYS_TRACE_DURATION=0.1", f"--env=ROCPROFSYS_TRACE_LEGACY={legacy}"]
    result = on_virtual_gpus("integrity", *settings, "--", threads)
    assert result, said(result)


@pytest.mark.parametrize("arguments", [[], ["detached"]])
@pytest.mark.parametrize("legacy", ["ON", "OFF"])
def test_a_program_with_no_gpu(threads, arguments, legacy):
    flags = ["--strict", f"--env=ROCPROFSYS_TRACE_LEGACY={legacy}", "--out=café 100%p/run"]
    done = run("validate", "--rules=integrity", *flags, "--", threads, *arguments)
    assert (done.returncode, [path.name for path in Path().iterdir()]) == (0, ["café 100%p"]), done.stdout


def test_the_profilers_own_helpers_are_not_the_programs_children():
    result = validate("integrity", command=[sys.executable, "-c", "pass"])
    assert (result.verdict, findings(result, "warn")) == ("pass", set())


@pytest.mark.parametrize(
    "wrapper",
    [
        ["timeout", "60"],
        ["mpirun", "--allow-run-as-root", "-np", "1"],
        [sys.executable, "-c", "import subprocess, sys; subprocess.run(sys.argv[1:])"],
    ],
    ids=["timeout", "mpirun", "python"],
)
def test_a_wrapper_is_recorded_in_place_of_its_child(threads, wrapper):
    if not shutil.which(wrapper[0]):
        pytest.skip(f"there is no {wrapper[0]} on the PATH")
    result = validate("integrity", command=[*wrapper, threads])
    assert ("program-recorded", "missing") in findings(result, "fail")
    assert "threads, which did the work" in said(result)


def test_a_script_leaves_no_files(threads):
    (script := Path("go.sh")).write_text(f"#!/bin/sh\n{threads}\n")
    script.chmod(0o755)
    [failure] = validate("integrity", command=["./go.sh"]).checks
    assert (failure.reason, "is a script" in failure.hint) == ("missing", True)


def test_a_time_out_is_no_crash():
    done = run("validate", "--rules=integrity", "--timeout=3", "--out=run", "--", "sleep", "60")
    assert (done.returncode, findings(validate("integrity", "run"), "fail")) == (1, {("launch", "timeout")})


def test_the_cpu_half():
    result = validate("cpu/*", allow_known_defects=True, jobs=2)
    assert result, said(result)
    assert {check.defect for check in validate("cpu/fork").checks if check.status == "fail"} == {"children-unrecorded"}


def test_the_pytest_example():
    shutil.copy(ROOT / "examples/pytest/test_app.py", ".")
    assert "1 passed" in run("pytest", "-q").stdout


def test_the_ctest_example():
    package = run("rocprof-harness", "--cmake-dir").stdout.strip()
    subprocess.run([BIN / "cmake", "-S", ROOT / "examples/ctest", "-B.", f"-DRocprofHarness_DIR={package}"], check=True)
    subprocess.run([BIN / "cmake", "--build", "."], check=True)
    assert "100% tests passed" in run("ctest", "--output-on-failure").stdout
