"""Implements `rocprof-harness doctor`."""

import json
import os
import sys
from pathlib import Path
from typing import Any

import click

from harness import ruleset
from harness.cli.common import Command
from harness.cli.doctor_text import details, overview
from harness.cli.options import SIMULATION_FLAGS
from harness.errors import UsageError
from harness.files import write_atomically
from harness.launch.diagnosis import Document, ctest_spec, diagnose, diagnose_saved, draft_site_profile
from harness.launch.site_check import check_site
from harness.options import Options
from harness.profiler.tool import collectors
from harness.report.destination import refuse_to_overwrite_data
from harness.report.outputs import as_json
from harness.ruleset.site import load_site
from harness.text import plain

_PATH = click.Path(path_type=Path)
_GROUPS = {
    "What to examine": ("--rules", "--collector", "--launcher", "--kfd", "--site"),
    "Output": ("--verbose", "--json", "--write-site", "--write-ctest-spec"),
    "Simulated GPUs": SIMULATION_FLAGS,
}


@click.command("doctor", cls=Command, groups=_GROUPS)
@click.option(
    "--rules", multiple=True, metavar="SET", help="Show whether this rule set can run.  [default: all built-in ones]"
)
@click.option("--kfd", type=_PATH, metavar="DIR", help="Examine a saved copy of /sys/class/kfd/kfd/topology.")
@click.option(
    "--site",
    "sites",
    type=_PATH,
    metavar="FILE",
    multiple=True,
    help="Compare this machine with a site profile, and show nothing else. This cannot be combined with --kfd.",
)
@click.option(
    "--launcher",
    type=_PATH,
    metavar="PATH",
    help="The path of rocprof-sys-run, or of the profiler that --collector selects.",
)
@click.option("--collector", type=click.Choice(collectors()), help="The profiler to test.  [default: rocprof-sys]")
@click.option("-v", "--verbose", is_flag=True, help="Show every GPU, tool path, prerequisite and rule set.")
@click.option(
    "--json", "json_to", is_flag=False, flag_value="-", metavar="[FILE]", help="Print JSON, or write it to FILE."
)
@click.option(
    "--write-site",
    type=_PATH,
    metavar="FILE",
    help="Write a site profile that describes this machine, for `validate --site`.",
)
@click.option("--write-ctest-spec", type=_PATH, metavar="FILE", help="Write the GPUs as a ctest resource spec.")
@click.option("--simulate", is_flag=True, help="Examine a simulated machine.")
@click.option(
    "--emulator", type=_PATH, metavar="PATH", help="Examine the machine that the rocjitsu emulator at PATH provides."
)
@click.option("--simulate-gpus", type=int, metavar="N", help="The number of simulated cards.")
@click.option("--simulate-machine", metavar="NAME", help="The kind of machine to simulate.")
def command(
    rules: tuple[str, ...],
    kfd: Path | None,
    sites: tuple[Path, ...],
    verbose: bool,
    json_to: str | None,
    write_site: Path | None,
    write_ctest_spec: Path | None,
    **flags: Any,
) -> None:
    """Show this machine's GPUs and tools, and which rule sets can run.

    \b
    Examples:
      rocprof-harness doctor --write-site mi300x.json   on a healthy node
      rocprof-harness doctor --site mi300x.json         on any node, such as in a Slurm epilog

    Exit with --site: 0 the machine has what the profile expects, 1 it does not, 2 usage error, 3 error in the harness.
    """
    options = Options.of(flags)
    if sites:
        if len(sites) > 1 or rules or kfd or write_site or write_ctest_spec:
            raise UsageError("--site takes one profile, and cannot be combined with --rules, --kfd or a --write flag")
        sys.exit(_check_site(sites[0], options, json_to))
    if kfd and options != Options():
        others = "--simulate, --emulator, --collector or --launcher"
        raise UsageError(f"--kfd describes another machine, so it cannot be combined with {others}")
    if write_site and os.path.lexists(write_site):
        raise UsageError(
            f"{write_site} already exists, and may list known failures that would be lost; "
            "choose another name, or remove it"
        )
    rule_sets = ruleset.load(rules or ruleset.built_in())
    found = diagnose_saved(rule_sets, kfd) if kfd else diagnose(rule_sets, options)
    if json_to == "-":
        click.echo(json.dumps(found, indent=1))
    else:
        click.echo("\n".join(map(plain, details(found) if verbose else overview(found))))
        _write(Path(json_to) if json_to else None, found)
    _write(write_ctest_spec, ctest_spec(found))
    _write(write_site, draft_site_profile(found))
    if write_site and not draft_site_profile(found)["gpus"]:
        click.echo(
            "warning: this machine has no usable GPU, so the site profile requires none; write it on a healthy node",
            err=True,
        )


def _check_site(path: Path, options: Options, json_to: str | None) -> int:
    """Compares the machine with a site profile. The worst finding is printed first, for use as a Slurm drain reason."""
    result = check_site(load_site(path), options)
    if json_to == "-":
        click.echo(as_json(result), nl=False)
        return result.exit_code
    for check in sorted(result.checks, key=lambda check: check.benign):
        click.echo(plain(f"{check.status.upper()} {check.id}: {check.text}" + " (simulated)" * result.simulated))
    _write(Path(json_to) if json_to else None, result.to_json())
    return result.exit_code


def _write(path: Path | None, document: Document) -> None:
    if path:
        refuse_to_overwrite_data(path)
        write_atomically(path, json.dumps(document, indent=2) + "\n")
        click.echo(plain(f"wrote {path}"), err=True)
