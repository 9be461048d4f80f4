"""A recording of a CPU workload, against what the workload knows that it did."""

from typing import Literal

from msgspec.structs import replace

from harness.checks.check import RecordingCheck
from harness.checks.truths import figures, regions, resources, samples, window
from harness.checks.violation import Outcome, Outcomes, faults_or_pass
from harness.checks.window import is_partial
from harness.profiler.experiments import Experiments
from harness.profiler.recording import Recording
from harness.profiler.reports import Profile
from harness.result import Findings, Reason, failed, or_pass
from harness.run import log
from harness.run.discovery import number_in
from harness.run.facts import Facts
from harness.run.ledger import Ledger, Thread
from harness.run.totals import names_in
from harness.text import counted, listed

_COMPONENTS = {"regions": "wall_clock", "window": "wall_clock", "samples": samples.COMPONENT}


class TruthCheck(RecordingCheck, frozen=True, kw_only=True):
    key = "truth"

    truth: Literal["regions", "window", "children", "bytes", "samples", "resources", "speedup"]
    """What must match the ledger of a CPU workload."""
    max_deviations: float = 4
    """Of the sampling error."""
    max_window_skew_ns: float = 350_000_000
    """At each edge of a time window. The profiler looks ten times a second, from a thread that has to get a core."""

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
            if facts.run.whole:
                message = "no ledger is of this file's process, so nothing says what is true"
                yield failed(Reason.MISSING, message, "ledger-present")
        else:
            yield from self._against(ledger, recording, facts)

    def _of_each_rank(self, recording: Recording, profile: Profile, facts: Facts) -> Outcomes:
        """A profiler that is linked with MPI may gather all ranks' call trees in one file."""
        component = _COMPONENTS[self.truth]
        trees, ledgers = profile.trees[component], sorted(facts.run.main_ledgers, key=lambda ledger: ledger.rank or 0)
        if len(trees) != len(ledgers):
            message = f"the profile has {len(trees)} ranks, for {counted(len(ledgers), 'ledger')}"
            yield failed(Reason.MISMATCH, message, "ledger-per-rank")
            return
        for tree, ledger in zip(trees, ledgers, strict=True):
            yield from self._against(ledger, replace(recording, report=Profile({component: [tree]})), facts)

    def _against(self, ledger: Ledger, recording: Recording, facts: Facts) -> Outcomes:
        if isinstance(recording.report, Experiments):
            return figures.speedups(ledger, recording.report, self.max_deviations)
        if self.truth == "regions":
            return _regions(ledger, ledger.threads, recording, facts)
        if self.truth == "window":
            return _window(ledger, recording, facts, self.max_window_skew_ns)
        if self.truth == "samples":
            return samples.against_cpu_time(ledger, recording, facts, self.max_deviations)
        if self.truth == "resources":
            return resources.against_the_kernel(ledger, recording, facts)
        if self.truth == "bytes":
            return figures.mpi_bytes(ledger, recording)
        return _children(ledger, recording, facts)


def _ledger_of(recording: Recording, facts: Facts) -> Ledger | None:
    """A report's name has a process id or a rank."""
    if not recording.report:
        return facts.ledger
    number, ledgers = number_in(recording.path), facts.run.main_ledgers
    own = [ledger for ledger in facts.run.ledgers if number is not None and number in (ledger.pid, ledger.rank)]
    return next(iter(own or (ledgers if len(ledgers) == 1 else ())), None)


def _regions(ledger: Ledger, threads: list[Thread], recording: Recording, facts: Facts) -> Outcomes:
    whole = threads is ledger.threads
    if not (count := sum(region.count for thread in threads for region in thread.regions)):
        message = "the ledger lists no region" + ("" if whole else " that the file has")
        yield failed(Reason.MISSING, message, "ledger-has-regions")
        return
    if isinstance(recording.report, Profile):
        failures: list[Outcome] = list(regions.against_profile(threads, recording.report.trees["wall_clock"][0]))
    else:
        failures = [*regions.against_timeline(ledger, threads, recording, facts), *regions.invented(threads, recording)]
        if whole and facts.run.record and facts.run.record.mode != "python" and len(recording.spans):
            failures += regions.outside_the_program(ledger, recording)
    success = f"all {counted(count, 'region')} of {counted(len(threads), 'thread')}, in place and time"
    if left_out := sum(table.left_out for table in ledger.events or ()):
        success += f"; the ledger had no room for {left_out:,}, which are compared only by totals"
    yield from faults_or_pass(failures, success)


def _window(ledger: Ledger, recording: Recording, facts: Facts, skew: float) -> Outcomes:
    """The regions that were kept must be right too."""
    names = names_in(ledger.threads)
    if is_partial(recording, facts):  # the check of open spans judges one that was running as the window closed
        recording = replace(recording, spans=recording.spans[~recording.spans.unclosed])
    if isinstance(recording.report, Profile):
        kept = window.profiled(recording.report.trees["wall_clock"][0], names)
    else:
        kept = set(regions.spans_named(recording, names).count_by("name"))
    failures = [
        *window.against_the_window(ledger, kept, facts, skew),
        *window.against_the_profile(names, kept, recording, facts),
    ]
    yield from failures
    threads = [
        replace(one, regions=[region for region in one.regions if region.name in kept]) for one in ledger.threads
    ]
    if kept or not failures:
        yield from (one for one in _regions(ledger, threads, recording, facts) if one.reason or not failures)


def _children(ledger: Ledger, recording: Recording, facts: Facts) -> Findings:
    """The check of regions judges a child that has files of its own."""
    children = [child for child in facts.run.ledgers if child.parent == ledger.pid]
    if not facts.run.whole or ledger.parent:
        return
    if not children:
        yield failed(Reason.MISSING, f"no ledger is of a child of process {ledger.pid}", "child-has-ledger")
        return
    recorded = {artifact.number for process in facts.run.processes for artifact in process}
    failures = []
    if facts.run.record and facts.run.record.workload:  # a user's program may also fork helpers that keep no ledger
        forked = {child for child, parent in log.forks(facts.run.log or ()).items() if parent == ledger.pid}
        if lost := sorted(forked - {child.pid for child in children}):
            expected = f"expected a ledger from each of the {counted(len(forked), 'child process')} in the log"
            failures.append(failed(Reason.MISSING, f"{expected}, found none from {listed(lost)}", "child-has-ledger"))
    if absent := [child for child in children if child.pid not in recorded]:
        work = listed(f"{child.pid} with {listed(names_in(child.threads))}" for child in absent)
        message = f"{len(absent)} of {counted(len(children), 'child process')} left no file: {work}"
        failures.append(failed(Reason.MISSING, message, "child-has-files"))
    strangers = names_in(thread for child in children for thread in child.threads)
    if len(own := regions.spans_named(recording, strangers - names_in(ledger.threads))):
        message = f"the parent's file has {own.label(0)}, which a child did"
        failures.append(failed(Reason.MISMATCH, message, "own-regions"))
    yield from or_pass(failures, f"all {counted(len(children), 'child process')} left files")
