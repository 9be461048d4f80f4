"""The `cpu/*` rule sets and some ordinary programs, on recordings of the real profiler 1.8.0."""

import pytest
from support import edit_database, edit_json, findings, said, writable_copy

from harness import validate
from harness.simulate.faults.trace_editor import encode, read_packets

UNNAMED, SCALED, LACKING = "main-thread-unnamed", "cpu-time-scaled", "legacy-lacks-process-counters"
NO_FILES = None  # this failure names no defect, so that a run with nothing to check can never pass
RUNS = {  # the rule set, the defects that fail it, and those that only warn
    "causal": ("cpu/causal", set(), set()),
    "fork": ("cpu/fork", {"children-unrecorded"}, {"children-unrecorded", UNNAMED}),
    "mpi": ("cpu/mpi", set(), {UNNAMED}),
    "mpi-legacy": ("cpu/mpi-legacy", set(), {"mpi-extra-end"}),
    "resources": ("cpu/resources", {SCALED}, {UNNAMED}),
    "resources-legacy": ("cpu/resources-legacy", {SCALED, LACKING}, {LACKING}),
    "resources-no-driver": ("cpu/resources", {"no-cpu-agent", NO_FILES}, set()),
    "sampling": ("cpu/sampling", set(), {UNNAMED}),
    "sampling-legacy": ("cpu/sampling-legacy", set(), set()),
    "threads": ("cpu/threads", {"ended-thread-named"}, {"thread-limit-stalls", UNNAMED}),
    "threads-legacy": ("cpu/threads-legacy", {"ended-thread-named"}, {"thread-limit-stalls", "ended-thread-named"}),
    "volume": ("cpu/volume", set(), {UNNAMED}),
    "window": ("cpu/window", set(), {UNNAMED}),
    "window-legacy": ("cpu/window-legacy", set(), {"regions-left-open", "end-without-its-start"}),
    "quote": ("integrity", {"quote-aborts-database", NO_FILES}, set()),
    "trace-alone": ("integrity", set(), set()),
    "xz-by-path-1.4": ("integrity", set(), {"program-region-left-open"}),
}


@pytest.fixture
def copy(cpu_1_8, tmp_path):
    return lambda name: writable_copy(cpu_1_8 / name, tmp_path / name)


def defects(result, status):
    return {check.defect for check in result.checks if check.status == status}


def edit_ledgers(folder, change):
    for path in folder.glob("ledger-*.json"):
        edit_json(path, change)


@pytest.mark.parametrize("name", RUNS)
def test_a_real_run_fails_for_known_defects_alone(cpu_1_8, name):
    rules, failing, warning = RUNS[name]
    result = validate(rules, cpu_1_8 / name)
    assert (result.verdict, defects(result, "fail")) == ("fail" if failing else "pass", failing), said(result)
    too_few_experiments = {None} if name == "causal" else set()
    assert defects(result, "warn") == warning | too_few_experiments, said(result, "warn")


@pytest.mark.parametrize("name", ["mpi", "mpi-legacy"])
def test_mpi_counts_that_are_stored_as_text(copy, name):
    def of_bytes(folder):
        return {one.status for one in validate(f"cpu/{name}", folder).checks if one.id == "bytes-match-ledger"}

    folder = copy(name)
    assert of_bytes(folder) == {"pass"}
    database = min(folder.glob("*.db"))
    edit_database(database, "UPDATE {arg} SET value = '5' WHERE name = 'arg1-int'")
    assert "fail" in of_bytes(folder)


@pytest.mark.parametrize(
    ("name", "check", "words"),
    [
        ("window", "window-matches-ledger", "a track with no thread id"),
        ("resources", "counters-match-ledger", "CPU User Time"),
        ("resources-legacy", "counters-match-ledger", "found none"),
        ("resources-legacy", "samples-agree", "6 more series differ"),
        ("quote", "launch", "SIGABRT"),
        ("threads", "log", "thread limit"),
    ],
)
def test_the_same_fault_in_a_later_version_has_no_excuse(copy, name, check, words):
    folder = copy(name)
    edit_json(folder / "run.json", lambda record: record["versions"].update(profiler="3.0.0"))
    log = folder / "console.log"
    log.write_text(log.read_text().replace("v1.8.0", "v3.0.0"))
    result = validate(RUNS[name][0], folder, allow_known_defects=True, strict=True)
    assert (result.verdict, {one.defect for one in result.checks}) == ("fail", {None})
    assert any((one.id, one.status) == (check, "fail") and words in one.message for one in result.checks), said(result)


def test_the_unnamed_main_thread_hides_no_wrong_count(copy):
    folder = copy("volume")
    edit_ledgers(folder, lambda ledger: ledger["threads"][0]["regions"][0].update(count=11))
    failures = [one for one in validate("cpu/volume", folder).checks if one.status == "fail" and not one.defect]
    assert {file.split("-")[0] for one in failures for file in (one.artifact, *one.also_in)} >= {"perfetto", "rocpd"}


def test_the_scaled_cpu_time_hides_no_other_factor(copy):
    folder = copy("resources")
    edit_ledgers(folder, lambda ledger: [one.update(user_time=one["user_time"] * 2) for one in ledger["rests"][1]])
    result = validate("cpu/resources", folder, allow_known_defects=True)
    assert findings(result, "fail") == {("counters-match-ledger", "mismatch")}


def test_a_lost_program_region_is_missed_though_the_command_has_arguments(copy):
    folder = copy("volume")
    edit_database(next(folder.glob("*.db")), "UPDATE {string} SET string = 'other' WHERE string = 'volume'")
    assert "a region around the whole program, found none" in said(validate("cpu/volume", folder))


def test_only_rocprof_sys_must_have_a_program_region(copy):
    folder = copy("volume")
    edit_database(next(folder.glob("*.db")), "UPDATE {string} SET string = 'other' WHERE string = 'volume'")
    edit_json(folder / "run.json", lambda record: record.update(collector="rocprofv3"))
    checks = validate("cpu/volume", folder).checks
    assert "regions-match-ledger" in {check.id for check in checks}
    assert "program-region" not in {check.invariant for check in checks}


def test_a_trace_that_is_shorter_than_the_log_says_is_cut(copy):
    folder = copy("trace-alone")
    trace = next(folder.glob("*.proto"))
    trace.write_bytes(encode(read_packets(trace)[:-2]))  # the only region's beginning and end
    assert ("complete", "truncated") in findings(validate("integrity", folder), "fail")


def test_a_corrupted_start_is_named_beside_a_legacy_trace(cpu_1_8):
    result = validate("cpu/mpi-legacy", cpu_1_8 / "corrupted-start-1.4")
    assert defects(result, "fail") == {"region-start-corrupted"}, said(result)
