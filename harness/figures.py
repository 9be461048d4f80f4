"""What the labels of a measurement mean, and how a figure is put into words."""

import math
from collections.abc import Iterable, Sequence

from harness.grouping import grouped
from harness.result import Measured, Measurement

PLACES = ("gpu", "source", "destination", "rank")
"""The labels that say where a figure is from. Figures that differ in no other are peers."""

BANDWIDTH = "bandwidth"
"""The capability that a run lacks if its times say nothing about GPUs, as on an emulator."""
KERNEL_TIME = "kernel_time"
"""The name under which the history keeps a kernel's mean duration."""
OF_THE_TOPOLOGY = ("xgmi_reach", "xgmi_width", "xgmi_speed", "pcie_width", "pcie_speed")
HIGHEST_RATES = {
    "link_bandwidth": (10_000, "GB/s"),
    "memory_bandwidth": (100_000, "GB/s"),
    "host_to_device_bandwidth": (10_000, "GB/s"),
    "device_to_host_bandwidth": (10_000, "GB/s"),
    "host_bandwidth": (10_000, "GB/s"),
    "gemm": (50_000_000, "GFLOPS"),
}
"""Each is several times what any hardware reaches, even from its caches. An APU copies to the host at memory speed."""

PRECISIONS = ("FP64", "FP32", "FP16", "BF16", "FP8")
LABEL_VALUES = {
    "executor": ("GFX", "GFX (remote read)", "DMA", "CPU", "NIC"),
    "precision": PRECISIONS,
    "link": ("xgmi", "other"),
    "load": ("alone", "together", "resting", "shared"),
}
"""All that the built-in workloads write. Other labels hold names and numbers."""
_OF_A_LEDGER = ("workload", "rank", "load")
_OF_COPIES = (*_OF_A_LEDGER, "executor", "bytes", "model")
BUILT_IN_LABELS = {
    "link_bandwidth": (*_OF_COPIES, "source", "destination", "link", "rating", "arrays"),
    "memory_bandwidth": (*_OF_COPIES, "gpu", "arrays"),
    "host_to_device_bandwidth": (*_OF_COPIES, "gpu"),
    "device_to_host_bandwidth": (*_OF_COPIES, "gpu"),
    "host_bandwidth": (*_OF_A_LEDGER, "executor", "bytes", "source", "destination"),
    "gemm": (*_OF_A_LEDGER, "gpu", "model", "precision", "size"),
    **dict.fromkeys(OF_THE_TOPOLOGY, ("gpu", "model")),
    **dict.fromkeys(("work_time", "region_cost", "overhead"), ("workload", "rank", "mode")),
}
"""The labels that each built-in measurement can have."""

_SHORTEST_KERNEL_NS = 100
_LONGEST_WAIT_NS = 10e9
"""A small copy or GEMM is mostly latency, so it may have any rate that finishes it within this time."""
_LOWEST_RATES = {"GB/s": 0.01, "GFLOPS": 2}
"""One lane of the first PCIe carries 0.25 GB/s, and the smallest GPUs reach tens of GFLOPS in FP64."""
_TELLING = ("executor", "precision", "mode", "kernel")
_COSTS = ("s", "ms", "µs", "us", "ns", "x")

Key = tuple[str, str, tuple[tuple[str, str], ...]]


def identity(figure: Measurement) -> Key:
    """The same for that figure in any run."""
    return figure.name, figure.unit, tuple(sorted(figure.labels.items()))


def kind(figure: Measurement) -> Key:
    """The same for its peers."""
    return figure.name, figure.unit, tuple(sorted(item for item in figure.labels.items() if item[0] not in PLACES))


def is_peak(figure: Measurement) -> bool:
    """GPUs that rest between rounds drop their clocks, and ranks that share a GPU hold each other up."""
    return figure.labels.get("load") not in ("resting", "shared")


def higher_is_better(figure: Measurement) -> bool:
    return figure.unit not in _COSTS


def is_rate(figure: Measurement) -> bool:
    """True for bandwidth and arithmetic that a workload timed, in any multiple of their units."""
    return figure.name in HIGHEST_RATES or figure.unit.endswith(("B/s", "FLOPS"))


def highest_possible(rate: Measurement) -> float:
    """For a built-in rate."""
    if rate.name == "gemm" and (work := _work(rate)):
        return min(HIGHEST_RATES["gemm"][0], work / _SHORTEST_KERNEL_NS)
    # A kernel that only reads or only writes may never use its link.
    return HIGHEST_RATES["memory_bandwidth" if "arrays" in rate.labels else rate.name][0]


def lowest_possible(rate: Measurement) -> float:
    """For a built-in rate. It is 0 where the labels do not say how much work was timed."""
    return min(_LOWEST_RATES[HIGHEST_RATES[rate.name][1]], _work(rate) / _LONGEST_WAIT_NS)


def _work(rate: Measurement) -> int:
    """The operations of one GEMM or the bytes of one copy, or 0."""
    label = rate.labels.get("size" if rate.name == "gemm" else "bytes", "")
    count = int(label) if label.isdecimal() and len(label) < 20 else 0
    return 2 * count**3 if rate.name == "gemm" else count


def is_impossible(figure: Measurement) -> bool:
    """False where nothing is known about the name or its unit."""
    if figure.name not in HIGHEST_RATES:
        return False
    return figure.value <= 0 or (
        figure.unit == HIGHEST_RATES[figure.name][1]
        and (figure.value < lowest_possible(figure) or figure.value > highest_possible(figure))
    )


def merit(figure: Measurement) -> float:
    """Sorts measurements of one kind from the worst to the best."""
    if higher_is_better(figure):
        return figure.value
    return -figure.value if figure.value > 0 else -math.inf


def usual(values: Iterable[float]) -> float:
    """What healthy ones reach: the upper quartile. One slow GPU of three slows most links, and so the median."""
    ordered = sorted(values)
    return ordered[len(ordered) * 3 // 4]


def usual_of(peers: Iterable[Measurement]) -> float:
    """The same for a cost, of which less is better."""
    alike = list(peers)
    sign = 1 if higher_is_better(alike[0]) else -1
    return sign * usual(sign * one.value for one in alike)


def share(figure: Measurement, of: float) -> float:
    """Its speed against that of another value. A figure of 0 or less is no speed at all."""
    if figure.value <= 0:
        return 0
    if of <= 0:
        return 1
    return figure.value / of if higher_is_better(figure) else of / figure.value


def at_least(share: float) -> str:
    return "the same" if share == 1 else f"at least {share:.0%}"


def spreads(found: Iterable[Measurement]) -> list[str]:
    """`link_bandwidth 45.1 to 48.3 GB/s`, for each name."""
    return [f"{name} {_spread(own)}" for name, own in grouped(found, lambda one: one.name).items()]


def spreads_by_title(found: Iterable[Measurement]) -> dict[str, str]:
    return {words: _spread(own) for words, own in grouped(found, title).items()}


def _spread(alike: Sequence[Measurement]) -> str:
    extremes = (amount(extreme(one.value for one in alike), "") for extreme in (min, max))
    return f"{' to '.join(dict.fromkeys(extremes))} {alike[0].unit}".rstrip()


def title(figure: Measurement) -> str:
    """`link_bandwidth (DMA)`."""
    telling = ", ".join(figure.labels[label] for label in _TELLING if label in figure.labels)
    return f"{figure.name} ({telling})" if telling else figure.name


def amount(value: float, unit: str) -> str:
    return f"{value:,.0f} {unit}".rstrip() if abs(value) >= 1000 else f"{value:.3g} {unit}".rstrip()


def ends(link: Measured) -> tuple[str, str]:
    return _end(link, "source", link.gpu), _end(link, "destination", link.peer)


def place(figure: Measured) -> str:
    """`GPU 2 to GPU 3`, `GPU 2`, `rank 1` or nothing."""
    if "source" in figure.labels:
        return " to ".join(ends(figure))
    return _end(figure, "gpu", figure.gpu) or (f"rank {figure.labels['rank']}" if "rank" in figure.labels else "")


def subject(figure: Measured) -> str:
    """That of a finding about it."""
    return f"{figure.name} {place(figure)}"


def _end(figure: Measured, label: str, gpu: int | None) -> str:
    """A GPU with no number goes by its PCI address."""
    return figure.labels.get(label, "") if gpu is None else f"GPU {gpu}"
