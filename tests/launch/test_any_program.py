"""Launching a program of the user's, under every version."""

import subprocess
from pathlib import Path

import pytest
from support import findings, run, said, validate_json

from harness import validate
from harness.launch import process

# From the profiler's changelog and source.
FIRST_WITH = {"AMD_SMI_METRICS": (1, 1), "USE_ROCPD": (1, 2), "TRACE_LEGACY": (1, 4)}
FIRST_WITH_METRIC = {"xgmi": (1, 4), "pcie": (1, 4), "sdma_usage": (1, 5)}
VERSIONS = ["1.0.2", "1.1.0", "1.2.0", "1.2.1", "1.3.0", "1.4.0", "1.7.0", "1.9.0", "1.10.0"]


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("rules", ["gpu-connect", "sdma"])
def test_no_version_is_given_a_setting_that_it_does_not_know(launched, launcher, version, rules):
    from harness.ruleset import load

    number = tuple(map(int, version.split(".")[:2]))
    given = launched(preset=load([rules])[0].preset, launcher=launcher(version))[1]["environment"]
    unknown = [name for name, first in FIRST_WITH.items() if number < first] + ["TRACE_LEGACY"] * (number >= (1, 10))
    assert not given.keys() & {f"ROCPROFSYS_{name}" for name in unknown}
    metrics = given.get("ROCPROFSYS_AMD_SMI_METRICS", "").split(",")
    wanted = {"gpu-connect": ["xgmi", "pcie"], "sdma": ["sdma_usage"]}[rules]
    assert [name for name in wanted if name in metrics] == [n for n in wanted if number >= FIRST_WITH_METRIC[n]]


def test_a_profiler_that_lacks_what_the_rules_are_about_skips_and_names_the_release(launcher):
    done = run("validate", "--rules=gpu-connect", "--simulate", "--launcher", launcher("1.3.0"))
    assert (done.returncode, "ROCm 7.11" in done.stdout) == (77, True)
    assert done.stdout.splitlines()[-1].endswith("not checked: XGMI")


def test_a_program_needs_no_gpu_and_each_process_has_files_of_its_own(launched):
    _, record, log = launched("echo $ROCPROFSYS_USE_PID", force=False)
    assert (record["ending"]["how"], log) == ("exited", "ON\n")


@pytest.mark.parametrize("name", ["café", "100%p"])
def test_a_folder_whose_name_the_profiler_would_change(name):
    code, result = validate_json("--rules=integrity", "--simulate", "--out", f"{name}/run", "--", "sleep", "0")
    assert (code, [path.name for path in Path().iterdir()]) == (0, [name]), result
    assert len(list(Path(name, "run").glob("rocpd-*.db"))) == 1


def test_a_wrapper_is_recorded_in_place_of_its_child_and_fails():
    result = validate("integrity", command=["timeout", "60", "sleep", "0.2"], simulate=True)
    assert findings(result, "fail") == {("program-recorded", "missing")}
    assert "sleep" in said(result)


@pytest.mark.parametrize(
    ("kind", "hint"), [("script", "is a script"), ("static", "statically"), ("taskset", "in front")]
)
def test_a_program_that_leaves_no_files_gets_its_own_hint(script, kind, hint):
    command = {"script": [script("go.sh", "true")], "static": ["./static"], "taskset": ["taskset", "1", "true"]}[kind]
    if kind == "static":
        subprocess.run(["cc", "-static", "-xc", "-", "-o", "static"], input=b"int main() {}", check=True)
    [failure] = validate("integrity", command=command, simulate=True).checks
    assert (failure.id, failure.reason, hint in failure.hint) == ("every-process", "missing", True)


def test_a_launch_does_not_judge_another_that_began_inside_its_folder():
    inner = "import os; os.mkdir('out/other'); open('out/other/run.json', 'w').write('{')"
    result = validate("integrity", command=["python3", "-c", inner], simulate=True, out="out")
    assert (result.verdict, len(result.runs)) == ("pass", 1)


WRITES = 'for n in 1 2 3 4 5 6; do echo $n >> "$ROCPROFSYS_OUTPUT_PATH/file"; sleep 0.1; done; echo saved; exit'


@pytest.mark.parametrize(
    ("on_interrupt", "log"),
    [
        (WRITES, "saved\n"),
        ("echo Finalizing rocprof-sys; sleep 1; echo saved; exit", "saved\n"),
        ("sleep 3; echo saved", ""),
    ],
)
def test_after_a_time_out_a_profiler_may_finish_writing(launched, monkeypatch, on_interrupt, log):
    monkeypatch.setitem(process.run.__kwdefaults__, "grace", 0.3)
    monkeypatch.setattr("harness.launch.writing.GRACE", 1)
    _, record, printed = launched(f"trap '{on_interrupt}' INT; while :; do sleep 0.05; done", timeout=1)
    assert (record["ending"]["how"], printed.removeprefix("Finalizing rocprof-sys\n")) == ("timeout", log)
