"""Measures the time and memory of whole processes, from start to exit."""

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
    cpu_seconds: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"

    def timed_by(self, cpu: bool) -> "Cost":
        """Returns this cost, with CPU time in place of wall time if `cpu` is set."""
        return self._replace(seconds=self.cpu_seconds) if cpu else self


def attempt(command: Command) -> tuple[Cost, str | None]:
    """Runs the command and returns its cost. The second value is its output if it failed, and None otherwise."""
    # An installed package has compiled bytecode, so the checkout is allowed to cache its bytecode too.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        cost = Cost(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6, usage.ru_utime + usage.ru_stime)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        return cost, output.read() if process.returncode else None


def measure(command: Command) -> Cost:
    cost, failure = attempt(command)
    if failure is not None:
        sys.exit(f"{' '.join(map(str, command))} failed, so it cannot be timed. It printed:\n{failure}")
    return cost


def best(rounds: int, *commands: Command, cpu: bool) -> list[Cost]:
    """Returns each command's fastest run. The commands alternate, so that a slow period affects them equally."""
    costs = [[measure(command).timed_by(cpu) for command in commands] for _ in range(rounds)]
    return [min(column) for column in zip(*costs, strict=True)]


def with_memory_limit(command: Command, cpu: bool) -> Cost | None:
    """Runs the command with 2 GB of address space, and returns its cost. Returns None if it runs out of memory."""
    cost, failure = attempt(["prlimit", f"--as={CAP_BYTES}", *command])
    if failure is not None and not any(words in failure for words in ("memory", "Unable to allocate")):
        sys.exit(f"{' '.join(map(str, command))} failed for a reason other than memory. It printed:\n{failure}")
    return cost.timed_by(cpu) if failure is None else None
