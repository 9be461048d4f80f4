"""Every process left its files."""

from __future__ import annotations

import re

from harness.artifacts.recording import Format
from harness.artifacts.run import Run
from harness.checks.finding import Findings, counted, failed, faults_or, listed, skipped, warned
from harness.checks.launch import last_lines
from harness.checks.scope import FORMAT_NAMES, Scope
from harness.result import CheckResult, Reason
from harness.ruleset.model import FilesCheck

_SWITCHES: dict[Format, str] = {"perfetto": "TRACE", "rocpd": "USE_ROCPD"}


def check_files(rule: FilesCheck, scope: Scope) -> Findings:
    run = scope.run
    if not run.whole or not run.processes:
        return
    faults = [*_absent_processes(scope), *_described_and_absent(run), *_merged_from_others(run)]
    present = {artifact.format for process in run.processes for artifact in process}
    asked = {format for format in _SWITCHES if run.record and _is_on(scope.setting(_SWITCHES[format]))}
    for format in (format for format in FORMAT_NAMES if format in {*rule.files, *present, *asked}):
        lacking = [process[0] for process in run.processes if format not in {artifact.format for artifact in process}]
        if format not in present:
            absence = absent_format(format, scope)
            faults += [absence] if format in rule.files or not scope.lacks(format) else []
        elif lacking and not _merged_stands_in(run):
            names = listed(run.name_of(artifact.path) for artifact in lacking)
            share = f"{len(lacking)} of {counted(len(run.processes), 'process')}"
            faults.append(failed(Reason.MISSING, f"{share} left no {FORMAT_NAMES[format]}, only {names}"))
    formats = " and a ".join(name for format, name in FORMAT_NAMES.items() if format in present)
    yield from faults_or(faults, f"a {formats} from {counted(len(run.processes), 'process')}")


def absent_format(format: Format, scope: Scope) -> CheckResult:
    if cause := scope.lacks(format):
        return skipped(Reason.UNSUPPORTED, f"there is no {FORMAT_NAMES[format]}: {cause}")
    hint = f"the profiler writes one with ROCPROFSYS_{_SWITCHES[format]}=ON; to check one file alone, name that file"
    return failed(Reason.MISSING, f"the folder holds no {FORMAT_NAMES[format]}", hint=hint)


def no_output(scope: Scope) -> CheckResult:
    log, hint = scope.run.log, None
    if log and not any("Finalizing rocprof-sys" in line for line in log):
        hint = "the profiler never began to write: SIGTERM, SIGKILL, _exit() or a shell around the program does that"
    message = f"no Perfetto trace and no rocpd database in {scope.run.path}{last_lines(scope.run)}"
    return failed(Reason.MISSING, message, hint=hint)


def _is_on(setting: str | None) -> bool:
    return (setting or "").lower() in ("on", "true", "1", "yes")


def _merged_stands_in(run: Run) -> bool:
    return any(process[0] in run.merged for process in run.processes)


def _described_and_absent(run: Run) -> Findings:
    numbers = {(artifact.path.parent, artifact.number) for process in run.processes for artifact in process}
    described = {
        (file.parent, int(match[0])): file for file in run.described if (match := re.search(r"\d+", file.name))
    }
    if numbers & described.keys() and (absent := [file for key, file in described.items() if key not in numbers]):
        message = (
            f"{counted(len(absent), 'process')} left no trace or database, only {listed(map(run.name_of, absent))}"
        )
        yield failed(Reason.MISSING, message)
    elif len(run.processes) > 1 and {number for _, number in numbers} == set(range(1, len(run.processes) + 1)):
        yield warned(Reason.MISSING, "the files are numbered from 1; if those are ranks, rank 0 left no output")


def _merged_from_others(run: Run) -> Findings:
    """The merge joins the ranks' traces end to end, so the sizes add up."""
    for merged in () if _merged_stands_in(run) else run.merged:
        beside = (p[0] for p in run.processes if p[0].format == "perfetto" and p[0].path.parent == merged.path.parent)
        if (parts := sum(trace.size for trace in beside)) != merged.size:
            cause = "a rank's own trace is missing" if merged.size > parts else "the merge missed a rank"
            message = f"it has {merged.size:,} bytes and the traces beside it {parts:,}: perhaps {cause}"
            yield warned(Reason.MISMATCH, message, artifact=run.name_of(merged.path))


def _absent_processes(scope: Scope) -> Findings:
    run, found = scope.run, len(scope.run.processes)
    if found > 1 and _merged_stands_in(run):
        found -= 1
    expected = max(len(run.ledgers), (run.record and run.record.ranks) or 0)
    numbers = {number for process in run.processes for artifact in process if (number := artifact.number) is not None}
    ranks = {number for number in numbers if number < 2 * max(found, expected)}
    # Process ids never start at 0, so files that do are numbered by rank, and a hole is a rank with no output.
    holes = sorted(set(range(max(expected, max(ranks) + 1))) - ranks) if 0 in ranks else []
    if found < expected or (holes and len(ranks) == found):
        which = f": none from rank {listed(holes, 8)}" if holes else ""
        seen = f"output from {counted(found, 'process')}; expected {max(expected, found + len(holes))}"
        yield failed(Reason.MISSING, seen + which, hint="ranks overwrite each other unless ROCPROFSYS_USE_PID is ON")
    if run.record and run.record.workload and run.record.ending.code == 0 and len(run.ledgers) < found:
        seen = f"{counted(len(run.ledgers), 'ledger')} from {run.record.workload}"
        yield failed(Reason.MISSING, f"{seen}; expected one from each of {counted(found, 'process')}")
