"""`rocprof-harness list`"""

from __future__ import annotations

import json
from typing import Any

import click

from harness import ruleset
from harness.cli.common import Command
from harness.report.text import plain

FORMAT = 1


@click.command("list", cls=Command)
@click.argument("sets", nargs=-1)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(sets: tuple[str, ...], as_json: bool) -> None:
    """Show rule sets with their labels and needs.

    With no SETS it shows all that are built in.

    \b
    Example:
      rocprof-harness list 'counters/*'
    """
    entries = [_entry(rule_set) for rule_set in ruleset.load(sets or ruleset.built_in())]
    if as_json:
        click.echo(json.dumps({"format": FORMAT, "rule_sets": entries}, indent=1))
        return
    width = max(len(entry["name"]) for entry in entries)
    for entry in entries:
        facts = [f"{entry['checks']} check{'s' * (entry['checks'] != 1)}", _needs(entry)]
        facts += [f"labels {', '.join(entry['labels'])}"] if entry["labels"] else []
        for name, line in ((entry["name"], entry["description"]), ("", "; ".join(facts))):
            click.echo(plain(f"{name:{width}}  {line}".rstrip()))


def _entry(rule_set: ruleset.RuleSet) -> dict[str, Any]:
    preset = rule_set.preset
    return {
        "name": rule_set.name,
        "description": rule_set.description,
        "source": rule_set.source,
        "checks": len(rule_set.checks),
        "workload": preset.workload,
        "test_name": preset.test_name or rule_set.name,
        "labels": preset.labels,
        "min_gpus": preset.gpus_needed,
        "all_gpus": preset.all_gpus,
        "capabilities": sorted({check.requires for check in rule_set.checks if check.requires}),
        "timeout": preset.timeout,
    }


def _needs(entry: dict[str, Any]) -> str:
    if not entry["workload"]:
        return "needs output to check, or a command to run"
    gpus = f"{entry['min_gpus']} GPU{'s' * (entry['min_gpus'] != 1)}{' or more' * entry['all_gpus']}"
    return f"needs {', '.join([gpus, *entry['capabilities']])}"
