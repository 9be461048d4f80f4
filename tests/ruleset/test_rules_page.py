"""The examples of rules.md pass, those of the other pages load, and the manual explains every key and value."""

import json
import re

import pytest
from support import ROOT, TRACES, validate_json

import harness
from harness import ruleset
from harness.launch.prerequisites import PREREQUISITES
from harness.profiler.tool import modes

PAGES = {page.stem: page.read_text(encoding="utf-8") for page in sorted((ROOT / "docs").rglob("*.md"))}
JSON_BLOCK = re.compile(r"```json\n(.*?)```", re.DOTALL)
EXAMPLES = JSON_BLOCK.findall(re.sub(r"(?s)\n## Checks of other kinds of run\n.*?\n## ", "", PAGES["rules"]))
ALL_EXAMPLES = [text for page in PAGES.values() for text in JSON_BLOCK.findall(page) if '"checks"' in text]
# An example that includes a file beside it cannot be loaded by itself.
FURTHER_EXAMPLES = [text for text in ALL_EXAMPLES if text not in EXAMPLES and '"../common.json"' not in text]
SCHEMA = json.loads((ROOT / "rules/schema.json").read_bytes())


def found(keyword, node):
    """What the schema lists under this keyword, at any depth."""
    if isinstance(node, dict):
        return {*node.get(keyword, ()), *found(keyword, list(node.values()))}
    return {name for part in node for name in found(keyword, part)} if isinstance(node, list) else set()


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_each_example_passes(tmp_path, example):
    (rules := tmp_path / "rules.json").write_text(example, encoding="utf-8")
    result = harness.validate(rules, TRACES / "gpu-connect-legacy")
    assert result.checks
    assert [check for check in result.checks if check.status != "pass"] == []


@pytest.mark.parametrize("example", FURTHER_EXAMPLES, ids=range(len(FURTHER_EXAMPLES)))
def test_each_further_example_loads(tmp_path, example):
    (rules := tmp_path / "rules.json").write_text(example, encoding="utf-8")
    [loaded] = ruleset.load([rules])
    assert {check["id"] for check in json.loads(example)["checks"]} <= {check.id for check in loaded.checks}


@pytest.mark.slow
def test_the_launch_example_launches(tmp_path):
    (rules := tmp_path / "rules.json").write_text(next(text for text in EXAMPLES if '"run"' in text), encoding="utf-8")
    code, result = validate_json("--rules", rules, "--simulate", "--out", tmp_path / "runs")
    assert (code, result["simulated"]) == (0, True)


def test_each_kind_of_check_has_an_example():
    shown = set(re.findall(r'"([^"]+)":', "".join(ALL_EXAMPLES)))
    assert SCHEMA["$defs"]["check"]["dependentSchemas"].keys() - shown == set()


def test_each_key_and_value_is_explained():
    prose = re.sub(r"```.*?```", "", PAGES["rules"] + PAGES["launching"] + PAGES["fuzz"], flags=re.DOTALL)
    explained = {part for word in re.findall(r"`([^`]+)`", prose) for part in word.split(".")}
    assert {*found("properties", SCHEMA), *found("enum", SCHEMA), *PREREQUISITES, *modes()} - explained == set()
