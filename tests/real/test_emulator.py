"""Launches on the rocjitsu on the PATH, under the rocprof-sys-run and the rocprofv3 that are there too."""

import re
import shutil
import subprocess
from importlib.util import find_spec

import pytest
from support import ON_THE_EMULATOR, SOMETIMES_NAMED, defects, run, said, unexplained

from harness import validate
from harness.launch.build import find_hipcc

EMULATOR = shutil.which("rocjitsu")

pytestmark = [
    pytest.mark.real,
    pytest.mark.skipif(not EMULATOR, reason="there is no rocjitsu on the PATH"),
    pytest.mark.skipif(not find_hipcc(), reason="there is no hipcc to build the workloads with"),
]


@pytest.fixture
def launch(tmp_path):
    """Skips unless this profiler is the one on the PATH. Judges the folder again through the API."""

    def go(profiler, rules, *flags):
        program = "rocprofv3" if profiler == "rocprofv3" else "rocprof-sys-run"
        if not shutil.which(program):
            pytest.skip(f"there is no {program} on the PATH")
        if profiler == "rocprofv3":
            flags += ("--collector=rocprofv3",)
        elif not re.search(rf"v{profiler}\.", subprocess.getoutput(f"{program} --version")):
            pytest.skip(f"the {program} on the PATH is not version {profiler}")
        if rules == "hip-python" and not find_spec("hip"):
            pytest.skip("hip-python is not installed")
        run("validate", "--rules", rules, "--emulator", EMULATOR, "--out", tmp_path / "run", *flags)
        return validate(rules, tmp_path / "run")

    return go


@pytest.mark.parametrize(("profiler", "rules"), ON_THE_EMULATOR)
def test_each_rule_set_gets_the_verdict_of_its_recording(launch, profiler, rules):
    result = launch(profiler, rules)
    # The ledgers of the recordings do not list frees, so only a new launch can show that those are lost.
    named = defects(result) - SOMETIMES_NAMED - {"frees-not-stored"}
    assert (result.verdict, named) == ON_THE_EMULATOR[profiler, rules], said(result)
    assert not unexplained(result), said(result)


@pytest.mark.parametrize("profiler", ["1.4", "1.8"])
def test_a_silent_gpu_is_flat(launch, profiler):
    result = launch(profiler, "gpu-connect", "--inject=one-gpu-silent")
    assert {(reason, gpu) for _, reason, gpu in unexplained(result)} == {("flat", 3)}


@pytest.mark.parametrize("profiler", ["1.4", "1.8", "rocprofv3"])
def test_hardware_counters_skip_and_the_kernels_are_still_traced(launch, profiler):
    result = launch(profiler, "counters/valu_heavy")
    statuses = {check.id: check.status for check in result.checks}
    assert (result.verdict, statuses["vector-instructions"], statuses["kernel-launches"]) == ("pass", "skip", "pass")


@pytest.mark.parametrize("profiler", ["1.4", "1.8", "rocprofv3"])
def test_a_launch_that_outlasts_its_time_limit_is_killed(launch, profiler):
    result = launch(profiler, "transferbench", "--timeout=5", "--env=NUM_ITERATIONS=1000000")
    assert ("launch", "timeout", None) in unexplained(result)
