"""Ordinary programs under the real profilers on the emulator, and wrong versions of their recordings."""

import random

import pytest
from support import defects, edit_database, edit_json, findings, said, unexplained, writable_copy
from trace_edits import edited_trace

from harness import validate


@pytest.fixture
def graph(programs, tmp_path):
    return writable_copy(programs / "graph", tmp_path / "graph")


@pytest.fixture
def calls(programs, tmp_path):
    return writable_copy(programs / "many-calls", tmp_path / "many-calls")


@pytest.fixture
def unnamed(real_stack, tmp_path):
    return writable_copy(real_stack / "1.8-sdma", tmp_path / "sdma")


def trace_of(folder):
    return edited_trace(next(path for path in folder.rglob("*") if path.suffix in (".pftrace", ".proto")))


def change(folder, script):
    edit_database(next(folder.rglob("*.db")), script)


def assert_healthy(folder):
    result = validate("integrity", folder)
    assert result and ("kernels-agree", None) in findings(result, "pass"), said(result)


def assert_fails(folder, check_id, words):
    result = validate("integrity", folder)
    assert check_id in {own for own, _ in findings(result, "fail")} and words in said(result), said(result)


def kernels(slices):
    return [one for one in slices if one.category == "kernel_dispatch"]


def put_on(track, slices):
    for one in slices:
        one.event.track_uuid = one.end.track_event.track_uuid = track


@pytest.mark.parametrize("name", ["graph", "many-calls"])
def test_the_recordings_pass(programs, name):
    assert_healthy(programs / name)


def test_overlapping_kernels_of_one_size_pass(graph):
    with trace_of(graph) as (_, slices):
        for one in kernels(slices):
            one["grid_size"] = 64
    change(graph, "UPDATE {kernel_dispatch} SET grid_size_x = 64")
    change(graph, "UPDATE {arg} SET value = '{z=1, y=1, x=1}' WHERE name = 'numBlocks'")
    assert_healthy(graph)


def with_moved_edges(times):
    """What rocprofv3 makes of one queue's kernels: neighbours that overlap meet in the middle of their overlap."""
    edges = [list(pair) for pair in times]
    waiting = sorted(edges)
    while len(waiting) > 1:
        first, second = waiting.pop(0), waiting[0]
        if second[0] < first[1]:
            first[1] = second[0] = (second[0] + min(first[1], second[1])) // 2
            waiting.sort(key=lambda pair: pair[0])
    return edges


@pytest.mark.parametrize("seed", range(8))
def test_any_overlap_passes(graph, seed):
    chance = random.Random(seed)
    with trace_of(graph) as (_, slices):
        first = min(one["begin_ns"] for one in kernels(slices))
        times = [sorted(chance.sample(range(first, first + 10**8, 10**5), 2)) for _ in range(4)]
        for number, (one, moved) in enumerate(zip(kernels(slices), with_moved_edges(times), strict=True)):
            one.move(*moved)
            one["grid_size"] = size = chance.choice([64, 128])
            values = "start = {}, `end` = {}".format(*times[number]) + f", grid_size_x = {size}"
            change(graph, f"UPDATE {{kernel_dispatch}} SET {values} WHERE dispatch_id = {number + 1}")
    assert ("kernels-agree", None) in findings(validate("integrity", graph), "pass")


@pytest.mark.parametrize("name", ["kernel_name", "iif(display_name LIKE 'add(%', 'add', display_name)"])
def test_a_graph_passes_with_mangled_or_truncated_names(calls, name):
    change(calls, f"UPDATE {{info_kernel_symbol}} SET display_name = {name}")
    assert_healthy(calls)


@pytest.mark.parametrize(
    "script",
    [
        "UPDATE {kernel_dispatch} SET grid_size_x = 128 WHERE grid_size_x = 192",
        "UPDATE {kernel_dispatch} SET grid_size_x = 320 - grid_size_x WHERE grid_size_x IN (64, 256)",
        "UPDATE {kernel_dispatch} SET `end` = `end` - 1000000 WHERE grid_size_x = 256",
    ],
)
def test_an_overlap_hides_no_wrong_kernel(graph, script):
    change(graph, script)
    assert_fails(graph, "kernels-agree", "among 4 kernels")


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("UPDATE {event} SET extdata = replace(extdata, 'a mark', 'wrong')", 'the name "wrong"'),
        ("UPDATE {event} SET extdata = '{}' WHERE extdata LIKE '%a mark%'", "among 1 mark"),
        ("UPDATE {sample} SET timestamp = timestamp - 1000000", "1 ms earlier"),
        ("UPDATE {event} SET stack_id = 9999 WHERE extdata LIKE '%a mark%'", "correlation id 9999"),
        ("UPDATE {track} SET tid = (SELECT max(tid) FROM {region})", "thread"),
    ],
)
def test_a_wrong_mark_fails(calls, script, words):
    change(calls, script)
    assert_fails(calls, "regions-agree", words)


@pytest.mark.parametrize(
    "rows",
    ["1", "event_id = (SELECT max(event_id) FROM {arg})", "id = (SELECT min(id) FROM {arg} WHERE name = 'numBlocks')"],
)
def test_lost_arguments_fail_in_a_database_alone(calls, rows):
    (calls / "out_results.pftrace").unlink()
    change(calls, f"DELETE FROM {{arg}} WHERE {rows}")
    assert_fails(calls, "work-has-call", "all its arguments")


@pytest.mark.parametrize("replay", [0, 1])
def test_a_replay_that_lacks_one_kernel_fails(calls, replay):
    with trace_of(calls) as (_, slices):
        lost = [one for one in kernels(slices) if one["grid_size"] == 192][replay]
        change(calls, f"DELETE FROM {{kernel_dispatch}} WHERE start = {lost['begin_ns']}")
        lost.remove()
    assert_fails(calls, "launches-have-kernels", "The first has 1 kernel instead of 2")


@pytest.mark.parametrize("key", ["begin_ns", "end_ns", "delta_ns"])
@pytest.mark.parametrize(
    ("category", "check_id"),
    [("kernel_dispatch", "kernels-agree"), ("memory_copy", "copies-agree"), ("hip_api", "regions-agree")],
)
def test_a_wrong_time_in_an_annotation_fails(calls, category, check_id, key):
    with trace_of(calls) as (_, slices):
        next(one for one in slices if one.category == category)[key] += 100_000
    assert_fails(calls, check_id, f"has {key}")


@pytest.mark.parametrize("host", ["kernel_dispatch", "hip_api"])
def test_a_kernel_on_the_track_of_another_stream_or_a_thread_fails(calls, host):
    with trace_of(calls) as (_, slices):
        other = next(one for one in slices if one.category == host)
        put_on(other.event.track_uuid, [one for one in kernels(slices) if one["stream_ID"] == 1])
    assert_fails(calls, "kernels-agree", "is on the track")


@pytest.mark.parametrize("merged", [False, True])
def test_tracks_by_queue_pass_unless_queues_share_one(calls, merged):
    with trace_of(calls) as (trace, slices):
        for one in slices:
            if one.category == "kernel_dispatch":
                put_on(1000 if merged else 1000 + one["queue"], [one])
            elif one.category == "memory_copy":
                put_on(2000 + int(one["dst_agent"][-1]), [one])
        for track in {one.event.track_uuid for one in slices} & set(range(1000, 3000)):
            descriptor = trace.packet.add().track_descriptor
            descriptor.uuid, descriptor.name = track, f"COMPUTE AGENT [1] QUEUE [{track}] GPU"
    result = validate("integrity", calls)
    assert ("is on the track" in said(result)) == merged, said(result)


@pytest.mark.parametrize("version", ["1.9.0", "3.0.0"])
def test_calls_with_no_thread_fail_once_the_defect_has_ended(unnamed, version):
    edit_json(unnamed / "run.json", lambda record: record["versions"].update(profiler=version))
    assert_fails(unnamed, "regions-agree", "found 54 violations")


@pytest.mark.parametrize("where", ["own tracks", "some on a stream", "all on a stream"])
def test_the_defect_excuses_only_one_track_with_no_work(unnamed, where):
    assert "main-thread-unnamed" in defects(validate("sdma", unnamed))
    with trace_of(unnamed) as (_, slices):
        stream = next(one for one in slices if "MEMORY_COPY" in one.name).event.track_uuid
        for number, one in enumerate(one for one in slices if one.name.startswith("hip")):
            if where != "some on a stream" or one.name == "hipMalloc":
                put_on(1000 + number if where == "own tracks" else stream, [one])
    assert "regions-agree" in {check_id for check_id, *_ in unexplained(validate("sdma", unnamed))}
