"""`doctor --site` and `doctor --collector`."""

import json
import os
from contextlib import nullcontext
from pathlib import Path

import pytest
from support import run

from harness.checks.site import KnownFailure, Site
from harness.errors import UsageError
from harness.launch import site_check
from harness.launch.prerequisites import Host, why_unmet
from harness.options import Options
from harness.simulate.root import create

SITE = {"gpus": 4, "arch": "gfx942", "xgmi_peers": 3, "rocm": "7.0"}


@pytest.fixture
def root(tmp_path, monkeypatch):
    """A simulated machine that a test can break."""
    path = create(tmp_path / "root", "mi300x").path
    monkeypatch.setattr(site_check, "machine_root", lambda _: nullcontext(path))
    return path


def failures(**demands):
    result = site_check.check_site(Site("site.json", **SITE | demands), Options())
    assert result.exit_code == any(check.status == "fail" for check in result.checks)
    return {check.id: check.text for check in result.checks if check.status == "fail"}


def test_the_mask_of_the_job_that_ended_is_ignored(root, monkeypatch):
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "1")
    assert failures(capabilities=("xgmi",)) == {}


def test_a_gpu_that_is_listed_and_does_not_open(root):
    (root / "dev/dri/renderD129").unlink()
    assert failures()["site-gpus"].endswith("has 3 usable cards")
    assert failures(known_failures=(KnownFailure("site-gpus", "being replaced"),)) == {}


def test_a_topology_that_cannot_be_read_is_the_nodes_fault(root):
    (root / "sys/class/kfd/kfd/topology/nodes/2/properties").write_text("")
    assert "cannot read the GPU topology" in failures()["site-gpus"]


def test_old_and_absent_software(root):
    assert failures(rocm="8.0").keys() == {"site-rocm"}
    (root / "bin/rocprof-sys-run").write_text("#!/bin/sh\nexit 127\n")
    assert "--version" in failures(capabilities=("rocpd",))["site-profiler"]


def test_a_profile_that_no_machine_could_fail_is_refused():
    with pytest.raises(UsageError, match="every machine would pass"):
        site_check.check_site(Site("site.json", nodes=("gpu01",)), Options())


def test_the_first_line_is_the_failure():
    Path("site.json").write_text(json.dumps({"gpus": 4}))
    done = run("rocprof-harness", "doctor", "--site=site.json", "--simulate", "--simulate-gpus=3", "--json=r.json")
    assert (done.returncode, done.stdout.startswith("FAIL site-gpus: site.json expects 4 usable GPUs")) == (1, True)
    assert json.loads(Path("r.json").read_text())["verdict"] == "fail"


@pytest.mark.slow
def test_another_collector_needs_no_rocprof_sys(script):
    tools = script("rocprofv3", "echo 'version: 1.3.2'").parent
    Path("rules.json").write_text(json.dumps({"include": ["integrity"], "run": {"command": ["true"]}}))
    env = {**os.environ, "PATH": f"{tools}:/usr/bin:/bin", "ROCM_PATH": str(tools)}
    for flags, can_run in (([], False), (["--collector=rocprofv3"], True)):
        found = json.loads(run("rocprof-harness", "doctor", "--rules=rules.json", *flags, "--json", env=env).stdout)
        assert found["rule_sets"][0]["can_run"] == can_run
    assert "sampled_metrics" in found["lacks"]


def test_doctor_and_validate_agree_on_what_rocprofv3_cannot_launch(launcher, script):
    tools = {launcher("1.8.0").parent, script("bin/rocprofv3", "echo version: 1.3.2").parent}
    env = {**os.environ, "PATH": os.pathsep.join([*map(str, tools), os.environ["PATH"]])}
    Path("old.json").write_text(json.dumps({"about": ["legacy_trace"], "run": {"command": ["true"]}}))
    for rules, cause in (
        ("cpu/fork", "requires real_profiler"),
        ("old.json", "rocprofv3 does not write a legacy trace"),
    ):
        flags = (f"--rules={rules}", "--collector=rocprofv3")
        launched = run("validate", *flags, env=env)
        assert (launched.returncode, cause in launched.stdout) == (77, True)
        assert cause in run("rocprof-harness", "doctor", *flags, "--json", env=env).stdout


def test_a_profiler_may_link_the_systems_papi(launcher):
    program = launcher("1.8.0")
    (program.parents[1] / "lib").mkdir()
    for needed, is_open in ((b"libpapi.so.7.2", True), (b"libdw.so.1", False)):
        (program.parents[1] / "lib/librocprof-sys.so").write_bytes(b"\x7fELF\0" + needed + b"\0")
        assert (why_unmet("papi", Host(None, {"PATH": str(program.parent)}, program)) is None) == is_open
