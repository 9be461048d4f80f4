"""Writes verdicts and measurements as a file for node_exporter's textfile collector."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from statistics import median

from harness.grouping import grouped
from harness.report.nodes import nodes
from harness.result import Finding, Measured, Result, Status, Verdict, verdict_of
from harness.text import plain

PREFIX = "rocprof_harness_"
_HELP = {
    "exit_code": "The exit code of the command.",
    "verdict": "1 if the command had the verdict in the label, and otherwise 0.",
    "node_verdict": "1 if the node has the verdict in the label, and otherwise 0.",
    "node_fault": "1 if the node has a fault in the layer that the label names.",
    "rule_set_verdict": "1 if the rule set has the verdict in the label on this node, and otherwise 0.",
    "findings": "The number of findings with each status.",
    "failures": "The number of failed findings of a check.",
    "run_start_timestamp_seconds": "When the latest run of a rule set on a node began.",
    "simulated": "1 if the GPUs were simulated or emulated.",
    "measurement": "The value of a measurement, in the unit that the label names. For repeated runs, it is the median.",
}
_RESERVED_LABELS = {"host", "rules", "name", "unit", "job", "instance", "le", "quantile"}

_Sample = tuple[str, Mapping[str, str], float]


def as_prometheus(result: Result) -> str:
    """Returns the result in Prometheus's text format.

    Every series has the label `rules`, so that files from several commands can share the collector's folder.
    """
    samples = [*_overall_samples(result), *_rule_set_samples(result), *_measurements(result)]
    lines = []
    for name, family in grouped(samples, lambda sample: sample[0]).items():
        lines += [f"# HELP {PREFIX}{name} {_HELP[name]}", f"# TYPE {PREFIX}{name} gauge"]
        # The collector rejects a series that is given twice.
        for labels, alike in grouped(family, lambda sample: _label_set(sample[1])).items():
            lines.append(f"{PREFIX}{name}{labels} {median(value for _, _, value in alike)!r}")
    return "\n".join(lines) + "\n"


def _overall_samples(result: Result) -> Iterator[_Sample]:
    labels = {"rules": ",".join(sorted({check.rules for check in result.checks}))}
    yield "exit_code", labels, result.exit_code
    yield from _states("verdict", labels, result.verdict)
    for node in nodes(result):
        yield from _states("node_verdict", labels | {"host": node.host}, node.verdict)
        if node.layer:
            yield "node_fault", labels | {"host": node.host, "layer": node.layer.value}, 1


def _rule_set_samples(result: Result) -> Iterator[_Sample]:
    def place(check: Finding) -> tuple[str, str]:
        return result.runs[check.run].host or "", check.rules

    for (host, rules), checks in grouped(result.checks, place).items():
        labels = {"host": host, "rules": rules}
        runs = [result.runs[index] for index in {check.run for check in checks}]
        yield from _states("rule_set_verdict", labels, verdict_of(checks))
        counts = Counter(check.status for check in checks)
        yield from (("findings", labels | {"status": status.value}, counts[status]) for status in Status)
        for check, count in Counter(check.id for check in checks if check.status is Status.FAIL).items():
            yield "failures", labels | {"check": check}, count
        yield "simulated", labels, int(any(run.simulated for run in runs))
        if starts := list(_timestamps(run.started for run in runs)):
            yield "run_start_timestamp_seconds", labels, max(starts)


def _states(name: str, labels: dict[str, str], actual: Verdict) -> Iterator[_Sample]:
    return ((name, labels | {"verdict": verdict.value}, int(verdict is actual)) for verdict in Verdict)


def _timestamps(times: Iterable[str | None]) -> Iterator[int]:
    for time in filter(None, times):
        with suppress(ValueError):  # a run.json may have been edited by hand
            yield int(datetime.fromisoformat(time).timestamp())


def _measurements(result: Result) -> Iterator[_Sample]:
    first_rules = {check.run: check.rules for check in reversed(result.checks)}
    for one in result.measurements:
        own = {"host": result.runs[one.run].host or "", "rules": first_rules.get(one.run, "")}
        yield "measurement", own | {"name": one.name, "unit": one.unit} | _own_labels(one), one.value


def _own_labels(measurement: Measured) -> dict[str, str]:
    """Returns the measurement's labels, renamed where Prometheus would reject a name or the harness reserves it."""
    labels: dict[str, str] = {}
    for given, value in sorted(measurement.labels.items()):
        name = re.sub(r"[^a-z0-9]", "_", given.lower())
        while name in _RESERVED_LABELS or name in labels or not name[:1].isalpha():
            name = f"label_{name}"
        labels[name] = value
    return labels


def _label_set(labels: Mapping[str, str]) -> str:
    """Formats labels as `{name="value",...}`. Empty labels are left out, since Prometheus treats them as absent."""
    escaped = {name: plain(value).replace("\\", "\\\\").replace('"', '\\"') for name, value in labels.items() if value}
    return "{" + ",".join(f'{name}="{value}"' for name, value in sorted(escaped.items())) + "}" if escaped else ""
