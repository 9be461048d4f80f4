"""One run to one result: its processes are read and checked, and the findings are held to the caller's terms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from harness.artifacts.names import SIMULATED
from harness.artifacts.reading import each_process
from harness.artifacts.recording import Recording
from harness.artifacts.run import Run
from harness.checks import engine
from harness.checks.scope import Scope, Told
from harness.checks.site import apply_site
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


def check_run(rule_sets: Sequence[RuleSet], run: Run, judging: Judging, progress: Callable[[float], None]) -> Result:
    scopes = [Scope(run, rules.preset, judging.told) for rules in rule_sets]
    early = next(filter(None, map(engine.instead_of_checking, scopes)), [])
    facts = _facts(run)

    def reduce(recordings: tuple[Recording, ...]) -> list[engine.Partial]:
        nonlocal facts
        simulated = facts.simulated or any(SIMULATED in recording.writer for recording in recordings)
        facts = replace(facts, simulated=simulated, host=facts.host or recordings[-1].host)
        pairs = zip(rule_sets, scopes, strict=True)
        return [engine.check_process(rules, replace(scope, recordings=recordings)) for rules, scope in pairs]

    columns = any(map(engine.needs_columns, rule_sets))
    reduced = [] if early else each_process(run.processes, reduce, progress, columns=columns)
    checks: list[CheckResult] = []
    for index, (rules, scope) in enumerate(zip(rule_sets, scopes, strict=True)):
        found, unapplied = (early, []) if early else engine.conclude(rules, scope, [own[index] for own in reduced])
        found = [replace(result, rules=rules.name) for result in found]
        checks += apply_site(judging.site, run.record, found, facts.host) if judging.site else found
        facts = replace(facts, unapplied=tuple(dict.fromkeys((*facts.unapplied, *unapplied))))
    return Result(tuple(_hardened(result, judging) for result in checks), (facts,))


def _hardened(result: CheckResult, judging: Judging) -> CheckResult:
    if judging.no_skip and result.status == Status.SKIP:
        return replace(result, status=Status.FAIL, hint="--no-skip makes this skip a failure")
    if judging.strict and result.status == Status.WARN and result.reason != Reason.KNOWN_FAILURE:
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
        repeat=record.repeat,
        notes=tuple(record.notes),
    )
