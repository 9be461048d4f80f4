"""How a launch ended, by its record and its log. Whole files do not prove that it went well."""

from __future__ import annotations

import re
import signal
from collections.abc import Iterable

from harness.artifacts.record import Ending
from harness.artifacts.run import Run
from harness.checks.finding import Findings, failed, faults_or, skipped, warned
from harness.checks.scope import Scope
from harness.result import CheckResult, Reason, Status
from harness.ruleset.model import LaunchCheck

LAST_LINES = 5

_CRASH, _ERROR, _FAIL, _WARN = Reason.CRASHED, Reason.LOGGED_ERROR, Status.FAIL, Status.WARN
_EXIT_STATUS = "exiting with non-zero exit code|Exit code: [1-9]"
_PATH_HINT = "add ROCm's lib folder to LD_LIBRARY_PATH"
_TROUBLE_LINES: tuple[tuple[str, Status, Reason, str | None], ...] = (
    ("Unsupported amd-smi metric", _FAIL, _CRASH, "this version does not know that name in ROCPROFSYS_AMD_SMI_METRICS"),
    ("database open failed", _FAIL, _CRASH, "ROCPROFSYS_OUTPUT_PATH must be an absolute path that can be written"),
    ("Unrecognized command line option", _FAIL, _CRASH, "rocprof-sys-run takes settings from the environment, not -e"),
    ("error while loading shared libraries", _FAIL, _CRASH, _PATH_HINT),
    ("PMC Info not registered|Insert sample failed", _FAIL, _ERROR, "the database lacks samples that were collected"),
    ("Error reading configuration file", _FAIL, _ERROR, "check ROCPROFSYS_CONFIG_FILE"),
    (r"Signal \d+ caught|### ERROR ###|address of faulting memory reference", _FAIL, _CRASH, None),
    (r"terminate called after throwing|calling abort\.\. in |Memory access fault by GPU", _FAIL, _CRASH, None),
    (r"Segmentation fault( \(core dumped\))?$|Encountered HIP error", _FAIL, _CRASH, None),
    # Upstream's workloads print these and exit with 0.
    ("Unexpected mismatch at index|^(Result|Data verification): FAILED|^Error in .*thread", _FAIL, _ERROR, None),
    (_EXIT_STATUS, _FAIL, _CRASH, None),
    (r"unknown-hash=|\]\[(critical|error)\]", _FAIL, _ERROR, None),
    ("Operation not permitted", _WARN, _ERROR, "counters read zero without CAP_PERFMON; see perf_event_paranoid"),
    ("cannot open shared object file", _WARN, _ERROR, _PATH_HINT),
    (r"\[rocprof-sys\].* Exception: ", _WARN, _ERROR, "the profiler went on, but may have stopped sampling GPUs"),
    ("was not stopped", _WARN, _ERROR, "the program left by exit() or abort(), or a region was never popped"),
)
_NO_GPU_LINE = ("ROCPROFSYS_USE_AMD_SMI=false|No ROCm devices were found", _WARN, _ERROR, "the profiler found no GPU")


def check_launch(rule: LaunchCheck, scope: Scope) -> Findings:
    run = scope.run
    if not run.whole:
        return
    if rule.launch == "log" and run.log is not None:
        yield from faults_or(_log_troubles(run.log, scope), f"no trouble in {len(run.log):,} lines")
    elif rule.launch == "ending" and (run.record or run.damaged or run.ledgers):
        yield from faults_or(
            _bad_ending(run), "the workload exited with status 0" if run.record else "the workload verified its results"
        )


def skip_of(scope: Scope) -> CheckResult | None:
    """The one result of a run that had nothing to record. It is a failure where the machine says otherwise."""
    record = scope.run.record
    if not scope.run.whole or scope.run.damaged:
        return None
    if record and record.ending.how == "skipped":
        reason = next((reason for reason in Reason if reason == record.ending.reason), Reason.UNSUPPORTED)
        return skipped(reason, record.ending.message or "the launch was skipped")
    log = scope.run.log or []
    line = _first_match(scope.preset.skip_on, log)
    fatal = (pattern for pattern, status, _, _ in _TROUBLE_LINES if status == _FAIL and pattern != _EXIT_STATUS)
    if line is None or (record and not _ordinary(record.ending)) or _first_match(fatal, log):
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


def last_lines(run: Run) -> str:
    lines = [line.strip()[:200] for line in (run.log or [])[-50 * LAST_LINES :] if line.strip()][-LAST_LINES:]
    return "\n| ".join(["; the log ends:", *lines]) if lines else ""


def _bad_ending(run: Run) -> Findings:
    for path, cause in run.damaged.items():
        yield failed(Reason.CORRUPT, f"cannot be read: {cause}", artifact=run.name_of(path))
    how, code = (run.record.ending.how, run.record.ending.code) if run.record else ("exited", 0)
    if how == "timeout":
        message = f"the run was stopped at its time limit of {code} s{last_lines(run)}"
        yield failed(Reason.TIMEOUT, message, hint="--timeout gives it longer; writing a large trace can take minutes")
    elif how == "signalled":
        name = next((known.name for known in signal.Signals if known == code), f"signal {code}")
        yield failed(Reason.CRASHED, f"the workload was killed by {name}{last_lines(run)}")
    elif how == "exited" and code != 0:
        hint = "rocprof-sys-run exits so, without a word, when it cannot start the command" if code == 255 else None
        yield failed(Reason.CRASHED, f"the workload exited with status {code}; expected 0{last_lines(run)}", hint=hint)
    elif how != "exited":
        cause = "was interrupted" if how == "interrupted" else "never finished: it is still going, or was killed"
        yield failed(Reason.UNFINISHED, f"the launch {cause}{last_lines(run)}")
    elif unverified := [ledger for ledger in run.ledgers if not ledger.verified]:
        yield failed(
            Reason.CRASHED, f"the ledger of process {unverified[0].pid} says that its results were not verified"
        )


def _log_troubles(log: list[str], scope: Scope) -> Findings:
    known = [*_TROUBLE_LINES, *((pattern, _FAIL, _ERROR, None) for pattern in scope.preset.fail_on)]
    if scope.preset.workload:
        known.append(_NO_GPU_LINE)
    troubles = [(line, entry) for entry in known if (line := _first_match([entry[0]], log))]
    fatal = [(line, entry) for line, entry in troubles if entry[1] == _FAIL]
    for line, (_, _, reason, hint) in fatal[:1] or troubles:  # one crash prints several such lines
        message = f"the log says: {line[:300]}"
        yield (
            failed(reason, message + last_lines(scope.run), hint=hint) if fatal else warned(reason, message, hint=hint)
        )
    record = scope.run.record
    if record and record.workload and record.workload == scope.preset.workload and record.ending.code == 0:
        for pattern in scope.preset.must_print:
            if not _first_match([pattern], log):
                yield failed(Reason.MISSING, f"no line of the log matches /{pattern}/{last_lines(scope.run)}")


def _first_match(patterns: Iterable[str], log: list[str]) -> str | None:
    for pattern in patterns:
        if line := next(filter(re.compile(pattern).search, log), None):
            return line.strip()
    return None
