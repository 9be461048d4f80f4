"""The built-in workloads, and the command that runs one."""

from __future__ import annotations

import difflib
import os
import sys
from collections.abc import Callable
from pathlib import Path

from harness.errors import UsageError
from harness.files import shipped
from harness.launch.build import Target, build
from harness.launch.machine import Machine
from harness.launch.options import LaunchOptions
from harness.ruleset.preset import Preset


def compiled_workloads() -> list[str]:
    return sorted(name for name in _folders() if (shipped("apps") / name / "CMakeLists.txt").is_file())


def script_of(workload: str) -> Path | None:
    """A workload in Python is a folder with one script and no CMake project."""
    if workload not in _folders() or workload in compiled_workloads():
        return None
    return next((shipped("apps") / workload).glob("*.py"), None)


def check_workload(rules: str, workload: str | None, bin_dir: Path | None) -> None:
    if workload is None:
        raise UsageError(f"{rules} names no workload; give it output to check (PATH) or a program to run (-- COMMAND)")
    if bin_dir and not bin_dir.is_dir():
        raise UsageError(f"--bin-dir {bin_dir}: no such folder")
    if not (bin_dir or script_of(workload)):
        require_compiled(workload)


def require_compiled(workload: str) -> None:
    known = compiled_workloads()
    if workload not in known:
        near = difflib.get_close_matches(workload, known, n=1)
        advice = f"did you mean {near[0]}?" if near else f"there are {', '.join(known)}"
        raise UsageError(f"no workload named {workload} can be built; {advice}")


def workload_command(preset: Preset, options: LaunchOptions, machine: Machine, say: Callable[[str], None]) -> list[str]:
    assert preset.workload
    args = preset.simulated_args if options.simulate and preset.simulated_args is not None else preset.args
    if script := script_of(preset.workload):
        return [sys.executable, str(script), *args]
    if options.bin_dir:
        return [str(_prebuilt(preset.workload, options.bin_dir)), *args]
    return [str(build(preset.workload, Target.of(machine, options.simulate), say)), *args]


def _prebuilt(workload: str, bin_dir: Path) -> Path:
    for program in (bin_dir / workload / workload, bin_dir / workload):
        if program.is_file() and os.access(program, os.X_OK):
            return program.absolute()
    raise UsageError(f"--bin-dir {bin_dir}: it holds no program {workload}; `rocprof-harness build --out DIR` makes it")


def _folders() -> set[str]:
    return {path.name for path in shipped("apps").iterdir()} - {"common", "backends"}
