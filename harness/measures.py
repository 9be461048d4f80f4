"""Interprets the labels of measurements, decides which values are possible, and formats them for messages."""

import math
from collections.abc import Iterable, Sequence

from harness.grouping import grouped
from harness.result import Measured, Measurement

PLACES = ("gpu", "source", "destination", "rank")
"""The labels that say where a measurement was taken.

Measurements that differ only in these labels are compared with each other, such as one bandwidth on GPUs 0 and 1.
"""

BANDWIDTH = "bandwidth"
"""The capability that checks of speed require. Simulated and emulated GPUs lack it, as their speeds mean nothing."""
KERNEL_TIME = "kernel_time"
"""The measurement name that the `--history` database uses for a kernel's mean duration."""
TOPOLOGY_MEASUREMENTS = ("xgmi_reach", "xgmi_width", "xgmi_speed", "pcie_width", "pcie_speed")
HIGHEST_RATES = {
    "link_bandwidth": (10_000, "GB/s"),
    "memory_bandwidth": (100_000, "GB/s"),
    "host_to_device_bandwidth": (10_000, "GB/s"),
    "device_to_host_bandwidth": (10_000, "GB/s"),
    "host_bandwidth": (10_000, "GB/s"),
    "gemm": (50_000_000, "GFLOPS"),
}
"""The upper limit and the unit of each built-in bandwidth and FLOPS measurement.

Each limit is several times what any hardware reaches, even from its caches. The limits for host copies are high because
an APU copies at memory speed.
"""

PRECISIONS = ("FP64", "FP32", "FP16", "BF16", "FP8")
LABEL_VALUES = {
    "executor": ("GFX", "GFX (remote read)", "DMA", "CPU", "NIC"),
    "precision": PRECISIONS,
    "link": ("xgmi", "other"),
    "load": ("alone", "together", "resting", "shared"),
}
"""The valid values of each measurement label that has a fixed set of values. Other labels may hold any text."""
_LEDGER_LABELS = ("workload", "rank", "load")
_COPY_LABELS = (*_LEDGER_LABELS, "executor", "bytes", "model")
BUILT_IN_LABELS = {
    "link_bandwidth": (*_COPY_LABELS, "source", "destination", "link", "rating", "arrays"),
    "memory_bandwidth": (*_COPY_LABELS, "gpu", "arrays"),
    "host_to_device_bandwidth": (*_COPY_LABELS, "gpu"),
    "device_to_host_bandwidth": (*_COPY_LABELS, "gpu"),
    "host_bandwidth": (*_LEDGER_LABELS, "executor", "bytes", "source", "destination"),
    "gemm": (*_LEDGER_LABELS, "gpu", "model", "precision", "size"),
    **dict.fromkeys(TOPOLOGY_MEASUREMENTS, ("gpu", "model")),
    **dict.fromkeys(("work_time", "region_cost", "overhead"), ("workload", "rank", "mode")),
}
"""The labels that each built-in measurement can have."""

_SHORTEST_KERNEL_NS = 100
_MAX_WAIT_NS = 10e9
"""The longest time that one small copy or GEMM can plausibly take, in nanoseconds.

It lowers the minimum plausible rate for small operations, whose time is mostly latency. For example, a copy of 1 KB is
plausible at any rate above 1 KB per 10 s.
"""
_LOWEST_RATES = {"GB/s": 0.01, "GFLOPS": 2}
"""The lower limit of a rate, by unit.

One PCIe 1.0 lane carries 0.25 GB/s, and the smallest GPUs reach tens of GFLOPS in FP64.
"""
_TITLE_LABELS = ("executor", "precision", "mode", "kernel")
_LOWER_IS_BETTER_UNITS = ("s", "ms", "µs", "us", "ns", "x")

Key = tuple[str, str, tuple[tuple[str, str], ...]]


def identity(measurement: Measurement) -> Key:
    """Returns a key that identifies the same measurement across runs: its name, unit and labels."""
    return measurement.name, measurement.unit, tuple(sorted(measurement.labels.items()))


def kind(measurement: Measurement) -> Key:
    """Returns a key for grouping comparable measurements, such as the same bandwidth on different links.

    The key consists of the name, the unit, and all labels except the GPU, link and rank.
    """
    return (
        measurement.name,
        measurement.unit,
        tuple(sorted(item for item in measurement.labels.items() if item[0] not in PLACES)),
    )


def is_peak(measurement: Measurement) -> bool:
    """True if the measurement was taken under conditions that allow peak performance.

    GPUs that idle between rounds drop their clocks, and ranks that share a GPU slow each other down.
    """
    return measurement.labels.get("load") not in ("resting", "shared")


def higher_is_better(measurement: Measurement) -> bool:
    return measurement.unit not in _LOWER_IS_BETTER_UNITS


def is_rate(measurement: Measurement) -> bool:
    """True if the measurement is a bandwidth or a FLOPS rate that a workload timed."""
    return measurement.name in HIGHEST_RATES or measurement.unit.endswith(("B/s", "FLOPS"))


def highest_possible(rate: Measurement) -> float:
    """Returns the highest physically possible value of a built-in bandwidth or GEMM measurement."""
    if rate.name == "gemm" and (flops := _operation_size(rate)):
        return min(HIGHEST_RATES["gemm"][0], flops / _SHORTEST_KERNEL_NS)
    # A kernel that only reads or only writes may never use its link.
    return HIGHEST_RATES["memory_bandwidth" if "arrays" in rate.labels else rate.name][0]


def lowest_possible(rate: Measurement) -> float:
    """Returns the lowest bandwidth or FLOPS rate that real hardware could plausibly give for this measurement.

    The limit depends on the size of the copy or matrix. It is 0 if the measurement's labels do not give that size.
    """
    return min(_LOWEST_RATES[HIGHEST_RATES[rate.name][1]], _operation_size(rate) / _MAX_WAIT_NS)


def _operation_size(rate: Measurement) -> int:
    """Returns the floating-point operations of one GEMM, or the bytes of one copy. It is 0 if no label gives a size."""
    label = rate.labels.get("size" if rate.name == "gemm" else "bytes", "")
    count = int(label) if label.isdecimal() and len(label) < 20 else 0
    return 2 * count**3 if rate.name == "gemm" else count


def is_impossible(measurement: Measurement) -> bool:
    """True if a built-in rate has a value that no hardware could produce. Other measurements are never impossible."""
    if measurement.name not in HIGHEST_RATES:
        return False
    return measurement.value <= 0 or (
        measurement.unit == HIGHEST_RATES[measurement.name][1]
        and (measurement.value < lowest_possible(measurement) or measurement.value > highest_possible(measurement))
    )


def performance(measurement: Measurement) -> float:
    """Returns a sort key that orders measurements of one kind from the worst to the best."""
    if higher_is_better(measurement):
        return measurement.value
    return -measurement.value if measurement.value > 0 else -math.inf


def healthy_value(values: Iterable[float]) -> float:
    """Estimates what healthy hardware achieves, by taking the upper quartile of the measured values.

    The median would be too low. With three GPUs, for example, one slow GPU slows down two of the three links.
    """
    ordered = sorted(values)
    return ordered[len(ordered) * 3 // 4]


def healthy_value_of(peers: Iterable[Measurement]) -> float:
    """Estimates the value on healthy hardware: the upper quartile for rates, and the lower quartile for durations."""
    alike = list(peers)
    sign = 1 if higher_is_better(alike[0]) else -1
    return sign * healthy_value(sign * one.value for one in alike)


def fraction_of(measurement: Measurement, of: float) -> float:
    """Returns the measurement's performance as a fraction of the reference value `of`.

    Half the bandwidth and twice the duration both give 0.5. A measurement that is zero or negative gives 0.
    """
    if measurement.value <= 0:
        return 0
    if of <= 0:
        return 1
    return measurement.value / of if higher_is_better(measurement) else of / measurement.value


def spreads(found: Iterable[Measurement]) -> list[str]:
    """Returns the range of values for each measurement name, such as `link_bandwidth 45.1 to 48.3 GB/s`."""
    return [f"{name} {_spread(own)}" for name, own in grouped(found, lambda one: one.name).items()]


def spreads_by_title(found: Iterable[Measurement]) -> dict[str, str]:
    return {words: _spread(own) for words, own in grouped(found, title).items()}


def _spread(alike: Sequence[Measurement]) -> str:
    extremes = (amount(extreme(one.value for one in alike), "") for extreme in (min, max))
    return f"{' to '.join(dict.fromkeys(extremes))} {alike[0].unit}".rstrip()


def title(measurement: Measurement) -> str:
    """Returns the measurement's name with its distinguishing labels, such as `link_bandwidth (DMA)`."""
    qualifiers = ", ".join(measurement.labels[label] for label in _TITLE_LABELS if label in measurement.labels)
    return f"{measurement.name} ({qualifiers})" if qualifiers else measurement.name


def amount(value: float, unit: str) -> str:
    return f"{value:,.0f} {unit}".rstrip() if abs(value) >= 1000 else f"{value:.3g} {unit}".rstrip()


def ends(link: Measured) -> tuple[str, str]:
    return _end(link, "source", link.gpu), _end(link, "destination", link.peer)


def place(measurement: Measured) -> str:
    """Returns where the measurement was taken, such as `GPU 2 to GPU 3`, `GPU 2` or `rank 1`, or an empty string."""
    if "source" in measurement.labels:
        return " to ".join(ends(measurement))
    return _end(measurement, "gpu", measurement.gpu) or (
        f"rank {measurement.labels['rank']}" if "rank" in measurement.labels else ""
    )


def subject(measurement: Measured) -> str:
    """Returns the measurement's name and location, such as `gemm GPU 2`, for the `subject` field of a finding."""
    return f"{measurement.name} {place(measurement)}"


def _end(measurement: Measured, label: str, gpu: int | None) -> str:
    """Returns the display name of a link's source or destination, such as `GPU 2`.

    If the GPU's index is unknown, it returns the measurement's label for that end, which is usually a PCI address.
    """
    return measurement.labels.get(label, "") if gpu is None else f"GPU {gpu}"
