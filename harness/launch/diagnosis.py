"""Examines the machine for `doctor`, and returns the findings as a JSON document.

The text report is made from that document.
"""

import re
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from harness.checks.check import RuleSet
from harness.checks.site import BASIC_CAPABILITIES
from harness.errors import UsageError
from harness.interrupts import interruptible
from harness.launch import collectors, environment, masks
from harness.launch.build import find_hipcc, projects
from harness.launch.emulator import Emulator
from harness.launch.machine import Machine, probe, saved_machine
from harness.launch.plan import (
    NO_PROFILER,
    Profiler,
    collector_of,
    find_launcher,
    identify,
    skip_for_legacy_trace,
    skip_for_missing_program,
    skip_for_prerequisite,
    too_few_gpus,
)
from harness.launch.prerequisites import PREREQUISITES, Host, why_unmet
from harness.launch.process import ToolError, ask
from harness.launch.runtime import Runtime, ask_runtime, disagreements
from harness.launch.simulation import machine_root, tools_root
from harness.launch.tools import LAUNCHER, find_tool, tool_version
from harness.launch.workloads import scripts
from harness.options import Options
from harness.profiler.known_defects import EMULATOR
from harness.profiler.preset import DEFAULT_MODE
from harness.run.record import Ending

FORMAT = 1
Document = dict[str, Any]

_NEEDED_BY_KIND: dict[str | None, str] = {"counter": "hardware_counters", "measure": "bandwidth"}


def diagnose(rule_sets: Sequence[RuleSet], options: Options) -> Document:
    env = environment.inherited(options)
    by_mode = [rules.in_mode(mode) for rules in rule_sets for mode in rules.preset.modes]
    with interruptible(), machine_root(options) as root:
        machine = probe(root, env)
        tools = tools_root(root, options)
        launcher, collector = find_launcher(tools, options, env), collector_of(options)
        profiler = identify(None if collector and options.launcher else launcher, tools, env)
        emulated = Emulator.prepare(options.emulator, machine, env) if options.emulator else None
        simulated = options.has_simulated_gpus
        runtime = Runtime(None, "was not queried, because the machine is simulated") if simulated else ask_runtime(env)
        hipcc, amd_smi = find_hipcc(), find_tool("amd-smi", root, env)
        rocprofv3 = find_tool("rocprofv3", tools, env)
        lacks = profiler.lacks(machine, options.simulate, bool(emulated))
        if collector and collector.traces:
            rocprofv3 = launcher if options.launcher else rocprofv3
            lacks = Profiler(None).lacks(machine, False, bool(emulated)) | collector.lacks(profiler.rocm)

        host = Host(
            machine,
            env,
            profiler.launcher,
            profiler.version,
            profiler.rocm,
            profiler.is_mock,
            simulated=options.simulate,
        )

        def skip_reason(rules: RuleSet) -> str | None:
            preset = rules.preset
            try:
                collection = collectors.choose(preset, options, machine, env, rules.mode or DEFAULT_MODE)
            except UsageError as error:  # the collector does not support this rule set
                return str(error)
            tool = collection.tool
            own = host if tool.mode else replace(host, launcher=None, profiler_version=None)  # as in a launch
            skip = skip_for_prerequisite(preset, tool, own) or skip_for_missing_program(
                preset, tool, own, options.simulate
            )
            skip = skip or skip_for_legacy_trace(rules.about, tool)
            instead = "; to test the installed rocprofv3 instead, add --collector rocprofv3" if rocprofv3 else ""
            no_profiler = None if profiler.launcher or not tool.mode else NO_PROFILER + instead
            no_tool = None if options.simulate else _tool_missing_for(preset.workload, hipcc)
            no_counter = (collection.skip or Ending()).message
            return (
                too_few_gpus(preset, machine, env)
                or no_profiler
                or ((tool.mode and profiler.too_old_for(rules.about)) or Ending()).message
                or no_tool
                or no_counter
                or (skip or Ending()).message
            )

        return _document(machine, lacks) | {
            "simulated": simulated,
            "kfd": {"opens": machine.kfd_error is None, "cause": machine.kfd_error},
            "masks": masks.in_force(env),
            "tools": {
                "ROCm": _tool(None, profiler.rocm),
                "hipcc": _tool(hipcc, _hipcc_version(hipcc, env) if hipcc else None),
                LAUNCHER: _tool(profiler.launcher, profiler.version) | {"trouble": profiler.trouble},
                "rocprofv3": _tool(rocprofv3, tool_version(rocprofv3, env) if rocprofv3 else None),
                "amd-smi": _tool(amd_smi, None),
                **({EMULATOR: _tool(emulated.program, emulated.version)} if emulated else {}),
            },
            "runtime": {**asdict(runtime), "disagreements": disagreements(runtime, machine)},
            "gates": {gate: why_unmet(gate, host) for gate in PREREQUISITES},
            "rule_sets": [_rule_set_entry(each, skip_reason(each), lacks) for each in by_mode],
        }


def diagnose_saved(rule_sets: Sequence[RuleSet], folder: Path) -> Document:
    """Examines a saved KFD topology. Only the GPUs are known, so tools and prerequisites are not tested."""
    machine = saved_machine(folder)
    lacks = Profiler(None).lacks(machine, simulated=False)
    entries = [_rule_set_entry(each, too_few_gpus(each.preset, machine, {}), lacks) for each in rule_sets]
    return _document(machine, lacks) | {"saved_topology": str(folder), "rule_sets": entries}


def draft_site_profile(found: Document) -> Document:
    """Returns a site profile that requires what this machine has now."""
    gpus = [gpu for gpu in found["gpus"] if gpu["accessible"]]
    archs = {gpu["arch"] for gpu in gpus}
    tools = found.get("tools", {})
    capabilities = BASIC_CAPABILITIES if tools else ("xgmi",)
    profile = {
        "format": 1,
        "gpus": len({gpu["card"] for gpu in gpus}),
        "arch": archs.pop() if len(archs) == 1 else None,
        "xgmi_peers": min((len(gpu["xgmi_peers"]) for gpu in gpus), default=0),
        "profiler": tools.get(LAUNCHER, {}).get("version"),
        "rocm": tools.get("ROCm", {}).get("version"),
        "capabilities": [name for name in capabilities if gpus and name not in found["lacks"]],
        "known_failures": [],
    }
    return {key: value for key, value in profile.items() if value is not None}


def ctest_spec(found: Document) -> Document:
    """Returns a ctest resource spec that lists the usable GPUs.

    Only the first partition of a partitioned card is listed, so that two tests never run on the same card.
    """
    usable = sorted((gpu for gpu in found["gpus"] if gpu["visible"]), key=lambda gpu: gpu["index"], reverse=True)
    numbers = sorted({gpu["card"]: gpu["index"] for gpu in usable}.values())
    return {"version": {"major": 1, "minor": 0}, "local": [{"gpus": [{"id": str(n), "slots": 1} for n in numbers]}]}


def _document(machine: Machine, lacks: Mapping[str, str]) -> Document:
    nodes = machine.topology.nodes
    gpus = [
        {
            "node": node.number,
            "index": machine.numbers.get(node),
            "arch": node.arch,
            "pci": node.pci,
            "card": node.card,
            "partitions": sum(other.card == node.card for other in nodes),
            "apu": node.apu,
            "uuid": node.uuid,
            "xgmi_peers": list(node.xgmi_peers),
            "metrics_revision": machine.metrics_revisions[node],
            "accessible": node in machine.accessible,
            "visible": node in machine.visible,
            "hip_index": machine.visible.index(node) if node in machine.visible else None,
        }
        for node in nodes
    ]
    cards = len({node.card for node in nodes})
    return {"format": FORMAT, "gpus": gpus, "cards": cards, "denied": machine.topology.denied, "lacks": dict(lacks)}


def _rule_set_entry(rule_set: RuleSet, skip_reason: str | None, lacks: Mapping[str, str]) -> Document:
    launches = rule_set.preset.has_program
    required = {check.requires or check.format for check in rule_set.checks}
    required |= {_NEEDED_BY_KIND.get(check.key) for check in rule_set.checks}
    skipped = {capability: cause for capability, cause in lacks.items() if capability in required}
    return {
        "name": rule_set.title,
        "launches": launches,
        "can_run": not (launches and skip_reason),
        "why_not": skip_reason if launches else None,
        "skips": skipped if launches else {},
    }


def _tool_missing_for(workload: str | None, hipcc: Path | None) -> str | None:
    if workload in projects() and not hipcc:
        return (
            "hipcc is needed to build the workload, but was not found; "
            "set ROCM_PATH, or build on another machine and pass --bin-dir"
        )
    if workload in scripts() and not find_spec("hip"):
        return "hip-python is not installed; install rocprof-harness[hip]"
    return None


def _tool(path: Path | None, version: str | None) -> Document:
    return {"path": path and str(path), "version": version}


def _hipcc_version(hipcc: Path, env: Mapping[str, str]) -> str | None:
    try:
        answer = ask([str(hipcc), "--version"], timeout=30, env={**env, "HIP_PLATFORM": "amd"})
    except ToolError:
        return None
    found = re.search(r"HIP version: *(\d+(\.\d+)+)", answer)
    return found[1] if found else None
