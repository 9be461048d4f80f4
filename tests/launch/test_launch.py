import json
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest
from support import BIN

from harness.errors import UsageError
from harness.launch import mpi, process
from harness.profiler.preset import Preset, Setting


def environment(log):
    return dict(line.split("=", 1) for line in log.splitlines() if "=" in line)


def is_gone(pid_file):
    try:
        return psutil.Process(int(Path(pid_file).read_text())).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("shell", "how", "code"), [("true", "exited", 0), ("exit 3", "exited", 3), ("kill -ABRT $$", "signalled", 6)]
)
def test_the_ending_and_both_streams_are_recorded(launched, shell, how, code):
    _, record, log = launched(f"echo out; echo err >&2; {shell}")
    assert (record["ending"]["how"], record["ending"]["code"], log) == (how, code, "out\nerr\n")


def test_the_record_says_unfinished_while_the_workload_runs(launched):
    _, _, log = launched('cat "$ROCPROFSYS_OUTPUT_PATH/run.json"')
    assert json.loads(log)["ending"]["how"] == "unfinished"


def test_settings_are_the_base_then_the_preset_then_the_users(launched):
    preset = Preset(env=(Setting("ROCPROFSYS_USE_SAMPLING", "OFF"), Setting("A", "preset")))
    folder, _, log = launched("env", preset, env={"A": "user"}, out=Path("relative"))
    seen = environment(log)
    assert (seen["ROCPROFSYS_TIME_OUTPUT"], seen["ROCPROFSYS_USE_SAMPLING"], seen["A"]) == ("OFF", "OFF", "user")
    assert seen["ROCPROFSYS_OUTPUT_PATH"] == seen["HARNESS_LEDGER_DIR"] == str(Path.cwd() / "relative") == str(folder)


@pytest.mark.parametrize(("version", "kept"), [("1.3.9", False), ("1.4.0", True), ("1.9.1", True), ("1.10.0", False)])
def test_a_setting_is_for_its_versions_alone(launched, launcher, version, kept):
    preset = Preset(env=(Setting("A", "1", since="1.4", before="1.10"), Setting("B", "1", requires="sdma_usage")))
    _, record, log = launched("env", preset, launcher=launcher(version))
    assert (record["versions"]["profiler"], "A" in environment(log)) == (version, kept)
    assert ("B" in environment(log)) == (version in ("1.9.1", "1.10.0"))


@pytest.mark.parametrize(("version", "database"), [("1.1.1", False), ("1.2.0", True)])
def test_the_database_begins_with_profiler_1_2(launched, launcher, version, database):
    _, record, log = launched("env", launcher=launcher(version))
    assert ("ROCPROFSYS_USE_ROCPD" in environment(log)) == database
    assert ("ROCm 7.1 or later" in record["lacks"].get("rocpd", "")) != database


def test_a_format_that_the_user_turns_off_is_on_record(launched):
    assert "ROCPROFSYS_TRACE=off" in launched(env={"ROCPROFSYS_TRACE": "off"})[1]["lacks"]["perfetto"]


def test_inherited_settings_are_left_out_and_named(launched, monkeypatch, tmp_path):
    monkeypatch.setenv("ROCPROFSYS_SAMPLING_GPUS", "none")
    monkeypatch.setenv("ROCPROFSYS_CONFIG_FILE", "mine.cfg")
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".rocprof-sys.cfg").touch()
    _, record, log = launched("env")
    assert "ROCPROFSYS_SAMPLING_GPUS" not in environment(log)
    assert environment(log)["ROCPROFSYS_CONFIG_FILE"] == ""
    assert all(word in str(record["notes"]) for word in ("SAMPLING_GPUS", "CONFIG_FILE", ".rocprof-sys.cfg"))


def test_a_launcher_that_gives_no_version_is_launched_all_the_same(launched, script):
    wrapper = script("wrapper", 'touch "$ROCPROFSYS_OUTPUT_PATH/$#-arguments"; exit 4')
    folder, record, _ = launched(launcher=wrapper)
    assert record["ending"]["code"] == 4
    assert "--version` exited with 4" in record["notes"][0]
    assert [path.name for path in folder.glob("*-arguments")] == ["4-arguments"]


@pytest.mark.parametrize("variable", ["ROCPROFSYS_BUILD_DIR", "ROCPROFSYS_INSTALL_DIR", "ROCM_PATH"])
def test_the_launcher_is_found_through_a_variable(launched, launcher, monkeypatch, variable):
    monkeypatch.setenv("PATH", "/bin" if variable != "ROCM_PATH" else "/nowhere")
    monkeypatch.setenv(variable, str(launcher().parent.parent))
    assert launched(launcher=None, command=("/bin/true",))[1]["command"][0] == str(launcher())

    monkeypatch.setenv(variable, "/no/such/folder")
    with pytest.raises(UsageError, match=variable):
        launched(launcher=None, command=("/bin/true",), force=False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"launcher": Path("absent")}, "--launcher absent"),
        ({"command": ("./absent",)}, "no such file"),
        ({"command": ("/etc/passwd",)}, "not an executable file"),
        ({"command": ()}, "names no workload"),
        ({"out": Path("/etc/passwd/run")}, "not a folder"),
        ({"env": {"ROCPROFSYS_OUTPUT_PATH": "x"}}, "--out"),
        ({"inject": "crash"}, "need --simulate"),
        ({"mpi": "no-such-mpirun -n 2"}, "not found on the PATH"),
        ({"simulate": True, "simulate_machine": "mi300"}, "mi300x"),
    ],
)
def test_a_wrong_call_is_an_error_even_where_the_launch_would_skip(launched, options, message):
    with pytest.raises(UsageError, match=message):
        launched(force=False, **options)
    assert list(Path.cwd().iterdir()) == []


def test_out_is_the_run_folder_once_and_is_never_reused(launched):
    first, _, _ = launched("echo first", out=Path("out"))
    second, _, log = launched("echo second", out=Path("out"))
    shared, _, _ = launched(out=Path("other"), alone=False)
    assert (first, second.parent, shared.parent) == (Path.cwd() / "out", first, Path.cwd() / "other")
    assert ((first / "console.log").read_text(), log) == ("first\n", "second\n")
    assert launched()[0].parent == Path.cwd() / "harness-runs"


def test_a_time_out_sends_sigint_first(launched):
    _, record, log = launched("trap 'echo saved; exit' INT; while :; do sleep 0.05; done", timeout=2)
    assert (record["ending"]["how"], record["ending"]["code"], log) == ("timeout", 2, "saved\n")


@pytest.mark.parametrize("escape", ["", "setsid", "env -i"])
def test_nothing_outlives_a_launch(escape):
    child = f"({escape} sh -c 'trap \"\" INT TERM; echo $$ > pid; exec sleep 600' &)"
    shell = f"{child}; until [ -s pid ]; do sleep 0.05; done"
    assert process.run(["sh", "-c", shell], Path("log"), timeout=60, grace=0.1).succeeded
    assert is_gone("pid")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_ends_the_tree_and_keeps_the_folder(launcher, number):
    flags = ["--rules", "integrity", "--force", "--launcher", launcher(), "--out", "run"]
    shell = "echo $$ > draft; mv draft pid; exec sleep 600"
    harness = subprocess.Popen([BIN / "validate", *flags, "--", "sh", "-c", shell], stderr=subprocess.PIPE, text=True)
    while not Path("pid").exists() and harness.poll() is None:
        time.sleep(0.05)
    harness.send_signal(number)
    assert str(Path.cwd() / "run") in harness.communicate(timeout=60)[1]
    assert (harness.returncode, is_gone("pid")) == (130, True)
    assert json.loads(Path("run/run.json").read_text())["ending"]["how"] == "interrupted"


@pytest.mark.parametrize("text", ["srun -n 8", "srun -N 2 -n8", "srun --ntasks=8", "mpirun -np 8 --map-by numa"])
def test_ranks_are_read_from_the_mpi_command(text):
    assert mpi.count_ranks(text.split(), {}, 1) == 8


def test_the_launcher_goes_inside_the_mpi_command_with_its_settings(launched, script):
    forgetful = script("thrice", 'for rank in 0 1 2; do env -i PATH="$PATH" "$@"; done')
    _, record, log = launched("echo $ROCPROFSYS_USE_PID", mpi=f"'{forgetful}'")
    assert (record["ranks"], log) == (3, "ON\nON\nON\n")


def on_a_machine(launched, shell="true", preset=None, **options):
    return launched(shell, preset, simulate=True, force=False, **options)


def test_gpus_are_chosen_in_the_profilers_numbering(launched, monkeypatch):
    # KFD lists this machine's cards as 7 5 3 1 0 2 4 6.
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "0,4,5")
    _, record, log = on_a_machine(launched, "env", simulate_machine="reordered", gpus=(0, 7))
    assert environment(log)["ROCR_VISIBLE_DEVICES"] == "4,0"
    assert "HIP_VISIBLE_DEVICES" not in environment(log)
    assert [gpu["index"] for gpu in record["gpus"] if gpu["usable"]] == [0, 7]
    assert record["driver_xgmi"].keys() == {"before", "after"}
    with pytest.raises(UsageError, match="GPU 1 is hidden by a device mask; the usable GPUs are 0,2,7"):
        on_a_machine(launched, simulate_machine="reordered", gpus=(1,))


def test_ctests_resource_groups_choose_the_gpus(launched, monkeypatch):
    monkeypatch.setenv("CTEST_RESOURCE_GROUP_0_GPUS", "id:3,slots:1")
    monkeypatch.setenv("CTEST_RESOURCE_GROUP_1_GPUS", "id:1,slots:1")
    assert on_a_machine(launched, "echo $ROCR_VISIBLE_DEVICES")[2] == "3,1\n"


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"simulate_gpus": 0}, "no AMD GPU"),
        ({"simulate_gpus": 1}, "needs 2 GPUs, but can use only 1"),
        ({"env": {"ROCR_VISIBLE_DEVICES": ""}}, "ROCR_VISIBLE_DEVICES='' hides all"),
    ],
)
def test_a_skip_leaves_a_folder_and_runs_nothing(launched, options, why):
    _, record, log = on_a_machine(launched, "echo ran", Preset(min_gpus=2), **options)
    assert (record["ending"]["how"], record["ending"]["reason"], log) == ("skipped", "no-gpu", "")
    assert why in record["ending"]["message"]


def test_a_workload_that_can_say_so_is_run_on_one_gpu(launched, script):
    preset = Preset("mine", args=("real",), simulated_args=("small",), min_gpus=2, skip_on=("alone",))
    options = {"command": (), "bin_dir": script("mine", "echo $1").parent, "simulate_gpus": 1}
    assert on_a_machine(launched, preset=preset, **options)[2] == "small\n"
