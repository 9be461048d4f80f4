"""`rocprof-harness`: finds a command by its name, and loads that one alone."""

import click

from harness.cli.common import HELP_SETTINGS
from harness.cli.loading import load
from harness.errors import INTERRUPTED
from harness.files import shipped

COMMANDS = ("validate", "build", "list", "doctor", "inspect", "query", "mutate", "compare", "history", "init")


class LazyGroup(click.Group):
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
