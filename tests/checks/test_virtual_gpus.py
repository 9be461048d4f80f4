"""What `make test-real` launches, replayed from recordings of the real profiler."""

import runpy
import tarfile

import pytest
from support import TRACES, edit_database, findings, run, said, writable_copy

from harness import validate


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("virtual")
    with tarfile.open(TRACES / "virtual-gpus.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "virtual-gpus"


@pytest.mark.parametrize(
    ("rules", "defects"),
    [
        ("gpu-connect", set()),
        ("gpu-connect-cached", {"xgmi-labelled-bytes"}),
        ("sdma", {"memory-use-scaled"}),
        ("stress", {"memory-use-scaled", "threads-on-one-track"}),
        ("transferbench", {"memory-use-scaled"}),
    ],
)
def test_a_healthy_machine_passes_strictly(recorded, rules, defects):
    result = validate(rules, recorded / rules, strict=True)
    assert result, said(result)
    assert {check.defect for check in result.checks if check.status == "warn"} == defects


def test_a_silent_gpu_is_flat_and_the_report_says_what_was_real(recorded):
    result = validate("gpu-connect", recorded / "one-gpu-silent")
    assert {(check.reason, check.gpu) for check in result.checks if check.status == "fail"} == {("flat", 1)}
    assert "real profiler, virtual GPUs" in run("validate", "--rules=gpu-connect", recorded / "one-gpu-silent").stdout


def test_a_legacy_trace_of_part_of_a_run_is_held_to_the_database(recorded, tmp_path):
    assert validate("gpu-connect", recorded / "trace-duration", strict=True)
    folder = writable_copy(recorded / "trace-duration", tmp_path / "run")
    edit_database(folder / "rocpd.db", "DELETE FROM {region} WHERE id = (SELECT max(id) - 1 FROM {region})")
    assert ("calls-match-ledger", "mismatch") in findings(validate("gpu-connect", folder), "fail")
    edit_database(folder / "rocpd.db", "DELETE FROM {region} WHERE id BETWEEN 100 AND 110")
    assert ("regions-agree", "mismatch") in findings(validate("gpu-connect", folder), "fail")


def test_the_manual_has_the_table_of_defects():
    generator = runpy.run_path(TRACES.parent / "docs/generate.py")
    assert generator["page"]() == generator["PAGE"].read_text()
