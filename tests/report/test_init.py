import json
import shutil

import pytest
from support import DATA, TRACES, findings, needs_shared, recorded_copy, run, said

from harness import open_run, validate
from harness.baseline.starter import starter_rules

LEGACY, CACHED, SILENT = (TRACES / f"gpu-connect-{name}" for name in ("legacy", "cached", "one-gpu-silent"))
RECORDED = DATA / "recorded"


@pytest.fixture
def rules_from(tmp_path):
    def draw(path):
        text, left_out = starter_rules(open_run(path))
        assert left_out == []
        (file := tmp_path / "drawn.json").write_text(text)
        return file

    return draw


@pytest.mark.parametrize(
    "pair",
    [
        (LEGACY, CACHED),
        (LEGACY / "rocpd.db", CACHED / "perfetto-trace.proto"),
        pytest.param((RECORDED / "clean-legacy", RECORDED / "clean-cached"), marks=needs_shared),
        *(
            pytest.param((RECORDED / name,), marks=needs_shared)
            for name in ("sampling", "two-processes", "fork", "gpu-connect-unsupported")
        ),
    ],
)
def test_the_rules_pass_on_their_run_and_on_a_repeat(rules_from, pair):
    for trusted in pair:
        result = validate(rules_from(trusted), pair)
        assert result.verdict == "pass", said(result)


def test_the_rules_catch_the_silent_gpu(rules_from):
    result = validate(rules_from(LEGACY), SILENT)
    assert ("xgmi-read-grows", "flat") in findings(result, "fail") and "GPU 2" in said(result)


@needs_shared
def test_the_rules_catch_half_of_the_regions(rules_from):
    result = validate(rules_from(RECORDED / "clean-legacy"), RECORDED / "fork")
    assert {("category-user", "out-of-range"), ("region-inner", "out-of-range")} <= findings(result, "fail")


def test_the_bounds_are_tolerant():
    done = run("rocprof-harness", "init", LEGACY)
    checks = {check["id"]: check for check in json.loads(done.stdout)["checks"]}
    assert done.returncode == 0 and checks["hipMemcpyAsync"]["count"] == {"min": 60 * 0.75, "max": 60 * 1.5}


@pytest.mark.slow
def test_a_check_that_the_run_fails_is_left_out_aloud(tmp_path):
    done = run("rocprof-harness", "init", SILENT)
    (rules := tmp_path / "rules.json").write_text(done.stdout)
    assert "the draft omits xgmi-read-grows, which this run fails: GPU 2" in done.stderr
    assert validate(rules, SILENT).verdict == "pass"


@pytest.mark.slow
def test_no_rules_are_drawn_from_a_damaged_or_empty_run(tmp_path):
    (trace := recorded_copy(tmp_path) / "perfetto-trace.proto").write_bytes(
        (LEGACY / "perfetto-trace.proto").read_bytes()[:-9]
    )
    (empty := tmp_path / "empty").mkdir()
    for path, reason in ((trace.parent, "[truncated]"), (empty, "[missing]")):
        done = run("rocprof-harness", "init", path)
        assert (done.returncode, done.stdout) == (1, "") and reason in done.stderr


@pytest.mark.slow
def test_mutate_shows_that_the_rules_bite(rules_from):
    faults = ["one-gpu-silent", "counter-reset", "power-in-microwatts", "sampling-stops", "no-hip-calls"]
    only = [word for fault in faults for word in ("--only", fault)]
    done = run("rocprof-harness", "mutate", "--rules", rules_from(LEGACY), *only, "--json", "-", LEGACY)
    assert done.returncode == 0 and json.loads(done.stdout)["counts"]["caught"] == len(faults)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_two_simulated_runs_with_kernels(tmp_path, rules_from):
    first, second, untraced = (tmp_path / name for name in ("first", "second", "untraced"))
    for out in (first, second, untraced):
        domains = "hip_runtime_api" + ",kernel_dispatch,memory_copy" * (out != untraced)
        run(
            "validate",
            "--rules",
            "gpu-connect",
            "--simulate",
            "--env",
            f"ROCPROFSYS_ROCM_DOMAINS={domains}",
            "--out",
            out,
        )
    rules = rules_from(first)
    result = validate(rules, [first, second])
    assert result.verdict == "pass", said(result)
    kernels = json.loads(next(first.glob("ledger-*.json")).read_text())["kernels"]
    missing = {id for id, reason in findings(validate(rules, untraced), "fail") if reason == "missing"}
    assert kernels and {f"kernel-{name.replace('_', '-')}" for name in kernels} <= missing

    assert run("rocprof-harness", "compare", first, second).returncode == 0
    done = run("rocprof-harness", "compare", first, untraced)
    assert done.returncode == 1 and all(name in done.stdout.partition("\nLost\n")[2] for name in kernels)
