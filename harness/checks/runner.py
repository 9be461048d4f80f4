"""Checks one run and returns its result. Each process is read, checked and freed in turn."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from harness.checks import engine
from harness.checks.check import RuleSet
from harness.checks.data_status import Evidence, evidence_of, summaries
from harness.checks.defects.crashes import aborted_format
from harness.checks.policy import Policy
from harness.checks.selection import narrowed
from harness.profiler.names import SIMULATED
from harness.profiler.preset import Preset
from harness.profiler.recording import Recording
from harness.profiler.settings import is_on
from harness.profiler.zeros import with_zeros
from harness.redaction import redacted
from harness.result import Finding, Result, Status
from harness.run.archive import shown
from harness.run.facts import Facts
from harness.run.kernel_times import KernelTimes, kernel_times
from harness.run.measurements import measurements_of
from harness.run.outline import Outline, outline_of
from harness.run.reading import each_process
from harness.run.report_data import ReportCache, ReportData
from harness.run.run import Run
from harness.run.versions import joined, stored_versions
from harness.text import listed


class _Reduced(Struct, frozen=True):
    """The results and summaries that are kept for a process after its recordings are freed."""

    outline: Outline
    partials: list[engine.ProcessResults]
    """One entry for each rule set that is applied to the run."""
    simulated: bool
    report_data: list[ReportData]
    kernel_times: KernelTimes
    evidence: Evidence
    versions: dict[str, str]


def check_run(
    rule_sets: Sequence[RuleSet],
    run: Run,
    policy: Policy,
    progress: Callable[[float], None],
    report_cache: ReportCache | None,
) -> Result:
    lacks = dict(policy.lacks)
    if aborted := aborted_format(Facts(run, Preset(), policy.options, lacks)):
        run, lacks[aborted] = run.without(aborted), "the profiler aborted while it was writing the file"
    all_facts = [Facts(run, rules.preset, policy.options, lacks) for rules in rule_sets]
    early = _reasons_not_to_check(rule_sets, all_facts)
    to_apply = [(rules, facts) for rules, facts, answer in zip(rule_sets, all_facts, early, strict=True) if not answer]
    columns = any(engine.needs_columns(rules) for rules, _ in to_apply)
    reduce = partial(_reduce, run, to_apply, bool(report_cache and columns))
    info, outlines, by_file, times, evidence = run.info(), [], [], KernelTimes(), Evidence()
    for one in each_process(run.processes, reduce, progress, columns=columns) if to_apply else ():
        info = replace(info, simulated=info.simulated or one.simulated, host=info.host or one.outline.host)
        info = replace(info, versions=joined(one.versions, info.versions))
        outlines.append(one.outline)
        by_file.append(one.partials)
        times.add(one.kernel_times)
        evidence.add(one.evidence)
        if report_cache:
            report_cache.keep(one.report_data)
    by_file += _check_other_files(run, to_apply, evidence) if to_apply else ()

    checks: list[Finding] = []
    # A rule set that skips drops its warnings, but data that a known defect affected is still wrong.
    faults = [one for own in by_file for kept in own for found in kept.findings.values() for one in found if one.defect]
    measurements = measurements_of(run, outlines)
    by_rule_set = ([own[index] for own in by_file] for index in range(len(to_apply)))
    for rules, facts, found in zip(rule_sets, all_facts, early, strict=True):
        if not found:
            found, unapplied = engine.conclude(rules, replace(facts, outlines=tuple(outlines)), next(by_rule_set))
            info = replace(info, unapplied=tuple(dict.fromkeys((*info.unapplied, *unapplied))))
        found = [replace(one, text=shown(one.text), rules=rules.title) for one in map(_without_secrets, found)]
        faults += found
        found = policy.apply(found, run.record, info.host, measurements)
        checks += narrowed(found, rules, info, policy) if policy.options.check else found
    if columns or not (to_apply and run.processes):  # rules that only run SQL load no events
        info = replace(info, data=summaries(evidence, faults), kernels=times.longest())
    if policy.options.check:
        info = replace(info, notes=(*info.notes, f"only the checks {listed(policy.options.check)} are reported"))
    return Result(tuple(checks), (info,), measurements=measurements)


def _check_other_files(
    run: Run, to_apply: Sequence[tuple[RuleSet, Facts]], evidence: Evidence
) -> list[list[engine.ProcessResults]]:
    """Checks the run's files that are neither traces nor databases, such as timemory profiles.

    Their records are counted in `evidence`, unless a trace or a database already supplies that data.
    """
    by_file = []
    for report in (artifact.read() for artifact in run.reports):
        by_file.append([engine.check_report(rules, report, facts) for rules, facts in to_apply])
        if not run.processes:
            evidence.add(_evidence(to_apply, [report], by_file[-1]))
    for artifact in () if evidence.records["counters"] else run.other_files:
        evidence.add(_evidence(to_apply, [artifact.read()], [engine.ProcessResults() for _ in to_apply]))
    return by_file


def _evidence(
    to_apply: Sequence[tuple[RuleSet, Facts]],
    recordings: Iterable[Recording],
    partials: Sequence[engine.ProcessResults],
) -> Evidence:
    found = (pair for (rules, _), kept in zip(to_apply, partials, strict=True) for pair in engine.by_check(rules, kept))
    return evidence_of(
        replace(to_apply[0][1], recordings=tuple(one for one in recordings if one.health.readable)), found
    )


@np.errstate(all="ignore")  # a damaged file can hold any number
def _reduce(
    run: Run,
    to_apply: Sequence[tuple[RuleSet, Facts]],
    for_html_report: bool,
    as_read: tuple[Recording, ...],
    threads: int,
) -> _Reduced:
    recordings = with_zeros(tuple(_with_mode(one, run) for one in as_read), run.profiler_version)
    outline = outline_of(recordings, run.name_of(recordings[0]), alone=len(run.processes) == 1)
    own = [(rules, replace(facts, recordings=recordings)) for rules, facts in to_apply]
    # An idle GPU's links may carry no traffic at all.
    links = {key: value for key, value in outline.links.items() if key[1] in own[0][1].participants.gpus}
    partials = [engine.check_process(rules, facts, threads) for rules, facts in own]
    return _Reduced(
        replace(outline, links=links),
        partials,
        simulated=any(SIMULATED in recording.writer for recording in recordings),
        report_data=list(map(ReportData.of, as_read)) if for_html_report else [],
        kernel_times=kernel_times(recordings),
        evidence=_evidence(to_apply, recordings, partials),
        versions=stored_versions(run.record, recordings),
    )


def _with_mode(recording: Recording, run: Run) -> Recording:
    """Marks a trace as legacy if the settings say so.

    A trace without annotations does not show which writer made it.
    """
    is_legacy = recording.format == "perfetto" and is_on(run.settings.get("ROCPROFSYS_TRACE_LEGACY"))
    return replace(recording, mode="legacy") if is_legacy and not recording.mode else recording


def _reasons_not_to_check(rule_sets: Sequence[RuleSet], all_facts: Sequence[Facts]) -> list[list[Finding]]:
    """Returns, for each rule set, the findings that say why the run cannot be checked, such as a skipped launch.

    A rule set's list is empty if its checks can run. If the rule set that launched the workload cannot be checked, all
    the others get the same findings.
    """
    answers = [engine.instead_of_checking(facts) for facts in all_facts]
    record = all_facts[0].run.record
    launched = (record.rules, record.workload) if record and record.workload else None
    for rules, answer in zip(rule_sets, answers, strict=True):
        if answer and (rules.name, rules.preset.workload) == launched:
            return [answer] * len(answers)
    return answers


def _without_secrets(finding: Finding) -> Finding:
    """Returns the finding with secrets redacted. Any finding but a pass may quote the log or a command line."""
    if finding.status == Status.PASS:
        return finding
    return replace(finding, text=redacted(finding.text), log_tail=tuple(map(redacted, finding.log_tail)))
