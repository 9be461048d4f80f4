"""The mock profiler against the real profiler's recordings, the trace processor and arithmetic."""

import json
import signal
import sqlite3
import subprocess
from contextlib import closing

import psutil
import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace
from support import TRACES, uses_the_oracle

pytestmark = pytest.mark.slow

ALL_DOMAINS = "hip_runtime_api,kernel_dispatch,memory_copy,memory_allocation"


def counter_tracks(path):
    """Each counter's name, unit and kind of value."""
    packets = Trace.FromString(path.read_bytes()).packet
    kinds = {packet.track_event.track_uuid: packet.track_event.WhichOneof("counter_value_field") for packet in packets}
    described = [packet.track_descriptor for packet in packets if packet.track_descriptor.HasField("counter")]
    return {(track.name, track.counter.unit_name, kinds[track.uuid]) for track in described}


def layout(path):
    """Every table's and view's columns, and the names of what was sampled."""
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as connection:
        query = lambda sql: set(connection.execute(sql))  # noqa: E731
        suffix = "(SELECT value FROM rocpd_metadata WHERE tag = 'uuid')"
        return (
            query(
                f"SELECT replace(m.name, {suffix}, '_*'), m.type, c.cid, c.name, c.type, c.[notnull]"
                " FROM sqlite_master m, pragma_table_info(m.name) c"
            ),
            query("SELECT name, symbol, units FROM rocpd_info_pmc WHERE id IN (SELECT pmc_id FROM rocpd_pmc_event)"),
            query(
                "SELECT string FROM rocpd_track t JOIN rocpd_string s ON s.id = name_id"
                " WHERE t.id IN (SELECT track_id FROM rocpd_sample)"
            ),
        )


def growth(node, pattern):
    return {key: values[-1] - values[0] for key, values in node.readings(pattern).items() if values[-1] != values[0]}


def driver_totals(node):
    done = subprocess.run([node.path / "bin/amd-smi", "xgmi", "--json"], capture_output=True, check=True)
    return {
        (gpu["gpu"], way): sum(link[way]["value"] for link in gpu["link_metrics"]["links"] if link[way] != "N/A")
        for gpu in json.loads(done.stdout)["xgmi_metric"][0]
        for way in ("read", "write")
    }


@pytest.mark.parametrize(("mode", "legacy"), [("legacy", "ON"), ("cached", "OFF")])
def test_names_and_tables_are_those_of_the_real_profiler(node, mode, legacy):
    node, real = node(), TRACES / f"gpu-connect-{mode}"
    log = node.profile(TRACE_LEGACY=legacy)
    assert counter_tracks(node.out / "perfetto-trace.proto") == counter_tracks(real / "perfetto-trace.proto")
    assert layout(node.out / "rocpd.db") == layout(real / "rocpd.db")
    assert "simulated" in log
    assert b"simulated" in (node.out / "perfetto-trace.proto").read_bytes()
    assert node.query("SELECT DISTINCT product_name FROM rocpd_info_agent WHERE type = 'GPU'") == [
        ("Simulated MI300X",)
    ]


@pytest.mark.parametrize("machine", ["mi300x", pytest.param("later-profiler", marks=pytest.mark.slow)])
@uses_the_oracle
def test_the_trace_processor_loads_everything_with_no_error(node, oracle, machine):
    node = node(machine)
    node.profile(ROCM_DOMAINS=ALL_DOMAINS)
    statement = (
        "SELECT name, value FROM stats WHERE value AND name NOT GLOB 'config_*'"
        " AND (severity != 'info' OR name GLOB '*_errors' OR name GLOB '*skipped*')"
        " UNION ALL SELECT category, count(*) FROM slice WHERE dur > 0 GROUP BY category"
        " UNION ALL SELECT 'samples', count(*) FROM counter"
    )
    [rows] = oracle(*node.out.glob("perfetto-trace.*"), statement)
    assert {name: count for name, count in rows if name != "rocm_memory_allocate"} == {
        "host": 1,
        "rocm_hip_api": 60 * 4 * 2 + 5,
        "rocm_kernel_dispatch": 3,
        "rocm_memory_copy": 60 * 4 + 1,
        "samples": node.query("SELECT count(*) FROM rocpd_pmc_event")[0][0],
    }


def test_links_and_driver_count_the_bytes_that_moved(node):
    node = node(gpus=3)
    before = driver_totals(node)
    node.profile()
    ring, scatter = 60 * 1024, 2 * 1024
    assert growth(node, "device_xgmi_*_data_*") == {
        (0, "device_xgmi_write_data_1"): ring,
        (1, "device_xgmi_read_data_1"): ring,
        (1, "device_xgmi_write_data_2"): ring,
        (2, "device_xgmi_read_data_2"): ring,
        (2, "device_xgmi_write_data_1"): ring,
        (0, "device_xgmi_read_data_2"): ring,
        (0, "device_xgmi_write_data_2"): scatter,
        (2, "device_xgmi_read_data_1"): scatter,
    }
    counted = {key: total - before[key] for key, total in driver_totals(node).items()}
    assert counted == {**dict.fromkeys(before, ring), (0, "write"): ring + scatter, (2, "read"): ring + scatter}

    ended_at = node.readings("device_xgmi_write_data_1")[0, "device_xgmi_write_data_1"][-1]
    node.profile()
    assert node.readings("device_xgmi_write_data_1")[0, "device_xgmi_write_data_1"][0] == ended_at > 700_000_000


def test_sensors_respond_on_the_gpu_that_worked(node):
    node = node("later-profiler", gpus=2)
    node.profile(AMD_SMI_METRICS="all", PROCESS_SAMPLING_FREQ="100")
    swing = {key: max(values) - min(values) for key, values in node.readings("*").items()}
    assert (swing[0, "device_busy_gfx"], swing[1, "device_busy_gfx"]) == (100, 0)
    assert (swing[0, "device_memory_usage"], swing[1, "device_memory_usage"]) == (100, 0)
    for metric in ("device_power", "device_temp", "device_pcie_bandwidth_inst"):
        assert swing[0, metric] > swing[1, metric]
    assert swing[0, "device_sdma_usage"] > 0
    times = [time for (time,) in node.query("SELECT DISTINCT timestamp FROM rocpd_sample ORDER BY 1")]
    assert times[:-1] == list(range(times[0], times[-1], 10_000_000))


def test_the_shortest_run_still_gets_the_polls_of_a_real_start_up(node):
    node = node(gpus=1)
    node.profile(0)
    assert len(node.readings("device_temp")[0, "device_temp"]) >= 0.5 * 50


def test_domains_choose_what_is_recorded(node):
    node = node(gpus=2)
    node.profile(ROCM_DOMAINS="kernel_dispatch,memory_copy,memory_allocation", SAMPLING_GPUS="0-1")
    assert node.query("SELECT category FROM regions") == [("host",)]
    assert node.query("SELECT name, grid_x, agent_type_index FROM kernels ORDER BY start") == [
        ("__amd_rocclr_copyBuffer.kd", 512, 0),
        ("__amd_rocclr_copyBuffer.kd", 512, 0),
        ("scatter() [clone .kd]", 1024, 0),
    ]
    assert node.query("SELECT name, sum(size) FROM memory_copies GROUP BY name") == [
        ("MEMORY_COPY_DEVICE_TO_DEVICE", 120 << 20),
        ("MEMORY_COPY_HOST_TO_DEVICE", 4 << 20),
    ]
    assert node.query("SELECT type, size FROM memory_allocations") == [("ALLOC", 100_000_000)]
    assert {gpu for gpu, _ in node.readings("*")} == {0}


def test_files_are_named_as_the_real_profiler_names_them(node):
    node = node(gpus=1)
    node.profile(OUTPUT_PATH=None, TIME_OUTPUT=None, USE_PID=None, USE_ROCPD=None)
    assert len(list(node.path.parent.glob("rocprofsys-python*-output/20*_*/perfetto-trace-[0-9]*.proto"))) == 1
    for rank in "01":
        node.profile(USE_PID="ON", OUTPUT_PREFIX="case/", environment={"OMPI_COMM_WORLD_RANK": rank})
    assert sorted(path.name for path in (node.out / "case").iterdir()) == [
        "merged.proto",
        "perfetto-trace-0.proto",
        "perfetto-trace-1.proto",
        "rocpd-0.db",
        "rocpd-1.db",
    ]


def test_the_environment_beats_the_configuration_file(node):
    node = node(gpus=1)
    (node.path / ".rocprof-sys.cfg").write_text("ROCPROFSYS_TRACE = OFF\nROCPROFSYS_USE_ROCPD = OFF\n")
    node.profile(TRACE=None)
    assert [path.name for path in node.out.iterdir()] == ["rocpd.db"]


@pytest.mark.parametrize(
    ("arguments", "settings", "status", "line"),
    [
        (["--version"], {}, 0, "rocprof-sys-run v1.4.0 ("),
        ([], {}, 1, "Usage: rocprof-sys-run"),
        (["-e", "A=1", "--", "true"], {}, 1, "Unrecognized command line option 'e'"),
        (["--", "./missing"], {}, 255, ""),
        (["--", "true"], {"AMD_SMI_METRICS": "sdma_usage"}, -signal.SIGSEGV, "Unsupported amd-smi metric: sdma_usage"),
        (["--", "true"], {"OUTPUT_PATH": "/dev/null/out"}, -signal.SIGABRT, "database open failed!"),
    ],
)
def test_calls_that_record_nothing(node, arguments, settings, status, line):
    node = node()
    seen, log = node.run(*arguments, **settings)
    assert (seen, line in log, node.out.exists()) == (status, True, False)


@pytest.mark.parametrize(("ending", "files"), [(3, 2), (-signal.SIGABRT, 2), (-signal.SIGTERM, 0), (-9, 0)])
def test_the_workloads_ending_is_the_launchers(node, ending, files):
    node = node(gpus=1)
    status, _ = node.run(*node.script(0, int(ending)))
    assert (status, len(list(node.out.glob("*")))) == (ending, files)


@pytest.mark.parametrize(("number", "files"), [(signal.SIGINT, 2), (signal.SIGTERM, 0)])
def test_a_signal_ends_the_workload_too_and_only_sigint_saves_the_files(node, number, files):
    node = node(gpus=1)
    with node.start(*node.script(0, "wait")) as process:
        workload = psutil.Process(int(next(line for line in process.stdout if "waiting" in line).split()[-1]))
        process.send_signal(number)
        process.stdout.read()  # ends only once the workload has let go of the pipe
    assert (process.returncode, len(list(node.out.glob("*")))) == (-number, files), workload
