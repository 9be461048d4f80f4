"""Recognises the known defects that affect kernels, copies and allocations."""

import numpy as np

from harness.checks.defects.case import Case
from harness.checks.defects.stream_ids import fit_the_faulty_numbering
from harness.model.order import awaited
from harness.profiler import hip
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


def ends_in_order(case: Case) -> Mask | bool:
    """Marks the kernels that at least end in the right order: not before the kernel or copy that they waited for.

    The emulator can start such a kernel too early, so its start time is not the profiler's fault.
    """
    work = case.violation.work
    return work is not None and work.is_kernel & (work.end >= work.end[awaited(work)])


def kernel_taken_by_another_thread(case: Case) -> Mask | bool:
    """Marks the HIP calls whose missing kernel may have been attributed to another thread's call.

    A call is marked if it overlaps in time with a call on another thread that has too many kernels.
    """
    if (work := case.violation.work) is None:
        return False
    calls, spans = work.calls, work.hip_calls
    most = np.where(calls.named(hip.launches) | calls.named(hip.fills), 1, np.where(calls.named(hip.blocks), 0, np.inf))
    explained = np.zeros(len(spans), bool)
    for row in np.flatnonzero(work.total_by_call(work.is_kernel) > most):
        explained |= (
            (spans.thread != spans.thread[row]) & (spans.start < spans.end[row]) & (spans.end > spans.start[row])
        )
    return explained


def stream_ids_shared(case: Case) -> bool:
    work, checked = case.violation.work, case.violation.among
    return work is not None and checked is not None and fit_the_faulty_numbering(work, checked, case.facts)
