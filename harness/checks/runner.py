"""One run to one result: each of its processes is read, checked and let go."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from harness.checks import engine
from harness.checks.check import RuleSet
from harness.checks.policy import Policy
from harness.profiler.names import SIMULATED
from harness.profiler.recording import Recording
from harness.profiler.zeros import with_zeros
from harness.result import Finding, Result, RunInfo
from harness.run.facts import Facts
from harness.run.measurements import measurements_of
from harness.run.outline import Outline, outline_of
from harness.run.reading import each_process
from harness.run.run import Run


def check_run(rule_sets: Sequence[RuleSet], run: Run, policy: Policy, progress: Callable[[float], None]) -> Result:
    all_facts = [Facts(run, rules.preset, policy.options, policy.lacks) for rules in rule_sets]
    early = _early_answers(rule_sets, all_facts)
    due = [(rules, facts) for rules, facts, answer in zip(rule_sets, all_facts, early, strict=True) if not answer]
    info = _info(run)

    @np.errstate(all="ignore")  # a damaged file can hold any number
    def reduce(recordings: tuple[Recording, ...]) -> tuple[Outline, dict[int, engine.Partial]]:
        nonlocal info
        simulated = info.simulated or any(SIMULATED in recording.writer for recording in recordings)
        info = replace(info, simulated=simulated, host=info.host or recordings[-1].host)
        recordings = with_zeros(recordings, run.profiler_version)
        outline = outline_of(recordings, run.name_of(recordings[0].path), alone=len(run.processes) == 1)
        own = [(rules, replace(facts, recordings=recordings)) for rules, facts in due]
        # An idle GPU's links may rest throughout.
        links = {key: value for key, value in outline.links.items() if key[1] in own[0][1].participants.gpus}
        return replace(outline, links=links), {id(rules): engine.check_process(rules, facts) for rules, facts in own}

    columns = any(engine.needs_columns(rules) for rules, _ in due)
    reduced = each_process(run.processes, reduce, progress, columns=columns) if due else []
    outlines = tuple(outline for outline, _ in reduced)
    by_file = [partials for _, partials in reduced]
    for report in (artifact.read() for artifact in run.reports if due):
        by_file.append({id(rules): engine.check_report(rules, report, facts) for rules, facts in due})
    checks: list[Finding] = []
    measurements = measurements_of(run, outlines)
    for rules, facts, found in zip(rule_sets, all_facts, early, strict=True):
        if not found:
            partials = [own[id(rules)] for own in by_file]
            found, unapplied = engine.conclude(rules, replace(facts, outlines=outlines), partials)
            info = replace(info, unapplied=tuple(dict.fromkeys((*info.unapplied, *unapplied))))
        found = [replace(finding, rules=rules.title) for finding in found]
        checks += policy.apply(found, run.record, info.host, measurements)
    return Result(tuple(checks), (info,), measurements=measurements)


def _early_answers(rule_sets: Sequence[RuleSet], all_facts: Sequence[Facts]) -> list[list[Finding]]:
    """Each rule set has its own. Only a skip by the launch's own workload holds for those that share it."""
    answers = [engine.instead_of_checking(facts) for facts in all_facts]
    record = all_facts[0].run.record
    launched = (record.rules, record.workload) if record and record.workload else None
    for rules, answer in zip(rule_sets, answers, strict=True):
        if answer and (rules.name, rules.preset.workload) == launched:
            return [answer] * len(answers)
    return answers


def _info(run: Run) -> RunInfo:
    info = RunInfo(str(run.path), profiler_version=run.profiler_version)
    if not (record := run.record):
        return info
    return replace(
        info,
        host=record.host,
        started=record.started,
        rocm_version=record.versions.get("rocm"),
        simulated=record.simulated,
        virtual_gpus=record.virtual_gpus,
        repeat=record.repeat,
        notes=tuple(record.notes),
        mode=record.mode,
    )
