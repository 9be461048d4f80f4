"""The flags of `validate`."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from harness.profiler.tool import DEFAULT_TOOL, collectors, modes

F = TypeVar("F", bound=Callable[..., Any])

_PATH = click.Path(path_type=Path, readable=False)


def _gpus(_: click.Context, __: click.Parameter, text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    gpus: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*(\d{1,4})(?:-(\d{1,4}))?\s*", part)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise click.BadParameter(f"{text!r} is no list of GPU numbers, such as 0,1 or 0-3")
        gpus += range(int(match[1]), int(match[2] or match[1]) + 1)
    return tuple(dict.fromkeys(gpus))


def _variables(_: click.Context, __: click.Parameter, settings: tuple[str, ...]) -> dict[str, str]:
    for setting in settings:
        if not re.match(r"[A-Za-z_]\w*=", setting):
            raise click.BadParameter(f"{setting!r} is not NAME=VALUE")
    return dict(setting.split("=", 1) for setting in settings)


def _seconds(_: click.Context, __: click.Parameter, seconds: float | None) -> float | None:
    if seconds is not None and not 0 < seconds < 1e9:
        raise click.BadParameter(f"{seconds:g} is no time limit; give seconds, above 0")
    return seconds


def _one_site(_: click.Context, __: click.Parameter, paths: tuple[Path, ...]) -> Path | None:
    if len(set(paths)) > 1:
        raise click.BadParameter(f"expected one site profile, found {', '.join(map(str, paths))}; merge them into one")
    return paths[0] if paths else None


def _flag(name: str, help: str) -> Callable[[F], F]:
    return click.option(name, is_flag=True, help=help)


def _path(name: str, metavar: str, help: str) -> Callable[[F], F]:
    return click.option(name, type=_PATH, metavar=metavar, help=help)


_OPTIONS: tuple[Callable[[Any], Any], ...] = (
    click.option(
        "--rules",
        metavar="SET",
        multiple=True,
        help="A built-in rule set, a pattern such as 'counters/*', all, a file or a folder. May be repeated.  "
        "[default: the rule set that launched the run, or else integrity]",
    ),
    click.option(
        "--check",
        metavar="PATTERN",
        multiple=True,
        help="Report only the checks with a matching id, such as 'xgmi-*'. May be repeated.",
    ),
    click.option(
        "--gpus",
        metavar="LIST",
        callback=_gpus,
        help="The GPUs to use, or that took part in existing output, in the profiler's numbering: 0,1 or 0-3.",
    ),
    click.option("-v", "--verbose", is_flag=True, help="List every check, and every warning in full."),
    _flag("--no-skip", "A skip is a failure."),
    _flag("--strict", "A warning is a failure, unless it is of a known defect or a known failure."),
    _flag("--allow-known-defects", "A failure that a known defect of the profiler explains is a warning."),
    click.option(
        "--site",
        type=_PATH,
        metavar="FILE",
        multiple=True,
        callback=_one_site,
        help="What this kind of machine must have, and its known failures.",
    ),
    click.option(
        "--gpu-category-to-skip",
        type=click.Choice(["instinct", "radeon", "apu"], case_sensitive=False),
        multiple=True,
        help="Skip the upstream queries that are tagged with this. May be repeated.",
    ),
    _path("--json", "FILE|-", "Write the result as JSON. With -, standard output holds the JSON alone."),
    _path("--junit", "FILE", "Write JUnit XML."),
    _path("--html", "FILE", "Write one self-contained page, with plots."),
    _path("--prometheus", "FILE", "Write verdicts and measurements for node_exporter's textfile collector."),
    _path("--history", "DB", "Add the result to a SQLite file, for 'rocprof-harness history'."),
    click.option(
        "--mode",
        type=click.Choice(list(modes())),
        multiple=True,
        help="Launch in this mode, in place of the rule set's. May be repeated.",
    ),
    click.option("--repeat", type=click.IntRange(1, 10_000), metavar="N", help="Launch N times, to show a flaky test."),
    click.option(
        "--jobs",
        type=click.IntRange(1, 1024),
        metavar="N",
        help="Run up to N launches side by side. Those that need a GPU or judge timing still run alone.",
    ),
    _path("--out", "DIR", "The run folder if new or empty, else where one is made.  [default: in ./harness-runs]"),
    click.option("--name", metavar="NAME", help="Name new run folders after this.  [default: the rule set]"),
    _path("--launcher", "PATH", "The rocprof-sys-run to use, or the program of another --collector."),
    _path("--bin-dir", "DIR", "Workloads made by 'rocprof-harness build', for a node with no compiler."),
    click.option(
        "--timeout",
        type=float,
        callback=_seconds,
        metavar="SECONDS",
        help="Stop the workload after this long.  [default: the rule set's]",
    ),
    click.option("--env", metavar="NAME=VALUE", multiple=True, callback=_variables, help="Set on top of the preset."),
    _flag("--force", "Launch whatever the probe says."),
    click.option(
        "--collector",
        type=click.Choice(collectors()),
        default=DEFAULT_TOOL,
        help="The profiler to test. rocprof and perf serve only the counters/* rule sets.  [default: rocprof-sys]",
    ),
    click.option("--mpi", metavar="COMMAND", help="Launch inside this command, such as 'srun -n 8'."),
    _flag("--slurm", "Run one exclusive job on each node of --nodes or --partition."),
    click.option("--nodes", metavar="LIST", help="Slurm nodes, such as 'gpu[01-08]'."),
    click.option("--partition", metavar="NAME", help="A Slurm partition."),
    click.option("--sbatch", metavar="OPTION", multiple=True, help="Pass to sbatch, as in --sbatch=--account=ci."),
    click.option(
        "--queue-timeout",
        type=float,
        callback=_seconds,
        default=3600,
        show_default=True,
        metavar="SECONDS",
        help="A job that waits longer for its node is cancelled, and fails.",
    ),
    _flag("--simulate", "Run on virtual GPUs: under a stand-in profiler, or the real one that --launcher names."),
    _path("--emulator", "PATH", "Run on this rocjitsu, AMD's GPU emulator, under the real HIP runtime and profiler."),
    click.option("--simulate-gpus", type=click.IntRange(0), metavar="N", help="How many.  [default: 4]"),
    click.option("--simulate-machine", metavar="NAME", help="The machine to imitate; 'help' lists them."),
    click.option(
        "--inject", metavar="FAULT[@NODE]", help="Give the stand-in or the virtual GPUs a fault; 'help' lists them."
    ),
    click.argument("paths", metavar="[PATH]... [-- COMMAND...]", nargs=-1),
)


def validate_options(command: F) -> F:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
