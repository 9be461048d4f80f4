"""pip puts ROCm in site-packages, and only scripts that start its programs in `bin`."""

import json

import pytest
from support import run

from harness.launch.build import missing_rocm_headers


@pytest.fixture
def site_packages(tmp_path, script):
    root = tmp_path / "site packages/_rocm_sdk_devel"
    for name in (".info/version", "lib/python3/site-packages/rocprofsys/__init__.py"):
        (root / name).parent.mkdir(parents=True)
        (root / name).write_text("7.14.0\n")
    script("bin/rocm-sdk", f'[ "$*" = "path --root" ] && echo "{root}"')
    return root


def test_doctor_finds_the_version_and_the_python_package(site_packages, launcher):
    found = json.loads(run("rocprof-harness", "doctor", "--rules=sdma", "--launcher", launcher(), "--json").stdout)
    assert (found["tools"]["ROCm"]["version"], found["gates"]["python"]) == ("7.14.0", None)


def test_headers_are_looked_for_there_unless_rocm_path_is_set(site_packages, launcher):
    path = {"PATH": str(launcher().parent)}
    assert str(site_packages) in missing_rocm_headers(path)
    assert "/elsewhere" in missing_rocm_headers({**path, "ROCM_PATH": "/elsewhere"})
