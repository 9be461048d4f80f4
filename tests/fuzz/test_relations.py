"""The rule files of the further launches, applied to a recording of the real profiler and to edits of it."""

import json
import tarfile

import pytest
from support import TRACES, edit_database, writable_copy

from harness import open_run, validate
from harness.fuzz import relations
from harness.fuzz.program import Program, Target
from harness.profiler.plan_step import PlanStep

FILTER = "ROCM_HIP_RUNTIME_API_OPERATIONS"
FILTERED = "SELECT id FROM {string} WHERE string IN ('hipSetDevice', 'hipStreamSynchronize', 'hipLaunchKernel')"


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("events")
    with tarfile.open(TRACES / "events.tar.xz") as archive:
        archive.extractall(folder, [one for one in archive if "/1.8-sdma/" in one.name], filter="data")
    return folder / "events/1.8-sdma"


def further(recorded, *relation):
    program = Program((PlanStep("copy-to-gpu"),), (("TRACE", "OFF"),), relation)
    return list(relations.further_rule_files(program, Target(version="1.8.0"), open_run(recorded)))


def failed_counts(document, recorded, folder, deleted):
    """On a copy whose database lacks some regions."""
    edit_database(writable_copy(recorded, folder) / "rocpd.db", f"DELETE FROM {{region}} WHERE {deleted}")
    (rules := folder.with_suffix(".json")).write_text(json.dumps({"checks": document["checks"]}))
    return [one.text for one in validate(rules, folder).checks if one.status == "fail" and ":" in one.id]


def test_an_unrelated_setting_must_change_no_count(recorded, tmp_path):
    [document] = further(recorded, relations.UNRELATED_SETTING, "USE_TEMPORARY_FILES")
    assert document["run"]["env"]["ROCPROFSYS_USE_TEMPORARY_FILES"] == "OFF"
    assert failed_counts(document, recorded, tmp_path / "same", "0") == []
    assert "hipSetDevice" in " ".join(failed_counts(document, recorded, tmp_path / "less", f"name_id IN ({FILTERED})"))


@pytest.mark.parametrize(
    ("frequency", "failures"), [(100.0, []), (300.0, ["SAMPLING_FREQ"]), (1000.0, ["SAMPLING_FREQ"])]
)
def test_a_flag_takes_the_place_of_its_variable(recorded, tmp_path, frequency, failures):
    [document] = further(recorded, relations.FLAG, "*")
    assert document["run"]["env"]["ROCPROFSYS_TRACE"] is None
    assert document["run"]["flags"] == {"run": ["--trace=false", "--profile=true", "--sampling-freq=100"]}
    values = {"TRACE": False, "SAMPLING_FREQ": frequency, "SAMPLING_CPUTIME_FREQ": 100.0, "PROFILE": True}
    settings = {name: {"environ": f"ROCPROFSYS_{name}", "count": 1, "value": value} for name, value in values.items()}
    folder = writable_copy(recorded, tmp_path / "run")
    (folder / "metadata.json").write_text(
        json.dumps({"rocprofiler-systems": {"metadata": {"settings": settings}}}, indent=1)
    )
    (rules := tmp_path / "rules.json").write_text(json.dumps({"checks": document["checks"]}))
    failed = [one.id for one in validate(rules, folder).checks if one.status == "fail" and ":" in one.id]
    assert failed == [f"{relations.FLAG}:{name}" for name in failures]


def test_a_filter_and_its_opposite_must_share_out_the_calls(recorded, tmp_path):
    only, without = further(recorded, relations.FILTERS, FILTER)
    assert only["run"]["env"][f"ROCPROFSYS_{FILTER}"] == without["run"]["env"][f"ROCPROFSYS_{FILTER}_EXCLUDE"]
    for name, document, deleted in (("only", only, "NOT IN"), ("without", without, "IN")):
        assert failed_counts(document, recorded, tmp_path / name, f"name_id {deleted} ({FILTERED})") == []
        assert failed_counts(document, recorded, tmp_path / f"{name}-ignored", "0")
