"""The status of each kind of data, and the kernels that took the most time."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from hip_programs import MS, Program
from msgspec.structs import replace
from support import TRACES, as_rank, edit_database, rule_file, writable_copy
from witnesses import CALLS, RECORD, furnish

from harness import validate
from harness.run.record import Ending
from harness.simulate.faults import CATALOGUE
from harness.simulate.faults.specimen import Need, Specimen

XGMI = {"xgmi.read", "xgmi.write"}


def table(result):
    return {row.kind: row for row in result.runs[0].data}


def having(result, status):
    return {row.kind for row in result.runs[0].data if row.status == status}


def ask(database, statement):
    with closing(sqlite3.connect(f"file:{database}?immutable=1", uri=True)) as connection:
        return connection.execute(statement).fetchall()


def test_only_a_comparison_that_ran_verifies(folder):
    alone = validate("gpu-connect", folder)
    assert not having(alone, "verified") | having(alone, "wrong")
    assert having(alone, "absent") == {"kernels", "copies", "allocations", "stacks", "counters"}
    assert (table(alone)["calls"].records, table(alone)["calls"].compared_with) == (180, ("database", "trace"))
    assert having(validate("integrity", furnish(folder)), "verified") == {"calls"}  # it does not compare the traffic
    result = validate("gpu-connect", folder)
    assert having(result, "verified") == {"calls", *XGMI}
    assert table(result)["xgmi.read"].compared_with == ("ledger", "database", "trace")


def test_a_process_with_no_ledger_leaves_its_data_unverified(tmp_path):
    for rank in (0, 1):
        as_rank(TRACES / "gpu-connect-legacy", tmp_path, rank)
        (tmp_path / f"perfetto-trace-{rank}.proto").unlink()
    edit_database(tmp_path / "rocpd-1.db", "UPDATE {info_process} SET pid = 6")
    calls = table(validate("integrity", furnish(tmp_path, record=None).glob("*.db")))["calls"]
    assert (calls.records, calls.status, calls.compared_with) == (360, "consistent", ("ledger",))


def test_allocations_are_verified_only_by_a_ledger_that_lists_them(formats, real_stack):
    assert table(validate(paths=formats / "transferbench"))["allocations"].status == "verified"
    assert table(validate(paths=real_stack / "rocprofv3-transferbench"))["allocations"].status == "consistent"


def test_a_failure_makes_only_its_own_kind_wrong(folder):
    result = validate("gpu-connect", furnish(folder, calls={**CALLS, "hipSetDevice": 61}))
    assert (having(result, "wrong"), having(result, "verified")) == ({"calls"}, XGMI)
    assert table(result)["calls"].note == "failed calls-match-ledger"


def test_an_accepted_failure_and_a_known_defect_are_still_wrong(silent, tmp_path):
    site = tmp_path / "site.json"
    site.write_text(json.dumps({"known_failures": [{"check": "*", "reason": "reported"}]}))
    accepted, defective = validate("gpu-connect", silent, site=site), validate(paths=TRACES / "gpu-connect-cached")
    assert accepted and having(accepted, "wrong") >= XGMI and "calls" in having(accepted, "consistent")
    assert defective and having(defective, "wrong") == XGMI


def test_a_defect_that_is_reported_once_taints_each_kind(real_stack):
    assert having(validate(paths=real_stack / "1.8-stress"), "wrong") == {"calls", "regions"}


@pytest.mark.parametrize("name", ["perfetto-trace.proto", "rocpd.db"])
def test_a_cut_file_leaves_nothing_to_trust(folder, tmp_path, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-1000])
    result = validate(rule_file(tmp_path, {"span": {"kind": "hip"}}), furnish(folder))
    assert {row.status for row in result.runs[0].data if row.records} == {"wrong"}


@pytest.mark.parametrize(("ending", "status"), [(Ending("exited", 3), "verified"), (Ending("signalled", 11), "wrong")])
def test_a_crash_concerns_the_data_and_an_exit_status_does_not(folder, ending, status):
    result = validate("integrity", furnish(folder, replace(RECORD, ending=ending)))
    assert (result.verdict, table(result)["calls"].status) == ("fail", status)


def test_a_metric_that_is_never_supported_is_unusable(real_stack):
    assert having(validate(paths=real_stack / "1.4-gpu-connect"), "unusable") == {"gpu.mm_busy"}


def test_launches_with_no_kernel_are_pointed_out(tmp_path):
    program = Program()
    program.copy()
    for _ in range(1000):
        program.launch(runs=False)
    program.wait()
    kernels = table(validate(paths=program.write(tmp_path) / "rocpd.db"))["kernels"]
    assert (kernels.records, kernels.status) == (0, "absent")
    assert kernels.note == "the calls include 1,000 launches, but no kernel is recorded"


def test_a_users_check_concerns_what_it_selects(folder, tmp_path):
    for check, wrong in (
        ({"span": {"name": "hipSetDevice"}, "count": 1}, {"calls"}),
        ({"span": {"kind": "kernel"}}, {"kernels"}),
        ({"metric": "gpu.power", "expect": "between", "max": 1}, {"gpu.power"}),
        ({"metric": "gpu.powre", "expect": "present"}, set()),
    ):
        result = validate(rule_file(tmp_path, check), folder)
        assert not result and having(result, "wrong") == wrong


def test_rules_that_only_ask_sql_make_no_claim(folder, tmp_path):
    rules = rule_file(tmp_path, {"sql": "SELECT 1", "format": "rocpd", "comparison": "equals", "expected_result": 1})
    assert validate(rules, folder).runs[0].data == ()


@pytest.mark.parametrize("name", ["rocpd", "perfetto"])
def test_kernel_times_are_those_of_the_database(virtual, name):
    [database] = (virtual / "transferbench").rglob("*.db")
    [file] = (virtual / "transferbench").rglob(f"{name}*")
    expected = ask(database, "SELECT COUNT(*), SUM(`end` - start) FROM kernels GROUP BY name ORDER BY 2 DESC")
    assert expected and [(one.launches, one.total) for one in validate("integrity", file).runs[0].kernels] == expected


def test_kernel_times_add_up_over_processes(tmp_path):
    for rank, names in enumerate((["a", "b", "b"], ["b", "c"])):
        program = Program()
        for name in names:
            program.kernel(program.call("hipLaunchKernel"), name)
        program.write(own := tmp_path / f"written-{rank}")
        (folder := tmp_path / "run").mkdir(exist_ok=True)
        shutil.copyfile(next(own.rglob("*.db")), folder / f"rocpd-{rank}.db")
    kernels = validate(paths=folder).runs[0].kernels
    assert [(one.name, one.launches, one.total) for one in kernels] == [
        ("b()", 3, 15 * MS),
        ("a()", 1, 5 * MS),
        ("c()", 1, 5 * MS),
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "wrong"),
    [
        ("kernel-lost", {"kernels"}),
        ("no-kernels", {"kernels"}),
        ("kernel-doubled", {"kernels"}),
        ("copy-size-against-call", {"copies"}),
        ("db-loses-allocations", {"allocations"}),
        ("db-call-renamed", {"calls"}),
        ("power-in-microwatts", {"gpu.power"}),
        ("samples-doubled", {"gpu.busy", "gpu.umc_busy", "gpu.mm_busy", "gpu.power", "gpu.temperature"}),
    ],
)
def test_a_fault_concerns_the_data_that_it_changed(virtual, tmp_path, fault, wrong):
    folder = writable_copy(virtual / "transferbench", tmp_path / "run")
    files = {"perfetto": folder / "perfetto-trace.proto", "rocpd": folder / "rocpd.db"}
    CATALOGUE[fault].apply(Specimen(files, dict.fromkeys(Need, True)))
    assert having(validate(paths=folder), "wrong") == {*wrong, "gpu.memory"}  # a known defect scales the memory use
