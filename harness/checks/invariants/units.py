"""The invariant that a counter's unit label matches its metric."""

from harness.checks.invariants.table import OF_SOURCE, Context
from harness.model.source import Source
from harness.profiler import rccl
from harness.profiler.metrics import ALLOCATED_BYTES, BY_NAME, BYTES_IN_FLIGHT, title
from harness.result import Findings, Reason, failed

_LABELS = {
    "%": ("%", "percent", "percentage"),
    "°C": ("°c", "deg c", "c"),
    "W": ("w", "watts"),
    "MB": ("mb", "megabytes", "gb"),  # an early database says GB
    "MHz": ("mhz",),
    "bytes": ("bytes",),
}
"""The accepted labels for each unit.

Link metrics are not listed, because each profiler version gives the same numbers a different unit label.
"""


@OF_SOURCE.add(
    "possible",
    "unit-fits-metric",
    Reason.MISMATCH,
    "Expected each counter's unit label, if it has one, to match its metric",
)
def _unit_fits_metric(source: Source, context: Context) -> Findings:
    for one in source.recording.series:
        counts_bytes = one.metric.startswith((BYTES_IN_FLIGHT, ALLOCATED_BYTES, *rccl.COUNTED_CALLS))
        unit = one.unit if one.metric in BY_NAME else "bytes" if counts_bytes else None
        if unit in _LABELS and one.stated_unit and one.stated_unit.lower() not in _LABELS[unit]:
            message = f"Expected {title(one.metric)} in {unit}, found the unit {one.stated_unit!r:.40}"
            yield failed(Reason.MISMATCH, message, metric=one.metric, gpu=one.gpu)
            return
