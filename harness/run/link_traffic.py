"""Computes how much data crossed each XGMI and PCIe link, according to the ledger and to the driver."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from harness.profiler.metrics import XGMI_TOTALS
from harness.run.facts import Facts
from harness.run.ledger import HOST, Ledger
from harness.run.participants import card_of
from harness.run.record import Gpu
from harness.run.run import Run


class PeerTraffic(Struct):
    """The KB that a GPU sent to and received from one peer."""

    sent: int = 0
    received: int = 0

    @property
    def least(self) -> int:
        """The traffic in KB that both the link's read counter and its write counter must show at least.

        It is the smaller of `sent` and `received`, because it is not known which counter measures which direction.
        """
        return min(self.sent, self.received)


def peer_traffic(
    facts: Facts, gpu: int | None, ledgers: Sequence[Ledger]
) -> list[tuple[int | None, PeerTraffic]] | None:
    """Returns the XGMI traffic that the ledgers show for one GPU, as a list of (peer's index, traffic).

    Sometimes it is unknown which PCI address in the ledgers is this GPU. The traffic of the least busy GPU is then
    returned as a lower bound, with None for the peers' indices.

    Returns None if there is no ledger.
    """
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
    """Returns a list that holds this process's ledger, or an empty list if the process has none.

    The ledgers of other processes are not included. Their traffic may occur while this process is not running, so this
    process's samples need not show it.
    """
    return [facts.ledger] if facts.ledger else []


def _by_pci(ledgers: Sequence[Ledger], cards: dict[str, Gpu | None]) -> dict[str, dict[str, PeerTraffic]]:
    by_pci: dict[str, dict[str, PeerTraffic]] = defaultdict(lambda: defaultdict(PeerTraffic))
    for copies in (copies for ledger in ledgers for copies in ledger.copies):
        if copies.by == "nic":  # NIC transfers leave the GPU over PCIe, even if it has XGMI links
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
    """Returns the KB that this GPU sent and received over PCIe, according to the ledger.

    That covers copies to and from the host, and copies between GPUs that have no XGMI link.
    """
    if not (facts.run.record and facts.ledger):
        return 0
    machine, total = facts.run.record.gpus, 0
    for copies in facts.ledger.copies:
        ends = [card_of(machine, place) for place in (copies.source, copies.destination)]
        for here, there in (ends, ends[::-1]):
            if here and here.index == gpu and not (there and there.card in (here.card, *here.xgmi_peers)):
                total += copies.bytes // 1024
    return total


def driver_growth(run: Run, metric: str, gpu: int | None) -> int | None:
    """Returns how many KB a GPU's XGMI total grew during the launch according to `amd-smi`, or None if unknown."""
    if not run.record or metric not in XGMI_TOTALS:
        return None
    pci, way = _pci(run, gpu), metric.removeprefix("xgmi.")
    before, after = (run.record.driver_xgmi.get(when, {}).get(pci, {}).get(way) for when in ("before", "after"))
    return None if before is None or after is None or after < before else after - before


def driver_readings(run: Run, metric: str, gpu: int | None, peer: int | None) -> tuple[int, int] | None:
    """Returns `amd-smi`'s KB total for one XGMI link before and after the launch, or None if either is unknown."""
    if not run.record or peer is None:
        return None
    links = (run.record.driver_links.get(when, {}).get(_pci(run, gpu), {}) for when in ("before", "after"))
    before, after = (own.get(_pci(run, peer), {}).get(metric.removeprefix("xgmi.")) for own in links)
    return None if before is None or after is None or after < before else (before, after)


def _pci(run: Run, gpu: int | None) -> str:
    return next((card.pci for card in run.record.gpus if card.index == gpu), "") if run.record else ""
