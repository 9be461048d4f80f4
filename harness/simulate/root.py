"""Creates a simulated machine in a folder.

The folder gets the sysfs and device files that the probe reads, and mocks of `rocprof-sys-run` and `amd-smi`.
"""

from __future__ import annotations

import json
import shlex
import struct
import sys
from collections.abc import Collection
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from harness.errors import UsageError
from harness.simulate.machines import MACHINES, Gpu, Machine

SLOWDOWNS = {
    "slow-link": "Copies between one pair of GPUs run at a quarter of the usual speed",
    "slow-node": "All copies on the machine run at a quarter of the usual speed",
}

_DESCRIPTION = "simulated.json"
_PROGRAMS = {"rocprof-sys-run": "profiler", "amd-smi": "amd_smi"}
_PCIE, _XGMI = 2, 11
_METRICS_BYTES = 320
_LINK_MB_S = 1000


class Root(Struct, frozen=True):
    path: Path
    machine: Machine
    fault: str | None

    @classmethod
    def open(cls, path: Path) -> Root:
        saved = json.loads((path / _DESCRIPTION).read_text())
        return cls(path, replace(MACHINES[saved["machine"]], cards=saved["cards"]), saved["fault"])

    def host_runtime(self, visible: Collection[str] = ()) -> dict[str, str]:
        """Returns the environment variables that make the `host` back end simulate this machine.

        The fault `slow-link` slows the copies between the last two visible cards.
        """
        variables = {"HARNESS_HOST_DEVICES": self.machine.host_devices}
        if self.fault == "slow-node":
            variables["HARNESS_HOST_SLOW"] = "all"
        elif self.fault == "slow-link":
            usable = [gpu for gpu in self.machine.gpus if gpu.accessible and (not visible or gpu.pci in visible)]
            if len(cards := sorted({gpu.card for gpu in usable})) < 2:
                raise UsageError("--inject slow-link: this fault needs at least two cards")
            ends = (gpu.pci.replace(":", "-") for gpu in usable if gpu.card in cards[-2:])
            variables["HARNESS_HOST_SLOW"] = ",".join(ends)
        return variables


def create(path: Path, name: str, cards: int | None = None, fault: str | None = None) -> Root:
    cards = MACHINES[name].cards if cards is None else cards
    _write(path / _DESCRIPTION, json.dumps({"format": 1, "machine": name, "cards": cards, "fault": fault}))
    root = Root.open(path)
    _write(path / "opt/rocm/.info/version", f"{root.machine.rocm}\n")
    _write(path / "sys/module/amdgpu/version", "6.19.14\n" if root.machine.profiler_has("sdma_usage") else "6.16.13\n")
    _write(path / "dev/kfd", "")
    _write_topology(path, root.machine)
    for program, module in _PROGRAMS.items():
        _write_program(path.resolve(), program, module)
    return root


def unique_id(gpu: Gpu) -> int:
    return 0xF60A_51A1_0000_0000 + gpu.bus


def _write_topology(path: Path, machine: Machine) -> None:
    nodes = path / "sys/class/kfd/kfd/topology/nodes"
    numbered = list(enumerate(machine.nodes, start=1))
    to_cpu = _XGMI if machine.linked_to_cpu else _PCIE
    cpu = {"cpu_cores_count": 96, "simd_count": 0, "gfx_target_version": 0, "drm_render_minor": 0, "hive_id": 0}
    _write_node(nodes, 0, cpu, [(number, to_cpu, 20) for number, _ in numbered])
    for number, gpu in numbered:
        minor = 127 + number
        peers = [
            (other, _XGMI, 13 if peer.card == gpu.card else 15)
            for other, peer in numbered
            if peer != gpu and (machine.hive or peer.card == gpu.card)
        ]
        _write_node(nodes, number, _properties(machine, gpu, minor), [(0, to_cpu, 20), *peers])
        if gpu.accessible:
            _write(path / f"dev/dri/renderD{minor}", "")
        if not gpu.partition:
            header = struct.pack("<HBB", _METRICS_BYTES, *machine.metrics_revision)
            _write(path / f"sys/class/drm/renderD{minor}/device/gpu_metrics", header.ljust(_METRICS_BYTES, b"\xff"))


def _properties(machine: Machine, gpu: Gpu, minor: int) -> dict[str, int]:
    digits = machine.arch.removeprefix("gfx")
    return {
        "cpu_cores_count": 0,
        "simd_count": 1216 // machine.partitions,
        "wave_front_size": 64 if digits.startswith("9") else 32,
        "gfx_target_version": int(digits[:-2]) * 10000 + int(digits[-2]) * 100 + int(digits[-1], 16),
        "vendor_id": 0x1002,
        "device_id": machine.device_id,
        "location_id": gpu.bus << 8 | gpu.partition,
        "domain": 0,
        "drm_render_minor": minor,
        "hive_id": machine.hive,
        "unique_id": unique_id(gpu),
    }


def _write_node(nodes: Path, number: int, properties: dict[str, int], links: list[tuple[int, int, int]]) -> None:
    _write(nodes / f"{number}/properties", _lines({**properties, "io_links_count": len(links), "p2p_links_count": 0}))
    for index, (other, kind, weight) in enumerate(links):
        link = {"type": kind, "node_from": number, "node_to": other, "weight": weight, "max_bandwidth": _LINK_MB_S}
        _write(nodes / f"{number}/io_links/{index}/properties", _lines(link))


def _write_program(path: Path, program: str, module: str) -> None:
    # A `#!` line cannot hold a path with a space, and `python -m` would import from the user's working directory.
    script = path / f"libexec/{module}.py"
    _write(script, f"from harness.simulate.{module} import main\n\nmain({str(path)!r})\n")
    _write(path / "bin" / program, f'#!/bin/sh\nexec {shlex.join([sys.executable, str(script)])} "$@"\n')
    (path / "bin" / program).chmod(0o755)


def _lines(properties: dict[str, int]) -> str:
    return "".join(f"{name} {value}\n" for name, value in properties.items())


def _write(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode(errors="surrogateescape"))
