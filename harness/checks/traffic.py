"""XGMI counters against the truth: the bytes in the workload's ledger, and the driver's own totals."""

from __future__ import annotations

from collections import Counter, defaultdict

from harness.artifacts.ledger import HOST
from harness.artifacts.recording import Recording
from harness.artifacts.run import Run
from harness.checks.finding import Findings, counted, failed, faults_or, number
from harness.checks.participants import NOISE_KB, card_of, traffic
from harness.checks.scope import Scope
from harness.result import Reason

SIZE_FACTOR = 16
"""Link growth may be this far from the bytes sent: room for overhead and other jobs, none for a factor of 1024."""


def check_traffic(recording: Recording, scope: Scope) -> Findings:
    """Each GPU's links grew by about the bytes that it sent and received, and no other GPU's did."""
    faults = []
    due = _kilobytes_by_peer(scope)
    for gpu, peers in due.items():
        own = [series for series in recording.series if gpu in (None, series.gpu)]
        size, grew, label = peers.total(), traffic(own), "" if gpu is None else f"GPU {gpu}: "
        links = {series.link for series in own if traffic([series])}
        if not size / SIZE_FACTOR <= grew <= size * SIZE_FACTOR + NOISE_KB:
            seen = f"{label}XGMI links grew by {number(grew, 'KB')}, for {number(size, 'KB')} in the ledger"
            hint = "another job may be using the links" if grew > size else None
            faults.append(failed(Reason.MISMATCH, seen, gpu=gpu, hint=hint))
        elif len(links) < len(+peers):
            seen = f"{label}{counted(len(links), 'XGMI link')} moved, for {counted(len(+peers), 'peer')} in the ledger"
            faults.append(failed(Reason.MISMATCH, seen, gpu=gpu))
    sent = sum(peers.total() for peers in due.values()) // 2
    yield from faults_or(faults, f"links grew by about the {number(sent, 'KB')} that were sent")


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


def _kilobytes_by_peer(scope: Scope) -> dict[int | None, Counter[int | None]]:
    """What each GPU exchanged with each other one. With no map of the machine, all of it goes under None."""
    machine = scope.run.record.gpus if scope.run.record else []
    cards = {gpu.pci: card_of(machine, gpu.pci) for gpu in machine}
    due: dict[int | None, Counter[int | None]] = defaultdict(Counter)
    due.update({card.index: Counter() for gpu in machine if gpu.usable and (card := cards[gpu.pci])})
    for copies in (copies for ledger in scope.host_ledgers for copies in ledger.copies):
        source, destination = cards.get(copies.source.lower()), cards.get(copies.destination.lower())
        if source and destination and destination.card in source.xgmi_peers:
            due[source.index][destination.index] += copies.bytes // 1024
            due[destination.index][source.index] += copies.bytes // 1024
        elif not (source and destination) and len({copies.source, copies.destination} - {HOST}) == 2:
            due[None][None] += 2 * copies.bytes // 1024
    return {None: due[None]} if None in due else due
