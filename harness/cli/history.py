"""`rocprof-harness history`."""

from pathlib import Path

import click

from harness.cli.common import Command
from harness.report import history, trends


@click.command("history", cls=Command)
@click.argument("database", metavar="DB", type=click.Path(path_type=Path, readable=False))
def command(database: Path) -> None:
    """Show since when checks fail, which flip, and which have only ever skipped.

    DB is a file that `validate --history DB` has added to. Simulated runs are shown apart from real ones.

    \b
    Example:
      validate --rules gpu-connect --history nightly.db
      rocprof-harness history nightly.db
    """
    with history.opened(database) as past:
        lines = list(trends.lines(past))
    click.echo("\n".join(lines))
