"""With no `--rules`, a run is checked by the rule set that launched it, or else by `integrity`."""

import shlex

import pytest
from msgspec.structs import replace
from support import TRACES, findings, recorded_copy, rule_file, validate_json
from witnesses import RECORD, furnish

from harness import UsageError, validate


def rule_sets(result):
    return {check.rules for check in result.checks}


def test_each_run_gets_its_own_rule_set(tmp_path):
    launched = furnish(recorded_copy(tmp_path, "gpu-connect-one-gpu-silent"))
    result = validate(paths=[launched, TRACES / "gpu-connect-one-gpu-silent"])
    assert {(one.run, one.rules) for one in result.checks} == {(0, "gpu-connect"), (1, "integrity")}
    assert {one.run for one in result.checks if one.id == "xgmi-read-grows" and one.status == "fail"} == {0}


def test_a_users_rule_file_is_found_and_its_absence_is_told(tmp_path):
    (folder := tmp_path / "my rules").mkdir()
    rules = rule_file(folder, {"span": {"kind": "hip"}, "count": 181})
    repeat = shlex.join(["validate", "--rules", str(rules), "--", "./app", "--rules", "sdma"])
    launched = furnish(recorded_copy(tmp_path), replace(RECORD, rules="rules", repeat=repeat))
    assert {id for id, _ in findings(validate(paths=launched), "fail")} == {"c0"}
    rules.unlink()
    result = validate(paths=launched)
    assert (rule_sets(result), findings(result, "skip")) == ({"integrity"}, {("own-rules", "missing")})
    assert findings(validate(paths=launched, no_skip=True), "fail") == {("own-rules", "missing")}


def test_something_must_be_named():
    with pytest.raises(UsageError, match="give the PATH of existing output, a -- COMMAND"):
        validate()


@pytest.mark.slow
def test_a_command_is_launched_under_integrity(tmp_path):
    _, result = validate_json("--simulate", "--out", tmp_path / "run", "--", "true")
    assert {check["rules"] for check in result["checks"]} == {"integrity"}
    assert result["runs"][0]["repeat"] == "validate --rules integrity --simulate -- true"
