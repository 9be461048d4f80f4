"""Implements `validate`, which launches a workload or opens existing output, checks it and writes the reports."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from harness import pipeline, ruleset
from harness.checks.check import RuleSet
from harness.cli.common import REPORT_FLAGS, Command, describe, exit_code_of, print_error
from harness.cli.options import GROUPS, validate_options
from harness.errors import UsageError
from harness.interrupts import interruptible
from harness.options import Options
from harness.redaction import Secrets
from harness.report import terminal
from harness.report.outputs import Outputs, as_json, invalidate_reports, write_reports
from harness.report.progress import ProgressDisplay
from harness.result import Result
from harness.ruleset.launches import launches, rules_flags
from harness.run.report_data import ReportCache

_LAUNCH_FLAGS = (
    *("out", "name", "launcher", "bin_dir", "timeout", "env", "force", "mpi", "collector", "repeat", "jobs"),
    *("simulate", "emulator", "simulate_gpus", "simulate_machine", "inject"),
)


class _WithUsersCommand(Command):
    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        """Splits off the user's command after `--`. Otherwise click would treat its words as paths."""
        end = arguments.index("--") if "--" in arguments else len(arguments)
        if arguments[end:] == ["--"]:
            context.fail("no command follows the --")
        rest = super().parse_args(context, arguments[:end])
        context.params["command"] = tuple(arguments[end + 1 :])
        return rest


@click.command("validate", cls=_WithUsersCommand, groups=GROUPS)
@validate_options
def command(**flags: Any) -> None:
    """Check a profiler's output against rules. With no PATH, build and launch a workload first.

    \b
    Examples:
      validate --rules gpu-connect                  build, launch under rocprof-sys-run, check
      validate --rules gpu-connect --simulate       the same with no GPU
      validate RUN                                  check a folder, a trace or a database
      validate --check 'xgmi-*' RUN                 report only some of the checks
      validate -- ./app --size 8                    launch your own program

    Exit: 0 passed, 1 failed, 2 usage error, 3 error in the harness, 77 all skipped, 130 interrupted.
    """
    for flag, listing in (("inject", "--inject"), ("simulate_machine", "--machine")):
        if flags[flag] == "help":
            import subprocess

            from harness.launch.process import python_main

            sys.exit(subprocess.call([*python_main("harness.simulate.__main__"), ".", listing, "help"]))
    json_alone = flags["json"] == Path("-")
    reports = [flags[flag.lstrip("-")] for flag in REPORT_FLAGS]
    if flags["history"] == Path("-") or reports.count(Path("-")) > 1:
        takes = "only one of --json, --junit, --html and --prometheus can write to standard output"
        raise UsageError(f"{takes}, and --history needs a file")
    outputs = Outputs(
        None if json_alone else flags["json"],
        flags["junit"],
        flags["html"],
        flags["history"],
        inputs=tuple(map(Path, filter(None, (*flags["paths"], *flags["rules"], flags["site"])))),
        command=_own_command() if flags["html"] else None,
        prometheus=flags["prometheus"],
    )
    report_cache = ReportCache() if outputs.html else None
    try:
        with interruptible(), ProgressDisplay() as waiting:
            invalidate_reports(outputs)
            result = _result(flags, waiting, report_cache)
    except (Exception, KeyboardInterrupt) as error:  # the reports must still replace those of an earlier run
        result = Result(errors=(describe(error),), error_code=exit_code_of(error))
    unwritten = write_reports(result, outputs, report_cache)
    if result.checks:
        terminal.show(result, verbose=flags["verbose"], err=json_alone or outputs.takes_stdout)
    result = replace(result, errors=(*result.errors, *unwritten))
    if json_alone:
        click.echo(as_json(result), nl=False)
    for error_message in result.errors:
        print_error(error_message)
    sys.exit(result.exit_code)


main = command


def _own_command() -> str:
    return Secrets({}, sys.argv).shell_command([Path(sys.argv[0]).name, *sys.argv[1:]])


def _result(flags: dict[str, Any], waiting: ProgressDisplay, report_cache: ReportCache | None) -> Result:
    rule_sets: Sequence[RuleSet] = ruleset.load(flags["rules"])
    options = Options.of(flags)
    policy = pipeline.policy_of(options)
    if flags["paths"]:
        if flags["command"] or flags["slurm"]:
            raise UsageError("give either existing output to check, or something to launch, not both")
        if unused := [name for name in _LAUNCH_FLAGS if getattr(options, name) != getattr(Options(), name)]:
            names = ", ".join(f"--{name.replace('_', '-')}" for name in unused)
            click.echo(f"note: nothing is launched for existing output, so these have no effect: {names}", err=True)
        return pipeline.check_paths(rule_sets, flags["paths"], policy, waiting.read, report_cache)
    rule_sets = pipeline.to_launch(rule_sets, options)
    if flags["slurm"]:
        from harness.launch.slurm import Jobs, run_on_nodes

        jobs = Jobs(flags["nodes"], flags["partition"], flags["sbatch"], flags["queue_timeout"])
        launched = [first.title for first, *_ in launches(rule_sets, options)]
        result = run_on_nodes(rules_flags(rule_sets), launched, options, jobs, waiting.say)
        return pipeline.across_nodes(result, rule_sets, policy, every_node=not flags["nodes"])
    if flags["nodes"] or flags["partition"] or flags["sbatch"]:
        raise UsageError("--nodes, --partition and --sbatch need --slurm")
    return pipeline.launch_and_check(rule_sets, options, waiting.say, report_cache)
