"""The time and memory of whole processes, from start to exit."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

Command = Sequence[str | Path]

CAP_BYTES = 2 * 10**9


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def attempt(command: Command) -> tuple[Cost, str | None]:
    """With the command's output, where it failed."""
    # An installed package has its bytecode, so a checkout may keep its own.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=output, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        cost = Cost(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        return cost, output.read() if process.returncode else None


def measure(command: Command) -> Cost:
    cost, failure = attempt(command)
    if failure is not None:
        sys.exit(f"{' '.join(map(str, command))} failed, so its time means nothing:\n{failure}")
    return cost


def best(rounds: int, *commands: Command) -> list[Cost]:
    """Each command's fastest run. They take turns, so that a slow spell of the machine falls on all alike."""
    costs = [[measure(command) for command in commands] for _ in range(rounds)]
    return [min(column) for column in zip(*costs, strict=True)]


def under_the_cap(command: Command) -> Cost | None:
    """None where it runs out of memory. The cap is on address space, which is stricter than one on resident size."""
    cost, failure = attempt(["prlimit", f"--as={CAP_BYTES}", *command])
    if failure is not None and not any(words in failure for words in ("memory", "Unable to allocate")):
        sys.exit(f"{' '.join(map(str, command))} failed, and not for lack of memory:\n{failure}")
    return cost if failure is None else None
