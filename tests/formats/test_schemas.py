"""The schemas in schemas/ describe what is written, and what was."""

import json
import runpy
import tarfile
from typing import Literal

import pytest
from jsonschema import Draft202012Validator, ValidationError, validate
from support import ROOT, TRACES

from harness.checks.check import RecordingCheck, kinds
from harness.rule_keys import Positive

GENERATOR = runpy.run_path(str(ROOT / "schemas/generate.py"))
rule_schema = runpy.run_path(str(ROOT / "schemas/rule_schema.py"))["rule_schema"]


class SizeCheck(RecordingCheck, frozen=True, kw_only=True):
    """The file is no larger than this."""

    key = "size"

    size: Positive
    unit: Literal["KB", "MB"] = "KB"
    slack: float = 0.1


def test_the_schema_of_rule_files_is_current():
    assert (ROOT / "rules/schema.json").read_text() == rule_schema(), "run python schemas/generate.py"
    Draft202012Validator.check_schema(json.loads(rule_schema()))


def test_a_new_kind_of_check_is_in_the_schema_with_its_limits(monkeypatch):
    monkeypatch.setitem(kinds(), "size", SizeCheck)
    schema = json.loads(rule_schema())
    keys = schema["$defs"]["check"]["dependentSchemas"]["size"]["properties"]
    assert keys["size"]["description"] == "The file is no larger than this."
    fits, check = Draft202012Validator(schema).is_valid, {"id": "small", "size": 5, "unit": "MB", "format": "rocpd"}
    assert fits({"checks": [check], "thresholds": {"small": {"slack": 0.5}}})
    for wrong in ({"size": 0}, {"unit": "GB"}, {"slack": -1}, {"written_at": ""}, {"processes": "total"}):
        assert not fits({"checks": [check | wrong]})


@pytest.mark.parametrize("name", ["run", "ledger"])
def test_stored_files_fit_and_damaged_ones_do_not(name):
    text = (ROOT / f"schemas/{name}.schema.json").read_text()
    assert text == GENERATOR["schema_of"](GENERATOR["KINDS"][name])
    documents = [json.loads(path.read_bytes()) for path in (ROOT / "tests/formats/1").rglob(f"{name}*.json")]
    with tarfile.open(TRACES / "virtual-gpus.tar.xz") as archive:
        documents += [json.load(archive.extractfile(file)) for file in archive if f"/{name}" in file.name]
    assert len(documents) > 7
    for document in documents:
        validate(document, json.loads(text))
        with pytest.raises(ValidationError):
            validate({**document, "host": 7}, json.loads(text))
