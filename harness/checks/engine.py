"""Applies a rule set to a run, one process at a time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial

from msgspec import Struct, field
from msgspec.structs import replace

from harness.checks.affected_data import EVERYTHING, AffectedData
from harness.checks.check import Check, ProcessCheck, RecordingCheck, RuleSet, RunCheck, check_from
from harness.checks.defects.crashes import known_crash
from harness.checks.defects.fixed import exposed_defects, seemingly_fixed
from harness.checks.defects.matching import explained
from harness.checks.emulator_faults import emulator_fault
from harness.checks.kinds.counter import CounterCheck
from harness.checks.kinds.files import absent_format, no_output, other_files_suffice
from harness.checks.kinds.launch import LaunchCheck, failures_before_crash, skip_of
from harness.checks.likely_causes import with_likely_cause
from harness.checks.modes import left_out, skips_for_missing_data
from harness.checks.violation import Outcome, Outcomes
from harness.cores import in_threads, stop_if_abandoned
from harness.files import shipped_json
from harness.profiler.details import Unreadable
from harness.profiler.format import profiler_formats
from harness.profiler.preset import DEFAULT_MODE
from harness.profiler.recording import Recording
from harness.profiler.tool import modes, tools
from harness.profiler.versions import missing_capabilities
from harness.result import Finding, Findings, Reason, Status, failed, skipped
from harness.run.facts import Facts


class ProcessResults(Struct):
    """The results that are kept for a process or a report file after its recordings are freed.

    `findings` and `amounts` are keyed by the check's index and the file's format.
    """

    findings: dict[tuple[int, str | None], list[Finding]] = field(default_factory=dict)
    amounts: dict[tuple[int, str | None], float] = field(default_factory=dict)
    exposed_defects: set[str] = field(default_factory=set)


@cache
def guards() -> dict[str, Check]:
    """Returns the checks that are added to every rule set."""
    return {entry["id"]: check_from(entry) for entry in shipped_json("guards.json")["checks"]}


def needs_columns(rules: RuleSet) -> bool:
    return any(check.needs_columns for check in rules.checks)


def instead_of_checking(facts: Facts) -> list[Finding]:
    """Returns the findings that explain why a run cannot be checked, such as a skipped launch or missing output.

    The list is empty if the run can be checked.
    """
    if answer := skip_of(facts) or emulator_fault(facts):
        return [replace(answer, id="launch")]
    if facts.run.processes or other_files_suffice(facts):
        return []
    if (expected := facts.expected_formats) is not None and facts.run.formats >= set(expected):
        return []
    if crash := known_crash(facts):
        return [replace(crash, id="launch"), replace(no_output(facts), id="every-process")]
    for name in ("launch", "log"):
        for finding in _of_the_run(guards()[name], facts):
            if finding.status == Status.FAIL:
                return [finding]
    return [replace(no_output(facts), id="every-process")]


def check_report(rules: RuleSet, report: Recording, facts: Facts) -> ProcessResults:
    """Applies the checks that read a report file, such as a timemory profile."""
    kept = ProcessResults()
    for index, check in enumerate(_with_guards(rules)):
        if isinstance(check, RecordingCheck) and _looks_at(check, report) and check.reads(report, facts):
            _apply(check, index, report, facts, kept)
    return kept


def check_process(rules: RuleSet, facts: Facts, threads: int) -> ProcessResults:
    """Applies the checks that look at one process, or at each of its files."""
    kept = ProcessResults()
    readable = replace(facts, recordings=tuple(one for one in facts.recordings if one.health.readable))
    for recording in readable.recordings:
        _prefetch_queries(rules.checks, recording, readable)
    checks = list(enumerate(_with_guards(rules)))
    sources = {source.recording: source for source in readable.sources}  # built before the threads start

    def check_file(recording: Recording) -> None:
        is_secondary = facts.is_secondary(recording)
        for index, check in checks:
            stop_if_abandoned()
            if isinstance(check, RecordingCheck) and _looks_at(check, recording, is_secondary):
                _apply(check, index, recording, readable, kept)
        if recording in sources:
            sources[recording].forget_processes()

    list(in_threads([partial(check_file, one) for one in facts.recordings], threads))
    for index, check in checks:
        if isinstance(check, ProcessCheck) and readable.recordings:
            findings = _skip_if_unsupported(check, readable) or check.of_process(readable)
            kept.findings[index, None] = _attributed(findings, check, readable, readable.reference)
    kept.exposed_defects = exposed_defects(readable, {check.id for check in rules.checks})
    return kept


def by_check(rules: RuleSet, kept: ProcessResults) -> Iterator[tuple[Check, Finding]]:
    checks = _with_guards(rules)
    return ((checks[index], one) for (index, _), findings in kept.findings.items() for one in findings)


def _apply(check: RecordingCheck, index: int, recording: Recording, facts: Facts, kept: ProcessResults) -> None:
    skip = _skip_if_unsupported(check, facts)
    findings = skip or check.of_recording(recording, facts)
    kept.findings[index, recording.format] = _attributed(findings, check, facts, recording)
    if check.processes == "total" and not skip:
        kept.amounts[index, recording.format] = check.amount(recording)


def _looks_at(check: RecordingCheck, recording: Recording, is_secondary: bool = False) -> bool:
    is_meant = check.format == recording.format if check.format else check.reads_further_formats or not is_secondary
    is_readable = recording.health.readable and bool(recording.sql or not check.asks_sql)
    return is_meant and (is_readable or check.reads_damaged_files)


def _prefetch_queries(checks: Iterable[Check], recording: Recording, facts: Facts) -> None:
    """Runs the SQL queries of all checks in parallel, so that their results are cached when each check runs.

    SQLite's integrity check uses only one core, so it runs at the same time.
    """
    statements: list[str] = []
    for check in checks:
        if isinstance(check, RecordingCheck) and _looks_at(check, recording) and not facts.why_missing(check.requires):
            statements += check.statements(recording, facts)
    if recording.sql and statements:
        recording.sql.query_all(statements, meanwhile=recording.find_damage)


def conclude(rules: RuleSet, facts: Facts, partials: Sequence[ProcessResults]) -> tuple[list[Finding], list[str]]:
    """Combines the results of all processes, and applies the checks that look at the whole run.

    Returns the run's findings, and the ids of the checks that did not apply because the run lacks a source, such as a
    ledger.
    """
    crash = known_crash(facts)
    results = [replace(one, id="launch") for one in (crash, *failures_before_crash(facts))] if crash else []
    results[:1] = [replace(one, data=(EVERYTHING,)) for one in results[:1]]  # the crash may have damaged any data
    applied, unapplied = {key for kept in partials for key in kept.findings}, []
    for index, check in enumerate(checks := _with_guards(rules)):
        is_guard = index < len(checks) - len(rules.checks)
        found = _of_the_run(check, facts)
        if check.format and check.format not in facts.run.formats and _could_have(check.format, facts):
            # The check did not run, so this says nothing about any one of its invariants.
            found = _attributed([replace(absent_format(check.format, facts), invariant=None)], check, facts)
        else:
            for format in (None, *profiler_formats()):
                found += _joined(check, (index, format), partials, facts) if (index, format) in applied else ()
            found = found or _attributed(check.with_nothing_to_read(facts), check, facts)
        if is_guard and not (_checks_exit_status(check) and _only_exit_status_is_checked(rules, facts)):
            found = [result for result in found if result.status != Status.PASS]
        elif not (found or is_guard):
            unapplied.append(check.id)
        results += (result for result in found if not (crash and check.follows_from_a_crash(result)))
    if len(unapplied) == len(rules.checks) and all(result.status == Status.WARN for result in results):
        message = (
            f"Expected at least one check of {rules.name} to apply to {facts.run.path}, but none does, "
            f"so nothing was checked"
        )
        results.append(replace(failed(Reason.MISSING, message, "check-applies"), id="something-checked"))
    results += list(seemingly_fixed({defect for kept in partials for defect in kept.exposed_defects}, results))
    if _subject_was_skipped(rules, facts, results):
        results = [result for result in results if result.status in (Status.SKIP, Status.FAIL)]
    results += (*left_out(rules, facts.options.mode), *skips_for_missing_data(rules, facts, unapplied))
    return results, [*unapplied, *(check.id for check in rules.for_other_modes if check.id in rules.written_in)]


def _checks_exit_status(check: Check) -> bool:
    return isinstance(check, LaunchCheck) and check.launch == "ending"


def _could_have(format: str, facts: Facts) -> bool:
    """True if the launch mode could have written this format.

    A baseline or causal launch writes no trace, so checks of a trace are meant for the rule set's other modes.
    """
    mode = facts.run.record.mode if facts.run.record else next(iter(facts.options.mode), DEFAULT_MODE)
    leaves = modes()[mode].formats if mode in modes() else None
    return facts.run.is_folder and (leaves is None or format in leaves or facts.preset.modes == (mode,))


def _only_exit_status_is_checked(rules: RuleSet, facts: Facts) -> bool:
    return not rules.checks or (facts.expected_formats is not None and not facts.run.processes)


def _subject_was_skipped(rules: RuleSet, facts: Facts, results: list[Finding]) -> bool:
    """True if the checks that are the purpose of the rule set were skipped, such as those of hardware counters.

    The whole run is then reported as skipped, even if its files are valid. Skipped counter checks do not count in a
    simulated run, which is not expected to have counters.
    """
    skipped_for = {result.capability for result in results if result.status == Status.SKIP}
    tool = tools().get(facts.run.record.collector) if facts.run.record else None
    profiler_lacks = missing_capabilities(facts.run.profiler_version) | (tool.lacks(None) if tool else {})
    if skipped_for & profiler_lacks.keys() & set(rules.about):
        return True
    if not rules.preset.counters or (facts.run.record and facts.run.record.simulated):
        return False
    ids = {check.id for check in rules.checks if isinstance(check, CounterCheck)}
    return all(result.status == Status.SKIP for result in results if result.id in ids)


def _with_guards(rules: RuleSet) -> list[Check]:
    kinds = {type(guard) for guard in guards().values()}
    own = [check.bare for check in rules.checks if type(check) in kinds]
    own += [replace(check, severity="warn") for check in own]  # a check that fails replaces a guard that only warns
    absent = [guard for guard in guards().values() if guard.bare not in own]
    absent = [replace(guard, id=f"guards:{guard.id}") if guard.id in rules.written_in else guard for guard in absent]
    return [*absent, *(check.beside(rules.checks) for check in rules.checks)]


def _of_the_run(check: Check, facts: Facts) -> list[Finding]:
    if not isinstance(check, RunCheck):
        return []
    return _attributed(_skip_if_unsupported(check, facts) or check.of_run(facts), check, facts)


def _skip_if_unsupported(check: Check, facts: Facts) -> list[Finding]:
    for capability in (check.requires, check.capability):
        if cause := facts.why_missing(capability):
            text = f"The check needs {capability}, but {cause}"
            return [skipped(Reason.UNSUPPORTED, text, capability=capability)]
    return []


def _attributed(
    outcomes: Iterable[Outcome], check: Check, facts: Facts, recording: Recording | None = None
) -> list[Finding]:
    def to_findings(outcomes: Outcomes) -> Findings:
        for finding in (
            with_likely_cause(one, recording, facts) for one in explained(outcomes, check, recording, facts)
        ):
            is_milder = (finding.status, check.severity) == (Status.FAIL, "warn")
            yield replace(finding, status=Status.WARN) if is_milder else finding

    try:
        findings = AffectedData(check, recording, facts).assign(outcomes, to_findings)
    except Unreadable as error:
        findings = list(to_findings(iter([failed(Reason.CORRUPT, str(error), data=(EVERYTHING,))])))
    of_the_file = isinstance(check, RecordingCheck) and check.asks_sql  # a file may hold several processes
    artifact = facts.run.name_of(recording.path if of_the_file else recording) if recording and findings else None
    return [
        replace(
            finding,
            id=check.id,
            artifact=finding.artifact or artifact,
            hint=finding.hint or (check.hint if finding.status in (Status.FAIL, Status.WARN) else None),
        )
        for finding in findings
    ]


def _joined(
    check: Check, key: tuple[int, str | None], partials: Sequence[ProcessResults], facts: Facts
) -> list[Finding]:
    by_process = [kept.findings[key] for kept in partials if kept.findings.get(key)]
    amounts = [kept.amounts[key] for kept in partials if key in kept.amounts]
    if check.processes == "any":
        by_process = [own for own in by_process if all(r.status == Status.PASS for r in own)][:1] or by_process
    elif isinstance(check, RecordingCheck) and amounts:
        files = [own[0].artifact or "" for own in by_process]
        total = _attributed(check.of_total(sum(amounts)), check, facts)
        by_process = [[result for result in own if result.status != Status.PASS] for own in by_process]
        by_process.append(
            [
                replace(r, text=f"Total of all processes: {r.text}", artifact=files[0], also_in=tuple(files[1:]))
                for r in total
            ]
        )
    return list(_merge_duplicates(by_process))


def _merge_duplicates(by_process: list[list[Finding]]) -> Findings:
    """Merges the findings that several processes share. A merged finding keeps the first process's message."""
    alike: dict[object, list[Finding]] = defaultdict(list)
    for own in by_process:
        seen: dict[object, int] = defaultdict(int)
        for result in own:
            kind = result.status, result.reason, result.metric, result.gpu, result.link, _merge_key(result)
            seen[kind] += 1
            alike[kind, seen[kind]].append(result)
    for first, *others in alike.values():
        also_in = [other.artifact or "" for other in others]
        data = tuple(sorted({kind for one in (first, *others) for kind in one.data}))
        yield replace(first, also_in=(*first.also_in, *also_in), data=data) if others else first


def _merge_key(finding: Finding) -> str | None:
    """Returns a key that tells findings about different things apart, so that they are not merged.

    The key is normally the finding's subject or known defect. A failure with no subject, defect or metric uses its
    text.
    """
    if finding.subject or finding.metric or finding.defect or finding.status == Status.PASS:
        return finding.subject or finding.defect
    return finding.text
