"""The profiler's record of calls, kernels and copies against the truth: the workload's ledger."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Literal

import numpy as np

from harness.checks.check import RecordingCheck
from harness.checks.traffic import TrafficLimits, check_traffic
from harness.checks.window import is_partial
from harness.profiler.columns import distinct
from harness.profiler.details import UNKNOWN
from harness.profiler.names import RUNTIMES_OWN, is_compiler_call, is_copy_kernel, plain_kernel_name
from harness.profiler.recording import Recording
from harness.profiler.settings import DEFAULT_DOMAINS
from harness.profiler.spans import Spans
from harness.result import Finding, Findings, Reason, Status, failed, or_pass, warned
from harness.run.facts import Facts
from harness.run.ledger import HOST, Copies, Ledger
from harness.text import counted, listed

_DOMAINS = {"calls": "hip_runtime_api|hip_api", "kernels": "kernel_dispatch", "copies": "memory_copy"}


class LedgerCheck(TrafficLimits, RecordingCheck, frozen=True, kw_only=True):
    """Profiler against ledger."""

    key = "ledger"
    reads_further_formats = True

    ledger: Literal["calls", "kernels", "copies", "traffic"]

    def of_recording(self, recording: Recording, facts: Facts) -> Findings:
        if self.ledger == "traffic":
            yield from check_traffic(self, recording, facts)
        elif not (ledger := facts.ledger) or not _traced(self.ledger, facts) or is_partial(recording, facts):
            return
        elif self.ledger == "calls":
            yield from _same_counts("HIP call", ledger.calls, recording.hip_calls, _plain_call_name, ledger)
        elif self.ledger == "kernels":
            kernels = recording.kernels
            findings = list(_same_counts("kernel launch", ledger.kernels, kernels, plain_kernel_name, ledger))
            are_all_there = all(finding.status == Status.PASS for finding in findings)
            yield from (are_all_there and list(_on_other_gpus(ledger, kernels))) or findings
        else:
            yield from _copies(ledger, recording, facts)


def _traced(what: str, facts: Facts) -> bool:
    if not facts.run.record and any(one.tool == "rocprofv3" for one in facts.recordings):
        # Nothing says which tracing options were given, so the files' contents must.
        spans = (one.hip_calls if what == "calls" else getattr(one, what) for one in facts.recordings)
        return not all(own.having("name", is_compiler_call).all() for own in spans)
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


def _on_other_gpus(ledger: Ledger, kernels: Spans) -> Findings:
    """The files do not say which GPU has which address, so the counts are compared in order of size."""
    kernels = kernels[kernels.having("name", lambda name: plain_kernel_name(name) in ledger.kernels)]
    places, noun = (kernels.column("agent"), "agent") if (kernels.gpu == UNKNOWN).all() else (kernels.gpu, "GPU")
    seen = Counter(dict(zip(*np.unique(places, return_counts=True), strict=True)))
    if (
        ledger.kernels_by_gpu
        and UNKNOWN not in seen
        and sorted(seen.values()) != sorted(ledger.kernels_by_gpu.values())
    ):
        recorded = listed((f"{count:,} on {noun} {place}" for place, count in seen.items()), 8)
        made = listed((f"{count:,} on {pci}" for pci, count in ledger.kernels_by_gpu.items()), 8)
        yield failed(Reason.MISMATCH, f"kernels are recorded as {recorded}; the ledger has {made}")


def _direction(copies: Copies) -> str:
    return "-to-".join("host" if place == HOST else "device" for place in (copies.source, copies.destination))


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
    mislabelled = [work.spans.id[work.mislabelled] for work in facts.source(recording).processes]
    directions = np.where(
        np.isin(records.id, np.concatenate([[], *mislabelled])), "device-to-device", records.direction
    )
    failures = [] if ledger.libraries else _wrong_directions(made, records, directions, by_kernel)
    yield from or_pass(failures, f"{seen}, for {count:,} in the ledger" if count else None)


def _wrong_directions(made: list[Copies], records: Spans, directions: np.ndarray, by_kernel: int) -> list[Finding]:
    """HIP may split a copy into several records, and sends one between GPUs with no peer access through the host."""
    ids, sizes = records.correlation_id, records.bytes
    ids = np.where(ids > 0, ids, -1 - np.arange(len(ids)))
    staged = np.isin(ids, np.intersect1d(ids[directions == "device-to-host"], ids[directions == "host-to-device"]))
    directions = np.where(staged, np.where(directions == "host-to-device", "device-to-device", ""), directions)
    wrong = []
    for direction in ("host-to-device", "device-to-host", "device-to-device"):
        own = [copies for copies in made if _direction(copies) == direction]
        expected, size = sum(copies.count for copies in own), sum(copies.bytes for copies in own)
        recorded = directions == direction
        count, total = len(distinct(ids[recorded])), int(sizes[recorded].sum())
        way = direction.replace("-", " ")
        if count > expected or count + by_kernel < expected:
            wrong.append(f"{counted(count, 'copy')} {way}, for {expected:,} in the ledger")
        elif UNKNOWN not in sizes[recorded] and (total > size or (count == expected and total != size)):
            wrong.append(f"{counted(total, 'byte')} copied {way}, for {size:,} in the ledger")
    return [failed(Reason.MISMATCH, text) for text in wrong]
