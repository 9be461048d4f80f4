"""The patterns of the defects that disturb ROCTx ranges."""

from collections.abc import Iterable

import numpy as np

from harness.checks.defects.case import Case
from harness.model.domains import BY_NAME
from harness.profiler.names import ENDS_OF_RANGES
from harness.profiler.plan_step import PlanStep
from harness.profiler.reports import Profile, calls_by_name
from harness.profiler.spans import Spans
from harness.run.log_patterns import first_match, own_lines
from harness.run.totals import counts_in, names_in, tree_of


def stop_ignores_id(case: Case) -> bool:
    return case.recording.tool == "rocprof-sys" and len(_markers(case)) > 0


def stop_was_refused(case: Case) -> bool:
    """True if the profiler logged that it dropped a range. The regions inside that range then lose their parent."""
    return first_match(["roctxRangeStop does not have corresponding"], own_lines(case.facts.run)) is not None


def nested_in_ended_ranges(case: Case) -> bool:
    """The profile has rows for the calls that end ranges, and still counts each region as the ledger does."""
    profile, ledgers = case.recording.report, case.facts.run.ledgers
    if not isinstance(profile, Profile):
        return False
    found = calls_by_name(profile.trees["wall_clock"][0])
    expected = (counts_in([tree_of(ledger.threads)]) for ledger in ledgers)
    return any(name in found for name in ENDS_OF_RANGES) and any(one and one <= found for one in expected)


def pause_ignored(case: Case) -> bool:
    """The markers that the ledger lacks are those of the plan's pauses."""
    plan, ledger = case.facts.preset.plan or (), case.facts.ledger
    paused = {name for step in plan if step.do == "pause" for name in _names_in(step.steps)}
    unlisted = _markers(case).count_by("name").keys() - names_in(ledger.threads if ledger else ())
    return bool(unlisted) and unlisted <= paused


def starts_at_its_end(case: Case) -> bool:
    """Every range is there, and none of a name starts before the workload was inside the first."""
    if case.recording.report or case.recording.mode == "legacy" or not (ledger := case.facts.ledger):
        return False
    markers, events = _markers(case), case.facts.run.events(ledger, "region")
    names = np.repeat([table.name for table in events.tables], [table.rows for table in events.tables])
    entered, left = events.field("inner_start"), events.field("inner_end")
    ranges = set(names[entered <= left].tolist()) & markers.count_by("name").keys()
    starts = {name: markers.start[markers.having("name", name.__eq__)] for name in ranges}
    return bool(ranges) and all(
        len(own) == np.count_nonzero(names == name) and own.min() > entered[names == name].min()
        for name, own in starts.items()
    )


def _markers(case: Case) -> Spans:
    return case.facts.source(case.recording).table(BY_NAME["marker"]).spans


def _names_in(steps: Iterable[PlanStep]) -> set[str]:
    return {name for step in steps for name in (step.name, *_names_in(step.steps))}


def only_annotation_has_end(case: Case) -> bool:
    """The slices have each other's ends, and their annotations have their own."""
    spans = case.recording.spans
    ends, noted = spans.end, spans.column("noted_end")
    swapped = ends != noted
    is_of_rocprofv3 = case.recording.tool == "rocprofv3"
    return is_of_rocprofv3 and bool(swapped.any()) and sorted(ends[swapped]) == sorted(noted[swapped])
