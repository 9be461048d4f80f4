"""The `truth` check, which compares a recording of a CPU workload with the workload's ledger."""

from typing import Literal

from msgspec.structs import replace

from harness.checks.check import RecordingCheck
from harness.checks.cpu_ledgers import BYTES_COMPONENT, SAMPLED_COMPONENT
from harness.checks.violation import Outcomes
from harness.profiler.experiments import Experiments
from harness.profiler.recording import Recording
from harness.profiler.reports import Profile
from harness.result import Reason, failed
from harness.run.discovery import number_in
from harness.run.facts import Facts
from harness.run.ledger import Ledger
from harness.text import counted

_COMPONENTS = {
    "regions": "wall_clock",
    "window": "wall_clock",
    "samples": SAMPLED_COMPONENT,
    "stacks": SAMPLED_COMPONENT,
    "bytes": BYTES_COMPONENT,
}


class TruthCheck(RecordingCheck, frozen=True, kw_only=True):
    key = "truth"

    truth: Literal["regions", "window", "children", "bytes", "samples", "stacks", "resources", "speedup"]
    """Which part of the recording is compared with the ledger of a CPU workload."""
    max_deviations: float = 4
    """For `samples` and `speedup`: the allowed difference from the ledger, in standard errors. With 4, a function that
    took half of the CPU time may have 40% to 60% of 400 samples.
    """
    max_window_skew_ns: float = 350_000_000
    """For `window`: a region that is within this many nanoseconds of the start or end of tracing may be recorded or
    not. The margin is wide because the profiler checks the clock only ten times a second.
    """

    @property
    def judges_timing(self) -> bool:
        return self.truth in ("window", "speedup")

    def reads(self, report: Recording, facts: Facts) -> bool:
        if isinstance(report.report, Profile):
            return _COMPONENTS.get(self.truth) in report.report.trees
        return self.truth == "speedup" and isinstance(report.report, Experiments)

    def of_recording(self, recording: Recording, facts: Facts) -> Outcomes:
        if self.truth == "speedup" and not isinstance(recording.report, Experiments):
            return
        if isinstance(recording.report, Profile) and len(recording.report.trees[_COMPONENTS[self.truth]]) > 1:
            yield from self._of_each_rank(recording, recording.report, facts)
        elif not (ledger := _ledger_of(recording, facts)):
            if facts.run.is_folder:
                message = "Expected a ledger from the process that this file records, found none"
                yield failed(Reason.MISSING, message, "ledger-present")
        else:
            yield from self._against(ledger, recording, facts)

    def _of_each_rank(self, recording: Recording, profile: Profile, facts: Facts) -> Outcomes:
        """Compares each rank's call tree with its ledger. A profiler built with MPI may put all ranks in one file."""
        component = _COMPONENTS[self.truth]
        trees, ledgers = profile.trees[component], sorted(facts.run.main_ledgers, key=lambda ledger: ledger.rank or 0)
        if len(trees) != len(ledgers):
            message = (
                f"Expected {counted(len(ledgers), 'rank')} in the profile, one for each ledger, found {len(trees)}"
            )
            yield failed(Reason.MISMATCH, message, "ledger-per-rank")
            return
        for tree, ledger in zip(trees, ledgers, strict=True):
            yield from self._against(ledger, replace(recording, report=Profile({component: [tree]})), facts)

    def _against(self, ledger: Ledger, recording: Recording, facts: Facts) -> Outcomes:
        from harness.checks.cpu_ledgers.compare import against  # slow, and only CPU workloads need it

        if not facts.preset.project and facts.preset.workload not in (None, ledger.workload):
            message = f"Expected a run of the workload {facts.preset.workload}, found a ledger of {ledger.workload}"
            hint = "leave out --rules to check the run with the rule set that launched it"
            return iter([failed(Reason.MISMATCH, message, "ledger-of-workload", hint=hint)])
        return against(self.truth, ledger, recording, facts, self.max_deviations, self.max_window_skew_ns)


def _ledger_of(recording: Recording, facts: Facts) -> Ledger | None:
    """Returns the ledger of the recording's process. A report is matched by the process id or rank in its file name."""
    if not recording.report:
        return facts.ledger
    number, ledgers = number_in(recording.path), facts.run.main_ledgers
    own = [ledger for ledger in facts.run.ledgers if number is not None and number in (ledger.pid, ledger.rank)]
    return next(iter(own or (ledgers if len(ledgers) == 1 else ())), None)
