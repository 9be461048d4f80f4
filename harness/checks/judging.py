"""One run to one result: its processes are read and checked, and the findings are held to the caller's terms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from harness.artifacts.names import SIMULATED
from harness.artifacts.reading import each_process
from harness.artifacts.recording import Recording
from harness.artifacts.run import Run
from harness.checks import engine
from harness.checks.outline import Outline, outline_of
from harness.checks.scope import Scope, Told
from harness.checks.site import apply_site
from harness.checks.zeros import with_zeros
from harness.result import CheckResult, Reason, Result, RunFacts, Status
from harness.ruleset import RuleSet
from harness.ruleset.site import Site


@dataclass(frozen=True)
class Judging:
    """How findings become a verdict."""

    told: Told = field(default_factory=Told)
    no_skip: bool = False
    strict: bool = False
    site: Site | None = None
    allow_known_defects: bool = False


def check_run(rule_sets: Sequence[RuleSet], run: Run, judging: Judging, progress: Callable[[float], None]) -> Result:
    scopes = [Scope(run, rules.preset, judging.told) for rules in rule_sets]
    early = _early_answers(rule_sets, scopes)
    due = [(rules, scope) for rules, scope, answer in zip(rule_sets, scopes, early, strict=True) if not answer]
    facts = _facts(run)

    def reduce(recordings: tuple[Recording, ...]) -> tuple[Outline, dict[int, engine.Partial]]:
        nonlocal facts
        simulated = facts.simulated or any(SIMULATED in recording.writer for recording in recordings)
        facts = replace(facts, simulated=simulated, host=facts.host or recordings[-1].host)
        recordings = with_zeros(recordings, run.profiler_version)
        outline = outline_of(recordings, run.name_of(recordings[0].path), alone=len(run.processes) == 1)
        return outline, {
            id(rules): engine.check_process(rules, replace(scope, recordings=recordings)) for rules, scope in due
        }

    columns = any(engine.needs_columns(rules) for rules, _ in due)
    reduced = each_process(run.processes, reduce, progress, columns=columns) if due else []
    outlines = tuple(outline for outline, _ in reduced)
    checks: list[CheckResult] = []
    for rules, scope, found in zip(rule_sets, scopes, early, strict=True):
        if not found:
            partials = [own[id(rules)] for _, own in reduced]
            found, unapplied = engine.conclude(rules, replace(scope, outlines=outlines), partials)
            facts = replace(facts, unapplied=tuple(dict.fromkeys((*facts.unapplied, *unapplied))))
        found = [_with_defects_allowed(replace(result, rules=rules.name), judging) for result in found]
        checks += apply_site(judging.site, run.record, found, facts.host) if judging.site else found
    return Result(tuple(_hardened(result, judging) for result in checks), (facts,))


def _early_answers(rule_sets: Sequence[RuleSet], scopes: Sequence[Scope]) -> list[list[CheckResult]]:
    """Each rule set has its own. Only a skip by the launch's own workload holds for those that rode on it."""
    answers = [engine.instead_of_checking(scope) for scope in scopes]
    record = scopes[0].run.record
    for rules, answer in zip(rule_sets, answers, strict=True):
        if (
            answer
            and record
            and record.workload
            and (rules.name, rules.preset.workload) == (record.rules, record.workload)
        ):
            return [answer] * len(answers)
    return answers


def _with_defects_allowed(result: CheckResult, judging: Judging) -> CheckResult:
    if result.defect and (judging.allow_known_defects or result.status == Status.WARN):
        return replace(result, status=Status.WARN, reason=Reason.KNOWN_DEFECT)
    return result


def _hardened(result: CheckResult, judging: Judging) -> CheckResult:
    if judging.no_skip and result.status == Status.SKIP:
        return replace(result, status=Status.FAIL, hint="--no-skip makes this skip a failure")
    if (
        judging.strict
        and result.status == Status.WARN
        and result.reason not in (Reason.KNOWN_FAILURE, Reason.KNOWN_DEFECT)
    ):
        return replace(result, status=Status.FAIL, hint=result.hint or "--strict makes this warning a failure")
    return result


def _facts(run: Run) -> RunFacts:
    facts = RunFacts(str(run.path), profiler_version=run.profiler_version)
    if not (record := run.record):
        return facts
    return replace(
        facts,
        host=record.host,
        started=record.started,
        rocm_version=record.versions.get("rocm"),
        simulated=record.simulated,
        virtual_gpus=record.virtual_gpus,
        repeat=record.repeat,
        notes=tuple(record.notes),
    )
