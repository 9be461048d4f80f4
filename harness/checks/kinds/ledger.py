"""The profiler's record of calls, kernels and copies against the truth: the workload's ledger."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from harness.checks.check import RecordingCheck
from harness.checks.traffic import TrafficLimits, check_traffic
from harness.checks.window import is_partial
from harness.profiler.names import RUNTIMES_OWN, is_copy_kernel, plain_kernel_name
from harness.profiler.recording import Recording, Spans
from harness.profiler.settings import DEFAULT_DOMAINS
from harness.result import Finding, Findings, Reason, failed, or_pass, warned
from harness.run.facts import Facts
from harness.run.ledger import HOST, Copies, Ledger
from harness.text import counted, listed

_DOMAINS = {"calls": "hip_runtime_api|hip_api", "kernels": "kernel_dispatch", "copies": "memory_copy"}


@dataclass(frozen=True, kw_only=True)
class LedgerCheck(RecordingCheck, TrafficLimits):
    """Profiler against ledger."""

    key = "ledger"

    ledger: Literal["calls", "kernels", "copies", "traffic"]

    def of_recording(self, recording: Recording, facts: Facts) -> Findings:
        if self.ledger == "traffic":
            yield from check_traffic(self, recording, facts)
        elif not (ledger := facts.ledger) or not _traced(self.ledger, facts) or is_partial(recording, facts):
            return
        elif self.ledger == "calls":
            yield from _same_counts("HIP call", ledger.calls, recording.hip_calls, _plain_call_name, ledger)
        elif self.ledger == "kernels":
            yield from _same_counts("kernel launch", ledger.kernels, recording.kernels, plain_kernel_name, ledger)
        else:
            yield from _copies(ledger, recording, facts)


def _traced(what: str, facts: Facts) -> bool:
    domains = facts.setting("ROCM_DOMAINS") or facts.preset_setting("ROCM_DOMAINS") or DEFAULT_DOMAINS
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
            if not name.startswith((RUNTIMES_OWN, "__hip")):
                tally[plain(name)] += count
    wrong = (made - seen) + (Counter() if ledger.libraries else seen - made)
    details = listed((f"{name} {seen[name]:,} for {made[name]:,}" for name in wrong), 3)
    message = f"{counted(seen.total(), noun)} recorded for {made.total():,} in the ledger: {details}"
    failures = [failed(Reason.MISMATCH, message)] if wrong else []
    yield from or_pass(failures, f"all {counted(made.total(), noun)} of the ledger, by name" if made else None)


def _direction(source: str, destination: str) -> str:
    return "_TO_".join("HOST" if place == HOST else "DEVICE" for place in (source, destination))


def _copies(ledger: Ledger, recording: Recording, facts: Facts) -> Findings:
    """HIP carries out small and same-device copies with kernels of its own."""
    made, records = ledger.runtime_copies, recording.copies
    count = sum(copies.count for copies in made)
    by_kernel = int(recording.kernels.having("name", is_copy_kernel).sum())
    seen = f"{counted(len(records), 'copy record')} and {counted(by_kernel, 'copy kernel')} of the runtime"
    if len(records) + by_kernel < count:
        message = f"{seen}, for {counted(count, 'copy')} in the ledger"
        if _traced("kernels", facts):
            yield failed(Reason.MISMATCH, message)
        else:
            yield warned(Reason.MISMATCH, message, hint="trace kernel_dispatch too: HIP does some copies with kernels")
        return
    failures = [] if ledger.libraries else _wrong_directions(made, records, by_kernel)
    yield from or_pass(failures, f"{seen}, for {count:,} in the ledger" if count else None)


def _wrong_directions(made: list[Copies], records: Spans, by_kernel: int) -> list[Finding]:
    wrong = []
    for direction in ("HOST_TO_DEVICE", "DEVICE_TO_HOST", "DEVICE_TO_DEVICE"):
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
    return [failed(Reason.MISMATCH, text) for text in wrong]
