"""Checks how a launch ended, using its run record and its log. Complete output files do not prove that it succeeded."""

import re
import signal
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import Literal

from msgspec.structs import replace

from harness.checks.check import RunCheck
from harness.checks.defects.matching import breaking, has_known_cause
from harness.checks.emulator_faults import doubt_about_the_emulator
from harness.checks.program import check_program
from harness.result import Finding, Findings, Reason, failed, or_pass, skipped, warned
from harness.run.facts import Facts
from harness.run.log_patterns import Pattern, first_match, known_patterns, last_lines, logged_errors, matches, own_lines
from harness.run.phrases import WAS_INTERRUPTED
from harness.run.record import Ending


class LaunchCheck(RunCheck, frozen=True, kw_only=True):
    """Checks how the launch ended, what its log says, or which program was recorded."""

    key = "launch"

    launch: Literal["ending", "log", "program"]
    """What to check: the exit status (`ending`), the log's lines (`log`), or the recorded program (`program`)."""
    max_child_share: float = 0.25
    """For `program`: detects that only a wrapper was profiled, and not the program that it started. The check fails if
    the profiled process recorded nothing, and its unrecorded children ran for more than this fraction of the run. With
    0.25 and a run of 10 s, the limit is 2.5 s.
    """

    def follows_from_a_crash(self, finding: Finding) -> bool:
        return self.launch != "program"

    def of_run(self, facts: Facts) -> Findings:
        run = facts.run
        if self.launch == "program":
            yield from check_program(facts, self.max_child_share)
        elif self.launch == "log":
            found = [*_log_findings(facts), *_missing_log_lines(facts)]
            yield from or_pass(
                found, f"The {len(run.log):,} lines of the log have no error or warning" if run.log else None
            )
        elif run.record or run.damaged or run.ledgers:
            success = "The workload exited with status 0" if run.record else "The workload verified its results"
            if run.record and facts.expected_exit:
                success = f"The workload {_how(run.record.ending)}, as the rule set expects"
            yield from or_pass(_bad_ending(facts), success)


def skip_of(facts: Facts) -> Finding | None:
    """Returns a skip if the launch was skipped, or if the workload said that it had nothing to do.

    There is one exception, which gives a failure: the workload found no GPUs to transfer data between, although the
    GPUs are linked by XGMI. Returns None for a normal run.
    """
    record = facts.run.record
    if facts.run.damaged:
        return None
    if record and record.ending.how == "skipped" and facts.run.is_folder:
        reason = next((reason for reason in Reason if reason == record.ending.reason), Reason.UNSUPPORTED)
        message = record.ending.message or "The launch was skipped"
        return skipped(reason, message, capability=record.ending.capability)
    log = facts.run.log or []
    line = first_match(facts.preset.skip_on, log)
    fatal = _relevant(matches((one for one in known_patterns() if one.level == "fail"), log), facts)
    if line is None or (record and not record.ending.is_ordinary) or any(not one.exit_status for _, one in fatal):
        return None
    cards = {gpu.card: gpu for gpu in record.gpus if gpu.usable} if record else {}
    linked = [gpu for gpu in cards.values() if cards.keys() & set(gpu.xgmi_peers)]
    if "No valid transfers" not in line:
        return skipped(Reason.WORKLOAD_SKIPPED, line)
    if linked:
        message = f"Expected transfers between the {len(linked)} cards linked by XGMI, but the workload printed: {line}"
        hint = "peer access may be off, or a link may be down; see amd-smi topology"
        return failed(Reason.NO_TRANSFERS, message, "links-usable", hint=hint)
    return skipped(Reason.NO_TRANSFERS, line)


def failures_before_crash(facts: Facts) -> Findings:
    """Yields the workload's own failures in a run where a known defect crashed the profiler.

    That crash happens while the profiler writes its files, so it cannot explain an earlier failure of the workload.
    """
    yield from _unverified(facts)
    own = (known for known in known_patterns() if known.level == "fail" and known.by_the_workload)
    yield from logged_errors([*own, *map(Pattern, facts.preset.fail_on)], own_lines(facts.run))


def _bad_ending(facts: Facts) -> Findings:
    run = facts.run
    for path, cause in run.damaged.items():
        yield failed(Reason.CORRUPT, f"The file cannot be read: {cause}", "record-readable", artifact=run.name_of(path))
    if failure := _failure_with_cause(facts):
        yield failure
    else:
        yield from _unverified(facts)


def _unverified(facts: Facts) -> Findings:
    if unverified := [ledger for ledger in facts.run.ledgers if not ledger.verified]:
        message = (
            f"Expected the workload to verify its results, "
            f"but the ledger of process {unverified[0].pid} says that they were not verified"
        )
        yield failed(Reason.CRASHED, message, "results-verified")


def _failure_with_cause(facts: Facts) -> Finding | None:
    """Returns a failure if the launch ended badly, or None if it succeeded.

    The failure quotes the log line that explains it. If there is no such line, it carries the log's last lines.
    """
    run = facts.run
    if not (failure := _failure(facts)):
        return None
    failure = replace(failure, text=failure.text + doubt_about_the_emulator(facts))
    # A line belongs to the first pattern that it matches. The line of a known defect does not explain this failure.
    causes = matches((known for known in known_patterns() if known.level != "warn"), own_lines(run))
    for line, pattern in _relevant(causes, facts):
        if breaking(pattern.invariant) and pattern.reason != Reason.CRASHED:
            continue
        message = f"The log says: {line[:300]}. {failure.text}"
        return replace(failure, text=message, hint=pattern.hint or failure.hint, subject=line)
    return replace(failure, log_tail=last_lines(run))


def _failure(facts: Facts) -> Finding | None:
    if not facts.run.record:
        return None
    ending, expected = facts.run.record.ending, facts.expected_exit
    how, code = ending.how, ending.code or 0
    if how == "timeout":
        message = f"Expected the run to finish, but it was stopped at its time limit of {code} s"
        advice = "raise the limit with --timeout; writing a large trace can take minutes"
        return failed(Reason.TIMEOUT, message, "ends-in-time", hint=advice)
    if how not in ("exited", "signalled"):
        text = (
            f"The launch {WAS_INTERRUPTED}"
            if how == "interrupted"
            else "The launch never finished: it is still running, or was killed"
        )
        return failed(Reason.UNFINISHED, ending.message or text, "launch-finishes")
    status = code + 128 if how == "signalled" else code  # the shell's convention
    if status == expected or (status and expected == "nonzero"):
        return None
    if expected:
        return failed(
            Reason.MISMATCH, f"Expected the exit status {expected}, but the workload {_how(ending)}", "exit-status"
        )
    hint = "rocprof-sys-run exits silently with 255 if it cannot start the command" if code == 255 else None
    message = f"Expected the exit status 0, but the workload {_how(ending)}"
    return failed(Reason.CRASHED, message, "exit-status", hint=hint)


def _how(ending: Ending) -> str:
    if ending.how == "exited":
        return f"exited with status {ending.code}"
    return f"was killed by {next((one.name for one in signal.Signals if one == ending.code), f'signal {ending.code}')}"


def _log_findings(facts: Facts) -> Findings:
    patterns = [*_own_regions_left_open(facts), *known_patterns()]
    if facts.run.formats or facts.expected_formats is not None:
        patterns = [known for known in patterns if known.level != "cause"]
    if _users_program_succeeded(facts):
        patterns = [known for known in patterns if not known.ambiguous]
    if facts.expected_exit:  # a launch that is expected to fail will log errors
        patterns = []
    failures, warnings = [], []
    patterns = [*patterns, *map(Pattern, facts.preset.fail_on)]
    for line, pattern in _relevant(matches(patterns, own_lines(facts.run)), facts):
        report = warned if pattern.level == "warn" else failed
        message = f"The log says: {line[:300]}"
        finding = report(pattern.reason, message, pattern.invariant, hint=pattern.hint, subject=line)
        if pattern.level == "warn" or has_known_cause(pattern.invariant, facts):
            warnings.append(finding)
        else:
            failures.append(finding)
    ending = _failure_with_cause(facts)
    if failures:  # one crash prints several lines, and the failure of the exit status may already quote one
        yield ending if ending and ending.subject == failures[0].subject else failures[0]
    elif not ending:
        yield from warnings


def _users_program_succeeded(facts: Facts) -> bool:
    """True if the run launched a user's own program, not a built-in workload, and it ended as expected.

    Such a program may print anything, so its log is searched for crashes only in the exact form of a crash report.
    """
    record = facts.run.record
    return bool(record and record.command and not record.workload and not _failure(facts))


def _own_regions_left_open(facts: Facts) -> list[Pattern]:
    """Returns log patterns for the profiler's message that the whole-program region was never stopped.

    The patterns give a warning instead of a failure, because the profiler opens that region, not the program.
    """
    programs = {PurePath(program).name for outline in facts.outlines for program in outline.programs.values()}
    lines = (f"with label '{re.escape(program)}' was not stopped" for program in sorted(programs))
    return [Pattern(line, "warn", invariant="program-region-stopped") for line in lines]


def _relevant(found: Iterable[tuple[str, Pattern]], facts: Facts) -> Iterator[tuple[str, Pattern]]:
    """Filters out the log lines about missing GPUs if the rule set needs no GPU.

    A profiler that was built for ROCm prints such lines on every machine without a GPU. Errors are still kept if the
    machine does have GPUs.
    """
    has_gpus = bool(facts.run.record and facts.run.record.gpus)
    for line, pattern in found:
        if facts.preset.gpus_needed or not pattern.needs_gpu or (has_gpus and pattern.level == "fail"):
            yield line, pattern


def _missing_log_lines(facts: Facts) -> Findings:
    """Yields a failure for each `must_print` pattern that no line of the log matches.

    Nothing is required if the launch failed, or if another program ran in place of the rule set's workload.
    """
    run, workload = facts.run, facts.preset.workload
    recorded = {PurePath(program).name for outline in facts.outlines for program in outline.programs.values()}
    ran = [run.record.workload] if run.record else recorded
    if (workload and workload not in ran) or _failure(facts):
        return
    if run.log is None and (not run.is_folder or (workload and not run.record)):
        return
    for pattern in facts.preset.must_print:
        if run.log is None:
            message = f"Expected a log line that matches /{pattern}/, but the run has no console.log"
            yield failed(Reason.MISSING, message, "log-present")
        elif not first_match([pattern], run.log):
            message = f"Expected a log line that matches /{pattern}/, found none"
            yield failed(Reason.MISSING, message, "line-printed", log_tail=last_lines(run))
