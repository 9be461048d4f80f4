"""Measurements that are missing or impossible, and slow hardware beside few healthy peers."""

import json
import tarfile

import pytest
from nodes import PCI, all_links, fleet, judged, link, node, of_gpu, site
from support import DATA, edit_json, findings, needs_shared, rule_file, run, said

import harness
from harness.launch.topology import read_topology

ROUND_TRIP = ("host_to_device_bandwidth", "memory_bandwidth", "device_to_host_bandwidth")
PAIRS = [(a, b) for a in PCI for b in PCI if a != b]


def copies(pairs, *kinds):
    return [{"source": a, "destination": b, "by": by, "count": 1, "bytes": 1024} for a, b in pairs for by in kinds]


def round_trips(gpus):
    return [of_gpu(name, gpu, 50, "GB/s", executor="DMA") for name in ROUND_TRIP for gpu in gpus]


LEDGERS = {
    "transferBench": {
        "copies": [*copies(PAIRS, "kernel", "runtime"), *copies([("host", "host")], "cpu")],
        "measurements": [
            *(one for executor in ("GFX", "GFX (remote read)", "DMA") for one in all_links(executor=executor)),
            {"name": "host_bandwidth", "value": 20, "unit": "GB/s", "labels": {"executor": "CPU"}},
        ],
    },
    "sdma-test": {"gpus": PCI[:1], "measurements": round_trips([0])},
    "rcc_rocm_stress_test": {
        "copies": copies(PAIRS, "runtime"),
        "libraries": ["hipBLAS", "hipBLASLt"],
        "measurements": [
            *round_trips(range(4)),
            *all_links(),
            *(
                of_gpu("gemm", gpu, 90_000, "GFLOPS", precision=precision, size="8192")
                for gpu in range(4)
                for precision in ("FP64", "FP32", "FP16", "BF16", "FP8")
            ),
        ],
    },
}


def launch_of(workload, folder, change=lambda measurements: measurements, without=(), **more):
    ledger = node(folder, []) / "ledger-node-1.json"
    own = LEDGERS[workload] | {"workload": workload, "kernels_by_gpu": {}} | more
    whole = json.loads(ledger.read_text()) | own | {"measurements": change(own["measurements"])}
    ledger.write_text(json.dumps({key: value for key, value in whole.items() if key not in without}))
    return folder


def failed_ids(result):
    return {id for id, _ in findings(result, "fail")}


def untimed(folder):
    edit_json(folder / "run.json", lambda record: record.update(lacks={"bandwidth": "the times are the host's"}))
    return folder


@pytest.mark.parametrize("workload", LEDGERS)
def test_a_ledger_without_measurements_fails_unless_it_is_from_before_there_were_any(tmp_path, workload):
    assert judged(launch_of(workload, tmp_path / "whole"), strict=True)
    assert judged(launch_of(workload, tmp_path / "old", without=["measurements", "kernels_by_gpu"]))
    for broken in (
        launch_of(workload, tmp_path / "empty", lambda _: []),
        launch_of(workload, tmp_path / "no key", without=["measurements"]),
    ):
        assert findings(judged(broken), "fail") == {("measurements-complete", "missing")}


@pytest.mark.parametrize("workload", LEDGERS)
def test_any_one_missing_measurement_fails(tmp_path, workload):
    for lost in range(len(LEDGERS[workload]["measurements"])):
        folder = launch_of(workload, tmp_path / str(lost), lambda own, lost=lost: own[:lost] + own[lost + 1 :])
        assert failed_ids(judged(folder)) == {"measurements-complete"}


def test_a_link_without_any_measurement_is_named(tmp_path):
    def is_kept(one):
        return (one["labels"].get("source"), one["labels"].get("destination")) != (PCI[1], PCI[3])

    result = judged(launch_of("transferBench", tmp_path / "run", lambda own: list(filter(is_kept, own))))
    assert "of GPU 1 to GPU 3 in the ledger of transferBench (process 1), found none" in said(result)


def test_an_executor_that_only_the_log_has_is_missing(tmp_path):
    def without_reads(own):
        return [one for one in own if "remote" not in one["labels"]["executor"]]

    folder = launch_of("transferBench", tmp_path / "run", without_reads)
    assert judged(folder)
    (folder / "console.log").write_text("Running AllToAll benchmark\nGFX, GB/s:\nGFX (remote read), GB/s:\n")
    assert "Expected link_bandwidth (GFX (remote read)) of GPU 0 to GPU 1" in said(judged(folder))


def test_gemms_that_the_workload_left_out_are_not_missing(tmp_path):
    def without_gemms(own):
        return [one for one in own if one["name"] != "gemm"]

    assert judged(launch_of("rcc_rocm_stress_test", tmp_path / "no library", without_gemms, libraries=[]))
    folder = launch_of("rcc_rocm_stress_test", tmp_path / "no FP8", lambda own: own[:-1])
    (folder / "console.log").write_text("  Device 3 (FP8): left out: the library offers no kernel\n")
    assert judged(folder)


@pytest.mark.parametrize("name", [*ROUND_TRIP, "link_bandwidth", "gemm"])
@pytest.mark.parametrize("factor", [1e6, 0, -1])
def test_an_impossible_value_fails_though_all_are_alike_and_resting(tmp_path, name, factor):
    def scaled(own):
        resting = (one | {"labels": one["labels"] | {"load": "resting"}} for one in own)
        return [one | {"value": one["value"] * (factor if one["name"] == name else 1)} for one in resting]

    result = judged(launch_of("rcc_rocm_stress_test", tmp_path / "run", scaled))
    assert findings(result, "fail") == {("measurements-possible", "out-of-range")} and name in said(result)


@pytest.mark.parametrize(("size", "gflops", "passes"), [("32", 6500, False), ("32", 20, True), ("16384", 5e6, True)])
def test_a_small_gemm_cannot_be_as_fast_as_a_large_one(tmp_path, size, gflops, passes):
    assert bool(judged(node(tmp_path / "run", [of_gpu("gemm", 0, gflops, "GFLOPS", size=size)]))) == passes


def test_another_unit_hides_no_impossible_value(tmp_path):
    folder = launch_of("sdma-test", tmp_path / "run", lambda own: [one | {"unit": "PB/s"} for one in own])
    assert failed_ids(judged(folder)) == {"measurements-possible"}


def slow_pairs(result):
    return {frozenset((one.gpu, one.peer)) for one in result.checks if one.status == "fail"}


@pytest.mark.parametrize(
    ("healthy", "factor", "machine"),
    [
        (48, 0.1, {}),
        (48, 0.5, {}),
        (1, 0.1, {"rating": lambda pair: 1000}),
        (36, 0.1, {"arch": "gfx908"}),
    ],
)
def test_two_slow_gpus_of_four_fail(tmp_path, healthy, factor, machine):
    links = all_links(lambda pair: healthy * (factor if pair & {2, 3} else 1), executor="GFX")
    slow = slow_pairs(judged(node(tmp_path / "run", links, **machine)))
    assert slow == set(map(frozenset, [(0, 2), (0, 3), (1, 2), (1, 3), (2, 3)]))


@pytest.mark.parametrize("factor", [2, 10])
@pytest.mark.parametrize("is_fast", [lambda pair: pair == {0, 1}, lambda pair: 0 in pair], ids=["link", "gpu"])
@pytest.mark.parametrize(("healthy", "rating"), [(48, 0), (1, 1000)])
def test_one_fast_link_or_gpu_fails_no_other_link(tmp_path, factor, is_fast, healthy, rating):
    links = all_links(lambda pair: healthy * (factor if is_fast(pair) else 1), executor="GFX")
    result = judged(node(tmp_path / "run", links, rating=lambda pair: rating))
    assert result and bool(findings(result, "warn")) == (factor == 10)


@pytest.mark.parametrize(
    ("values", "slow"),
    [
        ([200, 100, 100], set()),
        ([350, 100, 99, 98], set()),
        ([1000, 100, 99, 98], {0}),  # either it is wrong or three are slow, and no healthy machine looks so
        ([300, 100, 100, 20], {3}),
        ([100, 10], {1}),
        ([100, 100, *[10] * 10], set(range(2, 12))),
    ],
)
def test_gpus_and_nodes_are_compared_with_the_best_group(tmp_path, values, slow):
    gemms = [
        {"name": "gemm", "value": value, "unit": "GFLOPS", "labels": {"gpu": f"card{number}"}}
        for number, value in enumerate(values)
    ]
    failures = said(judged(node(tmp_path / "run", gemms)))
    assert {number for number in range(len(values)) if f"card{number} " in failures} == slow
    result = judged(fleet(tmp_path, values))
    assert {one.run for one in result.checks if one.status == "fail"} == {
        run for run, info in enumerate(result.runs) if int(info.host[3:]) - 1 in slow
    }


def test_one_fast_gpu_raises_neither_its_node_nor_a_drafted_floor(tmp_path):
    for host, first in (("a", 3000), ("b", 1000)):
        gemms = [of_gpu("gemm", gpu, 1000 if gpu else first, "GFLOPS") for gpu in range(4)]
        node(tmp_path / "fleet" / host, gemms, host=host)
    assert judged(tmp_path / "fleet")
    draft = json.loads(run("rocprof-harness", "init", "--site", tmp_path / "fleet", check=True).stdout)
    assert [floor["min"] for floor in draft["floors"]] == [800]


@pytest.mark.parametrize(
    ("executor", "slow", "status"), [("DMA", 24, "warn"), ("DMA", 18, "fail"), ("GFX", 24, "fail")]
)
def test_a_dma_link_at_half_speed_only_warns(tmp_path, executor, slow, status):
    result = judged(node(tmp_path / "run", all_links(lambda pair: slow if pair == {1, 3} else 48, executor=executor)))
    assert {one.status for one in result.checks if one.id == "xgmi-like-peers"} == {status}


def test_a_dma_warning_hides_neither_a_slow_kernel_copy_nor_a_users_demand(tmp_path):
    dma = all_links(lambda pair: 22 if pair == {1, 3} else 48)
    gfx = all_links(lambda pair: 26 if pair == {1, 3} else 48, executor="GFX")
    assert "link_bandwidth (GFX) to GPU 3" in said(judged(node(tmp_path / "both", [*dma, *gfx])))
    folder = node(tmp_path / "dma", dma)
    assert not harness.validate(rule_file(tmp_path, {"measure": "link_bandwidth", "min_share_of_peers": 0.6}), folder)
    tighter = rule_file(
        tmp_path, include=["transferbench"], thresholds={"xgmi-like-peers": {"min_share_of_peers": 0.9}}
    )
    assert "xgmi-like-peers" in failed_ids(harness.validate(tighter, folder))


def split(folder):
    def into_pairs(record):
        for gpu in record["gpus"]:
            gpu["xgmi_peers"] = [gpu["card"] ^ 1]

    edit_json(folder / "run.json", into_pairs)
    return folder


@pytest.mark.parametrize(("arch", "passes"), [("gfx942", False), ("gfx950", False), ("gfx90a", True), ("gfx908", True)])
@pytest.mark.parametrize("load", ["alone", "resting"])
def test_a_split_hive_fails_where_all_cards_are_built_to_form_one(tmp_path, arch, passes, load):
    links = [link(a, a ^ 1, 48, load=load) for a in range(4)]
    result = judged(split(node(tmp_path / "run", links, arch=arch)))
    assert result if passes else f"one XGMI hive, found 2: {PCI[0]}, {PCI[1]}; {PCI[2]}, {PCI[3]}" in said(result)


@needs_shared
@pytest.mark.parametrize("name", ["mi210", pytest.param("mi300-cpx", marks=pytest.mark.slow)])
def test_real_topologies_pass(tmp_path, name):
    with tarfile.open(DATA / f"kfd/{name}.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    gpus = [
        {"pci": one.pci, "arch": one.arch, "card": one.card, "index": None, "xgmi_peers": one.xgmi_peers}
        for one in read_topology(tmp_path / name / "topology").nodes
    ]
    folder = node(tmp_path / "run", all_links())
    edit_json(folder / "run.json", lambda record: record.update(gpus=gpus))
    assert judged(folder, strict=True)


def test_rates_skip_where_the_times_are_not_a_gpus(tmp_path):
    folder = untimed(node(tmp_path / "run", all_links(lambda pair: 1e9 if pair == {0, 1} else len(pair - {3}) - 1)))
    floors = site(tmp_path, floors=[{"measure": "link_bandwidth", "min": 40}, {"measure": "xgmi_reach", "min": 100}])
    result = judged(folder, site=floors)
    assert result and "needs bandwidth, but the times are the host's" in said(result, "skip")
    assert {id for id, _ in findings(result, "skip")} == {"measurements-possible", "xgmi-like-peers", "site-floors"}
    assert failed_ids(judged(split(folder), site=floors)) == {"one-hive", "site-floors"}


def test_a_missing_measurement_fails_there_too(tmp_path):
    folder = untimed(launch_of("sdma-test", tmp_path / "run", lambda own: own[1:]))
    assert failed_ids(judged(folder)) == {"measurements-complete"}
    assert not harness.validate(rule_file(tmp_path, {"measure": "gemm", "min": 1}), folder)


def test_such_a_node_is_not_compared_with_the_others(tmp_path):
    runs = fleet(tmp_path, [0.01, 48, 48])
    untimed(runs / "1")
    own = [one for one in judged(runs).checks if one.id == "like-other-nodes"]
    assert sorted((one.run, one.status) for one in own) == [(0, "skip"), (1, "pass"), (2, "pass")]
