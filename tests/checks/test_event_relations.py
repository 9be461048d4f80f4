"""What one file's events say about each other: graphs, allocations, names, owners and lifetimes."""

import shutil

import pytest
from hip_programs import BLOCK, MACHINE, MIB, MS, PID, Program
from msgspec.structs import replace
from support import DATA, edit_database, needs_shared, writable_copy

from harness import validate
from harness.simulate.faults.trace_editor import encode, read_packets


def broken(path, status="fail"):
    return {check.invariant for check in validate("integrity", path).checks if check.status == status}


def node(program, blocks, stream="0x10", tid=PID):
    sizes = {"numBlocks": f"{{z=1, y=1, x={blocks}}}", "dimBlocks": BLOCK}
    program.call("hipLaunchKernel", function_address="0x5000", stream=stream, tid=tid, **sizes)


def replay(program, blocks, graph="0x99", name="scale"):
    call = program.call("hipGraphLaunch", graphExec=graph, stream="0x10")
    for count in blocks:
        kernel = program.kernel(call, name)
        program.done.kernels[-1] = replace(kernel, grid=(256 * count, 1, 1))


def one_stream(program):
    program.call("hipStreamBeginCapture", stream="0x10")
    for blocks in (1, 2, 3):
        node(program, blocks)
    program.call("hipStreamEndCapture", stream="0x10", pGraph="0x7ff0")


def forked(program):
    program.call("hipStreamBeginCapture", stream="0x10")
    node(program, 1)
    program.call("hipEventRecord", event="0x70", stream="0x10")
    program.call("hipStreamWaitEvent", event="0x70", stream="0x20")
    node(program, 2, "0x20")
    node(program, 3)
    program.call("hipStreamEndCapture", stream="0x10", pGraph="0x7ff0")


def edited(program):
    one_stream(program)
    program.call("hipGraphAddKernelNode")


def two_at_once(program, graph="0x7ff0"):
    program.call("hipStreamBeginCapture", stream="0x10")
    program.call("hipStreamBeginCapture", stream="0x20", tid=PID + 1)
    node(program, 1)
    node(program, 2, "0x20", PID + 1)
    program.call("hipStreamEndCapture", stream="0x10", pGraph=graph)
    program.call("hipStreamEndCapture", stream="0x20", pGraph="0x7ff8", tid=PID + 1)
    program.call("hipGraphInstantiate", pGraphExec="0x99", graph="0x88")


def two_with_handles(program):
    two_at_once(program, graph="0x88")


@pytest.mark.parametrize(
    ("capture", "blocks", "name", "is_healthy"),
    [
        (one_stream, (1, 2, 3), "scale", True),
        (one_stream, (2, 3), "scale", False),
        (one_stream, (1, 2, 3, 3), "scale", False),
        (one_stream, (1, 3, 2), "scale", False),
        (one_stream, (1, 2, 3), "shift", False),
        (forked, (1, 3, 2), "scale", True),
        (forked, (1, 3, 3), "scale", False),
        (edited, (1, 2, 3, 4), "scale", True),
        (two_at_once, (2,), "scale", True),
        (two_at_once, (1, 2), "scale", False),
        (two_with_handles, (1,), "scale", True),
        (two_with_handles, (2,), "scale", False),
    ],
)
def test_a_replay_equals_its_capture(capture, blocks, name, is_healthy, tmp_path):
    program = Program().some_work()
    capture(program)
    replay(program, blocks, name=name)
    program.wait()
    assert broken(program.write(tmp_path, "legacy")) == (set() if is_healthy else {"replay-equals-capture"})


def test_a_gpu_whose_launches_all_differ_must_have_kernels(tmp_path):
    program = Program().some_work()
    program.call("hipSetDevice", deviceId=1)
    for stream in ("0x20", "0x30", "0x40"):
        program.launch(stream, runs=False)
    program.call("hipDeviceSynchronize", program.now + MS)
    assert broken(program.write(tmp_path)) == {"launch-has-kernel"}


def edited_copy(folder, tmp_path, script):
    [database] = folder.glob("*.db")
    return edit_database(shutil.copyfile(database, tmp_path / database.name), script)


def renamed(old, new):
    return f"UPDATE {{string}} SET string = {new} WHERE string = '{old}'"


OF_MALLOC = """type = 'ALLOC' AND event_id IN (
    SELECT e.id FROM {event} e JOIN {event} c ON c.stack_id = e.parent_stack_id
    JOIN {region} r ON r.event_id = c.id JOIN {string} s ON s.id = r.name_id WHERE s.string = 'hipMalloc')"""
FREES = "name_id IN (SELECT id FROM {string} WHERE string = 'hipFree')"


@pytest.mark.parametrize(
    ("script", "invariant"),
    [
        (f"UPDATE {{memory_allocate}} SET size = size - 1 WHERE {OF_MALLOC}", "allocation-fits-call"),
        (f"UPDATE {{memory_allocate}} SET size = size * 1000 WHERE {OF_MALLOC}", "allocation-fits-call"),
        (f"DELETE FROM {{memory_allocate}} WHERE {OF_MALLOC}", "allocation-fits-call"),
        (f"UPDATE {{memory_allocate}} SET agent_id = 0 WHERE {OF_MALLOC}", "allocation-on-chosen-gpu"),
        ("UPDATE {memory_allocate} SET start = start + 5e7, `end` = `end` + 5e7", "allocation-within-call"),
        ("UPDATE {memory_allocate} SET size = 0", "allocation-size-possible"),
        (f"UPDATE {{memory_allocate}} SET size = 1 << 41 WHERE {OF_MALLOC}", "allocation-size-possible"),
        ("UPDATE {memory_allocate} SET address = 4096 WHERE type = 'ALLOC'", "allocations-apart"),
        ("UPDATE {memory_copy} SET src_address = dst_address, dst_address = src_address", "copy-has-call-addresses"),
        ("UPDATE {kernel_dispatch} SET group_segment_size = 0", "kernel-has-launch-lds"),
        ("UPDATE {kernel_dispatch} SET private_segment_size = id", "symbol-fixes-resources"),
        ("UPDATE {kernel_dispatch} SET dispatch_id = 100 - dispatch_id", "dispatch-ids-rise"),
        ("UPDATE {event} SET parent_stack_id = 1 WHERE parent_stack_id > 100", "parent-encloses"),
        ("UPDATE {event} SET parent_stack_id = 99999 WHERE parent_stack_id > 100", "parent-encloses"),
        ("UPDATE {info_kernel_symbol} SET display_name = '0x7f3a2c00'", "name-of-its-kind"),
        ("UPDATE {info_kernel_symbol} SET display_name = CAST(x'6164ff' AS TEXT)", "name-is-text"),
        (renamed("hipFree", "'not_a_hip_call'"), "name-of-its-kind"),
        ("UPDATE {info_thread} SET tid = 0", "record-has-thread"),
        (
            f"UPDATE {{region}} SET `end` = (SELECT MIN(start) + 1 FROM {{region}} WHERE {FREES}) WHERE id = 1",
            "well-nested",
        ),
    ],
)
def test_a_fault_in_a_real_database(formats, tmp_path, script, invariant):
    assert invariant in broken(edited_copy(formats / "mixed", tmp_path, script))


def test_an_allocation_may_be_rounded_up(formats, tmp_path):
    script = f"UPDATE {{memory_allocate}} SET size = (size + {2 * MIB - 1}) / {2 * MIB} * {2 * MIB} WHERE {OF_MALLOC}"
    assert "allocation-fits-call" not in broken(edited_copy(formats / "mixed", tmp_path, script))


@needs_shared
@pytest.mark.parametrize(
    ("name", "invariants"),
    [
        ("'größe\t\"1\"\n🙂'", set()),
        ("'0x1234'", set()),
        ("CAST(x'636166e9' AS TEXT)", set()),
        ("CAST(x'a0f38c55' AS TEXT)", {"name-is-text"}),
        ("'in' || char(1)", {"name-is-text"}),
        ("'roctxRangePop'", {"range-has-message"}),
    ],
)
def test_a_users_own_name(tmp_path, name, invariants):
    assert broken(edited_copy(DATA / "recorded/clean-legacy", tmp_path, renamed("inner", name))) == invariants


@needs_shared
@pytest.mark.parametrize(
    ("script", "invariant"),
    [
        ("UPDATE {region} SET start = start + 15e8, `end` = `end` + 15e8 WHERE id = 50", "within-the-process"),
        ("UPDATE {region} SET start = start - 8e7, `end` = `end` - 8e7 WHERE tid = 2", "within-the-thread"),
        (
            "DELETE FROM {region} WHERE tid = 2 AND event_id IN (SELECT e.id FROM {event} e "
            "JOIN {string} s ON s.id = e.category_id WHERE string = 'timer_sampling')",
            "thread-has-stacks",
        ),
    ],
)
def test_records_fit_their_owners(tmp_path, script, invariant):
    folder = writable_copy(DATA / "recorded/sampling", tmp_path / "run")
    (folder / "perfetto-trace.proto").unlink()
    edit_database(folder / "rocpd.db", script)
    assert invariant in broken(folder)


def test_with_no_log_an_early_call_may_be_a_constructors(tmp_path):
    program = Program().some_work()
    first = program.done.calls[0]
    program.done.calls[0] = replace(first, start=first.start - 900 * MS, end=first.end - 900 * MS)
    folder = program.write(tmp_path)
    assert (broken(folder), broken(folder, "warn")) == (set(), {"within-the-process"})


@needs_shared
@pytest.mark.parametrize(("which", "database", "is_healthy"), [(-1, False, True), (-1, True, False), (5, False, False)])
def test_only_a_workers_last_openmp_task_may_stay_open(tmp_path, which, database, is_healthy):
    folder = writable_copy(DATA / "recorded/clean-legacy", tmp_path / "run")
    edit_database(folder / "rocpd.db", renamed("outer", "'omp_implicit_task'"))
    packets = read_packets(trace := folder / "perfetto-trace.proto")
    for entry in (entry for packet in packets for entry in packet.interned_data.event_names if entry.name == "outer"):
        entry.name = "omp_implicit_task"
    events = [packet for packet in packets if packet.track_event.type in (1, 2)]
    main = min(events, key=lambda packet: packet.timestamp).trusted_packet_sequence_id
    depth, ends = 0, []
    for packet in (packet for packet in events if packet.trusted_packet_sequence_id != main):
        if packet.track_event.name == "outer":
            packet.track_event.name = "omp_implicit_task"
        depth += 1 if packet.track_event.type == 1 else -1
        ends += [] if depth else [packet]
    ends[which].ClearField("track_event")
    trace.write_bytes(encode(packets))
    path = folder if database else trace
    assert ("span-ends" not in broken(path) | broken(path, "warn")) == is_healthy


@pytest.mark.parametrize(("length", "is_possible"), [(2000, True), (50, False)])
def test_a_kernel_takes_some_time(tmp_path, length, is_possible):
    program = Program().some_work()
    kernel = program.done.kernels[-1]
    program.done.kernels[-1] = replace(kernel, end=kernel.start + length)
    assert broken(program.write(tmp_path)) == (set() if is_possible else {"kernel-length-possible"})


@pytest.mark.parametrize(("gigabytes_a_second", "is_possible"), [(120, True), (2500, False)])
def test_a_copy_from_the_host_is_no_faster_than_any_link_to_it(tmp_path, gigabytes_a_second, is_possible):
    program = Program().some_work()
    [copy] = program.done.copies
    program.done.copies[0] = replace(copy, end=copy.start + copy.bytes // gigabytes_a_second)
    assert broken(program.write(tmp_path)) == (set() if is_possible else {"copy-size-possible"})


@pytest.mark.parametrize(("source", "is_lost"), [("0x9000", True), ("0xa000", False)])
def test_a_small_copy_is_recorded_if_the_same_copy_was_before(tmp_path, source, is_lost):
    program = Program().some_work()
    arguments = {"dst": "0x7000", "sizeBytes": 4096, "kind": "HostToDevice", "stream": "0x10"}
    first = program.call("hipMemcpyAsync", src="0x9000", **arguments)
    program.work(first, source=None, destination=MACHINE.gpus[0], bytes=4096)
    program.call("hipMemcpyAsync", src=source, **arguments)
    program.wait()
    assert ("repeated-copy-recorded" in broken(program.write(tmp_path))) == is_lost


@pytest.mark.parametrize(
    ("category", "name", "length", "invariants"),
    [
        ("rocm_ompt_api", "omp_parallel", 1000, set()),
        ("rocm_ompt_api", "omp_parallel", 0, {"parallel-region-takes-time"}),
        ("rocm_kfd_page_fault", "PAGE_FAULT_READ_FAULT_UPDATED", 0, set()),
        ("rocm_kfd_event_dropped_events", "KFD_EVENT_DROPPED_EVENTS", 0, {"no-kfd-event-dropped"}),
    ],
)
def test_what_a_region_says_of_itself(tmp_path, category, name, length, invariants):
    database = Program().some_work().write(tmp_path) / "rocpd.db"
    script = f"""
        INSERT INTO {{string}} (id, string) VALUES (9000, '{category}'), (9001, '{name}');
        INSERT INTO {{event}} (id, category_id) VALUES (9000, 9000);
        INSERT INTO {{region}} (nid, pid, tid, start, end, name_id, event_id)
        SELECT nid, pid, tid, min(start) + 10, min(start) + 10 + {length}, 9001, 9000 FROM {{region}}"""
    edit_database(database, script)
    assert broken(database) == invariants
