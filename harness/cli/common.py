"""What every command does alike."""

import sqlite3
import sys
from typing import Any

import click

from harness.errors import HarnessError
from harness.report.text import plain

INTERRUPTED = 130


class Command(click.Command):
    """Ends in one clear message and the contract's exit code, never in a traceback."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.context_settings |= {"help_option_names": ["-h", "--help"], "max_content_width": 110}

    def invoke(self, context: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if hasattr(stream, "reconfigure"):
                stream.reconfigure(errors="backslashreplace")  # an ASCII terminal must not cost the verdict
        try:
            return super().invoke(context)
        except BrokenPipeError:
            raise
        except (HarnessError, OSError, MemoryError, sqlite3.Error) as error:
            complain(describe(error))
            context.exit(getattr(error, "exit_code", HarnessError.exit_code))
        except KeyboardInterrupt as interrupt:
            complain("interrupted" + "".join(f"; the run's folder is kept: {folder}" for folder in interrupt.args))
            context.exit(INTERRUPTED)


def describe(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) or "out of memory"


def complain(message: str) -> None:
    click.echo("error: " + "\n".join(map(plain, message.split("\n"))), err=True)
