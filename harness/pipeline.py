"""The one flow: rule set, launch, run folder, recordings, checks, result."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from harness import ruleset
from harness.artifacts.run import Run, open_runs
from harness.checks.judging import Judging, check_run
from harness.checks.scope import Told
from harness.errors import HarnessError, UsageError
from harness.files import write_whole
from harness.launch.options import LaunchOptions
from harness.report.outputs import as_json
from harness.result import Result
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
        own = [rules for rules in rule_sets if run.record and rules.name == run.record.rules]
        if len(launched) < 2 or len(own) != 1:
            return list(rule_sets)
        return with_riders(own[0], [rules for rules in rule_sets if rules.name not in launched])

    return Result.join(check_run(meant_for(run), run, judging, progress) for run in runs)


def _several(one_or_more: Location | Iterable[Location]) -> list[Location]:
    return [one_or_more] if isinstance(one_or_more, str | os.PathLike) else list(one_or_more)
