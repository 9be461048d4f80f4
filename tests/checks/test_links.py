"""Link counters against the ledger, the driver, or nothing. Each used link of the recording carries LINK KB."""

import pytest
from msgspec.structs import replace
from support import TRACES, edit_database, findings, rule_file, run, said
from witnesses import GPUS, PCI, RECORD, all_to_all, furnish

from harness import open_run, validate
from harness.run.ledger import Copies

LINK = 15_728_640


def series_ids(name, gpu):
    gpus = f"SELECT id FROM rocpd_info_agent WHERE type = 'GPU' AND type_index GLOB '{gpu}'"
    return f"SELECT id FROM rocpd_info_pmc WHERE name GLOB 'device_{name}' AND agent_id IN ({gpus})"


def scale(folder, name, factor, gpu="*"):
    """Multiplies the growth of these series in the database, and gives that file."""
    return edit_database(
        folder / "rocpd.db",
        "CREATE TEMP TABLE first AS SELECT pmc_id AS id, min(value) AS level FROM rocpd_pmc_event GROUP BY 1;"
        f"UPDATE {{pmc_event}} SET value = (SELECT level + round((value - level) * {factor}) FROM first"
        f" WHERE first.id = pmc_id) WHERE pmc_id IN ({series_ids(name, gpu)})",
    )


def with_driver(share=1.0):
    """The driver of a machine on which links 1 to 3 of each GPU lead to the others, in order."""
    recording = next(open_run(TRACES / "gpu-connect-legacy").recordings())
    totals, links = ({"before": {}, "after": {}} for _ in range(2))
    for series in (*recording.metric("xgmi.read"), *recording.metric("xgmi.write")):
        pci, way = PCI[series.gpu], series.metric.removeprefix("xgmi.")
        peers = [peer for peer in PCI if peer != pci]
        for when, value in (("before", series.values[0]), ("after", series.values[0] + share * series.growth)):
            own = totals[when].setdefault(pci, {})
            own[way] = own.get(way, 0) + int(value)
            if series.link in (1, 2, 3):
                links[when].setdefault(pci, {}).setdefault(peers[series.link - 1], {})[way] = int(value)
    return replace(RECORD, driver_xgmi=totals, driver_links=links)


def failures(path, rules="gpu-connect", **options):
    return [check for check in validate(rules, path, **options).checks if check.status == "fail"]


@pytest.mark.parametrize(
    ("factor", "verdict"), [(1, "pass"), (0.9, "pass"), (0.5, "fail"), (1.2, "fail"), (15, "fail")]
)
def test_growth_is_held_between_ledger_and_driver(folder, factor, verdict):
    furnish(folder, with_driver())
    result = validate("gpu-connect", scale(folder, "xgmi_*_data_*", factor, gpu=1))
    assert result.verdict == verdict, said(result)
    assert {check.gpu for check in result.checks if check.status == "fail"} <= {1}


def test_another_jobs_traffic_is_no_fault_where_the_driver_counted_it_too(folder):
    assert validate("gpu-connect", furnish(folder, with_driver(), copies=all_to_all(2**20)), strict=True)


def test_the_driver_alone_is_a_witness(folder):
    with_driver(0.5).save(folder)
    assert findings(validate("gpu-connect", folder), "fail") == {("xgmi-matches-ledger", "mismatch")}


@pytest.mark.parametrize("record", [RECORD, None])
@pytest.mark.parametrize(("factor", "gpus"), [(1 / 15, set()), (1 / 20, {2})])
def test_with_a_ledger_alone_a_sixteenth_is_the_least(folder, record, factor, gpus):
    furnish(folder, record)
    assert {check.gpu for check in failures(scale(folder, "xgmi_*_data_*", factor, gpu=2))} == gpus


def test_chatter_fails_unless_the_ledger_or_the_rule_expects_so_little(folder, tmp_path):
    database = scale(folder, "xgmi_*_data_*", 16 / LINK)
    assert {(check.id, check.reason) for check in failures(database)} == {
        ("xgmi-read-grows", "flat"),
        ("xgmi-write-grows", "flat"),
    }
    assert validate(rule_file(tmp_path, {"metric": "xgmi.read", "expect": "grows", "min": 100}), database)
    furnish(folder, copies=all_to_all(32 * 1024))
    assert not failures(database)


def test_a_used_link_that_stays_flat_is_named_with_its_peer(folder):
    furnish(folder, with_driver(), copies=all_to_all(LINK * 1024))
    [failure] = failures(scale(folder, "xgmi_read_data_2", 0, gpu=1))
    assert (failure.reason, failure.gpu, failure.link, failure.peer) == ("flat", 1, 2, 2)
    assert "link 2 (to GPU 2)" in failure.message


def test_without_the_driver_the_other_direction_names_the_link(folder):
    furnish(folder, copies=all_to_all(LINK * 1024))
    scale(folder, "xgmi_*_data_[4-7]", 0)
    assert not failures(folder / "rocpd.db")
    [failure] = failures(scale(folder, "xgmi_write_data_3", 0, gpu=0))
    assert (failure.reason, failure.gpu, failure.link, failure.peer) == ("flat", 0, 3, None)


def test_each_link_leaves_unused_slots_alone(folder, tmp_path):
    rules = rule_file(tmp_path, {"metric": "xgmi.read", "expect": "grows", "each": "link"})
    database = scale(folder, "xgmi_*_data_[4-7]", 0)
    assert {check.link for check in failures(database, rules)} == {4, 5, 6, 7}
    furnish(folder)
    assert not failures(database, rules)
    scale(folder, "xgmi_read_data_1", 0, gpu=3)
    assert [(check.gpu, check.link) for check in failures(database, rules)] == [(3, 1)]


def test_no_xgmi_and_no_reading_at_all_is_no_pass(folder):
    furnish(folder, replace(RECORD, lacks={"xgmi": "no counters"}))
    database = edit_database(folder / "rocpd.db", "UPDATE {pmc_event} SET value = 0")
    assert {(check.id, check.reason) for check in failures(database)} == {("sensors-read", "sentinel")}


def test_a_pcie_total_that_stands_still(folder):
    [failure] = failures(scale(folder, "pcie_bandwidth_acc", 0, gpu=1))
    assert (failure.id, failure.reason, failure.gpu) == ("pcie-total-grows", "flat", 1)
    furnish(folder, copies=[*all_to_all(), Copies("host", PCI[1], "kernel", 1, 2**30)])
    database = scale(folder, "pcie_bandwidth_inst", 0, gpu=1)
    assert "1,048,576 KB of PCIe transfers" in said(validate("gpu-connect", database), "warn")


@pytest.mark.parametrize(("by", "failing"), [("nic", set()), ("kernel", {"xgmi-matches-ledger"})])
def test_what_a_nic_moved_is_not_expected_on_xgmi(folder, by, failing):
    furnish(folder, copies=[*all_to_all(), *(replace(one, by=by, bytes=100 * one.bytes) for one in all_to_all())])
    assert {check.id for check in failures(folder / "rocpd.db")} == failing


def test_an_idle_gpu_that_reads_fully_busy_did_not_take_part(folder):
    scale(folder, "xgmi_*_data_*", 0, gpu=3)
    database = edit_database(
        folder / "rocpd.db", "UPDATE {arg} SET value = '0' WHERE name = 'deviceId' AND value = '3'"
    )
    assert {check.gpu for check in failures(database)} == {3}
    edit_database(database, f"UPDATE {{pmc_event}} SET value = 100 WHERE pmc_id IN ({series_ids('busy_gfx', 3)})")
    assert not failures(database)


def test_a_count_of_gpus_is_of_the_recording(folder, tmp_path):
    assert not validate(rule_file(tmp_path, {"gpus": 8}), folder, gpus=range(8))
    assert validate(rule_file(tmp_path, {"gpus": 4}), folder, gpus=[0])


def test_the_last_line_names_what_could_not_be_checked(folder):
    furnish(folder, replace(RECORD, gpus=[replace(gpu, xgmi_peers=[]) for gpu in GPUS], lacks={"xgmi": "no links"}))
    done = run("validate", "--rules=gpu-connect", scale(folder, "xgmi_*_data_*", 0))
    assert (done.returncode, done.stdout.splitlines()[-1].partition("; ")[2]) == (0, "not checked: XGMI")


def test_links_that_do_not_start_where_the_drivers_do(folder):
    furnish(folder, with_driver())
    shift = f"UPDATE {{pmc_event}} SET value = value + 1e12 WHERE pmc_id IN ({series_ids('xgmi_read_data_[1-7]', 1)})"
    [failure] = failures(edit_database(folder / "rocpd.db", shift))
    assert (failure.id, failure.reason, failure.gpu) == ("xgmi-matches-ledger", "mismatch", 1)


def test_one_weak_link_fails_where_the_drivers_total_bears_the_ledger_out(folder):
    furnish(folder, replace(with_driver(), driver_links={}), copies=all_to_all(LINK * 1024))
    scale(folder, "xgmi_*_data_[4-7]", 0)
    [failure] = failures(scale(folder, "xgmi_read_data_2", 1 / 14, gpu=1))
    assert (failure.gpu, failure.link) == (1, 2)


def test_a_link_that_moves_one_way_only(folder):
    database = scale(folder, "xgmi_read_data_5", 0, gpu=1)
    assert "stayed flat on link 5" in said(validate("gpu-connect", database), "warn")
    furnish(folder)
    assert [(check.gpu, check.link) for check in failures(database)] == [(1, 5)]


@pytest.mark.parametrize(("factor", "reason"), [(-0.001, "decreasing"), (1e9, "out-of-range")])
def test_an_impossible_total_fails_integrity(folder, factor, reason):
    [failure] = failures(scale(folder, "xgmi_read_data_1", factor, gpu=0), "integrity")
    assert (failure.id, failure.reason) == ("readings-possible", reason)
