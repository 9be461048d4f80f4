"""Writes a result wherever it was asked for."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from harness.errors import HarnessError
from harness.journal import refuse_unsafe_journals
from harness.report import destination
from harness.result import Result
from harness.run.glimpse import Glimpses

if TYPE_CHECKING:
    from harness.report.trends import CheckKey


class Outputs(Struct, frozen=True):
    json: Path | None = None
    junit: Path | None = None
    html: Path | None = None
    history: Path | None = None
    inputs: tuple[Path, ...] = ()
    """The files and folders that the call named. No report replaces them."""
    command: str | None = None
    """The call itself, for a run that does not record how to repeat it."""
    prometheus: Path | None = None

    @property
    def reports(self) -> list[Path]:
        """The paths that are replaced whole. The history is not one of them."""
        return [path for path in (self.json, self.junit, self.html, self.prometheus) if path]

    @property
    def takes_stdout(self) -> bool:
        paths = (path for path in self.reports if path != Path(os.devnull))
        return any(destination.stream_of(path) == destination.STDOUT for path in paths)


def as_json(result: Result) -> str:
    return json.dumps(result.to_json(), indent=1) + "\n"


def withdraw_reports(outputs: Outputs) -> None:
    """Replaces earlier reports before the work, so that a call which is killed leaves no old pass behind."""
    for path in outputs.reports:
        withdraw_report(path, Result(errors=("the call did not finish",)), outputs.inputs)


def withdraw_report(path: Path, error: Result, inputs: tuple[Path, ...]) -> None:
    """Puts the error in the place of an earlier report of ours, in its format. Any other file is left as it is."""
    if kind := destination.kind_of_our_report(path):
        write_reports(error, replace(Outputs(inputs=inputs), **{kind: path}), step_summary=False)


def write_reports(
    result: Result, outputs: Outputs, glimpses: Glimpses | None = None, *, step_summary: bool = True
) -> list[str]:
    """Tries every one, and gives the message of each that could not be written."""
    unwritten: list[str] = []
    inputs = [*outputs.inputs, *(Path(run.path) for run in result.runs)]
    written: list[Path] = []
    since: dict[CheckKey, str] = {}

    def write(path: Path, text: str, *, append: bool = False) -> None:
        destination.refuse_to_overwrite_inputs(path, inputs)
        destination.refuse_to_overwrite_data(path)
        if path.is_file() and not destination.stream_of(path) and any(map(path.samefile, written)):
            raise HarnessError(f"{path}: cannot write two reports to one file")
        destination.write(path, text, append=append)
        written.extend([path] if path.is_file() else [])

    if outputs.json:
        with _noting_failure(outputs.json, unwritten):
            write(outputs.json, as_json(result))
    if outputs.junit:
        with _noting_failure(outputs.junit, unwritten):
            from harness.report.junit import as_junit

            write(outputs.junit, as_junit(result))
    if outputs.prometheus:
        with _noting_failure(outputs.prometheus, unwritten):
            from harness.report.prometheus import as_prometheus

            write(outputs.prometheus, as_prometheus(result))
    if outputs.history:
        with _noting_failure(outputs.history, unwritten):
            since = _add_to_history(outputs.history, result, inputs)
    if step_summary and (summary := os.environ.get("GITHUB_STEP_SUMMARY")):
        with _noting_failure(f"GITHUB_STEP_SUMMARY={summary}", unwritten):
            from harness.report.markdown import as_markdown

            write(Path(summary), as_markdown(result, since), append=True)
    if outputs.html:  # last, since it shows what the history says
        with _noting_failure(outputs.html, unwritten):
            from harness.report.page.render import as_html

            write(outputs.html, as_html(result, since, outputs.command, glimpses))
    return unwritten


def _add_to_history(path: Path, result: Result, inputs: list[Path]) -> dict[CheckKey, str]:
    from harness.report.history import opened
    from harness.report.trends import failing_since

    if not (path.is_file() and path.stat().st_size):  # one with content must show by it that it is a history
        destination.refuse_to_overwrite_inputs(path, inputs)
    refuse_unsafe_journals(path)
    with opened(path, writing=True) as history:
        history.add(result)
    with opened(path) as history:
        return failing_since(history, result)


@contextmanager
def _noting_failure(place: Path | str, unwritten: list[str]) -> Iterator[None]:
    """Whatever stops one report must cost neither the others nor the verdict."""
    try:
        yield
    except HarnessError as error:
        unwritten.append(str(error))
    except Exception as error:
        unwritten.append(f"{place}: cannot write: {getattr(error, 'strerror', None) or repr(error)}")
