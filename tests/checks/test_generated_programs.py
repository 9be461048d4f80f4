"""Recordings of generated programs under the real profilers: the defects that they show, and the healthy ones."""

import pytest
from support import edit_database, edit_json, findings, said, unexplained, writable_copy
from trace_edits import edited_trace

from harness import validate

SHOWING = [
    *(f"{version}-{defect}" for version in ("1.4", "1.8") for defect in (
        "quote-in-name-aborts", "empty-name-ends-another", "user-overlap-on-one-track", "lock-tracing-deadlocks"
    )),
    *("1.8-sample-buffer-aborts", "1.8-sample-buffer-aborts@exit", "1.8-roctx-stop-ignores-id"),
    *("1.8-kernel-given-to-other-thread", "1.4-thread-exit-crashes", "1.8-thread-exit-crashes"),
    *("1.4-concurrent-threads-missed", "1.8-concurrent-threads-missed", "1.8-concurrent-threads-missed@with-regions"),
    *("rocprofv3-signal-handler-deadlocks", "rocprofv3-roctx-overlap-on-one-track"),
    *(f"rocprofv3-fork-repeats-parent{form}" for form in ("", "@mark", "@idle-child")),
]  # fmt: skip
HEALTHY = [
    *("1.8-unannotated", "1.8-unannotated-peer-copies", "1.8-sampled-without-metrics", "1.8-exit-without-profile"),
    *("rocprofv3-failing-call", "rocprofv3-graph-order", "rocprofv3-peer-copies"),
]
NO_FILES = {("every-process", "missing", None)}


@pytest.fixture
def copy_of(fuzz_cases, tmp_path):
    return lambda name: writable_copy(fuzz_cases / name, tmp_path / name)


def replayed(case):
    return validate(case / "rules.json", case / "run")


def failing_defects(result):
    return {check.defect for check in result.checks if check.status == "fail" and check.defect}


def invariants_broken(result):
    return {check.invariant for check in result.checks if check.status == "fail" and not check.defect}


def trace_of(case):
    return edited_trace(next(path for path in case.rglob("*") if path.suffix in (".pftrace", ".proto")))


@pytest.mark.parametrize("name", SHOWING)
def test_a_case_fails_by_its_defect_alone(fuzz_cases, name):
    result = replayed(fuzz_cases / name)
    assert failing_defects(result) == {name.partition("-")[2].partition("@")[0]}, said(result)
    assert unexplained(result) <= (NO_FILES if "aborts" in name or "crashes" in name else set()), said(result)


@pytest.mark.parametrize("name", SHOWING)
def test_a_later_version_gets_no_excuse(copy_of, name):
    case = copy_of(name)
    later = {"profiler": "1.9.0", "rocprofv3": "1.4.0", "rocprofiler-sdk": "1.4.0"}
    edit_json(case / "run/run.json", lambda record: record["versions"].update(later))
    result = replayed(case)
    assert unexplained(result) and not failing_defects(result), said(result)


@pytest.mark.parametrize("name", ["1.8-lock-tracing-deadlocks", "rocprofv3-signal-handler-deadlocks"])
def test_another_hang_is_not_taken_for_a_known_one(copy_of, name):
    case = copy_of(name)
    log = case / "run/console.log"
    lines = log.read_text().splitlines(keepends=True)
    log.write_text("".join(line for line in lines if "buffer_storage" not in line and "chained" not in line))
    assert "ends-in-time" in invariants_broken(replayed(case))


def test_a_wrong_end_is_not_taken_for_an_overlap(copy_of):
    case = copy_of("1.8-user-overlap-on-one-track")
    shorten = "UPDATE {region} SET end = end - 5000 WHERE name_id IN (SELECT id FROM {string} WHERE string = 'region')"
    edit_database(next(case.rglob("*.db")), shorten)
    assert "user-end-equal" in invariants_broken(replayed(case))


def test_a_lost_kernel_is_not_taken_for_another_threads(copy_of):
    case = copy_of("1.8-kernel-given-to-other-thread")
    with trace_of(case) as (trace, slices):
        first = next(one for one in slices if "fillBuffer" in one.name)
        for packet in (first.begin, first.end):
            trace.packet.remove(packet)
    assert "fill-has-kernel" in invariants_broken(replayed(case))


@pytest.mark.parametrize(
    ("name", "lost"),
    [
        ("1.4-concurrent-threads-missed", "pthread_mutex_"),  # only the thread that the profiler saw start has locks
        ("1.4-concurrent-threads-missed", "pthread_create"),
        ("1.8-concurrent-threads-missed", "pthread_mutex_unlock"),
        ("1.8-concurrent-threads-missed@with-regions", "pthread_mutex_"),
    ],
)
def test_other_lost_calls_are_not_taken_for_a_missed_thread(copy_of, name, lost):
    case = copy_of(name)
    with trace_of(case) as (_, slices):
        for one in slices:
            if one.name.startswith(lost):
                one.remove()
    assert "call-tree" in invariants_broken(replayed(case))


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_program_passes(fuzz_cases, name):
    result = replayed(fuzz_cases / name)
    assert result and ("ends-after-starts", None) in findings(result, "pass"), said(result)


def test_an_error_lookup_outside_a_call_must_be_in_the_ledger(copy_of):
    case = copy_of("rocprofv3-failing-call")
    is_lookup = "name_id IN (SELECT id FROM {string} WHERE string = 'hipGetErrorName')"
    last_end = "(SELECT MAX(end) FROM {region})"
    move = f"UPDATE {{region}} SET start = {last_end} + 10, end = {last_end} + 20 WHERE {is_lookup}"
    edit_database(next(case.rglob("*.db")), move)
    assert "hip-in-ledger" in invariants_broken(replayed(case))


def test_a_wrong_grid_in_a_graph_fails_in_any_order(copy_of):
    case = copy_of("rocprofv3-graph-order")
    with trace_of(case) as (_, slices):
        next(one for one in slices if one.name.startswith("plain_kernel"))["grid_size"] = 48
    assert "kernel-grid-size-equal" in invariants_broken(replayed(case))
