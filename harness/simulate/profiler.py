"""Implements a mock of `rocprof-sys-run`, which profiles a program that was built for the `host` back end."""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NoReturn

from harness.errors import UsageError
from harness.launch.machine import probe
from harness.launch.program import kind_of
from harness.profiler.wrappers import leaves_no_files
from harness.simulate.activity import Activity, Event
from harness.simulate.console import end_with, say
from harness.simulate.driver import Driver
from harness.simulate.root import Root
from harness.simulate.settings import BadSetting, Settings

_USAGE = "Usage: rocprof-sys-run <OPTIONS> -- <COMMAND> <ARGS>"
_PR_SET_PDEATHSIG = 1


def main(path: str) -> NoReturn:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    root = Root.open(Path(path))
    command = _parse(sys.argv[1:], root)
    settings = Settings.read(root.machine)
    _announce(settings)
    try:
        runtime = root.host_runtime(_visible(root))
    except UsageError as error:
        say("critical", str(error))
        end_with(error.exit_code)
    driver = Driver.read(root)
    with tempfile.TemporaryDirectory(dir=root.path) as scratch:
        log = Path(scratch, "calls.jsonl")
        log.touch()
        start = _now()
        pid, status = _run(command, {**os.environ, **runtime, "HARNESS_HOST_CALLS": str(log)})
        lifetime = Event(start, _now(), pid, Path(command[0]).name)
        activities = Activity.by_process(log, root.machine, pid)
    if -status not in (signal.SIGTERM, signal.SIGKILL) and _is_recorded(command[0]):
        from harness.simulate.finalize import finalize  # Imported late, to keep `--version` fast.

        finalize(settings, driver, activities, command, lifetime, status)
    end_with(status)


def _is_recorded(program: str) -> bool:
    """True if the real profiler would record this program.

    The real profiler does not record a statically linked program, or a program that a shell or `env` starts.
    """
    path = Path(shutil.which(program) or program)
    if (kind := kind_of(path)) == "script":
        program = os.fsdecode(path.read_bytes()[2:].split()[0])
    return kind != "static" and not leaves_no_files(program)


def _parse(arguments: list[str], root: Root) -> list[str]:
    first = arguments[0] if arguments else ""
    if first == "--version":
        print(f"rocprof-sys-run {_version(root.machine.profiler)}")
        sys.exit(0)
    if first in ("-h", "--help"):
        print(f"[rocprof-sys-run] {_USAGE}\nThis is a mock. It reads only the ROCPROFSYS_* settings.")
        sys.exit(0)
    if first != "--" and first.startswith("-"):
        sys.exit(f"Unrecognized command line option '{first.lstrip('-')}'")
    command = arguments[1:] if first == "--" else arguments
    if not command:
        sys.exit(_USAGE)
    return command


def _version(number: str) -> str:
    return f"v{number} (tag: v{number}, simulated by rocprof-harness)"


def _announce(settings: Settings) -> None:
    machine = settings.machine
    print(f"rocprof-sys {_version(machine.profiler)}", file=sys.stderr, flush=True)
    if settings.text("TRACE_LEGACY") and machine.profiler_has("ROCPROFSYS_TRACE_LEGACY"):
        say("warning", "# DEPRECATION NOTICE:")
        say("warning", "#   ROCPROFSYS_TRACE_LEGACY is deprecated!")
    if not machine.gpus:
        print("ROCPROFSYS: ROCPROFSYS_USE_AMD_SMI=false", file=sys.stderr, flush=True)
    if settings.text("ROCM_EVENTS"):
        say("info", "A simulated GPU has no hardware counters, so ROCPROFSYS_ROCM_EVENTS records nothing")
    try:
        settings.metrics(), settings.period(), settings.sampled_gpus(), settings.seconds("TRACE_DURATION")
    except BadSetting as error:
        say("critical", str(error))
        end_with(-signal.SIGSEGV)


def _now() -> int:
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME)


def _visible(root: Root) -> list[str]:
    return [node.pci for node in probe(root.path, os.environ).visible] if root.fault else []


def _run(command: list[str], environment: dict[str, str]) -> tuple[int, int]:
    """Runs the workload, and returns its process id and exit status.

    The real launcher replaces itself with the workload. The mock runs the workload as a child, so it forwards SIGINT to
    the child, and makes the kernel kill the child if the mock dies.
    """
    prctl = ctypes.CDLL(None).prctl
    try:
        workload = subprocess.Popen(
            command, env=environment, close_fds=False, preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        )
    except OSError:
        sys.exit(255)
    signal.signal(signal.SIGINT, lambda number, _: workload.send_signal(number))
    return workload.pid, workload.wait()
