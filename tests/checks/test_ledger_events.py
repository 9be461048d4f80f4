"""Real recordings against ledgers that list each event. Faults are made alike in both of the profiler's files."""

import json
import tarfile
from array import array

import pytest
from support import TRACES, defects, edit_database, edit_json, said, unexplained, writable_copy
from trace_edits import edited_trace

from harness import validate

RULES = {"checks": [{"id": kind, "ledger": kind} for kind in ("calls", "kernels", "copies")]}
BENCH = "1.4-transferbench"
LAST_COPY = "(SELECT max(id) FROM {memory_copy})"


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("events")
    with tarfile.open(TRACES / "events.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    (folder / "rules.json").write_text(json.dumps(RULES))
    return folder / "events"


@pytest.fixture
def copy_of(recorded, tmp_path):
    return lambda name: writable_copy(recorded / name, tmp_path / name)


@pytest.fixture
def check(recorded):
    return lambda path: validate(recorded.parent / "rules.json", path)


def faults(result):
    """The invariant of each failure that names no known defect, and its file's suffix."""
    failures = (one for one in result.checks if one.status == "fail" and not one.defect)
    return {(one.invariant or one.id, (one.artifact or "").rpartition(".")[2]) for one in failures}


def in_both(*invariants):
    """`{}` stands for the file."""
    files = {"proto": "trace", "db": "database"}
    return {(invariant.format(noun), suffix) for invariant in invariants for suffix, noun in files.items()}


def edit_both(folder, category, name, change, sql):
    """Changes the last slice of this category and name. In the SQL, `ROW` selects the row with the same start."""
    with edited_trace(next(folder.glob("*.proto"))) as (_, slices):
        own = (one for one in slices if one.category == category and name in one.name)
        last = max(own, key=lambda one: one.begin.timestamp)
        start = last.begin.timestamp
        change(last)
    edit_database(next(folder.glob("*.db")), sql.replace("ROW", f"start = {start}"))
    return folder


def edit_events(folder, change):
    """`change` gets the list of tables, in which `rows` is a list of rows."""
    [path] = folder.glob("ledger-*.json")
    ledger, words = json.loads(path.read_text()), iter(array("q", path.with_suffix(".bin").read_bytes()))
    for table in ledger["events"]:
        table["rows"] = [[next(words) for _ in range(4 + len(table["fields"]))] for _ in range(table["rows"])]
    change(ledger["events"])
    rows = [row for table in ledger["events"] for row in table["rows"]]
    path.with_suffix(".bin").write_bytes(array("q", [word for row in rows for word in row]))
    path.write_text(json.dumps(ledger | {"events": [one | {"rows": len(one["rows"])} for one in ledger["events"]]}))
    return folder


def slow_but(cases, *quick):
    return [pytest.param(case, marks=() if case in quick else pytest.mark.slow) for case in cases]


def annotated(key, value):
    return lambda one: one.__setitem__(key, value)


def moved(start, end):
    return lambda one: one.move(one.begin.timestamp + start, one.end.timestamp + end)


@pytest.mark.parametrize(
    ("name", "known"),
    [
        ("1.4-sdma", set()),
        ("1.8-sdma", {"main-thread-unnamed"}),
        ("rocprofv3-sdma", set()),
        ("1.4-transferbench", {"frees-not-stored"}),
        ("1.8-transferbench", {"frees-not-stored", "main-thread-unnamed"}),
        ("rocprofv3-transferbench", set()),
        ("1.8-stress", {"frees-not-stored", "main-thread-unnamed"}),
        ("1.8-hip-python", {"main-thread-unnamed"}),
    ],
)
def test_a_healthy_run_is_compared_row_by_row(recorded, check, name, known):
    result = check(recorded / name)
    own = [one for one in result.checks if one.id in ("calls", "kernels", "copies")]
    assert result and {one.defect for one in own if one.status != "pass"} == known, said(result)
    passes = [one.message for one in own if one.status == "pass"]
    assert len(passes) >= 2 and all(message.endswith("of the ledger, one by one") for message in passes)


CALL, KERNEL, COPY, BLOCK = "rocm_hip_api", "rocm_kernel_dispatch", "rocm_memory_copy", "rocm_memory_allocate"
ARGUMENT = "UPDATE {arg} SET value = '%s' WHERE name = '%s' AND event_id = (SELECT event_id FROM {region} WHERE ROW)"
SECOND = 10**9

# fmt: off
FAULTS = {
    "call lost": (CALL, "hipSetDevice", lambda one: one.remove(), "DELETE FROM {region} WHERE ROW", "hip-in-{}"),
    "call ends late": (CALL, "hipStreamDestroy", moved(0, 10**6),
                       "UPDATE {region} SET `end` = `end` + 1000000 WHERE ROW", "hip-end-equal"),
    "call starts early": (CALL, "hipGetDeviceCount", moved(-2 * 10**7, 0),
                          "UPDATE {region} SET start = start - 20000000 WHERE ROW", "hip-start-equal"),
    "argument": (CALL, "hipMalloc", annotated("size", "64"), ARGUMENT % (64, "size"), "hip-arguments-equal"),
    "kind": (CALL, "hipMemcpyAsync", annotated("kind", "Default"), ARGUMENT % ("Default", "kind"),
             "hip-arguments-equal"),
    "blocks": (CALL, "hipLaunchKernel", annotated("numBlocks", "{z=2, y=1, x=4}"),
               ARGUMENT % ("{z=2, y=1, x=4}", "numBlocks"), "hip-arguments-equal"),
    "kernel lost": (KERNEL, "copy_kernel", lambda one: one.remove(), "DELETE FROM {kernel_dispatch} WHERE ROW",
                    "kernel-in-{}"),
    "grid": (KERNEL, "copy_kernel", annotated("grid_size", "(512,1,1)"),
             "UPDATE {kernel_dispatch} SET grid_size_x = 512 WHERE ROW", "kernel-grid-size-equal"),
    "stream": (KERNEL, "copy_kernel", annotated("stream_id", 1),
               "UPDATE {kernel_dispatch} SET stream_id = 1 WHERE ROW", "kernel-stream-equal"),
    "copy lost": (COPY, "", lambda one: one.remove(), "DELETE FROM {memory_copy} WHERE ROW", "copy-in-{}"),
    "copy size": (COPY, "", annotated("bytes", 32), "UPDATE {memory_copy} SET size = 32 WHERE ROW", "copy-size-equal"),
    "copy address": (COPY, "", annotated("src_address", 64), "UPDATE {memory_copy} SET src_address = 64 WHERE ROW",
                     "copy-source-address-equal"),
    "copy from the other GPU": (COPY, "", annotated("src_agent_id", 1),
                                "UPDATE {memory_copy} SET src_agent_id = 2 WHERE ROW", "copy-source-agent-equal"),
}
# fmt: on


@pytest.mark.parametrize("fault", slow_but(FAULTS, "argument", "grid", "copy from the other GPU"))
def test_a_fault_in_both_files_is_caught(copy_of, check, fault):
    *edit, invariant = FAULTS[fault]
    assert faults(check(edit_both(copy_of(BENCH), *edit))) == in_both(invariant)


@pytest.mark.slow
def test_allocations_that_are_too_large_in_both_files_are_caught_only_by_the_ledger(copy_of):
    folder = copy_of(BENCH)
    with edited_trace(folder / "perfetto-trace.proto") as (_, slices):
        for one in (one for one in slices if one.category == BLOCK):
            one["bytes"] *= 2
    edit_database(folder / "rocpd.db", "UPDATE {memory_allocate} SET size = size * 2")
    assert faults(validate("transferbench", folder)) == in_both("allocation-size-equal")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sql", "invariants"),
    [
        (
            "UPDATE {kernel_dispatch} SET agent_id = 3 - agent_id;"
            "UPDATE {info_code_object} SET agent_id = 3 - agent_id",
            {"kernel-gpu-equal", "kernel-agent-equal"},
        ),
        ("UPDATE {memory_allocate} SET agent_id = 3 - agent_id WHERE agent_id > 0", {"allocation-agent-equal"}),
        ("UPDATE {memory_allocate} SET address = address + 64", {"allocation-address-equal"}),
        ("DELETE FROM {memory_allocate} WHERE type = 'FREE'", {"allocation-in-database"}),
        (
            "UPDATE {memory_copy} SET src_agent_id = dst_agent_id, dst_agent_id = src_agent_id"
            " WHERE src_agent_id * dst_agent_id > 0",
            {"copy-source-agent-equal", "copy-destination-agent-equal"},
        ),
    ],
)
def test_gpus_are_told_apart_by_their_addresses(copy_of, check, sql, invariants):
    folder = copy_of("rocprofv3-transferbench")
    edit_database(next(folder.rglob("*.db")), sql)
    assert faults(check(folder)) == {(invariant, "db") for invariant in invariants}


def test_a_call_on_another_thread_is_caught(copy_of, check):
    folder = copy_of("1.8-stress")
    first = "SELECT min(r.id) FROM {region} r JOIN {string} s ON s.id = name_id WHERE string = 'hipGetDeviceCount'"
    edit_database(
        folder / "rocpd.db", f"UPDATE {{region}} SET tid = (SELECT max(tid) FROM {{region}}) WHERE id = ({first})"
    )
    assert faults(check(folder)) == {("hip-thread-equal", "db")}


def test_one_lost_free_is_not_the_known_defect(copy_of, check):
    folder = copy_of("rocprofv3-transferbench")
    free = "SELECT min(id) FROM {memory_allocate} WHERE type = 'FREE'"
    edit_database(next(folder.rglob("*.db")), f"DELETE FROM {{memory_allocate}} WHERE id = ({free})")
    result = check(folder)
    assert faults(result) == {("allocation-in-database", "db")} and "frees-not-stored" not in defects(result)


def another_piece(changes):
    """SQL that adds a record for the call of the copy in the table `piece`."""
    return f"UPDATE piece SET id = id + 1000, {changes}; INSERT INTO {{memory_copy}} SELECT * FROM piece;"


NAME = "(SELECT id FROM {string} WHERE string = 'MEMORY_COPY_%s')"
PEER_COPY = "(SELECT max(id) FROM {memory_copy} WHERE src_agent_id * dst_agent_id > 0)"


@pytest.mark.parametrize("rest", [16384, 100])
def test_the_pieces_of_a_split_copy_must_add_up(copy_of, check, rest):
    folder = copy_of("rocprofv3-transferbench")
    second_half = f"size = {rest}, src_address = src_address + 16384, dst_address = dst_address + 16384"
    edit_database(
        next(folder.rglob("*.db")),
        f"UPDATE {{memory_copy}} SET size = 16384 WHERE id = {LAST_COPY};"
        f"CREATE TEMP TABLE piece AS SELECT * FROM {{memory_copy}} WHERE id = {LAST_COPY};{another_piece(second_half)}",
    )
    assert faults(check(folder)) == (set() if rest == 16384 else {("copy-size-equal", "db")})


def test_a_copy_between_gpus_may_go_through_the_host(copy_of, check):
    folder = copy_of("rocprofv3-transferbench")
    down = f"name_id = {NAME % 'DEVICE_TO_HOST'}, dst_agent_id = 0, dst_address = 4096"
    up = f"name_id = {NAME % 'HOST_TO_DEVICE'}, src_agent_id = 0, src_address = 4096"
    edit_database(
        next(folder.rglob("*.db")),
        f"CREATE TEMP TABLE piece AS SELECT * FROM {{memory_copy}} WHERE id = {PEER_COPY};"
        f"UPDATE {{memory_copy}} SET {down} WHERE id = {PEER_COPY};{another_piece(up)}",
    )
    assert not faults(check(folder))


@pytest.mark.parametrize(("libraries", "expected"), [([], in_both("hip-in-ledger")), (["hipBLAS"], set())])
def test_only_a_library_may_add_calls(copy_of, check, libraries, expected):
    def forget_every_other_wait(tables):
        for table in tables:
            table["rows"] = table["rows"][:: 2 if table["name"] == "hipStreamSynchronize" else 1]

    folder = edit_events(copy_of("1.4-sdma"), forget_every_other_wait)
    path = edit_json(next(folder.glob("ledger-*.json")), lambda ledger: ledger.update(libraries=libraries))
    edit_json(path, lambda ledger: ledger["calls"].update(hipStreamSynchronize=3))
    assert faults(check(folder)) == expected


def test_past_its_limit_a_ledger_says_so_and_its_totals_still_catch_a_loss(copy_of, check):
    def keep_two_rows(tables):
        for table in tables:
            table.update(rows=table["rows"][:2], left_out=len(table["rows"][2:]))

    folder = edit_events(copy_of("1.4-sdma"), keep_two_rows)
    result = check(folder)
    assert result and "all 12 copies of the ledger: 6 one by one, and the rest only by totals" in said(result, "pass")
    edit_both(folder, *FAULTS["copy size"][:-1])
    assert faults(check(folder)) == in_both("copied-byte-total")


@pytest.mark.parametrize(("kept", "found"), [(None, "no such file"), (100, "100")])
def test_missing_or_cut_rows_fail_the_run(copy_of, kept, found):
    folder = copy_of("1.4-sdma")
    [rows] = folder.glob("ledger-*.bin")
    size = rows.stat().st_size
    rows.write_bytes(rows.read_bytes()[:kept]) if kept else rows.unlink()
    result = validate("sdma", folder)
    assert not result and f"expected {size:,} bytes for the ledger's 74 events, found {found}" in said(result)


@pytest.mark.parametrize("name", slow_but(["1.4-fork", "1.8-threads-legacy"], "1.4-fork"))
def test_healthy_regions_lie_between_their_readings(recorded, name):
    result = validate(json.loads((recorded / name / "run.json").read_text())["rules"], recorded / name)
    assert not unexplained(result) and "regions of" in said(result, "pass")


def test_a_region_that_is_moved_in_both_files_is_caught(copy_of):
    """It keeps its length, and lies between the first and the last of its name, so that the totals hold."""
    folder = copy_of("1.4-fork")
    with edited_trace(next(folder.glob("*.proto"))) as (_, slices):
        *_, region, _, _ = sorted((one for one in slices if one.name == "before_fork"), key=lambda one: one["begin_ns"])
        start = region.begin.timestamp
        shift = (next(one for one in slices if one.begin.timestamp > start).begin.timestamp - region.end.timestamp) - 1
        moved(shift, shift)(region)
    edit_database(
        next(folder.glob("*.db")),
        f"UPDATE {{region}} SET start = start + {shift}, `end` = `end` + {shift} WHERE start = {start}",
    )
    assert faults(validate("cpu/fork", folder)) >= in_both("timed-start-equal")


@pytest.mark.slow
def test_a_lock_that_returns_before_its_holder_let_go_is_caught(copy_of):
    folder = copy_of("1.8-threads-legacy")
    with edited_trace(next(folder.glob("*.proto"))) as (_, slices):
        locks = [one for one in slices if one.name == "pthread_mutex_lock"]
        longest = max(locks, key=lambda one: one.end.timestamp - one.begin.timestamp)
        longest.move(longest.begin.timestamp, longest.begin.timestamp + 10_000)
    assert ("timed-end-equal", "proto") in faults(validate("cpu/threads-legacy", next(folder.glob("*.proto"))))


def test_a_program_region_that_ends_within_the_last_region_is_caught(copy_of):
    folder = copy_of("1.4-fork")
    database = edit_database(
        next(folder.glob("*.db")),
        "UPDATE {region} SET `end` = (SELECT max(start) + 1000 FROM {region})"
        " WHERE `end` = (SELECT max(`end`) FROM {region})",
    )
    assert "beyond that region" in said(validate("cpu/fork", database))


def test_waits_that_are_cut_short_are_caught(copy_of, check):
    """Each wait still lies between the ledger's readings of the clock."""
    folder = copy_of(BENCH)
    assert not faults(check(folder))
    waits = "name_id IN (SELECT id FROM {string} WHERE string LIKE 'hip%Synchronize')"
    edit_database(next(folder.glob("*.db")), f"UPDATE {{region}} SET end = (start + end) / 2 WHERE {waits}")
    assert faults(check(folder)) == {("hip-length-equal", "db")}
