"""The versions of the kernel, driver, firmware and profiler commit."""

import platform
import shutil

from support import DATA, edit_json, needs_shared

from harness.launch.machine import probe
from harness.launch.versions import system_versions
from harness.run.run import open_run
from harness.simulate.root import create


def test_a_launch_records_them_and_a_check_reads_only_the_record(launched, script):
    answer = "rocprof-sys-run v1.8.0 (rev: 994ddf73712a, x86_64-linux-gnu)"
    folder, record, _ = launched(launcher=script("rocprof-sys-run", f'[ "$1" != --version ] || echo "{answer}"'))
    assert (record["versions"]["kernel"], record["versions"]["profiler_commit"]) == (platform.release(), "994ddf73712a")
    edit_json(folder / "run.json", lambda record: record.update(versions={"driver": "6.8.5"}))
    assert open_run(folder).info().versions == {"driver": "6.8.5"}


def test_gpus_with_different_firmware(tmp_path):
    root = create(tmp_path / "root", "mi300x", 2).path
    for node, version in ((1, 92), (2, 94)):
        with (root / f"sys/class/kfd/kfd/topology/nodes/{node}/properties").open("a") as properties:
            properties.write(f"fw_version {version}\nsdma_fw_version 9\n")
    (root / "sys/class/drm/renderD128/device/vbios_version").write_text("113-M3000100-102\n")
    found = system_versions(probe(root, {}, ask_amd_smi=False))
    assert (found["firmware"], found["kernel"]) == ("MEC 92/94, SDMA 9, VBIOS 113-M3000100-102", "")


@needs_shared
def test_the_profilers_own_files_tell_some(tmp_path):
    shutil.copyfile(DATA / "real/w7800-api-only/1423019_results.db", tmp_path / "1423019_results.db")
    shutil.copyfile(DATA / "real/logs/run-succeeds-with-backtrace.log", tmp_path / "console.log")
    assert open_run(tmp_path).info().versions == {
        "kernel": "6.8.0-64-generic",
        "firmware": "MEC 542, SDMA 24",
        "profiler_commit": "7d8d67caa89fa74c3a4c23078eb0f9c89c316b97",
    }
