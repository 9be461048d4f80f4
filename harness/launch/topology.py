"""Reads the GPUs and their XGMI links from the KFD driver's topology in sysfs."""

from pathlib import Path

from msgspec import Struct

from harness.errors import HarnessError

SYSFS = "sys/class/kfd/kfd/topology"
_XGMI = 11
_APU_ARCHS = {"gfx902", "gfx90c", "gfx1033", "gfx1035", "gfx1036", "gfx1103", *(f"gfx115{n}" for n in range(4))}
_MI300A = 0x74A0

Properties = dict[str, int]


class Node(Struct, frozen=True):
    """One GPU node: a card, or one partition of it."""

    number: int
    arch: str
    pci: str
    card: int
    """The number of the physical card. Cards are numbered in the order of their PCI addresses."""
    uuid: str | None
    render_minor: int
    apu: bool
    xgmi_peers: tuple[int, ...]
    """The numbers of the other cards to which this GPU has an XGMI link."""
    xgmi_ratings: tuple[int, ...] = ()
    """The rated bandwidth of the link to each card in `xgmi_peers`, in MB/s, or 0 if the driver gives none."""


class Topology(Struct, frozen=True):
    nodes: tuple[Node, ...] = ()
    """The GPU nodes in KFD's order, which is also the ROCm runtime's order."""
    denied: int = 0
    """The number of further GPUs that a device cgroup hides from this process."""


def read_topology(folder: Path) -> Topology:
    try:
        return _read(folder / "nodes")
    except OSError as error:
        raise HarnessError(f"{error.filename}: cannot read the GPU topology: {error.strerror}") from error


def _read(folder: Path) -> Topology:
    gpus: dict[int, Properties] = {}
    denied = 0
    for number in sorted(int(entry.name) for entry in folder.iterdir() if entry.name.isdecimal()):
        path = folder / str(number) / "properties"
        try:
            if _properties(path, "simd_count")["simd_count"]:
                gpus[number] = _properties(path, "gfx_target_version", "location_id")
        except PermissionError:
            denied += 1
    cards = _cards(gpus)
    nodes = []
    for number, gpu in gpus.items():
        arch = _arch(gpu["gfx_target_version"])
        links = _xgmi_neighbours(folder / str(number))
        peers = {cards[peer]: rating for peer, rating in links.items() if cards.get(peer) not in (None, cards[number])}
        nodes.append(
            Node(
                number,
                arch,
                _pci(gpu),
                cards[number],
                uuid=f"GPU-{gpu['unique_id']:016x}" if gpu.get("unique_id") else None,
                render_minor=gpu.get("drm_render_minor", 0),
                apu=arch in _APU_ARCHS or gpu.get("device_id") == _MI300A or gpu.get("cpu_cores_count", 0) > 0,
                xgmi_peers=tuple(sorted(peers)),
                xgmi_ratings=tuple(peers[card] for card in sorted(peers)),
            )
        )
    return Topology(tuple(nodes), denied)


def _properties(path: Path, *required: str) -> Properties:
    lines = map(str.split, path.read_text(encoding="utf-8-sig", errors="replace").splitlines())
    found = {line[0]: int(line[1]) for line in lines if len(line) == 2 and line[1].isdecimal()}
    for name in required:
        if name not in found:
            raise HarnessError(
                f"{path}: cannot read the GPU topology: the property {name} is missing or is not a number"
            )
    return found


def _xgmi_neighbours(node: Path) -> dict[int, int]:
    neighbours = {}
    for path in [*node.glob("io_links/*/properties"), *node.glob("p2p_links/*/properties")]:
        try:
            link = _properties(path, "type", "node_to")
        except PermissionError:
            continue  # the link leads to a GPU that this process may not use
        if link["type"] == _XGMI:
            neighbours[link["node_to"]] = link.get("max_bandwidth", 0)
    return neighbours


def _cards(gpus: dict[int, Properties]) -> dict[int, int]:
    """Maps each GPU node to its card.

    Two nodes are partitions of one card if they have the same unique_id, or are functions of the same PCI device.
    """
    cards: dict[int, int] = {}
    seen: dict[int | str, int] = {}
    for number, gpu in sorted(gpus.items(), key=lambda item: _pci(item[1])):
        device, function = _pci(gpu).split(".")
        unique_id = gpu.get("unique_id", 0)
        if unique_id and unique_id in seen:
            card = seen[unique_id]
        elif function != "0" and device in seen:
            card = seen[device]
        else:
            card = len(set(cards.values()))
        cards[number] = seen[unique_id] = seen[device] = card
    return cards


def _pci(gpu: Properties) -> str:
    location = gpu["location_id"]
    return f"{gpu.get('domain', 0):04x}:{location >> 8 & 0xFF:02x}:{location >> 3 & 0x1F:02x}.{location & 7}"


def _arch(version: int) -> str:
    return f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"
