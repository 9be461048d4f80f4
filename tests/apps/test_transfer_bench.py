import re
from collections import Counter
from itertools import permutations, product

import pytest

pytestmark = pytest.mark.slow

NO_TRANSFERS = "Error: No valid transfers created"


def machine(hives, partitions=1, arch="gfx942"):
    cards = enumerate(hives, start=1)
    return ";".join(f"0000:{bus:02x}:00.{part},{arch},{hive}" for bus, hive in cards for part in range(partitions))


def moved(done, by):
    """Bytes by route, leaving out those between a GPU and the host, which fill and check the buffers."""
    copies = (c for c in done.ledger.copies if c.by == by and (c.source == "host") == (c.destination == "host"))
    return {(c.source, c.destination): c.bytes for c in copies}


@pytest.fixture
def bench(workload):
    once = {"NUM_ITERATIONS": 1, "NUM_WARMUPS": 0}
    return lambda *arguments, **settings: workload("transferBench", *arguments, **{**once, **settings})


def test_by_default_it_lasts_three_seconds_with_a_bounded_number_of_calls(workload):
    done = workload("transferBench")
    calls = done.logged("call")
    assert calls[-1]["end"] - calls[0]["start"] >= 3e9
    assert 100 < len(calls) < 10_000
    assert set(moved(done, "kernel")) == set(moved(done, "runtime")) == set(permutations(done.ledger.gpus, 2))
    assert len(done.ledger.gpus) == 4
    assert re.search(r"^Aggregate bandwidth \(CPU Timed\): +[\d.]+ GB/s$", done.out, re.MULTILINE)


def test_bytes_follow_the_settings(bench):
    done = bench("8K", NUM_ITERATIONS=3, NUM_WARMUPS=2, NUM_SUBITERATIONS=7, NUM_GPU_DEVICES=3)
    each = 8192 * (3 + 2) * 7
    assert list(moved(done, "runtime").values()) == [each] * 6
    assert list(moved(done, "kernel").values()) == [2 * each] * 6  # written from one side, read from the other


def test_a_partitioned_node_pairs_like_partitions_of_different_cards(bench):
    done = bench("4K", HARNESS_HOST_DEVICES=machine([1] * 8, partitions=8))
    routes = moved(done, "kernel")
    assert (len(done.ledger.gpus), len(routes)) == (64, 64 * 7)
    assert all(source[-1] == destination[-1] and source != destination for source, destination in routes)


def test_every_partition_gets_a_peer_under_an_uneven_mask(bench):
    done = bench(HARNESS_HOST_DEVICES=machine([1, 1], partitions=4), ROCR_VISIBLE_DEVICES="0,1,2,7")
    assert len(done.ledger.gpus) == 4
    assert len(moved(done, "runtime")) == 6


@pytest.mark.parametrize(
    ("hives", "settings", "gpus", "pairs"),
    [
        ([1, 1, 2, 2], {}, 4, 4),
        ([1, 1, 2, 2], {"A2A_DIRECT": 0}, 4, 12),
        ([1, 1, 0], {}, 2, 2),
        ([0, 0, 0], {}, 3, 6),
        ([0], {"A2A_LOCAL": 1}, 1, 1),
    ],
)
def test_pairs_follow_the_links(bench, hives, settings, gpus, pairs):
    done = bench(HARNESS_HOST_DEVICES=machine(hives), **settings)
    assert (done.code, len(done.ledger.gpus), len(moved(done, "kernel"))) == (0, gpus, pairs)


@pytest.mark.parametrize(
    "settings",
    [
        {"HARNESS_HOST_DEVICES": machine([1])},
        {"HARNESS_HOST_DEVICES": machine([1], partitions=8)},
        {"HARNESS_HOST_DEVICES": machine([0, 0]), "A2A_DIRECT": 1},
        {"HARNESS_HOST_DEVICES": machine([0], arch="gfx1035"), "A2A_LOCAL": 1},
        {"HIP_VISIBLE_DEVICES": "0, 1"},
        {"ROCR_VISIBLE_DEVICES": "0,0,1"},
        {"ROCR_VISIBLE_DEVICES": "0,9,1"},
    ],
)
def test_with_no_pair_it_says_so(bench, settings):
    done = bench(**settings)
    assert (done.code, done.ledger.verified, done.ledger.gpus) == (77, False, [])
    assert NO_TRANSFERS in done.out and "bandwidth" not in done.out


@pytest.mark.parametrize("size", [4, 20, 4100, 100_004])
@pytest.mark.parametrize(
    "settings",
    [
        {"GFX_UNROLL": 1, "GFX_BLOCK_SIZE": 64},
        {"GFX_UNROLL": 4, "BLOCK_BYTES": 12, "NUM_SUB_EXEC": 3},
        {"GFX_UNROLL": 8, "NUM_SUB_EXEC": 1, "USE_HIP_EVENTS": 0, "GPU_MAX_HW_QUEUES": 1},
        {"A2A_MODE": "3:2", "USE_FINE_GRAIN": 0},
    ],
)
def test_awkward_sizes_verify(bench, size, settings):
    assert bench(size, NUM_GPU_DEVICES=2, **settings).code == 0


@pytest.mark.parametrize(
    ("mode", "pull", "times"), [("1", 1, 1), ("1", 0, 0), ("2", 0, 1), ("2", 1, 0), ("3:2", 0, 2), ("3:2", 1, 3)]
)
def test_modes_put_only_their_remote_side_on_the_link(bench, mode, pull, times):
    settings = {"A2A_MODE": mode, "USE_REMOTE_READ": pull, "NUM_GPU_DEVICES": 2}
    done = bench("-e", "gfx", "4K", **settings)
    assert done.code == 0
    assert sum(moved(done, "kernel").values()) == sum(e["bytes"] for e in done.logged("traffic")) == 2 * times * 4096
    assert bench("-e", "gfx", "4K", HARNESS_HOST_CORRUPT=1, **settings).code == 1


def test_damage_to_any_one_transfer_is_found(bench):
    readbacks = 3 * 2
    codes = [bench("4K", NUM_GPU_DEVICES=2, HARNESS_HOST_CORRUPT=first).code for first in range(1, readbacks + 2)]
    assert codes == [1] * readbacks + [0]


def test_settings_reach_the_runtime(bench):
    done = bench("64K", USE_DMA_EXEC=0, USE_HIP_EVENTS=0, GPU_MAX_HW_QUEUES=2, GFX_BLOCK_SIZE=128, NUM_SUB_EXEC=5)
    assert {(e["grid"][0], e["workgroup"][0]) for e in done.logged("kernel")} == {(5 * 128, 128)}
    calls = Counter(done.ledger.calls)
    assert calls["hipEventRecord"] == calls["hipMemcpyPeerAsync"] == 0
    assert calls["hipStreamCreateWithFlags"] == 4 * 2  # GPUs, queues


@pytest.mark.parametrize(
    "setting",
    [
        "NUM_ITERATIONS=0",
        "NUM_GPU_DEVICES=5",
        "BLOCK_BYTES=6",
        "GFX_BLOCK_SIZE=100",
        "GFX_UNROLL=3",
        "A2A_MODE=0:0",
        "A2A_MODE=x:1",
        "A2A_LOCAL=yes",
    ],
)
def test_a_bad_setting_is_named(bench, setting):
    name, value = setting.split("=")
    done = bench(**{name: value})
    assert done.code == 2 and name in done.err


GPUS = [f"0000:{bus:02x}:00.0" for bus in (1, 2, 3, 4)]


def by_route(done, by):
    return {(c.source, c.destination): c.bytes for c in done.ledger.copies if c.by == by}


def test_the_cpu_reads_and_writes_the_gpus_that_it_can_reach(bench):
    devices = f"{machine([1], partitions=2)};{GPUS[1]},gfx1100,0"
    done = bench("-e", "cpu", "2M", HARNESS_HOST_DEVICES=devices)
    assert done.code == 0 and "leaves out GPU 2: the host cannot reach its memory" in done.out
    assert by_route(done, "cpu") == {("host", "host"): 2 << 20, ("host", GPUS[0]): 2 << 20, (GPUS[0], "host"): 1 << 20}
    assert {one.name for one in done.ledger.measurements} == {"host_bandwidth"}
    done = bench("-e", "cpu", HARNESS_HOST_CORRUPT=1)
    assert done.code == 1 and "wrong result in host -> GPU 0" in done.err


@pytest.fixture
def rdma(programs, mock_library, bench):
    if b"ibv_open_device" not in programs["transferBench"].read_bytes():
        pytest.skip("needs libibverbs-dev")
    mock = {"LD_PRELOAD": "libmock.so", "LD_LIBRARY_PATH": mock_library("mock_verbs.cpp", "libmock.so").parent}

    def run(nics, gpus=2, size="4K", executors="nic", **settings):
        devices = machine([1] * gpus)
        return bench("-e", executors, size, MOCK_NICS=nics, HARNESS_HOST_DEVICES=devices, **mock, **settings)

    return run


def written(done):
    """How often the mock saw a whole transfer, by its two NICs."""
    return Counter((int(a), int(b)) for a, b in re.findall(r"mock: (\d) to (\d), 4096 bytes", done.out))


@pytest.mark.parametrize("nics", ["aa", "ii"], ids=["RoCE", "InfiniBand"])
def test_gpu_memory_goes_between_every_pair_of_nics(rdma, nics):
    done = rdma(nics, NUM_QUEUE_PAIRS=3)
    assert done.code == 0, done.err
    assert written(done) == dict.fromkeys(product((0, 1), repeat=2), 3)
    assert by_route(done, "nic") == {("host", "host"): 4} | dict.fromkeys(product(GPUS[:2], repeat=2), 3 * 4096)


def test_a_nic_that_is_no_gpus_nearest_takes_part_too(rdma):
    assert written(rdma("aaa", gpus=1)) == dict.fromkeys(product(range(3), repeat=2), 1)


def test_each_gpu_uses_its_nearest_nic(rdma, tmp_path):
    places = {
        f"bus/pci/devices/{GPUS[0]}": ("pci0/switch1/gpu", 0),
        f"bus/pci/devices/{GPUS[1]}": ("pci0/switch10/gpu", 0),
        f"bus/pci/devices/{GPUS[2]}": ("pci0/switch10/other-gpu", 0),
        f"bus/pci/devices/{GPUS[3]}": ("pci1/gpu", 1),
        "class/infiniband/mock0/device": ("pci0/switch10/nic", 0),
        "class/infiniband/mock1/device": ("pci0/switch10/other-nic", 0),
        "class/infiniband/mock2/device": ("pci2/nic", 1),
        "class/infiniband/mock3/device": ("pci0/switch1/nic", 0),
    }
    for link, (place, numa_node) in places.items():
        (device := tmp_path / "devices" / place).mkdir(parents=True)
        (device / "numa_node").write_text(f"{numa_node}\n")
        (tmp_path / link).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / link).symlink_to(device)
    done = rdma("aaaa", gpus=4, MOCK_SYSFS=tmp_path)
    assert re.findall(r"GPU(\d):NIC\d is mock(\d)", done.out) == [("0", "3"), ("1", "0"), ("2", "1"), ("3", "2")]


@pytest.mark.parametrize(("nics", "cause"), [("ab", "retry counter exceeded"), ("ai", "one is InfiniBand")])
def test_nics_on_separate_networks_are_not_paired(rdma, nics, cause):
    done = rdma(nics)
    assert (done.code, set(written(done))) == (0, {(0, 0), (1, 1)})
    assert re.search(f"leaves out the pair mock0 and mock1: .*{cause}", done.out)


def test_with_no_peer_memory_a_nic_moves_the_hosts(rdma):
    done = rdma("a", MOCK_REFUSALS=2)
    assert (done.code, by_route(done, "nic")) == (0, {("host", "host"): 4096})
    assert "mock0 cannot reach GPU 1's memory and uses the host's" in done.out


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"MOCK_VERBS": "drops-data"}, "wrong result in GPU0:NIC0 -> GPU0:NIC0"),
        ({"HARNESS_HOST_CORRUPT": 4}, "wrong result in GPU1:NIC1 -> GPU1:NIC1"),
        ({"MOCK_VERBS": "breaks"}, "an RDMA write from mock0 to mock0 failed"),
        ({"size": "2M"}, "writes at most 1048576 bytes"),
    ],
)
def test_a_bad_rdma_write_fails(rdma, settings, message):
    done = rdma("aa", **settings)
    assert done.code == 1 and message in done.err


@pytest.mark.parametrize("nics", ["", "w"], ids=["none", "iWARP"])
def test_with_no_rdma_device_the_other_executors_run(rdma, nics):
    done = rdma(nics, executors="all")
    assert done.code == 0 and "NIC executor left out: no RDMA device" in done.out
    assert moved(done, "cpu") == {("host", "host"): 4096}
