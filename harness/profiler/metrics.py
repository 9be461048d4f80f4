"""Each metric's names in every version and format, with its unit and physical range."""

import re
from functools import cache
from typing import NamedTuple

XGMI_TOTALS = ("xgmi.read", "xgmi.write")
LINK_METRICS = ("xgmi.width", "xgmi.speed", "pcie.width", "pcie.speed")


class Metric(NamedTuple):
    name: str
    title: str
    unit: str
    """The true unit. The files' labels disagree with each other while the numbers do not."""
    labels: tuple[str, ...]
    """Perfetto track names without their GPU, link and `(S)`, then rocpd names without their link."""
    possible: tuple[float, float]
    """What any GPU could read, with wide margins."""
    accumulates: bool = False
    max_rate: float = 0
    """The most that a running total could grow in a second, with wide margins."""
    bits: int = 16
    """The narrowest field that carries it: all ones in that many bits means "not supported"."""
    may_rest: bool = False
    """Zero throughout is an engine with nothing to do, and no sign that the GPU lacks the metric."""


_PERCENT, _TOTAL, _MEGAHERTZ = (0, 100), (0, 2.0**63), (0, 20_000)

# fmt: off
METRICS = (
    Metric("xgmi.read", "XGMI read", "KB", ("XGMI Read Data", "device_xgmi_read_data"), _TOTAL,
           accumulates=True, max_rate=1e11, bits=64),
    Metric("xgmi.write", "XGMI write", "KB", ("XGMI Write Data", "device_xgmi_write_data"), _TOTAL,
           accumulates=True, max_rate=1e11, bits=64),
    Metric("xgmi.width", "XGMI link width", "lanes", ("XGMI Link Width", "device_xgmi_link_width"), (0, 64)),
    Metric("xgmi.speed", "XGMI link speed", "Gb/s", ("XGMI Link Speed", "device_xgmi_link_speed"), (0, 1000)),
    Metric("pcie.width", "PCIe link width", "lanes", ("PCIe Link Width", "device_pcie_link_width"), (0, 32)),
    Metric("pcie.speed", "PCIe link speed", "x0.1 GT/s", ("PCIe Link Speed", "device_pcie_link_speed"), (0, 2560)),
    Metric("pcie.total", "PCIe bandwidth total", "", ("PCIe Bandwidth Acc", "device_pcie_bandwidth_acc"), _TOTAL,
           accumulates=True, max_rate=1e15, bits=64),
    Metric("pcie.bandwidth", "PCIe bandwidth", "", ("PCIe Bandwidth Inst", "device_pcie_bandwidth_inst"), (0, 1e12),
           bits=32),
    Metric("gpu.busy", "busy", "%", ("GFX Busy", "Busy", "device_busy_gfx", "device_busy"), _PERCENT),
    Metric("gpu.umc_busy", "UMC busy", "%", ("UMC Busy", "UMC Avg. Busy", "device_busy_umc"), _PERCENT, may_rest=True),
    Metric("gpu.mm_busy", "MM busy", "%", ("MM Busy", "device_busy_mm"), _PERCENT, may_rest=True),
    Metric("gpu.temperature", "temperature", "°C", ("Temperature", "device_temp"), (-60, 150)),
    Metric("gpu.power", "power", "W", ("Current Power", "Avg. Power", "Power", "device_power"), (0, 5000)),
    Metric("gpu.memory", "memory use", "MB", ("Memory Usage", "device_memory_usage"), (0, 4e6), bits=64),
    Metric("gpu.vcn", "VCN activity", "%", ("VCN Activity", "VCN Busy", "device_vcn_activity"), _PERCENT,
           may_rest=True),
    Metric("gpu.jpeg", "JPEG activity", "%", ("JPEG Activity", "JPEG Busy", "device_jpeg_activity"), _PERCENT,
           may_rest=True),
    Metric("gpu.sdma", "SDMA usage", "%", ("SDMA Usage", "device_sdma_usage"), _PERCENT, may_rest=True),
    Metric("gpu.gfx_clock", "GFX clock", "MHz", ("GFX Clock", "device_gfx_clock"), _MEGAHERTZ),
    Metric("gpu.memory_clock", "memory clock", "MHz", ("Memory Clock", "device_mem_clock"), _MEGAHERTZ),
)
# fmt: on
BY_NAME = {metric.name: metric for metric in METRICS}
_BY_LABEL = {label: metric for metric in METRICS for label in metric.labels}

_SHAPES = (
    r"GPU \[(?P<gpu>\d+)\] (?P<label>.+?)(?: XCP_(?P<part>\d+):)?(?: \[(?:Link )?(?P<link>\d+)\])?(?: \(S\))?",
    r"GPU (?P<label>.+?)(?: on (?P<link>\d+))? \[(?P<gpu>\d+)\](?: \(S\))?",
    r"(?P<label>device_[a-z_]+?)(?:(?:_(?P<part>\d+))??_(?:link)?(?P<link>\d+))?",
)
_ENGINES_A_PARTITION = 100


class Identity(NamedTuple):
    metric: str
    gpu: int | None
    link: int | None
    unit: str


@cache
def identify(name: str, unit: str = "") -> Identity:
    """What a counter track's or a rocpd counter's name stands for. A rocpd name holds no GPU number."""
    for shape in _SHAPES:
        if match := re.fullmatch(shape, name):
            found = match.groupdict()
            gpu, part, link = (int(found[key]) if found.get(key) else None for key in ("gpu", "part", "link"))
            if link is not None and part:
                link += part * _ENGINES_A_PARTITION
            if metric := _BY_LABEL.get(found["label"]):
                return Identity(metric.name, gpu, link, metric.unit)
            if gpu is not None:
                return Identity(found["label"], gpu, link, unit)
    return Identity(name.removesuffix(" (S)"), None, None, unit)


class CpuCounter(NamedTuple):
    name: str
    scale: float
    """The database's number over the trace's, which has MB and seconds where the database has bytes and ns."""

    @property
    def title(self) -> str:
        return f"the CPU counter of {self.name.replace('_', ' ')}"

    @property
    def is_frequency(self) -> bool:
        return "frequenc" in self.name


ALL_FREQUENCIES = CpuCounter("summed_frequencies", 1)
"""The newest database has the frequencies of all cores in one counter, with a value for each core at each poll."""
_CORE_FREQUENCY = r"(?:CPU Frequency|cpu_frequency(?: \[\d+\] Core)?) \[(\d+)\]|CPU \[\d+\] Core \[(\d+)\] Frequency"
_CPU_COUNTERS = {
    r"CPU Memory Usage|process_physical_memory": ("memory", 1e6),
    r"CPU Virtual Memory( Usage)?|process_virtual_memory": ("virtual_memory", 1e6),
    r"CPU Peak Memory|process_memory_hwm": ("peak_memory", 1e6),
    r"CPU Context Switches|process_context_switch": ("context_switches", 1),
    r"CPU Page Faults|process_page_fault": ("page_faults", 1),
    r"CPU User Time|process_user_cpu_time": ("user_time", 1e9),
    r"CPU Kernel Time|process_kernel_cpu_time": ("kernel_time", 1e9),
}


@cache
def cpu_counter(metric: str) -> CpuCounter | None:
    """The same for a counter of the process or a core in either format."""
    if metric == "cpu_frequency":
        return ALL_FREQUENCIES
    if core := re.fullmatch(_CORE_FREQUENCY, metric):
        return CpuCounter(f"frequency_of_core_{core[1] or core[2]}", 1)
    return next((CpuCounter(*counter) for names, counter in _CPU_COUNTERS.items() if re.fullmatch(names, metric)), None)


def title(metric: str) -> str:
    """A metric's name in a sentence."""
    return BY_NAME[metric].title if metric in BY_NAME else metric


def in_common_unit(value: float, unit: str) -> tuple[float, str]:
    """The driver counts PCIe speed in tenths."""
    return (value / 10, "GT/s") if unit == BY_NAME["pcie.speed"].unit else (value, unit)


def track_names(name: str) -> list[str]:
    """A counter track's name, and that name with each other version's label for its metric."""
    labels = BY_NAME[metric].labels if (metric := identify(name).metric) in BY_NAME else ()
    own = max((label for label in labels if label in name), key=len, default=None)
    return [name, *(name.replace(own, label) for label in labels if own and not label.startswith("device_"))]


def only_in_later_versions(name: str) -> bool:
    """Whether this counter name shows a profiler after 1.4. Those leave out what a GPU does not support."""
    return bool(re.search(r"^GPU \[\d+\] (UMC Avg\. Busy|(Current|Avg\.) Power)|_link\d+$", name))
