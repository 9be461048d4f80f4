"""The one flow: rule set, launch, run folder, recordings, checks, result."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from harness import ruleset
from harness.artifacts.run import Run, open_run, open_runs
from harness.checks import engine
from harness.checks.judging import Judging, check_run
from harness.checks.scope import Told
from harness.checks.site import unknown_entries
from harness.errors import HarnessError, UsageError
from harness.files import write_whole
from harness.launch.options import LaunchOptions
from harness.report.outputs import as_json
from harness.result import Result, Status, Verdict
from harness.ruleset import RuleSet
from harness.ruleset.launches import launches, rules_flags, with_riders

Location = str | os.PathLike[str]
RESULT_FILE = "result.json"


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
    allow_known_defects: bool = False,
) -> Result:
    """Checks existing output or, given no path, launches first. The arguments are those of the `validate` command.

    Raises `UsageError` for a wrong call.
    """
    rule_sets = ruleset.load(_several(rules))
    if not rule_sets:
        raise UsageError("no rule set was named")
    told = Told(gpus=None if gpus is None else tuple(gpus))
    judging = Judging(told, no_skip, strict, allow_known_defects=allow_known_defects)
    if existing := _several(paths):
        if _several(command):
            raise UsageError("give either existing output to check, or something to launch, not both")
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
            folder = launch(first.name, first.preset, replace(options, repeat=repeat), status, first.about)
            result = check(together, [open_run(folder)], judging)  # another launch may be inside it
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
    for run in runs:
        if run.counter_files and not (run.whole or run.processes or any(rules.preset.counters for rules in rule_sets)):
            expected = "expected a Perfetto trace or a rocpd database, since these rules judge no counters"
            raise UsageError(f"{run.counter_files[0]}: a text file of hardware counters; {expected}")
    launched = {run.record.rules for run in runs if run.record}
    results = [check_run(_meant_for(run, rule_sets, launched), run, judging, progress) for run in runs]
    return _with_site_warnings(Result.join(results), rule_sets, judging)


def _meant_for(run: Run, rule_sets: Sequence[RuleSet], launched: set[str]) -> list[RuleSet]:
    """A launch goes back to its own rule set. Another workload's joins it only if named, and with no launch here."""
    if not run.record:
        return list(rule_sets)
    own = [rules for rules in rule_sets if rules.name == run.record.rules]
    others = [
        rules
        for rules in rule_sets
        if rules not in own and not (rules.preset.workload and (rules.by_pattern or rules.name in launched))
    ]
    return (with_riders(own[0], [*own[1:], *others]) if own else others) or list(rule_sets)


def _with_site_warnings(result: Result, rule_sets: Sequence[RuleSet], judging: Judging) -> Result:
    if not (judging.site and judging.site.known_failures and result.checks):
        return result
    everywhere = [*engine.guard_ids(), "something-checked", "slurm-job"]
    known = [*ruleset.load(["all"]), *rule_sets]
    ids = {rules.name: [*everywhere, *(check.id for check in rules.checks)] for rules in known}
    status = Status.FAIL if judging.strict else Status.SKIP if result.verdict is Verdict.SKIP else Status.WARN
    warnings = (replace(one, status=status, rules=result.checks[0].rules) for one in unknown_entries(judging.site, ids))
    return replace(result, checks=(*result.checks, *warnings))


def _several(one_or_more: Location | Iterable[Location]) -> list[Location]:
    return [one_or_more] if isinstance(one_or_more, str | os.PathLike) else list(one_or_more)
