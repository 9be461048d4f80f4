"""Decides before a launch whether it can run on this machine, and with which profiler and GPUs."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath

from msgspec import Struct

from harness.errors import UsageError
from harness.launch import emulator, environment, masks
from harness.launch.collectors import Collection
from harness.launch.machine import Machine
from harness.launch.prerequisites import Host, why_unmet
from harness.launch.process import ToolError, ask
from harness.launch.tools import LAUNCHER, file_version, find_tool, named_launcher, rocm_version
from harness.options import Options
from harness.profiler.names import SIMULATED
from harness.profiler.preset import BASELINE, Preset
from harness.profiler.tool import DEFAULT_TOOL, Tool, tools
from harness.profiler.versions import ASSUMED_VERSION, missing_capabilities
from harness.result import Reason
from harness.run.capabilities import missing_before_launch
from harness.run.record import Ending
from harness.run.versions import commit_in
from harness.scratch import scratch_folder

_VERSION_TIMEOUT = 20
NO_PROFILER = (
    f"{LAUNCHER} is not on the PATH or in ROCm's bin folder; install rocprofiler-systems, "
    "or give its location with --launcher, ROCPROFSYS_BUILD_DIR or ROCPROFSYS_INSTALL_DIR"
)


class Profiler(Struct, frozen=True):
    launcher: Path | None
    version: str | None = None
    rocm: str | None = None
    trouble: str | None = None
    """The error message if the launcher's `--version` failed or printed no version."""
    is_mock: bool = False
    commit: str | None = None

    def lacks(self, machine: Machine, simulated: bool, emulated: bool = False) -> dict[str, str]:
        is_modelled = emulated or (simulated and not self.is_mock)  # simulated GPUs support every metric
        driver = None if is_modelled else file_version(machine.root / "sys/module/amdgpu/version")
        lacks = missing_before_launch(machine.gpus(), self.version, driver, simulated)
        return lacks | (emulator.LACKS if emulated else {})

    def too_old_for(self, capabilities: Sequence[str]) -> Ending | None:
        for name, cause in missing_capabilities(self.version).items():
            if name in capabilities:
                return Ending("skipped", reason=Reason.UNSUPPORTED.value, message=cause, capability=name)
        return None


def find_launcher(root: Path, options: Options, env: Mapping[str, str]) -> Path | None:
    return named_launcher(options.launcher, {} if options.simulate else env) or find_tool(LAUNCHER, root, env)


def collector_of(options: Options) -> Tool | None:
    """Returns the tool that `--collector` selects in place of rocprof-sys, or None.

    With `--simulate` it is always None.
    """
    tool = tools()[options.collector]
    return None if tool.mode or options.simulate else tool


def identify(launcher: Path | None, root: Path, env: Mapping[str, str], timeout: float | None = None) -> Profiler:
    rocm = rocm_version(root, env, launcher)
    if not launcher:
        return Profiler(None, rocm=rocm)
    # A wrapper script that ignores --version may run the profiler, so send any output to a temporary folder.
    with scratch_folder("the profiler's output") as scratch:
        try:
            answer = ask(
                [str(launcher), "--version"],
                timeout=min(timeout or _VERSION_TIMEOUT, _VERSION_TIMEOUT),
                env={**env, **environment.output_to(scratch)},
            )
        except ToolError as error:
            return Profiler(launcher, rocm=rocm, trouble=f"`{launcher} --version` {error}")
    if found := re.search(r"(?:rocprof\S*(?: version)? v?|\bv|^)(\d+\.\d+(?:\.\d+)?)", answer):
        return Profiler(launcher, found[1], rocm, is_mock=SIMULATED in answer, commit=commit_in(answer))
    return Profiler(launcher, rocm=rocm, trouble=f"`{launcher} --version` printed no version")


def chosen_gpus(options: Options) -> tuple[tuple[int, ...] | None, str]:
    """Returns the indices of the GPUs to launch on, and where that choice came from, for use in messages.

    The choice comes from `--gpus`, or else from ctest's resource spec. The indices are None if neither names a GPU.
    """
    if options.gpus is not None:
        return options.gpus, "--gpus"
    groups = [
        value for name, value in sorted(os.environ.items()) if re.fullmatch(r"CTEST_RESOURCE_GROUP_\d+_GPUS", name)
    ]
    ids = re.findall(r"id:([^,;]*)", ";".join(groups))
    if not all(map(str.isdecimal, ids)):
        raise UsageError(
            f"ctest's resource spec names the GPUs {', '.join(ids)}; each id must be the profiler's index of a GPU"
        )
    return tuple(map(int, ids)) or None, "ctest's resource spec"


def early_skip(
    preset: Preset,
    options: Options,
    machine: Machine,
    launcher: Path | None,
    env: Mapping[str, str],
    collection: Collection,
) -> Ending | None:
    """Returns why the launch must be skipped, such as too few GPUs or no profiler. Returns None if it can go ahead.

    Some workloads print their own message if they have too few GPUs, which the rule set matches with `skip_on`. Such a
    workload is launched even if only one GPU is usable.
    """
    workload_decides = len(machine.usable_cards) == 1 and preset.skip_on and not options.command
    if not workload_decides and (cause := too_few_gpus(preset, machine, env)):
        advice = "; if the ranks will run on other machines, add --force" if options.mpi else ""
        return Ending("skipped", reason=Reason.NO_GPU.value, message=cause + advice)
    if collection.skip:
        return collection.skip
    is_profilers_own = PurePath(next(iter(options.command or preset.command), "")).name.startswith("rocprof-sys")
    needs_profiler = is_profilers_own or preset.formats or "real_profiler" in preset.requires
    if launcher or (collection.tool.mode == BASELINE and not needs_profiler):
        return None
    return Ending("skipped", reason=Reason.NO_PROFILER.value, message=NO_PROFILER)


def prerequisites_of(preset: Preset, tool: Tool) -> list[str]:
    needs_mpi = preset.ranks and "shmem" not in preset.requires
    return [*preset.requires, *(["mpi"] if needs_mpi else []), *([tool.prerequisite] if tool.prerequisite else [])]


def skip_for_prerequisite(preset: Preset, tool: Tool, host: Host) -> Ending | None:
    for prerequisite in prerequisites_of(preset, tool):
        if cause := why_unmet(prerequisite, host):
            message = f"the launch requires {prerequisite}, but {cause}"
            return Ending("skipped", reason=Reason.CLOSED_GATE.value, message=message, capability=prerequisite)
    return None


def skip_for_legacy_trace(about: Sequence[str], tool: Tool) -> Ending | None:
    """Skips a rule set that tests rocprof-sys's legacy trace, if `--collector` selects another profiler.

    Other profilers have no legacy trace, so the launch would test nothing new. Returns None if there is no skip.
    """
    if tool.mode or "legacy_trace" not in about:
        return None
    message = f"{tool.name} does not write a legacy trace; only {DEFAULT_TOOL} does"
    return Ending("skipped", reason=Reason.UNSUPPORTED.value, message=message, capability="legacy_trace")


def skip_for_missing_program(preset: Preset, tool: Tool, host: Host, simulated: bool) -> Ending | None:
    program = tool.program(host.profiler_version or ASSUMED_VERSION, preset)
    if not program or host.find_profiler_program(program):
        return None
    message = f"there is no {program} beside {host.launcher}; install the complete rocprofiler-systems package"
    if simulated and host.launcher and host.launcher.is_relative_to(host.machine.root):
        message = f"the mock profiler does not imitate {program}; give the real profiler's path with --launcher"
    return Ending("skipped", reason=Reason.NO_PROFILER.value, message=message)


def too_few_gpus(preset: Preset, machine: Machine, env: Mapping[str, str]) -> str | None:
    usable = len(machine.usable_cards)
    if usable >= preset.gpus_needed:
        return None
    if machine.no_access:
        return machine.no_access
    if not usable:
        return f"{masks.as_text(env)} hides all {len(machine.accessible)} GPUs; correct the mask or unset it"
    total = len({node.card for node in machine.topology.nodes}) + machine.topology.denied
    advice = (
        "use a machine with more GPUs"
        if total < preset.gpus_needed
        else "allow more GPUs in --gpus, the device masks or the job's allocation"
    )
    return f"the launch needs {preset.gpus_needed} GPUs, but can use only {usable}; {advice}"
