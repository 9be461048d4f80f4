"""Ctrl-C, which `timeout -s INT` sends twice."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from support import ROOT

from harness.launch.build import projects

pytestmark = pytest.mark.slow

# Arguments for a run of minutes, a line that shows that it has begun, and the summary.
LONG = {
    "sdma-test": ("-n 1000000", "=== Iteration 1", "Data verification: PASSED"),
    "transferBench": ("4K", "GFX round 1", "Aggregate bandwidth (CPU Timed)"),
    "rcc_rocm_stress_test": ("1000 1", "--- Compute", "Summary of device 0"),
}
COUNTER = ("-n 1000000", "Wave size", "")
STUCK = ("-s", "16", "-c", "1000000")  # one iteration of hours


@pytest.fixture
def started(tmp_path):
    @contextmanager
    def start(*command, until, **settings):
        env = {**os.environ, "HARNESS_LEDGER_DIR": tmp_path, "SHOW_ITERATIONS": "1", "NUM_ITERATIONS": "1000000"}
        with subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            text=True,
            env=env | settings,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
        ) as process:
            try:
                assert any(until in line for line in process.stdout)
                yield process
            finally:
                process.kill()

    return start


def interrupt_twice(process):
    """Two signals that are pending at once count as one, so the second waits until the first has been taken."""
    process.send_signal(signal.SIGINT)
    while process.poll() is None and is_pending(process):
        pass
    process.send_signal(signal.SIGINT)
    return process.stdout.read(), process.wait()


def is_pending(process):
    mask = Path(f"/proc/{process.pid}/status").read_text().partition("ShdPnd:")[2].split()[0]
    return int(mask, 16) >> (signal.SIGINT - 1) & 1


def is_verified(folder):
    [ledger] = folder.glob("ledger-*.json")
    return json.loads(ledger.read_text())["verified"]


def test_an_endless_run_ends_well(programs, started, tmp_path):
    with started(programs["sdma-test"], "-n", "0", "-c", "50", until="=== Iteration 2") as process:
        rest, code = interrupt_twice(process)
    assert (code, is_verified(tmp_path)) == (0, True)
    assert "=== Summary ===" in rest and "Data verification: PASSED" in rest


@pytest.mark.parametrize("name", [name for name in projects() if name not in ("plan", "rccl")])
def test_a_run_that_is_cut_short_reports_and_does_not_pass(programs, started, tmp_path, name):
    arguments, begun, summary = LONG.get(name, COUNTER)
    with started(programs[name], *arguments.split(), until=begun) as process:
        rest, code = interrupt_twice(process)
    assert (code, is_verified(tmp_path)) == (-signal.SIGINT, False)
    assert summary in rest and "Finished" not in rest
    assert rest.endswith("Result: INTERRUPTED (simulated GPUs)\n")


def test_what_was_done_by_then_is_still_checked(programs, started):
    with started(programs["transferBench"], "4K", until="GFX round 1", HARNESS_HOST_CORRUPT="1") as process:
        rest, code = interrupt_twice(process)
    assert code == 1 and "Result: FAILED" in rest


def test_a_later_interrupt_ends_it_at_once(programs, started):
    with started(programs["sdma-test"], *STUCK, until="=== Iteration 1") as process:
        process.send_signal(signal.SIGINT)
        time.sleep(1.5)
        assert process.poll() is None
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=10) == -signal.SIGINT


def test_a_profilers_handler_stays(programs, started, mock_library):
    profiler = mock_library("mock_profiler.cpp", "libprofiler.so")
    settings = {"LD_PRELOAD": profiler.name, "LD_LIBRARY_PATH": profiler.parent}
    with started(programs["sdma-test"], *STUCK, until="=== Iteration 1", **settings) as process:
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=10) == 42


def test_the_python_workload(started, mock_rocm, tmp_path):
    script = [sys.executable, ROOT / "apps/hip-python/hip-python.py", "-s", "1", "-n", "1000000"]
    with started(*script, until="GPU 0 at", **mock_rocm) as process:
        rest, code = interrupt_twice(process)
    assert (code, is_verified(tmp_path)) == (-signal.SIGINT, False)
    assert "launches, each with 1 MB" in rest and "Result: INTERRUPTED" in rest
