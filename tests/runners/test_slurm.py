import json
import os
import shutil
import signal
import subprocess

import pytest
from support import BIN, run, validate_json

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("slurm")]

SIMULATED = ("--rules", "gpu-connect", "--simulate", "--slurm")


def failures(result):
    return {
        (result["runs"][check["run"]]["host"], check["rules"], check["reason"]): check["message"]
        for check in result["checks"]
        if check["status"] == "fail"
    }


def start(cluster, home, *arguments):
    command = [BIN / "validate", "--json", "-", *SIMULATED, *arguments]
    return subprocess.Popen(command, env=cluster.env, cwd=home, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def test_the_simulated_suite_passes_on_both_nodes(cluster, home):
    sets = ("gpu-connect", "counters/lds_*", "hip-python")
    arguments = (
        *(f"--rules={name}" for name in sets),
        "--simulate",
        "--slurm",
        "--nodes",
        "n[1-2]",
        "--out",
        "100%j of it",
    )
    code, result = validate_json(*arguments, env=cluster.env, cwd=home)
    listed = json.loads(run("rocprof-harness", "list", "--json", *sets).stdout)["rule_sets"]
    ran = {(result["runs"][check["run"]]["host"], check["rules"]) for check in result["checks"]}
    assert (code, failures(result), result["simulated"]) == (0, {}, True)
    assert ran == {(node, rule_set["name"]) for node in ("n1", "n2") for rule_set in listed if rule_set["workload"]}
    assert len(list(home.glob("100%j of it/slurm-*/n?/job.log"))) == 2


def test_a_failing_node_fails_alone(cluster, home):
    cluster.set_in_jobs("n2", "HARNESS_HOST_CORRUPT=1")
    done = run("validate", *SIMULATED, "--partition", "both", "--json", "result.json", env=cluster.env, cwd=home)
    found = failures(json.loads((home / "result.json").read_text()))
    assert done.returncode == 1
    assert {host for host, _, _ in found} == {"n2"}
    assert ("n2", "gpu-connect", "crashed") in found
    assert "n1" in done.stdout


@pytest.mark.parametrize(("state", "word"), [("drain", "drained"), ("down", "down")])
def test_a_node_out_of_service_fails_with_its_cause(cluster, home, state, word):
    cluster.ask("scontrol", "update", "nodename=n2", f"state={state}", "reason=bad fan")
    code, result = validate_json(*SIMULATED, "--nodes", "n1,n2", env=cluster.env, cwd=home)
    assert (code, failures(result)) == (1, {("n2", "gpu-connect", "not-started"): f"n2 is {word} (bad fan)"})
    assert any(check["status"] == "pass" for check in result["checks"])


def test_a_job_asks_for_its_nodes_gpus_and_fails_when_it_gets_none(cluster, home):
    arguments = ("--rules", "gpu-connect", "--slurm", "--nodes", "n1", "--env", "ROCR_VISIBLE_DEVICES=")
    code, result = validate_json(*arguments, "--sbatch=--comment=two words", env=cluster.env, cwd=home)
    message = failures(result)["n1", "gpu-connect", "no-gpu"]
    job = cluster.ask("scontrol", "show", "job", message.split()[1])
    assert code == 1
    assert "got no GPU" in message
    assert "gpu:2" in job
    assert "OverSubscribe=NO" in job
    assert "Comment=two words" in job


@pytest.mark.parametrize(
    ("fault", "check", "lead"),
    [
        ("slow-link", "xgmi-like-peers", "1 check failed on the link between GPU 2 and GPU 3 of n2"),
        ("slow-node", "like-other-nodes", "1 check failed on n2"),
    ],
)
def test_one_page_names_the_slow_node(cluster, home, fault, check, lead):
    arguments = ("--rules", "transferbench", "--simulate", "--slurm", "--nodes", "n[1-2]", "--html", "page.html")
    code, result = validate_json(*arguments, "--inject", f"{fault}@n2", env=cluster.env, cwd=home)
    failed = {(result["runs"][one["run"]]["host"], one["id"]) for one in result["checks"] if one["status"] == "fail"}
    assert (code, failed) == (1, {("n2", check)})
    assert f"<h1>{lead}</h1>" in (home / "page.html").read_text(encoding="utf-8")


def test_too_few_gpus_for_a_rule_set_is_still_a_skip(cluster, home):
    assert validate_json(*SIMULATED, "--nodes", "n1", "--simulate-gpus", "1", env=cluster.env, cwd=home)[0] == 77


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--nodes", "n2", "--sbatch=--gres=gpu:9"), "Slurm refused the job"),
        (("--partition", "closed"), "PartitionDown"),
        (("--nodes", "n2", "--sbatch=--begin=now+1hour", "--queue-timeout", "1"), "the --queue-timeout of 1 s"),
    ],
)
def test_a_job_that_cannot_start_fails_and_leaves_the_queue(cluster, home, arguments, cause):
    code, result = validate_json(*SIMULATED, *arguments, env=cluster.env, cwd=home)
    assert code == 1
    assert cause in failures(result)["n2", "gpu-connect", "not-started"]
    assert cluster.jobs() == []


def test_a_node_that_drains_while_our_job_waits_fails(cluster, home):
    other = cluster.occupy("n1")
    ours = start(cluster, home, "--nodes", "n1")
    cluster.wait_until(lambda: cluster.jobs("pending"))
    cluster.ask("scontrol", "update", "nodename=n1", "state=drain", "reason=ECC errors")
    result = json.loads(ours.communicate(timeout=120)[0])
    assert "n1 is draining (ECC errors)" in failures(result)["n1", "gpu-connect", "not-started"]
    assert cluster.jobs() == [other]


def test_a_job_that_someone_cancels_fails(cluster, home):
    ours = start(cluster, home, "--nodes", "n1", "--inject", "hang")
    cluster.wait_until(lambda: cluster.jobs("running"))
    cluster.ask("scancel", *cluster.jobs())
    result = json.loads(ours.communicate(timeout=120)[0])
    assert ours.returncode == 1
    assert "CANCELLED" in failures(result)["n1", "gpu-connect", "not-started"]


def test_ctrl_c_cancels_our_jobs_alone(cluster, home):
    other = cluster.occupy("n1")
    ours = start(cluster, home, "--nodes", "n[1-2]", "--inject", "hang")
    cluster.wait_until(lambda: len(cluster.jobs("running")) == 2)
    ours.send_signal(signal.SIGINT)
    ours.communicate(timeout=120)
    assert ours.returncode == 130
    assert cluster.jobs() == [other]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(("--nodes", "n[1-3]"), "no node n3"), (("--partition", "nope"), "--partition nope"), ((), "needs --nodes")],
)
def test_a_wrong_name_submits_nothing(cluster, home, arguments, message):
    done = run("validate", *SIMULATED, *arguments, env=cluster.env, cwd=home)
    assert (done.returncode, list(home.iterdir())) == (2, [])
    assert message in done.stderr


def two_ranks(mpi, home, env, *more):
    code, result = validate_json(*SIMULATED[:3], "--mpi", mpi, "--out", "run", *more, env=env, cwd=home)
    record = json.loads((home / "run/run.json").read_text())
    assert (record["ranks"], record["environment"]["ROCPROFSYS_USE_PID"]) == (2, "ON")
    return code, result


def test_two_ranks_on_two_nodes_under_srun(cluster, home):
    code, result = two_ranks("srun -N2 --ntasks-per-node=1", home, cluster.env)
    assert (code, failures(result)) == (0, {})
    assert len(list(home.glob("run/rocpd-*.db"))) == 2


@pytest.mark.skipif(not shutil.which("orterun"), reason="needs Open MPI")
@pytest.mark.parametrize(("more", "expected"), [((), 0), (("--inject", "rank-missing"), 1)])
def test_two_ranks_under_open_mpi(home, more, expected):
    mpi = "mpirun --allow-run-as-root --oversubscribe --bind-to none --mca oob_tcp_if_include lo -np 2"
    code, result = two_ranks(mpi, home, os.environ, *more)
    assert code == expected, failures(result)
    assert {reason for _, _, reason in failures(result)} >= ({"missing"} if expected else set())


def test_check_reaches_the_jobs(cluster, home):
    arguments = (*SIMULATED, "--rules", "sdma", "--nodes", "n1", "--check", "xgmi-read-grows")
    code, result = validate_json(*arguments, env=cluster.env, cwd=home)
    assert (code, {(one["rules"], one["id"]) for one in result["checks"]}) == (0, {("gpu-connect", "xgmi-read-grows")})
