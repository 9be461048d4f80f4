"""The installed commands. They import the rest themselves, so that Ctrl-C during start-up ends quietly too."""

import sys
from importlib import import_module

INTERRUPTED = 130


def validate() -> None:
    _run("validate", "command")


def rocprof_harness() -> None:
    _run("main", "main")


def _run(module: str, command: str) -> None:
    try:
        getattr(import_module(f"harness.cli.{module}"), command)()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
