"""No worker is left running, and nothing hangs, however the work is stopped."""

import subprocess
import sys

import pytest

INTERRUPTED_AT_THE_START = """
import multiprocessing, signal, time
from harness.interrupts import interruptible
from harness.workers import in_workers

process = multiprocessing.get_context("fork").Process
start = process.start

def start_and_signal(worker):
    start(worker)
    signal.raise_signal(signal.SIGTERM)

process.start = start_and_signal
try:
    with interruptible():
        list(in_workers([lambda: time.sleep(5)], 1))
except KeyboardInterrupt:
    print(len(multiprocessing.active_children()))
"""


def test_no_worker_outlives_an_interrupt_at_its_start():
    done = subprocess.run([sys.executable, "-c", INTERRUPTED_AT_THE_START], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("0\n", "")


def python(script):
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=50)
    return done.stdout, done.stderr


def test_no_worker_outlives_a_killed_parent():
    """The workers hold the output open, so this returns only when they have ended."""
    script = """
import os, signal, time
from harness.workers import in_workers
list(in_workers([lambda: (print("begun", flush=True), os.kill(os.getppid(), signal.SIGKILL), time.sleep(100))], 2))
"""
    assert python(script) == ("begun\n", "")


@pytest.mark.slow
def test_a_worker_that_is_killed_while_it_sends_its_result_is_an_error():
    script = """
import multiprocessing.connection, os, signal
from harness.workers import in_workers

def send_a_part(connection, data):
    os.write(connection.fileno(), data[:10])
    os.kill(os.getpid(), signal.SIGKILL)

try:
    list(in_workers([lambda: setattr(multiprocessing.connection.Connection, "_send", send_a_part)], 2))
except Exception as error:
    print(error, len(multiprocessing.active_children()))
"""
    assert python(script) == ("a worker process was killed, perhaps for lack of memory 0\n", "")
