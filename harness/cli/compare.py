"""`rocprof-harness compare`."""

import sys
from collections.abc import Sequence

import click

from harness import ruleset
from harness.baseline.compare import compare
from harness.cli.common import Command
from harness.run.run import open_run


@click.command("compare", cls=Command)
@click.option(
    "--rules",
    metavar="SET",
    multiple=True,
    help="Check both runs with this, and compare the verdicts.  [default: those in each folder's result.json]",
)
@click.argument("old")
@click.argument("new")
def command(rules: Sequence[str], old: str, new: str) -> None:
    """Show what a run has lost, gained or changed against an earlier one.

    OLD and NEW are run folders, traces or rocpd databases. Exits 1 when a metric, GPU, kernel, span category or
    file is lost, when a check newly fails, or when either side is damaged.

    \b
    Example:
      rocprof-harness compare --rules gpu-connect run-on-rocm-7.1 run-on-rocm-7.2
    """
    comparison = compare(open_run(old), open_run(new), ruleset.load(rules))
    click.echo("\n".join(comparison.lines()))
    sys.exit(1 if comparison.objections else 0)
