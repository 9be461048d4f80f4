"""Installs a folder of wheels with no index, as the manual describes, and uses it from another CMake project."""

import os
import shutil
import subprocess
import sys

import pytest
from support import ROOT

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not os.environ.get("HARNESS_TEST_INSTALL"), reason="downloads wheels; set HARNESS_TEST_INSTALL=1"
    ),
]


def test_a_folder_of_wheels_serves_the_example_project(home):
    env = {**os.environ, "PATH": "/usr/bin:/bin", "XDG_CACHE_HOME": str(home / "cache")}

    def sh(*command, env=env):
        done = subprocess.run(list(map(str, command)), cwd=home, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    sh(sys.executable, "-m", "pip", "wheel", ROOT, "--wheel-dir", "wheels", env=os.environ)
    sh(sys.executable, "-m", "venv", "harness")
    tools = home / "harness/bin"
    sh(
        tools / "pip",
        "--isolated",
        "install",
        "--no-compile",
        "--no-index",
        "--find-links",
        "wheels",
        "rocprof-harness",
    )

    assert "simulated" in sh(tools / "validate", "--rules", "gpu-connect", "--simulate")
    package = sh(tools / "rocprof-harness", "--cmake-dir").strip()
    assert package.startswith(str(home))
    shutil.copytree(ROOT / "examples/ctest", home / "my project")
    sh(tools / "cmake", "-S", "my project", "-B", "build", f"-DRocprofHarness_DIR={package}", "-DSIMULATE=ON")
    sh(tools / "cmake", "--build", "build")
    assert "Passed" in sh(tools / "ctest", "--test-dir", "build", "-L", "profiler", "--output-on-failure")
