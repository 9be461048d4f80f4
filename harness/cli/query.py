"""Implements `rocprof-harness query`."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click

from harness.cli.common import Command, print_error
from harness.errors import UsageError
from harness.grouping import grouped
from harness.profiler.format import process_formats
from harness.profiler.sql import QueryError, Table
from harness.report import table
from harness.result import Reason
from harness.run.archive import located
from harness.run.discovery import Artifact, artifact_at
from harness.run.run import open_run
from harness.text import plain


@click.command("query", cls=Command)
@click.argument("path", type=Path)
@click.argument("sql")
@click.option(
    "--format",
    type=click.Choice(list(process_formats())),
    help="In a folder, query the files of this format.  [default: the first format that has the queried tables]",
)
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, with a header line.")
@click.option("--json", "as_json", is_flag=True, help='Print {"columns": [...], "rows": [[...], ...]}.')
def command(path: Path, sql: str, format: str | None, as_csv: bool, as_json: bool) -> None:
    """Run one SQL statement on a run folder, a trace or a rocpd database.

    A database has the rocpd tables. A trace has these tables of Perfetto's trace processor: slice, counter, track,
    thread_track, process_track, counter_track, thread, process, args, flow and stats. The files are never changed.

    In a folder, each process's file is queried separately. If there are several, the first column names the file.

    \b
    Example:
      rocprof-harness query perfetto-trace.proto "SELECT name, COUNT(*), SUM(dur) FROM slice GROUP BY name"
    """
    if as_csv and as_json:
        raise UsageError("give --csv or --json, not both")
    if not (path := Path(located(path))).exists():
        raise UsageError(f"{path}: no such file or folder")
    columns, rows = _first_answer(_files_by_format(path, format), sql, path)
    if not columns:
        raise UsageError("the SQL argument contains no statement")

    if as_json:
        sys.stdout.write(table.as_json(columns, rows))
    elif as_csv:
        sys.stdout.write(table.as_csv(columns, rows, for_terminal=sys.stdout.isatty()))
    else:
        sys.stdout.write(table.as_table(columns, rows))


def _files_by_format(path: Path, format: str | None) -> list[list[Artifact]]:
    files = [one for process in open_run(path).processes for one in process] if path.is_dir() else [artifact_at(path)]
    if not (path.is_dir() or format):
        return [files]
    files = [one for one in files if one.runs_sql]
    by_format, wanted = grouped(files, lambda one: one.format), [format] if format else list(process_formats())
    if found := [by_format[name] for name in wanted if name in by_format]:
        return found
    print_error(f"{path}: holds {' and '.join(f'no {process_formats()[name].title}' for name in wanted)}")
    sys.exit(1)


def _first_answer(by_format: Sequence[Sequence[Artifact]], sql: str, folder: Path) -> Table:
    """Runs the query on the files of each format in turn, and returns the rows of the first format that works.

    The query must succeed on every file of that format, because rows from only some of the processes would be
    misleading.
    """
    errors: list[QueryError] = []
    for files in by_format:
        try:
            return _joined({file.path: _answer(file, sql) for file in files}, folder)
        except QueryError as error:
            errors.append(error)
            if error.reason is not Reason.CORRUPT and "no such table" not in str(error):
                break
    errors = [error for error in errors if "no such table" not in str(error)] or errors
    print_error("\n".join([*map(str, errors), *filter(None, [errors[-1].hint])]))
    sys.exit(1 if errors[-1].reason is Reason.CORRUPT else errors[-1].exit_code)


def _answer(file: Artifact, sql: str) -> Table:
    recording = file.read(columns=False)
    troubles = [trouble.message for trouble in recording.health.troubles]
    if not (recording.health.readable and recording.sql):
        raise QueryError(f"{file.path}: {'; '.join(troubles) or 'has no SQL tables'}", Reason.CORRUPT)
    for trouble in troubles:
        click.echo(plain(f"warning: {file.path}: {trouble}"), err=True)
    try:
        return recording.sql.query(sql)
    except QueryError as error:
        raise QueryError(f"{file.path}: {error}", error.reason, error.hint) from error


def _joined(answers: dict[Path, Table], folder: Path) -> Table:
    (first_path, first), *others = answers.items()
    if not (others and first.columns):
        return first
    for path, other in others:
        if other.columns != first.columns:
            raise QueryError(f"{path} returns different columns from {first_path}; name the columns in the statement")
    rows = [(str(path.relative_to(folder)), *row) for path, answer in answers.items() for row in answer.rows]
    return Table(["file", *first.columns], rows)
