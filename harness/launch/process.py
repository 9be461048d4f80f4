"""Runs child processes, and makes sure that none outlives its time limit or the harness."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from harness.files import as_text
from harness.run.log import tail
from harness.run.record import Ending
from harness.scratch import scratch_folder

GRACE = 5
"""The seconds to wait between SIGINT and SIGKILL. After SIGINT, the profiler can still write its files."""
MAX_WRITING_SECONDS = 120
"""The maximum seconds to wait after a time-out while the profiler is still writing its files."""
_MARK = "HARNESS_PROCESS_TREE"


def run(
    command: Sequence[str],
    log: Path,
    *,
    timeout: float,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    errors: Path | None = None,
    grace: float = GRACE,
    watch: Callable[[psutil.Process, float], None] = lambda *_: None,
    writing: Callable[[set[psutil.Process]], bool] = lambda _: False,
) -> Ending:
    """Runs a command with stdout and stderr appended to `log`, and then kills any process that it left running."""
    child, mark = _start(command, log, errors, env, cwd)
    top = psutil.Process(child.pid)
    timed_out = False
    try:
        code = _wait(child, timeout, lambda seconds: watch(top, seconds))
        timed_out = code is None
    finally:
        _end_tree(top, mark, grace, writing if timed_out else lambda _: False)
        child.poll()
    return ending_of(code, timeout)


@contextmanager
def in_background(
    command: Sequence[str], log: Path, env: Mapping[str, str], cwd: Path | None
) -> Iterator[subprocess.Popen[bytes]]:
    """Runs a command in the background, and stops it at the end of the `with` block."""
    child, mark = _start(command, log, None, env, cwd)
    top = psutil.Process(child.pid)
    try:
        yield child
    finally:
        _end_tree(top, mark, GRACE, lambda _: False)
        child.poll()


def ending_of(code: int | None, timeout: float) -> Ending:
    if code is None:
        return Ending("timeout", max(1, round(timeout)))
    return Ending("signalled", -code) if code < 0 else Ending("exited", code)


def _start(
    command: Sequence[str], log: Path, errors: Path | None, env: Mapping[str, str] | None, cwd: Path | None
) -> tuple[subprocess.Popen[bytes], str]:
    mark = os.urandom(8).hex()
    with log.open("ab") as stdout, (errors or log).open("ab") as stderr:
        child = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            env={**(os.environ if env is None else env), _MARK: mark},
            cwd=cwd,
            start_new_session=True,
        )
    return child, mark


class ToolError(Exception):
    """Raised when a query to an external tool fails. The message says how it failed."""

    def __init__(self, how: str, last_line: str = "", status: int | None = None) -> None:
        super().__init__(f"{how}: {last_line}" if last_line else how)
        self.last_line, self.status = last_line, status


def ask(command: Sequence[str], *, timeout: float, env: Mapping[str, str] | None = None) -> str:
    """Runs a tool and returns its standard output. Raises ToolError if the tool fails."""
    with scratch_folder("a tool's output") as scratch:
        answer, errors = Path(scratch, "stdout"), Path(scratch, "stderr")
        try:
            ending = run(command, answer, errors=errors, timeout=timeout, env=env, grace=0)
        except OSError as error:
            raise ToolError(f"cannot be run: {error.strerror}") from error
        if not ending.succeeded:
            said = last_lines(errors, 1) or last_lines(answer, 1)
            raise ToolError(str(ending), said, ending.code if ending.how == "exited" else None)
        return answer.read_text(errors="replace")


def python_main(module: str) -> list[str]:
    """Returns a command that calls a module's `main` in a new Python process.

    The working directory is removed from `sys.path`, in case it contains another package named `harness`.
    """
    return [
        sys.executable,
        "-c",
        f"import sys; sys.path[:] = filter(None, sys.path); from {module} import main; main()",
    ]


def last_lines(log: Path, count: int) -> str:
    with log.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 400 * count))
        return "\n".join(tail(as_text(file.read(400 * count)).splitlines(), count))


def _wait(child: subprocess.Popen[bytes], timeout: float, watch: Callable[[float], None]) -> int | None:
    """Waits for the child and returns its exit code. Returns None on a time-out.

    While waiting, it calls `watch` to look for new child processes. The calls are most frequent at the start, so that
    short-lived processes are not missed.
    """
    start = time.monotonic()
    while (elapsed := time.monotonic() - start) < timeout:
        with suppress(subprocess.TimeoutExpired):
            return child.wait(min(timeout - elapsed, 0.005 + elapsed / 50, 1))
        watch(time.monotonic() - start)
    return None


def _end_tree(child: psutil.Process, mark: str, grace: float, writing: Callable[[set[psutil.Process]], bool]) -> None:
    tree = _tree(child, mark, set())
    try:
        _signal_and_wait(tree, signal.SIGINT, grace)
        deadline = time.monotonic() + MAX_WRITING_SECONDS
        while time.monotonic() < deadline and any(map(_alive, tree)) and writing(tree):
            time.sleep(0.1)
    finally:
        # Searching again finds the processes that started after SIGINT.
        if tree:
            _signal_and_wait(_tree(child, mark, tree), signal.SIGKILL, GRACE)


def _tree(child: psutil.Process, mark: str, known: set[psutil.Process]) -> set[psutil.Process]:
    """Returns the child and its living descendants.

    Orphaned descendants are found by their session id, or by a marker in their environment.
    """
    tree = set(known)
    born = child.create_time()
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if process.create_time() >= born and (os.getsid(pid) == child.pid or process.environ().get(_MARK) == mark):
                tree |= {process, *process.children(recursive=True)}
    return set(filter(_alive, tree))


def _signal_and_wait(tree: set[psutil.Process], number: int, timeout: float) -> None:
    for process in sorted(tree, key=lambda process: process.pid):  # parents first, so no shell starts its next command
        with suppress(psutil.Error):
            process.send_signal(number)
    deadline = time.monotonic() + timeout
    while any(map(_alive, tree)) and time.monotonic() < deadline:
        time.sleep(0.02)


def _alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
