"""Series against the records that they follow from, and against the settings. The expected values are arithmetic."""

import sqlite3
from contextlib import closing

import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace
from support import edit_database, edit_json, rule_file, writable_copy

from harness import validate
from harness.profiler.metrics import possible_range
from harness.profiler.settings import indices

CHECKS = (
    {"id": "derived", "health": "derived"},
    {"id": "as-configured", "health": "as-configured"},
    {"id": "possible", "health": "possible"},
)
WAVES = "pmc_id IN (SELECT id FROM {info_pmc} WHERE name LIKE 'GPU SQ_WAVES%')"
FIRST_WAVES = f"id = (SELECT MIN(id) FROM {{pmc_event}} WHERE {WAVES})"
MEMORY = "pmc_id IN (SELECT id FROM {info_pmc} WHERE name = 'device_memory_usage')"
GIGABYTE_EACH = "UPDATE {arg} SET value = '1000000000' WHERE name = 'size';"


def broken(folder, *checks):
    """The invariants that fail."""
    result = validate(rule_file(folder.parent, *(checks or CHECKS)), folder)
    ids = {check["id"] for check in checks or CHECKS}
    return {check.invariant for check in result.checks if check.status == "fail" and check.id in ids}


def database_alone(source, tmp_path, script="", **settings):
    folder = writable_copy(source, tmp_path / "run")
    for file in folder.iterdir():
        if file.suffix != ".db" and file.name != "run.json":
            file.unlink()
    edit_database(next(folder.glob("*.db")), script)
    named = {f"ROCPROFSYS_{name}": value for name, value in settings.items()}
    edit_json(folder / "run.json", lambda record: record["environment"].update(named))
    return folder


@pytest.mark.parametrize(
    ("script", "invariant"),
    [
        ("", None),
        (f"UPDATE {{pmc_event}} SET value = value * 2 WHERE {WAVES}", "waves-from-grid"),
        (f"UPDATE {{pmc_event}} SET value = value - 1 WHERE {FIRST_WAVES}", "waves-from-grid"),
        (f"UPDATE {{pmc_event}} SET value = 0 WHERE {FIRST_WAVES}", "counter-counts"),
        (f"DELETE FROM {{pmc_event}} WHERE {FIRST_WAVES}", "counter-for-each-kernel"),
        (f"DELETE FROM {{pmc_event}} WHERE {WAVES}", "counter-on-each-gpu"),
        (
            f"UPDATE {{sample}} SET timestamp = 1 "
            f"WHERE event_id = (SELECT event_id FROM {{pmc_event}} WHERE {FIRST_WAVES})",
            "counter-during-kernel",
        ),
        (f"UPDATE {{pmc_event}} SET value = -8 WHERE {FIRST_WAVES}", "reading-possible"),
    ],
)
def test_a_counter_follows_from_its_kernels(launches, tmp_path, script, invariant):
    found = broken(database_alone(launches / "counters-two-gpus", tmp_path, script))
    assert invariant in found if invariant else not found


@pytest.mark.parametrize(
    ("value", "is_broken"), [("value", True), ("value + 9000", True), ("value * 2000 - 590000", False)]
)
def test_memory_use_rises_with_the_allocations(virtual, tmp_path, value, is_broken):
    """The run's own 2 MB show as a step from under 300 MB to 301 MB."""
    script = f"{GIGABYTE_EACH} UPDATE {{pmc_event}} SET value = {value} WHERE {MEMORY}"
    assert bool(broken(database_alone(virtual / "sdma", tmp_path, script), CHECKS[0])) == is_broken


def test_a_gpu_that_runs_kernels_is_busy(real_stack, tmp_path):
    """The emulator's model shows no load for this program, which on hardware would be a stuck sensor."""
    folder = database_alone(real_stack / "1.8-hip-python", tmp_path)
    assert not broken(folder)
    edit_json(folder / "run.json", lambda record: record.update(emulated=False))
    assert broken(folder) & {"busy-follows-kernels", "samples-on-their-gpu"}


@pytest.mark.parametrize(
    ("settings", "invariant"),
    [
        ({"AMD_SMI_METRICS": "busy,temp,power,mem_usage,vcn_activity", "SAMPLING_GPUS": "0,1,7"}, None),
        ({"AMD_SMI_METRICS": "all", "ROCM_HIP_RUNTIME_API_OPERATIONS_EXCLUDE": "Graph"}, None),
        ({"AMD_SMI_METRICS": "temp"}, "series-asked-for"),
        ({"AMD_SMI_METRICS": "none"}, "series-asked-for"),
        ({"SAMPLING_GPUS": "0"}, "series-asked-for"),
        ({"USE_AMD_SMI": "OFF"}, "series-asked-for"),
        ({"USE_PROCESS_SAMPLING": "OFF"}, "series-asked-for"),
        ({"ROCM_DOMAINS": "hip_runtime_api,kernel_dispatch"}, "domain-asked-for"),
        ({"ROCM_DOMAINS": "hip_runtime_api,kernel_dispatch,memory_copy,memory_allocation"}, "domain-arrived"),
        ({"ROCM_HIP_RUNTIME_API_OPERATIONS": "memcpy"}, "operation-asked-for"),
        ({"ROCM_HIP_RUNTIME_API_OPERATIONS_EXCLUDE": "^hipMalloc$"}, "operation-asked-for"),
    ],
)
def test_the_settings_are_a_source(virtual, tmp_path, settings, invariant):
    folder = database_alone(virtual / "sdma", tmp_path, **settings)
    edit_json(folder / "run.json", lambda record: record.update(simulated=False))
    assert broken(folder) == ({invariant} if invariant else set())


@pytest.mark.parametrize(
    ("lost", "invariant"),
    [
        (MEMORY, "metric-arrived"),
        (
            "pmc_id = (SELECT MAX(id) FROM {info_pmc} WHERE name = 'device_memory_usage' "
            "AND id IN (SELECT pmc_id FROM {pmc_event}))",
            "metric-arrived",
        ),
        (
            "pmc_id IN (SELECT p.id FROM {info_pmc} p JOIN {info_agent} a ON a.id = agent_id WHERE type_index = 1)",
            "gpu-sampled",
        ),
    ],
)
def test_what_was_asked_for_arrives(virtual, tmp_path, lost, invariant):
    folder = database_alone(virtual / "sdma", tmp_path, f"DELETE FROM {{pmc_event}} WHERE {lost}", SAMPLING_GPUS="0,1")
    assert broken(folder) == {invariant}


@pytest.mark.parametrize(
    ("events", "invariants"),
    [
        ("SQ_WAVES:device=0 GRBM_COUNT:device=0", set()),
        ("SQ_WAVES", {"counter-as-asked"}),
        ("SQ_WAVES,GRBM_COUNT:device=3", {"counter-as-asked"}),
        ("SQ_WAVES,GRBM_COUNT,SQ_INSTS_VALU", {"counter-on-each-gpu"}),
    ],
)
def test_the_counters_are_those_asked_for(launches, tmp_path, events, invariants):
    assert broken(database_alone(launches / "counters-two-gpus", tmp_path, ROCM_EVENTS=events)) == invariants


def test_a_command_that_sets_a_variable_again_is_not_held_to_the_launchs_value(virtual, tmp_path):
    folder = database_alone(virtual / "sdma", tmp_path, AMD_SMI_METRICS="temp")
    edit_json(folder / "run.json", lambda record: record["command"].append("ROCPROFSYS_AMD_SMI_METRICS=all"))
    assert not broken(folder)


def add_all_reduces(database, booked_to, size):
    """Puts an all-reduce of 1,024 floats around each launch, and books `size` bytes for it."""
    with closing(sqlite3.connect(database)) as db, db:
        [(metadata,)] = db.execute(
            "SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE 'rocpd_metadata%'"
        )

        def sql(text, *values):
            suffix = metadata.removeprefix("rocpd_metadata")
            return db.execute(" ".join(f'"rocpd_{w[1:]}{suffix}"' if w[0] == "@" else w for w in text.split()), values)

        category, name = (
            sql("INSERT INTO @string (string) VALUES (?)", text).lastrowid
            for text in ("rocm_rccl_api", "ncclAllReduce")
        )
        counter = (
            "INSERT INTO @info_pmc (nid, pid, agent_id, name, symbol) SELECT nid, pid, id, ?1, ?1 FROM @info_agent "
            "WHERE type = 'GPU' AND type_index = ?2"
        )
        counters, totals = [sql(counter, f"RCCL Comm Recv GPU {gpu}", gpu).lastrowid for gpu in (0, 1)], [0, 0]
        launches = sql(
            "SELECT r.nid, r.pid, r.tid, r.start - 9, r.end + 9, a.type_index FROM @kernel_dispatch k "
            "JOIN @event e ON e.id = k.event_id JOIN @event c ON c.stack_id = e.stack_id "
            "JOIN @region r ON r.event_id = c.id JOIN @info_agent a ON a.id = k.agent_id ORDER BY r.start"
        ).fetchall()
        for *call, gpu in launches:
            event = sql("INSERT INTO @event (category_id) VALUES (?)", category).lastrowid
            sql(
                "INSERT INTO @region (nid, pid, tid, start, end, name_id, event_id) VALUES (?,?,?,?,?,?,?)",
                *call,
                name,
                event,
            )
            for place, argument in enumerate({"count": "1024", "datatype": "7", "comm": hex(256 + gpu)}.items()):
                sql(
                    "INSERT INTO @arg (event_id, position, type, name, value) VALUES (?,?,'',?,?)",
                    event,
                    place,
                    *argument,
                )
            if (gpu := booked_to(gpu)) is not None:
                totals[gpu] += size
                event = sql("INSERT INTO @event (category_id) VALUES (?)", category).lastrowid
                sql(
                    "INSERT INTO @pmc_event (event_id, pmc_id, value) VALUES (?,?,?)", event, counters[gpu], totals[gpu]
                )
                sql(
                    "INSERT INTO @sample (track_id, timestamp, event_id) SELECT MIN(id), ?, ? FROM @track",
                    call[-1],
                    event,
                )


@pytest.mark.parametrize(
    ("booked_to", "size", "invariant"),
    [
        (lambda gpu: gpu, 4096, None),
        (lambda gpu: gpu, 8192, "rccl-bytes-from-calls"),
        (lambda gpu: gpu, 1024, "rccl-bytes-from-calls"),
        (lambda gpu: gpu or None, 4096, "rccl-bytes-from-calls"),
        (lambda gpu: None, 4096, "rccl-bytes-recorded"),
        (lambda gpu: 0, 4096, "rccl-bytes-on-their-gpu"),
        (lambda gpu: 1 - gpu, 4096, "rccl-bytes-on-their-gpu"),
    ],
)
def test_rccl_bytes_follow_from_the_calls(launches, tmp_path, booked_to, size, invariant):
    folder = database_alone(launches / "counters-two-gpus", tmp_path)
    add_all_reduces(folder / "rocpd.db", booked_to, size)
    assert broken(folder, CHECKS[0]) == ({invariant} if invariant else set())


def test_allocated_bytes_follow_from_the_allocations(emulated, tmp_path):
    folder = writable_copy(emulated / "rocprofv3-axpy", tmp_path / "run")
    assert not broken(folder)
    edit_database(next(folder.rglob("*.db")), "UPDATE {memory_allocate} SET size = size * 2")
    assert broken(folder) == {"allocated-bytes-from-allocations"}


def test_copy_bytes_follow_from_the_copies(emulated, tmp_path):
    folder = writable_copy(emulated / "rocprofv3-axpy", tmp_path / "run")
    [path] = folder.rglob("*.pftrace")
    trace = Trace.FromString(path.read_bytes())
    tracks = {packet.track_descriptor.uuid for packet in trace.packet if "COPY BYTES" in packet.track_descriptor.name}
    for packet in trace.packet:
        if packet.track_event.track_uuid in tracks:
            packet.track_event.counter_value *= 2
    path.write_bytes(trace.SerializeToString())
    assert broken(folder) == {"copy-bytes-from-copies"}


def test_hardware_counters_are_compared_between_files(launches, tmp_path):
    folder = writable_copy(launches / "counters-two-gpus", tmp_path / "run")
    assert not broken(folder, {"id": "samples", "agree": "samples"})
    edit_database(folder / "rocpd.db", f"UPDATE {{pmc_event}} SET value = value + 1 WHERE {FIRST_WAVES}")
    assert broken(folder, {"id": "samples", "agree": "samples"}) == {"samples-equal"}


@pytest.mark.parametrize("value", ["-value", "1e9 - id"])
def test_a_counter_of_the_process_is_neither_negative_nor_falling(cpu, tmp_path, value):
    faults = "pmc_id IN (SELECT id FROM {info_pmc} WHERE name = 'process_page_fault')"
    folder = database_alone(cpu / "resources", tmp_path, f"UPDATE {{pmc_event}} SET value = {value} WHERE {faults}")
    assert broken(folder) == {"reading-possible"}


@pytest.mark.parametrize(
    ("metric", "possible", "impossible"),
    [("L2CacheHit", 100, 140), ("VALUBusy", 190, 400), ("CPU Frequency [3]", 5000, 2e9), ("TCC_HIT_sum", 1e12, -1)],
)
def test_each_series_has_a_range(metric, possible, impossible):
    low, high = possible_range(metric)
    assert low <= possible <= high and not low <= impossible <= high


def test_lists_of_devices():
    assert [indices(text) for text in ("0,2-4", "none", "all", "")] == [{0, 2, 3, 4}, set(), None, None]


def readings_of(name):
    return f"pmc_id IN (SELECT id FROM {{info_pmc}} WHERE name = '{name}')"


@pytest.mark.parametrize(("name", "divisor"), [("device_power", 1000), ("device_busy_gfx", 100)])
def test_a_reading_that_was_divided_is_caught(virtual, tmp_path, name, divisor):
    script = f"UPDATE {{pmc_event}} SET value = (value - 0.1) / {divisor}.0 WHERE value > 0 AND {readings_of(name)}"
    assert broken(database_alone(virtual / "gpu-connect", tmp_path, script), CHECKS[2]) == {"reading-in-its-unit"}


def test_memory_use_stays_within_its_peak(cpu, tmp_path):
    script = f"UPDATE {{pmc_event}} SET value = value / 4 WHERE {readings_of('process_memory_hwm')}"
    assert broken(database_alone(cpu / "resources", tmp_path, script)) == {"memory-within-peak"}


@pytest.mark.parametrize(("time", "invariants"), [(">", {"sensor-stays-on"}), ("<", set())])
def test_only_an_idle_gpu_may_have_no_temperature(real_stack, tmp_path, time, invariants):
    polls = f"SELECT event_id FROM {{sample}} WHERE timestamp {time} (SELECT min(start) FROM {{kernel_dispatch}})"
    script = f"UPDATE {{pmc_event}} SET value = 0 WHERE {readings_of('device_temp')} AND event_id IN ({polls})"
    folder = database_alone(real_stack / "1.8-hip-python", tmp_path, script)
    assert broken(folder, {"id": "supported", "health": "supported"}) - {"reading-supported"} == invariants


@pytest.mark.parametrize(
    ("settings", "invariants"), [({}, {"polls-until-the-end"}), ({"PROCESS_SAMPLING_DURATION": "1"}, set())]
)
def test_polls_go_on_until_the_end_unless_the_settings_stop_them(real_stack, tmp_path, settings, invariants):
    late = "timestamp > (SELECT (3 * min(timestamp) + max(timestamp)) / 4 FROM {sample})"
    script = f"DELETE FROM {{pmc_event}} WHERE event_id IN (SELECT event_id FROM {{sample}} WHERE {late})"
    folder = database_alone(real_stack / "1.8-hip-python", tmp_path, script, **settings)
    assert broken(folder, {"id": "polls", "rate": "polls"}) == invariants


def test_a_total_that_falls_once_may_be_a_reset(virtual, tmp_path):
    totals = "pmc_id IN (SELECT id FROM {info_pmc} WHERE name LIKE 'device_xgmi_read%')"
    late = "event_id > (SELECT avg(event_id) FROM {pmc_event})"
    folder = database_alone(
        virtual / "gpu-connect", tmp_path, f"UPDATE {{pmc_event}} SET value = 1 WHERE {totals} AND {late}"
    )
    result = validate(rule_file(tmp_path, CHECKS[2]), folder)
    assert {(check.status, check.reason) for check in result.checks if check.id == "possible"} == {
        ("warn", "decreasing")
    }
