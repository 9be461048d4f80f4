"""Code that the drop-in validators share: they read one file, check it, and print in upstream's format."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NoReturn, TypeVar

from msgspec.structs import replace

from harness.errors import HarnessError, UsageError
from harness.profiler.format import formats
from harness.profiler.recording import Recording
from harness.profiler.reports import Report
from harness.report.summary import simulation_notice
from harness.result import Finding, Result, Status
from harness.run.discovery import AlreadyRead
from harness.run.run import Run, open_run
from harness.text import plain

R = TypeVar("R", bound=Report)


def run_of(recording: Recording) -> Run:
    """Wraps a file that has already been read in a `Run`, so that the harness's checks can examine it.

    Files in the same folder, such as the log and `run.json`, become part of the run.
    """
    path = recording.path
    try:
        run = open_run(path)
    except UsageError:
        run = Run(path, path.parent, (), is_folder=False)
    return replace(run, processes=((AlreadyRead(path, recording.format, recording=recording),),))


def read_report(path: Path, format: str, kind: type[R]) -> R:
    """Reads a report file in the given format. Raises UsageError if the file is damaged or empty."""
    recording = formats()[format].read(path, None, columns=True)
    for trouble in recording.health.troubles:
        raise UsageError(f"{path}: {trouble.message}")
    assert isinstance(recording.report, kind)
    return recording.report


def is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (Path.is_file raises on an over-long name)


def show(result: Result, marks: Mapping[Status, str]) -> None:
    """Prints a line for each finding, with failures last."""
    for status in (Status.PASS, Status.SKIP, Status.WARN, Status.FAIL):
        printed = dict.fromkeys(tuple(_lines(one, marks[status])) for one in result.checks if one.status == status)
        print_lines(line for lines in printed for line in lines)
    if result.simulated:
        print_lines([simulation_notice(result.runs)])


def _lines(finding: Finding, mark: str) -> Iterator[str]:
    if finding.expected is None:
        yield mark + finding.message
    else:
        yield mark + finding.text
        yield f"   Expected: {finding.expected}, Got: {finding.seen}"
    if finding.hint:
        yield f"   hint: {finding.hint}"


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(plain(line))


def exit_with(command: Callable[[], int]) -> NoReturn:
    """Runs the command and exits with its return value. After an error, it prints the message and exits 1."""
    try:
        sys.exit(command())
    except (HarnessError, OSError, MemoryError) as error:
        print_lines([f"Error: {str(error) or 'out of memory'}"])
        sys.exit(1)
