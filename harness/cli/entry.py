"""Entry points of the installed commands.

They import their modules inside a `try` block, so that Ctrl-C during start-up prints no traceback.
"""

import gc
import io
import os
import sys
from typing import Any

from harness.cli.loading import load
from harness.errors import INTERRUPTED


def validate() -> None:
    _run("cli.validate", "command")


def rocprof_harness() -> None:
    _run("cli.main", "main")


def validate_rocpd() -> None:
    _run("compat.rocpd", "main")


def validate_perfetto_proto() -> None:
    _run("compat.perfetto", "main")


def validate_timemory_json() -> None:
    _run("compat.timemory", "main")


def validate_causal_json() -> None:
    _run("compat.causal", "main")


def validate_unified_memory() -> None:
    _run("compat.unified_memory", "main")


class _Output(io.FileIO):
    """An output file that ignores a closed pipe, as after `| head`, so that the exit code does not change."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def _stream(original: Any, descriptor: int) -> io.TextIOWrapper:
    if original is None:  # The stream was closed, as by `>&-`. The next file opened must not get its descriptor.
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    buffer = io.BufferedWriter(_Output(descriptor, "w", closefd=False))
    # Characters that an ASCII terminal cannot show are escaped, so that printing the verdict never fails.
    return io.TextIOWrapper(buffer, original and original.encoding, "backslashreplace", line_buffering=True)


def _run(module: str, command: str) -> None:
    try:
        sys.stdout, sys.stderr = _stream(sys.stdout, 1), _stream(sys.stderr, 2)
        load(module, command)()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    finally:
        gc.freeze()  # this skips a slow and needless garbage collection at exit
