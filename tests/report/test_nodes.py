"""A fleet's rows, and the host lists that Slurm reads."""

import json
import os
import shutil
import subprocess

import pytest
from msgspec.structs import replace

from harness.checks.fleet import with_hosts_from_folders
from harness.report import terminal
from harness.report.hostlist import hostlist
from harness.report.nodes import nodes
from harness.report.outputs import as_json
from harness.result import Finding, Layer, Node, Reason, Result, RunInfo, Status, Verdict

PASS = Finding("launch", Status.PASS, "")
NO_GPU = Finding("launch", Status.SKIP, "no AMD GPU is listed in /sys", Reason.NO_GPU)
DEFECT = Finding("samples-agree", Status.WARN, "scaled", Reason.KNOWN_DEFECT, defect="memory-use-scaled")
HOSTS = [
    ["gpu01", "gpu02", "gpu03", "gpu07"],
    ["n8", "n9", "n10", "n11", "n099", "n100"],
    ["n0", "n00", "n01", "n1", "n2", "n"],
    ["r1n1", "r1n2", "r2n1", "login", "gpu1.example.org", "gpu2.example.org", "10.0.0.1", "10.0.0.2"],
    [f"node{number:04}" for number in range(3000) if number % 7],
]


def node(host, *findings, **facts):
    return Result(findings or (PASS,), (RunInfo(f"runs/{host}", host, **facts),))


def failing(host, layer, reason=Reason.FLAT):
    return node(host, Finding("check", Status.FAIL, f"a fault of the {layer}", reason, layer=layer))


def printed(result, capsys, **options):
    terminal.show(result, **options)
    return capsys.readouterr().out


def test_each_node_has_its_verdict_cause_and_layer():
    layers = [Layer.HARDWARE, Layer.INSTALLATION, None, Layer.PROFILER, Layer.WORKLOAD]
    untested = failing("n10", None, Reason.NOT_STARTED)
    fleet = Result.join([untested, *(failing(f"n{number}", layer) for number, layer in enumerate(layers)), node("n9")])
    document = json.loads(as_json(fleet))
    assert document["nodes"][0] == {
        "host": "n0",
        "verdict": "fail",
        "summary": "a fault of the hardware",
        "layer": "hardware",
    }
    assert [one["layer"] for one in document["nodes"]] == [*layers, None, None]
    assert [one["verdict"] for one in document["nodes"]] == ["fail"] * 5 + ["pass", "fail"]
    assert document["drain"] == "n[0-2]"


def test_a_node_with_two_causes_gives_the_layer_nearest_to_the_machine():
    [one] = nodes(Result.join([failing("n1", Layer.PROFILER), failing("n1", Layer.HARDWARE)]))
    assert (one.layer, one.summary) == ("hardware", "a fault of the hardware; a fault of the profiler")


def test_a_known_defect_does_not_colour_a_node_and_another_warning_does(capsys):
    fleet = Result.join([node("n1", PASS, DEFECT), node("n2", replace(DEFECT, defect=None, reason=Reason.FLAT))])
    assert nodes(fleet) == [Node("n1", Verdict.PASS, "no fault found"), Node("n2", Verdict.PASS, "scaled")]
    assert [line.split()[:2] for line in printed(fleet, capsys).splitlines() if line[:2] in ("n1", "n2")] == [
        ["n1", "pass"],
        ["n2", "warn"],
    ]


def test_a_known_defect_that_fails_is_the_profilers_and_drains_nothing():
    fleet = Result.join([node("n1", replace(DEFECT, status=Status.FAIL, reason=Reason.MISMATCH)), node("n2")])
    assert nodes(fleet)[0] == Node("n1", Verdict.FAIL, "scaled", Layer.PROFILER)
    assert json.loads(as_json(fleet))["drain"] == ""


def test_a_node_with_other_versions_is_flagged():
    usual = {"kernel": "6.8.0", "profiler_commit": "0123456789ab"}
    versions = [usual, {**usual, "profiler_commit": "01234567"}, {**usual, "kernel": "5.15.0"}, {}]
    fleet = Result.join(node(f"n{number}", versions=own) for number, own in enumerate(versions))
    flagged = {one.host: (one.verdict, one.summary) for one in nodes(fleet) if one.summary != "no fault found"}
    assert flagged == {"n2": ("pass", "other versions: kernel 5.15.0 (others 6.8.0)")}


def test_a_nodes_error_is_its_verdict():
    fleet = replace(Result.join([node("n1"), node("n2")]), errors=("n2: the disk is full",))
    assert [(one.verdict, one.summary) for one in nodes(fleet)][1] == ("error", "the disk is full")
    assert nodes(fleet)[0].verdict == "pass"


def test_only_a_lone_machine_with_no_gpu_is_told_to_simulate(capsys):
    fleet = Result.join([node("n1", NO_GPU), node("n2", NO_GPU)])
    assert "--simulate" in printed(node("n1", NO_GPU), capsys)
    assert "--simulate" not in printed(fleet, capsys)
    assert nodes(fleet)[0] == Node("n1", Verdict.SKIP, "the driver lists no GPU", Layer.HARDWARE)


def test_many_healthy_nodes_share_a_line_and_a_shared_failure_is_told_once(capsys):
    bad = (failing(f"n{number}", Layer.HARDWARE) for number in (98, 99))
    fleet = Result.join([*(node(f"n{number}") for number in range(98)), *bad])
    brief = printed(fleet, capsys)
    assert "No fault was found on 98 nodes: n[0-97]" in brief and "To drain: n[98-99]" in brief
    assert brief.count("  FAIL  check") == 1 and "the same on n99" in brief
    assert printed(fleet, capsys, verbose=True).count("no fault found") == 98


def test_a_name_that_no_host_has_stays_out_of_the_list():
    fleet = Result.join(failing(host, Layer.HARDWARE) for host in ("n1", "n2;reboot", "n[1-9]", "-n3", None))
    assert json.loads(as_json(fleet))["drain"] == "n1"


def test_ranges_keep_their_width():
    assert list(map(hostlist, HOSTS[:2])) == ["gpu[01-03,07]", "n[8-11,099-100]"]


@pytest.mark.parametrize("hosts", HOSTS, ids=lambda hosts: hosts[0])
def test_slurm_reads_the_list_back(tmp_path, hosts):
    if not shutil.which("scontrol"):
        pytest.skip("needs scontrol")
    (tmp_path / "slurm.conf").write_text("ClusterName=test\nSlurmctldHost=localhost\n")
    env = {**os.environ, "SLURM_CONF": str(tmp_path / "slurm.conf")}
    done = subprocess.run(["scontrol", "show", "hostnames", hostlist(hosts)], env=env, capture_output=True, text=True)
    assert sorted(done.stdout.split()) == sorted(hosts), done.stderr


@pytest.mark.parametrize(("layer", "drained"), [(None, ""), (Layer.INSTALLATION, ""), (Layer.HARDWARE, "n[0-2]")])
def test_a_failure_of_every_node_drains_them_only_if_it_lies_in_the_hardware(layer, drained):
    assert json.loads(as_json(Result.join(failing(f"n{number}", layer) for number in range(3))))["drain"] == drained


def test_a_node_that_left_no_record_has_its_folders_name():
    dead = [replace(failing("", None), runs=(RunInfo(f"runs/{name}"),)) for name in ("n2", "n3/gpu-connect")]
    fleet = with_hosts_from_folders(Result.join([node("n1", started="2027-01-01T00:00:00+00:00"), *dead]))
    assert json.loads(as_json(fleet))["drain"] == "n[2-3]"
