"""Creates a simulated machine.

It runs `harness.simulate` as a separate process, so that the code that checks runs never imports the simulation.
"""

import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from harness.errors import HarnessError, UsageError
from harness.launch import process
from harness.launch.folders import cache_folder
from harness.launch.machine import Machine, host_name
from harness.options import Options


@contextmanager
def machine_root(options: Options, within: Path | None = None) -> Iterator[Path]:
    """Yields the root folder of the machine to launch on: `/`, or the temporary root of a simulated machine."""
    if options.emulator and (options.simulate or options.simulate_machine):
        raise UsageError(
            "--emulator cannot be combined with --simulate or --simulate-machine, because it emulates its own machine"
        )
    machine = "emulated" if options.emulator else options.simulate_machine
    requested = {"gpus": options.simulate_gpus, "machine": machine, "inject": _fault_here(options)}
    flags = [f"--{name}={value}" for name, value in requested.items() if value is not None]
    if not options.has_simulated_gpus:
        if flags or options.inject:
            raise UsageError("--simulate-gpus, --simulate-machine and --inject need --simulate or --emulator")
        yield Path("/")
        return
    # /tmp is avoided, because it may be mounted noexec and other nodes cannot see it.
    with tempfile.TemporaryDirectory(dir=within or cache_folder("machines"), ignore_cleanup_errors=True) as root:
        _run_module("__main__", [root, *flags], "the process that creates the simulated machine")
        yield Path(root)


def tools_root(root: Path, options: Options) -> Path:
    """Returns the file system root under which to look for the profiler and ROCm.

    It is normally the machine's `root`, which may be simulated. The emulator uses the real tools, so there it is `/`.
    """
    return Path("/") if options.emulator else root


def _fault_here(options: Options) -> str | None:
    """Returns the fault to inject on this node, if any. `--inject FAULT@NODE` applies only to the named node."""
    fault, at, node = (options.inject or "").partition("@")
    if not at:
        return options.inject
    if node in (host_name(), host_name().partition(".")[0]):
        return fault
    if "SLURMD_NODENAME" not in os.environ:
        raise UsageError(f"--inject {options.inject}: the fault is for {node}, but this node is {host_name()}")
    return None


def virtual_gpus(machine: Machine, env: Mapping[str, str], *, emulated: bool) -> dict[str, str]:
    """Returns the environment variables that give a real profiler virtual GPUs. Their library must be built first."""
    arguments = [str(machine.root), "emulated" if emulated else "virtual", *(node.pci for node in machine.visible)]
    variables: dict[str, str] = json.loads(
        _run_module("virtual_gpus", arguments, "the process that creates the virtual GPUs", env)
    )
    return variables


def _run_module(module: str, arguments: list[str], description: str, env: Mapping[str, str] | None = None) -> str:
    try:
        return process.ask([*process.python_main(f"harness.simulate.{module}"), *arguments], timeout=120, env=env)
    except process.ToolError as error:
        if error.status == UsageError.exit_code:
            raise UsageError(error.last_line) from error
        raise HarnessError(f"{description} {error}") from error
