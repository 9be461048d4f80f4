import fcntl
import os
import shutil
import socket
import subprocess
import sys
import time

import pytest
from perfetto.trace_processor import TraceProcessor
from support import BIN, ROOT, SHARED

CACHE = ROOT / ".cache"


def pytest_configure():
    os.environ["XDG_CACHE_HOME"] = str(CACHE)
    os.environ["PATH"] = f"{BIN}{os.pathsep}{os.environ['PATH']}"
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its idle threads spin, in each of a thousand commands
    os.environ.pop("GITHUB_STEP_SUMMARY", None)


@pytest.fixture(scope="session")
def oracle():
    """Asks Perfetto's real trace processor about a trace. One serves all tests, since it takes seconds to start."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # Optimising all of its code takes five times as long as a small trace does.
    command = ["node", "--wasm-lazy-compilation", "--no-wasm-tier-up", _oracle_shell(), "-D", "--http-port", str(port)]

    def answers(trace, *statements):
        with TraceProcessor(trace=str(trace), addr=f"127.0.0.1:{port}") as processor:
            # The outer query gives columns of one name different ones.
            results = (processor.query(f"SELECT * FROM ({statement})") for statement in statements)
            return [[list(vars(row).values()) for row in result] for result in results]

    with subprocess.Popen(command) as server:
        while server.poll() is None and not _listens(port):
            time.sleep(0.1)
        yield answers
        server.terminate()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _oracle_shell():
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
    return shell


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI has the reference data, so there a skip for want of it is a failure."""
    report = yield
    if report.skipped and os.environ.get("HARNESS_TEST_SHARED") and "../shared" in str(report.longrepr):
        report.outcome, report.longrepr = "failed", report.longrepr[-1]
    return report
