"""Implements `rocprof-harness inspect`."""

import shutil
import sys

import click

from harness.cli.common import Command
from harness.report.overview import Overview
from harness.run.run import open_runs
from harness.run.summary import summarize


@click.command("inspect", cls=Command)
@click.argument("path")
@click.option(
    "--all", "everything", is_flag=True, help="List every file, span name, kernel and counter, with their full names."
)
def command(path: str, everything: bool) -> None:
    """Show what is in a run folder, a trace or a rocpd database.

    It lists the categories, span names, arguments and metrics under the names that rule files use. It also shows the
    kernels and copies that took the most time.

    \b
    Example:
      rocprof-harness inspect rocprofsys-transferBench-output
    """
    readable = False
    for number, run in enumerate(open_runs([path])):
        summary = summarize(run, timings=True, region_times=True, arguments=True)
        overview = Overview(summary, everything=everything)
        readable |= bool(summary.formats) or any(one.health.readable for one in summary.reports.values())
        if number:
            click.echo()
        click.echo("\n".join(overview.lines(shutil.get_terminal_size((120, 50)).columns)))
    sys.exit(0 if readable else 1)
