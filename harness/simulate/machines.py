"""Describes the machines that can be simulated. Each is modelled on a real kind of machine."""

from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from harness.profiler.versions import RELEASES, Release, has

MAX_CARDS = 32


class Gpu(Struct, frozen=True):
    """One GPU in KFD's topology. It is either a whole card or one partition of a card."""

    card: int
    partition: int
    accessible: bool
    """True if this job may open the GPU's render node."""
    bus: int

    @property
    def pci(self) -> str:
        return f"0000:{self.bus:02x}:00.{self.partition}"


class Machine(Struct, frozen=True, dict=True):
    description: str
    product: str = "MI300X"
    arch: str = "gfx942"
    device_id: int = 0x74A1
    cards: int = 4
    partitions: int = 1
    linked: bool = True
    """True if the cards form one XGMI hive."""
    linked_to_cpu: bool = False
    metrics_revision: tuple[int, int] = (1, 6)
    unsupported: tuple[str, ...] = ()
    """The metrics that the cards do not support. The driver returns a value with all bits set for them."""
    power_on_even_dies_only: bool = False
    shared: bool = False
    """True if sysfs also shows cards that belong to other jobs, alternating with this job's cards."""
    reordered: bool = False
    first_bus: int = 5
    bus_step: int = 7
    profiler: str = "1.4.0"
    rocm: str = "7.11.0"

    @cached_property
    def nodes(self) -> list[Gpu]:
        """Returns all GPUs that sysfs lists, in KFD's order."""
        cards = list(range(self.cards * (2 if self.shared else 1)))
        if self.reordered:
            cards = cards[1::2][::-1] + cards[::2]
        return [
            Gpu(card, part, accessible=not self.shared or card % 2 == 1, bus=self.first_bus + self.bus_step * card)
            for card in cards
            for part in range(self.partitions)
        ]

    @cached_property
    def gpus(self) -> list[Gpu]:
        """Returns the GPUs that AMD SMI and the profiler can use, sorted by PCI address as AMD SMI numbers them."""
        return sorted((gpu for gpu in self.nodes if gpu.accessible), key=lambda gpu: gpu.pci)

    @property
    def hive(self) -> int:
        return 0xCBAA_D0C5_11E5_0001 if self.linked and len({gpu.card for gpu in self.nodes}) > 1 else 0

    @property
    def host_devices(self) -> str:
        """Returns the value of `HARNESS_HOST_DEVICES`, which tells the `host` back end which GPUs to simulate.

        The value has no colons, because the real launcher removes duplicates from colon-separated values.
        """
        devices = (f"{gpu.pci},{self.arch},{int(bool(self.hive))}" for gpu in self.nodes if gpu.accessible)
        return ";".join(devices).replace(":", "-")

    def profiler_has(self, feature: str) -> bool:
        return has(self.profiler, feature)

    def supports(self, gpu: Gpu, metric: str) -> bool:
        if gpu.partition:
            return metric in ("gpu.memory", "gpu.sdma")
        if metric.startswith("xgmi.") or metric in ("pcie.total", "pcie.bandwidth"):
            return (1, 4) <= self.metrics_revision < (2, 0) and metric not in self.unsupported
        if metric == "gpu.power" and self.power_on_even_dies_only:
            return gpu.card % 2 == 0
        return metric not in self.unsupported


_MI300X = Machine("4 MI300X cards joined by XGMI")


def _with_release(release: Release) -> Machine:
    profiler, rocm = (".".join([*number.split("."), "0"][:3]) for number in (release.version, release.rocm))
    return replace(
        _MI300X, description=f"mi300x with profiler {profiler} and ROCm {rocm}", profiler=profiler, rocm=rocm
    )


MACHINES = {
    "mi300x": _MI300X,
    "mi300x-cpx": replace(
        _MI300X,
        description="2 MI300X cards with 8 partitions each; only the first partition of a card reports all metrics",
        cards=2,
        partitions=8,
    ),
    "mi300a": Machine(
        "4 MI300A APUs joined by XGMI, which do not report PCIe bandwidth",
        product="MI300A",
        device_id=0x74A0,
        linked_to_cpu=True,
        unsupported=("pcie.total", "pcie.bandwidth"),
    ),
    "mi250x": Machine(
        "8 MI250X dies with XGMI links but no XGMI counters; only half of them report power",
        product="MI250X",
        arch="gfx90a",
        device_id=0x7408,
        cards=8,
        linked_to_cpu=True,
        metrics_revision=(1, 3),
        power_on_even_dies_only=True,
    ),
    "pcie": Machine(
        "2 Radeon PRO W7800 cards with no XGMI and no power readings",
        product="Radeon PRO W7800",
        arch="gfx1100",
        device_id=0x745E,
        cards=2,
        linked=False,
        metrics_revision=(1, 3),
        unsupported=("gpu.power",),
    ),
    "apu": Machine(
        "a consumer APU",
        product="Radeon 780M",
        arch="gfx1103",
        device_id=0x15BF,
        cards=1,
        linked=False,
        metrics_revision=(2, 1),
        unsupported=("pcie.width", "pcie.speed"),
    ),
    "container": replace(_MI300X, description="a container that sees 8 MI300X cards and can open only 4", shared=True),
    "reordered": replace(
        _MI300X,
        description="8 MI300X cards that KFD and HIP list in an order other than PCI order",
        cards=8,
        reordered=True,
    ),
    "emulated": replace(
        _MI300X,
        description="the machine that --emulator uses: 4 MI300X cards with the emulator's PCI addresses",
        metrics_revision=(1, 5),
        first_bus=3,
        bus_step=1,
    ),
    **{f"profiler-{release.version}": _with_release(release) for release in RELEASES},
    "later-profiler": _with_release(RELEASES[-1]),
}
