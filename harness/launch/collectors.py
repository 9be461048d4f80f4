"""Chooses the profiling tool for a launch, and the hardware counters to request from it."""

from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from harness.errors import UsageError
from harness.launch.folders import DEFAULT_OUT
from harness.launch.machine import Machine
from harness.launch.simulation import tools_root
from harness.launch.tools import find_tool, require_program
from harness.launch.topology import SYSFS
from harness.options import Options
from harness.profiler.preset import DEFAULT_MODE, Preset
from harness.profiler.tool import DEFAULT_TOOL, Device, Tool, collectors, modes, tools
from harness.result import Reason
from harness.run.record import Ending
from harness.text import suggestion


class Collection(Struct, frozen=True):
    """The profiling tool that a launch uses, and the hardware counters that it requests."""

    tool: Tool
    device: Device
    executable: Path | None = None
    """The path of the tool's executable, such as `rocprofv3`. It is None for rocprof-sys."""
    events: tuple[str, ...] = ()
    lacks: Mapping[str, str] = field(default_factory=dict)
    """The hardware counters that could not be requested, each with the reason."""
    skip: Ending | None = None


def choose(
    preset: Preset, options: Options, machine: Machine, env: Mapping[str, str], mode: str = DEFAULT_MODE
) -> Collection:
    device = _device(machine)
    if options.collector not in collectors():
        raise UsageError(f'no collector is called "{options.collector}"; {suggestion(options.collector, collectors())}')
    tool = tools()[options.collector]
    if tool.mode or options.simulate or not (tool.traces or preset.counters):
        tool = modes()[mode]
    if options.mpi and not tool.traces:
        raise UsageError(f"--mpi does not work with {tool.name}; leave out --collector {tool.name}")
    tool.refuse(preset, options.command, (options.out or DEFAULT_OUT).absolute())
    collection = Collection(tool, device, _executable(tool, options, machine, env))
    if preset.counters and not options.has_simulated_gpus:
        events, lacks = tool.events(preset.counters, device)
        collection = replace(collection, events=tuple(dict.fromkeys(events)), lacks=lacks)
    return replace(collection, skip=_skip_for_tool(collection, options, mode))


def _device(machine: Machine) -> Device:
    if not machine.visible:
        return Device(machine.root, "an unknown GPU")
    node, nodes = machine.visible[0], machine.topology.nodes
    listed = sum(entry.name.isdecimal() for entry in (machine.root / SYSFS / "nodes").iterdir())
    cpus = listed - len(nodes) - machine.topology.denied  # KFD lists the CPU nodes first
    mixed = any(other.arch != node.arch for other in nodes)
    return Device(machine.root, node.arch, nodes.index(node), max(0, node.number - cpus), mixed)


def _executable(tool: Tool, options: Options, machine: Machine, env: Mapping[str, str]) -> Path | None:
    if tool.mode:
        return None
    if options.launcher:
        return require_program(str(options.launcher), "--launcher", env, try_cwd=True)
    return find_tool(tool.name, tools_root(machine.root, options), env)


def _skip_for_tool(collection: Collection, options: Options, mode: str) -> Ending | None:
    tool = collection.tool
    if not tool.mode and mode != DEFAULT_MODE:
        message = f"{tool.name} does not support the mode {mode}, which needs {DEFAULT_TOOL}"
        return Ending("skipped", reason=Reason.UNSUPPORTED.value, message=message)
    if options.emulator and not tool.traces:
        message = f"{tool.name} reads only hardware counters, and the emulator has none"
        return Ending("skipped", reason=Reason.UNSUPPORTED.value, message=message, capability="hardware_counters")
    if not tool.mode and not collection.executable:
        message = (
            f"{tool.name} is not on the PATH or in ROCm's bin folder; install it, or give its path with --launcher"
        )
        return Ending("skipped", reason=Reason.NO_PROFILER.value, message=message)
    if cause := tool.why_unsupported(collection.device.arch):
        return Ending("skipped", reason=Reason.UNSUPPORTED.value, message=cause)
    if collection.lacks and not collection.events:
        message = "; ".join(dict.fromkeys(collection.lacks.values()))
        return Ending("skipped", reason=Reason.UNSUPPORTED.value, message=message, capability=min(collection.lacks))
    return None
