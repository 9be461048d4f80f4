import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hip_programs import MACHINE, MIB, MS, PID, Program
from msgspec.structs import replace
from support import DATA, SHARED, edit_database, findings, needs_shared, rule_file, run, said
from witnesses import RECORD, furnish

from harness import open_run, validate
from harness.run.record import Gpu
from harness.simulate.faults.spans import dropped, shifted
from harness.simulate.faults.trace_editor import TraceEditor, encode, read_packets

CAUSE_CHECKS = {
    "work-possible",
    "ids-unique",
    "work-has-call",
    "work-in-order",
    "launches-have-kernels",
    "kernels-match-calls",
    "copies-match-calls",
}


def a_graph(program):
    program.call("hipStreamBeginCapture", stream="0x10")
    for _ in range(3):
        program.launch(runs=False)
    program.copy(pieces=())
    program.call("hipStreamEndCapture", stream="0x10")
    for _ in range(4):
        replay = program.call("hipGraphLaunch", stream="0x10")
        for _ in range(3):
            program.kernel(replay)


def memsets_and_copies_by_kernels(program):
    program.kernel(program.call("hipMemsetAsync", sizeBytes=4 * MIB, stream="0x10"), "__amd_rocclr_fillBufferAligned")
    program.kernel(program.copy("DeviceToDevice", pieces=()), "__amd_rocclr_copyBuffer")
    program.copy(size=64, pieces=())


def launches_that_failed(program):
    for _ in range(5):
        program.launch(runs=False, block="{z=1, y=1, x=2048}")
    program.launch(runs=False)
    program.call("hipGetErrorString", hipError="OutOfMemory")


def a_device_that_does_not_exist(program):
    program.call("hipGetDeviceCount", count=4)
    program.call("hipSetDevice", deviceId=9)
    program.launch()


def a_stream_that_is_waited_for_later(program):
    for _ in range(20):
        program.launch(stream="0x20")
    program.launch()
    program.wait()
    program.wait("0x20")


def a_stream_of_another_device(program):
    program.call("hipSetDevice", deviceId=1)
    program.call("hipStreamCreate", stream="0x30")
    program.call("hipSetDevice", deviceId=0)
    program.launch(stream="0x30", gpu=1)
    program.wait("0x30")


def a_handle_given_out_again(program):
    for device in (1, 2):
        program.call("hipSetDevice", deviceId=device)
        program.call("hipStreamCreate", stream="0x30")
        program.launch(stream="0x30", gpu=device)
        program.wait("0x30")
        program.call("hipStreamDestroy", stream="0x30")


def a_device_mask(program):
    program.call("hipSetDevice", deviceId=1)
    program.launch(stream="0x30", gpu=3)


def a_thread_of_its_own(program):
    program.call("hipSetDevice", deviceId=2, tid=PID + 1)
    program.launch(stream="0x30", gpu=2, tid=PID + 1)
    program.launch()


def a_pause(program):
    for _ in range(3):
        program.launch(runs=False)
    program.ids += 50
    program.now += 100 * MS


def a_pause_that_hides_a_change_of_device(program):
    program.kernel(program.call("hipLaunchKernel", stream="0x40"), length=200 * MS)
    program.ids += 10
    program.launch(stream="0x30", gpu=1)
    program.call("hipDeviceSynchronize", program.busy_until["0x30"])


def copies_that_hip_refuses_or_skips(program):
    program.call("hipMemcpyAsync", dst="(null)", src="0x7000", sizeBytes=4 * MIB, kind="HostToDevice", stream="0x10")
    program.call("hipMemcpyAsync", dst="0x7000", src="0x7000", sizeBytes=4 * MIB, kind="DeviceToDevice", stream="0x10")


def a_split_copy(program):
    program.copy(pieces=[(None, 0, 2 * MIB)] * 2)


def a_copy_through_the_host(program):
    program.copy("DeviceToDevice", pieces=[(0, None, 4 * MIB), (None, 1, 4 * MIB)])
    program.call("hipMallocManaged")


def a_copy_of_no_stated_kind(program):
    program.copy("Default", pieces=[(0, None, 4 * MIB)])


def a_memset(program, address="0x7000", gpu=0):
    call = program.call("hipMemsetAsync", dst=address, sizeBytes=4 * MIB, stream="0x10")
    if gpu is not None:
        program.kernel(call, "__amd_rocclr_fillBufferAligned", gpu=gpu)


def a_memset_of_host_memory(program):
    a_memset(program)
    program.call("hipHostMalloc")
    a_memset(program, "0x9000", gpu=None)


def a_rectangle(program, height=1024):
    call = program.call("hipMemcpy2DAsync", width=4096, height=height, kind="HostToDevice", stream="0x10")
    program.work(call, destination=MACHINE.gpus[0], bytes=4 * MIB)


def a_peer_copy(program, source=0, destination=1):
    call = program.call("hipMemcpyPeerAsync", srcDevice=0, dstDeviceId=1, sizeBytes=4 * MIB, stream="0x10")
    program.work(call, source=MACHINE.gpus[source], destination=MACHINE.gpus[destination], bytes=4 * MIB)


def a_stream_that_waits_for_another(program, too_soon=0):
    kernel = program.launch(stream="0x20")
    program.call("hipEventRecord", event="0x70", stream="0x20")
    program.call("hipStreamWaitEvent", event="0x70", stream="0x10")
    program.call("hipStreamSynchronize", kernel.end - too_soon, stream="0x10")


def overlapping_streams(program, between=(), first="0x20", second="0x10"):
    """The second kernel starts about 3 ms before the first one ends. Each of `between` is a call and its stream."""
    program.call("hipStreamCreate", stream="0x30")
    program.call("hipStreamCreateWithFlags", stream="0x40", flags=1)
    program.launch(stream=first, runs=False)
    program.kernel(program.done.calls[-1], length=(4 + len(between)) * MS)
    for name, stream in between:
        program.call(name, event="0x70", **({"stream": stream} if stream else {}))
    program.launch(stream=second)
    program.wait(first)
    program.wait(second)


RECORD_EVENT, WAIT_FOR_EVENT = ("hipEventRecord", "0x20"), ("hipStreamWaitEvent", "0x10")


def an_event_that_is_recorded_again(program):
    overlapping_streams(program, [RECORD_EVENT, ("hipEventRecord", "0x40"), WAIT_FOR_EVENT])


def a_new_event_with_an_old_handle(program):
    overlapping_streams(program, [RECORD_EVENT, ("hipEventDestroy", None), WAIT_FOR_EVENT])


def the_null_stream_after_a_non_blocking_stream(program):
    overlapping_streams(program, first="0x40", second="0x0")


def a_non_blocking_stream_after_the_null_stream(program):
    overlapping_streams(program, first="0x0", second="0x40")


HEALTHY = [
    overlapping_streams,
    an_event_that_is_recorded_again,
    a_new_event_with_an_old_handle,
    the_null_stream_after_a_non_blocking_stream,
    a_non_blocking_stream_after_the_null_stream,
    a_memset_of_host_memory,
    a_rectangle,
    a_peer_copy,
    a_stream_that_waits_for_another,
    a_graph,
    memsets_and_copies_by_kernels,
    launches_that_failed,
    a_device_that_does_not_exist,
    a_stream_that_is_waited_for_later,
    a_stream_of_another_device,
    a_handle_given_out_again,
    a_device_mask,
    a_thread_of_its_own,
    a_pause,
    a_pause_that_hides_a_change_of_device,
    copies_that_hip_refuses_or_skips,
    a_split_copy,
    a_copy_through_the_host,
    a_copy_of_no_stated_kind,
]


def result_of(habit, folder, dialect="cached"):
    program = Program().some_work()
    habit(program)
    program.wait()
    return validate("integrity", program.write(folder, dialect))


@pytest.mark.parametrize("dialect", ["cached", "legacy"])
@pytest.mark.parametrize("habit", HEALTHY)
def test_a_healthy_habit_passes_every_check(habit, dialect, tmp_path):
    result = result_of(habit, tmp_path, dialect)
    assert result.verdict == "pass", said(result)
    assert {check.id for check in result.checks if check.status == "pass"} >= CAUSE_CHECKS


def test_launches_that_nobody_waited_for_may_lack_their_kernels(tmp_path):
    program = Program().some_work()
    for _ in range(5):
        program.launch(runs=False)
    assert validate("integrity", program.write(tmp_path)).verdict == "pass"


@pytest.mark.parametrize(("untraced", "applied"), [("kernels", "work-in-order"), ("calls", "work-possible")])
def test_a_domain_that_was_not_traced_is_not_judged(untraced, applied, tmp_path):
    program = Program().some_work()
    getattr(program.done, untraced).clear()
    result = validate("integrity", program.write(tmp_path))
    ids = {check.id for check in result.checks}
    assert (result.verdict, applied in ids, "launches-have-kernels" in ids) == ("pass", True, False)


def early(program):
    program.move(program.launch(), -200_000)


def late(program):
    kernel = program.launch()
    program.wait()
    program.move(kernel, 200_000)


def late_for_its_event(program):
    kernel = program.launch()
    program.call("hipEventRecord", event="0x70", stream="0x10")
    program.call("hipEventSynchronize", kernel.end, event="0x70")
    program.move(kernel, 200_000)


def late_for_the_device(program):
    kernel = program.launch()
    program.call("hipDeviceSynchronize", kernel.end)
    program.move(kernel, 200_000)


def late_for_a_small_copy_on_the_null_stream(program):
    program.call("hipStreamCreate", stream="0x30")
    program.launch(stream="0x30")
    program.call("hipMemcpy", sizeBytes=64, kind="DeviceToHost")


def out_of_turn(program):
    program.launch()
    program.move(program.launch(), -3 * MS)


def a_copy_out_of_turn(program):
    program.launch()
    program.copy()
    program.move(program.done.copies[-1], -3 * MS)


def a_kernel_ahead_of_a_copy(program):
    program.copy()
    program.move(program.launch(), -3 * MS)


def calls_lost_again_and_again(program):
    for _ in range(3):
        for _ in range(5):
            program.launch()
            program.done.calls.pop()
        program.launch()


def on_another_gpu_before_a_pause(program):
    program.launch(gpu=1)
    program.wait()
    program.ids += 10


def a_module_launch_of_other_sizes(program):
    sizes = {f"{what}Dim{axis}": 2 for what in ("grid", "block") for axis in "XYZ"}
    program.kernel(program.call("hipModuleLaunchKernel", func="0x6000", stream="0x10", **sizes))


def one_replay_lost(program):
    program.kernel(program.call("hipGraphLaunch", graphExec="0x99", stream="0x10"))
    program.call("hipGraphLaunch", graphExec="0x99", stream="0x10")


@pytest.mark.parametrize(
    ("fault", "check", "reason"),
    [
        (early, "work-in-order", "out-of-range"),
        (late, "work-in-order", "out-of-range"),
        (late_for_its_event, "work-in-order", "out-of-range"),
        (late_for_the_device, "work-in-order", "out-of-range"),
        (late_for_a_small_copy_on_the_null_stream, "work-in-order", "out-of-range"),
        (lambda program: a_stream_that_waits_for_another(program, 200_000), "work-in-order", "out-of-range"),
        (lambda program: a_rectangle(program, height=2048), "copies-match-calls", "mismatch"),
        (lambda program: a_peer_copy(program, source=1, destination=0), "copies-match-calls", "mismatch"),
        (lambda program: a_memset(program, gpu=1), "kernels-match-calls", "mismatch"),
        (lambda program: [a_memset(program, gpu=gpu) for gpu in (0, None)], "launches-have-kernels", "missing"),
        (out_of_turn, "work-in-order", "out-of-range"),
        (a_copy_out_of_turn, "work-in-order", "out-of-range"),
        (a_kernel_ahead_of_a_copy, "work-in-order", "out-of-range"),
        (lambda program: overlapping_streams(program, [RECORD_EVENT, WAIT_FOR_EVENT]), "work-in-order", "out-of-range"),
        (lambda program: overlapping_streams(program, first="0x30", second="0x0"), "work-in-order", "out-of-range"),
        (lambda program: overlapping_streams(program, first="0x0", second="0x30"), "work-in-order", "out-of-range"),
        (lambda program: program.copy(name="hipMalloc"), "work-in-order", "out-of-range"),
        (calls_lost_again_and_again, "work-has-call", "orphan"),
        (on_another_gpu_before_a_pause, "kernels-match-calls", "mismatch"),
        (a_module_launch_of_other_sizes, "kernels-match-calls", "mismatch"),
        (one_replay_lost, "launches-have-kernels", "missing"),
        (lambda program: program.copy(size=2**36, pieces=[(None, 0, 2**36)]), "work-possible", "out-of-range"),
        (lambda program: program.copy(pieces=[(None, None, 4 * MIB)]), "copies-match-calls", "mismatch"),
        (lambda program: program.launch(runs=False), "launches-have-kernels", "missing"),
        (lambda program: program.kernel(program.done.calls[-2]), "launches-have-kernels", "duplicate"),
        (lambda program: program.launch(gpu=1), "kernels-match-calls", "mismatch"),
        (lambda program: program.launch(block="{z=1, y=1, x=64}"), "kernels-match-calls", "mismatch"),
        (lambda program: program.kernel(program.call("hipGetLastError")), "work-has-call", "mismatch"),
        (lambda program: program.copy("DeviceToHost"), "copies-match-calls", "mismatch"),
        (lambda program: program.copy(size=8 * MIB), "copies-match-calls", "mismatch"),
        (lambda program: program.copy(pieces=()), "copies-match-calls", "missing"),
    ],
)
def test_a_fault_that_both_files_share_fails_in_each(fault, check, reason, tmp_path):
    failures = [one for one in result_of(fault, tmp_path).checks if (one.id, one.status) == (check, "fail")]
    assert {(one.artifact, one.reason) for one in failures} == {("perfetto-trace.proto", reason), ("rocpd.db", reason)}


def test_a_failure_shows_the_pair(tmp_path):
    program = Program()
    kernel = program.launch()
    program.wait()
    program.move(kernel, 3 * MS)
    folder = program.write(tmp_path / "run")
    done = run("validate", "--rules=integrity", folder, "--json=-", "--html", tmp_path / "page.html")
    failure = next(check for check in json.loads(done.stdout)["checks"] if check["status"] == "fail")
    assert "end before the call that waited for it returns, found 1 violation among 1" in failure["message"]
    assert (
        "ends 2.999 ms too late: hipLaunchKernel (id 1) from 0.001000 to 0.002000 s, kernel scale" in failure["message"]
    )
    assert [(bar["role"], bar["start"], bar["end"]) for bar in failure["timeline"]] == [
        ("call", 1_000_000, 2_000_000),
        ("work", 4_020_000, 9_020_000),
        ("wait", 2_001_000, 6_021_000),
    ]
    assert (tmp_path / "page.html").read_text().count('<rect class="bar ') == 3


def test_a_rule_sets_the_clocks_tolerance(tmp_path):
    program = Program().some_work()
    early(program)
    rules = rule_file(tmp_path, {"cause": "order", "max_clock_skew_ns": 200_000})
    assert validate(rules, program.write(tmp_path / "run")).verdict == "pass"


def test_the_ledger_counts_kernels_for_each_gpu(tmp_path):
    folder = Program().some_work().write(tmp_path / "run")
    rules = rule_file(tmp_path, {"ledger": "kernels"}, run={"env": {"ROCPROFSYS_ROCM_DOMAINS": "kernel_dispatch"}})
    verdicts = []
    for counts in ({"0000:05:00.0": 3}, {"0000:05:00.0": 2, "0000:27:00.0": 1}):
        furnish(folder, None, kernels={"scale": 3}, kernels_by_gpu=counts)
        verdicts.append(validate(rules, folder))
    assert [result.verdict for result in verdicts] == ["pass", "fail"]
    assert "on the GPU that ranks #2 by launch count: expected 1, found 0" in said(verdicts[1])


@pytest.mark.parametrize(
    ("edit", "check"),
    [
        ("UPDATE {arg} SET value = NULL WHERE name = 'kind'", "regions-agree"),
        ("UPDATE {arg} SET value = 'abc' WHERE name = 'deviceId'", "regions-agree"),
        ("DELETE FROM {arg} WHERE name = 'sharedMemBytes'", "regions-agree"),
        ("UPDATE {kernel_dispatch} SET agent_id = agent_id + 1", "kernels-agree"),
        ("UPDATE {memory_copy} SET size = 'large'", "copies-agree"),
    ],
)
def test_a_detail_that_only_the_database_has_wrong(edit, check, tmp_path):
    edit_database(Program().some_work().write(tmp_path) / "rocpd.db", edit)
    assert (check, "mismatch") in findings(validate("integrity", tmp_path), "fail")


@pytest.mark.parametrize(
    ("edit", "check", "status"),
    [
        ("UPDATE {arg} SET value = NULL WHERE name = 'kind'", "work-possible", "fail"),
        ("UPDATE {kernel_dispatch} SET tid = (SELECT max(id) FROM {info_thread})", "kernels-match-calls", "fail"),
        (
            "UPDATE {kernel_dispatch} SET stream_id = 0; UPDATE {memory_copy} SET stream_id = 0",
            "kernels-match-calls",
            "warn",
        ),
    ],
)
def test_a_database_on_its_own(edit, check, status, tmp_path):
    program = Program().some_work()
    program.call("hipGetLastError", tid=PID + 1)
    database = edit_database(program.write(tmp_path) / "rocpd.db", edit)
    assert check in {id for id, _ in findings(validate("integrity", database), status)}


@needs_shared
@pytest.mark.parametrize("file", ["*.proto", "*.db"])
def test_columns_of_a_real_run(file):
    [recording] = open_run(next((DATA / "real/w7800-transpose").rglob(file))).recordings()
    kernels, calls = recording.kernels, recording.hip_calls
    assert (len(kernels), set(kernels.gpu)) == (1004, {0})
    assert set(kernels.correlation_id) <= set(calls.correlation_id)
    assert set(kernels.thread) <= set(calls.thread) - {-1}
    assert (kernels.workgroup == (32, 32, 1)).all(axis=1).sum() == 1000
    assert list(recording.copies.direction).count("host-to-device") == 24


@needs_shared
@pytest.mark.parametrize(
    ("name", "edit", "check"),
    [
        ("hip", shifted(5 * 10**9), "work-in-order"),
        ("hipLaunchKernel", dropped, "work-has-call"),
        ("MEMORY_COPY_DEVICE_TO_HOST", dropped, "copies-match-calls"),
    ],
)
def test_a_real_trace_with_hsa_calls(name, edit, check, tmp_path):
    path = Path(shutil.copyfile(DATA / "real/rocprofv3-gfx1035/output_results.pftrace", tmp_path / "results.pftrace"))
    editor = TraceEditor(path)
    editor.spans = [new for span in editor.spans for new in (edit(span) if span.name.startswith(name) else [span])]
    editor.save()
    assert check in {id for id, _ in findings(validate("integrity", path), "fail")}


# One reference case edits a `node_id` on kernels, which neither the real profiler nor the mock writes.
MAKE_CASES = """
import pathlib, sys, make_cases

def all_kernels_on_gpu_0(run):
    make_cases.renumber_kernel_tracks(run, lambda gpu: 0)
    run.sql("UPDATE @kernel_dispatch SET agent_id = (SELECT min(agent_id) FROM @kernel_dispatch)")

make_cases.all_kernels_on_gpu_0 = all_kernels_on_gpu_0
folder = pathlib.Path(sys.argv[1])
make_cases.write_cases(make_cases.catalogue(folder), folder)
"""


@needs_shared
@pytest.mark.slow
def test_the_reference_cases(tmp_path):
    subprocess.run([sys.executable, "-B", "-c", MAKE_CASES, tmp_path], cwd=SHARED / "tools", check=True)
    cases = json.loads((tmp_path / "cases.json").read_text())
    assert {case["topic"] for case in cases} == {"links", "gpu-work"}
    for case in cases:
        result = validate(case["rules"], tmp_path / case["name"])
        assert result.verdict == case["verdict"], case
        assert not case["reasons"] or {reason for _, reason in findings(result, "fail")} & {*case["reasons"]}, case


@pytest.mark.parametrize(("id_step", "failures"), [(-1, set()), (1, set()), (0, {"no-duplicates"})])
def test_two_threads_on_one_track_may_enter_a_function_at_once(tmp_path, id_step, failures):
    program = Program().some_work()
    program.ids += 1
    first = program.call("hipGetLastError")
    second = replace(first, start=first.start + 100, end=first.end + 100, tid=PID + 1, call=first.call + id_step)
    program.done.calls.append(second)
    result = validate("integrity", program.write(tmp_path) / "perfetto-trace.proto")
    assert {check.id for check in result.checks if check.status == "fail"} - {"ids-unique"} == failures


def test_one_stream_booked_as_stream_0_beside_others_fails(tmp_path):
    program = Program().some_work()
    program.launch(stream="0x20")
    program.wait("0x20")
    last = "UPDATE {kernel_dispatch} SET stream_id = 0 WHERE id = (SELECT max(id) FROM {kernel_dispatch})"
    database = edit_database(program.write(tmp_path) / "rocpd.db", last)
    assert "The first is on stream 0" in said(validate("integrity", database))


@pytest.mark.parametrize(("rocm", "status"), [("6.4.0", "warn"), ("7.0.0", "fail")])
def test_all_work_on_stream_0_fails_where_the_profiler_follows_streams(tmp_path, rocm, status):
    folder = Program().some_work().write(tmp_path)
    edit_database(
        folder / "rocpd.db", "UPDATE {kernel_dispatch} SET stream_id = 0; UPDATE {memory_copy} SET stream_id = 0"
    )
    replace(RECORD, versions={"rocm": rocm}).save(folder)
    assert "The first is on stream 0" in said(validate("integrity", folder / "rocpd.db"), status)


def test_a_kernel_of_another_thread_fails_in_a_trace(tmp_path):
    program = Program().some_work()
    program.call("hipGetLastError", tid=PID + 1)
    packets = read_packets(path := program.write(tmp_path, "legacy") / "perfetto-trace.proto")
    [begin] = (packet for packet in packets if packet.timestamp == program.done.kernels[1].start)
    begin.track_event.debug_annotations.add(name="tid", uint_value=PID + 1)
    path.write_bytes(encode(packets))
    assert f"The first has thread {PID + 1} instead of {PID}" in said(validate("integrity", path))


@pytest.mark.parametrize(("destination", "fails"), [(1, False), (2, True)])
def test_the_runs_record_tells_a_lone_peer_copys_ends(tmp_path, destination, fails):
    program = Program()
    a_peer_copy(program, destination=destination)
    program.wait()
    folder = program.write(tmp_path)
    gpus = [Gpu(gpu.pci, "gfx942", index, index) for index, gpu in enumerate(MACHINE.gpus)]
    replace(RECORD, gpus=gpus).save(folder)
    assert (
        "source and destination GPUs that its call specified" in said(validate("integrity", folder / "rocpd.db"))
    ) == fails
