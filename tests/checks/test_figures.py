"""Links, GPUs and nodes against their peers, and against a site's floors."""

import json

import pytest
from nodes import PCI, RULES, all_links, fleet, judged, node, of_gpu, site
from support import TRACES, edit_database, findings, recorded_copy, rule_file, run, said, validate_json

import harness


def test_links_that_vary_a_little_pass_and_reach_the_result(tmp_path):
    result = judged(node(tmp_path / "run", all_links(lambda pair: 40 + sum(pair))))
    assert result and not findings(result, "warn")
    assert {(one.gpu, one.peer): one.value for one in result.measurements}[2, 3] == 45


@pytest.mark.parametrize("slow", [18, 4.8, 0, -1])
def test_a_slow_link_fails_and_both_ends_are_named(tmp_path, slow):
    result = judged(node(tmp_path / "run", all_links(lambda pair: slow if pair == {1, 3} else 48)))
    failed = [check for check in result.checks if check.status == "fail" and check.id != "measurements-possible"]
    assert {(check.id, check.gpu, check.peer) for check in failed} == {
        ("xgmi-like-peers", 1, 3),
        ("xgmi-like-peers", 3, 1),
    }
    assert f"{PCI[1]} to {PCI[3]}" in said(result) and "48 GB/s" in said(result)


def test_a_slow_gpu_fails_though_most_links_are_its_own(tmp_path):
    result = judged(node(tmp_path / "run", all_links(lambda pair: 12 if 2 in pair else 48, count=3)))
    assert len([check for check in result.checks if check.status == "fail"]) == 4


def test_links_that_all_carry_nothing_are_not_alike(tmp_path):
    assert not judged(node(tmp_path / "run", all_links(lambda pair: 0)))


def test_the_unequal_links_of_an_mi250_pass_and_a_slow_one_among_its_like_fails(tmp_path):
    def rating(pair):
        return 200_000 if pair in ({0, 1}, {2, 3}) else 50_000

    def speeds(slow):
        return all_links(lambda pair: rating(pair) / 1400 / (4 if pair == slow else 1))

    assert not findings(judged(node(tmp_path / "sound", speeds(None), arch="gfx90a", rating=rating)), "fail")
    assert "GPU 2: Expected link_bandwidth (DMA) to GPU 3" in said(
        judged(node(tmp_path / "slow", speeds({2, 3}), arch="gfx90a", rating=rating))
    )


def test_a_slow_route_over_pcie_warns(tmp_path):
    result = judged(
        node(tmp_path / "run", all_links(lambda pair: 5 if pair == {0, 3} else 25), arch="gfx908", xgmi=False)
    )
    assert result and findings(result, "warn") == {("other-links-like-peers", "out-of-range")}


@pytest.mark.parametrize(("arch", "failures"), [("gfx942", [("one-hive", 0), ("reach-like-peers", 0)]), ("gfx908", [])])
def test_a_card_that_fell_off_xgmi_fails_where_all_are_built_with_links(tmp_path, arch, failures):
    folder = node(tmp_path / "run", all_links(lambda pair: 5 if 0 in pair else 48), arch=arch)
    record = json.loads((folder / "run.json").read_text())
    for gpu in record["gpus"]:
        gpu["xgmi_peers"] = [peer for peer in gpu["xgmi_peers"] if peer and gpu["card"]]
    (folder / "run.json").write_text(json.dumps(record))
    assert [(one.id, one.gpu) for one in judged(folder).checks if one.status == "fail"] == failures


def test_a_node_that_lost_all_xgmi_fails_among_others(tmp_path):
    runs = fleet(tmp_path, [48, 48])
    node(runs / "3", all_links(lambda pair: 5), host="gpu03", xgmi=False)
    assert "xgmi_reach of gpu03 to reach 60% of the performance of the other nodes, found 25 %" in said(judged(runs))


@pytest.mark.parametrize(("value", "passes"), [(900, True), (0, False)])
def test_a_figure_of_nothing_fails_with_no_peers(tmp_path, value, passes):
    assert bool(judged(node(tmp_path / "run", [of_gpu("memory_bandwidth", 0, value, "GB/s")]))) == passes


def test_figures_of_resting_gpus_are_not_held_to_their_peers(tmp_path):
    result = judged(node(tmp_path / "run", all_links(lambda pair: 1 if pair == {1, 3} else 48, load="resting")))
    assert result and "xgmi-like-peers" in result.runs[0].unapplied


@pytest.mark.parametrize(
    ("name", "unit", "check"),
    [
        ("gemm", "GFLOPS", "gpus-like-peers"),
        ("memory_bandwidth", "GB/s", "gpus-like-peers"),
        ("host_to_device_bandwidth", "GB/s", "host-copies-like-peers"),
    ],
)
def test_a_slow_gpu_fails_unless_it_is_of_another_model(tmp_path, name, unit, check):
    others = [of_gpu(name, gpu, 1000, unit, model="a") for gpu in range(3)]
    result = judged(node(tmp_path / "alike", [*others, of_gpu(name, 3, 250, unit, model="a")]))
    assert [(one.id, one.gpu) for one in result.checks if one.status == "fail"] == [(check, 3)]
    assert judged(node(tmp_path / "mixed", [*others, of_gpu(name, 3, 250, unit, model="b")]))


def test_a_figure_that_is_no_number_damages_the_ledger(tmp_path):
    assert "link_bandwidth is nan" in said(judged(node(tmp_path / "run", all_links(lambda pair: float("nan")))))


@pytest.mark.parametrize(
    ("check", "words"),
    [
        ({"measure": "link_bandwidth", "min": 40, "max": 50}, None),
        ({"measure": "link_bandwidth", "min": 43}, "to be at least 43 GB/s, found 41 GB/s"),
        ({"measure": "link_*", "max": 44}, "to be at most 44 GB/s, found 45 GB/s"),
        ({"measure": "link_bandwith", "min": 1}, "a measurement named link_bandwith, found none"),
        ({"measure": ["link_bandwidth", "gemm"], "min": 1}, "a measurement named gemm, found none"),
        ({"measure": "link_bandwidth", "labels": {"executor": "dma"}, "min": 1}, "with the labels executor = dma"),
    ],
)
def test_a_rule_bounds_a_figure(tmp_path, check, words):
    result = harness.validate(
        rule_file(tmp_path, check), node(tmp_path / "run", all_links(lambda pair: 40 + sum(pair)))
    )
    assert words in said(result).splitlines()[0] if words else result


def narrow_link(tmp_path):
    database = recorded_copy(tmp_path) / "rocpd.db"
    width = (
        "SELECT p.id FROM {info_pmc} p JOIN {info_agent} a ON a.id = p.agent_id WHERE p.name LIKE '%pcie_link_width%'"
    )
    return edit_database(database, f"UPDATE {{pmc_event}} SET value = 8 WHERE pmc_id IN ({width} AND a.type_index = 2)")


def test_a_narrow_link_warns_and_fails_a_floor(tmp_path):
    database, floors = narrow_link(tmp_path), site(tmp_path, floors=[{"measure": "pcie_width", "min": 16}])
    result = harness.validate("gpu-connect", database)
    assert result and "GPU 2: Expected pcie_width to reach 100%" in said(result, "warn")
    assert findings(harness.validate("gpu-connect", database, site=floors), "fail") == {("site-floors", "out-of-range")}
    assert harness.validate("gpu-connect", TRACES / "gpu-connect-legacy", site=floors)


def test_pcie_speed_is_told_in_gigatransfers(tmp_path):
    rules = rule_file(tmp_path, {"metric": "pcie.speed", "expect": "between", "min": 640})
    assert "to read at least 64, found 32 GT/s at 0.000000 s" in said(
        harness.validate(rules, TRACES / "gpu-connect-legacy")
    )


@pytest.mark.parametrize(("speeds", "slow"), [([48, 45, 47], []), ([48, 4.8, 47], ["gpu02"]), ([12, 48], ["gpu01"])])
def test_a_node_far_below_the_others_fails(tmp_path, speeds, slow):
    result = judged(fleet(tmp_path, speeds))
    own = [check for check in result.checks if check.id == "like-other-nodes"]
    assert len(own) == len(speeds)
    assert [result.runs[check.run].host for check in own if check.status == "fail"] == slow


def test_each_node_of_the_profile_must_report(tmp_path):
    runs, profile = fleet(tmp_path, [48, 48]), site(tmp_path, nodes=["gpu[01-03]"])
    assert said(judged(runs, site=profile)) == "site.json expects a run from gpu03, but there is none"
    assert judged(runs / "1", site=profile)
    assert judged(runs, site=site(tmp_path, nodes=["gpu[01,02]"]))


@pytest.mark.parametrize(
    ("host", "named", "reported"),
    [
        ("n1.a.org", "n1", True),
        ("n1", "N1.a.org", True),
        ("n1.a.org", "n1.a.org", True),
        ("n1.a.org", "n1.b.org", False),
    ],
)
def test_a_domain_counts_where_both_names_have_one(tmp_path, host, named, reported):
    node(tmp_path / "fleet/1", all_links(), host=host)
    assert bool(judged(tmp_path / "fleet", site=site(tmp_path, nodes=[named]))) == reported


def test_each_node_must_report_for_each_rule_set(tmp_path):
    runs = fleet(tmp_path, [48, 48])
    record = node(runs / "3", all_links(), host="gpu01") / "run.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"rules": "other"}))
    for name in ("other", RULES):
        rules = {"run": {"command": ["true"]}, "checks": [{"id": "fast", "measure": "link_bandwidth", "min": 1}]}
        (tmp_path / f"{name}.json").write_text(json.dumps(rules))
    both = [tmp_path / "other.json", tmp_path / f"{RULES}.json"]
    result = harness.validate(both, runs, site=site(tmp_path, nodes=["gpu[01-02]"]))
    failed = [(one.id, one.rules, result.runs[one.run].host) for one in result.checks if one.status == "fail"]
    assert failed == [("site-nodes", "other", "gpu02")]


@pytest.mark.parametrize(
    ("floor", "failures"),
    [
        ({"measure": "link_bandwidth", "min": 48}, set()),
        ({"measure": "link_bandwidth", "min": 49}, {("site-floors", "out-of-range")}),
        ({"measure": "gemm", "min": 1}, set()),
        ({"measure": "gemm", "min": 1, "rules": RULES}, {("site-floors", "missing")}),
        ({"measure": "link_bandwidth", "min": 49, "rules": "stress"}, set()),
    ],
)
def test_floors(tmp_path, floor, failures):
    assert (
        findings(judged(node(tmp_path / "run", all_links()), site=site(tmp_path, floors=[floor])), "fail") == failures
    )


@pytest.mark.parametrize(
    ("profile", "words"),
    [
        ({"floors": [{"measure": "link_bandwith", "min": 1}]}, "link_bandwidth"),
        ({"floors": [{"measure": "gemm", "min": 1, "labels": {"precision": "fp64"}}]}, "must name its rule set"),
        ({"nodes": ["gpu[08-01]"]}, "between 1 and 20,000 nodes"),
        ({"nodes": ["a[1-99999]b[1-99999]"]}, "between 1 and 20,000 nodes"),
        ({"nodes": ["gpu01,gpu02"]}, "should be a host name"),
    ],
)
def test_a_demand_that_could_never_apply_is_refused(tmp_path, profile, words):
    with pytest.raises(harness.UsageError, match=words):
        judged(node(tmp_path / "run", all_links()), site=site(tmp_path, **profile))


def test_a_drafted_profile_passes_its_runs_and_fails_a_fleet_that_is_slow_throughout(tmp_path):
    trusted = fleet(tmp_path / "trusted", [50, 50])
    draft = json.loads(run("rocprof-harness", "init", "--site", trusted, check=True).stdout)
    assert ([floor["min"] for floor in draft["floors"]], draft["nodes"], draft["gpus"]) == ([40], ["gpu01", "gpu02"], 4)
    assert judged(trusted, site=site(tmp_path, **draft))
    slow = judged(fleet(tmp_path / "later", [30, 30]), site=site(tmp_path, **draft))
    assert findings(slow, "fail") == {("site-floors", "out-of-range")}


def test_the_page_names_the_node_and_the_link(tmp_path):
    runs = fleet(tmp_path, [48, 48])
    node(runs / "3", all_links(lambda pair: 12 if pair == {1, 2} else 48), host="gpu03")
    node(runs / "4", all_links(lambda pair: 5 if pair == {0, 3} else 25), host="gpu04", arch="gfx1100", xgmi=False)
    run("validate", "--rules", TRACES.parent / "rules/figures.json", runs, "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "<h1>1 check failed on the link between GPU 1 and GPU 2 of gpu03</h1>" in page
    rows = (("gpu03", "fail"), ("gpu04", "warn"), ("gpu01", "pass"))
    places = [page.index(f'{host}</a></th><td><b class="badge {mark}">') for host, mark in rows]
    assert places == sorted(places)
    assert 'class="h0 slow fail">✕ 12</td>' in page


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rules", "fault", "pairs"),
    [
        ("transferbench", None, set()),
        ("transferbench", "slow-link", {(2, 3), (3, 2)}),
        ("stress", "slow-link", {(2, 3), (3, 2)}),
    ],
)
def test_a_simulated_slow_link(tmp_path, rules, fault, pairs):
    code, result = validate_json(
        "--rules", rules, "--simulate", "--out", tmp_path, *(["--inject", fault] if fault else [])
    )
    assert {(check["gpu"], check["peer"]) for check in result["checks"] if check["status"] == "fail"} == pairs
    assert code == (1 if fault else 0)
    speeds = {round(one["value"], 2) for one in result["measurements"] if one["name"] == "link_bandwidth"}
    assert speeds == ({1, 0.25} if fault else {1})


GEMM = of_gpu("gemm", 0, 9000, "GFLOPS", precision="FP32")
FP8 = of_gpu("gemm", 0, 90_000, "GFLOPS", precision="FP8")
NO_GEMM, NO_FP8 = "  Device 1 (GEMM): left out: linked without -lhipblas", "  Device 0 (FP8): left out: no FP8"


@pytest.mark.parametrize(
    ("figures", "line", "gemms", "fp8"),
    [
        ([GEMM, FP8], "done", ["pass"], ["pass"]),
        ([GEMM], NO_FP8, ["pass"], ["skip"]),
        ([], NO_GEMM, ["skip"], ["skip"]),
        ([GEMM, FP8 | {"value": 0}], "done", ["fail"], ["fail"]),
        ([GEMM | {"value": 0}], NO_GEMM, ["fail", "skip"], ["skip"]),
    ],
)
def test_gemms_that_were_left_out_are_a_skip(tmp_path, figures, line, gemms, fp8):
    folder = node(tmp_path / "run", figures)
    (folder / "console.log").write_text(f"{line}\n")
    stress = json.loads((TRACES.parent / "rules/stress/rules.json").read_text())
    own = [check for check in stress["checks"] if "measure" in check]
    (rules := tmp_path / "gemms.json").write_text(json.dumps({"checks": own}))
    result = harness.validate(rules, folder)
    statuses = [sorted(one.status for one in result.checks if one.id == name) for name in ("gemms", "fp8-gemm")]
    assert statuses == [gemms, fp8]
    assert all(line.strip() in check.message for check in result.checks if check.status == "skip")
