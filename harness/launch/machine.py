"""Probes the machine: finds its GPUs, and which of them a workload can use."""

from __future__ import annotations

import errno
import os
import re
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from harness.errors import HarnessError, UsageError
from harness.launch import masks, smi
from harness.launch.process import ToolError
from harness.launch.tools import find_tool
from harness.launch.topology import SYSFS, Node, Topology, read_topology
from harness.run.phrases import KFD_DOES_NOT_OPEN, NO_GPU_LISTED
from harness.run.record import Gpu

_NO_ACCESS = (errno.EPERM, errno.EACCES, errno.ENOENT)


class Machine(Struct, frozen=True):
    root: Path
    topology: Topology
    accessible: tuple[Node, ...]
    """The GPUs whose device files this process can open."""
    visible: tuple[Node, ...]
    """The accessible GPUs that no mask, such as HIP_VISIBLE_DEVICES, hides. They are in HIP's order."""
    numbers: Mapping[Node, int]
    """Maps each GPU that the profiler can see to the index that it has in the profiler's output."""
    numbers_known: bool
    metrics_revisions: Mapping[Node, str | None]
    no_access: str | None = None
    """If no GPU is accessible, a message that gives the cause and the fix."""
    kfd_error: str | None = None

    @property
    def usable_cards(self) -> set[int]:
        return {node.card for node in self.visible}

    def gpus(self) -> list[Gpu]:
        return [
            Gpu(
                node.pci,
                node.arch,
                node.card,
                index=self.numbers.get(node) if self.numbers_known else None,
                usable=node in self.visible,
                xgmi_peers=list(node.xgmi_peers),
                metrics_revision=self.metrics_revisions.get(node),
                xgmi_ratings=list(node.xgmi_ratings),
            )
            for node in sorted(self.topology.nodes, key=lambda node: node.pci)
        ]

    def only(self, numbers: Sequence[int], origin: str) -> Machine:
        """Returns the machine with only these GPUs visible.

        `origin` says where the GPU numbers came from, such as `--gpus`, for the error message.
        """
        choices = {self.numbers[node]: node for node in self.visible}
        for number in numbers:
            if number not in choices:
                state = "is hidden by a device mask" if number in self.numbers.values() else "does not exist"
                usable = ",".join(map(str, sorted(choices)))
                raise UsageError(f"{origin}: GPU {number} {state}; the usable GPUs are {usable}")
        return replace(self, visible=tuple(choices[number] for number in dict.fromkeys(numbers)))

    def code_archs(self, env: Mapping[str, str]) -> set[str]:
        """Returns the architectures to compile for.

        If HSA_OVERRIDE_GFX_VERSION is set, the runtime loads code only for that architecture.
        """
        if override := re.fullmatch(r"(\d+)\.(\d+)\.(\d+)", env.get("HSA_OVERRIDE_GFX_VERSION", "")):
            major, minor, stepping = map(int, override.groups())
            return {f"gfx{major}{minor:x}{stepping:x}"}
        return {node.arch for node in self.visible or self.topology.nodes}

    def mask(self) -> str:
        """Returns the value of ROCR_VISIBLE_DEVICES that selects exactly the visible GPUs."""
        return ",".join(str(self.accessible.index(node)) for node in self.visible)


def probe(root: Path, env: Mapping[str, str], *, ask_amd_smi: bool = True) -> Machine:
    topology = read_topology(root / SYSFS) if os.path.lexists(root / SYSFS) else Topology()
    kfd_error = _why_not_open(root / "dev/kfd")
    accessible = (
        () if kfd_error else tuple(node for node in topology.nodes if not _why_not_open(_render_node(root, node)))
    )
    reported = _smi_numbers(root, env, accessible) if ask_amd_smi else None
    numbers = reported or _pci_order(accessible or topology.nodes)
    return Machine(
        root,
        topology,
        accessible,
        masks.visible(accessible, env),
        numbers,
        # Whether AMD SMI numbers inaccessible GPUs depends on how access to them is denied.
        numbers_known=bool(reported) or (not topology.denied and accessible == topology.nodes),
        metrics_revisions={node: _metrics_revision(root, node) for node in topology.nodes},
        no_access=None if accessible else _why_no_access(topology, kfd_error),
        kfd_error=kfd_error,
    )


def saved_machine(folder: Path) -> Machine:
    """Reads a saved copy of another machine's KFD topology. This machine's devices and masks are ignored."""
    places = (folder.parent if folder.name == "nodes" else folder, folder / "topology", folder / SYSFS)
    found = next((place for place in places if (place / "nodes").is_dir()), None)
    if not found:
        raise UsageError(f"{folder}: this is not a KFD topology; expected a copy of /{SYSFS}, with its nodes/ folder")
    topology = read_topology(found)
    nodes = topology.nodes
    no_access = None if nodes else f"{folder} lists no GPU"
    revisions = {node: _metrics_revision(folder, node) for node in nodes}
    return Machine(folder, topology, nodes, nodes, _pci_order(nodes), True, revisions, no_access)


def _why_no_access(topology: Topology, kfd_error: str | None) -> str:
    fix = "in Slurm, ask for GPUs with --gpus or --gres; in a container, pass --device /dev/dri"
    if topology.denied and not topology.nodes:
        return f"this job is denied access to all {topology.denied} of the machine's GPUs; {fix}"
    if not topology.nodes:
        return f"{NO_GPU_LISTED} in /{SYSFS}; use a machine with an AMD GPU and the amdgpu driver"
    if kfd_error:
        return (
            f"{KFD_DOES_NOT_OPEN} ({kfd_error}); join the group that owns it, or in a container pass --device /dev/kfd"
        )
    return f"none of the GPUs' /dev/dri/renderD* files can be opened; join the group that owns those files; {fix}"


def _render_node(root: Path, node: Node) -> Path:
    return root / f"dev/dri/renderD{node.render_minor}"


def _why_not_open(device: Path) -> str | None:
    """Returns the error message if a device file is absent or forbidden, or None if it can be opened.

    Any other error is a fault of the driver, and raises HarnessError.
    """
    try:
        os.close(os.open(device, os.O_RDWR))
    except OSError as error:
        if error.errno not in _NO_ACCESS:
            raise HarnessError(f"{device}: the driver failed to open this device: {error.strerror}") from error
        return error.strerror
    return None


def _pci_order(nodes: Sequence[Node]) -> dict[Node, int]:
    return {node: number for number, node in enumerate(sorted(nodes, key=lambda node: node.pci))}


def _smi_numbers(root: Path, env: Mapping[str, str], nodes: Sequence[Node]) -> dict[Node, int] | None:
    if nodes and len({node.pci for node in nodes}) == len(nodes) and (amd_smi := find_tool("amd-smi", root, env)):
        with suppress(ToolError, KeyError):
            numbers = smi.numbering(amd_smi)
            return {node: numbers[node.pci] for node in nodes}
    return None


def _metrics_revision(root: Path, node: Node) -> str | None:
    """Returns the revision of a GPU's gpu_metrics table, such as `1.5`. It is in the table's third and fourth bytes."""
    with suppress(OSError, IndexError):
        header = (root / f"sys/class/drm/renderD{node.render_minor}/device/gpu_metrics").read_bytes()
        return f"{header[2]}.{header[3]}"
    return None


def host_name() -> str:
    return os.environ.get("SLURMD_NODENAME") or socket.gethostname()
