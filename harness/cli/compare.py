"""Implements `rocprof-harness compare`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from harness import pipeline, ruleset
from harness.baseline.filters import Filter
from harness.baseline.sides import compare_paths, is_a_result_of_validate
from harness.cli.common import Command, describe, exit_code_of, print_error
from harness.cli.slowdown import refuse_impossible_slowdown
from harness.errors import HarnessError, UsageError
from harness.report import comparison
from harness.report.outputs import Outputs, invalidate_reports, write_reports, write_texts
from harness.result import Result

_PATH = click.Path(path_type=Path, readable=False)


class _ReadsResults(Command):
    def possible_inputs(self, arguments: Sequence[str]) -> list[Path]:
        """Returns the arguments that are JSON results of `validate`, which must not be overwritten.

        For example, a user who types `compare --json old.json new.json` means `old.json` as an input.
        """
        return [Path(word) for word in arguments if is_a_result_of_validate(word)]


_GROUPS = {
    "What to compare": ("--rules", "--max-slowdown", "--only", "--ignore"),
    "Reports": ("--json", "--junit", "--html"),
}


@click.command("compare", cls=_ReadsResults, groups=_GROUPS)
@click.option(
    "--rules",
    metavar="SET",
    multiple=True,
    help="Check OLD and NEW with this rule set, and compare the verdicts. By default, two runs are compared by "
    "the verdicts saved in their result.json, and a fleet's runs are checked with the rule sets that launched them.",
)
@click.option(
    "--max-slowdown",
    metavar="PERCENT",
    type=float,
    help="Fail when a kernel, a copy or a measurement is slower by more than this, or cannot be compared.",
)
@click.option(
    "--only",
    metavar="PATTERN",
    multiple=True,
    help="Compare only the items, such as kernels, metrics, checks and nodes, whose name matches. May be repeated.",
)
@click.option(
    "--ignore", metavar="PATTERN", multiple=True, help="Leave out every item whose name matches. May be repeated."
)
@click.option(
    "--json", type=_PATH, metavar="FILE|-", help="Write JSON. With -, print only the JSON to standard output."
)
@click.option("--junit", type=_PATH, metavar="FILE", help="Write JUnit XML.")
@click.option("--html", type=_PATH, metavar="FILE", help="Write a self-contained HTML report.")
@click.argument("old")
@click.argument("new")
def command(old: str, new: str, rules: Sequence[str], max_slowdown: float | None, **flags: Any) -> None:
    """Compare a run or a fleet with an earlier one: show what is lost, new or changed, and what got slower or faster.

    OLD and NEW are run folders, traces or rocpd databases. Exits 1 when a metric, GPU, kernel, span category or
    file is lost, when a check newly fails, or when either side is damaged.

    OLD and NEW may also be folders of runs, or results from validate --json. They are then compared node by node, and
    the command exits 1 when a node is worse or missing.

    \b
    Examples:
      rocprof-harness compare --rules gpu-connect run-on-rocm-7.1 run-on-rocm-7.2
      rocprof-harness compare --max-slowdown 10 --only '*gemm*' run-of-main run-of-my-branch
      rocprof-harness compare fleet-before fleet-after --html upgrade.html
    """
    outputs = Outputs(flags["json"], flags["junit"], flags["html"], inputs=tuple(map(Path, (old, new, *rules))))
    if mistake := _mistake_in(outputs):
        print_error(mistake)
        sys.exit(UsageError.exit_code)
    try:
        invalidate_reports(outputs)
        refuse_impossible_slowdown(max_slowdown)
        report = compare_paths(old, new, ruleset.load(rules), max_slowdown, Filter(flags["only"], flags["ignore"]))
    except (Exception, KeyboardInterrupt) as error:  # the reports must show the error too
        result = Result(errors=(describe(error),), error_code=exit_code_of(error))
        for message in (*result.errors, *write_reports(result, outputs, step_summary=False)):
            print_error(message)
        sys.exit(result.exit_code)
    texts = [
        (outputs.json, lambda: comparison.as_json(report)),
        (outputs.junit, lambda: comparison.as_junit(report)),
        (outputs.html, lambda: _as_html(report)),
    ]
    unwritten = write_texts(texts, outputs.inputs)
    click.echo("\n".join(report.lines()), err=outputs.takes_stdout)
    for message in unwritten:
        print_error(message)
    sys.exit(HarnessError.exit_code if unwritten else report.result.exit_code)


def _mistake_in(outputs: Outputs) -> str | None:
    if outputs.reports.count(Path("-")) > 1:
        return "only one of --json, --junit and --html can write to standard output"
    stored = {(side / pipeline.RESULT_FILE).resolve() for side in outputs.inputs}
    for path in outputs.reports:
        if path.resolve() in stored:
            return f"{path}: cannot write a report there, because it would overwrite the result of a compared run"
    return None


def _as_html(report: comparison.Report) -> str:
    from harness.report.page.comparison import as_html

    return as_html(report)
