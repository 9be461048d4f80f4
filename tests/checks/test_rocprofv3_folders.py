"""What the real rocprofv3 wrote on the emulator, and the same records as its other tracing options give them."""

import itertools

import pytest
from support import assert_healthy, edit_database, failed_ids, findings, writable_copy
from trace_edits import add_slice, edited_trace

from harness import validate

TRACE, DATABASE = "small_results.pftrace", "small_results.db"
FIRST_KERNEL = 5758820159619, 5759606204091
SECOND_KERNEL = 5759606437629, 5760412197827
FIRST_CALL = 5758678777836
DOMAINS = {
    "runtime": "HIP_RUNTIME%",
    "compiler": "HIP_COMPILER%",
    "hsa": "HSA%",
    "kernel": "KERNEL_DISPATCH",
    "copy": "MEMORY_COPY",
}


@pytest.fixture
def axpy(emulated, tmp_path):
    return writable_copy(emulated / "rocprofv3-axpy", tmp_path / "axpy")


@pytest.mark.parametrize("name", ["rocprofv3-axpy", "rocprofv3-sdma"])
def test_healthy_folders_pass_and_are_compared(emulated, name):
    passed = {check_id for check_id, _ in findings(assert_healthy(emulated / name), "pass")}
    assert {"regions-agree", "kernels-agree", "copies-agree"} <= passed


def test_the_emulators_early_starts_fail_for_their_overlap_alone(emulated):
    assert failed_ids(emulated / "rocprofv3-early-starts") == {"work-in-order"}


def domain_of(one):
    if one.category == "hip_api":
        return "compiler" if one.name.startswith("__hip") else "runtime"
    return {"hsa_api": "hsa", "kernel_dispatch": "kernel", "memory_copy": "copy"}[one.category]


def without_option(name):
    return f"UPDATE {{info_process}} SET environment = json_remove(environment, '$.ROCPROF_{name}');"


def trace_only(folder, domains):
    """Only traced calls draw a correlation id. A kernel or copy has that of the innermost one, or else its own."""
    with edited_trace(folder / TRACE) as (_, slices):
        calls = {one["corr_id"]: one for one in slices if one.category.endswith("_api")}

        def traced_id(old):
            call = calls[old]
            while domain_of(call) not in domains and call["ancestor_id"]:
                call = calls[call["ancestor_id"]]
            return call["corr_id"] if domain_of(call) in domains else old

        traced = sorted({traced_id(one["corr_id"]) for one in slices if domain_of(one) in domains})
        numbers = {old: number for number, old in enumerate(traced, 1)}
        ids = {old: numbers.get(traced_id(old), 0) for old in calls}
        for one in slices:
            if domain_of(one) not in domains:
                one.remove()
                continue
            one["corr_id"] = one.event.flow_ids[0] = ids[one["corr_id"]]
            if one.category.endswith("_api"):
                one["ancestor_id"] = ids.get(one["ancestor_id"], 0)
    cases = " ".join(f"WHEN {old} THEN {new}" for old, new in ids.items())
    renumbered = (f"{column} = CASE {column} {cases} ELSE 0 END" for column in ("stack_id", "parent_stack_id"))
    script = f"UPDATE {{event}} SET {', '.join(renumbered)};"
    for domain in DOMAINS.keys() - domains:
        script += without_option(f"{DOMAINS[domain].removesuffix('_DISPATCH')}_TRACE")
        categories = f"SELECT id FROM {{string}} WHERE string LIKE '{DOMAINS[domain]}'"
        events = f"SELECT id FROM {{event}} WHERE category_id IN ({categories})"
        for table in ("region", "kernel_dispatch", "memory_copy", "arg"):
            script += f"DELETE FROM {{{table}}} WHERE event_id IN ({events});"
    edit_database(folder / DATABASE, f"BEGIN; {script} COMMIT")


@pytest.mark.parametrize(
    "domains",
    [set(some) for size in range(1, 5) for some in itertools.combinations(DOMAINS, size)],
    ids=lambda domains: "+".join(sorted(domains)),
)
def test_any_mix_of_tracing_options_passes(axpy, domains):
    trace_only(axpy, domains)
    assert_healthy(axpy)


@pytest.mark.parametrize(("option", "failing"), [("", {"launches-have-kernels"}), ("SELECTED_REGIONS", set())])
def test_the_kernels_that_the_stored_options_ask_for_must_be_there(axpy, option, failing):
    trace_only(axpy, {"runtime", "copy"})
    options = f"'$.ROCPROF_KERNEL_TRACE', '1', '$.ROCPROF_{option}', '1'"
    edit_database(axpy / DATABASE, f"UPDATE {{info_process}} SET environment = json_set(environment, {options})")
    assert failed_ids(axpy) == failing


@pytest.mark.parametrize(
    ("script", "invariant"),
    [
        (
            "INSERT INTO {info_thread} (id, nid, ppid, pid, tid) "
            "SELECT 7, nid, ppid, pid, 7 FROM {info_thread} LIMIT 1;"
            "UPDATE {memory_allocate} SET tid = 7",
            "allocation-on-calling-thread",
        ),
        ("UPDATE {memory_allocate} SET address = address + 4096 WHERE type = 'FREE'", "free-has-call-address"),
        ("DELETE FROM {memory_allocate}", "allocation-fits-call"),
    ],
)
def test_an_allocation_follows_from_its_call(axpy, script, invariant):
    edit_database(axpy / DATABASE, script)
    assert {one.invariant for one in validate("integrity", axpy).checks if one.status == "fail"} == {invariant}


def store(folder, number, category, name, start, end, extdata="{}"):
    """Adds an API record to the database."""
    ids = "nid, pid, tid FROM {region} LIMIT 1"
    script = f"INSERT OR IGNORE INTO {{string}} (string) VALUES ('{category}'), ('{name}');"
    category_id, name_id = (f"(SELECT id FROM {{string}} WHERE string = '{text}')" for text in (category, name))
    script += "INSERT INTO {event} (id, category_id, stack_id, parent_stack_id, extdata) "
    script += f"VALUES ({number}, {category_id}, {number}, 0, '{extdata}');"
    if start == end:
        script += f"INSERT INTO {{track}} (id, name_id, nid, pid, tid) SELECT {number}, {category_id}, {ids};"
        script += f"INSERT INTO {{sample}} (track_id, timestamp, event_id) VALUES ({number}, {start}, {number});"
    else:
        script += "INSERT INTO {region} (start, `end`, name_id, event_id, nid, pid, tid) "
        script += f"SELECT {start}, {end}, {name_id}, {number}, {ids};"
    edit_database(folder / DATABASE, script)


@pytest.fixture
def marked(axpy):
    """Two ranges that overlap, a mark, and what only one of the writers stores."""
    markers = [
        ("roctxProcessRangeA", "load", FIRST_CALL - 900_000, FIRST_CALL - 500_000),
        ("roctxProcessRangeA", "parse", FIRST_CALL - 700_000, FIRST_CALL - 300_000),
        ("roctxMarkA", "ready", FIRST_CALL - 200_000, FIRST_CALL - 200_000),
    ]
    with edited_trace(axpy / TRACE) as (trace, slices):
        for number, (function, message, start, end) in enumerate(markers, 9000):
            add_slice(trace, slices[0], "marker_api", message, start, end, corr_id=number, ancestor_id=0)
            store(axpy, number, "MARKER_CORE_RANGE_API", function, start, end, f'{{ "message": "{message}" }}')
        times = FIRST_CALL - 90, FIRST_CALL - 80
        add_slice(trace, slices[0], "rocjpeg_api", "rocJpegCreate", *times, corr_id=9100, ancestor_id=0)
    store(axpy, 9200, "KFD_PAGE_FAULT", "PAGE_FAULT_READ_FAULT_UPDATED", FIRST_CALL - 70, FIRST_CALL - 60)
    edit_database(
        axpy / DATABASE,
        "UPDATE {memory_allocate} SET level = 'SCRATCH' WHERE id = (SELECT min(id) FROM {memory_allocate})",
    )
    return axpy


def test_markers_and_scratch_pass(marked):
    assert_healthy(marked)


@pytest.mark.parametrize(
    "script",
    [
        "DELETE FROM {sample}",
        "DELETE FROM {region} WHERE event_id = 9000",
        "UPDATE {event} SET extdata = replace(extdata, 'load', 'lead')",
        "UPDATE {region} SET `end` = `end` + 50000 WHERE event_id = 9001",
    ],
)
def test_a_lost_or_altered_marker_fails(marked, script):
    edit_database(marked / DATABASE, script)
    assert "regions-agree" in failed_ids(marked)


def test_kernels_of_one_queue_that_overlap_meet_halfway_in_the_trace(axpy):
    start, middle = FIRST_KERNEL[1] - 8000, FIRST_KERNEL[1] - 4000
    edit_database(axpy / DATABASE, f"UPDATE {{kernel_dispatch}} SET start = {start} WHERE start = {SECOND_KERNEL[0]}")
    with edited_trace(axpy / TRACE) as (_, slices):
        first, second, _ = (one for one in slices if one.category == "kernel_dispatch")
        first.move(FIRST_KERNEL[0], middle)
        second.move(middle, SECOND_KERNEL[1])
    assert_healthy(axpy)


@pytest.mark.parametrize("name", ["axpy", "_Z4axpyPfPKfi.kd"])
def test_the_database_may_have_truncated_or_mangled_kernel_names(axpy, name):
    edit_database(
        axpy / DATABASE, f"UPDATE {{info_kernel_symbol}} SET display_name = '{name}' WHERE display_name LIKE 'axpy%'"
    )
    assert_healthy(axpy)


def test_agents_may_be_numbered_by_their_type(axpy):
    with edited_trace(axpy / TRACE) as (_, slices):
        for one, key in itertools.product(slices, ("agent", "src_agent", "dst_agent")):
            if key in one:
                one[key] = {"Agent-0": "CPU-0", "Agent-1": "GPU-0"}[one[key]]
    assert_healthy(axpy)


CHECKS = {"kernel": "kernels-agree", "copy": "copies-agree"} | dict.fromkeys(
    ("runtime", "compiler", "hsa"), "regions-agree"
)
ANNOTATIONS = [
    ("kernel", "grid_size", 512),
    ("kernel", "workgroup_size", 64),
    ("kernel", "stream_ID", 3),
    ("kernel", "agent", "Agent-2"),
    ("copy", "copy_bytes", 1024),
    ("copy", "dst_agent", "Agent-2"),
    ("copy", "stream_ID", 3),
    *((domain, "corr_id", 5000) for domain in DOMAINS),
]


@pytest.mark.parametrize(("domain", "key", "value"), ANNOTATIONS)
def test_an_altered_annotation_fails(axpy, domain, key, value):
    with edited_trace(axpy / TRACE) as (_, slices):
        next(one for one in slices if domain_of(one) == domain)[key] = value
    assert CHECKS[domain] in failed_ids(axpy)


@pytest.mark.parametrize("domain", DOMAINS)
@pytest.mark.parametrize("fault", ["lost", "renamed", "start", "end"])
def test_a_lost_or_altered_slice_fails(axpy, domain, fault):
    with edited_trace(axpy / TRACE) as (_, slices):
        one = max((one for one in slices if domain_of(one) == domain), key=lambda one: one["delta_ns"])
        if fault == "lost":
            one.remove()
        elif fault == "renamed":
            one.event.name = "other"
        elif fault == "start":
            one.begin.timestamp += 2000
        else:
            one.end.timestamp -= 2000
    assert CHECKS[domain] in failed_ids(axpy)


@pytest.mark.parametrize(
    ("script", "check_id"),
    [
        ("DELETE FROM {kernel_dispatch}", "kernels-agree"),
        ("UPDATE {kernel_dispatch} SET start = start - 5000 WHERE id = 2", "kernels-agree"),
        ("UPDATE {kernel_dispatch} SET kernel_id = kernel_id - 1", "kernels-agree"),
        ("DELETE FROM {memory_copy} WHERE id = 1", "copies-agree"),
        ("UPDATE {memory_copy} SET size = size / 2 WHERE id = 1", "copies-agree"),
        ("DELETE FROM {region} WHERE id = 1", "regions-agree"),
        ("DELETE FROM {region} WHERE name_id IN (SELECT id FROM {string} WHERE string LIKE 'hsa%')", "regions-agree"),
        ("UPDATE {region} SET `end` = `end` + 5000 WHERE id = 4", "regions-agree"),
    ],
)
def test_a_lost_or_altered_row_fails(axpy, script, check_id):
    edit_database(axpy / DATABASE, script)
    assert check_id in failed_ids(axpy)
