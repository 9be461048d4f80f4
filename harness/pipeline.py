"""Implements a validation: it loads the rule sets, launches the workloads, checks the runs and returns a result."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from harness import ruleset
from harness.checks import engine, fleet
from harness.checks.check import RuleSet
from harness.checks.defects.crashes import aborted_format
from harness.checks.modes import without_lone_baselines
from harness.checks.policy import Policy
from harness.checks.repeats import REPEATS_AGREE, with_flakiness_check
from harness.checks.runner import check_run
from harness.checks.selection import is_wanted, require_matches
from harness.checks.site import unknown_entries
from harness.errors import HarnessError, UsageError
from harness.files import write_atomically
from harness.options import Options
from harness.profiler.format import formats
from harness.profiler.tool import modes as known_modes
from harness.result import Result, Status, Verdict
from harness.ruleset.bundled import as_bundled
from harness.ruleset.defaults import DEFAULT, OwnRules, own_rules
from harness.ruleset.launches import launches, rules_flags, with_extras
from harness.ruleset.site import load_site
from harness.run.archive import located
from harness.run.facts import Facts
from harness.run.measurements import with_overheads
from harness.run.reading import each_run
from harness.run.report_data import ReportCache
from harness.run.run import Run, open_run, open_runs
from harness.text import suggestion

Location = str | os.PathLike[str]
RESULT_FILE = "result.json"


def _silent(_: object) -> None:
    pass


def validate(
    rules: Location | Iterable[Location] | None = None,
    paths: Location | Iterable[Location] = (),
    *,
    command: Location | Iterable[Location] = (),
    gpus: Iterable[int] | None = None,
    simulate: bool = False,
    emulator: Location | None = None,
    out: Location | None = None,
    no_skip: bool = False,
    strict: bool = False,
    allow_known_defects: bool = False,
    timeout: float | None = None,
    env: Mapping[str, str] | None = None,
    launcher: Location | None = None,
    site: Location | None = None,
    modes: Iterable[str] = (),
    repeat: int = 1,
    checks: str | Iterable[str] = (),
    jobs: int = 1,
) -> Result:
    """Checks the profiler output in `paths`. If no path is given, it first launches the workload or command.

    The arguments correspond to the flags of the `validate` command. If `rules` is None, each run is checked with the
    rule set that launched it, or else with `integrity`. Invalid arguments raise `UsageError`.
    """
    rule_sets = ruleset.load(() if rules is None else _as_list(rules))
    if not rule_sets and rules is not None:
        raise UsageError("no rule set was named")
    options = Options(
        command=tuple(os.fspath(word) for word in _as_list(command)),
        gpus=None if gpus is None else tuple(gpus),
        simulate=simulate,
        emulator=Path(emulator) if emulator else None,
        out=Path(out) if out else None,
        no_skip=no_skip,
        strict=strict,
        allow_known_defects=allow_known_defects,
        timeout=timeout,
        env=env or {},
        launcher=Path(launcher) if launcher else None,
        site=Path(site) if site else None,
        mode=tuple(map(str, _as_list(modes))),
        repeat=repeat,
        jobs=jobs,
        check=tuple(map(str, _as_list(checks))),
    )
    if not (existing := _as_list(paths)):
        return launch_and_check(to_launch(rule_sets, options), options)
    if options.command:
        raise UsageError("give either existing output to check, or something to launch, not both")
    return check_paths(rule_sets, existing, policy_of(options))


def policy_of(options: Options) -> Policy:
    """Returns the `Policy`, which adjusts the status of findings for flags such as `--strict` and for `--site`.

    It loads the site profile now, so that a mistake in the profile is reported before any launch.
    """
    for mode in set(options.mode) - known_modes().keys():
        raise UsageError(f'no mode is called "{mode}"; {suggestion(mode, known_modes())}')
    return Policy(options, load_site(options.site) if options.site else None)


def to_launch(named: Sequence[RuleSet], options: Options) -> Sequence[RuleSet]:
    """Returns the rule sets to launch. A user's command with no `--rules` gets `integrity`.

    It raises `UsageError` if there is nothing to launch, or if a `--check` pattern matches no check.
    """
    if not (named or options.command):
        raise UsageError(
            "there is nothing to check; "
            "give the PATH of existing output, a -- COMMAND to launch, or --rules with a workload"
        )
    rule_sets = named or ruleset.load([DEFAULT])
    require_matches(rule_sets, options.check)
    return rule_sets


def launch_and_check(
    rule_sets: Sequence[RuleSet],
    options: Options,
    status: Callable[[str], None] = _silent,
    report_cache: ReportCache | None = None,
) -> Result:
    """Launches the rule sets and checks each run folder. Each result is also saved in its run folder."""
    from harness.launch.schedule import Schedule
    from harness.launch.workloads import build_ahead

    policy, planned = policy_of(options), launches(rule_sets, options)
    options = replace(options, alone=options.alone and len(planned) == options.repeat == 1)
    firsts = [first for first, *_ in planned]
    build_ahead([first.preset for first in firsts], options, status)
    schedule = Schedule(partial(_launch_once, options, policy), policy, status, report_cache)
    tries = [[result] for result in schedule.run(planned)]
    ran = [index for index, [result] in enumerate(tries) if result.verdict in (Verdict.PASS, Verdict.FAIL)]
    again = [index for index in ran for _ in range(options.repeat - 1)]
    for index, result in zip(again, schedule.run([planned[index] for index in again]), strict=True):
        tries[index].append(result)
    results = [with_flakiness_check(own, first.title) for first, own in zip(firsts, tries, strict=True)]
    return with_overheads(Result.join(without_lone_baselines(firsts, results)))


def _launch_once(
    options: Options,
    policy: Policy,
    together: Sequence[RuleSet],
    status: Callable[[str], None],
    report_cache: ReportCache | None,
) -> Result:
    from harness.launch.run import launch
    from harness.report.outputs import as_json

    first = together[0]
    mode = () if first.preset.modes == (first.mode,) else (str(first.mode),)
    repeat = ["validate", *rules_flags(together), *replace(options, mode=mode, repeat=1, jobs=1, name=None).flags()]
    try:
        folder = launch(first, options, status, repeat)
        run = open_run(folder)  # open_runs would also pick up other launches inside this folder
        result = check(together, [run], policy, report_cache=report_cache)
        write_atomically(folder / RESULT_FILE, as_json(result))
    except UsageError:
        raise
    except HarnessError as error:  # if one workload does not build, the others are still checked
        return Result(errors=(f"{first.title}: {error}",))
    aborted = aborted_format(Facts(run, first.preset, options, {}))
    switch = aborted and formats()[aborted].switch
    has_complete_output = any(finding.id == "complete" and finding.status == Status.PASS for finding in result.checks)
    if not switch or has_complete_output or switch in options.env or options.command or not first.preset.workload:
        return result
    status(f"{first.title}: the profiler aborted before it wrote a trace; launching again with {switch}=OFF")
    again = _launch_once(replace(options, env={**options.env, switch: "OFF"}), policy, together, status, report_cache)
    crash = tuple(finding for finding in result.checks if finding.id == "launch")
    return Result.join([replace(result, checks=crash, measurements=()), again])


def check_paths(
    rule_sets: Sequence[RuleSet],
    paths: Sequence[Location],
    policy: Policy,
    progress: Callable[[float], None] = _silent,
    report_cache: ReportCache | None = None,
) -> Result:
    """Checks existing runs, and compares their nodes if there are several runs.

    If `rule_sets` is empty, each run is checked with the rule set that launched it.
    """
    rule_sets, policy = as_bundled(paths, rule_sets, policy)
    runs = open_runs(paths := [located(path) for path in paths])
    by_run = {} if rule_sets else own_rules(runs)
    rule_sets = rule_sets or list({one.source: one for own in by_run.values() for one in own.rule_sets}.values())
    require_matches(rule_sets, policy.options.check)
    result = check(rule_sets, runs, policy, progress, report_cache, by_run)
    is_fleet = len(runs) > 1 or (runs[0].is_folder and runs[0].path != Path(paths[0]))
    return across_nodes(result, rule_sets, policy, folders=_folders_in(paths, runs)) if is_fleet else result


def _folders_in(paths: Sequence[Location], runs: Sequence[Run]) -> set[str]:
    """Returns the names of the subfolders that lead to the runs, some of which may be node names.

    For example, the path `fleet` and the run `fleet/gpu01/run1` give `gpu01` and `run1`.
    """
    tops = set(map(Path, paths))
    return {
        part for run in runs for top in tops.intersection(run.path.parents) for part in run.path.relative_to(top).parts
    }


def across_nodes(
    result: Result,
    rule_sets: Sequence[RuleSet],
    policy: Policy,
    *,
    folders: Collection[str] = (),
    every_node: bool = False,
) -> Result:
    """Compares the nodes of a fleet, and adds a finding for each node that is slow or missing.

    A node is missing if the site profile lists it but it has no run. If all runs come from one node, the user is
    probably rechecking that node, so no node is reported as missing unless `every_node` is set.
    """
    result, policy = fleet.with_hosts_from_folders(result), replace(policy, rule_sets=rule_sets)
    site = policy.site if policy.site and (every_node or not fleet.is_recheck(result, policy.site, folders)) else None
    compared = () if policy.options.check else fleet.slow_nodes(result, rule_sets)
    slow = (policy.apply_to_one(one, result.runs[one.run].host) for one in compared)
    silent = [
        replace(one, checks=tuple(policy.apply_to_one(check, one.runs[0].host) for check in one.checks))
        for one in (fleet.silent_nodes(result, site) if site else ())
    ]
    return Result.join([replace(result, checks=(*result.checks, *slow)), *silent])


def check(
    rule_sets: Sequence[RuleSet],
    runs: Sequence[Run],
    policy: Policy,
    progress: Callable[[float], None] = _silent,
    report_cache: ReportCache | None = None,
    by_run: Mapping[Run, OwnRules] | None = None,
) -> Result:
    """Checks existing runs against the rule sets, and returns the combined result.

    If the user gave no `--rules`, the caller passes `by_run`, which maps each run to its own rule sets.
    """
    for run in runs:
        if run.other_files and not (run.is_folder or run.formats or any(rules.preset.counters for rules in rule_sets)):
            expected = "expected a Perfetto trace or a rocpd database, because these rules check no hardware counters"
            raise UsageError(f"{run.other_files[0].path} is a {formats()[run.other_files[0].format].title}; {expected}")
    launched = {run.record.rules for run in runs if run.record}
    modes_by_rules = {(run.record.rules, run.record.mode) for run in runs if run.record}

    def rule_sets_for(run: Run) -> list[RuleSet]:
        return _rule_sets_for(run, by_run[run].rule_sets, set()) if by_run else _rule_sets_for(run, rule_sets, launched)

    def check_one(run: Run, progress: Callable[[float], None]) -> tuple[Result, ReportCache | None]:
        mode = run.record.mode if run.record else next(iter(policy.options.mode), None)
        call_modes = sorted(own for name, own in modes_by_rules if run.record and name == run.record.rules)
        meant = [rules.in_mode(mode, call_modes) for rules in rule_sets_for(run)]
        own = ReportCache() if report_cache else None
        result = check_run(meant, run, replace(policy, rule_sets=meant), progress, own)
        skips = by_run[run].skips(meant[0].title) if by_run else []
        skips = [policy.apply_to_one(skip, result.runs[0].host) for skip in skips]
        return replace(result, checks=(*result.checks, *skips)), own

    if not (runs := [run for run in runs if is_wanted(rule_sets_for(run), policy.options.check)]):
        raise UsageError("--check selects no check for these runs, because they were launched with different rule sets")
    results = []
    for result, own in each_run(runs, check_one, progress):
        results.append(result)
        if report_cache and own:
            report_cache.keep(own.kept.values())
    return _with_site_warnings(with_overheads(Result.join(results)), rule_sets, policy)


def _rule_sets_for(run: Run, rule_sets: Sequence[RuleSet], launched: set[str]) -> list[RuleSet]:
    """Selects which of the user's rule sets to apply to one run.

    The rule set that launched the run is applied, and so is every rule set that has no workload, such as `integrity`.

    A rule set for another workload is usually meant for another run, and is left out. It is applied only if the user
    gave its exact name and none of the runs was launched with it. `launched` names the rule sets that launched a run.
    """
    if not run.record:
        return list(rule_sets)
    own = [rules for rules in rule_sets if rules.name == run.record.rules]
    others = [
        rules
        for rules in rule_sets
        if rules not in own and not (rules.preset.has_program and (rules.by_pattern or rules.name in launched))
    ]
    return (with_extras(own[0], [*own[1:], *others]) if own else others) or list(rule_sets)


def _with_site_warnings(result: Result, rule_sets: Sequence[RuleSet], policy: Policy) -> Result:
    if not (policy.site and (policy.site.known_failures or policy.site.floors) and result.checks):
        return result
    everywhere = [*engine.guards(), "something-checked", "slurm-job", REPEATS_AGREE, fleet.LIKE_OTHERS]
    known = [*ruleset.load(["all"]), *rule_sets]
    ids = {one.name: [*everywhere, *one.check_ids] for rules in rule_sets for one in rules.includes}
    ids |= {rules.name: [*everywhere, *(one.id for one in (*rules.checks, *rules.for_other_modes))] for rules in known}
    status = Status.FAIL if policy.options.strict else Status.SKIP if result.verdict is Verdict.SKIP else Status.WARN
    warnings = (
        replace(one, status=status if one.status is Status.WARN else one.status, rules=result.checks[0].rules)
        for one in unknown_entries(policy.site, ids)
    )
    return replace(result, checks=(*result.checks, *warnings))


def _as_list(one_or_more: Location | Iterable[Location]) -> list[Location]:
    return [one_or_more] if isinstance(one_or_more, str | os.PathLike) else list(one_or_more)
