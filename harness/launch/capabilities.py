"""What a run is known to lack. Doubt is not a lack: it would turn a fault into a skip."""

from __future__ import annotations

from harness.launch.machine import Machine
from harness.launch.tools import file_version
from harness.profiler.versions import missing_capabilities, older

_WITHOUT_XGMI_COUNTERS = {"gfx906", "gfx908", "gfx90a"}
_FIRST_DRIVER_WITH_SDMA_USAGE = "6.19.14"


def lacks(machine: Machine, profiler: str | None, simulated: bool) -> dict[str, str]:
    found = {"xgmi": cause} if (cause := no_xgmi(machine)) else {}
    driver = file_version(machine.root / "sys/module/amdgpu/version")
    if driver and older(driver, _FIRST_DRIVER_WITH_SDMA_USAGE):
        found["sdma_usage"] = f"amdgpu {driver} reports no SDMA usage; that begins with {_FIRST_DRIVER_WITH_SDMA_USAGE}"
    if simulated:
        found["hardware_counters"] = "a simulated GPU has no hardware counters"
    return found | (missing_capabilities(profiler) if profiler else {})


def no_xgmi(machine: Machine) -> str | None:
    cards = machine.usable_cards
    if not cards:
        return None
    if len(cards) == 1:
        return "only one card is usable, and XGMI joins two"
    linked = [node for node in machine.visible if cards.intersection(node.xgmi_peers)]
    if not linked:
        return "no two usable cards are joined by XGMI"
    # Only a card's first partition has the table, and it may be hidden.
    revisions = {revision for node, revision in machine.metrics_revisions.items() if revision and node.card in cards}
    if revisions and all(older(revision, "1.4") for revision in revisions):
        return f"the driver's gpu_metrics is revision {max(revisions)}, and XGMI counters begin with 1.4 (MI300)"
    if not revisions and all(node.arch in _WITHOUT_XGMI_COUNTERS for node in linked):
        return f"{linked[0].arch} has XGMI links but no counters for them; those begin with MI300"
    return None
