"""Lists each sampled metric with its unit, its possible range, and its names in all versions and formats."""

import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

XGMI_TOTALS = ("xgmi.read", "xgmi.write")
LINK_METRICS = ("xgmi.width", "xgmi.speed", "pcie.width", "pcie.speed")
BYTES_IN_FLIGHT, ALLOCATED_BYTES, BYTES_ROUNDED_TO = "COPY BYTES", "ALLOCATE BYTES", 1024
"""The name prefixes of the two byte counters in rocprofv3's trace, and their resolution in bytes."""


class Metric(NamedTuple):
    name: str
    title: str
    unit: str
    """The metric's real unit. The files label the same numbers with different units, so their labels are not used."""
    labels: tuple[str, ...]
    """The metric's names in the files: first its Perfetto track names, then its rocpd names.

    The names omit the GPU number, the link number and the suffix `(S)`.
    """
    possible: tuple[float, float]
    """The lowest and highest value that any GPU could report, with wide margins."""
    accumulates: bool = False
    max_rate: float = 0
    """For an accumulating metric, the largest possible increase per second, with wide margins."""
    bits: int = 16
    """The size in bits of the smallest field in which a driver reports this metric.

    Drivers set all bits to mean "not supported", which gives 65,535 in a 16-bit field.
    """
    may_be_idle: bool = False
    """True if the metric may validly stay at 0 because its engine is idle. Zeros then do not mean "not supported"."""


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
    Metric("gpu.umc_busy", "UMC busy", "%", ("UMC Busy", "UMC Avg. Busy", "device_busy_umc"), _PERCENT,
           may_be_idle=True),
    Metric("gpu.mm_busy", "MM busy", "%", ("MM Busy", "device_busy_mm"), _PERCENT, may_be_idle=True),
    Metric("gpu.temperature", "temperature", "°C", ("Temperature", "device_temp"), (-60, 150)),
    Metric("gpu.power", "power", "W", ("Current Power", "Avg. Power", "Power", "device_power"), (0, 5000)),
    Metric("gpu.memory", "memory use", "MB", ("Memory Usage", "device_memory_usage"), (0, 1e6), bits=64),
    Metric("gpu.vcn", "VCN activity", "%", ("VCN Activity", "VCN Busy", "device_vcn_activity"), _PERCENT,
           may_be_idle=True),
    Metric("gpu.jpeg", "JPEG activity", "%", ("JPEG Activity", "JPEG Busy", "device_jpeg_activity"), _PERCENT,
           may_be_idle=True),
    Metric("gpu.sdma", "SDMA usage", "%", ("SDMA Usage", "device_sdma_usage"), _PERCENT, may_be_idle=True),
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
_ENGINES_PER_PARTITION = 100


class Identity(NamedTuple):
    metric: str
    gpu: int | None
    link: int | None
    unit: str


@cache
def identify(name: str, unit: str = "") -> Identity:
    """Returns the metric, GPU, link and unit that a Perfetto track name or a rocpd counter name refers to.

    A rocpd counter name does not include the GPU, so the GPU is then None.
    """
    for shape in _SHAPES:
        if match := re.fullmatch(shape, name):
            found = match.groupdict()
            gpu, part, link = (int(found[key]) if found.get(key) else None for key in ("gpu", "part", "link"))
            if link is not None and part:
                link += part * _ENGINES_PER_PARTITION
            if metric := _BY_LABEL.get(found["label"]):
                return Identity(metric.name, gpu, link, metric.unit)
            if gpu is not None:
                return Identity(found["label"], gpu, link, unit)
    return Identity(name.removesuffix(" (S)"), None, None, unit)


class CpuCounter(NamedTuple):
    name: str
    scale: float
    """The ratio of the counter's value in the database to its value in the trace.

    The trace uses MB and seconds, and the database uses bytes and nanoseconds.
    """

    @property
    def title(self) -> str:
        return f"the CPU counter of {self.name.replace('_', ' ')}"

    @property
    def is_frequency(self) -> bool:
        return "frequenc" in self.name

    @property
    def is_per_process(self) -> bool:
        return not self.is_frequency and "core" not in self.name


ALL_FREQUENCIES = CpuCounter("summed_frequencies", 1)
"""The counter that holds the frequencies of all CPU cores together, in databases from the newest profilers.

Each poll adds one value per core to it.
"""
_CORE_FREQUENCY = r"(?:CPU Frequency|cpu_frequency(?: \[\d+\] Core)?) \[(\d+)\]|CPU \[\d+\] Core \[(\d+)\] Frequency"
_CORE_LOAD = r"cpu_load \[\d+\] Core \[(\d+)\]|CPU \[\d+\] Core \[(\d+)\] Load"
_CPU_COUNTERS = {
    r"CPU Memory Usage|process_physical_memory|process_page": ("memory", 1e6),
    r"CPU Virtual Memory( Usage)?|process_virtual_memory": ("virtual_memory", 1e6),
    r"CPU Peak Memory|process_memory_hwm": ("peak_memory", 1e6),
    r"CPU Context Switches|process_context_switch": ("context_switches", 1),
    r"CPU Page Faults|process_page_fault": ("page_faults", 1),
    r"CPU User Time|process_user_cpu_time": ("user_time", 1e9),
    r"CPU Kernel Time|process_kernel_cpu_time": ("kernel_time", 1e9),
}


@cache
def cpu_counter(metric: str) -> CpuCounter | None:
    """Identifies a process or CPU core counter from its name in either format. Returns None for any other metric."""
    if metric == "cpu_frequency":
        return ALL_FREQUENCIES
    if core := re.fullmatch(_CORE_FREQUENCY, metric):
        return CpuCounter(f"frequency_of_core_{core[1] or core[2]}", 1)
    if core := re.fullmatch(_CORE_LOAD, metric):
        return CpuCounter(f"load_of_core_{core[1] or core[2]}", 1)
    return next((CpuCounter(*counter) for names, counter in _CPU_COUNTERS.items() if re.fullmatch(names, metric)), None)


def core_of(metric: str) -> int | None:
    """Returns the core number of a CPU frequency series, such as 3 for `CPU Frequency [3]`.

    Other series give None. So do the names that newer profilers use, because their ROCPROFSYS_SAMPLING_CPUS selects
    sockets, and so cannot be compared with core numbers.
    """
    core = re.fullmatch(r"(?:CPU Frequency|cpu_frequency) \[(\d+)\]", metric)
    return int(core[1]) if core else None


_COUNT = (0, 2.0**62)
_OTHER_RANGES = {
    r"(?i).*frequency.*": (0, 10_000),
    r"cpu_load.*|CPU .* Load": (0, 101),
    r"[SV]ALUBusy|\w+PipeIssueUtil": (0, 210),  # some GPUs issue two instructions at once
    r"\w+(Hit|HitRate|Busy|Stalled|StallRate|Util|_UTIL|Utilization|Percent)|LDSBankConflict": (0, 105),
}
"""The possible ranges of other counters, by name pattern.

A derived percentage divides readings taken at different moments, so it can be a little over 100.
"""
_PROCESS_TOTALS = ("peak_memory", "context_switches", "page_faults", "user_time", "kernel_time")


@cache
def possible_range(metric: str) -> tuple[float, float]:
    """Returns a metric's lowest and highest possible value. An unknown metric is taken to be a count, size or time."""
    if metric in BY_NAME:
        return BY_NAME[metric].possible
    name = metric.rpartition(" PMC ")[2]
    return next((limits for names, limits in _OTHER_RANGES.items() if re.fullmatch(names, name)), _COUNT)


def is_process_total(metric: str) -> bool:
    """True if the metric is a running total for the process, such as its CPU time or the bytes that MPI sent.

    Such a total never decreases, except that a legacy trace ends each series with a 0.
    """
    counter = cpu_counter(metric)
    return counter.name in _PROCESS_TOTALS if counter else metric.startswith(("MPI Comm ", "UCX Comm "))


def allocates_host_memory(architectures: Iterable[str], products: Iterable[str]) -> bool:
    """True if a GPU is an APU. An APU allocates from host memory, so its memory use metric may not show allocations."""
    names = (*architectures, *products)
    return any(re.search(r"gfx(90[29c]|1013|103[3567]|1103|115.)|MI300A", name) for name in names)


def title(metric: str) -> str:
    """Returns a metric's name as it is written in messages."""
    return BY_NAME[metric].title if metric in BY_NAME else metric


def in_common_unit(value: float, unit: str) -> tuple[float, str]:
    """Converts PCIe speed from the driver's unit of 0.1 GT/s to GT/s. Other values and units are returned unchanged."""
    return (value / 10, "GT/s") if unit == BY_NAME["pcie.speed"].unit else (value, unit)


def track_names(name: str) -> list[str]:
    """Returns a counter track's name, followed by the names that other profiler versions give the same track."""
    labels = BY_NAME[metric].labels if (metric := identify(name).metric) in BY_NAME else ()
    own = max((label for label in labels if label in name), key=len, default=None)
    return [name, *(name.replace(own, label) for label in labels if own and not label.startswith("device_"))]


def only_in_later_versions(name: str) -> bool:
    """True if this counter name shows that a profiler newer than 1.4 wrote the file."""
    return bool(re.search(r"^GPU \[\d+\] (UMC Avg\. Busy|(Current|Avg\.) Power)|_link\d+$", name))
