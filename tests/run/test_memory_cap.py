"""Raising `ulimit -v` never turns a pass into an error."""

import resource
import subprocess
import sys
from functools import partial

import pytest
from support import BIN, ROOT, run

A_THREAD = """
import threading, psutil, harness.memory
before = psutil.Process().memory_info().vms
threading.stack_size(1 << 20)
(thread := threading.Thread(target=bytearray, args=[10_000])).start()
thread.join()
print((psutil.Process().memory_info().vms - before) >> 20)
"""


def under(megabytes, *command):
    cap = partial(resource.setrlimit, resource.RLIMIT_AS, (megabytes << 20,) * 2)
    return subprocess.run(command, capture_output=True, text=True, timeout=50, preexec_fn=cap)


def test_a_thread_reserves_no_heap_of_its_own():
    assert int(under(1000, sys.executable, "-c", A_THREAD).stdout) < 64


@pytest.mark.slow
def test_every_cap_above_the_first_that_passes_passes(tmp_path):
    """The trace and the database are large enough for threads."""
    short, long = tmp_path / "short", tmp_path / "long"
    assert run("validate", "--rules=gpu-connect", "--simulate", "--simulate-gpus=8", "--out", short).returncode == 0
    subprocess.run([sys.executable, ROOT / "benchmarks/make_samples.py", long, short, "4000"], check=True)
    validate = BIN / "validate", "--rules=gpu-connect", long
    codes = [under(cap, *validate).returncode for cap in range(175, 400, 25)]
    assert codes == sorted(codes, reverse=True) and set(codes) == {3, 0}
