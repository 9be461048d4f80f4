"""Implements `rocprof-harness list`."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import click

from harness import ruleset
from harness.checks.check import RuleSet
from harness.cli.common import Command, wrapped
from harness.grouping import grouped
from harness.profiler.preset import Preset
from harness.report.table import aligned
from harness.text import counted

FORMAT = 1


@click.command("list", cls=Command)
@click.argument("sets", nargs=-1)
@click.option("-v", "--verbose", is_flag=True, help="Show every built-in rule set in detail.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(sets: tuple[str, ...], verbose: bool, as_json: bool) -> None:
    """List the built-in rule sets.

    If you name rule sets in SETS, it shows each one's description, number of checks, prerequisites, modes and labels.

    \b
    Example:
      rocprof-harness list 'counters/*'
    """
    entries = [_entry(rule_set) for rule_set in ruleset.load(sets or ruleset.built_in())]
    if as_json:
        click.echo(json.dumps({"format": FORMAT, "rule_sets": entries}, indent=1))
    else:
        click.echo("\n".join(_details(entries) if sets or verbose else _overview(entries)))


def _overview(entries: Sequence[dict[str, Any]]) -> Iterator[str]:
    """Yields an overview that fits on one screen.

    Variants are left out. The rule sets in a folder, such as `cpu/`, are listed by name with no description.
    """
    variant_prefixes = tuple(f"{entry['name']}-" for entry in entries)
    originals = [entry for entry in entries if not entry["name"].startswith(variant_prefixes)]
    folders = grouped(originals, lambda entry: entry["name"].rpartition("/")[0])
    rows = {entry["name"]: entry["description"] for entry in folders.pop("")}
    for folder, members in folders.items():
        rows[f"{folder}/*"] = ", ".join(entry["name"].rpartition("/")[2] for entry in members)
    width = max(map(len, rows)) + 2
    for name, text in rows.items():
        yield from wrapped(text, name.ljust(width), " " * width)
    yield ""
    yield f"For details and {len(entries) - len(originals)} more variants, name a rule set or a pattern, or add -v."


def _details(entries: Sequence[dict[str, Any]]) -> Iterator[str]:
    rows = []
    for entry in entries:
        facts = [counted(entry["checks"], "check"), _needs(entry)]
        if entry["modes"] != Preset().modes:
            facts.append(f"modes {', '.join(entry['modes'])}")
        if entry["labels"]:
            facts.append(f"labels {', '.join(entry['labels'])}")
        rows += [(entry["name"], entry["description"]), ("", "; ".join(facts))]
    return aligned(rows)


def _entry(rule_set: RuleSet) -> dict[str, Any]:
    preset = rule_set.preset
    return {
        "name": rule_set.name,
        "description": rule_set.description,
        "source": rule_set.source,
        "checks": len(rule_set.checks),
        "workload": preset.workload,
        "launches": preset.has_program,
        "modes": preset.modes,
        "requires": preset.requires,
        "test_name": preset.test_name or rule_set.name,
        "labels": preset.labels,
        "min_gpus": preset.gpus_needed,
        "all_gpus": preset.all_gpus,
        "capabilities": sorted({check.requires for check in rule_set.checks if check.requires}),
        "timeout": preset.timeout,
        "timeouts": preset.timeouts,
    }


def _needs(entry: dict[str, Any]) -> str:
    if not entry["launches"]:
        return "needs output to check, or a command to run"
    gpus = (
        counted(entry["min_gpus"], "GPU") + (" or more" if entry["all_gpus"] else "") if entry["min_gpus"] else "no GPU"
    )
    return f"needs {', '.join([gpus, *entry['requires'], *entry['capabilities']])}"
