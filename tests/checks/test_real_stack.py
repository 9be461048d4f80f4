"""Recordings of our workloads on AMD's emulator, under the real HIP, SDK, AMD SMI and profilers."""

import pytest
from support import (
    ON_THE_EMULATOR,
    SOMETIMES_NAMED,
    defects,
    edit_database,
    edit_json,
    findings,
    run,
    said,
    unexplained,
    writable_copy,
)

from harness import validate


@pytest.fixture
def copy_of(real_stack, tmp_path):
    return lambda name: writable_copy(real_stack / name, tmp_path / name)


def database_in(folder):
    return next(folder.rglob("*.db"))


@pytest.mark.parametrize(("profiler", "rules"), ON_THE_EMULATOR)
def test_each_run_gets_its_verdict_and_every_failure_names_a_defect(real_stack, profiler, rules):
    result = validate(rules, real_stack / f"{profiler}-{rules}")
    assert (result.verdict, defects(result) - SOMETIMES_NAMED) == ON_THE_EMULATOR[profiler, rules], said(result)
    assert not unexplained(result)


def test_a_virtual_gpu_under_the_newer_profiler_shows_sdma_usage(real_stack):
    result = validate("sdma", real_stack / "1.8-virtual-sdma", strict=True)
    assert result and ("sdma-shows", None) in findings(result, "pass")


@pytest.mark.parametrize("profiler", ["1.4", "1.8"])
def test_a_silent_gpu_is_flat_whatever_defects_are_allowed(real_stack, profiler):
    result = validate("gpu-connect", real_stack / f"{profiler}-one-gpu-silent", allow_known_defects=True)
    assert {(reason, gpu) for _, reason, gpu in unexplained(result)} == {("flat", 1)}


def test_the_report_says_which_parts_were_real(real_stack):
    lines = run("validate", "--rules=sdma", real_stack / "rocprofv3-sdma").stdout.splitlines()
    assert "rocprofv3 1.3.2" in lines[0] and "the GPUs and their driver were emulated" in lines[-2]
    assert "real profiler and HIP runtime, emulated GPUs" in lines[-1]


def test_the_older_profiler_crashes_python_by_a_known_defect(real_stack):
    result = validate("hip-python", real_stack / "1.4-hip-python")
    assert [check.defect for check in result.checks if check.id == "launch"] == ["hip-unloaded"] and not result


def test_a_corrupted_start_fails_integrity_and_only_warns_a_rule_set_about_gpus(real_stack):
    folder = real_stack / "1.4-gpu-connect"
    assert "region-start-corrupted" in defects(validate("gpu-connect", folder))
    result = validate("integrity", folder)
    assert (result.verdict, unexplained(result)) == ("fail", set())


def test_early_starts_are_excused_only_on_the_emulator(copy_of):
    folder = copy_of("rocprofv3-valu_heavy")
    result = validate("counters/valu_heavy", folder)
    assert (result.verdict, defects(result)) == ("pass", {"emulator-starts-early"})
    edit_json(folder / "run.json", lambda record: record.update(emulated=False))
    assert findings(validate("counters/valu_heavy", folder), "fail") == {("work-in-order", "out-of-range")}


@pytest.mark.parametrize("profiler", ["1.4", "1.8", "rocprofv3"])
@pytest.mark.parametrize(
    "change",
    [
        "DELETE FROM {memory_copy} WHERE id = (SELECT max(id) FROM {memory_copy})",
        "UPDATE {memory_copy} SET size = size / 2 WHERE id = (SELECT max(id) FROM {memory_copy})",
        "DELETE FROM {kernel_dispatch} WHERE id = (SELECT min(id) FROM {kernel_dispatch})",
    ],
)
def test_known_defects_hide_no_other_fault(copy_of, profiler, change):
    folder = copy_of(f"{profiler}-transferbench")
    edit_database(database_in(folder), change)
    assert unexplained(validate("transferbench", folder, allow_known_defects=True))


def test_a_mislabelled_host_copy_is_not_the_known_defect(copy_of):
    folder = copy_of("1.8-transferbench")
    names = "SELECT id FROM {string} WHERE string = 'MEMORY_COPY_%s'"
    change = "UPDATE {memory_copy} SET name_id = (%s) WHERE name_id = (%s)"
    edit_database(database_in(folder), change % (names % "HOST_TO_DEVICE", names % "DEVICE_TO_HOST"))
    assert "work-possible" in {id for id, *_ in unexplained(validate("transferbench", database_in(folder)))}


def test_a_call_on_the_wrong_thread_is_not_the_unnamed_main_thread(copy_of):
    folder = copy_of("1.8-stress")
    first_call = "SELECT min(r.id) FROM {region} r JOIN {string} s ON s.id = name_id WHERE string = 'hipGetDeviceCount'"
    edit_database(
        database_in(folder),
        f"UPDATE {{region}} SET tid = (SELECT max(tid) FROM {{region}}) WHERE id = ({first_call})",
    )
    assert ("regions-agree", "mismatch", None) in unexplained(validate("stress", folder))
