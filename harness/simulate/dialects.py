"""Lists the metric names that each profiler version writes.

The file readers have their own table of names in `profiler/metrics.py`. The two tables are separate on purpose, so that
a mistake in one makes a test fail.
"""

from typing import Literal, NamedTuple

from harness.profiler.versions import older

Dialect = Literal["legacy", "cached", "later"]


class Names(NamedTuple):
    group: str
    """The value in `ROCPROFSYS_AMD_SMI_METRICS` that enables this metric."""
    rocpd: str
    legacy: str
    """The metric's track label and unit in a legacy trace, written as `LABEL|UNIT`, such as `GFX Busy|%`.

    The fields below use the same notation.
    """
    cached: str
    later: str
    symbol: str
    later_symbol: str


# fmt: off
NAMES = {
    "gpu.busy": Names("busy", "device_busy_gfx", "GFX Busy|%", "GFX Busy|%", "GFX Busy|%", "GFX Busy|%", "GFX Busy|%"),
    "gpu.umc_busy": Names("busy", "device_busy_umc",
        "UMC Busy|%", "UMC Busy|%", "UMC Avg. Busy|%", "UMC Busy|%", "UMC Avg. Busy|%"),
    "gpu.mm_busy": Names("busy", "device_busy_mm", "MM Busy|%", "MM Busy|%", "MM Busy|%", "MM Busy|%", "MM Busy|%"),
    "gpu.temperature": Names("temp", "device_temp",
        "Temperature|deg C", "Temperature|deg C", "Temperature|deg C", "Temp|°C", "Temp|°C"),
    "gpu.power": Names("power", "device_power",
        "Current Power|watts", "Power|W", "Current Power|watts", "Pow|W", "Pow|W"),
    "gpu.memory": Names("mem_usage", "device_memory_usage",
        "Memory Usage|megabytes", "Memory Usage|MB", "Memory Usage|megabytes", "MemUsg|MB", "MemUsg|MB"),
    "xgmi.width": Names("xgmi", "device_xgmi_link_width",
        "XGMI Link Width|bits", "XGMI Link Width|", "XGMI Link Width|lanes", "XgmiLinkWidth|bits", "XGMI Width|lanes"),
    "xgmi.speed": Names("xgmi", "device_xgmi_link_speed", "XGMI Link Speed|GT/s", "XGMI Link Speed|MT/s",
        "XGMI Link Speed|Mbps", "XgmiLinkSpeed|GT/s", "XGMI Speed|Mbps"),
    "xgmi.read": Names("xgmi", "device_xgmi_read_data",
        "XGMI Read Data|KB", "device_xgmi_read_data|bytes", "XGMI Read Data|KB", "XgmiRead|KB", "XGMI Read|KB"),
    "xgmi.write": Names("xgmi", "device_xgmi_write_data",
        "XGMI Write Data|KB", "device_xgmi_write_data|bytes", "XGMI Write Data|KB", "XgmiWrite|KB", "XGMI Write|KB"),
    "pcie.width": Names("pcie", "device_pcie_link_width",
        "PCIe Link Width|", "PCIe Link Width|", "PCIe Link Width|lanes", "PcieLinkWidth|", "PCIe Width|lanes"),
    "pcie.speed": Names("pcie", "device_pcie_link_speed", "PCIe Link Speed|GT/s", "PCIe Link Speed|MT/s",
        "PCIe Link Speed|MT/s", "PcieLinkSpeed|GT/s", "PCIe Speed|MT/s"),
    "pcie.total": Names("pcie", "device_pcie_bandwidth_acc", "PCIe Bandwidth Acc|MB", "PCIe Bandwidth Acc|bytes",
        "PCIe Bandwidth Acc|bytes", "PcieBwAcc|MB", "PCIe BW Acc|bytes"),
    "pcie.bandwidth": Names("pcie", "device_pcie_bandwidth_inst", "PCIe Bandwidth Inst|MB/s",
        "PCIe Bandwidth Inst|bytes", "PCIe Bandwidth Inst|bytes/s", "PcieBwInst|MB/s", "PCIe BW Inst|bytes/s"),
    "gpu.sdma": Names("sdma_usage", "device_sdma_usage", "", "", "SDMA Usage|%", "", "SDMA Usage|%"),
    "gpu.gfx_clock": Names("gfx_clock", "device_gfx_clock", "", "", "GFX Clock|MHz", "", "GFX Clock|MHz"),
    "gpu.memory_clock": Names("mem_clock", "device_mem_clock", "", "", "Memory Clock|MHz", "", "Memory Clock|MHz"),
}
# fmt: on


def has_stream_tracks(dialect: Dialect, version: str) -> bool:
    """True if this profiler version draws kernels and copies on one track for each HIP stream.

    Kernels and copies on the null stream are always drawn on their queue's track.
    """
    return not older(version, "1.2.0" if dialect == "legacy" else "1.7")


def track(dialect: Dialect, metric: str, gpu: int, link: int | None) -> tuple[str, str]:
    """Returns the name and the unit of a metric's counter track in the trace.

    `dialect` selects a profiler version's names. If that version lacks the metric, the newest version's name is used.
    """
    label, unit = (getattr(NAMES[metric], dialect) or NAMES[metric].later).split("|")
    if link is not None:
        return f"GPU [{gpu}] {label} [{link:0{1 if dialect == 'cached' else 2}}] (S)", unit
    return (f"GPU {label} [{gpu}] (S)" if dialect == "legacy" else f"GPU [{gpu}] {label} (S)"), unit


class Pmc(NamedTuple):
    name: str
    symbol: str
    units: str
    track: str


def pmc(dialect: Dialect, metric: str, gpu: int, link: int | None) -> Pmc:
    names = NAMES[metric]
    if dialect == "later":
        symbol, units = names.later_symbol.split("|")
        tail, label = ("", "") if link is None else (f"_link{link}", f" [Link {link}]")
        return Pmc(names.rocpd + tail, symbol + label, units, names.rocpd + label)
    symbol, units = names.symbol.split("|")
    tail = "" if link is None else f"_{link}"
    return Pmc(names.rocpd + tail, symbol + tail, units, f"{names.rocpd} [{gpu}]{tail}")
