"""A run's figures: those of its ledgers, its links' width and speed, and the profiler's overhead."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from harness.figures import is_peak
from harness.grouping import grouped
from harness.profiler.metrics import BY_NAME, in_common_unit
from harness.profiler.preset import BASELINE
from harness.result import Measured, Measurement, Result
from harness.run.ledger import Ledger
from harness.run.outline import Outline
from harness.run.record import Gpu
from harness.run.run import Run

_LINK_RATINGS = {"gfx942": 64, "gfx950": 76.8}
"""The GB/s of one XGMI link in one direction, by AMD's data sheets."""
_LINKS_OF_A_CARD = 8
_WORK_TIME = "work_time"
_HAS_UNEQUAL_LINKS = "gfx90a"
"""One, two or four links join two dies of an MI250."""
_ALL_LINKED = ("gfx942", "gfx950")
"""Every card of such a machine has a link to every other. Earlier ones come with and without bridges."""


def measurements_of(run: Run, outlines: Sequence[Outline] = ()) -> tuple[Measured, ...]:
    of_ledgers = [one for ledger in run.ledgers if ledger.verified for one in _of_ledger(ledger, run)]
    timed_links = any(one.name == "link_bandwidth" and is_peak(one) for one in of_ledgers)
    reaches = _xgmi_reaches(run.record.gpus) if run.record and timed_links else ()
    return (*of_ledgers, *reaches, *_of_links(run, outlines))


def _xgmi_reaches(gpus: Sequence[Gpu]) -> Iterator[Measured]:
    """A card that fell off XGMI has no link among its former peers, so their bandwidth cannot show it."""
    cards = grouped((gpu for gpu in gpus if gpu.arch in _ALL_LINKED), lambda gpu: gpu.card)
    if len(cards) < 2:
        return
    for card, (gpu, *_) in cards.items():
        reached = cards.keys() & {card, *gpu.xgmi_peers}
        labels = {"gpu": gpu.pci, "model": gpu.arch}
        yield Measured("xgmi_reach", 100 * len(reached) / len(cards), "%", labels, gpu=gpu.index)


def hives(gpus: Sequence[Gpu]) -> list[list[Gpu]]:
    """The groups of cards that XGMI joins, among those that are built to form one. A card is its first partition."""
    cards = {card: gpu for card, (gpu, *_) in grouped(gpus, lambda gpu: gpu.card).items() if gpu.arch in _ALL_LINKED}
    groups: list[set[int]] = []
    for card, gpu in cards.items():
        linked = cards.keys() & {card, *gpu.xgmi_peers}
        joined = linked.union(*(group for group in groups if group & linked))
        groups = [*(group for group in groups if not group & linked), joined]
    return [[cards[card] for card in group] for group in sorted(map(sorted, groups))]


def _of_links(run: Run, outlines: Sequence[Outline]) -> Iterator[Measured]:
    known = {gpu.index: gpu for gpu in run.record.gpus} if run.record else {}
    links = {key: value for outline in outlines for key, value in outline.links.items()}
    for (metric, gpu), value in sorted(links.items()):
        labels = {"gpu": known[gpu].pci, "model": known[gpu].arch} if gpu in known else {"gpu": str(gpu)}
        yield Measured(metric.replace(".", "_"), *in_common_unit(value, BY_NAME[metric].unit), labels, gpu=gpu)


def placed(figure: Measurement, run: Run) -> Measured:
    """Adds the profiler's numbers for its GPUs, and a link's kind."""
    labels = figure.labels
    known = {gpu.pci: gpu for gpu in run.record.gpus} if run.record else {}
    source = known.get(figure.labels.get("gpu") or figure.labels.get("source", ""))
    destination = known.get(figure.labels.get("destination", ""))
    if figure.name == "link_bandwidth":
        labels = _kind_of_link(source, destination) | labels
    gpu, peer = (end.index if end else None for end in (source, destination))
    return Measured(figure.name, figure.value, figure.unit, labels, gpu=gpu, peer=peer)


def _kind_of_link(source: Gpu | None, destination: Gpu | None) -> dict[str, str]:
    """Of `other` links, such as those through PCIe switches, nothing says that they should be equally fast."""
    if not (source and destination and destination.card in source.xgmi_peers):
        return {"link": "other"}
    if source.arch != _HAS_UNEQUAL_LINKS:
        return {"link": "xgmi"}
    rating = link_rating(source, destination)
    return {"link": "xgmi", "rating": f"{rating} MB/s"} if rating else {"link": "other"}


def link_rating(source: Gpu, destination: Gpu) -> int:
    """The driver's MB/s for the link, or 0."""
    return dict(zip(source.xgmi_peers, source.xgmi_ratings, strict=False)).get(destination.card, 0)


def _of_ledger(ledger: Ledger, run: Run) -> Iterator[Measured]:
    labels = {"workload": ledger.workload} | ({} if ledger.rank is None else {"rank": str(ledger.rank)})
    neighbours = (other for other in run.ledgers if other is not ledger and other.host == ledger.host)
    load = {"load": "shared"} if any(set(other.gpus) & set(ledger.gpus) for other in neighbours) else {}
    for one in ledger.measurements or ():
        yield placed(replace(one, labels=labels | one.labels | load), run)
    if ledger.ended > ledger.started and not ledger.parent:
        labels |= {"mode": run.record.mode} if run.record else {}
        yield Measured(_WORK_TIME, (ledger.ended - ledger.started) / 1e9, "s", labels)
        regions = [region for thread in ledger.threads for region in thread.regions if region.inner_ns]
        if count := sum(region.count for region in regions):
            cost = sum(region.outer_ns - region.inner_ns for region in regions) / count
            yield Measured("region_cost", cost / 1000, "µs", labels)


def with_overheads(result: Result) -> Result:
    """Each launch's time for the work, over that of the same work's baseline on the same host."""
    times = [one for one in result.measurements if one.name == _WORK_TIME]
    overheads = []
    for one in times:
        place = result.runs[one.run].host, one.labels | {"mode": BASELINE}
        baselines = [other.value for other in times if (result.runs[other.run].host, other.labels) == place]
        if baselines and one.labels.get("mode") != BASELINE:
            overheads.append(replace(one, name="overhead", value=one.value / float(np.median(baselines)), unit="x"))
    kept = (one for one in result.measurements if one.name != "overhead")
    return replace(result, measurements=(*kept, *overheads))


def highest_between_cards(rate: Measured, gpus: Sequence[Gpu]) -> float | None:
    """The GB/s of all of a card's links together, since some machines join two cards by several.

    It is None within one card, and for a kernel that only reads or only writes, which may never use its link.
    """
    source, destination = _ends(rate, gpus)
    if not (source and destination) or source.card == destination.card or "arrays" in rate.labels:
        return None
    return _LINKS_OF_A_CARD * _LINK_RATINGS[source.arch] if source.arch in _LINK_RATINGS else None


def _ends(link: Measured, gpus: Sequence[Gpu]) -> list[Gpu | None]:
    by_address = {gpu.pci: gpu for gpu in gpus}
    return [by_address.get(link.labels.get(end, "")) for end in ("source", "destination")]


def ratings(link: Measured, gpus: Sequence[Gpu]) -> list[float]:
    """In GB/s: the driver's rating of an XGMI link, then that of its architecture."""
    source, destination = _ends(link, gpus)
    if not (source and destination and link.labels.get("link") == "xgmi" and link.unit == "GB/s"):
        return []
    known = (link_rating(source, destination) / 1000, _LINK_RATINGS.get(source.arch, 0))
    return [rating for rating in known if rating]
