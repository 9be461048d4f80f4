"""Provides what all commands share: sections in `--help`, error messages and exit codes.

After a usage error, it also overwrites the reports of earlier runs, so that CI cannot publish an old pass.
"""

import textwrap
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from harness.errors import INTERRUPTED, HarnessError, UsageError
from harness.redaction import redacted
from harness.scratch import removing_scratch_on_signals
from harness.text import plain

HELP_SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 110}
REPORT_FLAGS = ("--json", "--junit", "--html", "--prometheus")
SCREEN_LINES, SCREEN_COLUMNS = 24, 80


class InvalidatesReports(click.Command):
    """A command that overwrites its old reports with an error if its command line is wrong.

    Otherwise a CI job could publish a passing report from an earlier run.
    """

    def make_context(
        self, info_name: str | None, args: list[str], parent: click.Context | None = None, **extra: Any
    ) -> click.Context:
        self._arguments = tuple(args)
        try:
            return super().make_context(info_name, args, parent, **extra)
        except click.UsageError as error:
            self.invalidate_reports(error.format_message(), error.exit_code)
            raise

    def meant_command(self) -> click.Command | None:
        """Returns the command whose flags are used to find the report files on a mistyped command line.

        By default that is this command. The top-level command overrides this method to guess the subcommand.
        """
        return self

    def possible_inputs(self, arguments: Sequence[str]) -> list[Path]:
        """Returns the report files that this command reads as input, such as the JSON results given to `compare`.

        They are not overwritten after a usage error.
        """
        return []

    def invalidate_reports(self, message: str, exit_code: int, written: Collection[Path] = ()) -> None:
        command = self.meant_command()
        if flags := _report_flags(command) if command else REPORT_FLAGS:
            from harness.cli.stale_reports import invalidate_named_reports
            from harness.result import Result

            others = {flag for option in command.params for flag in option.opts} - set(flags) if command else None
            error = Result(errors=(redacted(message),), error_code=exit_code)
            if isinstance(command, InvalidatesReports):
                written = [*written, *command.possible_inputs(self._arguments)]
            invalidate_named_reports(self._arguments, flags, others, error, written)


def _report_flags(command: click.Command) -> Sequence[str]:
    options = (option for option in command.params if isinstance(option, click.Option) and not option.is_flag)
    return [flag for option in options for flag in option.opts if flag in REPORT_FLAGS]


class Command(InvalidatesReports):
    """A command that reports any error with one message and the documented exit code, and never with a traceback.

    `groups` maps each heading of `--help` to the flags that are listed under it.
    """

    def __init__(self, *arguments: Any, groups: Mapping[str, Sequence[str]] | None = None, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.context_settings.update(HELP_SETTINGS)
        self._groups = groups or {}

    def option_groups(self, context: click.Context) -> dict[str, list[click.Option]]:
        """Returns the options under each heading of `--help`, in order. Options that are in no group come last."""
        options = [option for option in self.get_params(context) if isinstance(option, click.Option)]
        by_flag = {flag: option for option in options for flag in option.opts}
        groups = {heading: [by_flag[flag] for flag in flags] for heading, flags in self._groups.items()}
        ungrouped = [option for option in options if not any(option in group for group in groups.values())]
        return groups | {"Other options" if groups else "Options": ungrouped}

    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, options in self.option_groups(context).items():
            with formatter.section(heading):
                formatter.write_dl([row for option in options if (row := option.get_help_record(context))])

    def invoke(self, context: click.Context) -> Any:
        try:
            with removing_scratch_on_signals():  # an unpacked bundle lasts for the whole command
                return super().invoke(context)
        except (click.ClickException, click.Abort, click.exceptions.Exit):
            raise
        except SystemExit as ending:
            if ending.code == UsageError.exit_code:  # a typo can turn a report's flag into another flag's value
                written = [context.params.get(flag.lstrip("-")) for flag in REPORT_FLAGS]
                self.invalidate_reports("the command line was wrong", UsageError.exit_code, list(filter(None, written)))
            raise
        except (Exception, KeyboardInterrupt) as error:  # Python would exit with 1, which means a failed check
            print_error(describe(error))
            self.invalidate_reports(describe(error), exit_code_of(error))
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
        return redacted(str(error)) or "out of memory"
    import traceback

    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"internal error at {place.filename}:{place.lineno}: {error!r}"


def wrapped(text: str, indent: str = "", later_indent: str = "  ") -> list[str]:
    """Wraps text to the width of the screen, without breaking a name, a flag or a path."""
    return textwrap.wrap(
        plain(text),
        SCREEN_COLUMNS,
        initial_indent=indent,
        subsequent_indent=later_indent,
        break_on_hyphens=False,
        break_long_words=False,
    )


def print_error(message: str) -> None:
    click.echo("error: " + "\n".join(map(plain, message.split("\n"))), err=True)
