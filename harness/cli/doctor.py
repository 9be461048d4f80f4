"""`rocprof-harness doctor`"""

import json
import os
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from harness import ruleset
from harness.cli.common import Command
from harness.errors import UsageError
from harness.files import write_whole
from harness.grouping import grouped
from harness.launch.diagnosis import Document, ctest_spec, diagnose, diagnose_saved, first_profile
from harness.launch.site_check import check_site
from harness.launch.tools import LAUNCHER
from harness.options import Options
from harness.profiler.tool import collectors
from harness.report.destination import refuse_to_overwrite_data
from harness.report.outputs import as_json
from harness.report.table import aligned
from harness.ruleset.site import load_site
from harness.text import counted, plain, ranges

_PATH = click.Path(path_type=Path)


@click.command("doctor", cls=Command)
@click.option("--rules", multiple=True, metavar="SET", help="Judge this rule set. Default: all that are built in.")
@click.option("--kfd", type=_PATH, metavar="DIR", help="Read a copy of /sys/class/kfd/kfd/topology instead.")
@click.option(
    "--site",
    "sites",
    type=_PATH,
    metavar="FILE",
    multiple=True,
    help="Only compare this machine with a site profile. It does not go with --kfd.",
)
@click.option("--launcher", type=_PATH, metavar="PATH", help="The rocprof-sys-run, or other --collector, to look at.")
@click.option("--collector", type=click.Choice(collectors()), help="Judge by this profiler.  [default: rocprof-sys]")
@click.option("--json", "json_to", is_flag=False, flag_value="-", metavar="[FILE]", help="Give the findings as JSON.")
@click.option("--write-site", type=_PATH, metavar="FILE", help="Write a first site profile, for `validate --site`.")
@click.option("--write-ctest-spec", type=_PATH, metavar="FILE", help="Write the GPUs as a ctest resource spec.")
@click.option("--simulate", is_flag=True, help="Look at a simulated machine.")
@click.option("--emulator", type=_PATH, metavar="PATH", help="Look at the machine that this rocjitsu would emulate.")
@click.option("--simulate-gpus", type=int, metavar="N", help="How many cards it has.")
@click.option("--simulate-machine", metavar="NAME", help="What kind it is.")
def command(
    rules: tuple[str, ...],
    kfd: Path | None,
    sites: tuple[Path, ...],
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

    Exit with --site: 0 the machine has what the profile expects, 1 it falls short, 2 wrong call, 3 the harness could
    not work.
    """
    options = Options.of(flags)
    if sites:
        if len(sites) > 1 or rules or kfd or write_site or write_ctest_spec:
            raise UsageError("--site takes one profile, and does not go with --rules, --kfd or a --write flag")
        sys.exit(_check_site(sites[0], options, json_to))
    if kfd and options != Options():
        others = "--simulate, --emulator, --collector or --launcher"
        raise UsageError(f"--kfd describes another machine, so it does not go with {others}")
    if write_site and os.path.lexists(write_site):
        raise UsageError(f"{write_site} exists and may list known failures; choose another name, or remove it")
    rule_sets = ruleset.load(rules or ruleset.built_in())
    found = diagnose_saved(rule_sets, kfd) if kfd else diagnose(rule_sets, options)
    if json_to == "-":
        click.echo(json.dumps(found, indent=1))
    else:
        click.echo("\n".join(map(plain, _lines(found))))
        _write(Path(json_to) if json_to else None, found)
    _write(write_ctest_spec, ctest_spec(found))
    _write(write_site, first_profile(found))
    if write_site and not first_profile(found)["gpus"]:
        click.echo("warning: with no GPU here, that profile demands none; write it on a healthy node", err=True)


def _check_site(path: Path, options: Options, json_to: str | None) -> int:
    """The first line is the worst finding, so that a script can pass it on as the reason for a drain."""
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
        write_whole(path, json.dumps(document, indent=2) + "\n")
        click.echo(plain(f"wrote {path}"), err=True)


def _lines(found: Document) -> Iterator[str]:
    yield from _gpu_lines(found)
    if "tools" in found:
        yield from ("", "Access", *aligned(_access_rows(found), indent="  "))
        yield from ("", "Tools", *aligned([(name, _tool(tool)) for name, tool in found["tools"].items()], indent="  "))
        gates = [(gate, f"closed: {cause}" if cause else "open") for gate, cause in found["gates"].items()]
        yield from ("", "Gates", *aligned(gates, indent="  "))
    yield from ("", "Rule sets" if "tools" in found else "Rule sets, by the GPUs alone")
    for outlook, entries in grouped(found["rule_sets"], _outlook).items():
        names = ", ".join(entry["name"] for entry in entries)
        yield from (f"  {line}" for line in textwrap.wrap(names, 108, break_on_hyphens=False))
        yield f"      {outlook}"
    if "tools" in found and found["tools"][LAUNCHER]["path"] and not found["cards"]:
        yield from ("", "This machine has the profiler and no GPU. `validate --rules 'cpu/*'` tests its CPU half.")


def _gpu_lines(found: Document) -> Iterator[str]:
    gpus, cards = found["gpus"], found["cards"]
    title = "Simulated GPUs" if found.get("simulated") else "GPUs"
    title += f" in {found['saved_topology']}" if "saved_topology" in found else ""
    count = counted(cards, "card") if cards else "none"
    count += f" in {len(gpus)} partitions" if len(gpus) > cards else ""
    count += f", and {found['denied']} more that are kept from this job" if found["denied"] else ""
    yield f"{title}: {count}"
    rows = [("card", "GPU", "arch", "PCI", "partitions", "APU", "XGMI to cards", "metrics", "HIP device")]
    for card in range(cards):
        parts = sorted((gpu for gpu in gpus if gpu["card"] == card), key=lambda gpu: gpu["pci"])
        first = parts[0]
        rows.append(
            (
                str(card),
                ranges([gpu["index"] for gpu in parts if gpu["index"] is not None]) or "-",
                first["arch"],
                first["pci"],
                str(len(parts)),
                "yes" if first["apu"] else "no",
                ranges([peer for gpu in parts for peer in gpu["xgmi_peers"]]) or "none",
                first["metrics_revision"] or "-",
                ranges([gpu["hip_index"] for gpu in parts if gpu["visible"]])
                or ("hidden by a mask" if first["accessible"] else "does not open"),
            )
        )
    if cards:
        yield from aligned(rows, indent="  ")


def _access_rows(found: Document) -> list[tuple[str, str]]:
    runtime, masks = found["runtime"], " ".join(f"{name}={mask}" for name, mask in found["masks"].items())
    visible, accessible = (sum(gpu[state] for gpu in found["gpus"]) for state in ("visible", "accessible"))
    agreement = "" if runtime["disagreements"] else ", as sysfs says"
    return [
        ("/dev/kfd", "opens" if found["kfd"]["opens"] else f"does not open: {found['kfd']['cause']}"),
        ("masks", f"{masks} leaves {visible} of {accessible} GPUs" if masks else "none"),
        ("HIP runtime", runtime["trouble"] or f"sees {len(runtime['gpus'])} GPUs{agreement}"),
        *(("disagreement", text) for text in runtime["disagreements"]),
    ]


def _tool(tool: Document) -> str:
    return "  ".join(filter(None, (tool["version"], tool.get("trouble") or tool["path"]))) or "not found"


def _outlook(entry: Document) -> str:
    if not entry["launches"]:
        return "can check existing output, or run a command of yours"
    if not entry["can_run"]:
        return f"cannot run: {entry['why_not']}"
    return "can run" + "".join(f"; its {name} checks skip: {cause}" for name, cause in entry["skips"].items())
