"""Finds the built-in workloads, and builds the command that runs one."""

import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from harness.errors import HarnessError, UsageError
from harness.files import shipped
from harness.interrupts import interruptible
from harness.launch.build import EMULATED, HOST, Target, build, projects
from harness.launch.machine import Machine
from harness.launch.plan import find_launcher
from harness.launch.project import build_programs, build_project
from harness.options import Options
from harness.profiler import plan_step
from harness.profiler.preset import Preset
from harness.text import suggestion


def scripts() -> dict[str, Path]:
    """Returns the script of each Python workload, by name. A Python workload's folder has no CMakeLists.txt."""
    found = shipped("apps").glob("*/*.py")
    return {script.parent.name: script for script in found if not (script.parent / "CMakeLists.txt").exists()}


def cpu_workloads() -> dict[str, Path]:
    """Returns the source file of each CPU workload, by name. These need no GPU, and no ROCm to build."""
    sources = sorted(path for path in (shipped("apps") / "cpu").iterdir() if path.suffix in (".cpp", ".py"))
    return {f"cpu/{source.stem}": source for source in sources}


def check_workload(rules: str, preset: Preset, bin_dir: Path | None) -> None:
    if preset.project:
        if not bin_dir and not Path(preset.project, "CMakeLists.txt").is_file():
            raise UsageError(f"{rules}: the workload {preset.project} is not a folder with a CMakeLists.txt")
        return
    if (workload := preset.workload) is None:
        raise UsageError(
            f"{rules} names no workload; give the PATH of existing output to check, or a -- COMMAND to launch"
        )
    if bin_dir and not bin_dir.is_dir():
        raise UsageError(f"--bin-dir {bin_dir}: no such folder")
    known = [*projects(), *scripts(), *cpu_workloads()]
    if not bin_dir and workload not in known:
        raise UsageError(f'{rules}: no workload is called "{workload}"; {suggestion(workload, known)}')


def workload_command(
    preset: Preset, mode: str, options: Options, machine: Machine, say: Callable[[str], None]
) -> list[str]:
    smaller = preset.simulated_args if options.simulate else preset.emulated_args if options.emulator else None
    args = preset.args if smaller is None else smaller
    if preset.project:
        source = Path(preset.project)
        return [str(_prebuilt(source.name, options.bin_dir) if options.bin_dir else build_project(source, say)), *args]
    assert preset.workload
    if preset.workload in cpu_workloads():
        source = cpu_workloads()[preset.workload]
        if source.suffix == ".py":
            return [str(source), *args] if mode == "python" else [sys.executable, str(source), *args]
        prebuilt = options.bin_dir and options.bin_dir / preset.workload
        program = prebuilt if prebuilt and prebuilt.is_file() else build_project(source.parent, say, source.stem)
        return [str(program.absolute()), *args]
    if script := scripts().get(preset.workload):
        return [sys.executable, str(script), *args]
    if options.bin_dir:
        return [str(_prebuilt(preset.workload, options.bin_dir)), *args]
    [program] = build([preset.workload], _simulated_target(options) or Target.amd(machine), say)
    return [str(program), *args]


def plan_argument(preset: Preset, folder: Path) -> list[str]:
    """Writes the rule set's `plan` for the workload to a JSON file, and returns the file's path as an argument list.

    The JSON is not passed directly, because quotes in an argument make some profiler versions abort.
    """
    if preset.plan is None:
        return []
    (folder / plan_step.FILE_NAME).write_bytes(msgspec.json.encode(preset.plan))
    return [str(folder / plan_step.FILE_NAME)]


def build_ahead(presets: Iterable[Preset], options: Options, say: Callable[[str], None]) -> None:
    """Builds the workloads of many launches in one parallel build, which is faster than building them one by one.

    A workload is not built here if its launch might be skipped, for example for lack of a GPU. Build errors are
    ignored, because the launch that needs the workload builds it again and reports them.
    """
    if options.command or options.bin_dir:
        return
    wanted = {preset.workload for preset in presets if preset.workload}
    if len(for_gpus := sorted(wanted & projects().keys())) > 1 and (target := _simulated_target(options)):
        with interruptible(), suppress(HarnessError, OSError):
            build(for_gpus, target, say)
    if len(wanted & cpu_workloads().keys()) > len(cpu_workloads()) / 2:
        with interruptible(), suppress(HarnessError, OSError):
            if options.launcher or (not options.simulate and find_launcher(Path("/"), options, os.environ)):
                build_programs(shipped("apps") / "cpu", say)


def _simulated_target(options: Options) -> Target | None:
    return HOST if options.simulate else EMULATED if options.emulator else None


def _prebuilt(workload: str, bin_dir: Path) -> Path:
    for program in (bin_dir / workload / workload, bin_dir / workload):
        if program.is_file() and os.access(program, os.X_OK):
            return program.absolute()
    raise UsageError(
        f"--bin-dir {bin_dir}: this folder has no program {workload}; build it with `rocprof-harness build --out DIR`"
    )
