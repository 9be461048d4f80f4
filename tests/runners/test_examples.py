"""The examples for a Slurm epilog and for ReFrame."""

import json
import os
import shutil
import subprocess

import pytest
from support import BIN, ROOT


@pytest.mark.parametrize(
    ("doctor", "reason"),
    [
        ('exec {bin}/rocprof-harness "$@" --simulate', None),
        ('exec {bin}/rocprof-harness "$@" --simulate --simulate-gpus 3', "FAIL site-gpus: site.json expects 4 usable"),
        ('exec {bin}/rocprof-harness "$@" --no-such-flag', None),
        ("exit 124", "the check of the GPUs did not end within 45 s"),
    ],
)
@pytest.mark.slow
def test_the_epilog_drains_only_a_node_at_fault(tmp_path, doctor, reason):
    mocks = {"rocprof-harness": doctor.replace("{bin}", f"'{BIN}'"), "scontrol": 'printf "%s\\n" "$@"', "logger": ""}
    for name, body in mocks.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "site.json").write_text('{"gpus": 4}')
    env = {**os.environ, "PATH": str(tmp_path), "SLURMD_NODENAME": "gpu07", "HARNESS_SITE": str(tmp_path / "site.json")}
    done = subprocess.run([ROOT / "examples/slurm/epilog.sh"], env=env, capture_output=True, text=True, check=True)
    drain = f"update\nNodeName=gpu07\nState=DRAIN\nReason=rocprof-harness: {reason}"
    assert done.stdout.startswith(drain) if reason else not done.stdout


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("reframe"), reason="needs ReFrame, from PyPI's reframe-hpc")
@pytest.mark.parametrize(
    ("flags", "outcome", "text"),
    [
        ("--simulate-gpus 2", "pass", "link_bandwidth"),
        ("--simulate-gpus 3 --inject slow-link", "fail", "like-peers"),
        ("--simulate-gpus 0", "skip", "no AMD GPU"),
    ],
)
def test_reframe_gives_the_verdict(tmp_path, flags, outcome, text):
    example = ROOT / "examples/reframe/profiler_check.py"
    command = ["reframe", "-c", example, "-r", "-n", "transferbench", "-S", f"flags=--simulate {flags}"]
    env = {**os.environ, "HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    done = subprocess.run([*command, "--report-file=r.json"], cwd=tmp_path, env=env, capture_output=True, text=True)
    [case] = json.loads((tmp_path / "r.json").read_text())["runs"][0]["testcases"]
    assert (case["result"], done.returncode, text in done.stdout) == (outcome, outcome == "fail", True), done.stdout
