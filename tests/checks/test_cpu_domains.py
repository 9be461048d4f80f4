"""OpenMP, Kokkos, OpenSHMEM, UCX and whole call stacks, on recordings of the real profiler."""

import re

import pytest
from support import edit_database, edit_json, findings, said, writable_copy
from sweeps import survivors_in_a_sample

from harness import ruleset, validate
from harness.run.run import open_run
from harness.simulate.faults.trace_editor import encode, read_packets

pytestmark = pytest.mark.slow

UNNAMED, ONE_TRACK = "main-thread-unnamed", "threads-on-one-track"
CUT, MISNAMED, NO_BYTES = "kokkos-outer-region-cut", "kokkos-copy-misnamed", "kokkos-bytes-lost"
OF_SHMEM = {"shmem-arguments-unrecorded", "shmem-reductions-unrecorded"}
NOT_STORED, UNCACHED, LEFT_OPEN = "ucx-bytes-not-stored", "ucx-arguments-uncached", "ucx-calls-left-open"
RUNS = {  # the defects that fail it, and those that only warn
    "1.8-openmp": (set(), {UNNAMED}),
    "1.8-openmp-legacy": (set(), {"openmp-parallel-id-late"}),
    "1.8-kokkos": ({CUT, MISNAMED, NO_BYTES}, {UNNAMED}),
    "1.8-kokkos-legacy": ({CUT, MISNAMED, NO_BYTES}, {CUT}),
    "1.8-shmem": (OF_SHMEM, {UNNAMED}),
    "1.8-shmem-legacy": (OF_SHMEM, set()),
    "1.8-ucx": (set(), {UNNAMED}),
    "1.8-ucx-legacy": (set(), set()),
    "1.8-sampling": (set(), {UNNAMED}),
    "1.8-sampling-legacy": (set(), set()),
    "1.4-openmp": ({ONE_TRACK}, {ONE_TRACK}),
    "1.4-openmp-no-gpu": ({"openmp-needs-gpu"}, set()),
    "1.4-kokkos": ({CUT, NO_BYTES}, set()),
    "1.4-ucx": ({NOT_STORED, UNCACHED}, {NOT_STORED, LEFT_OPEN}),
    "1.4-ucx-legacy": ({NOT_STORED, UNCACHED, LEFT_OPEN}, {NOT_STORED, LEFT_OPEN}),
    "1.4-sampling": ({ONE_TRACK}, {ONE_TRACK}),
}
SAMPLE_SIZE = 40


@pytest.fixture
def copy(cpu_domains, tmp_path):
    return lambda name: writable_copy(cpu_domains / name, tmp_path / name)


def rules_of(name):
    return "cpu/" + name.partition("-")[2].removesuffix("-no-gpu")


def judged(folder):
    return validate(rules_of(folder.name), folder)


def unexplained(folder, status="fail"):
    return {check.invariant for check in judged(folder).checks if check.status == status and not check.defect}


def named(name):
    return f"(SELECT id FROM {{string}} WHERE string = '{name}')"


def first(name):
    return f"(SELECT id FROM {{region}} WHERE name_id IN {named(name)} ORDER BY start LIMIT 1)"


def event_of(name):
    return f"(SELECT event_id FROM {{region}} WHERE id = {first(name)})"


def in_first_database(folder, script):
    edit_database(min(folder.glob("*.db")), script)
    return folder


def replace_everywhere(folder, old, new):
    """Changes all of the profiler's files alike, so that only the ledger can tell."""
    assert len(old) == len(new)
    for path in folder.iterdir():
        if not path.name.startswith("ledger"):
            path.write_bytes(path.read_bytes().replace(old, new))
    return folder


def rows_of(document):
    [component] = document["timemory"].values()
    return component["ranks"][0]["graph"]


def test_each_rule_set_and_its_legacy_variant_has_a_recording():
    names = {name for name in ruleset.built_in() if re.match("cpu/(openmp|kokkos|shmem|ucx|sampling)", name)}
    assert names == set(map(rules_of, RUNS))


@pytest.mark.parametrize("name", RUNS)
def test_a_real_run_fails_for_known_defects_alone(cpu_domains, name):
    result = judged(cpu_domains / name)
    found = tuple({one.defect for one in result.checks if one.status == status} for status in ("fail", "warn"))
    assert found == RUNS[name], said(result) + said(result, "warn")
    assert result.verdict == ("fail" if found[0] else "pass")


def test_a_cached_trace_is_known_as_one(cpu_domains):
    """Otherwise its arguments that are text would not be compared with the database's."""
    [trace] = (one for one in open_run(cpu_domains / "1.8-openmp").processes[0] if one.format == "perfetto")
    assert trace.read().mode == "cached"


def test_a_pass_says_what_was_compared(cpu_domains):
    # A team of n threads has one region, and 8 n for the tasks, loops and three waits. Each thread has 3 for its
    # critical section and 3 for each of its 1 to n tasks. Three workers begin.
    count = 3 + sum(1 + 8 * n + 3 * n + 3 * n * (n + 1) // 2 for n in (3, 2, 4))
    assert f"all {count} regions of 4 threads" in said(judged(cpu_domains / "1.8-openmp-legacy"), "pass")
    assert "call stacks of 3 threads match the ledger" in said(judged(cpu_domains / "1.8-sampling-legacy"), "pass")
    sent = sum(500 * round + 1000 * round + 1 for round in range(1, 5))
    assert f"{sent:,} in ucp_tag_send_nbx" in said(judged(cpu_domains / "1.8-ucx"), "pass")


@pytest.mark.parametrize(
    ("name", "old", "new", "invariants"),
    [
        ("1.8-shmem", b"shmem_quiet", b"shmem_noisy", {"function-recorded", "region-in-ledger"}),
        ("1.8-openmp", b"omp_", b"xyz_", {"domain-recorded"}),
        ("1.8-openmp", b"task_complete", b"task_detached", {"timed-arguments-equal"}),
        ("1.8-openmp", b"work_loop_dynamic", b"work_single_other", {"timed-arguments-equal"}),
        ("1.8-openmp", b"sync_region_taskwait", b"sync_region_barrier_", {"timed-arguments-equal"}),
        ("1.8-openmp", b"region_barrier_implementation", b"region_taskgroup_of_this_size", {"timed-arguments-equal"}),
        ("1.8-kokkos", b"[scan]", b"[scam]", {"function-recorded", "region-in-ledger"}),
        ("1.8-kokkos", b"Host <- saved", b"Host <- other", {"function-recorded", "region-in-ledger"}),
        ("1.8-ucx", b"UCX Comm Send", b"UCX Comm Sent", {"bytes-counted"}),
        ("1.8-sampling", b"on_second_worker", b"on_second_helper", {"stack-at-time", "stack-in-ledger"}),
        ("1.8-sampling", b"recurse", b"unknown", {"stack-at-time", "stack-in-ledger", "stack-sampled"}),
    ],
)
def test_a_name_that_is_wrong_in_all_files(copy, name, old, new, invariants):
    assert unexplained(replace_everywhere(copy(name), old, new)) >= invariants


ARGUMENT = "UPDATE {{arg}} SET value = '7' WHERE name = '{}' AND event_id = {}"
EVENT = "UPDATE {{event}} SET {} WHERE id = {}"
WORKER = "(SELECT max(id) FROM {info_thread})"
SENT = "pmc_id IN (SELECT id FROM {info_pmc} WHERE name = 'UCX Comm Send')"


@pytest.mark.parametrize(
    ("name", "script", "invariant"),
    [
        ("1.8-ucx", ARGUMENT.format("count", event_of("ucp_put_nbx")), "timed-arguments-equal"),
        ("1.8-ucx", ARGUMENT.format("ep", event_of("ucp_tag_send_nbx")), "timed-arguments-equal"),
        ("1.8-ucx", "UPDATE {info_pmc} SET units = 'packets'", "bytes-unit"),
        ("1.8-ucx", "UPDATE {sample} SET track_id = (SELECT min(track_id) FROM {sample})", "query-result"),
        ("1.8-ucx", "DELETE FROM {arg}", "arguments-recorded"),
        ("1.8-ucx", "DELETE FROM {arg} WHERE name = 'ep'", "argument-recorded"),
        ("1.8-openmp", ARGUMENT.format("flags", event_of("omp_task_create")), "timed-arguments-equal"),
        ("1.8-ucx", f"UPDATE {{pmc_event}} SET value = value * 2 WHERE {SENT}", "bytes-match"),
        ("1.8-ucx", f"UPDATE {{pmc_event}} SET value = 501 WHERE value = 500 AND {SENT}", "bytes-of-call"),
        ("1.8-ucx", "UPDATE {sample} SET timestamp = timestamp + 50000000", "bytes-at-call"),
        ("1.8-openmp", ARGUMENT.format("count", event_of("omp_work")), "timed-arguments-equal"),
        ("1.8-openmp", f"UPDATE {{region}} SET tid = {WORKER} WHERE id = {first('omp_work')}", "call-tree"),
        ("1.8-openmp", EVENT.format(f"category_id = {named('host')}", event_of("omp_work")), "region-category"),
        ("1.8-openmp", EVENT.format("stack_id = stack_id + 1", event_of("omp_work")), "openmp-id-unique"),
        (
            "1.8-openmp",
            "UPDATE {event} SET parent_stack_id = stack_id - 2 WHERE parent_stack_id > 0",
            "openmp-parent-encloses",
        ),
        (
            "1.8-openmp",
            f"UPDATE {{region}} SET tid = {WORKER} WHERE id = {first('pthread_create')}",
            "threads-keep-their-tracks",
        ),
        ("1.8-openmp", "UPDATE {info_node} SET release = '2.6.32'", "kernel-as-probed"),
        (
            "1.8-shmem",
            f"UPDATE {{region}} SET start = `end` - 1 WHERE name_id IN {named('alone')}",
            "region-times",
        ),
        ("1.8-kokkos", f"DELETE FROM {{region}} WHERE id = {first('copies')}", "call-tree"),
        (
            "1.8-sampling",
            EVENT.format("line_info = json_set(line_info, '$.name', 'x')", event_of("recurse")),
            "frame-name",
        ),
        (
            "1.8-sampling",
            EVENT.format("line_info = json_set(line_info, '$.line_address', '1')", event_of("recurse")),
            "frame-address",
        ),
        (
            "1.8-sampling",
            EVENT.format("call_stack = json_set(call_stack, '$.file', 'x')", event_of("recurse")),
            "frame-place",
        ),
        ("1.8-sampling", f"DELETE FROM {{sample}} WHERE event_id = {event_of('recurse')}", "frame-sample"),
        ("1.8-sampling", f"DELETE FROM {{region}} WHERE id = {first('recurse')}", "stack-at-time"),
    ],
)
def test_a_database_that_is_wrong(copy, name, script, invariant):
    assert invariant in unexplained(in_first_database(copy(name), script))


def test_a_barrier_that_ends_before_the_last_thread_has_reached_it(copy):
    first_waits = (
        f"name_id IN {named('omp_sync_region_wait')} AND id IN (SELECT min(id) FROM {{region}} GROUP BY tid, name_id)"
    )
    folder = in_first_database(copy("1.8-openmp"), f"UPDATE {{region}} SET `end` = start + 1 WHERE {first_waits}")
    assert unexplained(folder) & {"timed-end-equal", "region-times"}


def test_a_frame_whose_annotation_has_another_time(copy):
    trace = next((folder := copy("1.8-sampling")).glob("*.proto"))
    packets = read_packets(trace)
    next(
        note for packet in packets for note in packet.track_event.debug_annotations if note.name == "end_ns"
    ).uint_value = 5
    trace.write_bytes(encode(packets))
    assert "frame-times" in unexplained(folder)


def test_an_argument_of_another_name_is_only_a_warning(copy):
    folder = replace_everywhere(copy("1.8-ucx"), b"tag_mask", b"tag_bits")
    assert (unexplained(folder), unexplained(folder, "warn")) == (set(), {"arguments-named"})


def test_a_cached_trace_fails_where_the_settings_ask_for_a_legacy_trace(copy):
    folder = copy("1.8-openmp")
    edit_json(folder / "run.json", lambda record: record["environment"].update(ROCPROFSYS_TRACE_LEGACY="ON"))
    assert "legacy-trace-asked-for" in unexplained(folder)


def test_a_run_of_another_workload_fails(cpu_domains):
    result = validate("cpu/ucx", cpu_domains / "1.8-openmp")
    assert "Expected a run of the workload cpu/ucx, found a ledger of cpu/openmp" in said(result)


def test_regions_of_a_library_do_not_count_as_the_profilers_cost(cpu_domains):
    assert {one.name for one in judged(cpu_domains / "1.8-openmp").measurements} == {"work_time"}


def test_the_calls_that_a_library_makes_within_its_own_are_not_judged(copy):
    assert not unexplained(
        replace_everywhere(copy("1.8-ucx"), b"uct_iface_set_am_handler", b"uct_iface_set_am_another")
    )


@pytest.mark.parametrize(("item_size", "expected"), [(8, set()), (4, {"bytes-match"})])
def test_the_bytes_of_deep_copies(copy, item_size, expected):
    def fill(document):
        for name, items in (("saved", 4 * 1000), ("values", 10 + 20 + 30 + 40)):
            row = next(row for row in rows_of(document) if f"<- {name} [deep_copy]" in row["prefix"])
            row["entry"]["value"] = items * item_size

    edit_json(next((folder := copy("1.8-kokkos")).glob("kokkos_memory*")), fill)
    assert unexplained(folder) == expected
    assert (f"{NO_BYTES} seems fixed" in said(judged(folder), "warn")) == (not expected)


def test_a_run_without_the_profile_of_bytes(copy):
    next((folder := copy("1.8-kokkos")).glob("kokkos_memory*")).unlink()
    assert ("bytes-are-profiled", "missing") in findings(judged(folder), "fail")


def test_a_ledger_whose_regions_come_before_its_start(copy):
    edit_json(next((folder := copy("1.8-openmp")).glob("ledger*.json")), lambda one: one.update(started=one["ended"]))
    assert "ledger-holds-regions" in unexplained(folder)


def test_a_ledger_whose_stacks_do_not_add_up(copy):
    edit_json(next((folder := copy("1.8-sampling")).glob("ledger*.json")), lambda one: one["cpu_ns"].pop("ten_percent"))
    assert "ledger-stacks-valid" in unexplained(folder)


def test_a_later_version_has_no_excuse(copy):
    folder = copy("1.4-openmp-no-gpu")
    edit_json(folder / "run.json", lambda record: record["versions"].update(profiler="1.5.0"))
    assert "domain-recorded" in unexplained(folder)


@pytest.mark.parametrize("name", ["1.8-openmp", "1.8-kokkos", "1.8-shmem", "1.8-ucx", "1.8-sampling"])
def test_no_generated_fault_survives_without_a_reason(cpu_domains, name):
    assert survivors_in_a_sample(rules_of(name), cpu_domains / name, SAMPLE_SIZE) == []
