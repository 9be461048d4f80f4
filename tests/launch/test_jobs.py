"""`--jobs`: which launches share the machine, and that sharing changes no result."""

import json
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest
from support import BIN, run, validate_json

from harness import pipeline, ruleset
from harness.launch.costs import Cost, starting_order
from harness.launch.schedule import must_run_alone
from harness.options import Options
from harness.ruleset.launches import launches

NO_POLLS = {"ROCPROFSYS_USE_PROCESS_SAMPLING": "OFF"}


@pytest.fixture(autouse=True)
def _own_durations(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def shell_test(name, script, **launch):
    """The script runs in the folder of the rule files."""
    launch = {"command": ["sh", "-c", f"cd '{Path.cwd()}'; {script}"], "modes": ["baseline"], "timeout": 60, **launch}
    Path(f"{name}.json").write_text(json.dumps({"run": launch, "checks": [{"id": "says-hi", "output": "hi"}]}))
    return f"--rules={name}.json"


def alone(*names, **options):
    options = Options(**options)
    planned, policy = launches(ruleset.load(names), options), pipeline.policy_of(options)
    return [together[0].title for together in planned if must_run_alone(together, policy)]


def test_which_built_in_launches_run_alone():
    assert alone("cpu/threads*", "cpu/functions", "cpu/sampling", "cpu/mpi", strict=True) == []
    assert alone("cpu/causal", "cpu/resources", "cpu/window") == ["cpu/causal:causal", "cpu/window"]
    assert alone("cpu/resources", strict=True) == ["cpu/resources"]
    assert alone("gpu-connect", "counters/smem") == ["gpu-connect", "counters/smem"]
    assert alone("gpu-connect", "counters/smem", simulate=True) == ["gpu-connect"]


@pytest.mark.parametrize(
    ("check", "launch", "options", "expected"),
    [
        ({"span": {}, "duration_ns": {"min": 1}}, {}, {}, []),
        ({"span": {}, "duration_ns": {"max": 1}}, {}, {}, ["a"]),
        ({"span": {}, "p95_ns": {"max": 1}}, {}, {}, ["a"]),
        ({"measure": "work_time"}, {}, {}, []),
        ({"measure": "work_time", "max": 1}, {}, {}, ["a:baseline", "a"]),
        ({"span": {}}, {"exclusive": True}, {}, ["a:baseline", "a"]),
        ({"span": {}}, {"min_gpus": 1}, {}, ["a:baseline", "a"]),
        ({"span": {}}, {}, {"env": {"ROCPROFSYS_TRACE_DELAY": "0.5"}}, ["a"]),
        ({"span": {}}, {"env": {"ROCPROFSYS_TRACE_DELAY": "0.0"}}, {}, []),
        ({"rate": "polls"}, {}, {}, []),
        ({"rate": "polls"}, {}, {"strict": True}, ["a"]),
        ({"rate": "polls"}, {"env": NO_POLLS}, {"strict": True}, []),
        ({"span": {}}, {}, {"site": Path("site.json")}, ["a:baseline", "a"]),
    ],
)
def test_a_users_checks_and_settings_decide(check, launch, options, expected):
    Path("site.json").write_text(json.dumps({"floors": [{"rules": "a", "measure": "steps", "min": 1}]}))
    launch = {"command": ["./app"], "modes": ["baseline", "run"], **launch}
    Path("a.json").write_text(json.dumps({"run": launch, "checks": [{"id": "it", **check}]}))
    assert alone("a.json", **options) == expected


def test_long_launches_start_first_and_a_sleeping_one_gets_a_busy_one_beside_it():
    short, busy, asleep = Cost(1, 1), Cost(25, 50), Cost(40, 2)
    costs = [short, busy, busy, asleep, asleep]
    assert starting_order(costs, jobs=2, cores=2) == [3, 1, 2, 4, 0]
    assert starting_order(costs, jobs=2, cores=64) == [3, 4, 1, 2, 0]
    assert starting_order([short, Cost(), Cost()], jobs=1, cores=64) == [1, 2, 0]


def test_launches_meet_side_by_side_and_an_exclusive_one_comes_after_them():
    meet = "touch {0}; until [ -e {1} ]; do sleep 0.02; done; touch {0}-done; echo hi".format
    rules = [
        shell_test("only", "[ -e a-done -a -e b-done ] && echo hi", exclusive=True),
        shell_test("a", meet("a", "b")),
        shell_test("b", meet("b", "a")),
    ]
    code, result = validate_json(*rules, "--jobs=3")
    assert code == 0
    assert [Path(one["path"]).name.partition("-")[0] for one in result["runs"]] == ["only", "a", "b"]


@pytest.mark.slow
def test_the_result_is_that_of_one_job():
    def outcome(jobs):
        done = run("validate", *rules, "--repeat=2", f"--jobs={jobs}", "--json=result.json", "--html=page.html")
        text, result = done.stdout, Path("result.json").read_text()
        runs = json.loads(result)["runs"]
        assert len({one["path"] for one in runs}) == 7
        for one in runs:
            for own in (Path(one["path"]).name, one["started"]):
                text, result = text.replace(own, ""), result.replace(own, "")
        return done.returncode, text, result

    rules = [
        shell_test("slow", "sleep 0.5; echo hi"),
        shell_test("wrong", "echo ho"),
        shell_test("gated", "echo hi", requires=["program:not-installed"]),
        shell_test("crashes", "echo hi; exit 3"),
    ]
    assert outcome(3) == outcome(1)


@pytest.mark.slow
def test_the_longest_launch_of_the_last_call_starts_first():
    rules = [shell_test(name, f"echo {name} >> order; sleep 1; echo hi") for name in "ab"]
    rules.append(shell_test("long", "echo long >> order; sleep 4; echo hi"))
    for _ in range(2):
        run("validate", *rules, "--jobs=2")
    order = Path("order").read_text().split()
    assert order[2] == "long" != order[5]


@pytest.mark.slow
def test_a_wrong_call_in_one_launch_is_told_and_ends_the_others():
    Path("absent.json").write_text('{"run": {"command": ["./no-such-program"], "modes": ["baseline"]}}')
    done = run("validate", shell_test("a", "sleep 50"), "--rules=absent.json", "--jobs=2", timeout=45)
    assert (done.returncode, "no-such-program" in done.stderr) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_request_to_stop_ends_every_launch(number):
    rules = [shell_test(name, f"echo $$ > {name}.new; mv {name}.new {name}.pid; exec sleep 50") for name in "abc"]
    with subprocess.Popen([BIN / "validate", *rules, "--jobs=2"], stderr=subprocess.PIPE, text=True) as validate:
        while len(list(Path().glob("*.pid"))) < 2 and validate.poll() is None:
            time.sleep(0.02)
        family = psutil.Process(validate.pid).children(recursive=True)
        validate.send_signal(number)
        said = validate.communicate(timeout=40)[1]
    assert (validate.returncode, "Traceback" in said) == (130, False)
    assert len(family) >= 4  # two workers and their programs
    assert not psutil.wait_procs(family, timeout=10)[1]  # an orphan that has ended may not be reaped at once
    endings = [json.loads(record.read_text())["ending"]["how"] for record in Path().glob("harness-runs/*/run.json")]
    assert endings == ["interrupted"] * 2
