import json
from pathlib import Path

import pytest
from msgspec.structs import replace
from support import TRACES, run, validate_json

from harness.checks.site import KnownFailure, Site, apply_site
from harness.errors import UsageError
from harness.result import Finding, Reason, Status, Verdict, verdict_of
from harness.ruleset.site import load_site
from harness.run.record import Ending, Gpu, RunRecord

SITE = Site("site.json", 2, "gfx942", 1, "1.4", "7.0", ("xgmi", "rocpd"))
GPUS = [Gpu(f"0000:0{card}:00.0", "gfx942", card, card, xgmi_peers=[1 - card]) for card in (0, 1)]
VERSIONS = {"profiler": "1.10.0", "rocm": "7.2.0"}
HEALTHY = RunRecord("rules", "gpu07.example", "", Ending("exited", 0), versions=VERSIONS, gpus=GPUS)
PASSED = Finding("grows", Status.PASS, "fine", rules="rules")
FLAT = Finding("grows", Status.FAIL, "GPU 1 is flat", Reason.FLAT, gpu=1, rules="rules")


def failed(site, record, *checks):
    return [check.id for check in apply_site(site, record, checks) if check.status is Status.FAIL]


def skip(reason, message="why"):
    return Finding("launch", Status.SKIP, message, reason, rules="rules")


@pytest.mark.parametrize(
    ("change", "failures"),
    [
        ({}, []),
        ({"gpus": GPUS[:1]}, ["site-gpus"]),
        ({"gpus": [GPUS[0], replace(GPUS[1], card=0)]}, ["site-gpus"]),
        ({"gpus": [GPUS[0], replace(GPUS[1], arch="gfx90a")]}, ["site-gpus"]),
        ({"gpus": [GPUS[0], replace(GPUS[1], xgmi_peers=[])]}, ["site-xgmi-peers"]),
        ({"versions": {**VERSIONS, "profiler": "1.3.9"}}, ["site-profiler"]),
        ({"versions": {}}, ["site-profiler", "site-rocm"]),
        ({"lacks": {"xgmi": "old firmware", "sdma_usage": "not demanded"}}, ["site-xgmi"]),
        ({"gpus": [GPUS[0], replace(GPUS[1], usable=False)], "lacks": {"xgmi": "ctest gave it one card"}}, []),
    ],
)
def test_the_machine_is_held_to_the_profile(change, failures):
    assert failed(SITE, replace(HEALTHY, **change), PASSED) == failures


@pytest.mark.parametrize(
    ("record", "check"),
    [
        (replace(HEALTHY, gpus=[replace(gpu, usable=False) for gpu in GPUS]), skip(Reason.NO_GPU)),
        (HEALTHY, skip(Reason.NO_PROFILER)),
        (HEALTHY, skip(Reason.NO_TRANSFERS)),
        (HEALTHY, replace(skip(Reason.UNSUPPORTED), capability="xgmi")),
    ],
)
def test_a_skip_that_contradicts_the_profile_fails(record, check):
    assert failed(SITE, record, check) == ["launch"]


@pytest.mark.parametrize(
    ("site", "record", "check"),
    [
        (SITE, HEALTHY, skip(Reason.NO_GPU, "it needs 8")),
        (SITE, replace(HEALTHY, lacks={"sdma_usage": "old"}), skip(Reason.UNSUPPORTED, "needs sdma_usage, and old")),
        (SITE, HEALTHY, replace(skip(Reason.UNSUPPORTED, "xgmi"), id="xgmi-and-sdma", capability="sdma_usage")),
        (Site("desk.json", gpus=1), replace(HEALTHY, gpus=GPUS[:1]), skip(Reason.NO_TRANSFERS)),
    ],
)
def test_any_other_skip_stays_one_and_never_becomes_a_pass(site, record, check):
    assert verdict_of(apply_site(site, record, [check])) is Verdict.SKIP


@pytest.mark.parametrize(
    ("limits", "excused"),
    [
        ({}, True),
        ({"gpu": 1, "host": "gpu0?", "rules": "rul*"}, True),
        ({"gpu": 0}, False),
        ({"host": "gpu08"}, False),
        ({"rules": "other"}, False),
    ],
)
def test_a_known_failure_excuses_only_what_it_names(limits, excused):
    site = replace(SITE, known_failures=(KnownFailure("grows", "a bad link", **limits),))
    first, second, *_ = apply_site(
        site, HEALTHY, [FLAT, replace(FLAT, id="another"), replace(FLAT, id="fine", status=Status.PASS)]
    )
    assert (first.reason is Reason.KNOWN_FAILURE, "a bad link" in first.message) == (excused, excused)
    assert (first.status, second.status) == (Status.WARN if excused else Status.FAIL, Status.FAIL)


@pytest.mark.parametrize(
    ("checks", "fixed"), [([PASSED], True), ([PASSED, FLAT], False), ([replace(PASSED, status=Status.SKIP)], False)]
)
def test_a_known_failure_that_passes_is_reported(checks, fixed):
    site = replace(SITE, known_failures=(KnownFailure("grows", "a bad link"),))
    assert any(check.reason is Reason.FIXED for check in apply_site(site, HEALTHY, checks)) == fixed


@pytest.mark.parametrize(
    ("accepted", "failing", "statuses", "fixed"),
    [
        ("queue-equal", ["queue-equal", "size-equal", None], ["warn", "fail", "fail"], False),
        ("*", ["queue-equal", "size-equal", None], ["warn", "warn", "fail"], False),
        (None, ["queue-equal", None], ["warn", "warn"], False),
        ("queue-equal", ["size-equal"], ["fail"], True),
        ("queue-equal", [None], ["fail"], False),
        ("queue-equal", [], [], True),
    ],
)
def test_a_known_failure_can_name_one_invariant(tmp_path, accepted, failing, statuses, fixed):
    entry = {"check": "grows", "reason": "why"} | ({"invariant": accepted} if accepted else {})
    (path := tmp_path / "site.json").write_text(json.dumps({"known_failures": [entry]}))
    found = apply_site(load_site(path), HEALTHY, [PASSED, *(replace(FLAT, invariant=name) for name in failing)])
    assert [check.status for check in found if check.gpu == 1] == statuses
    assert any("grows (queue-equal) now passes" in check.text for check in found) == fixed


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"gpu": 8}', 'did you mean "gpus"'),
        ('{"gpus": 8,}', "line 1, column 11"),
        ('{"profiler": "latest"}', "should be a version"),
        ('{"known_failures": [{"check": "x"}]}', '"reason" is missing'),
        ('{"known_failures": [{"check": "x", "reason": " "}]}', "say why"),
        ("{}", "requires nothing"),
    ],
)
def test_a_bad_profile_is_refused(text, message):
    Path("site.json").write_text(text)
    with pytest.raises(UsageError, match=message):
        load_site(Path("site.json"))


def test_a_known_failure_from_a_file_as_windows_saves_it():
    known = [{"check": "*", "gpu": 2, "reason": "its sensor is frozen"}]
    Path("site.json").write_text(json.dumps({"known_failures": known}, indent=1), "utf-16", newline="\r\n")
    code, result = validate_json("--rules", "gpu-connect", "--site", "site.json", TRACES / "gpu-connect-one-gpu-silent")
    assert code == 0
    assert {check["gpu"] for check in result["checks"] if check["reason"] == "known-failure"} == {2}


@pytest.mark.slow
def test_doctors_profile_passes_its_own_machine_and_fails_a_broken_one():
    assert run("rocprof-harness", "doctor", "--simulate", "--write-site", "site.json").returncode == 0
    flags = ("--rules", "integrity", "--simulate", "--site", "site.json")
    assert validate_json(*flags, "--", "sleep", "0.2")[0] == 0
    assert validate_json(*flags, "--simulate-gpus", "0", "--", "true")[0] == 1
    before = Path("site.json").read_text()
    assert run("rocprof-harness", "doctor", "--write-site", "site.json").returncode == 2
    assert Path("site.json").read_text() == before
