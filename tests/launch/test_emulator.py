"""`--emulator` and `--collector rocprofv3`, with scripts in place of AMD's programs."""

import json
from pathlib import Path

import psutil
import pytest
from support import edit_json, run, validate_json

pytestmark = pytest.mark.slow

PASSES_ON = '[ "$1" = --version ] && exec echo "rocjitsu 0.2.0"\ncp "$2" machine.json\nshift 3\n'


@pytest.fixture
def emulate(script, launcher):
    """Runs `validate` for a workload that is a shell script."""

    def go(workload, *flags, rules="sdma", emulator='exec "$@"', profiler=None):
        program = script("programs/sdma-test", workload)
        rocjitsu = script("emulator/bin/rocjitsu", PASSES_ON + emulator)
        where = [
            "--emulator",
            rocjitsu.parent.parent,
            "--launcher",
            profiler or launcher(),
            "--bin-dir",
            program.parent,
        ]
        code, result = validate_json("--rules", rules, *where, "--env=ROCM_PATH=/nowhere", "--out=run", *flags)
        return code, result, json.loads(Path("run/run.json").read_text())

    return go


@pytest.fixture
def rocprofv3(script):
    return script("bin/rocprofv3", '[ "$1" = --version ] && exec echo "version: 1.3.2"\necho "$@"')


@pytest.fixture
def crashing_profiler(script):
    return script("bin/rocprof-sys-run", '[ "$1" = --version ] && exec echo v1.4.0\nkill -SEGV $$')


def test_the_emulator_gets_a_small_machine_and_is_asked_for_nothing_that_it_lacks(emulate):
    domains = "--env=ROCPROFSYS_ROCM_DOMAINS=kernel_dispatch,kfd_events"
    _, result, record = emulate('echo "$@"', "--simulate-gpus=2", domains)
    gpu = json.loads(Path("machine.json").read_text())["vm"]["gpu"]
    assert (gpu["num_gpus"], gpu["device"]["local_mem_size"]) == (2, 2 * 2**30)
    assert [gpu["pci"] for gpu in record["gpus"]] == ["0000:03:00.0", "0000:04:00.0"]
    assert {"hardware_counters", "bandwidth", "kfd_events"} <= record["lacks"].keys()
    settings = record["environment"]
    assert (settings["ROCPROFSYS_ROCM_DOMAINS"], "ROCPROFSYS_ROCM_EVENTS" in settings) == ("kernel_dispatch", False)
    assert Path("run/console.log").read_text() == "--iterations 2 --copies 2\n"
    assert (result["simulated"], result["runs"][0]["emulated"], record["versions"]["rocjitsu"]) == (True, True, "0.2.0")


@pytest.mark.parametrize(
    ("emulator", "reason"),
    [
        ("kill -SEGV $$", "crashed"),
        ('echo "rocjitsu: failed to parse config: no such key"; exit 1', "crashed"),
        ("echo $$ >> pids; exec sleep 600", "timeout"),
    ],
)
def test_a_fault_of_the_emulator_is_reported_as_the_emulators(emulate, emulator, reason):
    Path("pids").touch()
    code, result, _ = emulate("true", "--timeout=1", emulator=emulator)
    [finding] = result["checks"]
    assert (code, finding["reason"]) == (1, reason)
    assert finding["message"].startswith("the emulator failed, not the profiler")
    assert not any(psutil.pid_exists(int(pid)) for pid in Path("pids").read_text().split())


@pytest.mark.parametrize(("emulator", "names_ucx"), [("kill -SEGV $$", True), ("exit 1", False)])
def test_ranks_are_run_again_with_no_profiler_and_a_crash_in_ucx_is_named(emulate, script, emulator, names_ucx):
    Path("rules.json").write_text(json.dumps({"include": ["integrity"], "run": {"workload": "cpu/ucx"}}))
    script("programs/cpu/ucx", "true")
    mpirun = script("bin/mpirun", 'echo "$*" >> ranks; shift 2; "$@"')
    code, result, _ = emulate("true", "--mpi", f"'{mpirun}' -n 1", rules="rules.json", emulator=emulator)
    [finding] = result["checks"]
    assert (code, finding["invariant"], "linked with UCX" in finding["hint"]) == (1, "emulator-runs", names_ucx)
    last_launch = Path("ranks").read_text().splitlines()[-1]
    assert "rocjitsu" in last_launch and "rocprof-sys-run" not in last_launch


def test_an_exit_status_that_the_rules_expect_is_no_fault_of_the_emulator(emulate, crashing_profiler):
    Path("rules.json").write_text(json.dumps({"include": ["integrity"], "run": {"workload": "sdma-test", "exit": 3}}))
    code, result, _ = emulate("exit 3", rules="rules.json", profiler=crashing_profiler)
    message = result["checks"][0]["message"]
    assert (code, "the emulator failed" in message, "with no profiler, it exited with 3" in message) == (1, False, True)


def test_a_crash_that_needs_the_profiler_is_not_the_emulators(emulate, crashing_profiler):
    code, result, _ = emulate("true", profiler=crashing_profiler)
    [finding] = result["checks"]
    assert (code, "with no profiler, it exited with 0" in finding["message"]) == (1, True)
    assert "the emulator failed" not in finding["message"]


def test_a_users_program_is_not_run_twice(emulate):
    _, result, record = emulate("true", "--", "sh", "-c", "echo ran >> count; exit 3", rules="integrity")
    assert (Path("count").read_text(), "--mode baseline" in result["checks"][0]["message"]) == ("ran\n", True)
    assert record["environment"]["ROCPROFSYS_PROCESS_SAMPLING_FREQ"] == "20"


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--emulator=nothing"], "--emulator nothing"), (["--emulator=."], "bin/rocjitsu"), (["--simulate"], "its own")],
)
def test_wrong_calls(script, flags, message):
    done = run("validate", "--rules=sdma", "--emulator", script("rocjitsu", "true"), *flags)
    assert (done.returncode, message in done.stderr) == (2, True)


def test_doctor_knows_what_the_emulator_lacks(script, launcher):
    flags = ["--emulator", script("rocjitsu", PASSES_ON), "--launcher", launcher(), "--json"]
    found = json.loads(run("rocprof-harness", "doctor", "--rules=sdma", *flags).stdout)
    assert (found["tools"]["rocjitsu"]["version"], found["cards"]) == ("0.2.0", 4)
    assert {"hardware_counters", "bandwidth"} <= found["rule_sets"][0]["skips"].keys()


def test_rocprofv3_traces_the_rule_sets_domains_and_must_leave_its_files(emulate, rocprofv3):
    code, result, record = emulate("true", "--collector=rocprofv3", profiler=rocprofv3)
    flags = "--hip-runtime-trace --kernel-trace --memory-copy-trace --output-format pftrace rocpd -d "
    assert Path("run/console.log").read_text().startswith(flags)
    assert (code, result["checks"][0]["reason"], result["runs"][0]["collector"]) == (1, "missing", "rocprofv3 1.3.2")
    assert "sampled_metrics" in record["lacks"]


def test_a_users_program_that_leaves_nothing_under_rocprofv3_fails(rocprofv3):
    code, result = validate_json("--rules=integrity", "--collector=rocprofv3", "--launcher", rocprofv3, "--", "true")
    assert (code, result["checks"][0]["reason"]) == (1, "missing")


@pytest.mark.parametrize("flags", [["--rules=cpu/threads"], ["--rules=integrity", "--mode=sample", "--", "true"]])
def test_what_only_rocprof_sys_has_skips_under_rocprofv3(rocprofv3, flags):
    assert validate_json("--collector=rocprofv3", "--launcher", rocprofv3, *flags)[0] == 77


def test_the_record_cannot_excuse_a_launch_that_ended_well(emulate):
    emulate("true")
    edit_json(Path("run/run.json"), lambda record: record.update(ending_without_profiler={"how": "exited", "code": 1}))
    _, result = validate_json("--rules=sdma", "run")
    assert "the emulator failed" not in result["checks"][0]["message"]
