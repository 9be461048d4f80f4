"""Floors and checks that must not lapse, broken hives, and rates that no hardware has."""

import json

import pytest
from nodes import PCI, all_links, judged, link, node, of_gpu, site
from support import TRACES, edit_json, findings, rule_file, run, said

import harness
from harness.checks.site import Minimum, Site, unknown_entries

BUILT_IN = TRACES.parent / "rules/transferbench/rules.json"
TOO_SLOW = {"measure": "link_bandwidth", "min": 49}
UNDER_THE_FLOOR = ("site-floors", "out-of-range")
IMPOSSIBLE = {("measurements-possible", "out-of-range")}
LARGE = str(256 << 20)


@pytest.fixture
def links(tmp_path):
    return node(tmp_path / "run", all_links())


def test_a_second_site_is_refused(tmp_path, links):
    (other := tmp_path / "other.json").write_text('{"gpus": 4}')
    flags = ("validate", "--rules", BUILT_IN.parent.parent / "figures.json", links, "--site", other)
    done = run(*flags, "--site", site(tmp_path, floors=[TOO_SLOW]))
    assert done.returncode == 2 and "expected one site profile" in done.stderr
    assert run(*flags, "--site", other).returncode == 0


@pytest.mark.parametrize("included", [False, True])
@pytest.mark.parametrize("named", ["transferbench", str(BUILT_IN), "/elsewhere/rules/transferbench/rules.json"])
def test_a_built_in_rule_set_keeps_its_floors_when_given_by_its_path(tmp_path, links, included, named):
    rules = rule_file(tmp_path, include=[str(BUILT_IN)]) if included else BUILT_IN
    result = harness.validate(rules, links, site=site(tmp_path, floors=[{**TOO_SLOW, "rules": named}]))
    assert UNDER_THE_FLOOR in findings(result, "fail")


@pytest.mark.parametrize(
    ("named", "holds"),
    [
        *((name, True) for name in ("mine.json", "ci/mine.json", "ci/mine.json:run", "/elsewhere/mine/")),
        *((name, False) for name in ("ci/other.json", "mine.json:sample", "cpu/mpi", "counters/*")),
    ],
)
def test_a_floor_may_name_a_rule_file(tmp_path, links, named, holds):
    (rules := tmp_path / "mine.json").write_text(json.dumps({"checks": [{"id": "own", **TOO_SLOW, "min": 1}]}))
    result = harness.validate(rules, links, site=site(tmp_path, floors=[{**TOO_SLOW, "rules": named}]))
    assert findings(result, "fail") == ({UNDER_THE_FLOOR} if holds else set())


@pytest.mark.parametrize(
    ("named", "statuses"),
    [
        *((name, ["fail"]) for name in ("transferbnech", "transfer", "cpu/mip", "transferbnech:run")),
        ("transferbench-tight", ["warn"]),
        *((name, []) for name in ("transferbench", "transfe[r]", "nightly")),
    ],
)
def test_a_floor_for_a_near_miss_of_a_rule_set_fails(named, statuses):
    profile = Site("site.json", floors=(Minimum("link_bandwidth", 40, rules=named),))
    assert [one.status for one in unknown_entries(profile, {"transferbench": (), "cpu/mpi": ()})] == statuses


def test_a_floor_skips_where_the_gpus_rested(tmp_path):
    resting = node(tmp_path / "run", all_links(load="resting"))
    floors = site(tmp_path, floors=[TOO_SLOW])
    assert "only with the load resting" in said(judged(resting, site=floors), "skip")
    assert not judged(resting, site=floors, no_skip=True)
    assert judged(resting, site=site(tmp_path, floors=[{"measure": "gemm", "min": 1}]), no_skip=True)


@pytest.mark.parametrize(
    ("check", "measurements", "cause"),
    [
        ({"min_share_of_peers": 0.9}, all_links(load="resting"), "only with the load resting"),
        ({"min_share_of_peers": 0.9}, [link(0, 1, 48)], "none has a peer"),
        ({"measure": "link_bw", "min": 40, "optional": True}, all_links(), "a measurement named link_bw, found none"),
        ({"labels": {"model": "gfx924"}, "min": 40, "optional": True}, all_links(model="MI300X"), "model = gfx924"),
    ],
)
def test_a_users_check_with_nothing_to_judge_skips(tmp_path, check, measurements, cause):
    folder = node(tmp_path / "run", measurements)
    rules = rule_file(tmp_path, {**TOO_SLOW, "min": 1}, {"measure": "link_bandwidth", **check})
    result = harness.validate(rules, folder)
    assert result and cause in said(result, "skip")
    assert not harness.validate(rules, folder, no_skip=True)
    assert judged(folder, no_skip=True)


def with_peers(folder, peers):
    def change(record):
        for gpu, own in zip(record["gpus"], peers, strict=True):
            gpu["xgmi_peers"] = own

    edit_json(folder / "run.json", change)
    return folder


@pytest.mark.parametrize(
    ("peers", "expected"),
    [
        ([[1, 2], [0, 2], [0, 1], []], [("fail", 3)]),
        ([[1, 2, 3], [0, 2, 3], [0, 1, 3], []], [("fail", 3)]),
        ([[1], [0], [], []], [("fail", 2), ("fail", 3)]),
        ([[], [], [], []], [("warn", None)]),
    ],
)
def test_a_card_without_links_is_found_with_no_peak_bandwidth(tmp_path, peers, expected):
    result = judged(with_peers(node(tmp_path / "mi300", all_links(load="resting")), peers))
    assert [(one.status, one.gpu) for one in result.checks if one.id == "one-hive"] == expected
    assert judged(with_peers(node(tmp_path / "mi210", all_links(load="resting"), arch="gfx90a"), peers), strict=True)


def test_the_partitions_of_one_card_need_no_link_and_copy_at_memory_speed(tmp_path):
    folder = node(tmp_path / "run", all_links(lambda pair: 1000), xgmi=False)
    edit_json(folder / "run.json", lambda record: [gpu.update(card=0) for gpu in record["gpus"]])
    assert judged(folder, strict=True)


@pytest.mark.parametrize(
    ("speed", "labels", "passes"),
    [(1000, {}, False), (120, {}, True), (1000, {"arrays": "1:0"}, True)],  # two links join the APUs of an MI300A
)
def test_no_copy_between_cards_is_faster_than_their_links(tmp_path, speed, labels, passes):
    result = judged(node(tmp_path / "run", all_links(lambda pair: speed, **labels)))
    assert findings(result, "fail") == (set() if passes else IMPOSSIBLE)


@pytest.mark.parametrize(
    ("name", "healthy", "unit", "labels"),
    [
        ("host_to_device_bandwidth", 50, "GB/s", {"bytes": LARGE}),
        ("host_to_device_bandwidth", 4 / 1e6, "GB/s", {"bytes": "4"}),  # a millisecond for each copy
        ("memory_bandwidth", 3000, "GB/s", {"bytes": LARGE}),
        ("gemm", 600_000, "GFLOPS", {"size": "8192"}),
        ("gemm", 0.006, "GFLOPS", {"size": "32"}),
    ],
)
def test_a_rate_that_is_a_million_times_too_low_fails(tmp_path, name, healthy, unit, labels):
    assert judged(node(tmp_path / "healthy", [of_gpu(name, 0, healthy, unit, **labels)]))
    low = node(tmp_path / "low", [of_gpu(name, 0, healthy / 1e6, unit, **labels)])
    assert findings(judged(low), "fail") == IMPOSSIBLE


@pytest.mark.parametrize(
    ("load", "iterations", "passes"),
    [("resting", 5, False), ("shared", -3, False), ("resting", -3, True), ("alone", 5, True)],
)
@pytest.mark.parametrize("witness", ["log", "record"])
def test_a_ledger_cannot_label_itself_out_of_the_checks(tmp_path, load, iterations, passes, witness):
    folder = node(tmp_path / "run", all_links(load=load))
    edit_json(folder / "ledger-node-1.json", lambda ledger: ledger.update(workload="transferBench"))
    if witness == "log":
        (folder / "console.log").write_text(f"NUM_ITERATIONS={iterations} NUM_SUBITERATIONS=1\n")
    else:
        launch = {"workload": "transferBench", "environment": {"NUM_ITERATIONS": str(iterations)}}
        edit_json(folder / "run.json", lambda record: record.update(launch))
    assert findings(judged(folder), "fail") == (set() if passes else {("measurements-possible", "mismatch")})


def test_all_but_one_direction_of_one_link_are_slow(tmp_path):
    pairs = [(a, b) for a in range(len(PCI)) for b in range(len(PCI)) if a != b]
    result = judged(node(tmp_path / "run", [link(*pair, 48 if pair == (0, 1) else 4.8) for pair in pairs]))
    assert {(one.gpu, one.peer) for one in result.checks if one.status == "fail"} == set(pairs[1:])
    assert judged(node(tmp_path / "lucky", [link(*pair, 60 if pair == (0, 1) else 30) for pair in pairs]))


def test_a_misspelt_rule_set_of_a_floor_fails_the_call(tmp_path, links):
    result = judged(links, site=site(tmp_path, floors=[{**TOO_SLOW, "rules": "transferbnech"}]))
    assert findings(result, "fail") == {("site-floors", "missing")}


def test_a_file_whose_only_check_has_nothing_to_judge_fails(tmp_path):
    rules = rule_file(tmp_path, {"measure": "link_bw", "min": 1, "optional": True})
    result = harness.validate(rules, TRACES / "gpu-connect-legacy")
    assert findings(result, "fail") == {("something-checked", "missing")}
