"""Runs the real profiler on a simulated machine, by preloading the library in `apps/backends/virtual`."""

import json
import os
import sys
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path

from harness.errors import HarnessError, UsageError
from harness.launch.build import build_virtual_gpus
from harness.simulate.activity import COPY_KERNEL, LARGEST_KERNEL_COPY, Activity, Event
from harness.simulate.driver import Driver, counter_key, link_to
from harness.simulate.machines import Gpu
from harness.simulate.root import SLOWDOWNS, Root
from harness.simulate.sensors import Sensors

FAULTS = {
    "driver-counts-nothing": "No XGMI counter increases, and neither do amd-smi's totals",
    "one-gpu-silent": "All readings of one GPU are frozen",
    "power-unsupported": 'AMD SMI answers "not supported" for power',
    **SLOWDOWNS,
}
"""The faults that `--inject` supports with the real profiler. They alter the simulated machine, and edit no file."""

_TIME_TO_SETTLE = 60 * 10**9
"""The time, in ns, after which the simulated sensors have settled under a constant load."""


def main() -> None:
    """Prints the environment variables for the virtual GPUs.

    The arguments are a machine's root folder, `emulated` or `virtual`, and the PCI addresses of the visible GPUs.
    """
    root, kind, *visible = sys.argv[1:]
    try:
        print(json.dumps(environment(Root.open(Path(root)), os.environ, visible, emulated=kind == "emulated")))
    except HarnessError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_code)


def environment(
    root: Root, inherited: Mapping[str, str], visible: Collection[str], *, emulated: bool = False
) -> dict[str, str]:
    """Returns the environment variables that make the real profiler see the simulated machine.

    The caller adds them to the environment `inherited`. `visible` lists the PCI addresses of the GPUs that the workload
    may use, and an empty list allows all GPUs. The fault `one-gpu-silent` applies to the last visible GPU.
    """
    if root.fault and root.fault not in FAULTS:
        raise UsageError(f"--inject {root.fault}: the real profiler supports only these faults: {', '.join(FAULTS)}")
    if emulated and root.fault in SLOWDOWNS:
        raise UsageError(
            f"--inject {root.fault}: no check can detect this fault, because the emulator skips bandwidth checks"
        )
    library = build_virtual_gpus(inherited, say=lambda _: None, emulated=emulated)
    if set(":;") & set(str(library.parent)):
        raise HarnessError(
            f"{library}: a library cannot be preloaded from a path that contains : or ;. "
            "Set XDG_CACHE_HOME to a folder without these characters"
        )
    return {
        # A preloaded library overrides the functions of ROCm's libraries, whatever RPATH the profiler has.
        # LD_PRELOAD cannot hold a path with a space, so the folder goes into LD_LIBRARY_PATH.
        "LD_PRELOAD": _prepend(library.name, inherited.get("LD_PRELOAD")),
        "LD_LIBRARY_PATH": _prepend(str(library.parent), inherited.get("LD_LIBRARY_PATH")),
        # The profiler loads the HIP library at start-up, and warns if it cannot find the library.
        **({} if emulated else {"ROCPROFSYS_ROCTRACER_LIBAMDHIP64": str(library)}),
        **root.host_runtime(visible),
        "HARNESS_VIRTUAL_GPUS": str(_describe(root, visible)),
    }


def _prepend(first: str, rest: str | None) -> str:
    return f"{first}:{rest}" if rest else first


def _describe(root: Root, visible: Collection[str]) -> Path:
    """Writes the machine description that the preloaded library reads, and returns its folder."""
    machine, path = root.machine, root.path.resolve()
    folder, totals = path / "var/virtual-gpus", path / "var/xgmi"
    folder.mkdir(parents=True, exist_ok=True)
    totals.mkdir(exist_ok=True)
    whole_machine = {
        "gpus": len(machine.gpus),
        "arch": machine.arch,
        "product": f"Simulated {machine.product}",
        "hive": machine.hive,
        "topology": path / "sys/class/kfd/kfd/topology/nodes",
        "xgmi_totals": totals,
        "copy_kernel": COPY_KERNEL,
        "largest_kernel_copy": LARGEST_KERNEL_COPY,
        "counts_xgmi": int(root.fault != "driver-counts-nothing"),
        "supports_power": int(root.fault != "power-unsupported"),
    }
    _write_properties(folder / "machine", whole_machine)
    last_card = max((gpu.card for gpu in machine.gpus if not visible or gpu.pci in visible), default=None)
    for index, gpu in enumerate(machine.gpus):
        one_gpu = {
            "pci": gpu.pci,
            "card": gpu.card,
            "node": machine.nodes.index(gpu) + 1,
            "silent": int(root.fault == "one-gpu-silent" and gpu.card == last_card),
            **{f"link_to_card.{peer.card}": link_to(gpu, peer) for peer in machine.gpus if peer.card != gpu.card},
            **_readings(root, gpu),
        }
        _write_properties(folder / f"gpu{index}", one_gpu)
    return folder


def _readings(root: Root, gpu: Gpu) -> dict[str, object]:
    """Returns a GPU's sensor readings for three states: idle, running kernels and copying data.

    The preloaded library interpolates between these readings.
    """
    since_boot = Driver(root, Counter())  # The preloaded library adds the traffic of earlier runs.
    throughout = Event(0, _TIME_TO_SETTLE, tid=0, gpu=gpu, source=gpu, destination=gpu)
    loads = {"idle": Activity(), "computing": Activity(kernels=[throughout]), "moving": Activity(traffic=[throughout])}
    found: dict[str, object] = {}
    for load, activity in loads.items():
        for (metric, link), (first, last) in Sensors(since_boot, activity, [0, _TIME_TO_SETTLE]).read(gpu).items():
            name = metric if link is None else f"{metric}.{link}"
            found[f"{load}.{name}"] = first if load == "idle" else last
            if link is not None:
                found[f"counter.{name}"] = counter_key(gpu, metric, link)
    return found


def _write_properties(path: Path, properties: Mapping[str, object]) -> None:
    path.write_bytes(os.fsencode("".join(f"{name} {value}\n" for name, value in properties.items())))
