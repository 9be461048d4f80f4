import errno
import json
import os
import tarfile
from pathlib import Path

import pytest
from support import DATA, needs_shared, run

from harness.errors import HarnessError
from harness.launch import smi
from harness.launch.collectors import choose
from harness.launch.machine import probe
from harness.launch.plan import Profiler, early_skip
from harness.launch.process import ToolError
from harness.launch.runtime import Runtime, ask_runtime, disagreements
from harness.launch.topology import SYSFS
from harness.options import Options
from harness.profiler.preset import Preset
from harness.simulate.root import create


def root_of(kind="mi300x"):
    root = create(Path(kind).absolute(), kind).path
    if kind != "container":
        (root / "bin/amd-smi").unlink()  # slow to start, and not needed where every GPU is ours
    return root


def doctor(*arguments):
    done = run("rocprof-harness", "doctor", "--json", *arguments)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def saved(name):
    with tarfile.open(DATA / f"kfd/{name}.tar.gz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall()
    return name


@needs_shared
def test_two_hives_of_mi210():
    found = doctor("--kfd", saved("mi210"))
    card = {gpu["node"]: gpu["card"] for gpu in found["gpus"]}
    assert (sorted(card), sorted(card.values())) == (list(range(2, 10)), list(range(8)))
    for gpu in found["gpus"]:
        hive = range(2, 6) if gpu["node"] < 6 else range(6, 10)
        assert gpu["xgmi_peers"] == sorted(card[node] for node in hive if node != gpu["node"])
        assert (gpu["arch"], gpu["partitions"], gpu["apu"]) == ("gfx90a", 1, False)
    assert found["gpus"][0]["pci"] == "0000:63:00.0"  # location_id 25344 is 0x6300
    assert "no counters" in found["lacks"]["xgmi"]
    assert doctor("--kfd", "mi210/topology/nodes")["gpus"] == found["gpus"]


@needs_shared
def test_partitions_of_mi300_are_not_cards():
    found = doctor("--kfd", f"{saved('mi300-cpx')}/topology")
    partitions = {gpu["card"]: gpu["partitions"] for gpu in found["gpus"]}
    assert (len(found["gpus"]), sorted(partitions.values()), found["lacks"]) == (63, [7] + [8] * 7, {})
    assert all(gpu["xgmi_peers"] == sorted({*range(8)} - {gpu["card"]}) for gpu in found["gpus"])


def test_partitions_with_ids_of_their_own_are_still_one_card():
    root = root_of("mi300x-cpx")
    for number, path in enumerate(root.glob(f"{SYSFS}/nodes/*/properties"), start=1):
        path.write_text(f"{path.read_text()}unique_id {number}\n")
    assert len(probe(root, {}).usable_cards) == 2


@pytest.mark.parametrize(
    ("kind", "cause"),
    [("mi300x", None), ("mi300a", None), ("mi250x", "revision 1.3"), ("pcie", "no two"), ("apu", "only one card")],
)
def test_xgmi_needs_links_and_counters(kind, cause):
    machine = probe(root_of(kind), {})
    found = Profiler(None, "1.4.0").lacks(machine, simulated=False).get("xgmi")
    assert found is None if cause is None else cause in found
    assert machine.visible[0].apu == (kind in ("mi300a", "apu"))


def test_an_unreadable_metrics_table_is_not_a_lack():
    root = root_of()
    for table in root.glob("sys/class/drm/*/device/gpu_metrics"):
        table.write_bytes(b"")
    assert "xgmi" not in Profiler(None, "1.4.0").lacks(probe(root, {}), simulated=False)


@pytest.mark.parametrize(
    ("masks", "cards"),
    [
        ({"ROCR": "0,3,2", "HIP": "0,1"}, [0, 3]),
        ({"ROCR": "1", "HIP": "1"}, []),
        ({"ROCR": "2,9,0"}, [2]),
        ({"ROCR": "1,1,0"}, [1]),
        ({"ROCR": "GPU-f60a51a10000000c,0"}, [1, 0]),
        ({"HIP": "0,0,1"}, [0, 1]),
        ({"HIP": "0, 1"}, [0]),
        ({"HIP": "", "CUDA": "2"}, [2]),
        ({"CUDA": "3"}, [3]),
        ({"CUDA": "3", "HIP": "2"}, [2]),
    ],
)
def test_masks_filter_and_reorder(masks, cards):
    env = {f"{name}_VISIBLE_DEVICES": mask for name, mask in masks.items()}
    assert [node.card for node in probe(root_of(), env).visible] == cards


def test_in_a_container_the_numbers_are_amd_smis_or_unknown():
    root = root_of("container")
    assert [(gpu.index, gpu.usable) for gpu in probe(root, {}).gpus()][:4] == [(None, 0), (0, 1), (None, 0), (1, 1)]
    (root / "bin/amd-smi").unlink()
    assert {gpu.index for gpu in probe(root, {}).gpus()} == {None}


def test_a_gpu_that_the_cgroup_denies_is_not_ours(monkeypatch):
    root, read_text = root_of(), Path.read_text

    def deny_node_2(path, **options):
        if "/nodes/2/" in str(path):
            raise PermissionError(errno.EPERM, "Operation not permitted")
        return read_text(path, **options)

    monkeypatch.setattr(Path, "read_text", deny_node_2)
    machine = probe(root, {})
    assert (len(machine.visible), machine.topology.denied, machine.visible[0].xgmi_peers) == (3, 1, (1, 2))


@pytest.mark.parametrize(
    "damage", [lambda path: path.write_text(""), lambda path: path.write_text("simd_count x"), os.remove]
)
def test_a_probe_that_broke_is_an_error(damage):
    root = root_of()
    damage(root / SYSFS / "nodes/1/properties")
    with pytest.raises(HarnessError, match="nodes/1/properties"):
        probe(root, {})


def test_each_obstacle_says_what_to_do():
    root = root_of()
    collection = choose(Preset(), Options(), probe(root, {}), {})
    skip = early_skip(Preset(min_gpus=1), Options(), probe(root, {}), None, {}, collection)
    assert (skip.reason, "--launcher" in skip.message) == ("no-profiler", True)
    (root / "dev/kfd").unlink()
    skip = early_skip(Preset(min_gpus=1), Options(), probe(root, {}), None, {}, collection)
    assert (skip.reason, "--device /dev/kfd" in skip.message) == ("no-gpu", True)


@pytest.mark.parametrize("wrap", [lambda gpus: gpus, lambda gpus: {"xgmi_metric": [gpus], "link_status": []}])
def test_the_drivers_totals_add_up_links(script, wrap):
    amounts = ["N/A", {"value": 5, "unit": "KB"}, {"value": 2, "unit": "MB"}, {"value": 2**64 - 1, "unit": "KB"}]
    links = [{"bdf": "peer", "read": amount, "write": "N/A"} for amount in amounts]
    answer = json.dumps(wrap([{"gpu": 0, "bdf": "0000:0C:00.0", "link_metrics": {"links": links}}]))
    assert smi.xgmi_links(script("amd-smi", f"echo '{answer}'")) == {"0000:0c:00.0": {"peer": {"read": 2053}}}


@pytest.mark.parametrize("body", ["echo ERROR", "exit 1", "echo []"])
def test_a_broken_amd_smi_gives_no_totals(script, body):
    with pytest.raises(ToolError):
        smi.xgmi_links(script("amd-smi", body))


HIP_PYTHON = """
def hipGetDeviceCount(): return {}
def hipDeviceGetPCIBusId(length, device): return 0, b"0000:%02X:00.0" % (5 + 7 * device)
"""


@pytest.mark.parametrize(
    ("count", "expected"),
    [
        ("0, 4", ""),
        ("0, 3", "0000:1a:00.0 as usable, but HIP does not see it"),
        ("__import__('os').abort()", "signal 6"),
    ],
)
def test_the_runtime_is_asked_in_a_child(monkeypatch, count, expected):
    Path("modules/hip").mkdir(parents=True)
    Path("modules/hip/__init__.py").touch()
    Path("modules/hip/hip.py").write_text(HIP_PYTHON.format(count))
    monkeypatch.syspath_prepend("modules")
    runtime = ask_runtime({**os.environ, "PYTHONPATH": "modules"})
    said = runtime.trouble or "".join(disagreements(runtime, probe(root_of(), {})))
    assert expected in said
    assert bool(said) == bool(expected)


def test_another_order_is_a_disagreement():
    machine = probe(root_of(), {})
    assert "order" in disagreements(Runtime([node.pci for node in reversed(machine.visible)]), machine)[0]


def test_doctor_says_what_can_run_and_why_not():
    text = run("rocprof-harness", "doctor", "--simulate", "--simulate-gpus", "1", "--rules", "gpu-connect").stdout
    assert "Simulated GPUs: 1 card" in text
    assert "cannot run: the launch needs 2 GPUs, but can use only 1" in text


def test_the_ctest_spec_has_one_gpu_of_each_card():
    doctor("--simulate", "--simulate-machine", "mi300x-cpx", "--write-ctest-spec", "spec.json")
    assert json.loads(Path("spec.json").read_text())["local"] == [{"gpus": [{"id": n, "slots": 1} for n in "08"]}]


def test_a_folder_that_is_no_topology_is_refused():
    done = run("rocprof-harness", "doctor", "--kfd", ".")
    assert (done.returncode, "not a KFD topology" in done.stderr) == (2, True)


def test_a_banner_before_the_json_of_amd_smi_is_passed_over(script):
    banner = "Permission needed to access required GPU device node(s):\n[x] /dev/dri/card0: Permission denied\n"
    tool = script("amd-smi", f"echo '{banner}'; echo '{json.dumps([{'gpu': 3, 'bdf': '0000:0C:00.0'}], indent=4)}'")
    assert smi.numbering(tool) == {"0000:0c:00.0": 3}


@pytest.mark.parametrize(("override", "arch"), [("10.3.0", "gfx1030"), ("9.0.10", "gfx90a"), ("", "gfx942")])
def test_code_is_built_for_the_architecture_that_the_runtime_will_load(override, arch):
    assert probe(root_of(), {}).code_archs({"HSA_OVERRIDE_GFX_VERSION": override}) == {arch}
