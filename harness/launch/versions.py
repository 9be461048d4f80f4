"""Reads the versions of a machine's kernel, GPU driver and firmware."""

from pathlib import Path

from harness.launch.machine import Machine
from harness.launch.topology import SYSFS, Node
from harness.run.versions import firmware_text


def system_versions(machine: Machine) -> dict[str, str | None]:
    """Returns the kernel, driver and firmware versions. The driver's is empty if amdgpu came with the kernel."""
    root = machine.root
    gpus = [_firmware(root, node) for node in machine.topology.nodes]
    return {
        "kernel": _text(root / "proc/sys/kernel/osrelease"),
        "driver": _text(root / "sys/module/amdgpu/version"),
        "firmware": firmware_text({part: [gpu[part] for gpu in gpus] for part in next(iter(gpus), ())}),
    }


def _firmware(root: Path, node: Node) -> dict[str, str]:
    """Returns a GPU's firmware versions. The MEC runs kernels, SDMA copies memory, and the SMC supplies metrics."""
    lines = _text(root / SYSFS / f"nodes/{node.number}/properties").splitlines()
    properties = {name: value for name, _, value in (line.partition(" ") for line in lines)}
    device = root / f"sys/class/drm/renderD{node.render_minor}/device"
    return {
        "MEC": properties.get("fw_version", ""),
        "SDMA": properties.get("sdma_fw_version", ""),
        "SMC": _text(device / "fw_version/smc_fw_version"),
        "VBIOS": _text(device / "vbios_version"),
    }


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
