"""`rocprof-harness compare`."""

import math
import sys
from collections.abc import Sequence

import click

from harness import ruleset
from harness.baseline.compare import compare
from harness.cli.common import Command
from harness.errors import UsageError
from harness.run.run import open_run


@click.command("compare", cls=Command)
@click.option(
    "--rules",
    metavar="SET",
    multiple=True,
    help="Check both runs with this, and compare the verdicts.  [default: those in each folder's result.json]",
)
@click.option(
    "--max-slowdown",
    metavar="PERCENT",
    type=float,
    help="Fail when a kernel, a copy or a measurement is slower by more than this, or cannot be compared.",
)
@click.argument("old")
@click.argument("new")
def command(rules: Sequence[str], max_slowdown: float | None, old: str, new: str) -> None:
    """Show what a run has lost, gained or changed against an earlier one, and what got slower or faster.

    OLD and NEW are run folders, traces or rocpd databases. Exits 1 when a metric, GPU, kernel, span category or
    file is lost, when a check newly fails, or when either side is damaged.

    \b
    Examples:
      rocprof-harness compare --rules gpu-connect run-on-rocm-7.1 run-on-rocm-7.2
      rocprof-harness compare --max-slowdown 10 run-of-main run-of-my-branch
    """
    if max_slowdown is not None and not 0 <= max_slowdown < math.inf:
        raise UsageError(f"--max-slowdown {max_slowdown:g}: give a percentage of 0 or more, such as 10")
    comparison = compare(open_run(old), open_run(new), ruleset.load(rules), max_slowdown)
    click.echo("\n".join(comparison.lines()))
    sys.exit(1 if comparison.objections else 0)
