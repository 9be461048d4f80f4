"""Measures the share of a fuzz campaign's CPU time that the harness itself uses.

The arguments, such as `--count 50`, are passed to `rocprof-harness fuzz`.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

MOCK_CAMPAIGN = ("--simulate", "--seed", "1", "--count", "200")


def own_share(command: Path, *flags: str) -> tuple[float, float]:
    """Runs a fuzz campaign. Returns the CPU seconds of all its processes, and the fraction that the harness used."""

    def campaign(*words: str) -> dict:
        done = subprocess.run([command, "fuzz", "--json", "--out", out, *words], stdout=subprocess.PIPE, check=True)
        return json.loads(done.stdout)

    def children_seconds() -> float:
        return os.times().children_user + os.times().children_system

    with TemporaryDirectory() as out:
        campaign(*flags, "--count", "1")  # The first campaign builds the workload, which must not be timed.
        before = children_seconds()
        launches = campaign(*flags)["launch_cpu_seconds"]
    total = children_seconds() - before
    return total, 1 - launches / total


if __name__ == "__main__":
    seconds, share = own_share(Path(sys.executable).with_name("rocprof-harness"), *sys.argv[1:] or MOCK_CAMPAIGN)
    print(f"The campaign took {seconds:.1f} s of CPU time, and the harness itself used {share:.0%} of it.")
