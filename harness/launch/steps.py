"""Runs a profiling tool's commands one after another, with one shared time limit and one log."""

import re
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil
from msgspec import Struct, field
from msgspec.structs import replace

from harness.errors import UsageError
from harness.launch import process
from harness.launch.program import ProcessTracker
from harness.launch.writing import Writing
from harness.profiler.tool import PID, Step, Target
from harness.run.log import FILE_NAME as LOG
from harness.run.record import Ending

ATTACH_DELAY_SECONDS = 2
"""The seconds that a program is given to load its libraries before the profiler attaches to it."""

_CONTROL_CODES = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x1f\x7f-\x9f]")


class Steps(Struct):
    folder: Path
    env: Mapping[str, str]
    cwd: Path | None
    timeout: float
    say: Callable[[str], None]
    tracker: ProcessTracker | None
    started: float = field(default_factory=time.monotonic)

    def run(self, commands: Sequence[Step], target: Target | None) -> Ending:
        """Runs the commands in order until one fails, and returns how the launch ended.

        If there is a `target` program, it is started first, and the commands attach to it.
        """
        try:
            ending = self._attach_to(target, commands) if target else self._run_in_order(commands)
        except OSError as error:
            if error.filename not in (command[0] for command in (*commands, *([target.command] if target else []))):
                raise
            raise UsageError(f"{error.filename}: cannot be run: {error.strerror}; check its #! line") from error
        return replace(ending, code=max(1, round(self.timeout))) if ending.how == "timeout" else ending

    @property
    def _time_left(self) -> float:
        return self.started + self.timeout - time.monotonic()

    def _run_in_order(self, commands: Sequence[Step]) -> Ending:
        for command in commands:
            self.say("running")
            ending = process.run(
                command,
                self.folder / LOG,
                timeout=self._time_left,
                env=self.env,
                cwd=self.cwd,
                watch=self._watch,
                writing=Writing(self.folder),
            )
            if not ending.succeeded:
                break
        return ending

    def _attach_to(self, target: Target, commands: Sequence[Step]) -> Ending:
        with process.in_background(target.command, self.folder / LOG, {**self.env, **target.env}, self.cwd) as child:
            if _ends_within(child, min(ATTACH_DELAY_SECONDS, self._time_left)):
                return _ended_early(child, "before the profiler could attach to it")
            ending = self._run_in_order(
                [[str(child.pid) if word == PID else word for word in step] for step in commands]
            )
            if not ending.succeeded:
                return ending
            if target.outlives:
                return (
                    _ended_early(child, "by the time that the profiler detached")
                    if _ends_within(child, 0.5)
                    else ending
                )
            _ends_within(child, self._time_left)
            return process.ending_of(child.returncode, self.timeout)

    def _watch(self, launcher: psutil.Process, seconds: float) -> None:
        if self.tracker:
            self.tracker.poll(launcher)
        last = _CONTROL_CODES.sub("", process.last_lines(self.folder / LOG, 1))
        self.say(f"running, {seconds:.0f} s  {last[:60]}".rstrip())


def _ends_within(child: subprocess.Popen[bytes], seconds: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        child.wait(max(seconds, 0))
    return child.returncode is not None


def _ended_early(child: subprocess.Popen[bytes], when: str) -> Ending:
    how = process.ending_of(child.returncode, 0)
    return Ending("unfinished", message=f"the program {how} {when}; it was expected to keep running")
