"""Performs one launch: probes the machine, builds the workload, runs it and fills a run folder."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timezone
from importlib.metadata import version
from pathlib import Path

from msgspec.structs import replace

from harness.checks.check import RuleSet
from harness.checks.kinds.output import OutputCheck
from harness.errors import HarnessError, UsageError
from harness.interrupts import interruptible
from harness.launch import collectors, environment, masks, mpi, process, simulation, smi
from harness.launch.build import build_virtual_gpus, missing_rocm_headers
from harness.launch.emulator import Emulator, adapted
from harness.launch.folders import check_out, new_run_folder, plain_path
from harness.launch.machine import Machine, host_name, probe
from harness.launch.plan import (
    NO_PROFILER,
    Profiler,
    chosen_gpus,
    early_skip,
    find_launcher,
    identify,
    prerequisites_of,
    skip_for_legacy_trace,
    skip_for_missing_program,
    skip_for_prerequisite,
)
from harness.launch.prerequisites import Host, python_bindings, unmet_prerequisites
from harness.launch.program import ProcessTracker, kind_of, located, search_path
from harness.launch.steps import Steps
from harness.launch.tools import find_tool, sdk_version, tool_version
from harness.launch.versions import system_versions
from harness.launch.workloads import check_workload, plan_argument, workload_command
from harness.options import Options
from harness.profiler.format import process_formats
from harness.profiler.known_defects import EMULATOR, SDK
from harness.profiler.preset import BASELINE, DEFAULT_MODE
from harness.profiler.settings import words
from harness.profiler.tool import DEFAULT_TOOL, PID, Request, Step, Target, expected_formats
from harness.profiler.versions import ASSUMED_VERSION
from harness.redaction import Secrets
from harness.run.capabilities import formats_turned_off
from harness.run.log import FILE_NAME as LOG
from harness.run.log_patterns import known_patterns
from harness.run.record import Ending, RunRecord

Say = Callable[[str], None]


def launch(rules: RuleSet, options: Options, progress: Say, repeat: Sequence[str] = ()) -> Path:
    """Launches a rule set, and returns its new run folder.

    If the user interrupts the launch after the folder was created, the folder is the argument of the KeyboardInterrupt.
    """
    try:
        with interruptible(), simulation.machine_root(options) as root:
            return Launch(rules, options, root, progress, repeat).fill_folder()
    except OSError as error:
        raise HarnessError(f"{error.filename or rules.name}: {error.strerror}") from error


class Launch:
    def __init__(self, rules: RuleSet, options: Options, root: Path, progress: Say, repeat: Sequence[str]) -> None:
        name, preset = rules.name, rules.preset
        self.name, self.title, self.mode = name, rules.title, rules.mode or DEFAULT_MODE
        self.preset, self.options = preset, options
        self.about, self.repeat, self.tracker = rules.about, repeat, ProcessTracker()
        variables = {setting.name: setting.value or "" for setting in preset.env} | dict(options.env)
        self.secrets = Secrets(variables, [*repeat, *options.command, *preset.command, *preset.args])
        self.log_patterns = [*preset.skip_on, *preset.fail_on, *preset.must_print]
        self.log_patterns += [known.pattern for known in known_patterns()]
        self.log_patterns += [check.output for check in rules.checks if isinstance(check, OutputCheck)]
        self.say: Say = lambda text: progress(f"{rules.title}: {text}")
        self.timeout = options.timeout or preset.timeout_of(self.mode)
        self.env = environment.inherited(options)
        # Usage errors are detected before any skip, so that they are reported on every machine.
        check_out(options.out)
        self.tools_root = simulation.tools_root(root, options)
        self.launcher = find_launcher(self.tools_root, options, self.env)
        self.mpi = [] if options.mpi is None else mpi.parse(options.mpi, self.env)
        if options.command:
            located(options.command, self.mode, self.env)
        elif not preset.command:
            check_workload(name, preset, options.bin_dir)
        self.say("probing the machine")
        self.machine, self.mask = self._choose_gpus(self._probe(root))
        self.emulator = Emulator.prepare(options.emulator, self.machine, self.env) if options.emulator else None
        self.collection = collectors.choose(preset, self.options, self.machine, self.env, self.mode)
        self.tool = self.collection.tool
        if not self.tool.mode:
            self.launcher = self.collection.executable
        if preset.command and not options.command:
            self.env["PATH"] = search_path(self.env, options.bin_dir, self.launcher)

    def fill_folder(self) -> Path:
        skip = early_skip(self.preset, self.options, self.machine, self.launcher, self.env, self.collection)
        if skip and not self.options.force:
            return self._skip(skip, identify(None, self.tools_root, self.env))
        if not self.launcher and self.mode != BASELINE:
            cause = NO_PROFILER if self.tool.mode else f"{self.tool.name} is not installed"
            raise UsageError(f"--force cannot launch without a profiler: {cause}")
        profiler = identify(self.launcher if self.tool.mode else None, self.tools_root, self.env, self.timeout)
        host = self._host(profiler)
        skip = profiler.too_old_for(self.about) or skip_for_prerequisite(self.preset, self.tool, host)
        skip = skip or skip_for_legacy_trace(self.about, self.tool)
        if absent := skip_for_missing_program(self.preset, self.tool, host, self.options.simulate):
            return self._skip(skip or absent, profiler)
        if skip and not self.options.force:
            return self._skip(skip, profiler)
        return self._launch(profiler, host)

    def _launch(self, profiler: Profiler, host: Host) -> Path:
        record = self._record(profiler)
        virtual_gpus = self._virtual_gpus(profiler, record)
        settings = self._settings(profiler, host, record.lacks, virtual_gpus)
        program = self._program()
        starter = mpi.with_ranks(self.mpi, self.preset, host) if self.tool.traces else []
        lacks = formats_turned_off(settings) | record.lacks
        if self.tool.traces and not (self.tool.mode or self.collection.events or self.preset.exit):
            record = replace(record, formats=[format for format in process_formats() if format not in lacks])
        record = replace(
            record,
            lacks=lacks,
            notes=record.notes + environment.notes_on_ignored_settings(settings) + self._unused_collector(),
            ranks=mpi.count_ranks(starter, self.env, self.timeout) if starter else None,
            virtual_gpus=bool(virtual_gpus or self.emulator),
            program_kind=kind_of(Path(shutil.which(program[0], path=self.env.get("PATH")) or program[0])),
        )
        folder = new_run_folder(self.options.name or self.title, self.options.out, self.options.alone)
        with plain_path(folder) as output:
            program = [*program, *([] if self.options.command else plan_argument(self.preset, output))]
            settings |= environment.output_to(output)
            record = replace(record, environment=self.secrets.in_environment(masks.in_force(self.env) | settings))
            self._run(record, folder, self._request(program, output, profiler, host, settings), starter)
        return folder

    def _run(self, record: RunRecord, folder: Path, request: Request, starter: Sequence[str]) -> None:
        record = self._with_commands(record, request, starter)
        commands, target = self._commands(request, starter, self.emulator)
        is_built_in = self.preset.workload and not self.options.command
        cwd = None if is_built_in or self.options.command else folder
        tracker = None if is_built_in else self.tracker
        shares = self.options.jobs > 1 and not self.preset.gpus_needed
        for_mpi = mpi.own_variables(shares_the_machine=shares) if starter and not self.mpi else {}
        env = {**for_mpi, **self.env, **request.settings}
        try:
            record.save(folder)
            self._note_driver_totals(record, "before")
            ending = Steps(folder, env, cwd, self.timeout, self.say, tracker).run(commands, target)
            self._note_driver_totals(record, "after")
            record = replace(record, ending=ending, children=self.tracker.children)
            if self.emulator and is_built_in and not ending.succeeded:
                self.say("running the workload again with no profiler, to see whether the emulator is at fault")
                own_env = for_mpi | self._workloads_variables(request)
                alone = self.emulator.run_alone(request.program, own_env, self.timeout, starter)
                record = replace(record, ending_without_profiler=alone)
            record.save(folder)
        except KeyboardInterrupt:
            replace(record, ending=Ending("interrupted")).save(folder)
            raise KeyboardInterrupt(folder) from None
        finally:
            self.secrets.erase_from(folder / LOG, self.log_patterns)

    def _workloads_variables(self, request: Request) -> dict[str, str]:
        """Returns the environment for running the workload with no profiler. It omits the launch's LD_PRELOAD."""
        return self.env | {name: value for name, value in request.settings.items() if name != "LD_PRELOAD"}

    def _commands(
        self, request: Request, starter: Sequence[str], emulator: Emulator | None
    ) -> tuple[list[Step], Target | None]:
        steps, target = self.tool.steps(request), self.tool.target(request)
        if emulator and target:
            target = replace(target, command=emulator.wrap(target.command))
        elif emulator:
            steps = list(map(emulator.wrap, steps))
        steps = [mpi.wrap(starter, request.settings, step) if starter else step for step in steps]
        return [*self.tool.preparations(request), *steps], target

    def _with_commands(self, record: RunRecord, request: Request, starter: Sequence[str]) -> RunRecord:
        """Returns the record with the launch's commands added.

        The emulator's wrapper command is left out, because it refers to temporary files.
        """
        commands, target = self._commands(request, starter, None)
        shown = [self.secrets.in_command([word.replace(PID, "PID") for word in step]) for step in commands]
        steps = [self.secrets.in_command(target.command), *shown] if target else shown
        main = shown[len(self.tool.preparations(request))]
        return replace(record, command=main, steps=steps if len(steps) > 1 else [])

    def _settings(
        self, profiler: Profiler, host: Host, lacks: Mapping[str, str], virtual_gpus: Mapping[str, str]
    ) -> dict[str, str]:
        settings = self.tool.settings(self.collection.events)
        settings |= environment.for_one_gpu(self.preset, self.options, self.machine)
        settings |= environment.for_prerequisites(prerequisites_of(self.preset, self.tool), host)
        settings |= environment.settings(self.preset, self.mode, self.options, profiler.version, lacks)
        settings = self.tool.adjusted(settings, profiler.rocm) | self.mask | dict(virtual_gpus)
        if self.emulator:
            settings = adapted(settings, self.options.env)
            settings |= self.emulator.variables(None if self.tool.mode else self.launcher)
        if self.tool.instruments:
            settings |= environment.for_instrumented_programs(replace(host, env=self.env | settings))
        return settings

    def _host(self, profiler: Profiler) -> Host:
        launcher = self.launcher if self.tool.mode else None
        host = Host(self.machine, self.env, launcher, profiler.version, profiler.rocm, profiler.is_mock)
        return replace(host, own_mpi=bool(self.mpi), simulated=self.options.simulate)

    def _tool_version(self, launcher: Path) -> str | None:
        return tool_version(launcher, self.env)

    def _program(self) -> list[str]:
        if self.options.command:
            return located(self.options.command, self.mode, self.env)
        if self.preset.command:
            return located([*self.preset.command, *self.preset.args], self.mode, self.env)
        return workload_command(self.preset, self.mode, self.options, self.machine, self.say)

    def _request(
        self, program: list[str], folder: Path, profiler: Profiler, host: Host, settings: Mapping[str, str]
    ) -> Request:
        version, launcher = profiler.version or ASSUMED_VERSION, self.launcher or Path()
        own = self.tool.program(version, self.preset)
        return Request(
            executable=(own and host.find_profiler_program(own)) or launcher,
            program=program,
            preset=self.preset,
            folder=folder,
            device=self.collection.device,
            events=self.collection.events or words(settings.get("ROCPROFSYS_ROCM_EVENTS", "")),
            rocm=profiler.rocm,
            launcher=launcher,
            version=version,
            settings=settings,
            flags=self.preset.flags.get(self.mode, ()),
            python=python_bindings(host)[1],
        )

    def _skip(self, ending: Ending, profiler: Profiler) -> Path:
        folder = new_run_folder(self.options.name or self.title, self.options.out, self.options.alone)
        (folder / LOG).touch()
        replace(self._record(profiler), ending=ending).save(folder)
        return folder

    def _virtual_gpus(self, profiler: Profiler, record: RunRecord) -> dict[str, str]:
        if self.emulator and self.options.inject and not profiler.launcher:
            raise UsageError(f"--inject changes the GPUs' metrics, but {self.tool.name} does not sample GPU metrics")
        is_real = self.options.simulate and self.options.launcher and profiler.launcher and not profiler.is_mock
        if not (self.launcher and (self.emulator or is_real)):
            return {}
        # A launcher that is a script may be the user's own mock profiler, which does not need the library.
        if kind_of(self.launcher) == "script" and (cause := missing_rocm_headers(self.env)):
            record.notes.append(f"the launcher ran without virtual GPUs: {cause}")
            return {}
        build_virtual_gpus(self.env, self.say, emulated=bool(self.emulator))
        return simulation.virtual_gpus(self.machine, self.env, emulated=bool(self.emulator))

    def _unused_collector(self) -> list[str]:
        if (asked := self.options.collector) in (self.tool.name, DEFAULT_TOOL):
            return []
        why = (
            "a simulated machine has only the mock profiler"
            if self.options.simulate
            else "these rules check no hardware counters"
        )
        return [f"--collector {asked} is not used: {why}"]

    def _probe(self, root: Path) -> Machine:
        return probe(root, self.env)

    def _choose_gpus(self, machine: Machine) -> tuple[Machine, dict[str, str]]:
        numbers, origin = chosen_gpus(self.options)
        if numbers is None or not (machine.visible or self.options.force):
            return machine, {}
        # The user's masks are already applied. Left in place, they would be applied again on top of the new mask.
        self.env = masks.without(self.env)
        self.options = replace(self.options, env=masks.without(self.options.env))
        if not machine.visible:
            return machine, {masks.ROCR: ",".join(map(str, numbers))}
        machine = machine.only(numbers, origin)
        return machine, {masks.ROCR: machine.mask()}

    def _record(self, profiler: Profiler) -> RunRecord:
        versions = {"harness": version("rocprof-harness"), "profiler": profiler.version, "rocm": profiler.rocm}
        versions |= {"profiler_commit": profiler.commit, **system_versions(self.machine)}
        if self.tool.traces and not self.tool.mode and self.launcher:
            versions[self.tool.name] = self._tool_version(self.launcher)
        if profiler.launcher and not self.options.simulate:
            versions[SDK] = sdk_version(self.env, profiler.launcher)
        if self.emulator:
            versions[EMULATOR] = self.emulator.version
        assumption = f"{profiler.trouble}; the harness assumes version {ASSUMED_VERSION}"
        formats = expected_formats(self.preset, self.mode)
        lacks = profiler.lacks(self.machine, self.options.simulate, bool(self.emulator))
        return RunRecord(
            rules=self.name,
            host=host_name(),
            started=datetime.now(timezone.utc).isoformat(timespec="seconds"),
            simulated=self.options.has_simulated_gpus,
            emulated=bool(self.emulator),
            workload=None if self.options.command else self.preset.workload,
            repeat=self.secrets.shell_command(self.repeat) or None,
            notes=[assumption] if profiler.trouble else [],
            versions={tool: number for tool, number in versions.items() if number},
            gpus=self.machine.gpus(),
            lacks=lacks | self.tool.lacks(profiler.rocm) | dict(self.collection.lacks),
            collector=DEFAULT_TOOL if self.tool.mode else self.tool.name,
            mode=self.mode,
            expected_exit=self.preset.exit or 0,
            formats=None if formats is None else list(formats),
            closed_gates=unmet_prerequisites(self._host(profiler), self.preset.requires),
        )

    def _note_driver_totals(self, record: RunRecord, when: str) -> None:
        wanted = self.machine.visible and "xgmi" not in record.lacks and (when == "before" or record.driver_xgmi)
        if wanted and (amd_smi := find_tool("amd-smi", self.machine.root, self.env)):
            try:
                links = record.driver_links[when] = smi.xgmi_links(amd_smi)
                record.driver_xgmi[when] = {pci: smi.summed(peers.values()) for pci, peers in links.items()}
            except process.ToolError as error:
                record.notes.append(f"the driver's XGMI totals are not known: `amd-smi xgmi --json` {error}")
