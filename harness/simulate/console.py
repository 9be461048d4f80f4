"""Prints the mock profiler's log lines, and ends its process."""

import os
import resource
import signal
import sys
from datetime import datetime
from typing import NoReturn


def say(level: str, text: str) -> None:
    clock = datetime.now().strftime("%H:%M:%S.%f")[:-3]
    print(f"[{clock}][P:{os.getpid()} T:{os.getpid()}][simulated][{level}] {text}", flush=True)


def end_with(status: int) -> NoReturn:
    """Exits with this status. If the status is negative, the process kills itself with that signal instead."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    sys.exit(status)
