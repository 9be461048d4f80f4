"""Times `validate --rules 'cpu/*'` with several jobs and with one, under the real profiler that is on the PATH.

Other arguments are passed to `validate`. The exit code is 1 if the speed-up misses its target or `validate` fails.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TARGET = 0.6
"""With several jobs, `validate` may take at most this fraction of its time with one job."""
VALIDATE = Path(sys.executable).with_name("validate")


def timed(arguments: list[str], jobs: int) -> tuple[float, set[str]]:
    """Runs `validate` once. Returns the elapsed seconds, and the titles of the launches that were not skipped."""
    with tempfile.TemporaryDirectory() as out:
        result = Path(out, "result.json")
        command = [str(VALIDATE), f"--jobs={jobs}", f"--out={out}/runs", f"--json={result}", *arguments]
        start = time.monotonic()
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        seconds = time.monotonic() - start
        if done.returncode:
            sys.exit(f"{done.stdout}{done.stderr}Expected --jobs {jobs} to pass, but it exited with {done.returncode}")
        checks = json.loads(result.read_bytes())["checks"]
    print(f"--jobs {jobs}: {seconds:6.1f} s  {done.stdout.splitlines()[-1]}", flush=True)
    return seconds, {check["rules"] for check in checks if check["status"] != "skip"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--rules", default="cpu/*")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3, help="The number of timed runs for each value of --jobs.")
    options, others = parser.parse_known_args()
    if options.jobs < 2 or options.rounds < 1:
        parser.error("--jobs must be at least 2, and --rounds at least 1")
    arguments = [f"--rules={options.rules}", "--allow-known-defects", *others]
    print("The first run is a warm-up. It builds the workloads and records how long each launch takes.")
    _, expected = timed(arguments, options.jobs)
    seconds: dict[int, list[float]] = {1: [], options.jobs: []}
    for jobs in [*seconds] * options.rounds:
        took, launched = timed(arguments, jobs)
        seconds[jobs].append(took)
        if launched != expected:
            sys.exit(f"Expected --jobs {jobs} to run the same launches as the warm-up, but they differ")
    one, several = map(statistics.median, seconds.values())
    print(
        f"On {len(os.sched_getaffinity(0))} cores, --jobs {options.jobs} takes {several:.1f} s and --jobs 1 takes "
        f"{one:.1f} s (medians of {options.rounds}). That is {several / one:.0%}, and the target is {TARGET:.0%}."
    )
    sys.exit(several / one > TARGET)


if __name__ == "__main__":
    main()
