"""Shows progress on a terminal. The display is erased when the command ends."""

from __future__ import annotations

import sys
import threading
import time
from typing import TYPE_CHECKING

from harness.text import plain

if TYPE_CHECKING:
    from rich.progress import Progress

QUIET_SECONDS = 0.4


class ProgressDisplay:
    def __init__(self) -> None:
        self._since = time.monotonic()
        self._display: Progress | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> ProgressDisplay:
        return self

    def __exit__(self, *_: object) -> None:
        if self._display:
            self._display.stop()

    def say(self, text: str) -> None:
        self._update(text, None)

    def read(self, share: float) -> None:
        if time.monotonic() - self._since > QUIET_SECONDS:
            self._update("reading", share)

    def _update(self, text: str, share: float | None) -> None:
        if not sys.stderr.isatty():
            return
        with self._lock:
            self._display = display = self._display or _started(bar=share is not None)
            display.update(display.task_ids[0], description=plain(text), completed=share)


def _started(*, bar: bool) -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TextColumn

    text = TextColumn("{task.description}", markup=False)
    columns = (text, BarColumn(), TaskProgressColumn()) if bar else (SpinnerColumn(), text)
    display = Progress(*columns, console=Console(stderr=True), transient=True)
    display.add_task("", total=1)
    display.start()
    return display
