"""Implements `rocprof-harness history`."""

from pathlib import Path

import click

from harness.cli.common import Command
from harness.journal import refuse_unsafe_journals
from harness.report import history, trends

_PATH = click.Path(path_type=Path, readable=False)


@click.command("history", cls=Command)
@click.argument("database", metavar="DB", type=_PATH)
@click.option(
    "--html",
    metavar="FILE",
    type=_PATH,
    help="Write an HTML report with plots of the measurements, instead of the text.",
)
@click.option("--host", "hosts", metavar="NAME", multiple=True, help="Show only this host. May be repeated.")
def command(database: Path, html: Path | None, hosts: tuple[str, ...]) -> None:
    """Show which measurements have changed, and since when checks fail or warn.

    DB is a file that `validate --history DB` wrote. Simulated runs are shown separately from real runs.

    \b
    Example:
      validate --rules gpu-connect --history nightly.db
      rocprof-harness history nightly.db --html history.html
    """
    refuse_unsafe_journals(database)
    if html:
        _write_page(database, html, hosts)
        return
    with history.opened(database) as past:
        lines = list(trends.lines(past, hosts))
    click.echo("\n".join(lines))


def _write_page(database: Path, html: Path, hosts: tuple[str, ...]) -> None:
    from harness.report import destination
    from harness.report.page.history import as_html

    destination.refuse_to_overwrite_inputs(html, [database])
    destination.refuse_to_overwrite_data(html)
    with history.opened(database) as past:
        page = as_html(past, hosts)
    destination.write(html, page)
