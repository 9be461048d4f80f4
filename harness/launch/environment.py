"""Chooses the profiler's settings. They are passed as environment variables, which every version reads."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path

from harness.errors import UsageError
from harness.files import shipped_json
from harness.launch import masks
from harness.launch.machine import Machine
from harness.launch.prerequisites import Host, python_bindings
from harness.launch.tools import LAUNCHER_HOMES
from harness.options import Options
from harness.profiler.preset import Preset, Setting
from harness.profiler.settings import known_to
from harness.profiler.versions import ASSUMED_VERSION, older

_OUTPUT = ("ROCPROFSYS_OUTPUT_PATH", "HARNESS_LEDGER_DIR")


def inherited(options: Options) -> dict[str, str]:
    """Returns the harness's environment without the profiler's settings, and with the user's `--env` added."""
    for name in _OUTPUT:
        if name in options.env:
            raise UsageError(
                f"--env {name}: this variable cannot be set, because the output always goes to the run folder; "
                "use --out instead"
            )
    kept = {name: value for name, value in os.environ.items() if not _is_setting(name)}
    if options.has_simulated_gpus:
        kept.pop(masks.CUDA, None)  # that mask refers to this machine's real GPUs
    return {**kept, **options.env}


def settings(
    preset: Preset, mode: str, options: Options, version: str | None, lacks: Collection[str]
) -> dict[str, str]:
    """Returns the profiler's settings: the base environment, overridden by the rule set and then by `--env`."""
    version = version or ASSUMED_VERSION
    # Without the process id in the file names, MPI ranks and child processes would overwrite each other's files.
    own_files = [Setting("ROCPROFSYS_USE_PID", "ON")]
    by_default = own_files if preset.has_program and not preset.workload else []
    by_force = own_files if options.mpi or preset.ranks or options.command else []
    is_test = preset.test_environment or bool(preset.workload and not options.command)
    chosen = {
        setting.name: setting.value
        for setting in (*base_settings(mode, is_test=is_test), *by_default, *preset.env, *by_force)
        if setting.requires not in lacks
        and not (setting.since and older(version, setting.since))
        and not (setting.before and not older(version, setting.before))
    }
    given = {name: value for name, value in chosen.items() if value is not None}
    return {**known_to(version, given), **options.env}


def for_one_gpu(preset: Preset, options: Options, machine: Machine) -> dict[str, str]:
    """For a single-GPU workload, returns a ROCPROFSYS_SAMPLING_GPUS setting that selects only its GPU.

    Polling all of a machine's GPUs can be too slow for the requested sampling rate. For any other workload, the result
    is empty.
    """
    uses_the_first = preset.workload and preset.gpus_needed == 1 and not (preset.all_gpus or preset.args)
    if not uses_the_first or options.command or not (machine.visible and machine.numbers_known):
        return {}
    return {"ROCPROFSYS_SAMPLING_GPUS": str(machine.numbers[machine.visible[0]])}


def for_prerequisites(prerequisites: Collection[str], host: Host) -> dict[str, str]:
    """Returns the environment variables that the prerequisites need, such as `HSA_XNACK=1` for `xnack`."""
    variables = {"HSA_XNACK": "1"} if "xnack" in prerequisites else {}
    if "python" in prerequisites and (folder := python_bindings(host)[0]):
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, (str(folder), host.env.get("PYTHONPATH"))))
    return variables


def for_instrumented_programs(host: Host) -> dict[str, str]:
    """Returns the LD_LIBRARY_PATH that an instrumented program needs to find the profiler's and Dyninst's libraries."""
    folders = host.in_installation("lib*/librocprof-sys-dl.so") + host.in_installation("lib*/*/libdyninstAPI_RT.so")
    path = [*(str(library.parent) for library in folders), host.env.get("LD_LIBRARY_PATH")]
    return {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, path))} if folders else {}


def output_to(folder: Path) -> dict[str, str]:
    return dict.fromkeys(_OUTPUT, str(folder))


def notes_on_ignored_settings(chosen: Mapping[str, str]) -> list[str]:
    notes = []
    if names := sorted(name for name, value in os.environ.items() if _is_setting(name) and chosen.get(name) != value):
        notes.append(
            f"the launch ignored these variables from your environment: {', '.join(names)}; "
            "pass them with --env if you want them"
        )
    if chosen.get("ROCPROFSYS_CONFIG_FILE") == "":
        files = sorted(Path(os.environ.get("HOME", "/")).glob(".rocprof*-sys*.*"))
        notes += (
            f"the launch ignored {file}; to use a config file, add --env ROCPROFSYS_CONFIG_FILE=FILE" for file in files
        )
    return notes


def _is_setting(name: str) -> bool:
    return name.startswith("ROCPROFSYS_") and name not in LAUNCHER_HOMES


def base_settings(mode: str, *, is_test: bool) -> list[Setting]:
    base = shipped_json("base-environment.json")
    variables = base["env"] | (base["tests"] if is_test else {}) | base["modes"].get(mode, {})
    return [Setting(name, value) for name, value in variables.items()]
