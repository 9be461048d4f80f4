"""Finds the user's program, detects whether it is a script or a static binary, and tracks its child processes."""

import os
import struct
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

import psutil

from harness.errors import UsageError
from harness.launch.tools import require_program
from harness.profiler.preset import DEFAULT_MODE
from harness.profiler.wrappers import is_interpreter, is_profilers_helper
from harness.run.record import Child

MAX_CHILDREN = 1000

_PT_INTERP = 3


def search_path(env: Mapping[str, str], bin_dir: Path | None, launcher: Path | None) -> str:
    """Returns the PATH for a rule file's command. It includes `--bin-dir` and the profiler's own programs."""
    first = [str(folder.absolute()) for folder in (bin_dir, launcher and launcher.parent) if folder]
    return os.pathsep.join(
        [*(folder for folder in first if folder not in os.get_exec_path(env)), *os.get_exec_path(env)]
    )


def located(command: Sequence[str], mode: str, env: Mapping[str, str]) -> list[str]:
    """Checks that the command's program exists, and returns the command. A Python script need not be executable."""
    program, *arguments = command
    if mode == "python" and not is_interpreter(program):
        places = (Path(folder, program) for folder in (".", *os.get_exec_path(env)))
        if not (script := next(filter(os.path.isfile, places), None)):
            raise UsageError(f"the script {program}: no such file")
        return [str(script.absolute()), *arguments]
    found = require_program(program, "the command", env)
    return [program if mode == DEFAULT_MODE else str(found), *arguments]


def kind_of(program: Path) -> Literal["binary", "script", "static"]:
    with suppress(OSError, struct.error), program.open("rb") as file:  # a program need not be readable
        header = file.read(64)
        if header.startswith(b"#!"):
            return "script"
        offset, size, count = struct.unpack_from("<32xQ14xHH", header)
        file.seek(offset)
        if all(struct.unpack_from("<I", file.read(size))[0] != _PT_INTERP for _ in range(count)):
            return "static"
    return "binary"


class ProcessTracker:
    """Tracks the launcher's descendants, because the profiler does not report the processes that it fails to record."""

    def __init__(self) -> None:
        self._seen: dict[int, Child] = {}
        self._last_poll = time.monotonic()
        self._helpers: set[int] = set()

    @property
    def children(self) -> list[Child]:
        """Returns the observed descendants, except for the profiler's own helper processes."""
        return [child for child in self._seen.values() if child.pid not in self._helpers]

    def poll(self, launcher: psutil.Process) -> None:
        interval, self._last_poll = min(time.monotonic() - self._last_poll, 1), time.monotonic()
        with suppress(psutil.Error):
            for process in launcher.children(recursive=True):
                if process.pid in self._seen or len(self._seen) < MAX_CHILDREN:
                    self._note(process, interval)

    def _note(self, process: psutil.Process, interval: float) -> None:
        """Records that a process is alive, and adds one polling interval to the estimate of how long it has run."""
        with suppress(psutil.Error):
            if is_profilers_helper(" ".join(process.cmdline())):
                self._helpers.add(process.pid)
            seconds = interval + (self._seen[process.pid].seconds if process.pid in self._seen else 0)
            self._seen[process.pid] = Child(process.pid, process.ppid(), process.name(), round(seconds, 3))
