import fcntl
import os
import shutil
import subprocess
import sys

import pytest
from support import BIN, ROOT, SHARED

CACHE = ROOT / ".cache"


def pytest_configure():
    os.environ["XDG_CACHE_HOME"] = str(CACHE)
    os.environ["PATH"] = f"{BIN}{os.pathsep}{os.environ['PATH']}"
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its idle threads spin, in each of a thousand commands
    os.environ.pop("GITHUB_STEP_SUMMARY", None)


@pytest.fixture(scope="session")
def oracle():
    """The command that starts Perfetto's real trace processor."""
    setup = SHARED / "tools/oracle/setup.sh"
    if not setup.exists():
        pytest.skip("needs the trace processor in ../shared")
    if not shutil.which("node"):
        pytest.skip("the trace processor needs node")
    CACHE.mkdir(exist_ok=True)
    shell = CACHE / "oracle/trace_processor_shell"
    with (CACHE / "oracle.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not shell.exists():
            subprocess.run(["bash", setup, shell.parent], env={**os.environ, "PYTHON": sys.executable}, check=True)
    # Optimising all of its code takes five times as long as a small trace does.
    return ["node", "--wasm-lazy-compilation", "--no-wasm-tier-up", shell]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI has the reference data, so there a skip for want of it is a failure."""
    report = yield
    if report.skipped and os.environ.get("HARNESS_TEST_SHARED") and "../shared" in str(report.longrepr):
        report.outcome, report.longrepr = "failed", report.longrepr[-1]
    return report
