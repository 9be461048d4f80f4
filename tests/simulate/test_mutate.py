import json

import pytest
from support import DATA, TRACES, needs_shared, run

pytestmark = pytest.mark.slow

LEGACY = TRACES / "gpu-connect-legacy"


def mutate(rules, path, *only):
    done = run("rocprof-harness", "mutate", "--rules", rules, path, "--json", "-", *(f"--only={what}" for what in only))
    score = json.loads(done.stdout)
    assert score["exit_code"] == done.returncode
    return score


def outcomes(score):
    return {fault["name"]: fault["outcome"] for fault in score["faults"]}


def rule_file(folder, *checks):
    (folder / "rules.json").write_text(json.dumps({"format": 1, "checks": checks}))
    return folder / "rules.json"


@pytest.mark.parametrize("recording", ["gpu-connect-legacy", "gpu-connect-cached"])
def test_gpu_connect_catches_every_fault_and_raises_no_false_alarm(recording):
    score = mutate("gpu-connect", TRACES / recording)
    wrong = [fault for fault in score["faults"] if fault["outcome"] not in ("caught", "passed", "not-applicable")]
    assert (wrong, score["exit_code"]) == ([], 0)
    assert score["counts"]["caught"] >= 150


def test_gpu_connect_catches_the_faults_that_need_a_ledger_or_kernels(tmp_path):
    domains = "--env=ROCPROFSYS_ROCM_DOMAINS=hip_runtime_api,kernel_dispatch,memory_copy"
    machine = ("--simulate", "--simulate-gpus=4", "--gpus=0,1,3")
    assert run("validate", "--rules=gpu-connect", *machine, domains, "--out", tmp_path / "run").returncode == 0
    faults = [
        "gpu-work",
        "calls",
        "*-kernel*",
        "[dt]*-copy*",
        "xgmi-in-*",
        "one-link-flat",
        "only-chatter",
        "wrong-gpu",
    ]
    faults += ["load-unseen", "driver-counts-nothing", "crash", "hang", "exit-3", "ok-another-job"]
    found = outcomes(mutate("gpu-connect", tmp_path / "run", *faults))
    assert found == {**dict.fromkeys(found, "caught"), "ok-another-job": "passed"}


def test_each_outcome(tmp_path):
    rules = rule_file(
        tmp_path,
        {"id": "reads-grow", "metric": "xgmi.read", "expect": "grows", "format": "rocpd"},
        {"id": "power-known", "metric": "gpu.power", "expect": "between", "min": 0, "max": 3000, "format": "rocpd"},
        {"id": "regions", "sql": "SELECT count(*) FROM regions", "expected_result": 181, "format": "rocpd"},
        {"id": "cannot-fail", "sql": "SELECT 1", "expected_result": 1, "format": "rocpd"},
    )
    expected = {
        "one-gpu-read-flat": "caught",
        "write-flat": "survived",
        "calls-doubled": "misjudged",
        "trace-loses-call": "unwatched",
        "kernel-doubled": "not-applicable",
        "ok-busy-machine": "passed",
        "ok-power-unsupported": "false-alarm",
    }
    score = mutate(rules, LEGACY, *expected)
    assert outcomes(score) == expected
    assert (score["exit_code"], score["survivors"]) == (1, ["write-flat", "calls-doubled", "trace-loses-call"])
    assert {"cannot-fail", "reads-grow"} & set(score["never_fired"]) == {"cannot-fail"}
    [catch] = next(fault for fault in score["faults"] if fault["outcome"] == "caught")["caught_by"]
    assert (catch["id"], catch["reason"], catch["gpu"]) == ("reads-grow", "flat", 3)


def test_a_catch_must_name_the_gpu_and_must_fail(tmp_path):
    busy = "SELECT max(value) FROM rocpd_pmc_event WHERE pmc_id IN (SELECT id FROM rocpd_info_pmc WHERE units = '%')"
    rules = rule_file(
        tmp_path,
        {"id": "busy", "sql": busy, "comparison": "less_than", "expected_result": 101, "format": "rocpd"},
        {"id": "grows", "metric": "xgmi.read", "expect": "grows", "severity": "warn"},
    )
    score = mutate(rules, LEGACY, "busy-impossible", "read-flat")
    assert outcomes(score) == {"busy-impossible": "misjudged", "read-flat": "survived"}


def test_the_report_and_the_kept_files_and_the_untouched_run(tmp_path):
    before = {path: path.read_bytes() for path in LEGACY.iterdir()}
    flags = ("--only", "write-flat", "--only", "db-cut", "--keep", tmp_path / "kept")
    done = run("rocprof-harness", "mutate", "--rules", "integrity", *flags, LEGACY)
    assert done.returncode == 1
    assert done.stdout.splitlines()[-1] == "1 of 2 faults caught, 1 survived"
    assert "complete (truncated)" in done.stdout
    assert [path.name for path in (tmp_path / "kept").iterdir()] == ["write-flat"]
    assert run("validate", "--rules", "gpu-connect", tmp_path / "kept/write-flat").returncode == 1
    assert {path: path.read_bytes() for path in LEGACY.iterdir()} == before


@pytest.mark.parametrize(("file", "other"), [("rocpd.db", "trace-cut"), ("perfetto-trace.proto", "db-cut")])
def test_one_file_alone(file, other):
    score = mutate("gpu-connect", LEGACY / file, "counter-reset", "db-unit-error", other)
    assert outcomes(score) == {"counter-reset": "caught", "db-unit-error": "not-applicable", other: "not-applicable"}
    assert score["exit_code"] == 0


def test_nothing_to_try_is_no_pass_and_a_score_replaces_the_last(tmp_path):
    for _ in range(2):
        flags = ("--rules=gpu-connect", "--only=kernel-doubled", "--json", tmp_path / "score.json")
        assert run("rocprof-harness", "mutate", *flags, LEGACY).returncode == 77
    assert json.loads((tmp_path / "score.json").read_text())["counts"]["not-applicable"] == 1


@needs_shared
def test_upstreams_rules_never_look_at_a_value_or_at_the_trace():
    expected = {"write-absent": "caught", "write-flat": "survived", "trace-loses-gpu": "unwatched"}
    assert outcomes(mutate(DATA / "upstream-rules/gpu-connect", LEGACY, *expected)) == expected


@needs_shared
@pytest.mark.parametrize(
    ("path", "faults"),
    [
        ("recorded/two-processes", ("db-loses-regions", "slice-never-ends")),
        ("real/w7800-transpose", ("db-loses-kernel", "trace-copy-shifted")),
    ],
)
def test_other_real_runs(path, faults):
    assert outcomes(mutate("integrity", DATA / path, *faults)) == dict.fromkeys(faults, "caught")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([TRACES / "gpu-connect-one-gpu-silent"], "the unchanged run must pass first"),
        ([TRACES / "absent"], "no such file"),
        ([LEGACY, "--only", "samplng"], 'did you mean "sampling"'),
        ([LEGACY, "--keep", LEGACY], "exists and is not an empty folder"),
        ([LEGACY, "--keep", LEGACY / "kept"], "would change the run"),
        ([LEGACY, "--json", LEGACY / "absent/score.json"], "expected the path of a file in an existing folder"),
    ],
)
def test_wrong_calls(arguments, message):
    done = run("rocprof-harness", "mutate", "--rules", "gpu-connect", *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
