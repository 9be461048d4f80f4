"""Implements `rocprof-harness bundle`."""

import sys
from pathlib import Path
from typing import Any

import click

from harness.bundle.create import create_bundle
from harness.cli.common import Command
from harness.interrupts import interruptible
from harness.options import Options
from harness.report.summary import headline
from harness.text import plain

_GROUPS = {
    "The archive": ("--output", "--keep"),
    "How the run is checked": ("--rules", "--site", "--strict", "--no-skip", "--allow-known-defects"),
}


@click.command("bundle", cls=Command, groups=_GROUPS)
@click.argument("run")
@click.option("-o", "--output", required=True, type=Path, metavar="FILE.tar.gz", help="The archive to write.")
@click.option(
    "--rules",
    multiple=True,
    metavar="SET",
    help="Check the run with this rule set. Your own rule files are packed too.",
)
@click.option("--site", type=Path, metavar="FILE", help="Check the run with this site profile, and pack it too.")
@click.option("--strict", is_flag=True, help="Check the run as `validate --strict` does.")
@click.option("--no-skip", is_flag=True, help="Check the run as `validate --no-skip` does.")
@click.option("--allow-known-defects", is_flag=True, help="Check the run as `validate --allow-known-defects` does.")
@click.option(
    "--keep",
    multiple=True,
    metavar="WORD",
    help="Keep this variable or argument in the bundle instead of erasing it. May be repeated.",
)
def command(run: str, output: Path, rules: tuple[str, ...], keep: tuple[str, ...], **flags: Any) -> None:
    """Pack a run without its secrets, with a report.md to paste into a bug report.

    RUN is a run folder, a folder of runs, a trace or a database, and is not changed. Every command accepts the archive
    in place of a run, and `validate FILE.tar.gz` checks it with the rules and flags given here.

    \b
    Example:
      rocprof-harness bundle harness-runs/my-run -o bug.tar.gz

    Exits 0 if the archive was written, 1 if it was written but its findings differ from the run's, 2 on a usage error,
    and 3 if the harness itself failed.
    """
    with interruptible():
        bundled = create_bundle(run, output, rules, Options.of(flags), keep)
    click.echo(plain(f"wrote {output} ({output.stat().st_size:,} bytes)"))
    click.echo(plain(f"`validate {output}` gives {headline(bundled.result)}"))
    for note in bundled.notes:
        click.echo(plain(f"note: {note}"), err=True)
    click.echo(plain(f"To read the report before you send it: tar -xzOf {output} --wildcards '*/report.md'"))
    click.echo(
        "Secrets that your program prints cannot all be recognised, so search the archive's log before you send it."
    )
    sys.exit(0 if bundled.is_faithful else 1)
