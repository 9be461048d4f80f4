"""The workloads' streams, their smallest sizes, and the copy of over 4 GiB."""

import subprocess
from collections import Counter, defaultdict

import pytest
from support import ROOT

pytestmark = pytest.mark.slow

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
GPU = "0000:05:00.0"
STRESS = "rcc_rocm_stress_test"
EIGHT_GPUS = ";".join(f"0000:{bus:02x}:00.0,gfx942,1" for bus in range(1, 9))
ALL_TO_ALL = [("transferBench", "-e", "all", "4K"), (STRESS, "-c", "4K", "1")]


@pytest.mark.parametrize("command", ALL_TO_ALL, ids=lambda command: command[0])
def test_streams_last_the_whole_run_and_each_peer_has_its_own(workload, command):
    done = workload(*command, NUM_ITERATIONS=1, HARNESS_HOST_DEVICES=EIGHT_GPUS)
    calls = sorted(done.logged("call"), key=lambda call: call["start"])
    names = [call["name"] for call in calls]
    assert "hipStreamCreateWithFlags" not in names[names.index("hipStreamDestroy") :]

    uses = defaultdict(set)
    for call in calls:
        if call["name"].startswith(("hipMemcpy", "hipLaunchKernel")):
            uses[call["args"]["stream"]].add((call["args"].get("srcDevice"), call["args"].get("dstDeviceId")))
    between_peers = [routes for routes in uses.values() if routes != {(None, None)}]
    assert [len(routes) for routes in between_peers] == [1] * 8 * 7


def test_the_stress_test_can_be_small_and_leave_out_the_gemms(workload):
    done = workload(STRESS, "--memory", "64K", "--copy-size", "32K", "--gemms", 0, 1, 2)
    assert (done.code, done.ledger.libraries, done.out.count("(GEMM): left out")) == (0, [], 2)
    assert max(entry["bytes"] for entry in done.logged("allocate") if entry["gpu"] != "host") == 64 * KIB
    assert max(entry["bytes"] for entry in done.logged("copy")) == 32 * KIB
    assert {entry["grid"][0] for entry in done.logged("kernel")} == {256}


def test_a_small_launch_of_a_counter_workload_has_a_small_table(workload):
    done = workload("cache_miss", "--only", "kernel", "--blocks", 2, "--iterations", 3)
    assert done.code == 0 and max(entry["bytes"] for entry in done.logged("copy")) == 2 * (3 + 1) * 256 * 4


def large_copies(done, size):
    return Counter((one["source"], one["destination"]) for one in done.logged("copy") if one["bytes"] == size)


@pytest.mark.parametrize(("limit", "source"), [({}, "host"), ({"SLURM_MEM_PER_NODE": 15}, GPU)])
def test_the_large_copy_pins_no_more_than_half_of_the_jobs_memory(workload, limit, source):
    done = workload("sdma-test", "-s", "4K", "-n", 1, "-c", 1, "--large", 8, **limit)
    assert (done.code, large_copies(done, 8 * MIB)) == (0, {(source, GPU): 1})
    assert {(one.source, one.destination): one.bytes for one in done.ledger.copies}[source, GPU] == 8 * MIB + 4 * KIB


def test_the_large_copy_is_checked(workload):
    done = workload("sdma-test", "-n", 1, "-c", 1, "--large", 8, HARNESS_HOST_CORRUPT=2)
    assert done.code == 1 and "wrong result in the end of the large copy" in done.err


def test_the_large_copy_is_left_out_on_a_small_gpu(workload):
    done = workload("sdma-test", "-n", 1, "--large", 4100)
    assert done.code == 0 and "Large copy: left out" in done.out


@pytest.fixture(scope="module")
def memory_left(tmp_path_factory):
    program = tmp_path_factory.mktemp("probe") / "memory-left"
    main = 'int main(int, char** argv) { std::printf("%zu", workload::host_memory_left(argv[1])); }'
    command = ["c++", "-std=c++17", "-include", ROOT / "apps/sdma-test/host_memory.hpp", "-xc++", "-", "-o", program]
    subprocess.run(command, input=main, text=True, check=True)
    return program


@pytest.mark.parametrize(
    ("groups", "files", "env", "gibibytes"),
    [
        ("0::/job/step", {"job/step/memory.max": "max"}, {}, 64),
        ("0::/job/step", {"job/memory.max": 8 * GIB, "job/memory.current": 2 * GIB}, {}, 6),
        ("0::/job/step", {"job/step/memory.high": GIB, "job/step/memory.current": 2 * GIB}, {}, 0),
        ("0::/", {"memory.max": 4 * GIB}, {}, 4),
        ("5:cpu:/\n4:memory:/job\n0::/", {"memory/job/memory.limit_in_bytes": 3 * GIB}, {}, 3),
        ("0::/", {}, {"OMPI_COMM_WORLD_LOCAL_SIZE": "8"}, 8),
        ("0::/", {}, {"SLURM_MEM_PER_CPU": "2048", "SLURM_CPUS_ON_NODE": "4", "SLURM_STEP_TASKS_PER_NODE": "2(x3)"}, 4),
    ],
)
def test_the_hosts_memory_is_bounded_by_the_jobs_limit(memory_left, tmp_path, groups, files, env, gibibytes):
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    texts |= {"proc/self/cgroup": groups, "proc/meminfo": f"MemFree: 1 kB\nMemAvailable:   {64 * MIB} kB"}
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert int(subprocess.check_output([memory_left, tmp_path], env=env)) == gibibytes * GIB
