"""Implements `rocprof-harness fuzz`."""

import json
import random
import sys
import time
from pathlib import Path
from typing import Any

import click

from harness.cli import validate
from harness.cli.common import Command
from harness.cli.options import SIMULATION_FLAGS
from harness.errors import UsageError
from harness.fuzz.campaign import Request, run_campaign
from harness.fuzz.plans import FEATURES
from harness.options import Options
from harness.profiler.preset import DEFAULT_MODE
from harness.text import plain, suggestion

_LAUNCH_FLAGS = (
    *("launcher", "collector", "bin_dir", "gpus", "timeout", "env", "force"),
    *("simulate", "emulator", "simulate_gpus", "simulate_machine", "inject"),
)
_GROUPS = {
    "What to generate": ("--seed", "--count", "--time", "--features", "--include-known-defects"),
    "Output": ("--out", "--json"),
    "Launching": (
        *("--collector", "--launcher", "--mode", "--gpus", "--env"),
        *("--timeout", "--jobs", "--bin-dir", "--force"),
    ),
    "Simulated GPUs": (*SIMULATION_FLAGS, "--inject"),
}
_DEFAULT_COUNT = 100
_SECONDS_BETWEEN_LINES = 10


class _Progress:
    """Shows progress. On a terminal it updates one line in place, and in a log it prints a line now and then.

    It starts no thread, because the fuzzer forks worker processes, and forking is unsafe with a second thread.
    """

    def __init__(self) -> None:
        self._start = self._last_line = time.monotonic()

    def say(self, text: str) -> None:
        now = time.monotonic()
        line = f"{now - self._start:.0f} s: {plain(text)}"
        if sys.stderr.isatty():
            click.echo(f"\r\x1b[K{line[:79]}", err=True, nl=False)
        elif now - self._last_line >= _SECONDS_BETWEEN_LINES or text.startswith("shrinking"):
            self._last_line = now
            click.echo(line, err=True)

    def end(self) -> None:
        click.echo("\r\x1b[K" * sys.stderr.isatty(), err=True, nl=False)


@click.command("fuzz", cls=Command, groups=_GROUPS)
@click.option(
    "--seed",
    type=click.IntRange(0),
    metavar="N",
    help="The random seed. The same seed gives the same programs.  [default: random]",
)
@click.option("--count", type=click.IntRange(1), metavar="N", help=f"Test N programs.  [default: {_DEFAULT_COUNT}]")
@click.option(
    "--time",
    "seconds",
    type=click.FloatRange(0, 1e9, min_open=True),
    metavar="SECONDS",
    help="Test programs for this long, instead of using --count. Shrinking takes up to 10 more minutes per failure.",
)
@click.option(
    "--features",
    metavar="LIST",
    help=f"Generate programs with only these features, separated by commas. Choose from: {', '.join(FEATURES)}.",
)
@click.option(
    "--include-known-defects",
    is_flag=True,
    help="Also generate programs that trigger known defects, and write reproducers for them.",
)
@click.option(
    "--out",
    type=click.Path(path_type=Path, readable=False),
    default="harness-cases",
    show_default=True,
    metavar="DIR",
    help="Write each reproducer to its own folder inside DIR.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.option(
    "--jobs",
    type=click.IntRange(1),
    metavar="N",
    help="Launch N programs at once.  [default: one for each core, and 1 on real GPUs]",
)
@click.option(
    "--mode",
    type=click.Choice([DEFAULT_MODE, "sample", "rewrite", "instrument"]),
    multiple=True,
    help="Launch in this mode. May be repeated.  [default: run and sample]",
)
def command(
    seed: int | None,
    count: int | None,
    seconds: float | None,
    features: str | None,
    include_known_defects: bool,
    out: Path,
    as_json: bool,
    jobs: int | None,
    **flags: Any,
) -> None:
    """Generate programs and settings, check the profiler on each, and shrink each failure to a reproducer.

    \b
    Examples:
      rocprof-harness fuzz --simulate --count 10                       test the mock profiler
      rocprof-harness fuzz --simulate --count 10 --inject kernel-lost  the same, with an injected fault
      rocprof-harness fuzz --time 300 --features regions,threads       test the installed rocprof-sys

    Exit: 0 no new failure, 1 a failure that no known defect explains, 2 usage error, 3 error in the harness,
    77 nothing could be launched, 130 interrupted.
    """
    if count and seconds:
        raise UsageError("give either --count or --time, not both")
    for name in ("inject", "simulate_machine"):
        if flags[name] == "help":
            raise UsageError(f"to list the possible values, run `validate --rules all --{name.replace('_', '-')} help`")
    request = Request(
        random.randrange(1_000_000) if seed is None else seed,
        _features(features),
        out,
        count or (None if seconds else _DEFAULT_COUNT),
        seconds,
        jobs,
        include_known_defects,
    )
    progress = _Progress()
    try:
        summary = run_campaign(request, Options.of(flags), progress.say)
    finally:
        progress.end()
    click.echo(json.dumps(summary.to_json(), indent=1) if as_json else "\n".join(map(plain, summary.lines())))
    sys.exit(summary.exit_code)


command.params += [option for option in validate.command.params if option.name in _LAUNCH_FLAGS]


def _features(text: str | None) -> list[str]:
    names = list(FEATURES) if text is None else [name.strip() for name in text.split(",")]
    for name in names:
        if name not in FEATURES:
            raise UsageError(f'--features: no feature is called "{name}"; {suggestion(name, FEATURES)}')
    return names
