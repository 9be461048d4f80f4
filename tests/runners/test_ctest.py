import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support import BIN, ROOT, run

pytestmark = pytest.mark.slow

without_a_gpu = pytest.mark.skipif(Path("/dev/kfd").exists(), reason="needs a machine with no AMD GPU")
SYSTEM_CTEST = shutil.which("ctest", path="/usr/bin:/usr/local/bin")


def tool(name, *arguments, check=True, **options):
    done = subprocess.run([BIN / name, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done


def registered(build, *arguments, ctest="ctest", **options):
    tests = json.loads(tool(ctest, "--test-dir", build, "--show-only=json-v1", *arguments, **options).stdout)["tests"]
    return {
        test["name"]: {"command": test.get("command"), **{each["name"]: each["value"] for each in test["properties"]}}
        for test in tests
    }


def suite(build, *definitions):
    tool("cmake", "-S", ROOT, "-B", build, f"-DRocprofHarness_EXECUTABLE={BIN}/rocprof-harness", *definitions)
    return build


def project(home, body, check=True):
    head = "cmake_minimum_required(VERSION 3.21)\nproject(P NONE)\nenable_testing()\n"
    (home / "CMakeLists.txt").write_text(f"{head}find_package(RocprofHarness REQUIRED)\n{body}")
    package = run("rocprof-harness", "--cmake-dir").stdout.strip()
    return tool("cmake", "-S", home, "-B", home / "build", f"-DRocprofHarness_DIR={package}", check=check)


def test_each_mode_is_a_test(home):
    (home / "rules.json").write_text(
        json.dumps(
            {
                "run": {"command": ["echo", "hi"], "modes": ["baseline", "sample"]},
                "checks": [{"id": "a", "output": "hi"}],
            }
        )
    )
    project(
        home,
        "rocprof_harness_add_test(NAME own RULES rules.json)\n"
        "rocprof_harness_add_test(NAME one RULES rules.json MODES baseline)",
    )
    assert list(registered(home / "build")) == ["own-baseline", "own-sample", "one-baseline"]
    assert "100% tests passed" in tool("ctest", "--test-dir", home / "build", "-L", "baseline").stdout


def test_a_projects_own_tests_get_named_folders_limits_by_mode_and_reasons_for_skips(home):
    launch = {"command": ["true"], "modes": ["baseline", "sample"], "timeout": 5, "timeouts": {"sample": 900}}
    variants = {"gated": {"run": {"modes": ["baseline"], "requires": ["program:not-installed"]}}}
    (home / "a.json").write_text(json.dumps({"run": launch, "variants": variants}))
    body = """rocprof_harness_add_test(NAME plain RULES a.json)
              rocprof_harness_add_test(NAME my/100% RULES a.json@gated)
              file(WRITE "${CMAKE_BINARY_DIR}/CTestCustom.cmake" "set(CTEST_CUSTOM_POST_TEST [[echo my own step]])")"""
    project(home, body)
    project(home, body)
    tests = registered(home / "build")
    assert (tests["plain-baseline"]["TIMEOUT"], tests["plain-sample"]["TIMEOUT"]) == (305, 1200)
    said = tool("ctest", "--test-dir", home / "build", "-L", "baseline").stdout
    assert said.count("Skipped: my/100%-baseline\n  because the launch requires program:not-installed") == 1
    assert "my own step" in said
    folders = sorted(folder.name.rsplit("-", 3)[0] for folder in (home / "build/harness-runs").iterdir())
    assert folders == ["my-100-baseline", "plain-baseline"]


def write_spec(path, gpus):
    run("rocprof-harness", "doctor", "--simulate", "--simulate-gpus", gpus, "--write-ctest-spec", path)
    return path


def test_each_mode_of_a_rule_set_with_a_workload_is_one_test(home):
    build = suite(home / "build", "-DHARNESS_SIMULATE=ON")
    tests = registered(build)
    listed = json.loads(run("rocprof-harness", "list", "--json").stdout)["rule_sets"]
    assert len(tests) == sum(len(rule_set["modes"]) for rule_set in listed if rule_set["workload"])
    for test in tests.values():
        lock = None if "cpu" in test["LABELS"] else ["gpus"]
        assert (test["SKIP_RETURN_CODE"], test.get("RESOURCE_LOCK")) == (77, lock)
    assert set(tests["transferbench-sys-run"]["LABELS"]) == {"transferbench", "xgmi", "pcie", "perfetto", "rocpd"}
    assert tests["transferbench-sys-run"]["TIMEOUT"] > next(r["timeout"] for r in listed if r["name"] == "gpu-connect")
    assert "transferbench-sys-run" in registered(build, "-L", "xgmi")
    assert not (build / "harness-runs").exists()


@pytest.mark.parametrize("ctest", ["ctest", *filter(None, [SYSTEM_CTEST])])
@pytest.mark.slow
def test_no_test_asks_for_more_gpus_than_the_spec_has(home, ctest):
    tests = "".join(
        f"rocprof_harness_add_test(NAME {name} COMMAND true RULES integrity GPUS {gpus})\n"
        for name, gpus in {"one": 1, "many": 8, "all": "ALL"}.items()
    )
    project(home, tests)
    spec = write_spec(home / "the gpus.json", 3)
    found = registered(home / "build", "--resource-spec-file", spec, ctest=ctest)
    assert {name: len(test["RESOURCE_GROUPS"]) for name, test in found.items()} == {"one": 1, "many": 3, "all": 3}
    assert not any("RESOURCE_LOCK" in test for test in found.values())

    spec.unlink()
    found = registered(home / "build", "--resource-spec-file", write_spec(spec, 0), ctest=ctest)
    assert not any("RESOURCE_GROUPS" in test for test in found.values())


def test_words_reach_validate_as_they_were_written(home):
    project(
        home,
        """rocprof_harness_add_test(NAME t RULES integrity COMMAND sh -c "a; b" "" "\\${x} ]]" ENVIRONMENT "A=1;2 3"
                                    LABELS mine TIMEOUT 7)
           set_tests_properties(t PROPERTIES COST 5)""",
    )
    test = registered(home / "build")["t"]
    result = home / "build/rocprof-harness-results/t.json"
    flags = ["--rules=integrity", "--name=t", f"--json={result}", "--timeout=7", "--env=A=1;2 3"]
    assert test["command"][1:] == ["validate", *flags, "--", "sh", "-c", "a; b", "", "${x} ]]"]
    assert (test["LABELS"], test["COST"]) == (["mine"], 5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("NAME t RULES gpu-conect", "did you mean"), ("NAME t RULES integrity", "needs a COMMAND"), ("NAME t", "RULES")],
)
def test_a_wrong_call_stops_the_configuration(home, arguments, message):
    done = project(home, f"rocprof_harness_add_test({arguments})", check=False)
    assert done.returncode != 0
    assert message in " ".join(done.stderr.split())


@pytest.mark.slow
def test_parallel_tests_get_different_gpus_and_one_that_needs_more_skips(home):
    # Each waits for the other, so the two must run at once.
    (home / "meet.py").write_text(
        "import os, sys, time\nprint(os.environ['ROCR_VISIBLE_DEVICES'], file=open(sys.argv[1], 'w'))\n"
        "while not os.path.exists(sys.argv[2]):\n    time.sleep(0.1)\n"
    )
    (home / "eight.json").write_text('{"include": ["integrity"], "run": {"min_gpus": 8, "env": {"A": "1"}}}')
    add = "rocprof_harness_add_test(NAME {} RULES {} COMMAND {} OPTIONS --simulate TIMEOUT 100)\n".format
    tests = [add("a", "integrity", "python3 ../meet.py a b"), add("b", "integrity", "python3 ../meet.py b a")]
    project(home, "".join([*tests, add("eight", "eight.json", "true")]))
    done = tool("ctest", "--test-dir", home / "build", "-j2", "--resource-spec-file", write_spec(home / "spec.json", 4))
    assert (home / "build/a").read_text() != (home / "build/b").read_text()
    assert re.search(r"eight \(Skipped\)", done.stdout)


@pytest.mark.slow
@without_a_gpu
def test_with_no_gpu_every_test_is_skipped_with_its_reason(home):
    build = suite(home / "build", "-DHARNESS_BACKEND=host")
    done = tool("ctest", "--test-dir", build, "-j2")
    assert done.stdout.count("(Skipped)") == len(registered(build))
    assert "because no AMD GPU" in done.stdout


@pytest.mark.slow
def test_the_simulated_suite_passes_and_can_fail_and_can_skip(home):
    build = suite(home / "build", "-DHARNESS_SIMULATE=ON")
    tool("cmake", "--build", build, "-j2")
    assert "Skipped" not in tool("ctest", "--test-dir", build, "-j2", "-L", "xgmi").stdout
    # One of each other kind: a counter workload, a script and a program. `--rules all` has a test of its own.
    tool("ctest", "--test-dir", build, "-j2", "-R", "smem|hip-python|sdma", "--no-tests=error", "--output-on-failure")

    one_test = ("--test-dir", build, "-R", "transferbench-sys-run", "--output-on-failure")
    suite(build, "-DHARNESS_INJECT=one-gpu-silent")
    red = tool("ctest", *one_test, check=False)
    assert red.returncode == 8
    assert "flat" in red.stdout

    suite(build, "-DHARNESS_INJECT=", "-DHARNESS_SIMULATE_GPUS=1")
    assert "because Error: No valid transfers created" in tool("ctest", *one_test).stdout
