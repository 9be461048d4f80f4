"""What the real AMD SMI reads from the modelled sysfs, for a program on the emulator. No profiler is needed."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.launch.emulator import describe
from harness.launch.rocm import rocm_home
from harness.simulate import virtual_gpus
from harness.simulate.driver import Driver
from harness.simulate.root import create

ROCM = rocm_home(os.environ)
EMULATOR = shutil.which("rocjitsu") or shutil.which(ROCM / "bin/rocjitsu")
COPIED_KB = 3 * 1024

pytestmark = [
    pytest.mark.real,
    pytest.mark.skipif(not EMULATOR, reason=f"there is no rocjitsu on the PATH or in {ROCM}/bin"),
    pytest.mark.skipif(not (ROCM / "lib/libamd_smi.so").exists(), reason=f"there is no AMD SMI in {ROCM}/lib"),
]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("bin") / "read_metrics"
    flags = ["-D__HIP_PLATFORM_AMD__", f"-I{ROCM}/include", f"-L{ROCM}/lib", f"-Wl,-rpath,{ROCM}/lib"]
    source = Path(__file__).with_name("read_metrics.cpp")
    subprocess.run(["c++", source, *flags, "-lamd_smi", "-lamdhip64", "-o", path], check=True)
    return path


def launch(command, root, **variables):
    env = {**os.environ, **virtual_gpus.environment(root, os.environ, (), emulated=True), **variables}
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=120, check=False)


@pytest.fixture
def read(program, tmp_path):
    """Runs the program, and returns the machine and the readings: by stage and name, a value for each GPU."""

    def run(fault=None, **variables):
        root = new_root(tmp_path, fault)
        config = tmp_path / "machine.json"
        config.write_text(json.dumps(describe(4)))
        done = launch([EMULATOR, "--config", config, "--", program], root, ROCJITSU_RUNTIME_DIR=tmp_path, **variables)
        assert done.returncode == 0, done.stderr
        readings = {}
        for line in map(json.loads, done.stdout.splitlines()):
            for name, value in line.items():
                readings.setdefault((line["stage"], name), []).append(value)
        return root, readings

    return run


def new_root(folder, fault=None):
    return create(folder / "node", "emulated", fault=fault)


def growth(readings, name, stage="after"):
    return [last - first for first, last in zip(readings["before", name], readings[stage, name], strict=True)]


def test_each_reading_follows_the_work_in_amd_smis_units(read):
    root, readings = read()
    assert growth(readings, "written") == [COPIED_KB, 0, 0, 0]
    assert growth(readings, "read") == [0, COPIED_KB, 0, 0]
    saved = +Driver.read(root).moved
    assert saved == {"0000:03:00.0 xgmi.write 1": COPIED_KB, "0000:04:00.0 xgmi.read 1": COPIED_KB}

    assert growth(readings, "bytes", "during") == [4_000_000, 4_000_000, 0, 0]  # rounded up to whole MB
    assert growth(readings, "bytes") == [0, 4_000_000, 0, 0]

    assert readings["during", "busy"] == [100, 0, 0, 0]
    assert readings["during", "watts"] == [135 + 500 + 100, 135, 135, 135]
    assert readings["during", "degrees"] == [44 + 40, 44, 44, 44]
    assert readings["during", "clocks"][:2] == [[2100, 1300], [132, 900]]
    assert readings["during", "links"] == [[16, 32, 16, 320]] * 4
    assert readings["before", "busy"] == readings["after", "busy"] == [0] * 4


@pytest.mark.parametrize("mask", ["HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"])
def test_a_mask_renumbers_hips_devices_and_not_amd_smis(read, mask):
    _, readings = read(**{mask: "3,1"})
    assert growth(readings, "written") == [0, 0, 0, COPIED_KB]
    assert growth(readings, "read") == [0, COPIED_KB, 0, 0]


def test_a_silent_gpu_stays_at_rest(read):
    _, readings = read("one-gpu-silent", HIP_VISIBLE_DEVICES="3,1")
    assert growth(readings, "written") == readings["during", "busy"] == [0] * 4
    assert growth(readings, "read") == [0, COPIED_KB, 0, 0]


def test_amd_smi_gives_all_ones_for_power_that_the_table_lacks(read):
    _, readings = read("power-unsupported")
    assert set(readings["during", "watts"]) <= {2**16 - 1, 2**32 - 1}


def test_the_hosts_own_sysfs_is_refused(program, tmp_path):
    done = launch([program], new_root(tmp_path))
    assert done.returncode == 2
    assert "expected the emulator's /sys/class/drm" in done.stderr
