"""The `rocprof-harness` command, which imports only the subcommand that was asked for."""

from typing import Any

import click

from harness.cli.common import HELP_SETTINGS, InvalidatesReports
from harness.cli.loading import load
from harness.errors import INTERRUPTED
from harness.files import shipped

COMMANDS = (
    *("validate", "build", "list", "doctor", "inspect", "query"),
    *("mutate", "fuzz", "compare", "history", "init", "bundle"),
)


class LazyGroup(InvalidatesReports, click.Group):
    def meant_command(self) -> click.Command | None:
        """Returns the subcommand whose name is closest to the one that the user typed.

        A usage error overwrites the reports named on the command line. Guessing that `compre` means `compare` protects
        the reports that `compare` reads as input.
        """
        from difflib import get_close_matches

        word = next((word for word in self._arguments if not word.startswith("-")), "")
        return next((load(f"cli.{name}", "command") for name in get_close_matches(word, COMMANDS, 1)), None)

    def resolve_command(self, context: click.Context, arguments: list[str]) -> Any:
        try:
            return super().resolve_command(context, arguments)
        except click.UsageError as error:
            self.invalidate_reports(error.format_message(), error.exit_code)
            raise

    def list_commands(self, context: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        try:
            return load(f"cli.{name}", "command") if name in COMMANDS else None
        except KeyboardInterrupt:  # click would make it exit 1
            context.exit(INTERRUPTED)


def _print_cmake_dir(context: click.Context, _: click.Parameter, asked: bool) -> None:
    if asked:
        click.echo(shipped("cmake"))
        context.exit()


@click.group(cls=LazyGroup, context_settings=HELP_SETTINGS)
@click.version_option(package_name="rocprof-harness")
@click.option(
    "--cmake-dir",
    is_flag=True,
    expose_value=False,
    callback=_print_cmake_dir,
    help="Print the folder that find_package(RocprofHarness) needs.",
)
def main() -> None:
    """Does the ROCm profiler tell the truth on this machine?

    \b
    Example:
      rocprof-harness validate --rules gpu-connect --simulate
    """
