"""The `files` check: every process wrote its output files."""

from harness.checks.check import RunCheck
from harness.checks.defects.crashes import known_crash
from harness.checks.ranks import lost_ledgers, lost_profiles, swapped_names
from harness.profiler.format import formats, process_formats
from harness.profiler.settings import is_on, silent_ranks
from harness.result import Finding, Findings, Reason, failed, or_pass, skipped, warned
from harness.run.discovery import number_in, rank_of
from harness.run.facts import Facts
from harness.run.log_patterns import first_match, last_lines
from harness.run.programs import why_no_files
from harness.run.run import Run
from harness.text import counted, listed

_LOWEST_USUAL_PID = 256


class FilesCheck(RunCheck, frozen=True, kw_only=True):
    """Checks that every process wrote a file of each format that the rule lists or the run's settings ask for."""

    key = "files"

    files: tuple[str, ...]
    """The formats that every process must write, such as `perfetto`, `rocpd` or `timemory`."""

    def follows_from_a_crash(self, finding: Finding) -> bool:
        return self.files == ("timemory",)  # the profiles are written last

    def of_run(self, facts: Facts) -> Findings:
        run = facts.run
        failures = [*_duplicated_processes(facts), *_unmatched_ledgers(facts), *swapped_names(facts)]
        if run.is_folder:
            named = {*self.files, *(facts.expected_formats or ())}
            failures += (failure for format in sorted(named) for failure in _absent_reports(format, facts))
        if not run.is_folder or not run.processes:
            if run.is_folder:
                failures += (absent_format(format, facts) for format in self.files if format in process_formats())
            yield from failures
            return
        failures += (*_absent_processes(facts), *_processes_with_only_metadata(run), *_wrong_merged_size(facts))
        failures += lost_ledgers(facts)
        if not known_crash(facts):  # profiles are written last
            failures += lost_profiles(run)
        present = {artifact.format for process in run.processes for artifact in process}
        settings = run.settings if run.record and run.by_profiler else {}
        asked = {name for name, format in process_formats().items() if is_on(settings.get(format.switch or ""))}
        if facts.expected_formats is not None:
            asked = set()
        named = {*self.files, *(facts.expected_formats or ())} & process_formats().keys()
        for format in sorted({*named, *present, *asked}):
            lacking = [
                process[0] for process in run.processes if format not in {artifact.format for artifact in process}
            ]
            if format not in present:
                if format in named or not facts.why_missing(format):
                    failures.append(absent_format(format, facts))
            elif lacking and not run.uses_merged_trace:
                names = listed(map(run.name_of, lacking))
                message = (
                    f"Expected a {formats()[format].title} from each of {counted(len(run.processes), 'process')}, "
                    f"but {len(lacking)} wrote only {names}"
                )
                failures.append(failed(Reason.MISSING, message, "file-per-process"))
        titles = " and a ".join(formats()[format].title for format in sorted(present))
        yield from or_pass(failures, f"The run has a {titles} from {counted(len(run.processes), 'process')}")


def absent_format(format: str, facts: Facts) -> Finding:
    if cause := facts.why_missing(format):
        return skipped(Reason.UNSUPPORTED, f"The run has no {formats()[format].title}: {cause}", capability=format)
    switch = formats()[format].switch
    hint = switch and f"the profiler writes this file with {switch}=ON; to check only one file, pass its path"
    return failed(
        Reason.MISSING, f"Expected a {formats()[format].title} in the folder, found none", "file-present", hint=hint
    )


def no_output(facts: Facts) -> Finding:
    run = facts.run
    names = [name for name in facts.expected_formats or process_formats() if name not in run.formats]
    absent = " and ".join(f"no {formats()[name].title}" for name in names if name in formats())
    message = f"Expected the profiler's output, found {absent} in {run.path}"
    return failed(Reason.MISSING, message, "file-present", hint=why_no_files(run), log_tail=last_lines(run))


def _absent_reports(format: str, facts: Facts) -> Findings:
    run = facts.run
    if format in process_formats() or format not in formats():
        return
    if format not in run.formats:
        yield absent_format(format, facts)
    elif format == "timemory" and len(run.processes) > 1:
        # A profiler that was built with MPI gathers all ranks' profiles into one file.
        numbers = {artifact.number for artifact in run.reports if artifact.format == format}
        if None not in numbers and len(numbers) < len(run.processes) - run.uses_merged_trace:
            message = (
                f"Expected a {formats()[format].title} from each of {counted(len(run.processes), 'process')}, "
                f"found {len(numbers)}"
            )
            yield failed(Reason.MISSING, message, "file-per-process")


def _duplicated_processes(facts: Facts) -> Findings:
    if facts.run.uses_merged_trace:
        return
    owners: dict[object, str] = {}
    for outline in facts.outlines:
        for fingerprint in outline.fingerprints:
            if (first := owners.setdefault(fingerprint, outline.file)) != outline.file:
                message = (
                    f"Expected each process to have its own events, but {outline.file} has the same events as {first}"
                )
                yield failed(Reason.DUPLICATE, message, "own-events", artifact=outline.file)
                return


def _unmatched_ledgers(facts: Facts) -> Findings:
    """Yields a failure if a process wrote a ledger but has no recording.

    Without this failure, the comparison with that ledger would be left out silently. If the run has only one ledger and
    one recorded process, they are assumed to belong together even if their process ids differ.
    """
    run = facts.run
    recorded = {pid for outline in facts.outlines for pid in outline.programs}
    workload = run.record.workload if run.record else None
    if workload and (others := {ledger.workload for ledger in run.main_ledgers} - {workload}):
        message = f"Expected a ledger of the launched workload {workload}, found a ledger of {listed(sorted(others))}"
        yield failed(Reason.MISMATCH, message, "ledger-of-workload")
    if not run.main_ledgers or not facts.outlines or len(run.main_ledgers) == len(run.processes) == 1:
        return
    unmatched = [ledger.pid for ledger in run.main_ledgers if ledger.pid not in recorded]
    all_should_match = run.is_folder and len(run.main_ledgers) <= len(run.processes)
    one_should_match = any(outline.hip_calls for outline in facts.outlines)
    if (all_should_match and unmatched) or (one_should_match and len(unmatched) == len(run.main_ledgers)):
        message = (
            f"Expected a recording of process {listed(unmatched)}, which wrote a ledger, "
            f"found only recordings of process {listed(sorted(recorded))}"
        )
        yield failed(Reason.MISMATCH, message, "ledger-has-recording")


def _processes_with_only_metadata(run: Run) -> Findings:
    numbers = {(artifact.path.parent, artifact.number) for process in run.processes for artifact in process}
    described = {(file.parent, number): file for file in run.metadata_files if (number := number_in(file)) is not None}
    if numbers & described.keys() and (absent := [file for key, file in described.items() if key not in numbers]):
        message = (
            f"Expected a trace or a database from each process, "
            f"but {counted(len(absent), 'process')} wrote only {listed(map(run.name_of, absent))}"
        )
        yield failed(Reason.MISSING, message, "file-per-process")
    elif 0 in _silent_ranks(run):
        return
    elif len(run.processes) > 1 and {number for _, number in numbers} == set(range(1, len(run.processes) + 1)):
        message = "The files are numbered from 1. If those numbers are ranks, rank 0 left no output"
        yield warned(Reason.MISSING, message, "numbered-from-zero")


def _wrong_merged_size(facts: Facts) -> Findings:
    """Warns if a merged trace's size is not the sum of the ranks' traces, which the merge concatenates."""
    run = facts.run
    if run.uses_merged_trace:
        return
    for merged in run.merged:
        beside = (p[0] for p in run.processes if p[0].format == "perfetto" and p[0].path.parent == merged.path.parent)
        if (parts := sum(trace.size for trace in beside)) != merged.size:
            cause = "a rank's own trace is missing" if merged.size > parts else "the merge missed a rank"
            message = (
                f"Expected the merged trace to have the {parts:,} bytes of the ranks' traces, found {merged.size:,}. "
                f"Perhaps {cause}"
            )
            yield warned(Reason.MISMATCH, message, "merged-size", artifact=run.name_of(merged.path))


def _absent_processes(facts: Facts) -> Findings:
    run, found = facts.run, facts.run.process_count
    expected = max(len(run.main_ledgers), (run.record and run.record.ranks) or 0)
    numbers = {number for process in run.processes for artifact in process if (number := rank_of(artifact)) is not None}
    ranks = {number for number in numbers if number < max(2 * found, 2 * expected, _LOWEST_USUAL_PID)}
    # Process ids are never 0, so files numbered from 0 are numbered by rank, and a gap is a rank with no output.
    silent = _silent_ranks(run)
    holes = sorted(set(range(max(expected, max(ranks) + 1))) - ranks - silent) if 0 in ranks else []
    expected -= len(silent - ranks)
    if found < expected or (holes and len(ranks) == found):
        message = (
            f"Expected output from {counted(max(expected, found + len(holes)), 'process')}, found output from {found:,}"
        )
        if holes:
            message += f". There is none from rank {listed(holes, 8)}"
        hint = "ranks overwrite each other unless ROCPROFSYS_USE_PID is ON"
        yield failed(Reason.MISSING, message, "file-per-rank", hint=hint)


def _silent_ranks(run: Run) -> set[int]:
    return silent_ranks(run.settings, (run.record and run.record.ranks) or 0)


def other_files_suffice(facts: Facts) -> bool:
    """True if the rule set can be checked without a trace or a database, such as from a profile or perf's output."""
    if facts.run.reports and (not facts.run.is_folder or _wants_no_timeline(facts)):
        return True
    if not facts.run.by_profiler and facts.expected_formats:
        return False
    if facts.preset.counters:
        return bool(facts.run.other_files) or not facts.run.by_profiler
    return not facts.run.by_profiler and not facts.preset.workload


def _wants_no_timeline(facts: Facts) -> bool:
    """True if the settings ask for neither a trace nor a database. With no recorded settings, the log decides."""
    if not facts.run.settings:
        return not facts.preset.has_program and not first_match([r"perfetto-trace|rocpd\S*\.db"], facts.run.log or [])
    return not any(is_on(facts.run.settings.get(str(format.switch))) for format in process_formats().values())
