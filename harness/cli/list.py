"""`rocprof-harness list`"""

import json
from typing import Any

import click

from harness import ruleset
from harness.checks.check import RuleSet
from harness.cli.common import Command
from harness.profiler.preset import Preset
from harness.report.table import aligned
from harness.text import counted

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
    rows = []
    for entry in entries:
        facts = [counted(entry["checks"], "check"), _needs(entry)]
        if entry["modes"] != Preset().modes:
            facts.append(f"modes {', '.join(entry['modes'])}")
        if entry["labels"]:
            facts.append(f"labels {', '.join(entry['labels'])}")
        rows += [(entry["name"], entry["description"]), ("", "; ".join(facts))]
    click.echo("\n".join(aligned(rows)))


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
