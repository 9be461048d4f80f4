"""What the ledger and the driver say crossed each link."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from harness.profiler.metrics import XGMI_TOTALS
from harness.run.facts import Facts
from harness.run.ledger import HOST, Ledger
from harness.run.participants import card_of
from harness.run.record import Gpu
from harness.run.run import Run


class Exchange(Struct):
    """KB between a GPU and one peer."""

    sent: int = 0
    received: int = 0

    @property
    def least(self) -> int:
        """Which end counts a transfer as read or as written is not known, but each direction has this much."""
        return min(self.sent, self.received)


def exchanges(facts: Facts, gpu: int | None, ledgers: Sequence[Ledger]) -> list[tuple[int | None, Exchange]] | None:
    """With each peer over XGMI. Where nothing maps the ledger's GPUs, those of the quietest one stand for each."""
    if not ledgers:
        return None
    machine = facts.run.record.gpus if facts.run.record else []
    cards = {one.pci: card_of(machine, one.pci) for one in machine}
    by_pci = _by_pci(ledgers, cards)
    numbers = {pci: card.index for pci, card in cards.items() if card and card.index is not None}
    if by_pci.keys() <= numbers.keys():
        own = next((peers for pci, peers in by_pci.items() if numbers[pci] == gpu), {})
        return [(numbers[peer], exchange) for peer, exchange in own.items()]
    if gpu not in facts.participants.gpus:
        return []
    quietest = min(by_pci.values(), key=lambda peers: sum(exchange.least for exchange in peers.values()))
    return [(None, exchange) for exchange in quietest.values()]


def own_ledgers(facts: Facts) -> list[Ledger]:
    """A process samples only while it lives, so it need show no more than its own traffic."""
    return [facts.ledger] if facts.ledger else []


def _by_pci(ledgers: Sequence[Ledger], cards: dict[str, Gpu | None]) -> dict[str, dict[str, Exchange]]:
    by_pci: dict[str, dict[str, Exchange]] = defaultdict(lambda: defaultdict(Exchange))
    for copies in (copies for ledger in ledgers for copies in ledger.copies):
        if copies.by == "nic":  # they leave the GPU by PCIe, whatever links it has
            continue
        source, destination = copies.source.lower(), copies.destination.lower()
        if (first := cards.get(source)) and (second := cards.get(destination)):
            if second.card not in first.xgmi_peers:
                continue
            source, destination = first.pci, second.pci
        if HOST not in (source, destination) and source.rpartition(".")[0] != destination.rpartition(".")[0]:
            by_pci[source][destination].sent += copies.bytes // 1024
            by_pci[destination][source].received += copies.bytes // 1024
    return by_pci


def pcie_kilobytes(facts: Facts, gpu: int | None) -> int:
    """What the ledger says went between this GPU and the host, or a peer that it has no link to."""
    if not (facts.run.record and facts.ledger):
        return 0
    machine, total = facts.run.record.gpus, 0
    for copies in facts.ledger.copies:
        ends = [card_of(machine, place) for place in (copies.source, copies.destination)]
        for here, there in (ends, ends[::-1]):
            if here and here.index == gpu and not (there and there.card in (here.card, *here.xgmi_peers)):
                total += copies.bytes // 1024
    return total


def by_driver(run: Run, metric: str, gpu: int | None) -> int | None:
    """The KB that `amd-smi` counted, where it was asked before and after the launch."""
    if not run.record or metric not in XGMI_TOTALS:
        return None
    pci, way = _pci(run, gpu), metric.removeprefix("xgmi.")
    before, after = (run.record.driver_xgmi.get(when, {}).get(pci, {}).get(way) for when in ("before", "after"))
    return None if before is None or after is None or after < before else after - before


def driver_readings(run: Run, metric: str, gpu: int | None, peer: int | None) -> tuple[int, int] | None:
    """The total of one link, before and after the launch."""
    if not run.record or peer is None:
        return None
    links = (run.record.driver_links.get(when, {}).get(_pci(run, gpu), {}) for when in ("before", "after"))
    before, after = (own.get(_pci(run, peer), {}).get(metric.removeprefix("xgmi.")) for own in links)
    return None if before is None or after is None or after < before else (before, after)


def _pci(run: Run, gpu: int | None) -> str:
    return next((card.pci for card in run.record.gpus if card.index == gpu), "") if run.record else ""
