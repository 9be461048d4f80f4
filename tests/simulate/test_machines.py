"""Whole simulated launches: build, probe, mock profiler, checks."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import DATA, needs_shared, run, validate_json

from harness.simulate.machines import MACHINES

pytestmark = pytest.mark.slow

MASK = {"ROCR_VISIBLE_DEVICES": "6,1,3,4"}
"""KFD lists the reordered machine's cards as 7, 5, 3, 1, 0, 2, 4, 6, so this leaves 4, 5, 1 and 0."""


@pytest.fixture
def launch(tmp_path):
    def go(*flags, mask=None):
        environment = {**os.environ, **(mask or {})}
        for_a_second = ("--rules=gpu-connect", "--simulate", "--env=NUM_ITERATIONS=-1")
        status, result = validate_json(*for_a_second, "--out", tmp_path / "run", *flags, env=environment)
        assert result["simulated"]
        return status, result["checks"]

    return go


def having(checks, status):
    return [check for check in checks if check["status"] == status]


def simulate(*arguments):
    command = [sys.executable, "-m", "harness.simulate", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


TOO_OLD = [f"profiler-{version}" for version in ("1.0", "1.1", "1.2.0", "1.2.1", "1.3")]


@pytest.mark.parametrize("machine", TOO_OLD)
def test_a_profiler_without_xgmi_skips_gpu_connect_and_passes_what_it_can(launch, tmp_path, machine):
    status, [skip] = launch("--simulate-machine", machine)
    assert (status, "ROCm 7.11" in skip["message"]) == (77, True)
    status, result = validate_json(
        "--rules=sdma", "--simulate", "--simulate-machine", machine, "--strict", cwd=tmp_path
    )
    assert (status, having(result["checks"], "fail")) == (0, [])


def test_a_known_defect_that_loses_the_links_fails_by_name(launch):
    status, checks = launch("--simulate-machine=profiler-1.8")
    assert (status, {check["defect"] for check in having(checks, "fail")}) == (1, {"database-lacks-xgmi-links"})


@pytest.mark.parametrize("machine", [name for name in MACHINES if name not in (*TOO_OLD, "profiler-1.8")])
def test_a_healthy_machine_never_fails(launch, machine):
    status, checks = launch("--simulate-machine", machine, mask=MASK if machine == "reordered" else None)
    assert (status, having(checks, "fail")) == (77 if machine == "apu" else 0, [])
    if machine != "apu":
        [growth] = {check["status"] for check in checks if check["id"] == "xgmi-read-grows"}
        assert growth == ("skip" if machine in ("mi250x", "pcie") else "pass")
    if machine == "mi250x":
        assert "GPU 7" in " ".join(check["message"] for check in having(checks, "warn") if check["id"] == "power")


@pytest.mark.parametrize(
    ("machine", "mask", "silent"),
    [("mi300x-cpx", None, 8), ("reordered", MASK, 5), ("container", None, 3), ("later-profiler", None, 3)],
)
def test_a_silent_gpu_is_named(launch, machine, mask, silent):
    status, checks = launch("--simulate-machine", machine, "--inject=one-gpu-silent", mask=mask)
    assert status == 1
    assert {(check["reason"], check["gpu"]) for check in having(checks, "fail")} == {("flat", silent)}


def test_without_xgmi_counters_a_silent_gpu_leaves_the_xgmi_checks_skipped(launch):
    status, checks = launch("--simulate-machine=mi250x", "--inject=one-gpu-silent")
    assert status == 0
    assert {check["status"] for check in checks if check["id"].startswith("xgmi-")} == {"skip"}


@pytest.mark.parametrize(("fault", "driver_counted"), [("xgmi-flat", True), ("driver-counts-nothing", False)])
def test_a_flat_counter_says_who_is_at_fault(launch, tmp_path, fault, driver_counted):
    status, checks = launch("--simulate-gpus=2", "--inject", fault)
    totals = json.loads((tmp_path / "run/run.json").read_text())["driver_xgmi"]
    assert (status, totals["before"] != totals["after"]) == (1, driver_counted)
    assert {"profiler lost" in check["message"] for check in having(checks, "fail")} == {driver_counted}


@pytest.mark.parametrize(("fault", "reason", "limit"), [("crash", "crashed", 300), ("hang", "timeout", 8)])
def test_a_bad_ending_fails(launch, fault, reason, limit):
    status, checks = launch("--simulate-gpus=2", "--inject", fault, "--timeout", limit)
    assert status == 1
    assert reason in {check["reason"] for check in having(checks, "fail")}


def test_runs_pass_on_a_busy_machine():
    done = subprocess.run([sys.executable, Path(__file__).with_name("under_load.py"), "2"], capture_output=True)
    assert done.returncode == 0, done.stdout


@needs_shared
def test_upstreams_rules_pass_the_mock_profilers_database(node):
    node = node()
    node.profile(0.6)
    assert run("validate", "--rules", DATA / "upstream-rules/gpu-connect", node.out / "rocpd.db").returncode == 0


def test_an_injected_fault_is_in_the_files_which_say_that_they_are_simulated(node):
    node = node(gpus=2, fault="one-gpu-read-flat")
    assert "Injected one-gpu-read-flat on GPU 1" in node.profile()
    for file in ("rocpd.db", "perfetto-trace.proto"):
        _, result = validate_json("--rules=gpu-connect", node.out / file)
        assert [(check["reason"], check["gpu"]) for check in having(result["checks"], "fail")] == [("flat", 1)]
        assert result["simulated"]


def test_a_fault_with_nothing_to_change_is_no_healthy_run(node):
    node = node(gpus=1, fault="kernel-doubled")
    status, log = node.run(*node.script(0))
    assert status == 2
    assert "Cannot inject kernel-doubled: the run has no kernels" in log


@pytest.mark.parametrize(("flag", "name"), [("--machine", "mi250x"), ("--inject", "hang")])
def test_help_lists_the_names_and_a_wrong_one_gets_a_guess(tmp_path, flag, name):
    listed, wrong = simulate(tmp_path / "m", flag, "help"), simulate(tmp_path / "m", flag, f"{name}s")
    assert (listed.returncode, wrong.returncode, (tmp_path / "m").exists()) == (0, 2, False)
    assert name in [line.split()[0] for line in listed.stdout.splitlines()]
    assert f'did you mean "{name}"?' in wrong.stderr


def test_a_folder_in_use_and_an_impossible_size_are_refused(tmp_path):
    (tmp_path / "mine").touch()
    assert [simulate(*arguments).returncode for arguments in ([tmp_path], [tmp_path / "m", "--gpus=33"])] == [2, 2]
    assert [path.name for path in tmp_path.iterdir()] == ["mine"]
