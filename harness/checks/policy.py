"""One run to one result: its processes are read and checked, and the findings are held to the caller's terms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from harness.checks import engine
from harness.checks.check import RuleSet
from harness.checks.site import Site, apply_site
from harness.profiler.names import SIMULATED
from harness.profiler.recording import Recording
from harness.profiler.zeros import with_zeros
from harness.result import Finding, Reason, Result, RunInfo, Status
from harness.run.facts import Facts, Overrides
from harness.run.outline import Outline, outline_of
from harness.run.reading import each_process
from harness.run.run import Run


@dataclass(frozen=True)
class Policy:
    """How findings become a verdict."""

    overrides: Overrides = field(default_factory=Overrides)
    no_skip: bool = False
    strict: bool = False
    site: Site | None = None
    allow_known_defects: bool = False


def check_run(rule_sets: Sequence[RuleSet], run: Run, policy: Policy, progress: Callable[[float], None]) -> Result:
    all_facts = [Facts(run, rules.preset, policy.overrides) for rules in rule_sets]
    early = _early_answers(rule_sets, all_facts)
    due = [(rules, facts) for rules, facts, answer in zip(rule_sets, all_facts, early, strict=True) if not answer]
    info = _info(run)

    def reduce(recordings: tuple[Recording, ...]) -> tuple[Outline, dict[int, engine.Partial]]:
        nonlocal info
        simulated = info.simulated or any(SIMULATED in recording.writer for recording in recordings)
        info = replace(info, simulated=simulated, host=info.host or recordings[-1].host)
        recordings = with_zeros(recordings, run.profiler_version)
        outline = outline_of(recordings, run.name_of(recordings[0].path), alone=len(run.processes) == 1)
        return outline, {
            id(rules): engine.check_process(rules, replace(facts, recordings=recordings)) for rules, facts in due
        }

    columns = any(engine.needs_columns(rules) for rules, _ in due)
    reduced = each_process(run.processes, reduce, progress, columns=columns) if due else []
    outlines = tuple(outline for outline, _ in reduced)
    checks: list[Finding] = []
    for rules, facts, found in zip(rule_sets, all_facts, early, strict=True):
        if not found:
            partials = [own[id(rules)] for _, own in reduced]
            found, unapplied = engine.conclude(rules, replace(facts, outlines=outlines), partials)
            info = replace(info, unapplied=tuple(dict.fromkeys((*info.unapplied, *unapplied))))
        found = [_with_defects_allowed(replace(result, rules=rules.name), policy) for result in found]
        checks += apply_site(policy.site, run.record, found, info.host) if policy.site else found
    return Result(tuple(_hardened(result, policy) for result in checks), (info,))


def _early_answers(rule_sets: Sequence[RuleSet], all_facts: Sequence[Facts]) -> list[list[Finding]]:
    """Each rule set has its own. Only a skip by the launch's own workload holds for those that rode on it."""
    answers = [engine.instead_of_checking(facts) for facts in all_facts]
    record = all_facts[0].run.record
    for rules, answer in zip(rule_sets, answers, strict=True):
        if (
            answer
            and record
            and record.workload
            and (rules.name, rules.preset.workload) == (record.rules, record.workload)
        ):
            return [answer] * len(answers)
    return answers


def _with_defects_allowed(result: Finding, policy: Policy) -> Finding:
    if result.defect and (policy.allow_known_defects or result.status == Status.WARN):
        return replace(result, status=Status.WARN, reason=Reason.KNOWN_DEFECT)
    return result


def _hardened(result: Finding, policy: Policy) -> Finding:
    if policy.no_skip and result.status == Status.SKIP:
        return replace(result, status=Status.FAIL, hint="--no-skip makes this skip a failure")
    if (
        policy.strict
        and result.status == Status.WARN
        and result.reason not in (Reason.KNOWN_FAILURE, Reason.KNOWN_DEFECT)
    ):
        return replace(result, status=Status.FAIL, hint=result.hint or "--strict makes this warning a failure")
    return result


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
    )
