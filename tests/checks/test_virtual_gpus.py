"""What `make test-real` launches, replayed from recordings of the real profiler."""

import pytest
from support import DEFECTS_ON_VIRTUAL_GPUS, edit_database, findings, run, said, writable_copy

from harness import validate


@pytest.mark.parametrize(("rules", "defects"), DEFECTS_ON_VIRTUAL_GPUS.items())
def test_a_healthy_machine_passes_strictly(virtual, rules, defects):
    result = validate(rules, virtual / rules, strict=True)
    assert result, said(result)
    assert {check.defect for check in result.checks if check.status == "warn"} == defects


def test_a_silent_gpu_is_flat_and_the_report_says_what_was_real(virtual):
    result = validate("gpu-connect", virtual / "one-gpu-silent")
    assert {(check.reason, check.gpu) for check in result.checks if check.status == "fail"} == {("flat", 1)}
    assert "real profiler, virtual GPUs" in run("validate", "--rules=gpu-connect", virtual / "one-gpu-silent").stdout


def test_a_legacy_trace_of_part_of_a_run_is_held_to_the_database(virtual, tmp_path):
    assert validate("gpu-connect", virtual / "trace-duration", strict=True)
    folder = writable_copy(virtual / "trace-duration", tmp_path / "run")
    edit_database(folder / "rocpd.db", "DELETE FROM {region} WHERE id = (SELECT max(id) - 1 FROM {region})")
    assert ("calls-match-ledger", "mismatch") in findings(validate("gpu-connect", folder), "fail")
    edit_database(folder / "rocpd.db", "DELETE FROM {region} WHERE id BETWEEN 100 AND 110")
    assert ("regions-agree", "mismatch") in findings(validate("gpu-connect", folder), "fail")
