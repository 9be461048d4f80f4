"""How the stand-in profiler speaks, and how it ends."""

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
    """Exits with this status, or for a negative one dies of that signal."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    sys.exit(status)
