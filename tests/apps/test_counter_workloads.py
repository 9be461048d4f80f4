import shutil
import subprocess

import pytest
from support import ROOT

pytestmark = pytest.mark.slow

COUNTERS = ROOT / "apps/counters"
NAMES = sorted(project.parent.name for project in COUNTERS.glob("*/CMakeLists.txt"))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("side", ["kernel", "control"])
def test_each_side_runs_and_is_checked_alone(workload, name, side):
    arguments = ["--only", side, "--launches", 2, "--blocks", 3, "--iterations", 37]
    done = workload(name, *arguments)
    assert (done.code, done.ledger.kernels) == (0, {f"{name}_{side}": 2})
    threads = 32 if (name, side) == ("wave_modes", "control") else 256
    assert [entry["grid"] for entry in done.logged("kernel")] == [[3 * threads, 1, 1]] * 2
    assert f"wrong result in {name}_{side}" in workload(name, *arguments, HARNESS_HOST_CORRUPT=1).err


@pytest.mark.parametrize(("arch", "size"), [("gfx1030", 32), ("gfx90a", 64)])
def test_wave_modes_counts_waves_of_the_gpus_size(workload, arch, size):
    done = workload("wave_modes", "-b", 10, HARNESS_HOST_DEVICES=f"0000:03:00.0,{arch},0")
    assert f"wave{size}: {10 * 256 // size} waves" in done.out and f"wave{size}: 10 waves" in done.out
    assert f"wave64: {10 * 4} waves" in done.out


@pytest.mark.parametrize(("name", "side"), [("wave_modes", "wave64"), ("wave_modes", "sparse"), ("mem_sizes", "64b")])
def test_the_further_kernels_are_checked_too(workload, name, side):
    assert workload(name, "--only", side).ledger.kernels == {f"{name}_{side}": 4}
    assert f"wrong result in {name}_{side}" in workload(name, "--only", side, HARNESS_HOST_CORRUPT=1).err


def test_run_all_tests_counts_passes_failures_and_missing_programs(programs, tmp_path):
    build = tmp_path / "a build"
    for name in NAMES:
        (build / name).mkdir(parents=True)
        shutil.copy(programs[name], build / name)

    def run_all(*options):
        done = subprocess.run(["bash", COUNTERS / "run_all_tests.sh", build, *options], capture_output=True, text=True)
        return done.returncode, done.stdout.splitlines()[-1]

    assert run_all() == (0, "14 passed, 0 failed")
    assert run_all("--device", "9") == (1, "0 passed, 14 failed")
    shutil.rmtree(build / "smem")
    assert run_all() == (1, "13 passed, 1 failed")
