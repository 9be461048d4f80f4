"""The profiler's record against the truth: the workload's ledger, and the driver's own totals."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable

from harness.artifacts.ledger import HOST, Ledger
from harness.artifacts.names import plain_kernel_name
from harness.artifacts.recording import Recording, Spans
from harness.artifacts.run import Run
from harness.checks.finding import Findings, counted, failed, faults_or, listed, number, warned
from harness.checks.participants import NOISE_KB, card_of, traffic
from harness.checks.scope import Scope
from harness.result import Reason
from harness.ruleset.model import LedgerCheck

SIZE_FACTOR = 16
"""Link growth may be this far from the bytes sent: room for overhead and other jobs, none for a factor of 1024."""

_DEFAULT_DOMAINS = "hip_runtime_api,marker_api,kernel_dispatch,memory_copy,scratch_memory"
_DOMAINS = {"calls": "hip_runtime_api|hip_api", "kernels": "kernel_dispatch", "copies": "memory_copy"}
_RUNTIMES_OWN = "__amd_rocclr_"


def check_ledger(rule: LedgerCheck, recording: Recording, scope: Scope) -> Findings:
    if not (scope.run.whole and (ledger := scope.ledger)):
        return
    if rule.ledger == "traffic":
        yield from _traffic(recording, scope)
    elif not _traced(rule.ledger, scope):
        return
    elif rule.ledger == "calls":
        yield from _same_counts("HIP call", ledger.calls, recording.hip_calls, _plain_call_name, ledger)
    elif rule.ledger == "kernels":
        yield from _same_counts("kernel launch", ledger.kernels, recording.kernels, plain_kernel_name, ledger)
    else:
        yield from _copies(ledger, recording, scope)


def drivers_word(run: Run, metric: str, gpu: int | None) -> str | None:
    """Who is at fault for a flat XGMI counter, where `amd-smi` was asked before and after the launch."""
    if not run.record or metric not in ("xgmi.read", "xgmi.write"):
        return None
    pci = next((card.pci for card in run.record.gpus if card.index == gpu), "")
    way = metric.removeprefix("xgmi.")
    before, after = (run.record.driver_xgmi.get(when, {}).get(pci, {}).get(way) for when in ("before", "after"))
    if before is None or after is None:
        return None
    if after - before > NOISE_KB:
        return f"The driver counted {number(after - before, 'KB')} meanwhile, so the profiler lost it"
    return "The driver counted no traffic either, so the profiler is not at fault"


def _traced(what: str, scope: Scope) -> bool:
    domains = scope.setting("ROCM_DOMAINS") or scope.preset_setting("ROCM_DOMAINS") or _DEFAULT_DOMAINS
    return bool(re.search(_DOMAINS[what], domains.lower()))


def _plain_call_name(name: str) -> str:
    return re.sub(r"(R\d{4}|_spt)$", "", name)


def _same_counts(
    noun: str, truth: dict[str, int], spans: Spans, plain: Callable[[str], str], ledger: Ledger
) -> Findings:
    made: Counter[str] = Counter()
    seen: Counter[str] = Counter()
    for counts, tally in ((truth, made), (spans.count_by("name"), seen)):
        for name, count in counts.items():
            if not name.startswith((_RUNTIMES_OWN, "__hip")):
                tally[plain(name)] += count
    wrong = (made - seen) + (Counter() if ledger.libraries else seen - made)
    details = listed((f"{name} {seen[name]:,} for {made[name]:,}" for name in wrong), 3)
    message = f"{counted(seen.total(), noun)} recorded for {made.total():,} in the ledger: {details}"
    faults = [failed(Reason.MISMATCH, message)] if wrong else []
    yield from faults_or(faults, f"all {counted(made.total(), noun)} of the ledger, by name")


def _direction(source: str, destination: str) -> str:
    return "_TO_".join("HOST" if place == HOST else "DEVICE" for place in (source, destination))


def _copies(ledger: Ledger, recording: Recording, scope: Scope) -> Findings:
    """HIP carries out small and same-device copies with kernels of its own, and the CPU does those within the host."""
    made = [
        copies for copies in ledger.copies if copies.by == "runtime" and {copies.source, copies.destination} != {HOST}
    ]
    count, records = sum(copies.count for copies in made), recording.copies
    by_kernel = sum(
        n for name, n in recording.kernels.count_by("name").items() if name.startswith(f"{_RUNTIMES_OWN}copy")
    )
    seen = f"{counted(len(records), 'copy record')} and {counted(by_kernel, 'copy kernel')} of the runtime"
    if len(records) + by_kernel < count:
        message = f"{seen}, for {counted(count, 'copy')} in the ledger"
        if _traced("kernels", scope):
            yield failed(Reason.MISMATCH, message)
        else:
            yield warned(Reason.MISMATCH, message, hint="trace kernel_dispatch too: HIP does some copies with kernels")
        return
    doubts = []
    for direction in ("HOST_TO_DEVICE", "DEVICE_TO_HOST", "DEVICE_TO_DEVICE") if not ledger.libraries else ():
        own = [copies for copies in made if _direction(copies.source, copies.destination) == direction]
        expected, size = sum(copies.count for copies in own), sum(copies.bytes for copies in own)
        recorded = records[records.having("name", f"MEMORY_COPY_{direction}".__eq__)]
        sizes = [arguments.get("copy_bytes") for arguments in recorded.arguments()]
        total = sum(size for size in sizes if isinstance(size, int))
        way = direction.lower().replace("_", " ")
        if len(recorded) > expected or len(recorded) + by_kernel < expected:
            doubts.append(f"{counted(len(recorded), 'copy')} {way}, for {expected:,} in the ledger")
        elif None not in sizes and (total > size or (len(recorded) == expected and total != size)):
            doubts.append(f"{counted(total, 'byte')} copied {way}, for {size:,} in the ledger")
    yield from faults_or((warned(Reason.MISMATCH, doubt) for doubt in doubts), f"{seen}, for {count:,} in the ledger")


def _traffic(recording: Recording, scope: Scope) -> Findings:
    """Each GPU's links grew by about the bytes that it sent and received, and no other GPU's did."""
    machine = scope.run.record.gpus if scope.run.record else []
    sent: dict[int | None, float] = {
        card.index: 0 for gpu in machine if gpu.usable and (card := card_of(machine, gpu.pci))
    }
    for copies in (copies for ledger in scope.host_ledgers for copies in ledger.copies):
        ends = card_of(machine, copies.source), card_of(machine, copies.destination)
        if ends[0] and ends[1] and ends[1].card in ends[0].xgmi_peers:
            for end in filter(None, ends):
                sent[end.index] = sent.get(end.index, 0) + copies.bytes / 1024
        elif not machine and HOST not in (copies.source, copies.destination) and copies.source != copies.destination:
            sent[None] = sent.get(None, 0) + 2 * copies.bytes / 1024
    faults = []
    for gpu, size in sent.items():
        grew = traffic([series for series in recording.series if gpu in (None, series.gpu)])
        if not size / SIZE_FACTOR <= grew <= size * SIZE_FACTOR + NOISE_KB:
            seen = f"XGMI links grew by {number(grew, 'KB')}, for {number(round(size), 'KB')} in the ledger"
            hint = "another job may be using the links" if grew > size else None
            faults.append(failed(Reason.MISMATCH, seen if gpu is None else f"GPU {gpu}: {seen}", gpu=gpu, hint=hint))
    yield from faults_or(
        faults, f"links grew by about the {number(round(sum(sent.values()) / 2), 'KB')} that were sent"
    )
