"""What a check may know beside the recording that it judges. All of it comes from the run itself."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from harness.artifacts.ledger import Ledger
from harness.artifacts.names import only_in_later_versions
from harness.artifacts.recording import Format, Recording
from harness.artifacts.run import Run
from harness.checks.outline import Outline
from harness.checks.participants import NOISE_KB, Participants, participants, traffic
from harness.profiler.defects import DEFECTS
from harness.profiler.versions import ASSUMED_VERSION, first_with, missing_capabilities
from harness.result import CheckResult, Reason, Status
from harness.ruleset.preset import Preset

FORMAT_NAMES: dict[Format, str] = {"perfetto": "Perfetto trace", "rocpd": "rocpd database"}

# Before the MI300 there are links but no counters. Radeon cards and consumer APUs have no links.
_NO_XGMI_COUNTERS = re.compile(r"gfx(8..|90.|1[01]..|120.)")


@dataclass(frozen=True)
class Told:
    """What the caller knows about a run that its files do not say."""

    gpus: tuple[int, ...] | None = None
    gpu_categories: tuple[str, ...] = ()
    lacks: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Scope:
    """A run, and the recordings of one of its processes."""

    run: Run
    preset: Preset
    told: Told
    recordings: tuple[Recording, ...] = ()
    outlines: tuple[Outline, ...] = ()
    """Of every process, once all have been read."""

    def lacks(self, capability: str | None) -> str | None:
        """Why the run had no such capability. None where it had, or where that cannot be decided."""
        return self._lacks.get(capability or "")

    def setting(self, name: str) -> str | None:
        return self.run.settings.get(f"ROCPROFSYS_{name}")

    def preset_setting(self, name: str) -> str | None:
        return next((entry.value for entry in self.preset.env if entry.name == f"ROCPROFSYS_{name}"), None)

    @cached_property
    def ledger(self) -> Ledger | None:
        pids = {pid for recording in self.recordings for pid in recording.processes}
        own = [ledger for ledger in self.run.ledgers if ledger.pid in pids]
        if len(own) > 1:  # process ids repeat across nodes
            own = [ledger for ledger in own if ledger.host in {recording.host for recording in self.recordings}]
        if not own and len(self.run.ledgers) == len(self.run.processes) == 1:
            own = list(self.run.ledgers)
        return own[0] if own else None

    @cached_property
    def host_ledgers(self) -> list[Ledger]:
        """Counters belong to a machine's GPUs, so they show the work of every process on it."""
        return [ledger for ledger in self.run.ledgers if not self.ledger or ledger.host == self.ledger.host]

    @cached_property
    def participants(self) -> Participants:
        return participants(self.run, self.recordings, self.host_ledgers, self.told.gpus)

    @cached_property
    def version(self) -> str:
        """The profiler's. Where the run does not record it, the one that the files point to."""
        hints = [recording.likely_version for recording in self.recordings]
        if any(only_in_later_versions(one.name) for recording in self.recordings for one in recording.series):
            hints.append(first_with("later_labels").version)
        return self.run.profiler_version or next(filter(None, hints), ASSUMED_VERSION)

    def may_have(self, defect: str) -> bool:
        tool = self.recordings[0].tool if self.recordings else "rocprof-sys"
        return DEFECTS[defect].affects(tool, self.version)

    def blame(self, defect: str | None, fault: CheckResult) -> CheckResult:
        """Names the defect as the fault's cause, if this profiler has it. A failure stays one."""
        if defect is None or not self.may_have(defect):
            return fault
        known = DEFECTS[defect]
        message = f"{fault.message}. Known defect {defect}: {known.summary}"
        return replace(fault, message=message, defect=defect, hint=known.workaround)

    def excuse(self, defect: str | None, fault: CheckResult) -> CheckResult:
        """For the checks that hold for any run: a known defect is not what their rule set is about."""
        blamed = self.blame(defect, fault)
        return replace(blamed, status=Status.WARN, reason=Reason.KNOWN_DEFECT) if blamed.defect else fault

    def recording(self, format: Format) -> Recording | None:
        return next((recording for recording in self.recordings if recording.format == format), None)

    @cached_property
    def _lacks(self) -> dict[str, str]:
        lacks = dict(self.told.lacks)
        record = self.run.record
        archs = {agent.arch for recording in self.recordings for agent in recording.agents}
        unprobed = not (record and record.gpus)
        if unprobed and archs and all(_NO_XGMI_COUNTERS.fullmatch(arch.split(":")[0]) for arch in archs):
            lacks["xgmi"] = f"{', '.join(sorted(archs))} GPUs have no XGMI counters"
        if self.run.profiler_version:
            lacks |= missing_capabilities(self.run.profiler_version)
        # Readings beat a guess: a build between two releases has the older one's number.
        for capability, metric in (("xgmi", "xgmi.read"), ("pcie", "pcie.width")):
            if any(series.readings.any() for recording in self.recordings for series in recording.metric(metric)):
                lacks.pop(capability, None)
        lacks |= record.lacks if record else {}
        if "xgmi" in lacks and self._links_moved():
            del lacks["xgmi"]  # and traffic beats even the probe
        if any(artifact.format == "rocpd" for process in self.run.processes for artifact in process):
            lacks.pop("rocpd", None)
        return lacks

    def _links_moved(self) -> bool:
        totals = [one for side in self.recordings for one in side.metric("xgmi.read") if traffic([one]) > NOISE_KB]
        return bool(totals) and len({one.gpu for one in totals} & set(self.participants.gpus)) > 1
