"""The profiler's `ROCPROFSYS_*` settings, read as it reads them."""

import re
from collections.abc import Mapping

from harness.profiler.versions import has

DEFAULT_DOMAINS = "hip_runtime_api,marker_api,kernel_dispatch,memory_copy,scratch_memory"

_METRICS = "ROCPROFSYS_AMD_SMI_METRICS"


def is_on(value: str | None, default: bool = False) -> bool:
    """Every word but these few means "on"."""
    return not re.fullmatch(r"off|false|no|n|f|0+", value.lower()) if value else default


def words(value: str) -> list[str]:
    return re.findall(r"[^\s,;:]+", value)


def known_to(version: str, settings: Mapping[str, str]) -> dict[str, str]:
    """Without the settings and metric names that this version does not know. An unknown metric ends the run."""
    known = {name: value for name, value in settings.items() if has(version, name)}
    asked = words(known.get(_METRICS, ""))
    metrics = [metric for metric in asked if has(version, metric)]
    if metrics:
        known[_METRICS] = ",".join(metrics)
    elif asked:
        del known[_METRICS]
    return known


def hertz(setting: str | None) -> float | None:
    """The profiler samples at most a thousand times a second."""
    try:
        return min(float(setting or 0), 1000) or None
    except ValueError:
        return None
