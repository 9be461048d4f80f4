"""Implements `rocprof-harness build`."""

import os
import shutil
from pathlib import Path

import click

from harness import ruleset
from harness.cli.common import Command
from harness.errors import UsageError
from harness.interrupts import interruptible
from harness.launch.build import EMULATED, HOST, Target, build, projects
from harness.launch.folders import check_out
from harness.launch.machine import probe
from harness.text import plain, suggestion

_GROUPS = {
    "What to build": ("--rules", "--out"),
    "What to build for": ("--gpu-targets", "--simulate", "--emulated"),
}


@click.command("build", cls=Command, groups=_GROUPS)
@click.argument("workloads", nargs=-1)
@click.option("--rules", multiple=True, metavar="SET", help="Build this rule set's workload. May be repeated.")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Copy the programs to DIR, for use with `validate --bin-dir`.",
)
@click.option(
    "--gpu-targets",
    metavar="LIST",
    help="The GPU architectures, such as gfx90a,gfx942.  [default: GPU_TARGETS, or those of this machine]",
)
@click.option("--simulate", is_flag=True, help="Build for the CPU, as `validate --simulate` needs.")
@click.option("--emulated", is_flag=True, help="Build for gfx942 with small sizes, as `validate --emulator` needs.")
def command(
    workloads: tuple[str, ...],
    rules: tuple[str, ...],
    out: Path | None,
    gpu_targets: str | None,
    simulate: bool,
    emulated: bool,
) -> None:
    """Build workloads ahead of a launch, or for nodes that have no compiler.

    With no WORKLOADS and no --rules, it builds all workloads. It prints the path of each program.

    \b
    Example:
      rocprof-harness build --gpu-targets gfx942 --out programs
      validate --rules gpu-connect --bin-dir programs
    """
    check_out(out)
    names = _chosen(workloads, rules)
    target = HOST if simulate else EMULATED if emulated else Target.amd(probe(Path("/"), os.environ), gpu_targets)
    if not simulate and not target.archs:
        raise UsageError("this machine has no AMD GPU to build for; name an architecture, as in --gpu-targets gfx942")
    with interruptible():
        programs = build(names, target, lambda text: click.echo(text, err=True))
    for program in programs:
        click.echo(plain(str(_copy(program, out / program.name) if out else program)))


def _chosen(workloads: tuple[str, ...], rules: tuple[str, ...]) -> list[str]:
    known = projects()
    for name in workloads:
        if name not in known:
            raise UsageError(f'no compiled workload is called "{name}"; {suggestion(name, known)}')
    wanted = {*workloads, *(rule_set.preset.workload for rule_set in ruleset.load(rules))}
    if chosen := [name for name in known if name in wanted or not wanted]:
        return chosen
    raise UsageError(f"{', '.join(rules)}: there is nothing to build, because these rule sets use no compiled workload")


def _copy(program: Path, folder: Path) -> Path:
    """Copies a program into a folder. The old copy is replaced by a rename, because a node may still be running it."""
    folder.mkdir(parents=True, exist_ok=True)
    draft = Path(shutil.copy(program, folder / f".{program.name}.{os.getpid()}"))
    return draft.replace(folder / program.name)
