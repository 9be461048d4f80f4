"""Compares the profiler's calls, allocations, kernels and copies with the workload's ledger."""

from collections.abc import Sequence
from itertools import chain
from typing import Annotated, Literal

from msgspec.structs import replace

from harness.checks.check import Check, RecordingCheck
from harness.checks.diff import diff, differing_totals
from harness.checks.extra_calls import extra_rccl_calls
from harness.checks.metadata import wrong_process_id
from harness.checks.traffic import TrafficLimits, check_traffic
from harness.checks.violation import Outcomes, faults_or_pass
from harness.model.schema import TABLES
from harness.profiler.recording import Recording
from harness.result import Status
from harness.rule_keys import INTERNAL
from harness.run.comparison import Comparison, comparisons, is_traced
from harness.run.facts import Facts

_KINDS = {
    "calls": ("call", "rccl", "allocation"),
    "allocations": ("allocation",),
    "kernels": ("kernel",),
    "copies": ("copy",),
}
_TRACE_KERNELS_HINT = "add kernel_dispatch to the traced domains, because HIP performs some copies with kernels"


class LedgerCheck(TrafficLimits, RecordingCheck, frozen=True, kw_only=True):
    """Compares the profiler's output with the ledger, which is the workload's own record of what it did."""

    key = "ledger"
    reads_further_formats = True

    ledger: Literal["calls", "allocations", "kernels", "copies", "traffic"]
    """What to compare with the ledger: `calls` (HIP calls, RCCL calls and allocations), `kernels`, `copies`, or
    `traffic` (the bytes on the XGMI links, which are also compared with the driver's totals). `allocations` compares
    only the allocations and frees. It fails if a known defect loses some of them, whereas `calls` only warns.
    """
    omitted: Annotated[tuple[str, ...], INTERNAL] = ()
    """The kinds of event that this check does not compare, because another check in the rule set does."""

    @property
    def judges_timing(self) -> bool:
        return self.ledger == "traffic"

    def beside(self, checks: Sequence[Check]) -> Check:
        """Stops a `calls` check from comparing allocations if the rule set has an equivalent `allocations` check."""
        if self.ledger == "calls" and replace(self, ledger="allocations").bare in (check.bare for check in checks):
            return replace(self, omitted=("allocation",))
        return self

    def of_recording(self, recording: Recording, facts: Facts) -> Outcomes:
        if self.ledger == "traffic":
            return check_traffic(self, recording, facts)
        source = facts.source(recording)
        wanted = comparisons([kind for kind in _KINDS[self.ledger] if kind not in self.omitted], source, facts)
        owners = wrong_process_id(source, facts.ledger) if self.ledger == "calls" and facts.ledger else ()
        outcomes = chain((outcome for one in wanted for outcome in _differences(one, facts)), owners)
        return faults_or_pass(outcomes, "; ".join(filter(None, (one.scope for one in wanted))))


def _differences(comparison: Comparison, facts: Facts) -> Outcomes:
    caveat = _TRACE_KERNELS_HINT if comparison.kind == "copy" and not is_traced("kernel", facts) else None
    if comparison.rows:
        rows_differ = False
        for found in diff(comparison.rows, comparison.recorded, TABLES):
            rows_differ |= bool(found.wrong.any())
            is_missing = found.invariant.startswith("copy-in-") and found.tables[0].source == "ledger"
            yield replace(found, caveat=caveat) if is_missing else found
        if rows_differ and comparison.rows.coverage == "exact":  # the totals would repeat the same fault
            return
        if comparison.kind == "rccl" and comparison.rows.coverage != "exact":
            yield from extra_rccl_calls(comparison)
    for totals in comparison.totals():
        if failure := differing_totals(totals):
            is_missing = totals.noun == "copy" and totals.found.total() < totals.expected.total()
            yield replace(failure, status=Status.WARN, hint=caveat) if caveat and is_missing else failure
            return
