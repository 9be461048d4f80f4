"""The profiler's record of calls, kernels and copies against the truth: the workload's ledger."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable

from harness.artifacts.ledger import HOST, Ledger
from harness.artifacts.names import plain_kernel_name
from harness.artifacts.recording import Recording, Spans
from harness.checks.finding import Findings, counted, failed, faults_or, listed, warned
from harness.checks.scope import Scope
from harness.checks.traffic import check_traffic
from harness.checks.window import is_partial
from harness.profiler.settings import DEFAULT_DOMAINS
from harness.result import Reason
from harness.ruleset.model import LedgerCheck

_DOMAINS = {"calls": "hip_runtime_api|hip_api", "kernels": "kernel_dispatch", "copies": "memory_copy"}
_RUNTIMES_OWN = "__amd_rocclr_"


def check_ledger(rule: LedgerCheck, recording: Recording, scope: Scope) -> Findings:
    if rule.ledger == "traffic":
        yield from check_traffic(recording, scope)
    elif not (ledger := scope.ledger) or not _traced(rule.ledger, scope) or is_partial(recording, scope):
        return
    elif rule.ledger == "calls":
        yield from _same_counts("HIP call", ledger.calls, recording.hip_calls, _plain_call_name, ledger)
    elif rule.ledger == "kernels":
        yield from _same_counts("kernel launch", ledger.kernels, recording.kernels, plain_kernel_name, ledger)
    else:
        yield from _copies(ledger, recording, scope)


def _traced(what: str, scope: Scope) -> bool:
    domains = scope.setting("ROCM_DOMAINS") or scope.preset_setting("ROCM_DOMAINS") or DEFAULT_DOMAINS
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
    yield from faults_or(faults, f"all {counted(made.total(), noun)} of the ledger, by name" if made else None)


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
    wrong = []
    for direction in ("HOST_TO_DEVICE", "DEVICE_TO_HOST", "DEVICE_TO_DEVICE") if not ledger.libraries else ():
        own = [copies for copies in made if _direction(copies.source, copies.destination) == direction]
        expected, size = sum(copies.count for copies in own), sum(copies.bytes for copies in own)
        recorded = records[records.having("name", f"MEMORY_COPY_{direction}".__eq__)]
        sizes = [arguments.get("copy_bytes") for arguments in recorded.arguments()]
        total = sum(size for size in sizes if isinstance(size, int))
        way = direction.lower().replace("_", " ")
        if len(recorded) > expected or len(recorded) + by_kernel < expected:
            wrong.append(f"{counted(len(recorded), 'copy')} {way}, for {expected:,} in the ledger")
        elif None not in sizes and (total > size or (len(recorded) == expected and total != size)):
            wrong.append(f"{counted(total, 'byte')} copied {way}, for {size:,} in the ledger")
    faults = (failed(Reason.MISMATCH, fault) for fault in wrong)
    yield from faults_or(faults, f"{seen}, for {count:,} in the ledger" if count else None)
