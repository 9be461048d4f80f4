"""A result's findings, gathered as a reader wants them. Every report words them alike."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from harness.profiler.versions import CAPABILITIES
from harness.result import CheckResult, Reason, Result, RunFacts, Status

SIMULATED_NOTICE = "simulated: a stand-in wrote this output, so it is no evidence about the real profiler or any GPU"
VIRTUAL_NOTICE = "simulated: real profiler, virtual GPUs; this output is no evidence about any real GPU or driver"

_WORST_FIRST = (Status.FAIL, Status.WARN, Status.PASS, Status.SKIP)
_TABLE_SUFFIX = re.compile(r"_[0-9a-f_]{32,}")  # a rule by prefix finds one fault in a table and in its view
_WORDS = {Status.PASS: "passed", Status.WARN: "warned", Status.SKIP: "skipped", Status.FAIL: "failed"}


@dataclass(frozen=True)
class Story:
    """One thing that is wrong, with every check, GPU and file that shows it."""

    status: Status
    reason: Reason | None
    message: str
    ids: tuple[str, ...]
    files: tuple[str, ...]
    hint: str | None


def by_check(checks: Iterable[CheckResult]) -> dict[tuple[int, str, str], list[CheckResult]]:
    """Keyed by run, rule set and id."""
    groups = defaultdict(list)
    for check in checks:
        groups[check.run, check.rules, check.id].append(check)
    return groups


def status_of(findings: Iterable[CheckResult]) -> Status:
    """A check counts as skipped only when all of it was."""
    return min((finding.status for finding in findings), key=_WORST_FIRST.index)


def tally(checks: Iterable[CheckResult]) -> str:
    counts = Counter(map(status_of, by_check(checks).values()))
    return ", ".join(f"{counts[status]} {word}" for status, word in _WORDS.items() if counts[status]) or "no check ran"


def headline(result: Result) -> str:
    line = f"{result.verdict.upper()}: {tally(result.checks)}"
    if result.simulated:
        line += " (simulated: real profiler, virtual GPUs)" if _all_virtual(result.runs) else " (simulated)"
    if lacking := dict.fromkeys(
        check.capability for check in result.checks if check.status is Status.SKIP and check.capability
    ):
        line += f"; not checked: {', '.join(CAPABILITIES.get(name, name) for name in lacking)}"
    return line


def simulation_notice(runs: Sequence[RunFacts]) -> str:
    return VIRTUAL_NOTICE if _all_virtual(runs) else SIMULATED_NOTICE


def _all_virtual(runs: Sequence[RunFacts]) -> bool:
    return all(run.virtual_gpus for run in runs if run.simulated)


def stories(findings: Iterable[CheckResult]) -> list[Story]:
    alike: dict[object, list[CheckResult]] = defaultdict(list)
    for finding in findings:
        alike[finding.status, finding.reason, _TABLE_SUFFIX.sub("", _without_gpu(finding))].append(finding)
    return [_story(same) for same in alike.values()]


def _without_gpu(finding: CheckResult) -> str:
    return re.sub(r"^GPU \d+: ", "", finding.message)


def _story(same: list[CheckResult]) -> Story:
    first = same[0]
    gpus = dict.fromkeys(
        finding.message.partition(":")[0] for finding in same if _without_gpu(finding) != finding.message
    )
    message = f"{', '.join(gpus)}: {_without_gpu(first)}" if gpus else first.message
    files = dict.fromkeys(file for finding in same for file in (finding.artifact, *finding.also_in) if file)
    ids = dict.fromkeys(finding.id for finding in same)
    return Story(first.status, first.reason, message, tuple(ids), tuple(files), first.hint)
