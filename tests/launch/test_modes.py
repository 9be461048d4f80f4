"""Rule files that name a program, under scripts that stand for the profiler's tools and log how they were called."""

import json
import os

import pytest
from support import BASE_PYTHON, TRACES, findings, rule_file, run, said

from harness import UsageError, open_run, validate
from harness.launch.prerequisites import PREREQUISITES

pytestmark = pytest.mark.slow

TOOL = """#!{python}
import os, shutil, subprocess, sys
name, words = os.path.basename(sys.argv[0]), sys.argv[1:]
if words == ["--version"]:
    sys.exit(print("rocprof-sys-run v{version}"))
print("called:", name, *words, flush=True)
program = words[words.index("--") + 1 :] if "--" in words else []
if name.endswith("instrument") and "-o" in words:
    sys.exit(1 if "--refuse" in words else not shutil.copy(program[0], words[words.index("-o") + 1]))
if "-p" in words:
    os.kill(int(words[words.index("-p") + 1]), 9 if "--kill" in words else 0)
    program = []
out = os.environ["ROCPROFSYS_OUTPUT_PATH"]
for file in () if name.endswith("causal") else ("perfetto-trace.proto", "rocpd.db"):
    shutil.copy("{recording}/" + file, out)
sys.exit(subprocess.call(program) if program else 0)
"""
APP = '#!/bin/sh\necho "step 1"\necho "step 2" $*\necho made > made.txt\nsleep ${NAP:-0}\nexit ${STATUS:-0}\n'


def executable(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


@pytest.fixture
def launch(tmp_path):
    executable(tmp_path / "app", APP)

    def launch(*checks, version="1.4.0", tools="run sample instrument causal attach", options=None, **preset):
        text = TOOL.format(python=BASE_PYTHON, version=version, recording=TRACES / "gpu-connect-legacy")
        for tool in tools.split():
            executable(tmp_path / f"profiler/bin/rocprof-sys-{tool}", text)
        rules = rule_file(tmp_path, *checks or [{"output": "step 1"}], run={"command": ["./app", "8"], **preset})
        launcher = tmp_path / "profiler/bin/rocprof-sys-run"
        return validate(rules, launcher=launcher, out=tmp_path / "runs", **options or {})

    return launch


def calls(result, number=0):
    folder = result.runs[number].path
    lines = (line for line in open_run(folder).log if line.startswith("called: "))
    home = os.path.dirname(folder.partition("/runs")[0] + "/")  # noqa: PTH120
    return [line.removeprefix("called: rocprof-sys-").replace(folder, "OUT").replace(home, ".") for line in lines]


def test_each_mode_is_a_launch_with_its_own_folder_and_flags(launch):
    named = ["baseline", "run", "sample", "rewrite", "instrument"]
    result = launch(modes=named, flags={"rewrite": ["-i", "8"], "sample": ["-f", "50"]})
    assert result, said(result)
    assert ([run.mode for run in result.runs], len({run.path for run in result.runs})) == (named, 5)
    assert [calls(result, number) for number in range(5)] == [
        [],
        ["run -- ./app 8"],
        ["sample -f 50 -- ./app 8"],
        ["instrument -o OUT/app.inst -i 8 --print-instrumented functions -- ./app", "run -- OUT/app.inst 8"],
        ["instrument --print-instrumented functions -- ./app 8"],
    ]
    assert [step[0].rpartition("-")[2] for step in open_run(result.runs[3].path).record.steps] == ["instrument", "run"]


def test_a_failed_rewrite_ends_the_test(launch):
    result = launch(modes=["rewrite"], flags={"rewrite": ["--refuse"]})
    assert (findings(result, "fail"), len(calls(result))) == ({("launch", "crashed")}, 1)


def test_later_instrumenters_are_asked_for_their_lists(launch):
    assert "--dump-info" in calls(launch(modes=["instrument"], version="1.6.0"))[0]


def test_a_causal_launch_must_leave_experiments(launch):
    result = launch(modes=["causal"])
    assert calls(result) == ["causal --reset -m function -- ./app 8"]
    assert "no file of causal experiments" in said(result)


@pytest.mark.parametrize(
    ("version", "flags", "nap", "called", "verdict"),
    [
        ("1.4.0", [], "2.5", "instrument -p", "pass"),
        ("1.8.0", [], "60", "attach -p", "pass"),
        ("1.8.0", ["--kill"], "60", "attach -p", "fail"),
    ],
)
@pytest.mark.slow
def test_attach(launch, version, flags, nap, called, verdict):
    result = launch(modes=["attach"], version=version, flags={"attach": flags}, env={"NAP": nap})
    if result.verdict == "skip":
        pytest.skip(said(result, "skip"))
    assert (result.verdict, calls(result)[0].startswith(called)) == (verdict, True), said(result)


def test_python_runs_under_the_profilers_package(launch, tmp_path):
    package = tmp_path / "profiler/lib/python/site-packages/rocprofsys"
    executable(package / "__main__.py", "import sys; print('step 1', *sys.argv[1:])")
    (tmp_path / "script.py").touch()
    check = {"output": r"^step 1 -b -- /.*/script\.py 3$"}
    assert launch(check, command=["script.py", "3"], modes=["python"], flags={"python": ["-b"]}, formats=[])


def test_a_check_holds_in_its_modes_alone(launch):
    checks = [{"output": "called", "modes": ["run"]}, {"output": "called", "count": 0, "modes": ["baseline"]}]
    checks.append({"format": "rocpd", "span": {"kind": "hip"}})
    assert launch(*checks, modes=["baseline", "run"])
    result = launch({"output": "called"}, modes=["baseline", "run"])
    assert {check.rules for check in result.checks if check.status == "fail"} == {"rules:baseline"}


def test_the_mode_flag_replaces_the_rule_sets(launch):
    assert [run.mode for run in launch(modes=["run", "sample"], options={"modes": "baseline"}).runs] == ["baseline"]
    with pytest.raises(UsageError, match="rewrite"):
        launch(options={"modes": "rewrit"})


@pytest.mark.parametrize(
    ("expected", "status", "verdict"),
    [(3, 3, "pass"), ("nonzero", 3, "pass"), (3, 4, "fail"), ("nonzero", 0, "fail"), (0, 3, "fail")],
)
def test_the_exit_status(launch, expected, status, verdict):
    assert launch(modes=["baseline"], exit=expected, env={"STATUS": str(status)}).verdict == verdict


def test_a_time_out_is_no_expected_failure(launch):
    result = launch(modes=["baseline"], exit="nonzero", env={"NAP": "9"}, timeout=0.2)
    assert findings(result, "fail") == {("launch", "timeout")}


@pytest.mark.parametrize(
    ("check", "reason"),
    [
        ({"output": "step 1\nstep 2 8$"}, None),
        ({"output": "^step", "count": 2}, None),
        ({"output": "step 3", "count": 0}, None),
        ({"output": "step 2\nstep 1"}, "missing"),
        ({"output": "step 3", "count": {"max": 2}}, "missing"),
        ({"output": "step", "count": 0}, "out-of-range"),
        ({"file": "*.txt", "count": 1, "matches": "^made$"}, None),
        ({"file": "*.proto", "count": 0}, None),
        ({"file": "*.json"}, "missing"),
        ({"file": "made.txt", "matches": "other"}, "missing"),
        ({"file": "made.txt", "count": 0}, "out-of-range"),
    ],
)
def test_output_and_files(launch, check, reason):
    result = launch(check, modes=["baseline"])
    assert [check.reason for check in result.checks if check.status == "fail"] == ([reason] if reason else [])


def test_an_empty_file_fails(launch):
    result = launch({"file": "empty"}, command=["touch", "empty"], modes=["baseline"])
    assert "empty is empty" in said(result)


@pytest.mark.parametrize("check", [{"file": "../*"}, {"file": "/etc/*"}, {"output": ".*"}, {"output": "("}])
def test_a_check_that_cannot_work_is_refused(launch, check):
    with pytest.raises(UsageError, match=r"rules\.json: line 1"):
        launch(check)


def test_a_format_that_is_due_and_absent_fails(launch):
    assert "Expected a timemory profile" in said(launch(formats=["perfetto", "timemory"]))


def test_checking_existing_output_runs_nothing(tmp_path):
    rules = rule_file(tmp_path, {"span": {"kind": "hip"}}, run={"command": ["touch", str(tmp_path / "ran")]})
    assert validate(rules, TRACES / "gpu-connect-legacy")
    assert not (tmp_path / "ran").exists()


def test_existing_output_is_judged_in_the_mode_that_made_it(launch, tmp_path):
    launched = launch({"output": "called", "modes": ["run"]}, modes=["baseline", "run"])
    again = validate(tmp_path / "rules.json", tmp_path / "runs")
    assert sorted((c.rules, c.id, c.status) for c in again.checks) == sorted(
        (c.rules, c.id, c.status) for c in launched.checks
    )


def test_repeats_show_a_flaky_test(launch, tmp_path):
    executable(
        tmp_path / "app", f"#!/bin/sh\necho >> {tmp_path}/tries\n[ $(wc -l < {tmp_path}/tries) = 2 ] || echo step 1"
    )
    result = launch(modes=["baseline"], options={"repeat": 3})
    assert (len(result.runs), result.verdict) == (3, "fail")
    assert "flaky: 2 of 3 launches passed" in said(result)


def test_ranks_wrap_the_run_and_not_the_rewrite(launch, tmp_path, monkeypatch):
    executable(tmp_path / "mpi/mpiexec", '#!/bin/sh\necho "called: mpiexec $1 $2"\nshift 2\nexec "$@"\n')
    monkeypatch.setenv("PATH", f"{tmp_path}/mpi:{os.environ['PATH']}")
    result = launch(modes=["rewrite"], ranks=2)
    assert [call.split()[-1] for call in calls(result)] == ["./app", "2", "8"]
    assert "Expected output from 2 processes, found output from 1" in said(result)


@pytest.mark.parametrize(
    ("preset", "cure"),
    [
        ({"requires": ["program:no-such-program"]}, "install or build it"),
        ({"requires": ["profiler>=1.6"]}, "rocprof-sys is 1.4.0; install 1.6 or later"),
        ({"requires": ["xnack"]}, "use a machine that has one"),
        ({"modes": ["python"]}, "ROCPROFSYS_USE_PYTHON=ON"),
        ({"modes": ["sample"], "tools": "run"}, "no rocprof-sys-sample beside"),
    ],
)
def test_a_closed_gate_skips_with_its_cure(launch, preset, cure, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    result = launch(**preset)
    assert (result.exit_code, cure in said(result, "skip")) == (77, True)


@pytest.mark.parametrize("preset", [{"requires": ["xnack"]}, {}])
def test_a_site_profile_demands_a_gate(launch, preset, tmp_path):
    (site := tmp_path / "site.json").write_text(json.dumps({"format": 1, "capabilities": ["xnack"]}))
    assert ("site-xnack", "closed-gate") in findings(launch(options={"site": site}, **preset), "fail")


def test_doctor_shows_every_gate():
    shown = run("rocprof-harness", "doctor", "--rules=integrity", "-v").stdout.partition("Prerequisites")[2]
    assert [line.split()[0] for line in shown.strip().partition("\n\n")[0].splitlines()] == list(PREREQUISITES)


def test_the_schemas_know_every_gate():
    root = TRACES.parent
    for file, names in (("rules/schema.json", PREREQUISITES), ("harness/ruleset/site.schema.json", PREREQUISITES)):
        assert [name for name in names if f'"{name}"' not in (root / file).read_text()] == []


@pytest.mark.slow
def test_a_workload_folder_is_built_and_built_again(tmp_path):
    (project := tmp_path / "solver").mkdir()
    (project / "CMakeLists.txt").write_text("cmake_minimum_required(VERSION 3.21)\nproject(P C)\nadd_executable(a a.c)")
    rules = rule_file(tmp_path, {"output": "first 8"}, run={"workload": "solver", "args": ["8"], "modes": ["baseline"]})
    verdicts = []
    for word in ("first", "second"):
        (project / "a.c").write_text(f'#include <stdio.h>\nint main(int n, char** v) {{ printf("{word} %s", v[1]); }}')
        verdicts.append(validate(rules, out=tmp_path / "runs").verdict)
    assert verdicts == ["pass", "fail"]


def test_each_mode_has_its_pytest_items(launch, tmp_path):
    launch({"output": "step"}, {"output": "called", "modes": ["sample"]}, modes=["baseline", "sample"])
    flags = ("--harness-rules=rules.json", "--harness-launcher=profiler/bin/rocprof-sys-run", "-p", "no:cacheprovider")
    lines = run("pytest", "-v", *flags, cwd=tmp_path).stdout.splitlines()
    passed = [line.split("::")[0] for line in lines if " PASSED " in line]
    assert passed == ["rules:baseline"] * 2 + ["rules:sample"] * 3


def test_a_rewritten_program_finds_the_profilers_libraries(launch, tmp_path):
    libraries = tmp_path / "profiler/lib"
    executable(libraries / "librocprof-sys-dl.so", "")
    executable(libraries / "rocprofiler-systems/libdyninstAPI_RT.so", "")
    result = launch(modes=["rewrite"], options={"env": {"LD_LIBRARY_PATH": "/mine"}})
    path = open_run(result.runs[0].path).record.environment["LD_LIBRARY_PATH"]
    assert path == f"{libraries}:{libraries}/rocprofiler-systems:/mine"


def test_a_baseline_alone_does_not_pass_a_rule_set_whose_other_modes_skip(tmp_path, launcher):
    rules = tmp_path / "rules.json"
    rules.write_text('{"include": ["integrity"], "run": {"command": ["true"], "modes": ["baseline", "rewrite"]}}')
    assert run("validate", "--rules", rules, "--launcher", launcher()).returncode == 77
    assert run("validate", "--rules", rules, "--launcher", launcher(), "--mode=baseline").returncode == 0
