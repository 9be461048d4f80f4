"""Compares this machine with a site profile. Nothing is built or launched, so it is quick enough for a Slurm epilog."""

from collections.abc import Mapping
from datetime import datetime, timezone
from pathlib import Path

from msgspec.structs import replace

from harness.checks.site import Site, check_machine, describes_a_machine
from harness.errors import HarnessError, UsageError
from harness.interrupts import interruptible
from harness.launch import environment, masks
from harness.launch.machine import Machine, host_name, probe
from harness.launch.plan import NO_PROFILER, collector_of, find_launcher, identify
from harness.launch.prerequisites import Host, unmet_prerequisites
from harness.launch.simulation import machine_root, tools_root
from harness.launch.tools import find_tool
from harness.launch.versions import system_versions
from harness.options import Options
from harness.profiler.tool import DEFAULT_TOOL
from harness.result import Finding, Reason, Result, RunInfo, Status
from harness.run.record import RunRecord
from harness.text import counted


def check_site(site: Site, options: Options) -> Result:
    """Compares this machine with a site profile.

    Device masks are ignored, because in a Slurm epilog they belong to the job that has just ended.
    """
    if not describes_a_machine(site):
        raise UsageError(
            f"the site profile {site.name} has no requirement on GPUs, versions or capabilities, "
            "so every machine would pass"
        )
    env = masks.without(environment.inherited(options))
    started = datetime.now(timezone.utc).isoformat(timespec="seconds")
    record = RunRecord("", host_name(), started, simulated=options.has_simulated_gpus)
    with interruptible(), machine_root(options) as root:
        try:
            machine = probe(root, env, ask_amd_smi=False)
        except HarnessError as error:  # a driver that does not answer is the node's fault
            checks, versions = [Finding("site-gpus", Status.FAIL, str(error), Reason.CORRUPT)], {}
        else:
            record, skips = _record_and_skips(record, machine, tools_root(root, options), options, env)
            checks, versions = check_machine(site, record, skips), system_versions(machine)
    info = RunInfo(
        site.name,
        record.host,
        started,
        record.versions.get("profiler"),
        record.versions.get("rocm"),
        record.simulated,
        versions={name: version for name, version in versions.items() if version},
    )
    return Result(tuple(checks), (info,))


def _record_and_skips(
    record: RunRecord, machine: Machine, tools: Path, options: Options, env: Mapping[str, str]
) -> tuple[RunRecord, list[Finding]]:
    """Describes this machine as a launch would, without launching anything.

    It returns the contents of `run.json`, and the findings with which a launch would be skipped if it lacked GPUs or
    the profiler. The site profile is then applied to both.
    """
    collector, launcher = collector_of(options), find_launcher(tools, options, env)
    if collector and not options.launcher:
        launcher = find_tool(collector.name, tools, env)
    profiler = identify(None if collector else launcher, tools, env)
    host = Host(
        machine, env, profiler.launcher, profiler.version, profiler.rocm, profiler.is_mock, simulated=options.simulate
    )
    lacks = profiler.lacks(machine, options.simulate, bool(options.emulator))
    versions = {"profiler": profiler.version, "rocm": profiler.rocm}
    record = replace(
        record,
        versions={tool: version for tool, version in versions.items() if version},
        gpus=machine.gpus(),
        lacks=lacks | (collector.lacks(profiler.rocm) if collector else {}),
        collector=collector.name if collector else DEFAULT_TOOL,
        closed_gates=unmet_prerequisites(host),
    )
    usable = machine.no_access or f"{record.host} has {counted(len(machine.usable_cards), 'usable card')}"
    skips = [Finding("site-gpus", Status.SKIP, usable, Reason.NO_GPU)]
    if not launcher or profiler.trouble:
        absent = f"{collector.name} is not on the PATH or in ROCm's bin folder" if collector else NO_PROFILER
        skips.insert(0, Finding("site-profiler", Status.SKIP, profiler.trouble or absent, Reason.NO_PROFILER))
    return record, skips
