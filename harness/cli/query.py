"""`rocprof-harness query`."""

import sys
from pathlib import Path

import click

from harness.cli.common import Command, complain
from harness.errors import UsageError
from harness.profiler.sql import QueryError
from harness.report import table
from harness.result import Reason
from harness.run.discovery import artifact_at
from harness.text import plain


@click.command("query", cls=Command)
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("sql")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, with a header line.")
@click.option("--json", "as_json", is_flag=True, help='Print {"columns": [...], "rows": [[...], ...]}.')
def command(file: Path, sql: str, as_csv: bool, as_json: bool) -> None:
    """Run one SQL statement on a trace or a rocpd database.

    A database has its own tables. A trace has the trace processor's: slice, counter, track, thread_track,
    process_track, counter_track, thread, process, args, flow and stats. The file is only read.

    \b
    Example:
      rocprof-harness query perfetto-trace.proto "SELECT name, COUNT(*), SUM(dur) FROM slice GROUP BY name"
    """
    if as_csv and as_json:
        raise UsageError("give --csv or --json, not both")
    recording = artifact_at(file).read(columns=False)
    if not (recording.health.readable and recording.sql):
        complain(f"{file}: {'; '.join(trouble.message for trouble in recording.health.troubles)}")
        sys.exit(1)
    for trouble in recording.health.troubles:
        click.echo(plain(f"warning: {file}: {trouble.message}"), err=True)

    try:
        columns, rows = recording.sql.query(sql)
    except QueryError as error:
        complain(f"{file}: {error}\n{error.hint}" if error.hint else f"{file}: {error}")
        sys.exit(1 if error.reason is Reason.CORRUPT else error.exit_code)
    if not columns:
        raise UsageError("the SQL holds no statement")

    if as_json:
        sys.stdout.write(table.as_json(columns, rows))
    elif as_csv:
        sys.stdout.write(table.as_csv(columns, rows, for_terminal=sys.stdout.isatty()))
    else:
        sys.stdout.write(table.as_table(columns, rows))
