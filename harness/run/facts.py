"""Provides what a check may need to know about a run, in addition to the recording that it checks.

All of it comes from the run's files, and none from the machine that does the checking.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import PurePath

from msgspec import Struct

from harness.model.source import Source
from harness.options import Options
from harness.profiler.format import process_formats
from harness.profiler.known_defects import DEFECTS, EMULATOR, SDK
from harness.profiler.metrics import only_in_later_versions
from harness.profiler.preset import Exit, Preset
from harness.profiler.recording import Recording
from harness.profiler.tool import DEFAULT_TOOL, expected_formats
from harness.profiler.versions import ASSUMED_VERSION, bundled_sdk, first_with
from harness.result import Measured
from harness.run.capabilities import missing_after_launch
from harness.run.ledger import Ledger
from harness.run.measurements import measurements_of
from harness.run.outline import Outline
from harness.run.participants import Participants, participants
from harness.run.run import Run
from harness.run.sources import sources_of


class Facts(Struct, frozen=True, eq=False, dict=True):
    """A run and the recordings of one of its processes, with facts derived from them."""

    run: Run
    preset: Preset
    options: Options
    reported_missing: Mapping[str, str]
    """The capabilities that the caller already knows to be missing, each with the reason."""
    recordings: tuple[Recording, ...] = ()
    outlines: tuple[Outline, ...] = ()
    """A summary of every process in the run. It is empty until all of them have been read."""

    def why_missing(self, capability: str | None) -> str | None:
        """Returns why the run lacked a capability. It returns None unless the capability is known to be missing."""
        return self._missing.get(capability) if capability else None

    @property
    def expected_formats(self) -> Sequence[str] | None:
        """The output formats that the run must contain, such as `perfetto`.

        It is None if neither the rule set nor the launch mode specifies them. The profiler's settings then decide
        whether a trace or a database is expected.
        """
        if record := self.run.record:
            return record.formats
        mode = next(iter(self.options.mode or self.preset.modes))
        if (named := expected_formats(self.preset, mode)) is not None and (
            self.options.mode or not self.preset.modes[1:]
        ):
            return named
        return ["causal"] if not self.run.processes and "causal" in self.run.formats else None

    @property
    def expected_exit(self) -> Exit:
        if self.preset.exit is not None:
            return self.preset.exit
        return self.run.record.expected_exit if self.run.record else 0

    def setting(self, name: str) -> str | None:
        return self.run.settings.get(f"ROCPROFSYS_{name}")

    def is_program(self, region: str) -> bool:
        """True if `region` is the top-level region, which the profiler names after the executable."""
        return any(region == PurePath(program).name for one in self.recordings for program in one.processes.values())

    def preset_setting(self, name: str) -> str | None:
        return next((entry.value for entry in self.preset.env if entry.name == f"ROCPROFSYS_{name}"), None)

    @cached_property
    def ledger(self) -> Ledger | None:
        pids = {pid for recording in self.recordings for pid in recording.processes}
        own = [ledger for ledger in self.run.ledgers if ledger.pid in pids]
        if len(own) > 1:  # process ids repeat across nodes
            hosts = {recording.host for recording in self.recordings if recording.host}
            own = [ledger for ledger in own if ledger.host in (hosts or {self.reference.path.parent.name})]
        if not own and len(self.run.ledgers) == len(self.run.processes) == 1:
            own = list(self.run.ledgers)
        return own[0] if own else None

    @cached_property
    def host_ledgers(self) -> list[Ledger]:
        """The ledgers of all processes on this host. A GPU's counters include the activity of all these processes."""
        return [ledger for ledger in self.run.ledgers if not self.ledger or ledger.host == self.ledger.host]

    @cached_property
    def participants(self) -> Participants:
        return participants(self.run, self.recordings, self.host_ledgers, self.options.gpus)

    @cached_property
    def architectures(self) -> set[str]:
        """The architectures of the machine's GPUs, from the profiler's files or else from `run.json`."""
        listed = {agent.arch for recording in self.recordings for agent in recording.agents}
        return listed or {gpu.arch for gpu in (self.run.record.gpus if self.run.record else ())}

    @cached_property
    def measurements(self) -> tuple[Measured, ...]:
        return measurements_of(self.run, self.outlines)

    @cached_property
    def version(self) -> str:
        """The profiler's version. If the run does not record it, it is inferred from the files."""
        hints = [recording.likely_version for recording in self.recordings]
        if any(only_in_later_versions(one.name) for recording in self.recordings for one in recording.series):
            hints.append(first_with("later_labels").version)
        return self.run.profiler_version or next(filter(None, hints), ASSUMED_VERSION)

    def may_have(self, defect: str) -> bool:
        known = DEFECTS[defect]
        if known.tool not in self.tools:
            return False
        version = self.tools[known.tool]
        return version is None or known.affects(version)

    @cached_property
    def tools(self) -> dict[str, str | None]:
        """The versions of the profiler, SDK and emulator that produced the run. An unknown version is None."""
        record = self.run.record
        versions = {**(record.versions if record else {}), DEFAULT_TOOL: self.version}
        profiler = self.recordings[0].tool if self.recordings else record.collector if record else DEFAULT_TOOL
        tools = {profiler: versions.get(profiler)}
        if profiler == "rocprofv3":  # rocprofv3 is part of the SDK, and has its version
            tools[SDK] = versions.get(profiler)
        elif sdk := versions.get(SDK) or bundled_sdk(self.version):
            tools[SDK] = sdk
        if record and record.emulated:
            tools[EMULATOR] = versions.get(EMULATOR)
        return tools

    @property
    def may_merge_threads(self) -> bool:
        """True if this profiler version may have the known defect that puts all threads on one track of the trace."""
        return self.may_have("threads-on-one-track")

    @cached_property
    def sources(self) -> tuple[Source, ...]:
        """The process's recordings, each wrapped as a `Source` for comparisons."""
        return sources_of(self.recordings, self.run, may_merge_threads=self.may_merge_threads)

    def source(self, recording: Recording) -> Source:
        return next(source for source in self.sources if source.recording.path == recording.path)

    @property
    def reference(self) -> Recording:
        """The recording that the process's other recordings are compared with. It is the database, if there is one."""
        return self.recording("rocpd") or self.recordings[-1]

    def is_secondary(self, recording: Recording) -> bool:
        """True if the recording is an extra file, such as a CSV file, of a process that has a trace or a database."""
        return recording.format not in process_formats() and any(map(self.recording, process_formats()))

    def recording(self, format: str) -> Recording | None:
        return next((recording for recording in self.recordings if recording.format == format), None)

    @cached_property
    def _missing(self) -> dict[str, str]:
        return missing_after_launch(self.run, self.recordings, self.participants.gpus, self.reported_missing)
