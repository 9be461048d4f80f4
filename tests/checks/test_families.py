"""Upstream's programs under the real profiler 1.8.0, checked by the rule files of examples/upstream."""

import re

import pytest
from support import ROOT, defects, edit_database, edit_json, said, writable_copy
from trace_edits import edited_trace

from harness import ruleset, validate

pytestmark = pytest.mark.slow

RULES = ROOT / "examples/upstream"


def check(folder, **options):
    return validate(RULES / f"{folder.name}.json", folder, **options)


def failed(result):
    return {one.id for one in result.checks if one.status == "fail"}


def broken_invariants(folder):
    return {one.invariant for one in validate("integrity", folder).checks if one.status == "fail"}


def edit_databases(folder, script):
    for database in folder.glob("*.db"):
        edit_database(database, script)


def named(name):
    return f"name_id IN (SELECT id FROM {{string}} WHERE string = '{name}')"


@pytest.fixture
def copy(families, tmp_path):
    return lambda name: writable_copy(families / name, tmp_path / name)


def test_each_example_loads_and_is_on_the_migration_page():
    examples = sorted(RULES.glob("*.json"))
    assert all(rule_set.checks for rule_set in ruleset.load(examples))
    page = (ROOT / "docs/reference/migrating.md").read_text(encoding="utf-8")
    assert set(re.findall(r"examples/upstream/(\S+?\.json)", page)) == {example.name for example in examples}


@pytest.mark.parametrize(
    ("name", "lost", "rule"),
    [
        ("hip-graph", "hipGraphLaunch", "replays"),
        ("hip-stream", None, "kernels"),
        ("hpc", None, "kernels"),
        ("lulesh", "[kokkos] CalcHydroConstraintForElems [reduce]", "constraints"),
        ("minimal-pthreads", "pthread_join", "joined"),
        ("rank-filter", "MPI_Alltoall", "exchanges"),
        ("roctx", "roctxMark_Thread_End", "mark-thread-end"),
        ("sdma", "hipMemcpyAsync", "copy-calls"),
        ("selective-regions-pause", None, "block-d"),
        ("shmem", "shmem_putmem", "puts"),
        ("transpose", "hipStreamSynchronize", "waits"),
    ],
)
def test_a_real_run_passes_until_it_loses_one_event(copy, name, lost, rule):
    folder = copy(name)
    assert (result := check(folder)), said(result)
    table, rows = ("{region}", named(lost)) if lost else ("{kernel_dispatch}", "1")
    edit_databases(folder, f"DELETE FROM {table} WHERE start = (SELECT max(start) FROM {table} WHERE {rows})")
    assert rule in failed(check(folder))


def test_the_last_regions_of_an_openmp_worker_are_lost(families):
    result = check(families / "openmp")
    assert failed(result) == {"threads"}
    assert "`omp_implicit_task` has 2 in the profile and 1 in the trace" in said(result, "warn")
    assert "openmp-worker-regions-lost" in defects(result) and check(families / "openmp", allow_known_defects=True)


def test_the_lost_regions_of_a_worker_hide_no_other_loss(copy):
    folder = copy("openmp")
    edit_databases(folder, f"DELETE FROM {{region}} WHERE {named('omp_implicit_task')}")
    assert "threads" in failed(check(folder, allow_known_defects=True))
    log = folder / "console.log"
    log.write_text(re.sub(".*'omp_sync_region' was not stopped.*", "", log.read_text()))
    assert "profile-agrees" in failed(check(folder, allow_known_defects=True))


def test_the_cached_trace_has_rccl_calls_in_another_category(families):
    result = check(families / "rccl")
    assert failed(result) == {"calls"}
    assert {one.artifact.partition("-")[0] for one in result.checks if one.status == "fail"} == {"perfetto"}
    assert "rccl-category-lost" in defects(result) and check(families / "rccl", allow_known_defects=True)


def test_the_wrong_category_hides_no_lost_rccl_call(copy):
    folder = copy("rccl")
    with edited_trace(next(folder.glob("*.proto"))) as (_, slices):
        next(one for one in slices if one.name == "ncclAllReduce").remove()
    assert "calls" in failed(check(folder, allow_known_defects=True))


def test_a_download_is_counted_and_a_run_without_papi_is_not(families):
    result = check(families / "nic")
    assert result and defects(result) == {"program-region-left-open"}, said(result)
    assert {"rx-bytes", "download-counted"} <= failed(validate(RULES / "nic.json", families / "roctx"))


def test_the_defect_excuses_a_late_end_only_while_the_files_are_written(copy):
    folder = copy("nic")
    edit_databases(folder, f"UPDATE {{region}} SET `end` = `end` + 60e9 WHERE {named('wget')}")
    assert "host-end-equal" in broken_invariants(folder)


def test_sampled_frames_are_not_the_parents_of_calls(families, tmp_path):
    """The worker's launch lies in two ranges. The main thread's lies in three, and in the program's region."""
    rules = tmp_path / "rules.json"
    rules.write_text(
        '{"checks": [{"id": "frames", "format": "rocpd", "span": {"category": "timer_sampling"}},'
        '{"id": "depth", "span": {"kind": "hip", "name": "hipLaunchKernel", "depth": 4}, "count": 1}]}'
    )
    assert (result := validate(rules, families / "roctx")), said(result)


@pytest.mark.parametrize(
    ("ranks", "passes"), [("0-1", True), ("0,1,7", True), ("", False), ("7", False), ("0-2", False)]
)
def test_only_a_rank_that_is_filtered_out_may_leave_no_files(copy, ranks, passes):
    folder = copy("rank-filter")
    edit_json(folder / "run.json", lambda record: record["environment"].update(ROCPROFSYS_RANK_FILTER_OUTPUT=ranks))
    assert broken_invariants(folder) == (set() if passes else {"file-per-rank"})


def test_a_rank_that_is_chosen_must_leave_files(copy):
    folder = copy("rank-filter")
    for file in (*folder.glob("*-1.*"), max(folder.glob("*.db"))):
        file.unlink()
    assert "none from rank 1" in said(validate("integrity", folder))


def test_the_defect_of_unnamed_threads_does_not_excuse_a_workers_calls(copy):
    """The worker is described in the trace, so its HSA calls must be on its thread in the database too."""
    folder = copy("transpose")
    worker = f"(SELECT max(tid) FROM {{region}} WHERE {named('hipLaunchKernel')})"
    edit_databases(folder, f"UPDATE {{region}} SET tid = 99999 WHERE tid = {worker}")
    assert "hsa-thread-equal" in broken_invariants(folder)


@pytest.mark.parametrize(("in_ten", "fails"), [(6, False), (10, True)])
def test_preemption_lengthens_some_regions_of_a_database_but_not_all(cpu_1_8, tmp_path, in_ten, fails):
    folder = writable_copy(cpu_1_8 / "threads-legacy", tmp_path / "run")
    edit_databases(folder, f"UPDATE {{region}} SET `end` = `end` + 1.5e6 WHERE id % 10 < {in_ten}")
    assert any(name.endswith("-length-equal") for name in broken_invariants(folder)) == fails
