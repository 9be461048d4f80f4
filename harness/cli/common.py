"""What every command does alike."""

from typing import Any

import click

from harness.errors import INTERRUPTED, HarnessError
from harness.text import plain

HELP_SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 110}


class Command(click.Command):
    """Ends in one clear message and the contract's exit code, never in a traceback."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.context_settings.update(HELP_SETTINGS)

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except (click.ClickException, click.Abort, click.exceptions.Exit):
            raise
        except (Exception, KeyboardInterrupt) as error:  # Python's own exit status, 1, would read as a failed check
            complain(describe(error))
            context.exit(exit_code_of(error))


def exit_code_of(error: BaseException) -> int:
    if isinstance(error, KeyboardInterrupt):
        return INTERRUPTED
    return error.exit_code if isinstance(error, HarnessError) else HarnessError.exit_code


def describe(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "interrupted" + "".join(f"; the run's folder is kept: {folder}" for folder in error.args)
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, HarnessError | OSError | MemoryError):
        return str(error) or "out of memory"
    import traceback

    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"internal error at {place.filename}:{place.lineno}: {error!r}"


def complain(message: str) -> None:
    click.echo("error: " + "\n".join(map(plain, message.split("\n"))), err=True)
