"""Defines the flags of `validate`."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from harness.profiler.tool import DEFAULT_TOOL, collectors, modes

F = TypeVar("F", bound=Callable[..., Any])

_PATH = click.Path(path_type=Path, readable=False)

SIMULATION_FLAGS = ("--simulate", "--emulator", "--simulate-gpus", "--simulate-machine")
GROUPS = {
    "What to check": ("--rules", "--check", "--gpus", "--site", "--gpu-category-to-skip"),
    "What counts as a failure": ("--no-skip", "--strict", "--allow-known-defects"),
    "Reports": ("--verbose", "--json", "--junit", "--html", "--prometheus", "--history"),
    "Launching": (
        *("--collector", "--launcher", "--mode", "--env", "--timeout", "--repeat", "--jobs"),
        *("--out", "--name", "--bin-dir", "--force"),
    ),
    "MPI and Slurm": ("--mpi", "--slurm", "--nodes", "--partition", "--sbatch", "--queue-timeout"),
    "Simulated GPUs": (*SIMULATION_FLAGS, "--inject"),
}


def _gpus(_: click.Context, __: click.Parameter, text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    gpus: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*(\d{1,4})(?:-(\d{1,4}))?\s*", part)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise click.BadParameter(f"expected a list of GPU numbers such as 0,1 or 0-3, found {text!r}")
        gpus += range(int(match[1]), int(match[2] or match[1]) + 1)
    return tuple(dict.fromkeys(gpus))


def _variables(_: click.Context, __: click.Parameter, settings: tuple[str, ...]) -> dict[str, str]:
    for setting in settings:
        if not re.match(r"[A-Za-z_]\w*=", setting):
            raise click.BadParameter(f"expected NAME=VALUE, found {setting!r}")
    return dict(setting.split("=", 1) for setting in settings)


def _seconds(_: click.Context, __: click.Parameter, seconds: float | None) -> float | None:
    if seconds is not None and not 0 < seconds < 1e9:
        raise click.BadParameter(f"expected a time limit above 0 and below 1e9 seconds, found {seconds:g}")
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
        help="The rule set: a built-in name, a pattern such as 'counters/*', 'all', a file or a folder. "
        "May be repeated.  "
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
        help="The GPUs to launch on, as the profiler numbers them, such as 0,1 or 0-3. "
        "For existing output, give the GPUs that the run used.",
    ),
    click.option("-v", "--verbose", is_flag=True, help="List every check, and every warning in full."),
    _flag("--no-skip", "Treat a skipped check as a failure."),
    _flag("--strict", "Treat a warning as a failure, unless it reports a known defect or a site's known failure."),
    _flag("--allow-known-defects", "Report a failure as a warning if a known defect of the profiler explains it."),
    click.option(
        "--site",
        type=_PATH,
        metavar="FILE",
        multiple=True,
        callback=_one_site,
        help="A site profile, which says what this kind of machine must have and lists its known failures.",
    ),
    click.option(
        "--gpu-category-to-skip",
        type=click.Choice(["instinct", "radeon", "apu"], case_sensitive=False),
        multiple=True,
        help="In rule files from rocprofiler-systems, skip the SQL queries that are tagged with this GPU category. "
        "May be repeated.",
    ),
    _path("--json", "FILE|-", "Write the result as JSON. With -, print only the JSON to standard output."),
    _path("--junit", "FILE", "Write JUnit XML."),
    _path("--html", "FILE", "Write a self-contained HTML report with plots."),
    _path("--prometheus", "FILE", "Write verdicts and measurements for node_exporter's textfile collector."),
    _path("--history", "DB", "Add the result to a SQLite file, for 'rocprof-harness history'."),
    click.option(
        "--mode",
        type=click.Choice(list(modes())),
        multiple=True,
        help="Launch in this mode instead of the rule set's modes. May be repeated.",
    ),
    click.option(
        "--repeat", type=click.IntRange(1, 10_000), metavar="N", help="Launch N times, to detect flaky checks."
    ),
    click.option(
        "--jobs",
        type=click.IntRange(1, 1024),
        metavar="N",
        help="Run up to N launches in parallel. A launch that needs a GPU or checks timing still runs alone.",
    ),
    _path(
        "--out",
        "DIR",
        "Use DIR as the run folder if it is new or empty, or else make one inside it.  [default: ./harness-runs]",
    ),
    click.option(
        "--name", metavar="NAME", help="Start the names of new run folders with NAME.  [default: the rule set's name]"
    ),
    _path("--launcher", "PATH", "The path of rocprof-sys-run, or of the profiler that --collector selects."),
    _path("--bin-dir", "DIR", "Use the workloads that 'rocprof-harness build' put in DIR, and compile nothing."),
    click.option(
        "--timeout",
        type=float,
        callback=_seconds,
        metavar="SECONDS",
        help="Stop the workload after this long.  [default: the rule set's]",
    ),
    click.option(
        "--env",
        metavar="NAME=VALUE",
        multiple=True,
        callback=_variables,
        help="Set an environment variable, overriding the rule set's value. May be repeated.",
    ),
    _flag("--force", "Launch even if this machine seems to lack something that the rule set needs."),
    click.option(
        "--collector",
        type=click.Choice(collectors()),
        default=DEFAULT_TOOL,
        help="The profiler to test. rocprof and perf work only with the counters/* rule sets.  [default: rocprof-sys]",
    ),
    click.option("--mpi", metavar="COMMAND", help="Start the ranks with this MPI command, such as 'srun -n 8'."),
    _flag("--slurm", "Run one exclusive job on each node of --nodes or --partition."),
    click.option("--nodes", metavar="LIST", help="The Slurm nodes to run on, such as 'gpu[01-08]'."),
    click.option("--partition", metavar="NAME", help="The Slurm partition to run on."),
    click.option(
        "--sbatch", metavar="OPTION", multiple=True, help="Pass an option to sbatch, as in --sbatch=--account=ci."
    ),
    click.option(
        "--queue-timeout",
        type=float,
        callback=_seconds,
        default=3600,
        show_default=True,
        metavar="SECONDS",
        help="Cancel and fail a job that waits longer than this for its node.",
    ),
    _flag("--simulate", "Run on virtual GPUs with the mock profiler. Add --launcher to use a real profiler."),
    _path(
        "--emulator",
        "PATH",
        "Run on rocjitsu, AMD's GPU emulator, with the real HIP runtime and profiler. PATH is the rocjitsu to use.",
    ),
    click.option(
        "--simulate-gpus", type=click.IntRange(0), metavar="N", help="The number of simulated GPUs.  [default: 4]"
    ),
    click.option("--simulate-machine", metavar="NAME", help="The kind of machine to simulate; 'help' lists them."),
    click.option(
        "--inject",
        metavar="FAULT[@NODE]",
        help="Inject a fault into the mock profiler or the virtual GPUs; 'help' lists the faults.",
    ),
    click.argument("paths", metavar="[PATH]... [-- COMMAND...]", nargs=-1),
)


def validate_options(command: F) -> F:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
