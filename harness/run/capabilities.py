"""Works out which capabilities a run lacks, and why.

A capability counts as missing only when it is known to be missing, because a guess could turn a fault into a skip.
"""

import re
from collections.abc import Collection, Mapping, Sequence

from harness.profiler.format import process_formats
from harness.profiler.names import SIMULATED
from harness.profiler.recording import Recording
from harness.profiler.sentinels import has_readings
from harness.profiler.settings import is_on
from harness.profiler.versions import missing_capabilities, older
from harness.run.participants import NOISE_KB
from harness.run.phrases import GPU_METRICS_REVISION
from harness.run.record import Gpu
from harness.run.run import Run

# Instinct GPUs before the MI300 have XGMI links but no counters. Radeon cards and consumer APUs have no links.
_WITHOUT_XGMI_COUNTERS = re.compile(r"gfx(8..|90.|1[01]..|120.)(:.*)?")
_FIRST_DRIVER_WITH_SDMA_USAGE = "6.19.14"
_SIMULATED = "a simulated GPU has no hardware counters"


def missing_before_launch(
    gpus: Sequence[Gpu], profiler: str | None, driver: str | None, simulated: bool
) -> dict[str, str]:
    """Returns the capabilities that the hardware or the software versions do not support, each with the reason.

    A launch stores them in `run.json`.
    """
    missing = {}
    if cause := _why_no_xgmi(gpus):
        missing["xgmi"] = cause
    if driver and older(driver, _FIRST_DRIVER_WITH_SDMA_USAGE):
        needed = f"SDMA usage needs amdgpu {_FIRST_DRIVER_WITH_SDMA_USAGE} or later"
        missing["sdma_usage"] = f"amdgpu {driver} reports no SDMA usage; {needed}"
    if simulated:
        missing["hardware_counters"] = _SIMULATED
    return missing | missing_capabilities(profiler)


def formats_turned_off(settings: Mapping[str, str]) -> dict[str, str]:
    missing = {}
    for name, format in process_formats().items():
        if format.switch and not is_on(settings.get(format.switch), default=True):
            missing[name] = f"the launch set {format.switch}={settings[format.switch]}"
    return missing


def missing_after_launch(
    run: Run, recordings: Sequence[Recording], used_gpus: Collection[int], reported: Mapping[str, str]
) -> dict[str, str]:
    """Returns the capabilities that a finished run lacks, each with the reason.

    It combines `run.json`, the recordings and the caller's `reported`. Recorded data can overrule them. For example,
    `xgmi` is not missing if the recordings show XGMI traffic, whatever the probe found.
    """
    missing = dict(reported)
    archs = {agent.arch for recording in recordings for agent in recording.agents}
    if archs and not (run.record and run.record.gpus) and all(map(_WITHOUT_XGMI_COUNTERS.fullmatch, archs)):
        missing["xgmi"] = f"{', '.join(sorted(archs))} GPUs have no XGMI counters"
    if any(SIMULATED in recording.writer for recording in recordings):
        missing["hardware_counters"] = _SIMULATED
    missing |= missing_capabilities(run.profiler_version)
    # Readings count for more than the version, because a build between two releases has the older version number.
    for capability, metric in (("xgmi", "xgmi.read"), ("pcie", "pcie.width")):
        if any(has_readings(series.readings) for recording in recordings for series in recording.metric(metric)):
            missing.pop(capability, None)
    if run.record:
        missing |= run.record.lacks | run.record.closed_gates
    totals = [series for recording in recordings for series in recording.metric("xgmi.read")]
    if len({series.gpu for series in totals if abs(series.growth) > NOISE_KB} & set(used_gpus)) > 1:
        missing.pop("xgmi", None)  # recorded traffic proves XGMI support, whatever the probe found
    for process in run.processes:
        for artifact in process:
            missing.pop(artifact.format, None)
    return missing


def _why_no_xgmi(gpus: Sequence[Gpu]) -> str | None:
    cards = {gpu.card for gpu in gpus if gpu.usable}
    if not cards:
        return None
    if len(cards) == 1:
        return "only one card is usable, and XGMI needs two"
    linked = [gpu for gpu in gpus if gpu.usable and cards.intersection(gpu.xgmi_peers)]
    if not linked:
        return "no two usable cards are joined by XGMI"
    # Only a card's first partition has the gpu_metrics table, and that partition may be hidden.
    revisions = {gpu.metrics_revision for gpu in gpus if gpu.metrics_revision and gpu.card in cards}
    if revisions and all(older(revision, "1.4") for revision in revisions):
        return f"the driver's {GPU_METRICS_REVISION} {max(revisions)}, but XGMI counters need 1.4 (MI300) or later"
    if not revisions and all(_WITHOUT_XGMI_COUNTERS.fullmatch(gpu.arch) for gpu in linked):
        return f"{linked[0].arch} has XGMI links but no counters for them; XGMI counters need an MI300 or later"
    return None
