"""A counter's label names its unit."""

from harness.checks.invariants.table import OF_SOURCE, Context
from harness.model.source import Source
from harness.profiler.metrics import BY_NAME, title
from harness.result import Findings, Reason, failed

_LABELS = {
    "%": ("%", "percent", "percentage"),
    "°C": ("°c", "deg c", "c"),
    "W": ("w", "watts"),
    "MB": ("mb", "megabytes", "gb"),  # an early database says GB
    "MHz": ("mhz",),
}
"""The units of the links' metrics are left out: each version of the profiler has other labels for the same numbers."""


@OF_SOURCE.add("possible", "unit-fits-metric", Reason.MISMATCH, "each sensor's counter to state its own unit, or none")
def _unit_fits_metric(source: Source, context: Context) -> Findings:
    for one in (one for one in source.recording.series if one.metric in BY_NAME and one.unit in _LABELS):
        if one.stated_unit and one.stated_unit.lower() not in _LABELS[one.unit]:
            message = f"Expected {title(one.metric)} in {one.unit}, found the unit {one.stated_unit!r:.40}"
            yield failed(Reason.MISMATCH, message, metric=one.metric, gpu=one.gpu)
            return
