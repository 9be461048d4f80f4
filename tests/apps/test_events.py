"""The ledger's events, against the host runtime's own log of the same run."""

import json
import os
import subprocess
import sys
from collections import Counter

import pytest
from support import ROOT

from harness.run.run import open_run

pytestmark = pytest.mark.slow

KINDS = {"HostToDevice": 1, "DeviceToHost": 2, "DeviceToDevice": 3}


def logged_value(call, field):
    name, _, axis = field.partition(".")
    text = call["args"][name]
    if axis:
        return int(dict(part.split("=") for part in text.strip("{}").split(", "))[axis])
    return KINDS.get(text) or int(text, 0)


def by_thread(records, thread):
    return sorted(records, key=lambda record: record[thread])


@pytest.fixture(params=["transferBench -e gfx,dma,cpu", "rcc_rocm_stress_test 1 2 --gemms 0", "sdma-test", "smem"])
def done(request, workload):
    return workload(*request.param.split(), NUM_ITERATIONS=2)


def test_each_event_is_what_the_runtime_logged(done):
    calls = {call["call"]: call for call in done.logged("call")}
    assert len(calls) > 20

    for event, call in zip(by_thread(done.events("call"), "thread"), by_thread(calls.values(), "tid"), strict=True):
        assert (event["name"], event["thread"], event["result"]) == (call["name"], call["tid"], 0)
        assert event["start"] <= call["start"] < call["end"] <= event["end"]
        assert event["fields"] == {field: logged_value(call, field) for field in event["fields"]}

    kernels = by_thread(done.events("kernel"), "thread"), by_thread(done.logged("kernel"), "tid")
    for event, kernel in zip(*kernels, strict=True):
        fields, call = event["fields"], calls[kernel["call"]]
        assert (event["name"], event["gpu"]) == (kernel["name"], kernel["gpu"])
        assert event["start"] <= call["start"] < call["end"] <= event["end"]
        assert all([fields[f"{size}.{axis}"] for axis in "xyz"] == kernel[size] for size in ("grid", "workgroup"))
        assert fields["stream"] == logged_value(call, "stream")

    by_runtime = [event for event in done.events("copy") if event["name"] == "runtime"]
    for event, copy in zip(by_thread(by_runtime, "thread"), by_thread(done.logged("copy"), "tid"), strict=True):
        assert (event["source"], event["destination"]) == (copy["source"], copy["destination"])
        logged = [logged_value(calls[copy["call"]], name) for name in ("sizeBytes", "src", "dst", "stream")]
        assert list(event["fields"].values()) == logged

    blocks = done.events("allocation")
    signed = Counter((one["gpu"], one["fields"]["bytes"] * (-1 if one["name"] == "free" else 1)) for one in blocks)
    assert signed == Counter((block["gpu"], block["bytes"]) for block in done.logged("allocate"))
    freed = Counter(logged_value(call, "ptr") for call in calls.values() if call["name"] in ("hipFree", "hipHostFree"))
    assert Counter(one["fields"]["address"] for one in blocks if one["name"] == "allocate") == freed


def test_the_harness_reads_the_same_columns(workload):
    done = workload("transferBench", NUM_ITERATIONS=2)
    (done.folder / "console.log").write_text(done.out)
    run = open_run(done.folder)
    calls = run.events(run.ledgers[0], "call")
    columns = calls["start"], calls["end"], calls["thread"], calls.field("sizeBytes")
    assert sorted(zip(*columns, strict=True)) == [
        (call["start"], call["end"], call["thread"], call["fields"].get("sizeBytes", -1))
        for call in done.events("call")
    ]


def test_a_call_that_fails_has_its_result_and_starts_no_work(workload):
    done = workload("sdma-test", "--size", "5G")
    [failed] = [call for call in done.events("call") if call["name"] == "hipMalloc"]
    assert (failed["result"], failed["fields"], done.events("allocation")) == (2, {"size": 5 << 30}, [])


@pytest.mark.parametrize("megabytes", [0, 1])
def test_past_the_limit_events_are_counted_and_the_totals_hold(workload, megabytes):
    done = workload("sdma-test", "-s", "1K", "-n", 4, "-c", 1000, HARNESS_LEDGER_MB=megabytes)
    tables = done.ledger.events
    assert done.code == 0
    assert megabytes << 19 <= next(done.folder.glob("*.bin")).stat().st_size <= megabytes << 20
    assert done.ledger.calls == Counter(call["name"] for call in done.logged("call"))
    assert [(copies.count, copies.bytes) for copies in done.ledger.copies] == [(4000, 4000 << 10)] * 3
    copies = [table for table in tables if table.kind == "copy"]
    assert all(table.left_out and table.rows + table.left_out == 4000 for table in copies)


def test_a_bad_limit_is_named(workload):
    done = workload("smem", HARNESS_LEDGER_MB="lots")
    assert done.code == 2 and "HARNESS_LEDGER_MB must be a whole number" in done.err


def test_hip_python_records_its_work_and_keeps_to_the_limit(run_program, mock_rocm):
    command = sys.executable, ROOT / "apps/hip-python/hip-python.py", "-s", 1, "-n", 2
    done = run_program(*command, **mock_rocm)
    assert [f"mock: {call['name']}" for call in done.events("call")] == [
        line for line in done.out.splitlines() if line.startswith("mock:")
    ]
    allocated, freed = done.events("allocation")
    sent = done.events("copy")[0]["fields"]
    assert allocated["fields"] == freed["fields"] == {"bytes": 1 << 20, "address": sent["destination_address"]}
    assert [kernel["fields"]["grid.x"] for kernel in done.events("kernel")] == [1 << 18] * 2

    full = run_program(*command, HARNESS_LEDGER_MB=0, **mock_rocm)
    assert (full.ledger.calls, full.ledger.copies, full.events("call")) == (done.ledger.calls, done.ledger.copies, [])


@pytest.mark.parametrize("name", ["threads.cpp", "python.py"])
def test_a_cpu_workloads_regions_add_up_to_its_totals(run_program, tmp_path, name):
    source, program = ROOT / "apps/cpu" / name, tmp_path / "program"
    if source.suffix == ".cpp":
        subprocess.run(["c++", "-std=c++17", "-pthread", source, "-o", program, "-ldl"], check=True)
    done = run_program(*([program] if program.exists() else [sys.executable, source]))
    of_events, of_totals = Counter(), Counter()
    for event in done.events("region"):
        inner = event["fields"]["inner_start"], event["fields"]["inner_end"]
        assert event["start"] <= min(inner) and max(inner) <= event["end"]
        sums = {"count": 1, "outer_ns": event["end"] - event["start"], "inner_ns": max(inner[1] - inner[0], 0)}
        of_events.update({(event["thread"], event["name"], key): value for key, value in sums.items()})
    for thread in done.ledger.threads:
        for region in thread.regions:
            of_totals.update({(thread.tid, region.name, key): getattr(region, key) for key in sums})
    assert of_events == of_totals


def test_the_child_of_a_fork_has_none_of_its_parents_events(tmp_path):
    subprocess.run(["c++", "-std=c++17", ROOT / "apps/cpu/fork.cpp", "-o", tmp_path / "fork", "-ldl"], check=True)
    subprocess.run([tmp_path / "fork"], env={**os.environ, "HARNESS_LEDGER_DIR": str(tmp_path)}, check=True)
    ledgers = (json.loads(path.read_text()) for path in tmp_path.glob("ledger-*.json"))
    assert sorted([(table["name"], table["rows"]) for table in ledger["events"]] for ledger in ledgers) == [
        [("after_children", 10), ("before_fork", 10)],
        [("after_exec", 7)],
        [("after_fork", 5)],
    ]
