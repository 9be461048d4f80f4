"""The workloads' rule sets, launched on simulated machines."""

import json
import os
import shutil
from pathlib import Path

import pytest
from support import validate_json

from harness import ruleset
from harness.launch.build import projects
from harness.launch.workloads import cpu_workloads, scripts

pytestmark = pytest.mark.slow

simulates = pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")


@pytest.fixture
def simulate(tmp_path):
    def launch(rules, *flags, **options):
        return validate_json("--rules", rules, "--simulate", "--out", tmp_path / "out", *flags, **options)

    return launch


def with_status(result, status):
    return {check["id"] for check in result["checks"] if check["status"] == status}


def environment(result):
    return json.loads((Path(result["runs"][0]["path"]) / "run.json").read_text())["environment"]


def test_every_workload_has_a_rule_set():
    workloads = {*projects(), *scripts(), *cpu_workloads()}
    assert {rules.preset.workload for rules in ruleset.load(["all"])} - {None} == workloads


@simulates
def test_all_rule_sets_pass_from_a_cold_cache(simulate, tmp_path):
    code, result = simulate("all", env={**os.environ, "XDG_CACHE_HOME": str(tmp_path / "cache")})
    assert code == 0, with_status(result, "fail")
    passed = {check["rules"] for check in result["checks"] if check["status"] == "pass"}
    simulated = {name for name in ruleset.built_in() if not name.startswith("cpu/")}
    assert passed == simulated - {"hip-python", "gpu/rccl", "gpu/rccl-legacy", "integrity"}  # the others include it


@simulates
def test_a_simulation_skips_the_counters_and_counts_the_kernels(simulate):
    code, result = simulate("counters/valu_heavy", "--collector", "perf")
    [skip] = (check for check in result["checks"] if check["status"] == "skip")
    assert (code, skip["id"]) == (0, "vector-instructions") and "simulated" in skip["message"]
    code, result = simulate("counters/valu_heavy", "--inject", "kernel-lost")
    assert code == 1 and "kernels-match-ledger" in with_status(result, "fail")


@simulates
def test_sdma_usage_leaves_the_preset_of_an_old_profiler(simulate):
    code, result = simulate("sdma")
    assert code == 0 and "sdma-shows" in with_status(result, "skip")
    assert "copies-match-ledger" in with_status(result, "pass")
    assert "ROCPROFSYS_AMD_SMI_METRICS" not in environment(result)


@simulates
def test_sdma_usage_shows_on_a_later_profiler(simulate):
    code, result = simulate("sdma", "--simulate-machine", "later-profiler")
    assert code == 0 and "sdma-shows" in with_status(result, "pass")
    assert environment(result)["ROCPROFSYS_AMD_SMI_METRICS"] == "sdma_usage"
    code, result = simulate("sdma", "--simulate-machine", "later-profiler", "--inject", "sdma-zero")
    assert (code, with_status(result, "fail")) == (1, {"sdma-shows"})


@simulates
@pytest.mark.parametrize(
    ("rules", "fault", "caught_by"),
    [
        ("stress", "one-gpu-silent", {"busy-under-load", "busy-responds", "power-responds"}),
        ("stress", "busy-impossible", {"busy-in-range"}),
        ("stress", "power-in-microwatts", {"power-in-range"}),
        ("stress", "temperature-in-millidegrees", {"temperature"}),
        ("stress", "one-gpu-stops", {"sampling-steady"}),
        ("sdma", "no-hip-calls", {"copy-calls", "calls-match-ledger"}),
        ("sdma", "no-copies", {"engine-copies", "copies-match-ledger"}),
        ("transferbench", "no-kernels", {"copy-kernels", "kernels-match-ledger"}),
        ("counters/mem_sizes", "no-kernels", {"kernel-launches", "64b-launches", "control-launches"}),
    ],
)
def test_a_fault_fails_the_checks_that_are_about_it(simulate, rules, fault, caught_by):
    code, result = simulate(rules, "--inject", fault)
    assert code == 1 and caught_by <= with_status(result, "fail")


@simulates
def test_transferbench_needs_its_allocations(simulate):
    domains = "ROCPROFSYS_ROCM_DOMAINS=hip_runtime_api,kernel_dispatch,memory_copy"
    code, result = simulate("transferbench", "--simulate-gpus", 1, "--env", domains)
    assert (code, with_status(result, "fail")) == (1, {"allocations"})


@simulates
@pytest.mark.parametrize("machine", ["pcie", "mi250x"])
def test_a_card_without_power_readings_is_a_warning(simulate, machine):
    code, result = simulate("stress", "--simulate-machine", machine)
    assert code == 0 and "power-responds" in with_status(result, "warn")
    assert "busy-responds" in with_status(result, "pass")


def test_the_python_workload_skips_without_a_hip_runtime(simulate):
    code, result = simulate("hip-python")
    assert code == 77 and "no HIP runtime" in result["checks"][0]["message"]


@simulates
def test_the_folders_of_several_launches_go_back_to_their_own_rule_sets(tmp_path):
    rules = ["--rules", "counters/smem", "--rules", "counters/wave_modes", "--rules", "integrity"]
    launched, again = validate_json(*rules, "--simulate", "--out", tmp_path), validate_json(*rules, tmp_path)
    assert launched[0] == again[0] == 0
    assert launched[1]["checks"] == again[1]["checks"]
