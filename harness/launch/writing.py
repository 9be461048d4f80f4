"""Detects whether a profiler is still writing its files after SIGINT, so that it is not killed too early."""

import time
from contextlib import suppress
from pathlib import Path

import psutil

from harness.launch.process import GRACE
from harness.run.log import FILE_NAME as LOG
from harness.run.log import read_log

STALL = 20
"""The seconds without CPU time or file writes after which a finalizing profiler is considered hung."""


class Writing:
    """A callable that returns True while the profiler in a run folder is still writing its files."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._finalizing = False
        self._state: tuple[float, float] = (0, 0)
        self._changed = 0.0

    def __call__(self, processes: set[psutil.Process]) -> bool:
        last_write = self._last_write()
        if not self._finalizing:
            self._finalizing = any("Finalizing rocprof-sys" in line for line in read_log(self._folder / LOG))
        if not self._finalizing:
            return time.time() - last_write < GRACE / 2
        if (state := (last_write, sum(map(_cpu_seconds, processes)) // 1)) != self._state:
            self._state, self._changed = state, time.monotonic()
        return time.monotonic() - self._changed < STALL

    def _last_write(self) -> float:
        with suppress(OSError):  # a file may be renamed meanwhile
            return max((file.stat().st_mtime for file in self._folder.rglob("*") if file.name != LOG), default=0)
        return time.time()


def _cpu_seconds(process: psutil.Process) -> float:
    with suppress(psutil.Error):
        return sum(process.cpu_times()[:2])
    return 0
