"""ROCTx, graphs, memory, streams and RCCL, on recordings of the real profilers."""

import pytest
from support import edit_database, edit_json, said, writable_copy
from sweeps import survivors_in_a_sample

from harness import validate

pytestmark = pytest.mark.slow

ONE_TRACK, IGNORES_ID = "threads-on-one-track", "roctx-stop-ignores-id"
FAILING_DEFECTS = {
    "rocprofv3-graphs": set(),
    "rocprofv3-memory": set(),
    "rocprofv3-streams": set(),
    "rocprofv3-roctx": set(),
    "rocprofv3-roctx-overlap": {"roctx-overlap-on-one-track"},
    "rocprofv3-rccl": set(),
    "1.8-rccl": {"rccl-totals-mixed"},
    "1.8-rccl-two-gpus": {"rccl-totals-mixed"},
    "1.4-rccl": {"rccl-bytes-uncached"},
    "1.8-graphs": set(),
    "1.8-memory": {"frees-not-stored"},
    "1.8-streams": set(),
    "1.8-roctx": {"roctx-ends-profiled"},
    "1.8-roctx-overlap": {IGNORES_ID},
    "1.8-roctx-handover": {IGNORES_ID},
    "1.4-graphs": set(),
    "1.4-memory": {"frees-not-stored"},
    "1.4-streams": set(),
    "1.4-roctx": {ONE_TRACK, "roctx-start-lost", "roctx-pause-ignored"},
}
SWEPT = ("1.8-graphs", "rocprofv3-memory", "rocprofv3-streams", "rocprofv3-roctx", "1.8-rccl")
SAMPLE_SIZE = 30


def rules_of(name):
    own = name.partition("-")[2].removesuffix("-two-gpus")
    return f"{'cpu' if own.startswith('roctx') else 'gpu'}/{own}"


def failures(result):
    return [check for check in result.checks if check.status == "fail"]


@pytest.fixture
def after(gpu_domains, tmp_path):
    """Gives the id and the invariant of each failure that no known defect explains, after an edit of the database."""

    def edit(name, script):
        folder = writable_copy(gpu_domains / name, tmp_path / name)
        edit_database(next(folder.rglob("*.db")), script)
        return {(one.id, one.invariant) for one in failures(validate(rules_of(name), folder)) if not one.defect}

    return edit


def called(name):
    return f"name_id IN (SELECT id FROM {{string}} WHERE string = '{name}')"


def events_of(name):
    return f"SELECT event_id FROM {{region}} WHERE {called(name)}"


def thread(tid):
    return f"(SELECT id FROM {{info_thread}} WHERE tid = {tid})"


def marker(message):
    return f"""event_id IN (SELECT id FROM {{event}} WHERE extdata LIKE '%"{message}"%')"""


def copied(table, where, **changes):
    """Returns SQL that adds a copy of one row, with some columns changed."""
    columns = ", ".join(f'"{column}" = {value}' for column, value in {"id": 10**6, **changes}.items())
    return f"""
        CREATE TEMP TABLE extra AS SELECT * FROM {{{table}}} WHERE {where} LIMIT 1;
        UPDATE extra SET {columns};
        INSERT INTO {{{table}}} SELECT * FROM extra"""


@pytest.mark.parametrize(("name", "defects"), FAILING_DEFECTS.items())
def test_a_real_run_fails_for_known_defects_alone(gpu_domains, name, defects):
    result = validate(rules_of(name), gpu_domains / name)
    assert {one.defect for one in failures(result)} == defects, said(result)
    assert result.verdict == ("fail" if defects else "pass")


@pytest.mark.parametrize("name", ["1.8-roctx", "1.8-roctx-overlap", "1.8-roctx-handover", "1.4-roctx"])
def test_a_later_version_is_not_excused(gpu_domains, tmp_path, name):
    folder = writable_copy(gpu_domains / name, tmp_path / name)
    assert validate(rules_of(name), folder, allow_known_defects=True).verdict == "pass"
    edit_json(folder / "run.json", lambda record: record["versions"].update(profiler="3.0.0"))
    assert validate(rules_of(name), folder, allow_known_defects=True).verdict == "fail"


def test_wrong_nesting_in_a_profile_does_not_hide_wrong_times(gpu_domains, tmp_path):
    def stretch(document):
        for row in document["timemory"]["wall_clock"]["ranks"][0]["graph"]:
            if row["prefix"].endswith("solve"):
                row["entry"].update({key: 10 * row["entry"][key] for key in ("value", "accum", "repr_data")})

    folder = writable_copy(gpu_domains / "1.8-roctx", tmp_path / "run")
    edit_json(next(folder.glob("wall_clock*.json")), stretch)
    result = validate("cpu/roctx", folder, allow_known_defects=True)
    assert "region-times" in {one.invariant for one in failures(result)}


def test_a_stop_on_another_thread_aborts_an_early_profiler(gpu_domains):
    result = validate("cpu/roctx-handover", gpu_domains / "1.4-roctx-handover")
    assert ("launch", "crashed", IGNORES_ID) in {(one.id, one.reason, one.defect) for one in failures(result)}


def test_an_early_profiler_with_no_gpu_skips_roctx(gpu_domains):
    result = validate("cpu/roctx-overlap", gpu_domains / "1.4-roctx-no-gpu")
    assert result.verdict == "skip" and "No ROCm devices were found" in said(result, "skip")


def test_a_simulated_launch_skips_roctx(tmp_path):
    result = validate("cpu/roctx", simulate=True, out=tmp_path / "run")
    assert result.verdict == "skip" and "no real rocprofiler-sdk" in said(result, "skip")


EDITS = {
    "the ranges are in the category of host functions": (
        "1.8-roctx",
        "UPDATE {string} SET string = 'user' WHERE string = 'rocm_marker_api'",
        ("markers-categorised", "query-result"),
    ),
    "a mark has another mark's message": (
        "1.8-roctx",
        "UPDATE {arg} SET value = 'begun' WHERE name = 'message'",
        ("marks-have-their-message", "query-result"),
    ),
    "all ranges have one id": (
        "1.8-roctx",
        "UPDATE {arg} SET value = '0' WHERE name = 'id'",
        ("range-ids-unique", "query-result"),
    ),
    "a mark is lost": (
        "rocprofv3-roctx",
        f"DELETE FROM {{sample}} WHERE {marker('begun')}",
        ("regions-match-ledger", "call-tree"),
    ),
    "a mark is early": (
        "rocprofv3-roctx",
        f"UPDATE {{sample}} SET timestamp = timestamp - 1000000000 WHERE {marker('begun')}",
        ("regions-match-ledger", "region-times"),
    ),
    "a range of the pause is recorded": (
        "rocprofv3-roctx",
        "UPDATE {event} SET extdata = replace(extdata, 'resumed', 'pushed_in_the_pause')",
        ("regions-match-ledger", "region-in-ledger"),
    ),
    "two ranges have one id": (
        "rocprofv3-roctx",
        "UPDATE {event} SET stack_id = 4 WHERE stack_id = 8",
        ("work-possible", "marker-ids-possible"),
    ),
    "a range that overlaps none is cut short": (
        "1.8-roctx",
        f'UPDATE {{region}} SET "end" = start + 1 WHERE {called("solve")}',
        ("regions-match-ledger", "region-times"),
    ),
    "a range is lost beside the known defects": (
        "1.4-roctx",
        f"DELETE FROM {{region}} WHERE id = (SELECT max(id) FROM {{region}} WHERE {called('solve')})",
        ("regions-match-ledger", "call-tree"),
    ),
    "a replay is lost": (
        "rocprofv3-graphs",
        f"DELETE FROM {{region}} WHERE id = (SELECT max(id) FROM {{region}} WHERE {called('hipGraphLaunch')})",
        ("replays", "span-count"),
    ),
    "a built graph loses a node in each replay": (
        "rocprofv3-graphs",
        "DELETE FROM {kernel_dispatch} WHERE workgroup_size_x = 128",
        ("replayed-kernels", "span-count"),
    ),
    "a built graph's node has another size": (
        "rocprofv3-graphs",
        "UPDATE {kernel_dispatch} SET grid_size_z = 4 WHERE workgroup_size_x = 128",
        ("kernels-match-ledger", "kernel-grid-size-equal"),
    ),
    "a launch outside the graphs is lost": (
        "rocprofv3-graphs",
        "DELETE FROM {kernel_dispatch} WHERE workgroup_size_x = 32",
        ("captures-run-nothing", "span-count"),
    ),
    "an allocation has another size": (
        "1.8-memory",
        "UPDATE {memory_allocate} SET size = size * 2 WHERE size = 33554432",
        ("allocations-match-ledger", "allocation-size-equal"),
    ),
    "the frees are lost": (
        "rocprofv3-memory",
        "DELETE FROM {memory_allocate} WHERE type = 'FREE'",
        ("allocations-match-ledger", "allocation-in-database"),
    ),
    "the memsets are lost": (
        "rocprofv3-memory",
        f"DELETE FROM {{region}} WHERE {called('hipMemsetAsync')}",
        ("memsets", "span-count"),
    ),
    "the memsets have no kernels": (
        "rocprofv3-memory",
        "DELETE FROM {kernel_dispatch} WHERE kernel_id IN "
        "(SELECT id FROM {info_kernel_symbol} WHERE kernel_name LIKE '%fillBuffer%')",
        ("memset-kernels", "span-count"),
    ),
    "the 2D calls are lost": (
        "rocprofv3-memory",
        f"DELETE FROM {{region}} WHERE {called('hipMemcpy2DAsync')}",
        ("2d-copies", "span-count"),
    ),
    "a 2D copy loses a row": (
        "rocprofv3-memory",
        "DELETE FROM {memory_copy} WHERE id = (SELECT max(id) FROM {memory_copy} WHERE size = 1025)",
        ("copies-match-ledger", "copy-size-equal"),
    ),
    "the null stream's kernels are lost": (
        "rocprofv3-streams",
        "DELETE FROM {kernel_dispatch} WHERE stream_id = 0",
        ("kernels", "span-count"),
    ),
    "RCCL is not traced": (
        "rocprofv3-rccl",
        "DELETE FROM {region} WHERE name_id IN (SELECT id FROM {string} WHERE string LIKE 'nccl%')",
        ("rccl-traced", "span-count"),
    ),
    "a collective is lost": (
        "rocprofv3-rccl",
        f"DELETE FROM {{region}} WHERE {called('ncclBroadcast')}",
        ("calls-match-ledger", "rccl-in-database"),
    ),
    "a collective has other bytes": (
        "1.8-rccl",
        "UPDATE {pmc_event} SET value = 10000 WHERE value = 10240",
        ("series-match-records", "rccl-bytes-match-ledger"),
    ),
    "a byte counter belongs to the CPU": (
        "1.8-rccl",
        "UPDATE {info_pmc} SET agent_id = 1 WHERE name = 'RCCL Comm Send GPU 0'",
        ("sound", "file-sound"),
    ),
    "sent bytes are on the track of received bytes": (
        "1.8-rccl",
        "UPDATE {sample} SET track_id = (SELECT min(track_id) FROM {sample})",
        ("no-orphans", "file-linked"),
    ),
    "a total rises by more than its transfer_bytes": (
        "1.8-rccl",
        "UPDATE {pmc_event} SET extdata = replace(extdata, '5120', '512');"
        "UPDATE {event} SET extdata = replace(extdata, '5120', '512')",
        ("sound", "file-sound"),
    ),
    "an event has other transfer_bytes than its value": (
        "1.8-rccl",
        "UPDATE {event} SET extdata = replace(extdata, '5120', '512')",
        ("sound", "file-sound"),
    ),
    "a byte counter has another unit": (
        "1.8-rccl",
        "UPDATE {info_pmc} SET units = 'MB'",
        ("readings-possible", "unit-fits-metric"),
    ),
    "a byte counter rises 1 ms after its call": (
        "1.8-rccl",
        "UPDATE {sample} SET timestamp = timestamp + 1000000 WHERE id = 4",
        ("series-match-records", "rccl-bytes-at-their-call"),
    ),
    "a byte counter has an unknown name": (
        "1.8-rccl",
        "UPDATE {info_pmc} SET name = replace(name, 'Send', 'Sends')",
        ("series-match-records", "rccl-bytes-recorded"),
    ),
    "a call's parent is on another thread": (
        "1.8-rccl",
        f"UPDATE {{event}} SET parent_stack_id = 4 WHERE id IN ({events_of('hipMemPoolCreate')})",
        ("ids-unique", "parent-encloses"),
    ),
    "a call has no parent id": (
        "1.8-rccl",
        f"UPDATE {{event}} SET parent_stack_id = NULL WHERE id IN ({events_of('ncclBroadcast')})",
        ("ids-unique", "call-has-parent-id"),
    ),
    "the only call of a function has an argument twice": (
        "rocprofv3-streams",
        "INSERT INTO {arg} (guid, event_id, position, type, name, value) "
        "SELECT guid, event_id, position, type, name, value FROM {arg} WHERE name = 'len'",
        ("no-duplicates", "argument-once"),
    ),
    "every argument has a wrong name": (
        "rocprofv3-streams",
        "UPDATE {arg} SET name = name || 'x'",
        ("calls-match-ledger", "hip-arguments-stored"),
    ),
    "the waits on events are lost": (
        "rocprofv3-streams",
        f"DELETE FROM {{region}} WHERE {called('hipStreamWaitEvent')}",
        ("waits-on-events", "span-count"),
    ),
    "the null stream's kernels are on another stream than their calls'": (
        "rocprofv3-streams",
        "UPDATE {kernel_dispatch} SET stream_id = 1 WHERE stream_id = 0",
        ("kernels-match-calls", "work-on-null-stream"),
    ),
    "the null stream's copies are on another stream than in the ledger": (
        "rocprofv3-streams",
        "UPDATE {memory_copy} SET stream_id = 1 WHERE stream_id = 0",
        ("copies-match-ledger", "copy-stream-equal"),
    ),
    "a collective is invented": (
        "rocprofv3-rccl",
        copied("region", called("ncclAllGather"), start="start - 30000", end="start - 20000"),
        ("calls-match-ledger", "rccl-in-ledger"),
    ),
    "a built graph's nodes run in reverse": (
        "rocprofv3-graphs",
        "UPDATE {kernel_dispatch} SET dispatch_id = dispatch_id + 1 WHERE grid_size_x = 40;"
        "UPDATE {kernel_dispatch} SET dispatch_id = dispatch_id - 1 WHERE workgroup_size_x = 128",
        ("kernels-match-ledger", "kernel-graph-position-equal"),
    ),
    "a copy starts before the kernel that it waits for has ended, on the emulator": (
        "1.8-streams",
        'UPDATE {kernel_dispatch} SET "end" = (SELECT "end" - 1000 FROM {memory_copy} WHERE size = 4194304) '
        "WHERE grid_size_x = 7",
        ("work-in-order", "stream-in-order"),
    ),
    "the rows of a 2D copy have one GPU address": (
        "rocprofv3-memory",
        "UPDATE {memory_copy} SET dst_address = (SELECT min(dst_address) FROM {memory_copy} WHERE size = 1025) "
        "WHERE size = 1025",
        ("copies-match-calls", "copy-pieces-apart"),
    ),
    "the rows of a 2D copy have one host address": (
        "rocprofv3-memory",
        "UPDATE {memory_copy} SET src_address = (SELECT min(src_address) FROM {memory_copy} WHERE size = 1025) "
        "WHERE size = 1025",
        ("copies-match-calls", "copy-pieces-apart"),
    ),
    "a row of a 2D copy lies between two rows": (
        "rocprofv3-memory",
        "UPDATE {memory_copy} SET src_address = src_address - 4097 "
        "WHERE src_address = (SELECT max(src_address) FROM {memory_copy} WHERE size = 4097)",
        ("copies-match-calls", "copy-has-call-addresses"),
    ),
    "a pinned allocation is lost": (
        "1.8-memory",
        "DELETE FROM {memory_allocate} WHERE size = 100000",
        ("work-has-call", "allocation-fits-call"),
    ),
    "all pinned allocations are lost": (
        "1.8-memory",
        "DELETE FROM {memory_allocate} WHERE agent_id IN (SELECT id FROM {info_agent} WHERE type = 'CPU')",
        ("allocations-match-ledger", "allocation-in-database"),
    ),
    "the first allocation is recorded twice": (
        "1.8-memory",
        copied("memory_allocate", "size = 1", start="start + 100"),
        ("work-has-call", "call-has-one-allocation"),
    ),
    "an allocation is invented": (
        "1.8-memory",
        copied("memory_allocate", "size = 33554432", size=2**30, address=2**40),
        ("work-has-call", "call-has-one-allocation"),
    ),
}


@pytest.mark.parametrize(("name", "script", "failure"), EDITS.values(), ids=EDITS)
def test_a_fault_fails_its_check(after, name, script, failure):
    assert failure in after(name, script)


def test_rccl_may_call_itself_inside_a_call(after):
    script = copied("region", called("ncclAllGather"), start="start + 1000", end="start + 2000")
    assert ("calls-match-ledger", "rccl-in-ledger") not in after("rocprofv3-rccl", script)


def test_the_first_allocating_call_may_initialise_the_runtime(after):
    script = copied("memory_allocate", "size = 1", size=2**22, address=2**40)
    assert ("work-has-call", "call-has-one-allocation") not in after("1.8-memory", script)


def test_lost_frees_are_reported_by_one_check(gpu_domains):
    result = validate("gpu/memory", gpu_domains / "1.8-memory")
    found = {(one.id, one.status) for one in result.checks if one.defect == "frees-not-stored"}
    assert found == {("allocations-match-ledger", "fail")}


@pytest.mark.parametrize(("gpus", "is_right"), [("0, 1", True), ("0", False)])
def test_totals_that_are_added_up_apart_pass_on_two_gpus(gpu_domains, tmp_path, gpus, is_right):
    """The n-th collective has n KiB. Sends are the third, the fourth and the sixth, and the sixth receives too."""
    folder = writable_copy(gpu_domains / "1.8-rccl-two-gpus", tmp_path / "run")
    right = {6: 3, 10: 3 + 4, 21: 3 + 4 + 6, 15: 1 + 2 + 5, 27: 1 + 2 + 5 + 6}
    cases = " ".join(f"WHEN {found * 1024} THEN {own * 1024}" for found, own in right.items())
    series = f"SELECT id FROM {{info_pmc}} WHERE CAST(substr(name, -1) AS INTEGER) IN ({gpus})"
    script = f"UPDATE {{pmc_event}} SET value = CASE value {cases} ELSE value END WHERE pmc_id IN ({series})"
    edit_database(folder / "rocpd.db", script)
    own = [one for one in validate("gpu/rccl", folder).checks if one.id == "series-match-records"]
    assert any(one.status == "fail" and one.artifact == "rocpd.db" for one in own) != is_right


def test_one_renamed_parameter_only_warns(gpu_domains, tmp_path):
    folder = writable_copy(gpu_domains / "rocprofv3-streams", tmp_path / "run")
    edit_database(next(folder.rglob("*.db")), "UPDATE {arg} SET name = 'length' WHERE name = 'len'")
    checks = validate("gpu/streams", folder).checks
    assert [one.status for one in checks if one.invariant == "hip-arguments-stored"] == ["warn"]


@pytest.mark.parametrize(
    ("script", "invariants"),
    [
        ("UPDATE {info_thread} SET start = 1", {"hip-thread-equal", "track-has-one-owner", "within-the-thread"}),
        (f"UPDATE {{region}} SET tid = {thread(30289)} WHERE tid = {thread(30291)}", {"hip-thread-equal"}),
    ],
    ids=["the profiler saw every thread start", "a described thread loses its call to a missed thread"],
)
def test_missed_pthread_create_calls_explain_only_their_own_threads(after, script, invariants):
    """Threads 30289 and 30303 were started while another thread was in pthread_create."""
    assert invariants <= {invariant for _, invariant in after("1.8-rccl-two-gpus", script)}


def test_a_lost_file_fails(gpu_domains, tmp_path):
    folder = writable_copy(gpu_domains / "1.8-graphs", tmp_path / "run")
    (folder / "rocpd.db").unlink()
    assert "both-formats" in {one.id for one in failures(validate("gpu/graphs", folder))}


@pytest.mark.parametrize("name", SWEPT)
def test_no_fault_survives_without_a_reason(gpu_domains, name):
    assert survivors_in_a_sample(rules_of(name), gpu_domains / name, SAMPLE_SIZE) == []
