"""The harness's own share of the CPU time of a campaign. Arguments go to `rocprof-harness fuzz`, as in `--count 50`."""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

UNDER_THE_MOCK = ("--simulate", "--seed", "1", "--count", "200")


def own_share(command: Path, *flags: str) -> tuple[float, float]:
    """The CPU seconds of all processes, and the share that went to neither the profiler nor the program."""

    def campaign(*words: str) -> dict:
        done = subprocess.run([command, "fuzz", "--json", "--out", out, *words], stdout=subprocess.PIPE, check=True)
        return json.loads(done.stdout)

    def children_seconds() -> float:
        return os.times().children_user + os.times().children_system

    with TemporaryDirectory() as out:
        campaign(*flags, "--count", "1")  # this builds the interpreter
        before = children_seconds()
        launches = campaign(*flags)["launch_cpu_seconds"]
    total = children_seconds() - before
    return total, 1 - launches / total


if __name__ == "__main__":
    seconds, share = own_share(Path(sys.executable).with_name("rocprof-harness"), *sys.argv[1:] or UNDER_THE_MOCK)
    print(f"{seconds:.1f} s of CPU time, of which the harness took {share:.0%}")
