"""Rewrites the manual's generated tables from the code.

A page marks the place of a table with the lines `<!-- generated: NAME -->` and `<!-- end -->`. `tables` has the names.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import click
from msgspec.structs import fields

from harness.checks.check import Check, kinds
from harness.checks.invariants import OF_SOURCE, OF_TABLE, OF_WORK
from harness.checks.kinds.sql import Query
from harness.checks.kinds.table import TableCheck
from harness.cli.main import main
from harness.files import shipped_json
from harness.model.domains import DOMAINS
from harness.model.schema import TABLES
from harness.profiler.known_defects import DEFECTS, Defect
from harness.profiler.metrics import METRICS
from harness.profiler.plan_step import PlanStep
from harness.profiler.preset import Preset, Setting

Schema = dict[str, Any]

DOCS = Path(__file__).parent
BLOCK = re.compile(r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)
RULE_SCHEMA: Schema = shipped_json("schema.json")


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (" | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in row) for row in (headings, *rows))
    first, *rest = (f"| {line} |\n" for line in lines)
    return "".join([first, "|---" * len(headings) + "|\n", *rest])


class MarkdownHelp(click.HelpFormatter):
    """Formats a command's `--help` as Markdown, with one table for each group of options."""

    def write_usage(self, prog: str, args: str = "", prefix: str | None = None) -> None:
        self.write(f"```text\n{prog} {args}\n```\n")

    def write_heading(self, heading: str) -> None:
        self.heading = heading

    def write_text(self, text: str) -> None:
        paragraphs = (
            f"```text\n{one[2:]}\n```\n" if one.startswith("\b\n") else _prose(one) + "\n"
            for one in text.strip().split("\n\n")
        )
        self.write("\n".join(paragraphs))

    def write_dl(self, rows: Iterable[tuple[str, str]], col_max: int = 0, col_spacing: int = 0) -> None:
        self.write(table((self.heading, "Meaning"), ((f"`{name}`", _prose(text)) for name, text in rows)))


def _prose(text: str) -> str:
    """Escapes what Markdown would take for emphasis or HTML, outside code spans."""
    return re.sub(r"(`[^`]*`)|([*<])", lambda found: found[1] or "\\" + found[2], " ".join(text.split()))


def commands() -> str:
    top = click.Context(main, info_name="rocprof-harness", **main.context_settings)
    contexts = [top]
    for name in main.list_commands(top):
        command = main.get_command(top, name)
        assert command
        contexts.append(click.Context(command, top, name))
    sections = []
    for context in contexts:
        formatter = MarkdownHelp(width=1000)
        context.command.format_help(context, formatter)
        sections.append(f"## {context.info_name}\n\n{formatter.getvalue()}")
    return "\n".join(sections)


def rule_keys(properties: Schema, struct: Any = None) -> str:
    """Returns a table of the keys in a part of the rule schema, with the defaults of the struct that stores them."""
    defaults = {field.name: field.default for field in fields(struct)} if struct else {}
    rows = [(f"`{key}`", _default(defaults.get(key)), meaning) for key, meaning in _meanings(properties)]
    if any(default for _, default, _ in rows):
        return table(("Key", "Default", "Meaning"), rows)
    return table(("Key", "Meaning"), ((key, meaning) for key, _, meaning in rows))


def _meanings(properties: Schema, prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, own in properties.items():
        if own is True:  # free text, such as `_comment`
            continue
        if "description" not in own and "$ref" in own:
            own = RULE_SCHEMA["$defs"][own["$ref"].rpartition("/")[2]]
        if "description" not in own:
            raise ValueError(f"The rule key {prefix}{key} has no description. Give its field a docstring.")
        meaning, item = own["description"], own.get("items", own)
        values = [f"`{value}`" for value in item.get("enum", ())]
        if key not in ("requires", "do") and not all(value in meaning for value in values):  # those have sections
            meaning += f" The values are {', '.join(values)}."
        yield prefix + key, _prose(meaning)
        parts = {name: one for name, one in item.get("properties", {}).items() if one is True or "description" in one}
        yield from _meanings(parts, f"{prefix}{key}.")


def _default(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    is_shown = isinstance(value, int | float | str | tuple) and value not in ("", ())
    return f"`{json.dumps(value)}`" if is_shown else ""


def rule_tables() -> Iterator[tuple[str, str]]:
    parts = RULE_SCHEMA["$defs"]
    checks = {key: one["properties"] for key, one in parts["check"]["dependentSchemas"].items()}
    shared = {key: one for key, one in checks["span"].items() if key in Check.__struct_fields__}
    yield "top-level keys", rule_keys(RULE_SCHEMA["properties"])
    yield "check keys", rule_keys(shared, Check)
    for kind, properties in checks.items():
        own = {key: one for key, one in properties.items() if key not in shared}
        yield f"{kind} keys", rule_keys({kind: own[kind]} | own, kinds()[kind])
    support = {
        key: ", ".join(f"`{kind}`" for kind, properties in checks.items() if key in properties)
        for key in shared
        if not all(key in properties for properties in checks.values())
    }
    yield "key support", table(("Key", "Kinds of check that accept it"), ((f"`{k}`", v) for k, v in support.items()))
    structs = {"table": TableCheck, "query": Query, "run": Preset, "setting": Setting, "step": PlanStep}
    for name, struct in structs.items():
        yield f"{name} keys", rule_keys(parts[name]["properties"], struct)


def metrics() -> str:
    rows = (
        (f"`{one.name}`", f"`{one.labels[0]}`", one.unit, "{:,.0f} to {:,.0f}".format(*one.possible))
        if not one.accumulates
        else (f"`{one.name}`", f"`{one.labels[0]}`", one.unit, "Any running total")
        for one in METRICS
    )
    return table(("Metric", "Perfetto track", "Unit", "Possible readings"), rows)


def invariants() -> str:
    checks = {
        check.get("health") or check.get("cause"): check["id"]
        for check in shipped_json("integrity/rules.json")["checks"]
    }
    checks |= {"placement": checks["kernels"], "agree": "*-agree"}
    rows = [
        (
            f"`{checks[row.aspect]}`",
            f"`{name}`",
            f"It expects {expectation.removeprefix('Expected ')}.",
            f"`{row.reason}`",
        )
        for row in (*OF_SOURCE.rows, *OF_TABLE.rows, *OF_WORK.rows)
        for name, expectation in {row.name: row.expectation, **row.also}.items()
    ]
    order = [f"`{check}`" for check in checks.values()]
    return table(("Check", "Invariant", "Condition", "Reason"), sorted(rows, key=lambda row: order.index(row[0])))


def compared_fields() -> str:
    rows = (
        (", ".join(f"`{one.name}`" for one in DOMAINS if one.table == name), ", ".join(one.title for one in columns))
        for name, columns in TABLES.items()
    )
    return table(("Domains", "Further fields that are compared"), rows)


def _versions(defect: Defect) -> str:
    if defect.since == defect.last:
        return f"{defect.tool} {defect.last}"
    return f"{defect.tool} {defect.since} to {defect.last}" if defect.since else f"{defect.tool} up to {defect.last}"


def _capitalised(text: str) -> str:
    """Returns the text with a capital first letter, unless it begins with the name of a tool or a function."""
    return text if text.startswith(("rocprof", "roctx")) else text[0].upper() + text[1:]


def defects() -> str:
    rows = ((f"`{one.id}`", _versions(one), _capitalised(one.summary), one.evidence) for one in DEFECTS.values())
    return table(("Id", "Versions", "What goes wrong", "Evidence"), rows)


def defect_commands() -> str:
    rows = (
        (f"`{one.id}`", f"`{example.command}`", example.expected, example.found)
        for one in DEFECTS.values()
        if (example := one.reproduction)
    )
    return table(("Defect", "Command", "Expected", "Found"), rows)


@cache
def tables() -> dict[str, str]:
    return {
        "commands": commands(),
        "metrics": metrics(),
        "invariants": invariants(),
        "compared fields": compared_fields(),
        "defects": defects(),
        "defect commands": defect_commands(),
        **dict(rule_tables()),
    }


def regenerated(text: str) -> str:
    return BLOCK.sub(lambda block: block[1] + tables()[block[2]] + block[3], text)


if __name__ == "__main__":
    for path in DOCS.rglob("*.md"):
        path.write_text(regenerated(path.read_text(encoding="utf-8")), encoding="utf-8")
