"""A request to stop that comes while a worker is starting still ends that worker."""

import subprocess
import sys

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
