"""Recognises the known defects that affect ROCTx ranges."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
from msgspec.structs import replace

from harness.checks.cpu_ledgers.regions import compare_profile
from harness.checks.defects.case import Case
from harness.checks.defects.expected_calls import lacks_only, overlaps_swap_ends
from harness.checks.defects.unstopped import only_profile_has, regions_not_stopped
from harness.model.domains import BY_NAME
from harness.profiler.names import ENDS_OF_RANGES
from harness.profiler.plan_step import PlanStep
from harness.profiler.reports import Profile, calls_by_name
from harness.profiler.spans import Spans
from harness.run.ledger import Region
from harness.run.log_patterns import own_lines
from harness.run.totals import counts_in, names_in, tree_of


def ranges_swap_ends(case: Case) -> bool:
    return case.recording.tool == "rocprof-sys" and overlaps_swap_ends(case, "marker")


def lacks_handed_over_ranges(case: Case) -> bool:
    """True if the file lacks only the ROCTx ranges that the workload starts on one thread and stops on another."""
    names, ledger = _handed_over(case), case.facts.ledger
    if not (names and ledger) or case.recording.report:
        return False
    return lacks_only(names, ledger, case.recording, case.facts)


def handed_over_ranges_last_until_exit(case: Case) -> bool:
    """True if the profile's only wrong times belong to ROCTx ranges that are stopped on another thread.

    The profiler skips such a stop, so the range lasts until the program exits.
    """
    names, profile, ledgers = _handed_over(case), case.recording.report, case.facts.run.ledgers
    if not (names and isinstance(profile, Profile) and len(ledgers) == 1):
        return False

    def allowed(region: Region) -> Region:
        return replace(region, outer_ns=sys.maxsize, longest_ns=sys.maxsize) if region.name in names else region

    threads = [replace(thread, regions=list(map(allowed, thread.regions))) for thread in ledgers[0].threads]
    return all(one.invariant != "region-times" for one in compare_profile(threads, profile.trees["wall_clock"][0]))


def _handed_over(case: Case) -> set[str]:
    """Returns the names of the ROCTx ranges that the workload starts on one thread and stops on another.

    The set is empty unless the log says that the profiler skipped a roctxRangeStop.
    """
    steps = _all_steps(case.facts.preset.plan or ()) if _refused_stops(case) else ()
    return {step.name for step in steps if step.do == "roctx-handover"}


def profile_has_refused_ranges(case: Case) -> bool:
    """True if the profile and the trace differ only in the ranges whose roctxRangeStop the profiler skipped.

    The profile counts those ranges, and the trace lacks them.
    """
    open_regions = case.facts.run.once(regions_not_stopped).elements()
    lost = Counter(name for _, name in open_regions if name not in ENDS_OF_RANGES and not case.facts.is_program(name))
    return lost.total() <= _refused_stops(case) and only_profile_has(case, lost)


def _refused_stops(case: Case) -> int:
    """Returns how many calls of roctxRangeStop the profiler skipped, according to the log."""
    return sum("roctxRangeStop does not have corresponding" in line for line in own_lines(case.facts.run))


def nested_in_ended_ranges(case: Case) -> bool:
    """True if a profile has the right call counts, but also has false rows named roctxRangePop or roctxRangeStop."""
    profile, ledgers = case.recording.report, case.facts.run.ledgers
    if not isinstance(profile, Profile):
        return False
    found = calls_by_name(profile.trees["wall_clock"][0])
    expected = (counts_in([tree_of(ledger.threads)]) for ledger in ledgers)
    return any(name in found for name in ENDS_OF_RANGES) and any(
        counts and all(found[name] == count for name, count in counts.items()) for counts in expected
    )


def pause_ignored(case: Case) -> bool:
    """True if the file has markers that the ledger lacks, and the workload made all of them with profiling paused."""
    plan, ledger = case.facts.preset.plan or (), case.facts.ledger
    paused = {inner.name for step in plan if step.do == "pause" for inner in _all_steps(step.steps)}
    unlisted = _markers(case).count_by("name").keys() - names_in(ledger.threads if ledger else ())
    return bool(unlisted) and unlisted <= paused


def starts_at_its_end(case: Case) -> bool:
    """True if the file has all ROCTx ranges, but with start times that are too late.

    The defect records a range as starting when it ends. Only the first range of each name is compared with the ledger.
    """
    if case.recording.report or case.recording.mode == "legacy" or not (ledger := case.facts.ledger):
        return False
    markers, events = _markers(case), case.facts.run.events(ledger, "region")
    names = events.names()
    entered, left = events.field("inner_start"), events.field("inner_end")
    ranges = set(names[entered <= left].tolist()) & markers.count_by("name").keys()
    starts = {name: markers.start[markers.having("name", name.__eq__)] for name in ranges}
    return bool(ranges) and all(
        len(own) == np.count_nonzero(names == name) and own.min() > entered[names == name].min()
        for name, own in starts.items()
    )


def _markers(case: Case) -> Spans:
    return case.facts.source(case.recording).table(BY_NAME["marker"]).spans


def _all_steps(steps: Iterable[PlanStep]) -> Iterator[PlanStep]:
    for step in steps:
        yield step
        yield from _all_steps(step.steps)


def only_annotation_has_end(case: Case) -> bool:
    """True if some slices have swapped end times, while their `end_ns` annotations have the correct ones."""
    spans = case.recording.spans
    ends, noted = spans.end, spans.column("noted_end")
    swapped = ends != noted
    return (
        case.recording.tool == "rocprofv3" and bool(swapped.any()) and sorted(ends[swapped]) == sorted(noted[swapped])
    )
