"""XGMI counters against the truth: the bytes in the workload's ledger, and the driver's own totals."""

from __future__ import annotations

from collections import Counter, defaultdict

from harness.artifacts.ledger import HOST
from harness.artifacts.names import title
from harness.artifacts.recording import Recording, Series
from harness.artifacts.run import Run
from harness.checks.finding import Findings, counted, failed, faults_or, number
from harness.checks.participants import NOISE_KB, card_of, traffic
from harness.checks.scope import Scope
from harness.result import Reason

SIZE_FACTOR = 16
"""Link growth may be this far from the bytes sent: room for overhead and other jobs, none for a factor of 1024."""
SHARE_OF_DRIVERS = 0.75
"""The driver is asked outside the sampled stretch, so it counts a little more."""

_TOTALS = ("xgmi.read", "xgmi.write")


def check_traffic(recording: Recording, scope: Scope) -> Findings:
    """Each GPU's links grew by about the bytes that it exchanged, and no other GPU's did."""
    due = _kilobytes_by_peer(scope)
    faults = (
        failed(Reason.MISMATCH, seen if gpu is None else f"GPU {gpu}: {seen}", metric=metric, gpu=gpu)
        for gpu, peers in due.items()
        for metric in _TOTALS
        if (seen := _unlike(recording.metric(metric, gpu), metric, peers, _by_driver(scope.run, metric, gpu)))
    )
    sent = sum(peers.total() for peers in due.values()) // 2
    yield from faults_or(faults, f"links grew by about the {number(sent, 'KB')} that were sent")


def drivers_word(run: Run, metric: str, gpu: int | None) -> str | None:
    """Who is at fault for a flat XGMI counter."""
    if (counted_by_driver := _by_driver(run, metric, gpu)) is None:
        return None
    if counted_by_driver > NOISE_KB:
        return f"The driver counted {number(counted_by_driver, 'KB')} meanwhile, so the profiler lost it"
    return "The driver counted no traffic either, so the profiler is not at fault"


def _unlike(series: list[Series], metric: str, peers: Counter[int | None], by_driver: int | None) -> str | None:
    """Which end of a transfer counts it as read or written is not known, so each direction is held to half of all."""
    size, grew = peers.total() // 2, traffic(series)
    seen = f"{title(metric)} grew by {number(grew, 'KB')}"
    if not size / SIZE_FACTOR <= grew <= size * SIZE_FACTOR + NOISE_KB:
        other_job = "; another job may be using the links" if grew > size else ""
        return f"{seen}, for {number(size, 'KB')} in the ledger{other_job}"
    if (links := len({one.link for one in series if one.growth})) < len(+peers):
        return f"{title(metric)} moved on {counted(links, 'link')}, for {counted(len(+peers), 'peer')} in the ledger"
    if by_driver and size and grew < SHARE_OF_DRIVERS * by_driver - NOISE_KB:
        return f"{seen}, and the driver counted {number(by_driver, 'KB')}"
    return None


def _by_driver(run: Run, metric: str, gpu: int | None) -> int | None:
    """The KB that `amd-smi` counted, where it was asked before and after the launch."""
    if not run.record or metric not in _TOTALS:
        return None
    pci = next((card.pci for card in run.record.gpus if card.index == gpu), "")
    way = metric.removeprefix("xgmi.")
    before, after = (run.record.driver_xgmi.get(when, {}).get(pci, {}).get(way) for when in ("before", "after"))
    return None if before is None or after is None else after - before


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
