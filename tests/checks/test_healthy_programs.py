"""What a user's healthy program may do: end by exit(), print anything, and have any name."""

import re

import pytest
from msgspec.structs import replace
from support import edit_database, findings, said, writable_copy
from trace_edits import edited_trace
from witnesses import RECORD, furnish

from harness import open_run, validate
from harness.profiler.demangled_names import original_names
from harness.run.record import Ending

TRACE, DATABASE, PROFILE = "perfetto-trace-29455.proto", "rocpd-29455.db", "wall_clock-29455.json"
IS_THE_PROGRAM = "name_id IN (SELECT id FROM {string} WHERE string = 'spin')"
USERS = replace(RECORD, command=["rocprof-sys-run", "--", "./app"])


@pytest.fixture
def exits(live_runs, tmp_path):
    return writable_copy(live_runs / "ends-by-exit", tmp_path / "run")


def edit_text(path, pattern, replacement=""):
    path.write_text(re.sub(pattern, replacement, path.read_text()))


def defects_of_a_pass(folder):
    result = validate("integrity", folder, strict=True)
    assert result, said(result)
    return {check.defect for check in result.checks if check.status == "warn"}


WHOLE_LOG, NO_LINE, CLOSED_STDERR = "(?!)", ".*was not stopped.*\n", r"(?s)\[12:46:06\.230\].*"


@pytest.mark.parametrize("lost", [WHOLE_LOG, NO_LINE, CLOSED_STDERR])
def test_a_sampled_program_may_end_by_exit(exits, lost):
    edit_text(exits / "console.log", lost)
    assert defects_of_a_pass(exits) == {"program-region-left-open"}


@pytest.mark.parametrize("lost", [WHOLE_LOG, CLOSED_STDERR])
@pytest.mark.parametrize("category", ["host", "timer_sampling"])
def test_a_lost_end_still_fails(exits, lost, category):
    edit_text(exits / "console.log", lost)
    with edited_trace(exits / TRACE) as (_, slices):
        next(one for one in slices if one.category == category).end.ClearField("track_event")
    assert ("slices-closed", "unclosed-slice") in findings(validate("integrity", exits), "fail")


@pytest.mark.parametrize("lost", [WHOLE_LOG, NO_LINE, CLOSED_STDERR])
def test_the_region_cannot_end_after_the_profiler_does(exits, lost):
    edit_text(exits / "console.log", lost)
    with edited_trace(exits / TRACE) as (_, slices):
        next(one for one in slices if one.category == "host").end.timestamp += 3 * 10**9
    assert ("profile-agrees", "mismatch") in findings(validate("integrity", exits), "fail")


def test_a_region_that_starts_early_is_not_taken_for_one_that_ends_late(exits):
    with (exits / "console.log").open("a") as log:
        log.write("[12:47:00.000][P:29455 T:29455][library.cpp:1 finalize][info] a slow disk delayed this line\n")
    assert defects_of_a_pass(exits) == {"program-region-left-open"}
    with edited_trace(exits / TRACE) as (_, slices):
        next(one for one in slices if one.category == "host").begin.timestamp -= 200_000_000
    edit_database(exits / DATABASE, f"UPDATE {{region}} SET start = start - 200000000 WHERE {IS_THE_PROGRAM}")
    assert ("profile-agrees", "mismatch") in findings(validate("integrity", exits), "fail")


@pytest.mark.parametrize(
    ("program", "lost", "fails"),
    [("spin", CLOSED_STDERR, True), ("./spin", NO_LINE, True), ("./spin", CLOSED_STDERR, False)],
)
def test_in_the_mode_run_only_a_program_named_by_its_path_may_end_late(exits, program, lost, fails):
    edit_text(exits / "console.log", lost)
    replace(open_run(exits).record, mode="run").save(exits)
    with edited_trace(exits / TRACE) as (trace, _):
        for process in (packet.track_descriptor.process for packet in trace.packet):
            if process.process_name:
                process.process_name = program
    edit_database(exits / DATABASE, f"UPDATE {{info_process}} SET command = '{program}'")
    assert (("profile-agrees", "mismatch") in findings(validate("integrity", exits), "fail")) == fails


@pytest.mark.parametrize(("label", "is_explained"), [("wchar_t", True), ("float", False)])
def test_the_profile_demangles_a_programs_name(exits, label, is_explained):
    with edited_trace(exits / TRACE) as (trace, slices):
        next(one for one in slices if one.category == "host").event.name = "w"
        for process in (packet.track_descriptor.process for packet in trace.packet):
            if process.process_name:
                process.process_name = "./w"
    script = "UPDATE {string} SET string = 'w' WHERE string = 'spin'; UPDATE {info_process} SET command = './w'"
    edit_database(exits / DATABASE, script)
    edit_text(exits / "console.log", "'spin'", "'w'")
    edit_text(exits / PROFILE, "spin", label)
    if is_explained:
        assert defects_of_a_pass(exits) == {"names-demangled", "program-region-left-open"}
    else:
        assert findings(validate("integrity", exits), "fail") == {("profile-agrees", "mismatch")}


def test_any_name_that_is_a_types_code_is_recognised():
    profiled, traced = ["float", "int*", "step long 2", "double"], ["f", "Pi", "step l 2", "dd"]
    assert original_names(profiled, traced) == {"float": "f", "int*": "Pi", "step long 2": "step l 2"}


@pytest.mark.parametrize(
    "line",
    [
        "Signal 10 caught",
        "Signal 11 caught",
        "[worker] Signal 15 caught : shutting down",
        "### ERROR ###",
        "### ERROR ### [parser] line 3 skipped",
        "Encountered HIP error 2; retrying with a smaller batch",
        "cache database open failed! using memory",
        "0 tests printed (core dumped) today",
        "retry on: HSA_STATUS_ERROR_MEMORY_FAULT, Memory access fault by GPU",
        "checking that terminate called after throwing is absent",
        "no error while loading shared libraries",
    ],
)
def test_a_program_that_exits_with_0_may_print_what_resembles_a_crash(folder, line):
    assert validate("integrity", furnish(folder, USERS, line), strict=True)
    crashed = validate("integrity", furnish(folder, replace(USERS, ending=Ending("exited", 1)), line))
    assert line in said(crashed)


def test_a_signal_that_is_no_fault_is_no_crash_without_a_record(folder):
    assert validate("integrity", furnish(folder, None, "Signal 10 caught"), strict=True)


@pytest.mark.parametrize(
    "line",
    [
        "[rocprofiler-systems][26960][0] Signal 11 caught : Segmentation fault (Signal sent by the kernel [(nil)])",
        "[1,1]<stderr>:### ERROR ### [rocprofiler-systems][PID=924][TID=0] signal=6 (SIGABRT) abort program",
        "step 3...terminate called after throwing an instance of 'std::bad_alloc'",
        "Memory access fault by GPU node-2 (Agent handle: 0x55) on address 0x7f. Reason: Page not present",
        "Callback: Queue 0x7f aborting with error : HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION: illegal code: 0x2a",
        "Segmentation fault",
        "1: Segmentation fault",
        "Floating point exception (core dumped)",
        "run.sh: line 3:  4242 Aborted                 (core dumped) ./app",
        "make: *** [Makefile:2: all] Segmentation fault (core dumped)",
        "./child: error while loading shared libraries: libamdhip64.so.7: cannot open shared object file",
        "mpirun noticed that process rank 1 with PID 0 on node a exited on signal 11 (Segmentation fault).",
        "[12:00:00.000][P:5 T:5][rocpd_processor.cpp:1 handle][warning] PMC info not registered: device_temp",
    ],
)
def test_a_real_report_of_a_child_or_rank_fails_though_the_program_exits_with_0(folder, line):
    assert {check_id for check_id, _ in findings(validate("integrity", furnish(folder, USERS, line)), "fail")} == {
        "log"
    }
