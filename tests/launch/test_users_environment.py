"""A user's program keeps the user's OpenMP settings, and runs without ROCPROFSYS_CI."""

import json

import pytest
from support import ROOT, run

from harness.launch.environment import settings
from harness.options import Options
from harness.profiler.preset import Preset
from harness.ruleset import load

OF_AMDS_TESTS = {"ROCPROFSYS_CI": "ON", "OMP_PROC_BIND": "spread", "OMP_PLACES": "threads", "OMP_NUM_THREADS": "2"}
SHOW = "echo ${ROCPROFSYS_CI-unset} ${OMP_PROC_BIND-unset} ${OMP_PLACES-unset} $OMP_NUM_THREADS"


@pytest.mark.parametrize(
    "how",
    [
        {},
        {"preset": Preset(workload="transferBench")},
        {"preset": Preset(command=("sh", "-c", SHOW)), "command": ()},
    ],
    ids=["command", "in place of a workload", "a rule file's command"],
)
def test_a_users_program(launched, monkeypatch, how):
    monkeypatch.setenv("OMP_NUM_THREADS", "16")
    assert launched(SHOW, **how)[2] == "unset unset unset 16\n"


@pytest.mark.parametrize("rules", ["gpu-connect", "cpu/threads", *sorted((ROOT / "examples/upstream").glob("*.json"))])
def test_workloads_and_upstreams_tests(rules):
    [rule_set] = load([rules])
    own = {setting.name for setting in rule_set.preset.env}
    given = settings(rule_set.preset, "run", Options(), "1.4.0", ())
    assert all(given[name] == value for name, value in OF_AMDS_TESTS.items() if name not in own)


def test_doctor_closes_the_gate_of_the_real_profiler_where_there_is_none(launcher):
    def gate(*flags):
        found = run("rocprof-harness", "doctor", "--rules=integrity", "--json", *flags, env={"PATH": "/nowhere"})
        return json.loads(found.stdout)["gates"]["real_profiler"]

    assert "has no rocprof-sys-run" in gate()
    assert gate("--launcher", launcher()) is None
