"""`rocprof-harness inspect`."""

import shutil
import sys

import click

from harness.cli.common import Command


@click.command("inspect", cls=Command)
@click.argument("path")
@click.option(
    "--all", "everything", is_flag=True, help="List every file, span name and counter, as the files spell them."
)
def command(path: str, everything: bool) -> None:
    """Show what is in a run folder, a trace or a rocpd database.

    The categories, span names and metrics are the names that rules use.

    \b
    Example:
      rocprof-harness inspect rocprofsys-transferBench-output
    """
    from harness.artifacts.run import open_runs
    from harness.report.overview import Overview

    readable = False
    for number, run in enumerate(open_runs([path])):
        overview = Overview(run, everything=everything)
        readable |= overview.readable
        click.echo("\n" * (number > 0) + "\n".join(overview.lines(shutil.get_terminal_size((120, 50)).columns)))
    sys.exit(0 if readable else 1)
