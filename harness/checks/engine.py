"""Applies a rule set to a run, one process at a time."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from harness.artifacts.recording import Format, Recording
from harness.checks import kinds
from harness.checks.counters import may_lack_recordings, unless_all_skipped
from harness.checks.files import absent_format, no_output
from harness.checks.finding import Findings, failed, skipped
from harness.checks.launch import skip_of
from harness.checks.scope import FORMAT_NAMES, Scope
from harness.checks.sql import ask_ahead
from harness.profiler.versions import missing_capabilities
from harness.result import CheckResult, Reason, Status
from harness.ruleset.model import Check, FilesCheck, HealthCheck, LaunchCheck, RuleSet, SqlCheck, TableCheck

_GUARDS = (
    LaunchCheck(id="launch", launch="ending"),
    LaunchCheck(id="log", launch="log"),
    FilesCheck(id="every-process", files=()),
    HealthCheck(id="complete", health="complete"),
    HealthCheck(id="sound", health="sound"),
    HealthCheck(id="no-data-loss", health="no-loss", severity="warn"),
)
"""No rule set passes a crashed launch or a damaged file. These join each one, and speak only of faults."""


@dataclass
class Partial:
    """What is kept of a process once its recordings are let go. Keyed by a check's place and the format."""

    findings: dict[tuple[int, Format | None], list[CheckResult]] = field(default_factory=dict)
    amounts: dict[tuple[int, Format | None], float] = field(default_factory=dict)


def needs_columns(rules: RuleSet) -> bool:
    return not all(isinstance(check, SqlCheck | TableCheck) for check in rules.checks)


def instead_of_checking(scope: Scope) -> list[CheckResult]:
    """The whole answer for a run that was skipped or left nothing: the earliest cause, once."""
    if skip := skip_of(scope):
        return [replace(skip, id="launch")]
    if scope.run.processes or may_lack_recordings(scope):
        return []
    causes = [fault for guard in _GUARDS[:2] for fault in _of_the_run(guard, scope) if fault.status == Status.FAIL]
    return causes[:1] or [replace(no_output(scope), id="every-process")]


def check_process(rules: RuleSet, scope: Scope) -> Partial:
    partial = Partial()
    readable = replace(scope, recordings=tuple(r for r in scope.recordings if r.health.readable))
    for recording in readable.recordings:
        ask_ahead(rules.checks, recording, readable)
    for place, check in enumerate(_with_guards(rules)):
        if type(check) in kinds.OF_A_PROCESS and readable.recordings:
            findings = _unless_lacking(check, readable) or kinds.OF_A_PROCESS[type(check)](check, readable)
            partial.findings[place, None] = _signed(findings, check, scope, readable.recordings[-1])
        for recording in scope.recordings if type(check) in kinds.OF_A_RECORDING else ():
            if check.format in (None, recording.format) and (
                recording.health.readable or isinstance(check, HealthCheck)
            ):
                skip = _unless_lacking(check, readable)
                findings = skip or kinds.OF_A_RECORDING[type(check)](check, recording, readable)
                partial.findings[place, recording.format] = _signed(findings, check, scope, recording)
                if check.processes == "total" and not skip:
                    partial.amounts[place, recording.format] = kinds.IN_TOTAL[type(check)][0](check, recording)
    return partial


def conclude(rules: RuleSet, scope: Scope, partials: Sequence[Partial]) -> tuple[list[CheckResult], list[str]]:
    """The run's results, and the ids of the checks that had nothing to look at, such as a ledger."""
    results: list[CheckResult] = []
    unapplied = []
    present = {artifact.format for process in scope.run.processes for artifact in process}
    for place, check in enumerate(_with_guards(rules)):
        found = _of_the_run(check, scope) if type(check) in kinds.OF_A_RUN else []
        if check.format and check.format not in present and scope.run.whole:
            found = _signed([absent_format(check.format, scope)], check, scope)
        else:
            found += [
                result
                for format in (None, *FORMAT_NAMES)
                for result in _joined(check, (place, format), partials, scope)
            ]
        if check not in rules.checks:
            found = [result for result in found if result.status != Status.PASS]
        elif not found:
            unapplied.append(check.id)
        results += found
    if len(unapplied) == len(rules.checks) and all(result.status != Status.FAIL for result in results):
        message = f"none of the checks of {rules.name} applies to {scope.run.path}, so nothing was checked"
        results.append(replace(failed(Reason.MISSING, message), id="something-checked"))
    return _unless_too_old(rules, scope, unless_all_skipped(rules, scope, results)), unapplied


def _unless_too_old(rules: RuleSet, scope: Scope, results: list[CheckResult]) -> list[CheckResult]:
    """Sound files do not pass a rule set whose subject this profiler cannot record."""
    missing = missing_capabilities(scope.run.profiler_version) if scope.run.profiler_version else {}
    skipped_for = {result.capability for result in results if result.status == Status.SKIP}
    if not skipped_for & missing.keys() & set(rules.about):
        return results
    return [result for result in results if result.status in (Status.SKIP, Status.FAIL)]


def guard_ids() -> list[str]:
    return [guard.id for guard in _GUARDS]


def _with_guards(rules: RuleSet) -> list[Check]:
    def bare(check: Check) -> Check:
        return replace(check, id="", description="", hint=None)

    own = [bare(check) for check in rules.checks]
    return [*(g for g in _GUARDS if bare(g) not in own and replace(bare(g), severity="fail") not in own), *rules.checks]


def _of_the_run(check: Check, scope: Scope) -> list[CheckResult]:
    return _signed(_unless_lacking(check, scope) or kinds.OF_A_RUN[type(check)](check, scope), check, scope)


def _unless_lacking(check: Check, scope: Scope) -> list[CheckResult]:
    cause = scope.lacks(check.requires)
    return (
        [skipped(Reason.UNSUPPORTED, f"needs {check.requires}, and {cause}", capability=check.requires)]
        if cause
        else []
    )


def _signed(
    findings: Iterable[CheckResult], check: Check, scope: Scope, recording: Recording | None = None
) -> list[CheckResult]:
    artifact = scope.run.name_of(recording.path) if recording else None
    return [
        replace(
            finding,
            id=check.id,
            artifact=finding.artifact or artifact,
            status=Status.WARN if (finding.status, check.severity) == (Status.FAIL, "warn") else finding.status,
            hint=finding.hint or (check.hint if finding.status in (Status.FAIL, Status.WARN) else None),
        )
        for finding in findings
    ]


def _joined(
    check: Check, key: tuple[int, Format | None], partials: Sequence[Partial], scope: Scope
) -> list[CheckResult]:
    by_process = [partial.findings[key] for partial in partials if partial.findings.get(key)]
    if check.processes == "any":
        by_process = [own for own in by_process if all(r.status == Status.PASS for r in own)][:1] or by_process
    elif amounts := [partial.amounts[key] for partial in partials if key in partial.amounts]:
        files = [own[0].artifact or "" for own in by_process]
        total = _signed(kinds.IN_TOTAL[type(check)][1](check, sum(amounts)), check, scope)
        by_process = [[result for result in own if result.status != Status.PASS] for own in by_process]
        by_process.append(
            [replace(r, message=f"in total, {r.message}", artifact=files[0], also_in=tuple(files[1:])) for r in total]
        )
    return list(_once_each(by_process))


def _once_each(by_process: list[list[CheckResult]]) -> Findings:
    """Ranks that fail alike give one result. Their figures differ, so the first one's message stands for all."""
    alike: dict[object, list[CheckResult]] = defaultdict(list)
    for own in by_process:
        seen: dict[object, int] = defaultdict(int)
        for result in own:
            kind = result.status, result.reason, result.metric, result.gpu, result.link, _wording(result.message)
            seen[kind] += 1
            alike[kind, seen[kind]].append(result)
    for first, *others in alike.values():
        yield replace(first, also_in=(*first.also_in, *(other.artifact or "" for other in others)))


def _wording(message: str) -> str:
    return re.sub(r"_[0-9a-f_]{32,}|\d[\d,.]*", "", message)
