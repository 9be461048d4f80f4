"""Writes a result to every report file that the user asked for."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from harness.errors import HarnessError
from harness.journal import refuse_unsafe_journals
from harness.report import destination, nodes
from harness.report.causes import causes
from harness.result import Result, Status
from harness.run.report_data import ReportCache

if TYPE_CHECKING:
    from harness.report.trends import CheckKey


class Outputs(Struct, frozen=True):
    json: Path | None = None
    junit: Path | None = None
    html: Path | None = None
    history: Path | None = None
    inputs: tuple[Path, ...] = ()
    """The input files and folders on the command line. No report may overwrite them."""
    command: str | None = None
    """The harness's own command line. The HTML report shows it as the way to repeat a run that recorded no command."""
    prometheus: Path | None = None

    @property
    def reports(self) -> list[Path]:
        """The report files, which are overwritten on each call. The history is appended to, so it is not included."""
        return [path for path in (self.json, self.junit, self.html, self.prometheus) if path]

    @property
    def takes_stdout(self) -> bool:
        paths = (path for path in self.reports if path != Path(os.devnull))
        return any(destination.stream_of(path) == destination.STDOUT for path in paths)


class Writer:
    """Writes the reports of one command. It refuses to overwrite an input, or to write two reports to one file."""

    def __init__(self, inputs: Collection[Path]) -> None:
        self.unwritten: list[str] = []
        self._inputs = inputs
        self._written: list[Path] = []

    def write(self, path: Path, text: str, *, append: bool = False) -> None:
        destination.refuse_to_overwrite_inputs(path, self._inputs)
        destination.refuse_to_overwrite_data(path)
        if path.is_file() and not destination.stream_of(path) and any(map(path.samefile, self._written)):
            raise HarnessError(f"{path}: cannot write two reports to one file")
        destination.write(path, text, append=append)
        self._written.extend([path] if path.is_file() else [])

    @contextmanager
    def noting_failure(self, place: Path | str) -> Iterator[None]:
        """Catches and records an error in writing one report, so that the other reports are still written."""
        try:
            yield
        except HarnessError as error:
            self.unwritten.append(str(error))
        except Exception as error:
            self.unwritten.append(f"{place}: cannot write: {getattr(error, 'strerror', None) or repr(error)}")


def write_texts(texts: Iterable[tuple[Path | None, Callable[[], str]]], inputs: Collection[Path]) -> list[str]:
    """Renders and writes each report that has a path, and returns an error message for each one that failed."""
    writer = Writer(inputs)
    for path, make in texts:
        if path:
            with writer.noting_failure(path):
                writer.write(path, make())
    return writer.unwritten


def as_json(result: Result) -> str:
    found = causes(result)
    places = {id(check): place for place, check in enumerate(result.checks)}
    document = result.to_json()
    document["causes"] = [
        {
            "status": cause.status,
            "summary": cause.title,
            "layer": cause.layer,
            "checks": [places[id(finding)] for finding in cause.findings],
        }
        for cause in found
        if cause.status != Status.SKIP
    ]
    if nodes.is_fleet(result):
        table = nodes.rows(result, found)
        document |= {"nodes": [to_builtins(nodes.as_node(row)) for row in table], "drain": nodes.to_drain(table)}
    return json.dumps(document, indent=1) + "\n"


def invalidate_reports(outputs: Outputs) -> None:
    """Replaces the reports of an earlier command with the error "the command did not finish".

    This is done when a command starts. If the command is then killed, nobody can mistake an old passing report for its
    result.
    """
    for path in outputs.reports:
        invalidate_report(path, Result(errors=("the command did not finish",)), outputs.inputs)


def invalidate_report(path: Path, error: Result, inputs: tuple[Path, ...]) -> None:
    """Overwrites an earlier rocprof-harness report with the error, in the same format. Other files are left alone."""
    if kind := destination.kind_of_our_report(path):
        write_reports(error, replace(Outputs(inputs=inputs), **{kind: path}), step_summary=False)


def write_reports(
    result: Result, outputs: Outputs, report_cache: ReportCache | None = None, *, step_summary: bool = True
) -> list[str]:
    """Writes every requested report, and returns an error message for each one that could not be written."""
    inputs = [*outputs.inputs, *(Path(run.path) for run in result.runs)]
    writer = Writer(inputs)
    since: dict[CheckKey, str] = {}
    if outputs.json:
        with writer.noting_failure(outputs.json):
            writer.write(outputs.json, as_json(result))
    if outputs.junit:
        with writer.noting_failure(outputs.junit):
            from harness.report.junit import as_junit

            writer.write(outputs.junit, as_junit(result))
    if outputs.prometheus:
        with writer.noting_failure(outputs.prometheus):
            from harness.report.prometheus import as_prometheus

            writer.write(outputs.prometheus, as_prometheus(result))
    if outputs.history:
        with writer.noting_failure(outputs.history):
            since = _add_to_history(outputs.history, result, inputs)
    if step_summary and (summary := os.environ.get("GITHUB_STEP_SUMMARY")):
        with writer.noting_failure(f"GITHUB_STEP_SUMMARY={summary}"):
            from harness.report.markdown import as_markdown

            writer.write(Path(summary), as_markdown(result, since), append=True)
    if outputs.html:  # after the history, because it shows since when each check has failed
        with writer.noting_failure(outputs.html):
            from harness.report.page.render import as_html

            writer.write(outputs.html, as_html(result, since, outputs.command, report_cache))
    return writer.unwritten


def _add_to_history(path: Path, result: Result, inputs: list[Path]) -> dict[CheckKey, str]:
    from harness.report.history import opened
    from harness.report.trends import failing_since

    if not (path.is_file() and path.stat().st_size):  # `opened` checks a non-empty file by its header
        destination.refuse_to_overwrite_inputs(path, inputs)
    refuse_unsafe_journals(path)
    with opened(path, writing=True) as history:
        history.add(result)
    with opened(path) as history:
        return failing_since(history, result)
