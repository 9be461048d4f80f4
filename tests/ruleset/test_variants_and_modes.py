"""Variants of a rule set, and what a rule file can say for one mode."""

import json
from pathlib import Path

import pytest
from support import TRACES, run, validate_json

from harness import ruleset, validate
from harness.errors import UsageError
from harness.ruleset.site import load_site

RUN = TRACES / "gpu-connect-legacy"
SAYS_HI = {"id": "hi", "output": "hi"}
LEGACY = ["functions", "mpi", "python", "resources", "sampling", "threads", "volume", "window"]


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, **document):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(json.dumps(document, indent=1))
        return name

    return write


@pytest.fixture
def echo(write):
    loud = {"run": {"env": {"WORD": "HO"}}, "checks": [{"id": "loud", "output": "HO"}]}
    wrong = {"checks": [{"id": "absent", "output": "never printed"}]}
    launch = {"command": ["sh", "-c", "echo hi $WORD"], "modes": ["baseline"], "test_name": "echoes"}
    return write("echo.json", run=launch, checks=[SAYS_HI], variants={"loud": loud, "wrong": wrong})


def refusal(name):
    with pytest.raises(UsageError) as caught:
        ruleset.load([name])
    return str(caught.value)


def variables(rules):
    return {setting.name: setting.value for setting in rules.preset.env}


def test_the_built_in_variants_go_by_their_names():
    by_pattern = {rules.name: rules for rules in ruleset.load(["cpu/*", "gpu-connect*"])}
    for name, value in {**{f"cpu/{name}-legacy": "ON" for name in LEGACY}, "gpu-connect-cached": "OFF"}.items():
        [rules], base = ruleset.load([name]), by_pattern[name.rpartition("-")[0]]
        assert (rules.name, rules.source, rules.checks) == (name, name, base.checks)
        assert variables(rules) == variables(by_pattern[name]) == variables(base) | {"ROCPROFSYS_TRACE_LEGACY": value}
        assert "baseline" not in rules.preset.modes
    assert by_pattern["gpu-connect-cached"].preset.test_name == "transferbench-cached-sys-run"


def test_a_users_variants_are_selected_after_an_at_sign(echo, write):
    def names(*wanted):
        return [(rules.name, rules.preset.test_name) for rules in ruleset.load(wanted)]

    assert names(echo) == [("echo", "echoes")]
    assert names("echo.json@loud") == [("echo-loud", "echoes-loud")]
    assert [name for name, _ in names("echo.json@*")] == ["echo", "echo-loud", "echo-wrong"]
    [outer] = ruleset.load([write("outer.json", include=["echo.json@loud"])])
    assert [check.id for check in outer.checks] == ["hi", "loud"]
    assert "has no variant" in refusal("outer.json@loud")
    write("site.json", floors=[{"rules": "echo.json@loud:baseline", "measure": "bandwidth", "min": 1}])
    assert load_site(Path("site.json")).floors[0].rules == "echo-loud:baseline"


def test_a_variant_is_launched_and_its_run_is_checked_by_it_again(echo):
    _, result = validate_json("--rules", "echo.json@*", "--out", "runs")
    failures = {(check["rules"], check["id"]) for check in result["checks"] if check["status"] == "fail"}
    assert failures == {("echo-wrong:baseline", "absent")}
    wrong = result["runs"][2]["path"]
    assert [check.id for check in validate(paths=wrong).checks if check.status == "fail"] == ["absent"]


@pytest.mark.slow
def test_a_bundle_carries_variants_and_includes_for_one_mode(write, tmp_path):
    write("more/absent.json", checks=[{"id": "absent", "output": "never printed"}])
    variant = {"include": [{"rules": "more/absent.json", "modes": ["baseline"]}], "run": {"args": ["private"]}}
    write("a.json", run={"command": ["echo", "hi"], "modes": ["baseline"]}, checks=[SAYS_HI], variants={"b": variant})
    validate("a.json@b", out="run")
    run("rocprof-harness", "bundle", "run", "-o", "bug.tar.gz")
    for name in ("a.json", "more/absent.json"):
        (tmp_path / name).unlink()
    failures = [check for check in validate(paths="bug.tar.gz").checks if check.status == "fail"]
    assert [(check.rules, check.id) for check in failures] == [("a-b:baseline", "absent")]


def test_a_variant_needs_what_its_rule_set_needs(write):
    write("a.json", include=["gpu-connect"], variants={"old": {"about": ["legacy_trace"]}})
    assert ruleset.load(["a.json@old"])[0].about == ("xgmi", "pcie", "legacy_trace")


def test_mistakes_in_variants(echo, write):
    assert 'did you mean "loud"?' in refusal("echo.json@luod")
    assert "absent.json: no such rule file" in refusal("absent.json@loud")
    assert "small letters" in refusal(write("a.json", checks=[SAYS_HI], variants={"A b": {}}))
    write("a.json", checks=[SAYS_HI], variants={"b": {"run": {"modes": ["sampel"]}}, "c": {"checks": [SAYS_HI]}})
    assert 'line 11, column 5: variants.b.run.modes: unknown value "sampel"' in refusal("a.json@b")
    assert 'variants.c.checks[0].id: another check already has the id "hi"' in refusal("a.json@c")
    write("a.json", checks=[SAYS_HI], include=["a.json@b"], variants={"b": {}})
    assert "a.json@b includes a.json includes a.json@b" in refusal("a.json")
    write("folder/extra.json", checks=[SAYS_HI], variants={"b": {}})
    assert "only rules.json can have variants" in refusal("folder")


def test_a_mode_can_have_a_time_limit_of_its_own(write):
    write("base.json", run={"timeout": 50, "timeouts": {"baseline": 0.2, "sample": 7}})
    launch = {"command": ["sleep", "40"], "modes": ["baseline"], "timeouts": {"sample": 9}}
    [rules] = ruleset.load([write("a.json", include=["base.json"], run=launch)])
    assert [rules.preset.timeout_of(mode) for mode in ("baseline", "sample", "run")] == [0.2, 9, 50]
    assert [check.reason for check in validate("a.json").checks if check.status == "fail"] == ["timeout"]
    assert 'did you mean "sample"?' in refusal(write("a.json", checks=[SAYS_HI], run={"timeouts": {"sampel": 1}}))
    assert "run.timeouts.run" in refusal(write("a.json", checks=[SAYS_HI], run={"timeouts": {"run": 0}}))


def test_an_include_for_one_mode_applies_in_that_mode_alone(write):
    write("tables.json", required_tables=[{"name": "regions", "min_rows": 10**9}])
    include = ["integrity", {"rules": "tables.json", "modes": ["sample"]}]
    write("a.json", include=include, run={"command": ["./app"], "modes": ["run", "sample"]})
    assert {check.status for check in validate("a.json", RUN, modes=["run"]).checks} == {"pass"}
    sampled = validate("a.json", RUN, modes=["sample"])
    assert [check.id for check in sampled.checks if check.status == "fail"] == ["tables:regions"]
    assert [check.id for check in validate("a.json", RUN).checks if check.status == "skip"] == ["tables:regions"]


def test_the_modes_of_a_file_that_is_included_twice_add_up(write):
    def modes(*include):
        return ruleset.load([write("a.json", include=list(include))])[0].checks[0].modes

    write("inner.json", checks=[SAYS_HI])
    write("middle.json", include=[{"rules": "inner.json", "modes": ["run", "sample"]}])
    assert modes({"rules": "middle.json", "modes": ["sample", "rewrite"]}) == ("sample",)
    assert modes("middle.json", {"rules": "inner.json", "modes": ["rewrite"]}) == ("rewrite", "run", "sample")
    assert modes("middle.json", "inner.json") == ()


@pytest.mark.parametrize(
    ("inner", "modes", "said"),
    [
        ({"checks": [SAYS_HI]}, ["sampel"], 'did you mean "sample"?'),
        ({"checks": [SAYS_HI], "run": {"ranks": 2}}, ["sample"], "can only add checks"),
        ({"checks": [SAYS_HI | {"modes": ["run"]}]}, ["sample"], "would never apply"),
        ({"include": [{"rules": "integrity", "modes": ["run"]}]}, ["sample"], 'have no "modes" in common'),
    ],
)
def test_mistakes_in_an_include_for_one_mode(write, inner, modes, said):
    assert said in refusal(write("a.json", include=[{"rules": write("inner.json", **inner), "modes": modes}]))


@pytest.mark.parametrize(("version", "is_skipped"), [("1.3.0", False), ("1.9.0", False), ("1.10.0", True)])
def test_a_legacy_variant_skips_under_a_profiler_with_no_legacy_trace(tmp_path, version, is_skipped):
    launcher = tmp_path / "rocprof-sys-run"
    launcher.write_text(f'#!/bin/sh\necho "rocprof-sys-run v{version}"\n')
    launcher.chmod(0o755)
    first = validate("cpu/volume-legacy", command="true", launcher=launcher, out=tmp_path / "run").checks[0]
    assert (first.status == "skip") == ("1.10 removed it" in first.message) == is_skipped
