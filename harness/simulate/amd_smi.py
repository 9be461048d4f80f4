"""Implements a mock of `amd-smi`, which supports the commands `list`, `xgmi` and `version` with `--json`."""

import json
import sys
import uuid
from pathlib import Path

from harness.simulate.driver import Driver, link_to
from harness.simulate.machines import Gpu
from harness.simulate.root import Root, unique_id

_ABSENT = "N/A"


def main(path: str) -> None:
    commands = {"list": _list, "xgmi": _xgmi, "version": _version}
    arguments = sys.argv[1:]
    if "--json" not in arguments or arguments[0] not in commands:
        sys.exit(f"the simulated amd-smi supports only {', '.join(commands)}, each with --json")
    print(json.dumps(commands[arguments[0]](Root.open(Path(path))), indent=4))


def _list(root: Root) -> object:
    return [
        {
            "gpu": index,
            "bdf": gpu.pci,
            "uuid": str(uuid.UUID(int=gpu.partition << 64 | unique_id(gpu))),
            "kfd_id": 1000 + gpu.bus * 8 + gpu.partition,
            "node_id": root.machine.nodes.index(gpu) + 1,
            "partition_id": gpu.partition,
        }
        for index, gpu in enumerate(root.machine.gpus)
    ]


def _version(root: Root) -> object:
    return [
        {
            "tool": "AMDSMI Tool (simulated)",
            "amdsmi_library_version": "26.3.0" if root.machine.profiler_has("sdma_usage") else "26.2.1",
            "rocm_version": root.machine.rocm,
            "amdgpu_version": (root.path / "sys/module/amdgpu/version").read_text().strip(),
        }
    ]


def _xgmi(root: Root) -> object:
    machine, driver = root.machine, Driver.read(root)

    def counts(gpu: Gpu) -> bool:
        return bool(machine.hive) and machine.supports(gpu, "xgmi.read")

    def total(gpu: Gpu, peer: Gpu, metric: str) -> object:
        if not counts(gpu) or peer.card == gpu.card or peer.partition:
            return _ABSENT
        return {"value": driver.total(gpu, metric, link_to(gpu, peer)), "unit": "KB"}

    def link_metrics(gpu: Gpu) -> object:
        return {
            "bit_rate": {"value": 32, "unit": "Gb/s"} if counts(gpu) else _ABSENT,
            "max_bandwidth": {"value": 512, "unit": "Gb/s"} if counts(gpu) else _ABSENT,
            "link_type": "XGMI" if machine.hive else "PCIE",
            "links": [
                {
                    "gpu": index,
                    "bdf": peer.pci,
                    "read": total(gpu, peer, "xgmi.read"),
                    "write": total(gpu, peer, "xgmi.write"),
                }
                for index, peer in enumerate(machine.gpus)
            ],
        }

    # The real amd-smi wraps the list of GPUs in a second list.
    gpus = [{"gpu": index, "bdf": gpu.pci, "link_metrics": link_metrics(gpu)} for index, gpu in enumerate(machine.gpus)]
    return {"xgmi_metric": [gpus]}
