"""The one flow: rule set, launch, run folder, recordings, checks, result."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness import ruleset
from harness.artifacts.names import SIMULATED
from harness.artifacts.reading import each_process
from harness.artifacts.recording import Recording
from harness.artifacts.run import Run, open_runs
from harness.checks import engine
from harness.checks.finding import listed
from harness.checks.scope import Scope, Told
from harness.checks.site import apply_site
from harness.errors import HarnessError, UsageError
from harness.files import write_whole
from harness.launch.options import LaunchOptions
from harness.report.outputs import as_json
from harness.result import CheckResult, Reason, Result, RunFacts, Status
from harness.ruleset import RuleSet
from harness.ruleset.site import Site

Location = str | os.PathLike[str]
RESULT_FILE = "result.json"


@dataclass(frozen=True)
class Judging:
    """How findings become a verdict."""

    told: Told = field(default_factory=Told)
    no_skip: bool = False
    strict: bool = False
    site: Site | None = None


def _silent(_: object) -> None:
    pass


def validate(
    rules: Location | Iterable[Location],
    paths: Location | Iterable[Location] = (),
    *,
    command: Location | Iterable[Location] = (),
    gpus: Iterable[int] | None = None,
    simulate: bool = False,
    out: Location | None = None,
    no_skip: bool = False,
    strict: bool = False,
) -> Result:
    """Checks existing output or, given no path, launches first. The arguments are those of the `validate` command.

    Raises `UsageError` for a wrong call.
    """
    rule_sets = ruleset.load(_several(rules))
    if not rule_sets:
        raise UsageError("no rule set was named")
    told = Told(gpus=None if gpus is None else tuple(gpus))
    judging = Judging(told, no_skip, strict)
    if existing := _several(paths):
        return check(rule_sets, open_runs(existing), judging)
    options = LaunchOptions(
        command=tuple(os.fspath(word) for word in _several(command)),
        gpus=told.gpus,
        simulate=simulate,
        out=Path(out) if out else None,
    )
    return launch_and_check(rule_sets, options, judging)


def launch_and_check(
    rule_sets: Sequence[RuleSet], options: LaunchOptions, judging: Judging, status: Callable[[str], None] = _silent
) -> Result:
    """`options.repeat` holds the flags that follow `--rules` in a command that does it again."""
    from harness.launch.run import launch
    from harness.launch.workloads import build_ahead

    results = []
    planned = launches(rule_sets, options.command)
    options = replace(options, alone=options.alone and len(planned) == 1)
    build_ahead([first.preset for first, *_ in planned], options, status)
    for together in planned:
        first = together[0]
        repeat = f"validate {shlex.join(rules_flags(together))} {options.repeat or ''}".rstrip()
        try:
            folder = launch(first.name, first.preset, replace(options, repeat=repeat), status)
            result = check(together, open_runs([folder]), judging)
            write_whole(folder / RESULT_FILE, as_json(result))
        except UsageError:
            raise
        except HarnessError as error:  # one workload that does not build must not cost the others' verdicts
            result = Result(errors=(f"{first.name}: {error}",))
        results.append(result)
    return Result.join(results)


def check(
    rule_sets: Sequence[RuleSet],
    runs: Sequence[Run],
    judging: Judging,
    progress: Callable[[float], None] = _silent,
) -> Result:
    launched = {run.record.rules for run in runs if run.record} & {rules.name for rules in rule_sets}

    def meant_for(run: Run) -> list[RuleSet]:
        """Among the folders of several launches, each rule set goes back to its own."""
        own = run.record.rules if run.record and run.record.rules in launched else None
        return [rules for rules in rule_sets if not own or rules.name == own or rules.name not in launched]

    return Result.join(_check_run(meant_for(run), run, judging, progress) for run in runs)


def _check_run(rule_sets: Sequence[RuleSet], run: Run, judging: Judging, progress: Callable[[float], None]) -> Result:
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


def launches(rule_sets: Sequence[RuleSet], command: Sequence[str]) -> list[list[RuleSet]]:
    """A launch for each rule set that has something to run. The others check every one of those launches."""
    riders = [rules for rules in rule_sets if not (rules.preset.workload or (command and rules.preset.env))]
    if planned := [
        [rules, *(rider for rider in riders if not _includes(rules, rider))]
        for rules in rule_sets
        if rules not in riders
    ]:
        return planned
    if not command:
        names = listed(rules.name for rules in rule_sets)
        raise UsageError(f"{names} has no workload to launch; give the PATH of existing output, or -- COMMAND")
    return [riders]


def _includes(rules: RuleSet, other: RuleSet) -> bool:
    return all(check in rules.checks for check in other.checks)


def rules_flags(rule_sets: Sequence[RuleSet]) -> list[str]:
    return [word for rules in rule_sets for word in ("--rules", rules.source)]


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


def _several(one_or_more: Location | Iterable[Location]) -> list[Location]:
    return [one_or_more] if isinstance(one_or_more, str | os.PathLike) else list(one_or_more)
