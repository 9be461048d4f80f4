"""The manual leaves out no key of a rule, the examples of docs/reference/rules.md pass, and those of the other pages load."""

import json
import re

import pytest
from support import ROOT, TRACES, validate_json

import harness
from harness import ruleset
from harness.profiler.metrics import BY_NAME

PAGE = (ROOT / "docs/reference/rules.md").read_text(encoding="utf-8")
EXAMPLES = re.findall(r"```json\n(.*?)```", PAGE, re.DOTALL)
FURTHER_PAGES = ("reference/launching", "cpu", "reference/measurements", "fuzz")
FURTHER = "".join((ROOT / f"docs/{name}.md").read_text(encoding="utf-8") for name in FURTHER_PAGES)
FURTHER_EXAMPLES = [text for text in re.findall(r"```json\n(.*?)```", FURTHER, re.DOTALL) if '"checks"' in text]
OWN = json.loads((ROOT / "rules/schema.json").read_bytes())
COUNTER_CHECK = OWN["$defs"]["check"]["dependentSchemas"].pop("counter")  # it is on the page of the workloads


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


def test_each_key_is_in_an_example():
    shown = set(re.findall(r'"([^"]+)":', "".join([*EXAMPLES, *FURTHER_EXAMPLES])))
    assert found("properties", OWN) - {"set_up_share", "min_ratio", "attachments"} - shown == set()


def test_each_key_value_and_metric_is_explained():
    explained = set(re.findall(r"`([^`]+)`", re.sub(r"```.*?```", "", PAGE + FURTHER, flags=re.DOTALL)))
    assert {*found("properties", OWN), *found("enum", OWN), *BY_NAME} - explained == set()


def test_the_counters_page_has_the_keys_of_its_check():
    words = set(re.findall(r"\w+", (ROOT / "docs/workloads.md").read_text(encoding="utf-8")))
    assert found("properties", COUNTER_CHECK) - found("properties", OWN) - words == set()
