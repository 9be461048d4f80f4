"""Rule files as people save them, and what is said about the wrong ones."""

import json
import re

import pytest
from support import DATA, ROOT, needs_shared, run

from harness import ruleset
from harness.checks.check import Bounds, kinds
from harness.checks.kinds.span import SpanCheck
from harness.checks.selector import Selector
from harness.errors import UsageError
from harness.ruleset import loader, source
from harness.ruleset.source import Source

SCHEMA = ROOT / "rules/schema.json"
CLEAN = """{
  "$schema": "../schema.json",
  "description": "Größe ≤ 5 µs",
  "checks": [
    {"id": "größe", "span": {"name": "内側"}, "count": 3}
  ]
}
"""


@pytest.fixture
def write(tmp_path):
    def write(content, name="my rules.json"):
        path = tmp_path / "a folder" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


def refusal(*names):
    with pytest.raises(UsageError) as caught:
        ruleset.load(names)
    return str(caught.value)


def checks(*ids, **more):
    return {"checks": [{"id": name, "span": {}} for name in ids], **more}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_encodings_and_line_ends(write, encoding, newline):
    [rules] = ruleset.load([write(CLEAN.replace("\n", newline).encode(encoding))])
    assert rules.description == "Größe ≤ 5 µs"
    [check] = rules.checks
    assert check == SpanCheck(id="größe", span=Selector("内側"), count=Bounds(3, 3), written_at=check.written_at)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("3}", "3},", "line 5, column 56: JSON allows no trailing comma; remove it"),
        ("3}", "3,}", "line 5, column 55: JSON allows no trailing comma; remove it"),
        (
            '  "checks"',
            '  // why\n  "checks"',
            'line 4, column 3: JSON has no comments; remove it, or use a "_comment"',
        ),
        ("3}", "3 /* why */}", "line 5, column 56: JSON has no comments"),
        ('"count"', "'count'", "line 5, column 45: JSON needs plain double quotes"),
        ("3}", '3, "count": 4}', 'line 5, column 57: "count" is given twice'),
        ("3}", '3, "\\u0063ount": 4}', '"count" is given twice'),
        ('"count"', '"cuont"', 'line 5, column 45: checks[0].cuont: unknown key; did you mean "count"?'),
        ('"span"', '"Span"', 'checks[0].Span: unknown key; did you mean "span"?'),
        ('"checks"', '"check"', 'line 4, column 3: check: unknown key; did you mean "checks"?'),
        ("3}", '"3"}', 'checks[0].count: should be a number or an object in { }, not "3"; remove the quotes'),
        ("3}", "NaN}", "NaN is not JSON; give a number"),
        ("3}", '{"min": 4, "max": 3}}', '"min" is above "max"'),
        ('"name": "内側"', '"pattern": "f("', "checks[0].span.pattern: not a regular expression"),
        ('"name": "内側"', '"pattern": "a{99999999999}"', "not a regular expression"),
        ('"id": "größe", ', "", 'the key "id" is missing; add it'),
        ('"span": {"name": "内側"}, ', "", "a check needs one of these keys"),
        ('"span": {"name": "内側"}, "count": 3', '"track": "%"', "this pattern matches every track"),
        ('"$schema": "../schema.json"', '"format": 2', "upgrade rocprof-harness"),
        (CLEAN, "", "the file is empty"),
        (CLEAN, f"```json\n{CLEAN}```", "line 1, column 1: not valid JSON: expecting value at '```json'"),
        (CLEAN, CLEAN[:-3], "at the end of the file"),
        (CLEAN, "[]", "should be an object"),
        (CLEAN, '{"description": "x"}', "has no check"),
        (CLEAN, '{"run": {"timeout": 5}}', "has no check"),
        (CLEAN, "[" * 40 + "]" * 40, "nested deeper than 32"),
        pytest.param(CLEAN, "[" * 200_000, "nested deeper than 32", id="endless nesting"),
        pytest.param(CLEAN, " " * (source.MAX_BYTES + 1), "larger than the limit of 4 MB", id="huge"),
    ],
)
def test_a_fault_is_told_with_file_place_and_fix(write, old, new, said):
    path = write(CLEAN.replace(old, new))
    assert refusal(path).startswith(f"{path}: ")
    assert said in refusal(path)


def test_another_encoding_is_named_as_the_cause(write):
    assert "line 3: the file is not UTF-8 or UTF-16 text; save it as UTF-8" in refusal(
        write(CLEAN.encode("cp1252", "replace"))
    )


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ({"comparison": "greater_then"}, 'comparison: unknown value "greater_then"; did you mean "greater_than"?'),
        ({"comparison": ">"}, "known: equals, not_equals, greater_than"),
        ({"expected_result": "5"}, 'expected_result: "5" is text, not a number; remove the quotes'),
        ({"query": "SELECT a", "comparison": "less_than", "expected_result": "1e3"}, "remove the quotes"),
        ({"expected_result": None}, "not null"),
        ({"gpu_category_to_skip": ["APU"]}, 'did you mean "apu"?'),
    ],
)
def test_faults_in_upstreams_format(write, query, said):
    queries = [{"query": "SELECT COUNT(*) FROM regions", "expected_result": 0, **query}]
    assert said in refusal(write({"required_tables": [{"name": "regions", "validation_queries": queries}]}))


@pytest.mark.parametrize("names", [{}, {"name": "a", "name_prefix": "a"}])
def test_a_table_rule_has_one_way_to_name_its_table(write, names):
    assert 'exactly one of "name" and "name_prefix"' in refusal(write({"required_tables": [names]}))


def test_includes_come_first_and_once_and_settings_are_overlaid(write):
    write(checks("base", run={"env": {"A": "1", "B": "1"}, "timeout": 5}), "shared/base.json")
    write(checks("left", include=["shared"]), "left.json")
    top = write(checks("top", include=["left.json", "shared/base.json"], run={"env": {"B": "2"}}))
    [rules] = ruleset.load([top])
    assert [check.id for check in rules.checks] == ["base", "left", "top"]
    assert {setting.name: setting.value for setting in rules.preset.env} == {"A": "1", "B": "2"}
    assert rules.preset.timeout == 5


def test_include_faults(write):
    write(checks("b", include=["a.json"]), "b.json")
    cycle = refusal(write(checks("a", include=["b.json"]), "a.json"))
    assert re.search(r"b\.json: line 1, .*a\.json includes b\.json includes a\.json; remove one", cycle)
    assert "the includes form a cycle" in refusal(write(checks("a", include=["."]), "alone/rules.json"))
    assert 'did you mean "integrity"?' in refusal(write(checks("a", include=["integrety"])))
    write(checks("twice"), "first.json")
    assert 'already has the id "twice"' in refusal(write(checks("twice", include=["first.json"])))
    for step in range(loader.MAX_INCLUDE_DEPTH + 2):
        first = write({"include": [f"{step - 1}.json"]}, f"{step}.json")
    assert "deeper than the limit" in refusal(first)


def test_names_patterns_and_folders(write, monkeypatch):
    assert [rules.name for rules in ruleset.load(["all"])] == ruleset.built_in()
    assert [rules.name for rules in ruleset.load(["GPU-connect", "gpu-conn?ct"])] == ["gpu-connect"]
    write(checks("second"), "integrity/a.JSON")
    folder = write(checks("first"), "integrity/rules.json").parent
    monkeypatch.chdir(folder.parent)
    assert [check.id for check in ruleset.load(["./integrity"])[0].checks] == ["first", "second"]
    assert ruleset.load(["integrity"])[0].source == "integrity"
    assert 'did you mean "gpu-connect"?' in refusal("gpu-conect")
    assert "no such rule file" in refusal("absent.json")
    assert "holds no .json rule file" in refusal(".")
    assert "no rule set, file or folder" in refusal("")


def test_validate_exits_2_on_a_bad_rule_file(write):
    done = run("validate", "--rules", write(CLEAN.replace("count", "cuont")), ROOT / "traces/gpu-connect-legacy")
    assert done.returncode == 2
    assert 'did you mean "count"?' in done.stderr


@pytest.mark.parametrize(
    "path", [ROOT / "rules/legacy-trace.json", *sorted(ROOT.glob("rules/*/**/*.json"))], ids=lambda p: p.parent.name
)
def test_built_in_files_fit_the_schema(path):
    assert Source.read(path).validate_against(SCHEMA) is None


@pytest.mark.parametrize("kind", kinds())
def test_the_model_has_each_key_of_the_schema(kind):
    keys = json.loads(SCHEMA.read_bytes())["$defs"]["check"]["dependentSchemas"][kind]["properties"].keys()
    keys -= {"_comment", "sql"}  # which its class calls a query
    assert keys <= set(kinds()[kind].__struct_fields__)


@needs_shared
def test_every_upstream_file_loads_whole():
    files = [path for path in (DATA / "upstream-rules").rglob("*.json") if "later" not in path.parts]
    tables = [check for rules in ruleset.load(files) for check in rules.checks]
    assert (len(files), len(tables), sum(len(table.validation_queries) for table in tables)) == (21, 67, 168)
    assert len(ruleset.load((DATA / "upstream-rules/later").rglob("*.json"))) == 4
