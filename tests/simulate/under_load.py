"""Simulated runs in a row, while other work keeps every core busy. None may fail.

python tests/simulate/under_load.py [RUNS, default 50]
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path


def spin():
    while multiprocessing.parent_process().is_alive():
        sum(range(100_000))


def main(runs):
    cores = len(os.sched_getaffinity(0))
    for _ in range(cores):
        multiprocessing.Process(target=spin, daemon=True).start()
    passed = 0
    for _ in range(runs):
        with tempfile.TemporaryDirectory() as folder:
            command = [Path(sys.executable).with_name("validate"), "--rules=gpu-connect", "--simulate", "--out", folder]
            done = subprocess.run(command, capture_output=True, text=True)
        passed += done.returncode == 0
        print(done.stdout.splitlines()[-1] if done.returncode == 0 else done.stdout + done.stderr, flush=True)
    print(f"{passed} of {runs} runs passed with {cores} cores busy")
    return passed != runs


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 50))
