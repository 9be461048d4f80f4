"""What a user demands in a rule file or a site profile is checked, or the run says that it was not."""

import json

import pytest
from nodes import all_links, fleet, judged, node, of_gpu, site
from support import TRACES, edit_json, findings, rule_file, said

import harness
from harness import pipeline, ruleset
from harness.options import Options

FAST = {"measure": "link_bandwidth", "min": 1}
TOO_SLOW = {"measure": "link_bandwidth", "min": 49}
FIGURES = str(TRACES.parent / "rules/figures.json")


def write(folder, name, **document):
    (path := folder / f"{name}.json").write_text(json.dumps(document))
    return path


@pytest.fixture
def links(tmp_path):
    return node(tmp_path / "run", all_links())


def in_mode(folder, mode):
    edit_json(folder / "run.json", lambda record: record.update(mode=mode))
    return folder


def floor_findings(result):
    return [(check.status, check.reason) for check in result.checks if check.id == "site-floors"]


@pytest.mark.parametrize(
    ("named", "floor", "expected"),
    [
        ("transferbench", TOO_SLOW, {("fail", "out-of-range")}),
        ("transferbench:run", TOO_SLOW, {("fail", "out-of-range")}),
        ("transfer*", TOO_SLOW, {("fail", "out-of-range")}),
        ("inner", TOO_SLOW, {("fail", "out-of-range")}),
        ("transferbench", {"measure": "gemm", "min": 1}, {("fail", "missing")}),
        ("transferbench", FAST, {("pass", None)}),
        ("transferbench:sample", TOO_SLOW, set()),
        ("stress", TOO_SLOW, set()),
        ("integrity", TOO_SLOW, {("fail", "out-of-range")}),
        ("integrity", {"measure": "gemm", "min": 1}, set()),
    ],
)
def test_a_floor_holds_for_a_file_that_includes_its_rule_set(tmp_path, links, named, floor, expected):
    write(tmp_path, "inner", include=["transferbench"], thresholds={"xgmi-like-peers": {"min_share_of_peers": 0.4}})
    outer = write(tmp_path, "outer", include=["inner.json"])
    result = harness.validate(outer, links, site=site(tmp_path, floors=[{**floor, "rules": named}]))
    assert set(floor_findings(result)) == expected


def test_a_floor_for_a_misspelt_mode_is_refused(tmp_path, links):
    with pytest.raises(harness.UsageError, match='did you mean "sample"'):
        judged(links, site=site(tmp_path, floors=[{**FAST, "rules": "transferbench:smple"}]))


def test_a_known_failure_holds_for_the_included_checks_and_not_for_added_ones(tmp_path):
    slow = node(tmp_path / "run", all_links(lambda pair: 5 if pair == {0, 1} else 48))
    rules = rule_file(tmp_path, TOO_SLOW, include=[FIGURES])
    known = site(tmp_path, known_failures=[{"check": "*", "rules": "figures", "reason": "a bad cable"}])
    result = harness.validate(rules, slow, site=known)
    assert findings(result, "warn") == {("xgmi-like-peers", "known-failure")}
    assert findings(result, "fail") == {("c0", "out-of-range")}


def test_a_built_in_rule_set_takes_over_no_known_failure(tmp_path):
    slow = node(tmp_path / "run", all_links(lambda pair: 5 if pair == {0, 1} else 48))
    known = site(tmp_path, known_failures=[{"check": "xgmi-like-peers", "rules": "figures", "reason": "a bad cable"}])
    assert ("xgmi-like-peers", "out-of-range") in findings(harness.validate("transferbench", slow, site=known), "fail")


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize(("mode", "wanted"), [("run", "sample"), ("sample", "run")])
def test_a_file_whose_checks_are_all_for_another_mode_fails(tmp_path, links, wrapped, mode, wanted):
    rules = rule_file(tmp_path, {**FAST, "modes": [wanted]}, include=[FIGURES])
    if wrapped:
        rules = write(tmp_path, "outer", include=["rules.json"], checks=[{"id": "own", **FAST}])
    result = harness.validate(rules, in_mode(links, mode))
    assert findings(result, "fail") == {("something-checked", "missing")}
    assert f"({wanted}), found a run in the mode {mode}" in said(result)
    assert harness.validate(rules, in_mode(links, wanted), strict=True, no_skip=True)


def test_such_a_file_fails_beside_the_rule_set_of_the_launch(tmp_path, links):
    launched = write(tmp_path, "figures", include=[FIGURES])
    extra = rule_file(tmp_path, {**FAST, "modes": ["sample"]}, include=[FIGURES])
    planned = [rules.in_mode("run") for rules in ruleset.load([launched, extra])]
    assert not pipeline.check_paths(planned, [links], pipeline.policy_of(Options()))


def test_a_check_for_one_mode_skips_where_the_mode_is_unknown(tmp_path):
    rules = rule_file(tmp_path, {"span": {"kind": "hip"}}, {"span": {"name": "absent"}, "modes": ["sample"]})
    trace = TRACES / "gpu-connect-legacy/perfetto-trace.proto"
    assert findings(harness.validate(rules, trace), "skip") == {("c1", "not-applicable")}
    assert harness.validate(rules, trace, modes="run", no_skip=True)
    assert findings(harness.validate(rules, trace, modes="sample"), "fail") == {("c1", "missing")}


def test_a_check_for_a_mode_that_the_rule_set_never_launches_skips(tmp_path, links):
    checks = FAST, {**FAST, "modes": ["sample"]}
    result = harness.validate(rule_file(tmp_path, *checks, run={"command": ["true"]}), links)
    assert findings(result, "skip") == {("c1", "not-applicable")}
    both = rule_file(tmp_path, *checks, run={"command": ["true"], "modes": ["run", "sample"]})
    assert harness.validate(both, links, no_skip=True).runs[0].unapplied == ("c1",)


def test_a_check_that_another_run_of_the_call_gets_is_no_skip(tmp_path, links):
    launch = {"command": ["true"], "modes": ["run", "sample"]}
    rules = rule_file(tmp_path, {**FAST, "modes": ["sample"]}, include=[FIGURES], run=launch)
    sampled = in_mode(node(tmp_path / "sampled", all_links()), "sample")
    assert harness.validate(rules, [links, sampled], no_skip=True)
    assert not harness.validate(rules, links, no_skip=True)


@pytest.fixture
def of_transfer_bench(tmp_path):
    folder = node(tmp_path / "run", all_links(bytes="1024", model="MI300X, gfx942"))
    edit_json(folder / "ledger-node-1.json", lambda ledger: ledger.update(workload="transferBench"))
    return folder


@pytest.mark.parametrize(
    ("check", "words"),
    [
        ({"measure": "link_bandwith"}, "No measurement is named link_bandwith"),
        ({"measure": ["link_bandwidth", "memroy_bandwidth"]}, "No measurement is named memroy_bandwidth"),
        ({"measure": ["link_bandwidth", "memry_*"]}, "No measurement is named memry_*"),
        ({"measure": "GEMM"}, "No measurement is named GEMM"),
        ({"labels": {"executer": "DMA"}}, 'has no label "executer"'),
        ({"labels": {"executor": "DMA", "engine": "DMA"}}, 'has no label "engine"'),
        ({"labels": {"executor": "dma"}}, "executor = dma"),
        ({"labels": {"executor": "blit"}}, "executor = blit"),
        ({"labels": {"bytes": "1K"}}, "bytes = 1K"),
        ({"labels": {"model": "gfx942"}}, "model = gfx942"),
        ({"labels": {"source": "05:00.0"}}, "source = 05:00.0"),
        ({"measure": "gemm", "labels": {"precison": "FP8"}}, 'has no label "precison"'),
        ({"measure": "gemm", "labels": {"precision": "fp8"}, "skip_on": "done"}, "precision = fp8"),
        ({"measure": ["link_bandwidth", "gemm"]}, None),
        ({"measure": ["disk_bandwidth", "*_latency", "gem[v]"]}, None),
        ({"measure": "gemm", "labels": {"precision": "FP8"}}, None),
        ({"labels": {"executor": "NIC"}}, None),
        ({"labels": {"bytes": "2048", "source": "0000:c1:00.0", "rank": "3", "model": "MI355X, gfx950"}}, None),
        ({"labels": {"workload": "mine", "executor": "verbs", "queue": "1"}}, None),
    ],
)
def test_optional_hides_no_misspelling(tmp_path, of_transfer_bench, check, words):
    result = harness.validate(rule_file(tmp_path, FAST, {**FAST, "optional": True, **check}), of_transfer_bench)
    assert words in said(result) if words else result


@pytest.mark.parametrize(
    ("check", "passes"),
    [
        ({"measure": "queue_dpeth"}, False),
        ({"measure": "queue_depth", "labels": {"stgae": "warm"}}, False),
        ({"measure": "queue_depth", "labels": {"stage": "Warm"}}, False),
        ({"measure": "queue_depth", "labels": {"stage": "cold"}}, True),
        ({"measure": "queue_depth2"}, True),
    ],
)
def test_a_misspelling_of_a_users_own_measurement(tmp_path, check, passes):
    folder = node(tmp_path / "run", [*all_links(), of_gpu("queue_depth", 0, 3, "", stage="warm")])
    assert bool(harness.validate(rule_file(tmp_path, FAST, {"optional": True, "min": 1, **check}), folder)) == passes


@pytest.mark.parametrize("labels", [{"executer": "DMA"}, {"executor": "dma"}])
def test_a_misspelt_floor_fails_beside_a_correct_one(tmp_path, links, labels):
    floors = [{**FAST, "rules": "figures"}, {**FAST, "rules": "figures", "labels": labels}]
    assert findings(judged(links, site=site(tmp_path, floors=floors)), "fail") == {("site-floors", "missing")}


@pytest.mark.parametrize("users_first", [False, True])
def test_a_users_check_may_have_the_id_of_a_built_in_one(tmp_path, users_first):
    slow = node(tmp_path / "run", all_links(lambda pair: 15 if pair == {0, 1} else 48))
    write(tmp_path, "own", checks=[{"id": "xgmi-like-peers", **TOO_SLOW}])
    include = ["own.json", FIGURES] if users_first else [FIGURES, "own.json"]
    result = harness.validate(write(tmp_path, "both", include=include), slow)
    assert {id for id, _ in findings(result, "fail")} == {"xgmi-like-peers", "figures:xgmi-like-peers"}
    for id in ("xgmi-like-peers", "figures:xgmi-like-peers"):
        lenient = write(tmp_path, "lenient", include=include, thresholds={id: {"min_share_of_peers": 0.2}})
        assert findings(harness.validate(lenient, slow), "fail") == {("xgmi-like-peers", "out-of-range")}


def test_thresholds_are_for_the_included_check_of_that_id(tmp_path):
    own = {"id": "xgmi-like-peers", "measure": "link_bandwidth", "min_share_of_peers": 0.9}
    limits = {"xgmi-like-peers": {"min_share_of_peers": 0.2}}
    [rules] = ruleset.load([rule_file(tmp_path, own, include=["transferbench"], thresholds=limits)])
    shares = {check.id: check.min_share_of_peers for check in rules.checks if check.id.endswith("xgmi-like-peers")}
    assert shares == {"xgmi-like-peers": 0.9, "figures:xgmi-like-peers": 0.2}


@pytest.mark.parametrize(("include", "built_in"), [([], "guards:launch"), (["integrity"], "integrity:launch")])
def test_a_users_check_with_a_guards_id_hides_no_crash(tmp_path, links, include, built_in):
    recording = TRACES / "gpu-connect-legacy/perfetto-trace.proto"
    (links / recording.name).symlink_to(recording)
    edit_json(links / "run.json", lambda record: record.update(ending={"how": "signalled", "code": 11}))
    known = site(tmp_path, known_failures=[{"check": name, "reason": "slow links"} for name in ("launch", "*")])
    result = harness.validate(rule_file(tmp_path, {"id": "launch", **TOO_SLOW}, include=include), links, site=known)
    assert findings(result, "fail") == {(built_in, "crashed")}
    assert ("launch", "known-failure") in findings(result, "warn") | findings(result, "skip")


def test_one_node_can_be_rechecked_and_a_fleet_of_one_node_fails(tmp_path):
    runs = [node(tmp_path / "fleet/gpu01" / name, all_links(), host="gpu01") for name in ("first", "second")]
    profile = site(tmp_path, nodes=["gpu[01-02]"])
    assert judged(tmp_path / "fleet/gpu01", site=profile) and judged(runs, site=profile)
    assert said(judged(tmp_path / "fleet", site=profile)) == "site.json expects a run from gpu02, but there is none"


@pytest.mark.parametrize(
    ("speeds", "every_node", "passes"), [([48], False, True), ([48], True, False), ([48, 48], False, False)]
)
def test_jobs_on_one_node_are_a_recheck_unless_every_node_was_asked_for(tmp_path, speeds, every_node, passes):
    result = judged(fleet(tmp_path, speeds))
    policy = pipeline.policy_of(Options(site=site(tmp_path, nodes=["gpu[01-03]"])))
    assert bool(pipeline.across_nodes(result, ruleset.load([FIGURES]), policy, every_node=every_node)) == passes


@pytest.mark.parametrize(
    "check", [{"span": {"name": "absent"}, "format": "rocpd"}, {"ledger": "calls"}, {"measurements": "complete"}]
)
def test_a_users_check_that_looked_at_nothing_fails_under_no_skip(tmp_path, check):
    trace = TRACES / "gpu-connect-legacy/perfetto-trace.proto"
    rules = rule_file(tmp_path, check, include=["integrity"])
    result = harness.validate(rules, trace)
    assert result and "c0" in result.runs[0].unapplied
    assert findings(harness.validate(rules, trace, no_skip=True), "fail") == {("c0", "not-applicable")}
    assert harness.validate(write(tmp_path, "plain", include=["integrity"]), trace, no_skip=True)


def test_a_check_for_another_mode_skips_in_a_file_that_launches_nothing(tmp_path, links):
    rules = rule_file(tmp_path, FAST, {**FAST, "modes": ["sample"]})
    assert findings(harness.validate(rules, links), "skip") == {("c1", "not-applicable")}
    assert harness.validate(rules, links, modes="run", no_skip=True)
