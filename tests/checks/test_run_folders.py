"""A recording of the real profiler, with a record, a ledger and a log written around it."""

import shutil

import pytest
from msgspec.structs import replace
from support import as_rank, edit_database, findings, rule_file, said
from witnesses import CALLS, GPUS, NO_TRANSFERS, PCI, RECORD, SENT, all_to_all, furnish

from harness import UsageError, validate
from harness.run.ledger import Copies
from harness.run.record import Ending, Gpu


def test_a_whole_run_passes_with_no_warning(folder):
    result = validate("gpu-connect", furnish(folder), strict=True, no_skip=True)
    assert result.verdict == "pass", said(result)
    assert {("calls-match-ledger", None), ("xgmi-matches-ledger", None)} <= findings(result, "pass")


@pytest.mark.parametrize(
    ("ending", "reason", "words"),
    [
        (Ending("exited", 3), "crashed", "status 3"),
        (Ending("signalled", 6), "crashed", "SIGABRT"),
        (Ending("timeout", 30), "timeout", "30 s"),
        (Ending("interrupted"), "unfinished", "interrupted"),
        (Ending(), "unfinished", "never finished"),
    ],
)
def test_whole_files_do_not_excuse_a_bad_ending_under_any_rules(folder, tmp_path, ending, reason, words):
    rules = rule_file(tmp_path, {"span": {"kind": "hip"}})
    result = validate(rules, furnish(folder, replace(RECORD, ending=ending), log="the last words\n"))
    assert findings(result, "fail") == {("launch", reason)}
    assert words in said(result)
    assert "the last words" in said(result)


@pytest.mark.parametrize("text", ["", "{", "[]", '{"format": 1}', '{"format": 1, "rules": 3}'])
@pytest.mark.parametrize("name", ["run.json", "ledger-node01-5.json"])
def test_a_damaged_record_or_ledger_fails(folder, name, text):
    (furnish(folder) / name).write_text(text)
    [failure] = (check for check in validate("integrity", folder).checks if check.status == "fail")
    assert (failure.reason, failure.artifact) == ("corrupt", name)


def test_a_record_of_a_later_format_is_refused(folder):
    (folder / "run.json").write_text('{"format": 2}')
    with pytest.raises(UsageError, match="upgrade"):
        validate("integrity", folder)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_records_and_logs_as_editors_save_them(folder, encoding):
    furnish(folder, log="fine\n### ERROR ###\n")
    for file in (folder / "run.json", folder / "console.log"):
        file.write_text(file.read_text(), encoding=encoding, newline="\r\n")
    assert findings(validate("gpu-connect", folder), "fail") == {("log", "crashed")}


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("[12:00:00.000][P:5 T:5][amd_smi.cpp:1 setup][critical] Unsupported amd-smi metric: sdma_usage", "fail"),
        ("\x1b[01;31mSignal 11 caught", "fail"),
        ("terminate called after throwing an instance of 'std::runtime_error'", "fail"),
        ("Insert sample failed", "fail"),
        ("app: error while loading shared libraries: libamdhip64.so.7", "fail"),
        ("Transfer 3: Unexpected mismatch at index 7", "fail"),
        ("Data verification: FAILED", "fail"),
        ("Segmentation fault (core dumped)", "fail"),
        ("perf_event_open: Operation not permitted", "warn"),
        ("Maximum error (infinity norm) is: 2.28882e-05", "pass"),
        ("Exit code: 0", "pass"),
    ],
)
def test_log_lines(folder, line, status):
    assert {c.status for c in validate("integrity", furnish(folder, log=line)).checks if c.id == "log"} == {status}


def test_a_workload_must_print_its_closing_line(folder):
    record = replace(RECORD, workload="transferBench")
    assert findings(validate("gpu-connect", furnish(folder, record, log="half\n")), "fail") == {("log", "missing")}
    assert validate("gpu-connect", furnish(folder, record, log="Result: PASSED\n")).verdict == "pass"


def test_a_rule_sets_own_fail_pattern(folder, tmp_path):
    rules = rule_file(tmp_path, {"span": {"kind": "hip"}}, run={"fail_on": ["60 rounds"]})
    assert findings(validate(rules, folder), "fail") == {("log", "logged-error")}


@pytest.mark.parametrize(
    ("record", "verdict"),
    [
        (None, "skip"),
        (replace(RECORD, gpus=GPUS[:1]), "skip"),
        (replace(RECORD, gpus=GPUS[:1], ending=Ending("exited", 1)), "skip"),
        (replace(RECORD, gpus=[GPUS[0], replace(GPUS[1], usable=False)]), "skip"),
        (replace(RECORD, gpus=GPUS[:1], ending=Ending("signalled", 11)), "fail"),
        (replace(RECORD, gpus=GPUS[:1], ending=Ending()), "fail"),
        (replace(RECORD, gpus=GPUS[:1], ending=Ending("exited", 139)), "fail"),
        (RECORD, "fail"),
    ],
)
def test_no_valid_transfers(tmp_path, record, verdict):
    assert validate("gpu-connect", furnish(tmp_path, record, log=NO_TRANSFERS)).verdict == verdict


def test_a_skip_does_not_hide_a_crash_of_the_profiler(tmp_path):
    assert validate("gpu-connect", furnish(tmp_path, None, log=NO_TRANSFERS + "### ERROR ###")).verdict == "fail"


def test_a_missing_format_fails_unless_the_record_says_why(folder):
    (folder / "rocpd.db").unlink()
    assert ("both-formats", "missing") in findings(validate("gpu-connect", folder), "fail")
    assert validate("gpu-connect", folder / "perfetto-trace.proto").verdict == "pass"
    result = validate("gpu-connect", furnish(folder, replace(RECORD, lacks={"rocpd": "ROCm 6.4 is too old"})))
    assert result.verdict == "pass"
    assert "ROCm 6.4 is too old" in said(result, "skip")


def test_rules_that_apply_to_nothing_do_not_pass(folder, tmp_path):
    rules = rule_file(tmp_path, {"sql": "SELECT 1", "format": "rocpd", "expected_result": 1})
    assert findings(validate(rules, folder / "perfetto-trace.proto"), "fail") == {("something-checked", "missing")}


def test_only_skips_exit_77(folder, tmp_path):
    rules = rule_file(tmp_path, {"metric": "gpu.sdma", "expect": "present", "requires": "sdma_usage"})
    assert validate(rules, furnish(folder, replace(RECORD, lacks={"sdma_usage": "an old driver"}))).exit_code == 77


@pytest.mark.parametrize("calls", [{"hipSetDevice": 61}, {"hipSetDevice": 59}, {"hipFree": 1}])
def test_calls_match_the_ledger_exactly(folder, calls):
    result = validate("gpu-connect", furnish(folder, calls=CALLS | calls))
    assert findings(result, "fail") == {("calls-match-ledger", "mismatch")}
    assert next(iter(calls)) in said(result)


def test_a_library_may_add_calls_of_its_own(folder):
    assert validate("gpu-connect", furnish(folder, calls={"hipSetDevice": 1}, libraries=["hipblas"])).verdict == "pass"


def test_kernels_and_copies_count_only_where_their_domain_was_traced(folder):
    truth = {"kernels": {"copy_kernel": 2}, "copies": [*all_to_all(), Copies("host", PCI[0], "runtime", 1, 4096)]}
    assert validate("gpu-connect", furnish(folder, **truth)).verdict == "pass"
    traced = replace(RECORD, environment={"ROCPROFSYS_ROCM_DOMAINS": "hip_runtime_api,kernel_dispatch,memory_copy"})
    assert findings(validate("gpu-connect", furnish(folder, traced, **truth)), "fail") == {
        ("kernels-match-ledger", "mismatch"),
        ("copies-match-ledger", "mismatch"),
        ("copies-match-calls", "missing"),
    }


def test_unverified_results_fail(folder):
    assert findings(validate("integrity", furnish(folder, verified=False, copies=[])), "fail") == {
        ("launch", "crashed")
    }


@pytest.mark.parametrize(("size", "status"), [(SENT * 1024, "fail"), (SENT * 17, "fail"), (SENT // 1024, "warn")])
def test_growth_far_under_the_ledger_fails_and_far_over_it_may_be_another_job(folder, size, status):
    result = validate("gpu-connect", furnish(folder, copies=all_to_all(size)))
    assert result.verdict == ("fail" if status == "fail" else "pass")
    assert findings(result, status) == {("xgmi-matches-ledger", "mismatch")}


def test_the_ledger_names_gpus_by_pci_address(silent):
    """The profiler's GPU 2 is silent. Here that is the card at the first address."""
    record = replace(RECORD, gpus=[replace(gpu, index=index) for gpu, index in zip(GPUS, (2, 0, 1, 3), strict=True)])
    assert (
        validate("gpu-connect", furnish(silent, record, gpus=PCI[1:], copies=all_to_all(gpus=PCI[1:]))).verdict
        == "pass"
    )
    assert "GPU 2: Expected XGMI read to grow, but it stayed flat" in said(
        validate("gpu-connect", furnish(silent, record, gpus=PCI[:2]))
    )


@pytest.mark.parametrize(("took_part", "verdict"), [(3, "pass"), (4, "fail")])
def test_with_no_map_as_many_gpus_must_move_as_took_part(silent, took_part, verdict):
    result = validate("gpu-connect", furnish(silent, None, gpus=PCI[:took_part]))
    assert result.verdict == verdict
    assert ("two-gpus", "unmapped") in findings(result, "warn")


def test_partitions_of_one_card_are_one_gpu(folder):
    partitions = [Gpu(f"0000:05:00.{n}", "gfx942", 0, n) for n in range(4)]
    result = validate(
        "gpu-connect", furnish(folder, replace(RECORD, gpus=partitions), gpus=[p.pci for p in partitions])
    )
    assert ("two-gpus", "flat") in findings(result, "fail")


@pytest.mark.parametrize(
    ("after", "words"), [(5_000_000, "the profiler lost that traffic"), (0, "profiler is not at fault")]
)
def test_the_driver_says_who_is_at_fault(silent, after, words):
    totals = {when: {PCI[2]: {"read": total, "write": total}} for when, total in (("before", 0), ("after", after))}
    assert words in said(validate("gpu-connect", furnish(silent, replace(RECORD, driver_xgmi=totals))))


@pytest.mark.parametrize(
    ("script", "check", "words"),
    [
        ("DELETE FROM {region} WHERE id = 2", "regions-agree", "1 violation among 180 HIP calls"),
        ("UPDATE {region} SET start = start + 5e6, `end` = `end` + 5e6", "regions-agree", "5 ms later"),
        ("UPDATE {region} SET `end` = start + 1 WHERE id = 2", "regions-agree", "the same end"),
        (
            "UPDATE {arg} SET value = '7' WHERE name = 'sizeBytes'",
            "regions-agree",
            "sizeBytes '268435456' in the trace",
        ),
        ("UPDATE {pmc_event} SET value = value + 1 WHERE id = 2000", "samples-agree", "1 of 46 samples differ"),
        (
            "DELETE FROM {pmc_event} WHERE event_id = 50; DELETE FROM {sample} WHERE event_id = 50",
            "samples-agree",
            "the database lacks 1",
        ),
    ],
)
def test_trace_and_database_disagree(folder, script, check, words):
    edit_database(folder / "rocpd.db", script)
    result = validate("integrity", folder)
    assert findings(result, "fail") == {(check, "mismatch")}
    assert words in said(result)


def test_region_times_that_were_taken_separately_agree(folder):
    edit_database(folder / "rocpd.db", "UPDATE {region} SET start = start - 500000, end = end - 500000")
    assert validate("integrity", folder, strict=True).verdict == "pass"


def ranks(source, folder, numbers):
    folder.mkdir(exist_ok=True)
    for rank in numbers:
        as_rank(source, folder, rank)
    return folder


def test_ranks_that_fail_alike_give_one_finding(silent, tmp_path):
    result = validate("gpu-connect", ranks(silent, tmp_path / "mpi", range(8)))
    failures = [check for check in result.checks if check.status == "fail"]
    assert len(failures) == 4  # two directions, two formats
    assert all(len(check.also_in) == 7 for check in failures)


def test_one_bad_rank_is_not_averaged_away(folder, silent, tmp_path):
    many = ranks(folder, tmp_path / "mpi", range(3))
    ranks(silent, many, [1])
    failing = {check.artifact for check in validate("gpu-connect", many).checks if check.status == "fail"}
    assert failing == {"perfetto-trace-1.proto", "rocpd-1.db"}


def test_a_rank_with_no_output_or_half_of_it(folder, tmp_path):
    many = ranks(folder, tmp_path / "mpi", (0, 1, 3))
    assert "none from rank 2" in said(validate("integrity", many))
    replace(RECORD, ranks=5).save(many)
    assert "none from rank 2, 4" in said(validate("integrity", many))
    (many / "rocpd-1.db").unlink()
    assert "but 1 wrote only perfetto-trace-1.proto" in said(validate("integrity", many))


def test_files_numbered_from_one_warn_of_rank_zero(folder, tmp_path):
    assert "rank 0" in said(validate("integrity", ranks(folder, tmp_path / "mpi", (1, 2))), "warn")


def test_version_1_4_never_leaves_out_a_single_link_metric(folder):
    edit_database(folder / "rocpd.db", "UPDATE {info_pmc} SET name = 'other' WHERE name = 'device_pcie_link_width'")
    for version, status in (("1.4.0", "fail"), ("1.9.0", "warn")):
        replace(RECORD, versions={"profiler": version}).save(folder)
        assert ("pcie-width", "missing") in findings(validate("gpu-connect", folder / "rocpd.db"), status)


def test_traffic_overrules_a_recorded_lack(silent):
    result = validate("gpu-connect", furnish(silent, replace(RECORD, lacks={"xgmi": "an old driver"})))
    assert ("xgmi-read-grows", "flat") in findings(result, "fail")


def test_growth_far_under_the_drivers_warns(folder):
    totals = {when: {PCI[1]: {"read": total}} for when, total in (("before", 0), ("after", 14 * 15_728_640))}
    warnings = said(validate("gpu-connect", furnish(folder, replace(RECORD, driver_xgmi=totals))), "warn")
    assert "GPU 1: Expected XGMI read to grow by about" in warnings
    assert "220,200,960 KB that the driver counted" in warnings


def test_a_log_below_a_record_starts_no_run_of_its_own(folder, silent):
    shutil.move(silent, furnish(folder) / "2026-01-01_10.00")
    result = validate("gpu-connect", folder)
    assert (len(result.runs), result.verdict) == (1, "fail")
