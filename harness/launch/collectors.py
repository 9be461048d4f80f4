"""The tools that read hardware counters, and what to ask of each."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.artifacts.counters.families import absence, spellings
from harness.artifacts.counters.files import PMUS, perf_file_name
from harness.artifacts.record import Ending
from harness.errors import UsageError
from harness.launch.folders import DEFAULT_OUT
from harness.launch.machine import Machine
from harness.launch.options import LaunchOptions
from harness.launch.tools import find_tool, require_program
from harness.launch.topology import SYSFS, Node
from harness.profiler.versions import older
from harness.result import Reason
from harness.ruleset.preset import Preset

ROCPROF_SYS = "rocprof-sys"
PERF_LAUNCHES = 100
"""perf counts a whole process, so the kernel must far outweigh the set-up."""

_ROCM_THAT_DEPRECATES_CSV = "10.2"
_PMU_FOLDER = "sys/bus/event_source/devices"
_FIRST_ROCPROF_SUPPORTS = ("gfx8", "gfx90", "gfx94")


@dataclass(frozen=True)
class Collection:
    """How one launch gets its counters. The default asks for none."""

    collector: str = ROCPROF_SYS
    tool: Path | None = None
    """The program to launch with, in place of rocprof-sys-run."""
    events: tuple[str, ...] = ()
    """As the collector spells them."""
    kernels: tuple[str, ...] = ()
    gpu: int = 0
    """As perf numbers it."""
    lacks: Mapping[str, str] = field(default_factory=dict)
    """The counters that were not asked for, each with the cause."""
    skip: Ending | None = None

    @property
    def settings(self) -> dict[str, str]:
        asks = self.collector == ROCPROF_SYS and self.events
        return {"ROCPROFSYS_ROCM_EVENTS": ",".join(self.events)} if asks else {}

    def commands(self, program: Sequence[str], folder: Path, rocm: str | None) -> list[list[str]]:
        """For a collector other than rocprof-sys. Writes its input file, if it reads one."""
        tool = str(self.tool)
        if self.collector == "perf":
            events = [word for event in self.events for word in ("-e", event)]
            stat = [tool, "stat", "-x", ",", "-C", str(self.gpu), *events, "-o"]
            return [
                [*stat, str(folder / perf_file_name(kernel)), "--", *program, *_only(kernel)] for kernel in self.kernels
            ]
        wanted = folder / "counters.txt"
        wanted.write_text(f"pmc: {' '.join(self.events)}\n")
        if self.collector == "rocprofv3":
            output = "rocpd" if rocm and not older(rocm, _ROCM_THAT_DEPRECATES_CSV) else "csv"
            return [[tool, "-i", str(wanted), "--output-format", output, "-d", str(folder), "--", *program]]
        return [[tool, "-i", str(wanted), "-o", str(folder / "rocprof.csv"), "--stats", *program]]


def choose(preset: Preset, options: LaunchOptions, machine: Machine, env: Mapping[str, str]) -> Collection:
    """`--collector` is for rule sets that are about counters. A simulated machine has only its stand-in profiler."""
    if not preset.counters or options.simulate:
        return Collection()
    _refuse_wrong_calls(preset, options)
    node = next(iter(machine.visible), None)
    collection = Collection(options.collector, _tool(options, machine, env), kernels=preset.kernels)
    if options.collector == "perf":
        collection = _with_perf_events(collection, preset.counters, machine, node)
    else:
        collection = _with_events(collection, preset.counters, machine, node)
    return replace(collection, skip=_obstacle(collection, node))


def _only(kernel: str) -> list[str]:
    """A counter workload calls its kernels NAME_kernel and NAME_control, and can run one alone."""
    return ["--only", kernel.rpartition("_")[2], "--launches", str(PERF_LAUNCHES)]


def _refuse_wrong_calls(preset: Preset, options: LaunchOptions) -> None:
    if options.mpi and options.collector != ROCPROF_SYS:
        raise UsageError(f"--mpi works with {ROCPROF_SYS} alone; leave out --collector {options.collector}")
    if options.collector == "perf" and not preset.kernels:
        raise UsageError('--collector perf runs each kernel by itself, so the counter checks must name a "kernel"')
    if options.collector == "rocprof":
        out = str((options.out or DEFAULT_OUT).absolute())
        if re.search(r"[^\w/.,+@=:-]", out):
            raise UsageError(f"rocprof gives {out} to a shell unquoted; choose an --out without spaces or symbols")
        if unsafe := [word for word in (*options.command, *preset.args) if re.search(r'["$`\\]', word)]:
            raise UsageError(f"rocprof would let a shell interpret {unsafe[0]}; put the command in a script")


def _tool(options: LaunchOptions, machine: Machine, env: Mapping[str, str]) -> Path | None:
    if options.collector == ROCPROF_SYS:
        return None
    if options.launcher:
        return require_program(str(options.launcher), "--launcher", env, beside_us=True)
    return find_tool(options.collector, machine.root, env)


def _with_events(collection: Collection, counters: Sequence[str], machine: Machine, node: Node | None) -> Collection:
    arch = node.arch if node else "an unknown GPU"
    lacks = {counter: cause for counter in counters if (cause := absence(counter, arch))}
    events = [spellings(counter, arch)[0] for counter in counters if counter not in lacks]
    nodes = machine.topology.nodes
    # rocprof-sys aborts when any GPU, even an idle one, lacks a counter that is not meant for one GPU alone.
    if collection.collector == ROCPROF_SYS and node and any(other.arch != arch for other in nodes):
        events = [f"{event}:device={nodes.index(node)}" for event in events]
    return replace(collection, events=tuple(dict.fromkeys(events)), lacks=lacks)


def _with_perf_events(
    collection: Collection, counters: Sequence[str], machine: Machine, node: Node | None
) -> Collection:
    pmu = next(filter(Path.is_dir, (machine.root / _PMU_FOLDER / name for name in PMUS)), None)
    if not pmu:
        cause = f"/{_PMU_FOLDER} has neither {' nor '.join(PMUS)}; load the perf-dkms module"
        return replace(collection, lacks=dict.fromkeys(counters, cause))
    offered = {event.name.upper(): f"{pmu.name}/{event.name}/" for event in pmu.glob("events/*")}
    events, lacks = [], {}
    for counter in counters:
        if found := [offered[name.upper()] for name in spellings(counter) if name.upper() in offered]:
            events.append(found[0])
        else:
            lacks[counter] = f"the PMU {pmu.name} lists no event for {counter}"
    gpu = _place_among_gpus(machine, node) if node else 0
    return replace(collection, events=tuple(dict.fromkeys(events)), lacks=lacks, gpu=gpu)


def _place_among_gpus(machine: Machine, node: Node) -> int:
    """The module takes perf's CPU number for a GPU's, and counts those kept from us too. KFD lists the CPUs first."""
    listed = sum(entry.name.isdecimal() for entry in (machine.root / SYSFS / "nodes").iterdir())
    return max(0, node.number - (listed - len(machine.topology.nodes) - machine.topology.denied))


def _obstacle(collection: Collection, node: Node | None) -> Ending | None:
    if collection.collector != ROCPROF_SYS and not collection.tool:
        message = (
            f"{collection.collector} is not on the PATH or in ROCm's folder; install it, or name it with --launcher"
        )
        return Ending("skipped", reason=Reason.NO_PROFILER.value, message=message)
    if collection.collector == "rocprof" and node and not node.arch.startswith(_FIRST_ROCPROF_SUPPORTS):
        message = f"the first rocprof does not support {node.arch}; use --collector rocprofv3"
    elif not collection.events:
        message = "; ".join(dict.fromkeys(collection.lacks.values()))
    else:
        return None
    return Ending("skipped", reason=Reason.UNSUPPORTED.value, message=message)
