"""Compares one recording with one ledger. The check's `truth` key chooses what is compared."""

from itertools import chain

from msgspec.structs import replace

from harness.checks.cpu_ledgers import libraries, moved_bytes, regions, resources, samples, speedups, stacks, window
from harness.checks.cpu_ledgers.arguments import check_arguments
from harness.checks.violation import Outcome, Outcomes, faults_or_pass
from harness.checks.window import is_partial
from harness.profiler.experiments import Experiments
from harness.profiler.recording import Recording
from harness.profiler.reports import Profile
from harness.result import Findings, Reason, failed, or_pass
from harness.run import log
from harness.run.facts import Facts
from harness.run.ledger import Ledger, Thread
from harness.run.totals import names_in
from harness.text import counted, listed


def against(
    truth: str, ledger: Ledger, recording: Recording, facts: Facts, max_deviations: float, skew: float
) -> Outcomes:
    if isinstance(recording.report, Experiments):
        return speedups.check_predictions(ledger, recording.report, max_deviations)
    if truth == "regions":
        threads, recording, findings = libraries.match_library_regions(
            ledger, regions.with_marks(recording), "wall_clock"
        )
        is_all_lost = findings and not any(thread.regions for thread in threads)
        return chain(findings, () if is_all_lost else _regions(ledger, threads, recording, facts))
    if truth == "stacks":
        return stacks.check_stacks(ledger, recording, facts)
    if truth == "window":
        return _window(ledger, recording, facts, skew)
    if truth == "samples":
        return samples.check_sample_counts(ledger, recording, facts, max_deviations)
    if truth == "resources":
        return resources.check_process_counters(ledger, recording, facts)
    if truth == "bytes":
        return moved_bytes.check_byte_counts(ledger, recording, facts)
    return _children(ledger, recording, facts)


def _regions(
    ledger: Ledger, threads: list[Thread], recording: Recording, facts: Facts, *, complete: bool = True
) -> Outcomes:
    if not (count := sum(region.count for thread in threads for region in thread.regions)):
        where = "the ledger" if complete else "both the ledger and the file"
        message = f"Expected at least one region in {where}, found none"
        yield failed(Reason.MISSING, message, "ledger-has-regions")
        return
    first = min(region.first_start for thread in threads for region in thread.regions)
    last = max(region.last_end for thread in threads for region in thread.regions)
    if ledger.ended and not ledger.started <= first <= last <= ledger.ended:
        message = (
            f"Expected the ledger's regions to lie within the workload's run, from {ledger.started} to "
            f"{ledger.ended} ns, but they last from {first} to {last} ns"
        )
        yield failed(Reason.MISMATCH, message, "ledger-holds-regions")
    if isinstance(recording.report, Profile):
        failures: list[Outcome] = list(regions.compare_profile(threads, recording.report.trees["wall_clock"][0]))
    else:
        failures = [
            *regions.compare_timeline(ledger, threads, recording, facts),
            *regions.check_no_extra_regions(threads, recording),
        ]
        failures += (*libraries.check_categories(threads, recording), *check_arguments(ledger, recording, facts.run))
        has_program_region = facts.run.by_profiler and facts.run.record and facts.run.record.mode != "python"
        if complete and has_program_region and len(recording.spans):
            failures += regions.check_program_region(ledger, recording)
    success = (
        f"all {counted(count, 'region')} of {counted(len(threads), 'thread')} match the ledger's call trees and times"
    )
    if left_out := sum(table.left_out for table in ledger.events or ()):
        success += f"; {left_out:,} events did not fit in the ledger, and are compared only by totals"
    yield from faults_or_pass(failures, success)


def _window(ledger: Ledger, recording: Recording, facts: Facts, skew: float) -> Outcomes:
    """Checks a run in which tracing started late or stopped early.

    Only the regions that ran while tracing was on may be recorded, and they must match the ledger.
    """
    names = names_in(ledger.threads)
    if is_partial(recording, facts):  # another check covers a region that was still open when tracing stopped
        recording = replace(recording, spans=recording.spans[~recording.spans.unclosed])
    if isinstance(recording.report, Profile):
        kept = window.profiled(recording.report.trees["wall_clock"][0], names)
    else:
        kept = set(regions.spans_named(recording, names).count_by("name"))
    failures = [
        *window.check_window(ledger, kept, facts, skew),
        *window.compare_with_profile(names, kept, recording, facts),
    ]
    yield from failures
    threads = [
        replace(one, regions=[region for region in one.regions if region.name in kept]) for one in ledger.threads
    ]
    if kept or not failures:
        yield from (
            one for one in _regions(ledger, threads, recording, facts, complete=False) if one.reason or not failures
        )


def _children(ledger: Ledger, recording: Recording, facts: Facts) -> Findings:
    """Checks that each child process wrote a ledger and profiler files.

    It also checks that the parent's file has none of a child's regions. The `regions` check compares each child's files
    with its ledger.
    """
    children = [child for child in facts.run.ledgers if child.parent == ledger.pid]
    if not facts.run.is_folder or ledger.parent:
        return
    if not children:
        message = f"Expected a ledger from a child of process {ledger.pid}, found none"
        yield failed(Reason.MISSING, message, "child-has-ledger")
        return
    recorded = {artifact.number for process in facts.run.processes for artifact in process}
    failures = []
    if facts.run.record and facts.run.record.workload:  # a user's program may also fork helpers that keep no ledger
        forked = {child for child, parent in log.forks(facts.run.log or ()).items() if parent == ledger.pid}
        if lost := sorted(forked - {child.pid for child in children}):
            expected = f"Expected a ledger from each of the {counted(len(forked), 'child process')} in the log"
            failures.append(failed(Reason.MISSING, f"{expected}, found none from {listed(lost)}", "child-has-ledger"))
    if absent := [child for child in children if child.pid not in recorded]:
        work = listed(f"process {child.pid}, which ran {listed(names_in(child.threads))}" for child in absent)
        expected = f"Expected profiler output from {counted(len(children), 'child process')}"
        message = f"{expected}, found none from {len(absent)} of them: {work}"
        failures.append(failed(Reason.MISSING, message, "child-has-files"))
    of_children = names_in(thread for child in children for thread in child.threads)
    if len(own := regions.spans_named(recording, of_children - names_in(ledger.threads))):
        message = f"Expected only the parent's regions in its file, found {own.label(0)}, which a child process ran"
        failures.append(failed(Reason.MISMATCH, message, "own-regions"))
    yield from or_pass(failures, f"the profiler wrote files for all {counted(len(children), 'child process')}")
