"""The installed commands. They import the rest themselves, so that Ctrl-C during start-up ends quietly too."""

import gc
import sys
from importlib import import_module

from harness.errors import INTERRUPTED


def validate() -> None:
    _run("validate", "command")


def rocprof_harness() -> None:
    _run("main", "main")


def _run(module: str, command: str) -> None:
    try:
        gc.disable()  # imports make no garbage, and sweeping what they do make takes a tenth of the start-up
        main = getattr(import_module(f"harness.cli.{module}"), command)
        gc.freeze()
        gc.enable()
        main()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
