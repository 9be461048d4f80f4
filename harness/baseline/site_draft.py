"""A site profile, drafted from runs that you trust."""

from collections.abc import Sequence
from typing import Any

from harness import figures, pipeline, ruleset
from harness.baseline.starter import Untrustworthy
from harness.checks.peers import Peers, usual_of_each_run
from harness.checks.policy import Policy
from harness.checks.site import DEMANDABLE
from harness.errors import UsageError
from harness.grouping import grouped
from harness.profiler.versions import older
from harness.result import Measured, Status
from harness.run.archive import shown
from harness.run.record import FILE_NAME, RunRecord
from harness.run.run import Run

MARGIN = 0.8
"""Of the usual figure. Widths and speeds of links get none."""

_JUDGED = {"GB/s": MARGIN, "GFLOPS": MARGIN, "lanes": 1, "Gb/s": 1, "GT/s": 1}
_TIMED_BY_THE_CPU = "host_bandwidth"
_TELLING = ("executor", "precision", "link", "rating")


def draft_site(runs: Sequence[Run]) -> dict[str, Any]:
    for run in runs:
        if not run.record:
            raise UsageError(
                f"{shown(str(run.path))}: has no {FILE_NAME}, so its machine is not known; name a launch's folder"
            )
    launched = [run for run in runs if run.record and run.record.ending.how != "skipped"]
    if not launched:
        path = shown(str(runs[0].path))
        raise UsageError(f"{path}: the launch was skipped, so it shows nothing that a node must have")
    records = [run.record for run in launched if run.record]
    result = pipeline.check(ruleset.load(["integrity"]), launched, Policy())
    if failures := [check for check in result.checks if check.status is Status.FAIL]:
        raise Untrustworthy(failures)
    with_floors = (one for one in result.measurements if _has_a_floor(one, records[one.run]))
    by_rules = grouped(with_floors, lambda one: records[one.run].rules)
    hosts = sorted({record.host for record in records})
    profile = {
        "format": 1,
        **_machine(records),
        "floors": [floor for rules, own in by_rules.items() for floor in _floors(rules, own)],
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
        "capabilities": [name for name in DEMANDABLE if gpus and name not in lacking],
    }


def _oldest(tool: str, records: Sequence[RunRecord]) -> str | None:
    versions = {record.versions[tool] for record in records if tool in record.versions}
    return next((one for one in sorted(versions) if not any(older(other, one) for other in versions)), None)


def _has_a_floor(figure: Measured, record: RunRecord) -> bool:
    if figures.is_impossible(figure) or (figures.is_rate(figure) and figures.BANDWIDTH in record.lacks):
        return False
    is_judged = figure.unit in _JUDGED and figure.name != _TIMED_BY_THE_CPU
    return is_judged and figures.is_peak(figure) and figure.value > 0


def _usual(alike: Sequence[Measured]) -> float:
    """One unusually fast GPU or node must not set a floor that the others fail."""
    nodes = usual_of_each_run(alike)
    return Peers(nodes, owners=lambda one: frozenset([str(one.run)])).usual


def _floors(rules: str, measurements: Sequence[Measured]) -> list[dict[str, Any]]:
    """From the usual figure and not the lowest, so that a slow link in these runs is not written into the profile."""

    def told_by(figure: Measured) -> tuple[str, tuple[tuple[str, str], ...]]:
        return figure.name, tuple((label, figure.labels[label]) for label in _TELLING if label in figure.labels)

    floors = []
    for (name, labels), own in grouped(measurements, told_by).items():
        lowest = min(_usual(alike) for alike in grouped(own, figures.kind).values())
        floor = {
            "rules": rules,
            "measure": name,
            "labels": dict(labels),
            "min": float(f"{lowest * _JUDGED[own[0].unit]:.3g}"),
        }
        floors.append({key: value for key, value in floor.items() if value != {}} | {"_comment": own[0].unit})
    return floors
