"""What the two commands do alike: read one file, check it, and print in upstream's manner."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn

from harness import pipeline
from harness.artifacts.discovery import Artifact, Progress
from harness.artifacts.recording import Recording
from harness.artifacts.run import Run, open_run
from harness.checks.judging import Judging
from harness.checks.scope import Told
from harness.errors import INTERRUPTED, HarnessError, UsageError
from harness.report.summary import simulation_notice
from harness.report.text import plain
from harness.result import Result, Status
from harness.ruleset import RuleSet


@dataclass(frozen=True)
class _AlreadyRead(Artifact):
    recording: Recording

    def read(self, progress: Progress | None = None, *, columns: bool = True) -> Recording:
        return self.recording


def run_of(recording: Recording) -> Run:
    """The file with what lies beside it. The flag that named it has said what it is, whatever it looks like."""
    path = recording.path
    try:
        run = open_run(path)
    except UsageError:
        run = Run(path, path.parent, (), whole=False)
    return replace(run, processes=((_AlreadyRead(path, recording.format, recording),),))


def check(rules: RuleSet, run: Run, told: Told) -> Result:
    return pipeline.check([rules], [run], Judging(told))


def is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (Path.is_file raises on an over-long name)


def show(result: Result, marks: Mapping[Status, str]) -> None:
    """A line for each finding, failures last."""
    for status in (Status.PASS, Status.SKIP, Status.WARN, Status.FAIL):
        for message, hint in dict.fromkeys((c.message, c.hint) for c in result.checks if c.status == status):
            what, expected, seen = message.rpartition(". Expected: ")
            say([f"{marks[status]}{what}", f"   Expected: {seen}"] if expected else [marks[status] + message])
            say([f"   hint: {hint}"] if hint else [])
    say([simulation_notice(result.runs)] if result.simulated else [])


def say(lines: Iterable[str]) -> None:
    for line in lines:
        print(plain(line))


def exit_with(command: Callable[[], int]) -> NoReturn:
    try:
        sys.exit(command())
    except (HarnessError, OSError, MemoryError) as error:
        say([f"Error: {str(error) or 'out of memory'}"])
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
