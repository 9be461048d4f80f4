"""One launch, from the probe to a filled run folder."""

import re
import socket
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timezone
from importlib.metadata import version
from pathlib import Path

import psutil

from harness.checks.check import RuleSet
from harness.errors import HarnessError, UsageError
from harness.interrupts import interruptible
from harness.launch import collectors, environment, masks, mpi, process, simulation, smi
from harness.launch.build import build_virtual_gpus, missing_rocm_headers
from harness.launch.folders import check_out, new_run_folder, plain_path
from harness.launch.machine import Machine, probe
from harness.launch.plan import NO_PROFILER, Profiler, chosen_gpus, find_launcher, identify, obstacle
from harness.launch.program import Family, kind_of
from harness.launch.tools import find_tool, require_program
from harness.launch.workloads import check_workload, workload_command
from harness.launch.writing import Writing
from harness.options import Options
from harness.profiler.tool import Request
from harness.profiler.versions import ASSUMED_VERSION
from harness.run.lacks import formats_turned_off
from harness.run.log import FILE_NAME as LOG
from harness.run.record import Ending, RunRecord

Say = Callable[[str], None]
_CONTROL_CODES = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x1f\x7f-\x9f]")


def launch(rules: RuleSet, options: Options, progress: Say, repeat: str | None = None) -> Path:
    """Fills and returns a new run folder. KeyboardInterrupt has the folder as its argument, once there is one."""
    try:
        with interruptible(), simulation.machine_root(options) as root:
            return _Launch(rules, options, root, progress, repeat).fill_folder()
    except OSError as error:
        raise HarnessError(f"{error.filename or rules.name}: {error.strerror}") from error


class _Launch:
    def __init__(self, rules: RuleSet, options: Options, root: Path, progress: Say, repeat: str | None) -> None:
        name, preset = rules.name, rules.preset
        self.name, self.preset, self.options = name, preset, options
        self.about, self.repeat, self.family = rules.about, repeat, Family()
        self.say: Say = lambda text: progress(f"{name}: {text}")
        self.timeout = options.timeout or preset.timeout
        self.env = environment.inherited(options)
        # A wrong call is an error on every machine, so these come before any skip.
        check_out(options.out)
        self.launcher = find_launcher(root, options, self.env)
        self.mpi = [] if options.mpi is None else mpi.parse(options.mpi, self.env)
        if options.command:
            require_program(options.command[0], "the command", self.env)
        else:
            check_workload(name, preset.workload, options.bin_dir)
        self.say("probing the machine")
        self.machine, self.mask = self._choose_gpus(probe(root, self.env))
        self.collection = collectors.choose(preset, self.options, self.machine, self.env)
        self.tool = self.collection.tool
        if not self.tool.is_profiler:
            self.launcher = self.collection.executable

    def fill_folder(self) -> Path:
        skip = obstacle(self.preset, self.options, self.machine, self.launcher, self.env, self.collection)
        if skip and not self.options.force:
            return self._skip(skip, identify(None, self.machine.root, self.env))
        if not self.launcher:
            cause = NO_PROFILER if self.tool.is_profiler else f"{self.tool.name} is not installed"
            raise UsageError(f"--force: there is nothing to launch with: {cause}")
        profiler = identify(self.launcher if self.tool.is_profiler else None, self.machine.root, self.env, self.timeout)
        if (too_old := profiler.too_old_for(self.about)) and not self.options.force:
            return self._skip(too_old, profiler)
        record = self._record(profiler)
        settings = environment.settings(self.preset, self.options, profiler.version, record.lacks)
        settings = self.tool.settings(self.collection.events) | settings | self.mask
        virtual_gpus = self._virtual_gpus(profiler, record)
        settings |= virtual_gpus
        program = self.options.command or workload_command(self.preset, self.options, self.machine, self.say)
        record = replace(
            record,
            lacks=formats_turned_off(settings) | record.lacks,
            notes=record.notes + environment.notes_on_what_is_left_out(settings) + self._unused_collector(),
            ranks=mpi.count_ranks(self.mpi, self.env, self.timeout) if self.mpi else None,
            virtual_gpus=bool(virtual_gpus),
            program_kind=kind_of(require_program(program[0], "the command", self.env)),
        )
        folder = new_run_folder(self.name, self.options.out, self.options.alone)
        with plain_path(folder) as output:
            settings |= environment.output_to(output)
            device, events = self.collection.device, self.collection.events
            commands = self.tool.steps(
                Request(self.launcher, program, self.preset, output, device, events, profiler.rocm)
            )
            if self.mpi:
                commands = [mpi.wrap(self.mpi, settings, command) for command in commands]
            record = replace(record, command=commands[0], environment=masks.in_force(self.env) | settings)
            try:
                record.save(folder)
                self._note_driver_totals(record, "before")
                ending = self._run(commands, folder, settings)
                self._note_driver_totals(record, "after")
                replace(record, ending=ending, children=self.family.children).save(folder)
            except KeyboardInterrupt:
                replace(record, ending=Ending("interrupted")).save(folder)
                raise KeyboardInterrupt(folder) from None
        return folder

    def _skip(self, ending: Ending, profiler: Profiler) -> Path:
        folder = new_run_folder(self.name, self.options.out, self.options.alone)
        (folder / LOG).touch()
        replace(self._record(profiler), ending=ending).save(folder)
        return folder

    def _virtual_gpus(self, profiler: Profiler, record: RunRecord) -> dict[str, str]:
        if not (self.options.simulate and self.options.launcher and profiler.launcher) or profiler.stand_in:
            return {}
        # A script may be a stand-in of the user's own, which has no use for the library.
        if kind_of(profiler.launcher) == "script" and (cause := missing_rocm_headers(self.env)):
            record.notes.append(f"the launcher was given no virtual GPUs: {cause}")
            return {}
        build_virtual_gpus(self.env, self.say)
        return simulation.virtual_gpus(self.machine, self.env)

    def _unused_collector(self) -> list[str]:
        if (asked := self.options.collector) == self.tool.name:
            return []
        why = (
            "a simulated machine has only its stand-in" if self.options.simulate else "these rules compare no counters"
        )
        return [f"--collector {asked} is not used: {why}"]

    def _choose_gpus(self, machine: Machine) -> tuple[Machine, dict[str, str]]:
        numbers, asker = chosen_gpus(self.options)
        if numbers is None or not (machine.visible or self.options.force):
            return machine, {}
        # The other masks have had their say, and would now count within what ours leaves.
        self.env = masks.without(self.env)
        self.options = replace(self.options, env=masks.without(self.options.env))
        if not machine.visible:
            return machine, {masks.ROCR: ",".join(map(str, numbers))}
        machine = machine.only(numbers, asker)
        return machine, {masks.ROCR: machine.mask()}

    def _record(self, profiler: Profiler) -> RunRecord:
        versions = {"harness": version("rocprof-harness"), "profiler": profiler.version, "rocm": profiler.rocm}
        assumption = f"{profiler.trouble}; it is given the settings of version {ASSUMED_VERSION}"
        return RunRecord(
            rules=self.name,
            host=self.env.get("SLURMD_NODENAME") or socket.gethostname(),
            started=datetime.now(timezone.utc).isoformat(timespec="seconds"),
            simulated=self.options.simulate,
            workload=None if self.options.command else self.preset.workload,
            repeat=self.repeat,
            notes=[assumption] if profiler.trouble else [],
            versions={tool: number for tool, number in versions.items() if number},
            gpus=self.machine.gpus(),
            lacks=profiler.lacks(self.machine, self.options.simulate) | dict(self.collection.lacks),
            collector=self.tool.name,
        )

    def _run(self, commands: Sequence[Sequence[str]], folder: Path, settings: Mapping[str, str]) -> Ending:
        """Runs the commands in turn, within one time limit, until one ends badly."""
        log = folder / LOG
        deadline = time.monotonic() + self.timeout

        def watch(launcher: psutil.Process, seconds: float) -> None:
            if self.options.command:
                self.family.look(launcher)
            self.say(f"running, {seconds:.0f} s  {_CONTROL_CODES.sub('', process.last_lines(log, 1))[:60]}".rstrip())

        for command in commands:
            self.say("running")
            try:
                left = deadline - time.monotonic()
                ending = process.run(
                    command, log, timeout=left, env={**self.env, **settings}, watch=watch, writing=Writing(folder)
                )
            except OSError as error:
                if error.filename != command[0]:
                    raise
                raise UsageError(f"{command[0]}: cannot be run: {error.strerror}; check its #! line") from error
            if not process.succeeded(ending):
                break
        return replace(ending, code=max(1, round(self.timeout))) if ending.how == "timeout" else ending

    def _note_driver_totals(self, record: RunRecord, when: str) -> None:
        wanted = self.machine.visible and "xgmi" not in record.lacks and (when == "before" or record.driver_xgmi)
        if wanted and (amd_smi := find_tool("amd-smi", self.machine.root, self.env)):
            try:
                links = record.driver_links[when] = smi.xgmi_links(amd_smi)
                record.driver_xgmi[when] = {pci: smi.summed(peers.values()) for pci, peers in links.items()}
            except process.Unanswered as error:
                record.notes.append(f"the driver's XGMI totals are not known: `amd-smi xgmi --json` {error}")
