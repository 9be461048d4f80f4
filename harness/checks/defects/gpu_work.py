"""Recognises the known defects that affect kernels, copies and allocations."""

from harness.checks.defects.case import Case
from harness.checks.defects.stream_ids import fit_the_faulty_numbering
from harness.profiler.details import UNKNOWN, Mask


def copy_agents_equal(case: Case) -> bool:
    copies = (side[1].recording if (side := case.side("database")) else case.recording).copies
    is_database = bool(side) or case.recording.conventions.lists_agents
    return is_database and bool(
        ((ends := copies.column("source")) == copies.column("destination")).all() and (ends != UNKNOWN).all()
    )


def frees_unrecorded(case: Case) -> Mask | bool:
    has_none = "FREE" not in case.violation.tables[1].spans.count_by("name")
    return (
        case.violation.tables[0].source == "ledger" and has_none and case.violation.spans.having("name", "FREE".__eq__)
    )


def ends_in_turn(case: Case) -> Mask | bool:
    work = case.violation.work
    return work is not None and work.end >= work.end[work.kernel_ahead()]


def stream_ids_shared(case: Case) -> bool:
    work, checked = case.violation.work, case.violation.among
    return work is not None and checked is not None and fit_the_faulty_numbering(work, checked, case.facts)
