"""Every process left its files."""

from __future__ import annotations

import re

from harness.artifacts.discovery import Artifact, number_in
from harness.artifacts.recording import Format
from harness.artifacts.run import Run
from harness.checks.finding import Findings, counted, failed, faults_or, listed, skipped, warned
from harness.checks.log import last_lines
from harness.checks.program import why_no_files
from harness.checks.scope import FORMAT_NAMES, Scope
from harness.profiler.settings import FORMAT_SWITCHES, is_on
from harness.result import CheckResult, Reason
from harness.ruleset.model import FilesCheck

_LOWEST_USUAL_PID = 256


def check_files(rule: FilesCheck, scope: Scope) -> Findings:
    run = scope.run
    faults = [*_copied_processes(scope), *_strange_ledgers(scope)]
    if not run.whole or not run.processes:
        yield from faults
        return
    faults += (*_absent_processes(scope), *_described_and_absent(run), *_merged_from_others(scope))
    present = {artifact.format for process in run.processes for artifact in process}
    by_profiler = run.record and run.record.collector == "rocprof-sys"
    asked = {format for format, switch in FORMAT_SWITCHES.items() if by_profiler and is_on(run.settings.get(switch))}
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
        return skipped(Reason.UNSUPPORTED, f"there is no {FORMAT_NAMES[format]}: {cause}", capability=format)
    hint = f"the profiler writes one with {FORMAT_SWITCHES[format]}=ON; to check one file alone, name that file"
    return failed(Reason.MISSING, f"the folder holds no {FORMAT_NAMES[format]}", hint=hint)


def no_output(scope: Scope) -> CheckResult:
    message = f"no Perfetto trace and no rocpd database in {scope.run.path}{last_lines(scope.run)}"
    return failed(Reason.MISSING, message, hint=why_no_files(scope.run))


def _copied_processes(scope: Scope) -> Findings:
    owners: dict[object, str] = {}
    for outline in scope.outlines:
        for fingerprint in outline.fingerprints if not _merged_stands_in(scope.run) else ():
            if (first := owners.setdefault(fingerprint, outline.file)) != outline.file:
                message = f"the process of {outline.file} has the very events of {first}; each should have its own"
                yield failed(Reason.DUPLICATE, message, artifact=outline.file)
                return


def _strange_ledgers(scope: Scope) -> Findings:
    """A ledger that is no recording's would turn its checks off. One ledger beside one process is taken for its own."""
    run = scope.run
    recorded = {pid for outline in scope.outlines for pid in outline.programs}
    workload = run.record.workload if run.record else None
    if workload and (others := {ledger.workload for ledger in run.ledgers} - {workload}):
        yield failed(Reason.MISMATCH, f"a ledger is of {listed(sorted(others))}, and the launch ran {workload}")
    if not run.ledgers or not scope.outlines or len(run.ledgers) == len(run.processes) == 1:
        return
    strange = [ledger.pid for ledger in run.ledgers if ledger.pid not in recorded]
    with_calls = any(outline.hip_calls for outline in scope.outlines)
    if (run.whole and strange and len(run.ledgers) <= len(run.processes)) or (
        with_calls and len(strange) == len(run.ledgers)
    ):
        seen = f"the ledger of process {listed(strange)} matches no recording; those are of {listed(sorted(recorded))}"
        yield failed(Reason.MISMATCH, seen)


def _merged_stands_in(run: Run) -> bool:
    return any(process[0] in run.merged for process in run.processes)


def _described_and_absent(run: Run) -> Findings:
    numbers = {(artifact.path.parent, artifact.number) for process in run.processes for artifact in process}
    described = {(file.parent, number): file for file in run.described if (number := number_in(file)) is not None}
    if numbers & described.keys() and (absent := [file for key, file in described.items() if key not in numbers]):
        message = (
            f"{counted(len(absent), 'process')} left no trace or database, only {listed(map(run.name_of, absent))}"
        )
        yield failed(Reason.MISSING, message)
    elif len(run.processes) > 1 and {number for _, number in numbers} == set(range(1, len(run.processes) + 1)):
        yield warned(Reason.MISSING, "the files are numbered from 1; if those are ranks, rank 0 left no output")


def _merged_from_others(scope: Scope) -> Findings:
    """The merge joins the ranks' traces end to end, so the sizes add up."""
    run = scope.run
    cached = run.settings and not is_on(scope.setting("TRACE_LEGACY"))
    for merged in () if _merged_stands_in(run) else run.merged:
        beside = (p[0] for p in run.processes if p[0].format == "perfetto" and p[0].path.parent == merged.path.parent)
        if (parts := sum(trace.size for trace in beside)) != merged.size:
            cause = "a rank's own trace is missing" if merged.size > parts else "the merge missed a rank"
            message = f"it has {merged.size:,} bytes and the traces beside it {parts:,}: perhaps {cause}"
            doubt = warned(Reason.MISMATCH, message, artifact=run.name_of(merged.path))
            yield scope.excuse("cached-merge-broken" if cached else None, doubt)


def _rank(artifact: Artifact) -> int | None:
    """The number in its folder's name, as in `rank2/`, or else in its own."""
    folder = re.fullmatch(r"rank[-_.]?(\d+)", artifact.path.parent.name, re.IGNORECASE)
    return int(folder[1]) if folder else artifact.number


def _absent_processes(scope: Scope) -> Findings:
    run, found = scope.run, len(scope.run.processes)
    if found > 1 and _merged_stands_in(run):
        found -= 1
    expected = max(len(run.ledgers), (run.record and run.record.ranks) or 0)
    numbers = {number for process in run.processes for artifact in process if (number := _rank(artifact)) is not None}
    ranks = {number for number in numbers if number < max(2 * found, 2 * expected, _LOWEST_USUAL_PID)}
    # Process ids never start at 0, so files that do are numbered by rank, and a hole is a rank with no output.
    holes = sorted(set(range(max(expected, max(ranks) + 1))) - ranks) if 0 in ranks else []
    if found < expected or (holes and len(ranks) == found):
        which = f": none from rank {listed(holes, 8)}" if holes else ""
        seen = f"output from {counted(found, 'process')}; expected {max(expected, found + len(holes))}"
        yield failed(Reason.MISSING, seen + which, hint="ranks overwrite each other unless ROCPROFSYS_USE_PID is ON")
    if run.record and run.record.workload and run.record.ending.code == 0 and len(run.ledgers) < found:
        seen = f"{counted(len(run.ledgers), 'ledger')} from {run.record.workload}"
        yield failed(Reason.MISSING, f"{seen}; expected one from each of {counted(found, 'process')}")
