"""Drafts a site profile from runs that the user trusts."""

from collections.abc import Sequence
from typing import Any

from harness import measures, pipeline, ruleset
from harness.baseline.starter import InvalidRun
from harness.checks.peers import Peers, usual_of_each_run
from harness.checks.policy import Policy
from harness.checks.site import BASIC_CAPABILITIES
from harness.errors import UsageError
from harness.grouping import grouped
from harness.profiler.versions import older
from harness.result import Measured, Status
from harness.run.archive import shown
from harness.run.record import FILE_NAME, RunRecord
from harness.run.run import Run

MARGIN = 0.8
"""A drafted minimum is this fraction of the typical measured value. Link widths and speeds get no margin."""

_MARGIN_BY_UNIT = {"GB/s": MARGIN, "GFLOPS": MARGIN, "lanes": 1, "Gb/s": 1, "GT/s": 1}
_TIMED_BY_THE_CPU = "host_bandwidth"
_DISTINGUISHING_LABELS = ("executor", "precision", "link", "rating")


def draft_site(runs: Sequence[Run]) -> dict[str, Any]:
    for run in runs:
        if not run.record:
            raise UsageError(
                f"{shown(str(run.path))}: has no {FILE_NAME}, so its machine is not known; pass a run folder"
            )
    launched = [run for run in runs if run.record and run.record.ending.how != "skipped"]
    if not launched:
        path = shown(str(runs[0].path))
        raise UsageError(f"{path}: the launch was skipped, so no site profile can be drafted from it")
    records = [run.record for run in launched if run.record]
    result = pipeline.check(ruleset.load(["integrity"]), launched, Policy())
    if failures := [check for check in result.checks if check.status is Status.FAIL]:
        raise InvalidRun(failures)
    with_minimums = (one for one in result.measurements if _gets_a_minimum(one, records[one.run]))
    by_rules = grouped(with_minimums, lambda one: records[one.run].rules)
    hosts = sorted({record.host for record in records})
    profile = {
        "format": 1,
        **_machine(records),
        "floors": [minimum for rules, own in by_rules.items() for minimum in _minimums(rules, own)],
        "nodes": hosts if hosts[1:] else None,
    }
    return {key: value for key, value in profile.items() if value is not None}


def _machine(records: Sequence[RunRecord]) -> dict[str, Any]:
    gpus = [gpu for record in records for gpu in record.gpus]
    archs = {gpu.arch for gpu in gpus}
    lacking = {capability for record in records for capability in record.lacks}
    return {
        "gpus": max(len({gpu.card for gpu in record.gpus}) for record in records),
        "arch": archs.pop() if len(archs) == 1 else None,
        "xgmi_peers": min((len(gpu.xgmi_peers) for gpu in gpus), default=0),
        "profiler": _oldest("profiler", records),
        "rocm": _oldest("rocm", records),
        "capabilities": [name for name in BASIC_CAPABILITIES if gpus and name not in lacking],
    }


def _oldest(tool: str, records: Sequence[RunRecord]) -> str | None:
    versions = {record.versions[tool] for record in records if tool in record.versions}
    return next((one for one in sorted(versions) if not any(older(other, one) for other in versions)), None)


def _gets_a_minimum(measurement: Measured, record: RunRecord) -> bool:
    if measures.is_impossible(measurement) or (measures.is_rate(measurement) and measures.BANDWIDTH in record.lacks):
        return False
    is_eligible = measurement.unit in _MARGIN_BY_UNIT and measurement.name != _TIMED_BY_THE_CPU
    return is_eligible and measures.is_peak(measurement) and measurement.value > 0


def _typical_value(alike: Sequence[Measured]) -> float:
    """Returns a measurement's typical value across nodes, so that one very fast GPU or node cannot set the minimum."""
    nodes = usual_of_each_run(alike)
    return Peers(nodes, owners=lambda one: frozenset([str(one.run)])).usual


def _minimums(rules: str, measurements: Sequence[Measured]) -> list[dict[str, Any]]:
    """Drafts the site profile's lower limits on one rule set's measurements, such as a link's bandwidth.

    Each limit is based on the typical measured value. The lowest value is not used, because one slow link in the
    trusted runs would then lower the limit for all links.
    """

    def name_and_labels(measurement: Measured) -> tuple[str, tuple[tuple[str, str], ...]]:
        return measurement.name, tuple(
            (label, measurement.labels[label]) for label in _DISTINGUISHING_LABELS if label in measurement.labels
        )

    minimums = []
    for (name, labels), own in grouped(measurements, name_and_labels).items():
        lowest = min(_typical_value(alike) for alike in grouped(own, measures.kind).values())
        minimum = {
            "rules": rules,
            "measure": name,
            "labels": dict(labels),
            "min": float(f"{lowest * _MARGIN_BY_UNIT[own[0].unit]:.3g}"),
        }
        minimums.append({key: value for key, value in minimum.items() if value != {}} | {"_comment": own[0].unit})
    return minimums
