"""Recognises the known defect in which a region with an empty name is lost, and its end event closes another region."""

from harness.checks.cpu_ledgers.regions import CLOCK_RESOLUTION_NS, clock_offset, spans_named, with_marks
from harness.checks.defects.case import Case
from harness.checks.defects.expected_calls import Call, are_recorded, calls_in, closed_newest_first, lacks_only
from harness.checks.timeline import program_region
from harness.run.discovery import number_in
from harness.run.ledger import Ledger
from harness.run.totals import names_in


def changes_the_regions(case: Case) -> bool:
    """True if this defect explains every difference between the file's regions and the ledger's.

    The regions with an empty name must be missing. In a legacy trace, their end events must also have closed other
    regions early.
    """
    if not (ledger := _ledger_with_an_empty_name(case)):
        return False
    if case.recording.mode != "legacy":
        return case.finding.invariant == "call-tree" and lacks_only([""], ledger, case.recording, case.facts)
    trace, (calls, _) = with_marks(case.recording), _in_a_legacy_trace(ledger, case)
    spans, offset = spans_named(trace, names_in(ledger.threads)), clock_offset(ledger.threads, trace)
    return len(spans) == len(calls) and all(
        are_recorded([call for call in calls if call.thread == thread], spans[spans.thread == thread], offset)
        for thread in {call.thread for call in calls}
    )


def ends_the_program_early(case: Case) -> bool:
    """True if a legacy trace ends the whole-program region when the main thread's first stray end event occurs.

    A region with an empty name has no begin event, which leaves one end event too many.
    """
    ledger, program = _ledger_with_an_empty_name(case), program_region(case.recording)
    if not (ledger and program) or case.recording.mode != "legacy":
        return False
    start, end = (time - clock_offset(ledger.threads, case.recording) for time in program)
    surplus = [call.end for call in _in_a_legacy_trace(ledger, case)[1] if call.thread == ledger.pid]
    return start <= ledger.started + CLOCK_RESOLUTION_NS and any(
        earliest - CLOCK_RESOLUTION_NS <= end <= latest + CLOCK_RESOLUTION_NS for earliest, latest in surplus[:1]
    )


def shortens_a_total(case: Case) -> bool:
    """True if a region's total time differs from the profile's because a legacy trace ends the region early."""
    name, trace = case.finding.subject or "", case.facts.recording("perfetto")
    ledger, in_trace = _ledger_with_an_empty_name(case), case._replace(file=trace)
    if not (ledger and trace) or trace.mode != "legacy":
        return False
    if case.facts.is_program(name):
        return ends_the_program_early(in_trace)
    own_ends = {call.end[0] for call in calls_in(ledger, case.facts) if call.name == name}
    ends_early = any(call.name == name and call.end[0] not in own_ends for call in _in_a_legacy_trace(ledger, case)[0])
    return ends_early and changes_the_regions(in_trace)


def leaves_unmatched_ends(case: Case) -> bool:
    """True if a legacy trace has one unmatched end event for each region with an empty name."""
    ledger, trace = _ledger_with_an_empty_name(case), case.recording
    if not ledger or trace.mode != "legacy" or case.finding.subject != "end_without_begin":
        return False
    return trace.health.unmatched_ends == len(_in_a_legacy_trace(ledger, case)[1])


def _ledger_with_an_empty_name(case: Case) -> Ledger | None:
    ledgers = case.facts.run.ledgers
    named_in_file = (ledger for ledger in ledgers if len(ledgers) == 1 or ledger.pid == number_in(case.recording.path))
    ledger = case.facts.ledger or next(named_in_file, None)
    return ledger if ledger and "" in names_in(ledger.threads) else None


def _in_a_legacy_trace(ledger: Ledger, case: Case) -> tuple[list[Call], list[Call]]:
    return closed_newest_first(calls_in(ledger, case.facts), unopened=[""])
