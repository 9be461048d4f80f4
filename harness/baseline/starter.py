"""Drafts a first rule file from a run that the user trusts."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from harness import pipeline, ruleset
from harness.baseline.metric_draft import active_gpus, metric_checks
from harness.baseline.span_draft import Check, span_checks
from harness.baseline.time_draft import time_checks
from harness.checks.policy import Policy
from harness.errors import UsageError
from harness.result import Finding, Status
from harness.run.archive import shown
from harness.run.run import Run
from harness.run.summary import Summary, summarize
from harness.scratch import scratch_folder


class InvalidRun(Exception):
    """Raised when a run fails the `integrity` checks, so that no rules can be drafted from it."""

    def __init__(self, failures: Sequence[Finding]) -> None:
        self.failures = failures


def starter_rules(run: Run, max_slowdown: float | None = None) -> tuple[str, list[Finding]]:
    """Drafts a rule file that the run passes, and returns its text.

    A drafted check that the run fails is left out of the file, and its failures are returned too.
    """
    has_time_limits = max_slowdown is not None
    summary = summarize(run, timings=has_time_limits, region_times=has_time_limits)
    times = () if max_slowdown is None else time_checks(summary, max_slowdown)
    checks = _with_unique_ids([*_run_level_checks(summary), *span_checks(summary), *times, *metric_checks(summary)])
    failures = _failures(_text(run, checks), run)
    failed = {failure.id for failure in failures}
    if basic := [failure for failure in failures if failure.id not in {check["id"] for check in checks}]:
        raise InvalidRun(basic)
    kept = [check for check in checks if check["id"] not in failed]
    if max_slowdown is not None and not any("mean_ns" in check or "elapsed_ns" in check for check in kept):
        cause = next((failure.message for failure in failures if failure.id == "program-time"), "the run has no spans")
        raise UsageError(f"{shown(str(run.path))}: --max-slowdown found nothing to time: {cause}")
    return _text(run, kept), failures


def _failures(text: str, run: Run) -> list[Finding]:
    with scratch_folder("the draft of the rules") as folder:
        (path := folder / "rules.json").write_text(text)
        rule_sets = ruleset.load([path])
    result = pipeline.check(rule_sets, [run], Policy())
    failing_statuses = (Status.FAIL,) if run.processes else (Status.FAIL, Status.SKIP)
    return [check for check in result.checks if check.status in failing_statuses]


def _text(run: Run, checks: Sequence[Check]) -> str:
    """Formats the rule file as JSON, with one line for each check."""
    head = {
        "format": 1,
        "description": f"Drawn from {Path(shown(str(run.path))).resolve().name}",
        "include": ["integrity"],
    }
    parts = [f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in head.items()]
    if checks:
        parts.append('  "checks": [\n' + ",\n".join(f"    {json.dumps(check)}" for check in checks) + "\n  ]")
    return "{\n" + ",\n".join(parts) + "\n}\n"


def _with_unique_ids(checks: Iterable[Check]) -> list[Check]:
    taken = {check.id for check in ruleset.load(["integrity"])[0].checks}
    named = []
    for check in checks:
        stem = name = re.sub(r"[^A-Za-z0-9]+", "-", check["id"]).strip("-")[:60]
        for number in range(2, len(taken) + 3):
            if name not in taken:
                break
            name = f"{stem}-{number}"
        taken.add(name)
        named.append({**check, "id": name})
    return named


def _run_level_checks(summary: Summary) -> Iterator[Check]:
    if summary.run.is_folder and summary.formats:
        yield {"id": "formats", "files": list(summary.formats)}
    if active := active_gpus(summary):
        yield {"id": "gpus", "gpus": len(active), "processes": "any"}
    if summary.run.ledgers and any("xgmi.read" in contents.metrics for contents in summary.formats.values()):
        yield {"id": "xgmi-matches-ledger", "ledger": "traffic"}
