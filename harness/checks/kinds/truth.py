"""A recording of a CPU workload, against what the workload knows that it did."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal

from harness.checks.check import RecordingCheck
from harness.checks.truths import figures, regions
from harness.profiler.experiments import Experiments
from harness.profiler.names import is_sampled
from harness.profiler.recording import Recording
from harness.profiler.reports import Profile
from harness.result import Findings, Reason, failed, or_pass
from harness.run.discovery import number_in
from harness.run.facts import Facts
from harness.run.ledger import Ledger, Thread
from harness.text import counted, listed

_COMPONENTS = {"regions": "wall_clock", "window": "wall_clock", "samples": "sampling_cpu_clock"}


@dataclass(frozen=True, kw_only=True)
class TruthCheck(RecordingCheck):
    key = "truth"

    truth: Literal["regions", "window", "children", "bytes", "samples", "resources", "speedup"]
    max_deviations: float = 4
    """Of the sampling error."""
    max_window_skew_ns: float = 350_000_000
    """The profiler looks at its window ten times a second, from a thread that has to get a core."""

    def reads(self, report: Recording, facts: Facts) -> bool:
        if isinstance(report.report, Profile):
            return _COMPONENTS.get(self.truth) in report.report.trees
        return self.truth == "speedup" and isinstance(report.report, Experiments)

    def of_recording(self, recording: Recording, facts: Facts) -> Findings:
        if self.truth == "speedup" and not isinstance(recording.report, Experiments):
            return
        if not (ledger := _ledger_of(recording, facts)):
            if facts.run.whole:
                yield failed(Reason.MISSING, "no ledger is of this file's process, so nothing says what is true")
        elif isinstance(recording.report, Experiments):
            yield from figures.speedups(ledger, recording.report, self.max_deviations)
        elif self.truth == "regions":
            yield from _regions(ledger.threads, recording, facts)
        elif self.truth == "window":
            yield from _window(ledger, recording, facts, self.max_window_skew_ns)
        elif self.truth == "samples":
            yield from figures.shares(ledger, _counts(recording, "samples"), self.max_deviations)
        elif self.truth == "resources":
            yield from figures.resources(ledger, recording, facts)
        elif self.truth == "bytes":
            yield from figures.mpi_bytes(ledger, recording)
        else:
            yield from _children(ledger, recording, facts)


def _ledger_of(recording: Recording, facts: Facts) -> Ledger | None:
    """A report's name has a process id or a rank."""
    if not recording.report:
        return facts.ledger
    number, ledgers = number_in(recording.path), facts.run.main_ledgers
    own = [ledger for ledger in facts.run.ledgers if number is not None and number in (ledger.pid, ledger.rank)]
    return next(iter(own or (ledgers if len(ledgers) == 1 else ())), None)


def _counts(recording: Recording, truth: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    if isinstance(recording.report, Profile):
        for row in (row for tree in recording.report.trees[_COMPONENTS[truth]] for row in tree):
            counts[row.name] += row.count
    else:
        sampled = recording.spans.having("category", is_sampled)
        counts.update(recording.spans[sampled if truth == "samples" else ~sampled].count_by("name"))
    return counts


def _regions(threads: list[Thread], recording: Recording, facts: Facts) -> Findings:
    if not (count := sum(region.count for thread in threads for region in thread.regions)):
        yield failed(Reason.MISSING, "the ledger lists no region")
        return
    if isinstance(recording.report, Profile):
        trees = recording.report.trees["wall_clock"]
        failures = regions.against_profile(threads, trees[0]) if len(trees) == 1 else None
    else:
        failures = regions.against_timeline(threads, recording, facts)
    if failures is not None:
        yield from or_pass(
            failures, f"all {counted(count, 'region')} of {counted(len(threads), 'thread')}, in place and time"
        )


def _window(ledger: Ledger, recording: Recording, facts: Facts, skew: float) -> Findings:
    """A region near either edge may fall on both sides. Those that were kept must be right."""
    delay, length = (float(facts.setting(f"TRACE_{name}") or 0) * 1e9 for name in ("DELAY", "DURATION"))
    opens = ledger.started + delay
    closes = opens + length if length else float("inf")
    counts, everything = (
        _counts(recording, "window"),
        [region for thread in ledger.threads for region in thread.regions],
    )
    lost = [
        one.name
        for one in everything
        if not counts[one.name] and opens + skew < one.first_start and one.last_end < closes - skew
    ]
    extra = [
        one.name
        for one in everything
        if counts[one.name] and (one.last_end < opens - skew or one.first_start > closes + skew)
    ]
    window = f"the window from {delay / 1e9:g} to {(delay + length) / 1e9:g} s"
    if lost:
        yield failed(Reason.MISSING, f"{counted(len(lost), 'region')} inside {window} are absent: {listed(lost)}")
    if extra:
        yield failed(Reason.MISMATCH, f"{counted(len(extra), 'region')} outside {window} are there: {listed(extra)}")
    kept = [replace(thread, regions=[one for one in thread.regions if counts[one.name]]) for thread in ledger.threads]
    if any(thread.regions for thread in kept):
        yield from (one for one in _regions(kept, recording, facts) if one.reason or not (lost or extra))


def _children(ledger: Ledger, recording: Recording, facts: Facts) -> Findings:
    """The check of regions judges a child that has files of its own."""
    children = [child for child in facts.run.ledgers if child.parent == ledger.pid]
    if not facts.run.whole or ledger.parent:
        return
    if not children:
        yield failed(Reason.MISSING, f"no ledger is of a child of process {ledger.pid}")
        return
    recorded = {artifact.number for process in facts.run.processes for artifact in process}
    failures = []
    if absent := [child for child in children if child.pid not in recorded]:
        work = listed(f"{child.pid} with {listed(regions.names_in(child.threads))}" for child in absent)
        failure = failed(
            Reason.MISSING, f"{len(absent)} of {counted(len(children), 'child process')} left no file: {work}"
        )
        failures.append(facts.blame("children-unrecorded", failure))
    strangers = regions.names_in(thread for child in children for thread in child.threads)
    if len(own := regions.spans_named(recording, strangers - regions.names_in(ledger.threads))):
        failures.append(failed(Reason.MISMATCH, f"the parent's file has {own.label(0)}, which a child did"))
    yield from or_pass(failures, f"all {counted(len(children), 'child process')} left files")
