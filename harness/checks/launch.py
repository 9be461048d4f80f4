"""How a launch ended, by its record and its log. Whole files do not prove that it went well."""

from __future__ import annotations

import signal
from dataclasses import replace
from pathlib import PurePath

from harness.artifacts.record import Ending
from harness.checks.finding import Findings, failed, faults_or, skipped, warned
from harness.checks.log import Pattern, first_match, known_patterns, last_lines, matches, own_lines
from harness.checks.program import check_program
from harness.checks.scope import Scope
from harness.result import CheckResult, Reason
from harness.ruleset.model import LaunchCheck


def check_launch(rule: LaunchCheck, scope: Scope) -> Findings:
    run = scope.run
    if rule.launch == "program":
        yield from check_program(scope)
    elif rule.launch == "log":
        faults = [*_log_troubles(scope), *_unprinted(scope)]
        yield from faults_or(faults, f"no trouble in {len(run.log):,} lines" if run.log else None)
    elif run.record or run.damaged or run.ledgers:
        success = "the workload exited with status 0" if run.record else "the workload verified its results"
        yield from faults_or(_bad_ending(scope), success)


def skip_of(scope: Scope) -> CheckResult | None:
    """The one result of a run that had nothing to record. It is a failure where the machine says otherwise."""
    record = scope.run.record
    if scope.run.damaged:
        return None
    if record and record.ending.how == "skipped" and scope.run.whole:
        reason = next((reason for reason in Reason if reason == record.ending.reason), Reason.UNSUPPORTED)
        message = record.ending.message or "the launch was skipped"
        capability = next((name for name, cause in record.lacks.items() if cause in message), None)
        return skipped(reason, message, capability=capability)
    log = scope.run.log or []
    line = first_match(scope.preset.skip_on, log)
    fatal = (known.pattern for known in known_patterns() if known.level == "fail" and not known.exit_status)
    if line is None or (record and not _ordinary(record.ending)) or first_match(fatal, log):
        return None
    cards = {gpu.card: gpu for gpu in record.gpus if gpu.usable} if record else {}
    linked = [gpu for gpu in cards.values() if cards.keys() & set(gpu.xgmi_peers)]
    if "No valid transfers" not in line:
        return skipped(Reason.WORKLOAD_SKIPPED, line)
    if linked:
        message = f"the probe saw {len(linked)} cards linked by XGMI, yet the workload printed: {line}"
        return failed(Reason.NO_TRANSFERS, message, hint="peer access may be off, or a link down: see amd-smi topology")
    return skipped(Reason.NO_TRANSFERS, line)


def _ordinary(ending: Ending) -> bool:
    """A shell or an MPI launcher passes a signal on as 128 plus its number."""
    return ending.how == "exited" and ending.code not in range(129, 160)


def _bad_ending(scope: Scope) -> Findings:
    run = scope.run
    for path, cause in run.damaged.items():
        yield failed(Reason.CORRUPT, f"cannot be read: {cause}", artifact=run.name_of(path))
    if failure := _failure_with_cause(scope):
        yield failure
    elif unverified := [ledger for ledger in run.ledgers if not ledger.verified]:
        message = f"the ledger of process {unverified[0].pid} says that its results were not verified"
        yield failed(Reason.CRASHED, message)


def _failure_with_cause(scope: Scope) -> CheckResult | None:
    """The profiler's own account comes first. Only where it gives none is the log's end worth showing."""
    run = scope.run
    if not (run.record and (failure := _failure(run.record.ending))):
        return None
    causes = (known for known in known_patterns() if known.level != "warn" and not known.defect)
    for line, pattern in matches(causes, own_lines(run)):
        message = f"the log says: {line[:300]}; then {failure.message}"
        return replace(failure, message=message, hint=pattern.hint or failure.hint)
    return replace(failure, message=failure.message + last_lines(run))


def _failure(ending: Ending) -> CheckResult | None:
    how, code = ending.how, ending.code
    if how == "timeout":
        message = f"the run was stopped at its time limit of {code} s"
        return failed(Reason.TIMEOUT, message, hint="--timeout gives it longer; writing a large trace can take minutes")
    if how == "signalled":
        name = next((known.name for known in signal.Signals if known == code), f"signal {code}")
        return failed(Reason.CRASHED, f"the workload was killed by {name}")
    if how == "exited":
        hint = "rocprof-sys-run exits so, without a word, when it cannot start the command" if code == 255 else None
        return (
            failed(Reason.CRASHED, f"the workload exited with status {code}; expected 0", hint=hint) if code else None
        )
    cause = "was interrupted" if how == "interrupted" else "never finished: it is still going, or was killed"
    return failed(Reason.UNFINISHED, f"the launch {cause}")


def _log_troubles(scope: Scope) -> Findings:
    patterns = [known for known in known_patterns() if scope.preset.workload or not known.needs_gpu]
    if scope.run.processes:
        patterns = [known for known in patterns if known.level != "cause"]
    failures, warnings = [], []
    for line, pattern in matches([*patterns, *map(Pattern, scope.preset.fail_on)], own_lines(scope.run)):
        report = warned if pattern.level == "warn" else failed
        finding = report(pattern.reason, f"the log says: {line[:300]}", hint=pattern.hint)
        if pattern.level == "warn" or (pattern.defect and scope.may_have(pattern.defect)):
            warnings.append(scope.excuse(pattern.defect, finding))
        else:
            failures.append(finding)
    ending = _failure_with_cause(scope)
    if failures:  # one crash prints several such lines, and the ending may have told of it already
        yield ending if ending and ending.message.startswith(failures[0].message) else failures[0]
    elif not ending:
        yield from warnings


def _unprinted(scope: Scope) -> Findings:
    """The lines are due, unless the rule set names a workload and another program ran in its place."""
    run, workload = scope.run, scope.preset.workload
    recorded = {PurePath(program).name for outline in scope.outlines for program in outline.programs.values()}
    ran = [run.record.workload] if run.record else recorded
    if (workload and workload not in ran) or (run.record and _failure(run.record.ending)):
        return
    if run.log is None and (not run.whole or (workload and not run.record)):
        return
    for pattern in scope.preset.must_print:
        if run.log is None:
            yield failed(Reason.MISSING, f"there is no console.log, in which a line should match /{pattern}/")
        elif not first_match([pattern], run.log):
            yield failed(Reason.MISSING, f"no line of the log matches /{pattern}/{last_lines(run)}")
