"""Collects a run's measurements: the values in its ledgers, its link widths and speeds, and profiler overhead."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from harness.grouping import grouped
from harness.measures import is_peak
from harness.profiler.metrics import BY_NAME, in_common_unit
from harness.profiler.preset import BASELINE
from harness.result import Measured, Measurement, Result
from harness.run.ledger import Ledger
from harness.run.outline import Outline
from harness.run.record import Gpu
from harness.run.run import Run

_LINK_RATINGS = {"gfx942": 64, "gfx950": 76.8}
"""The bandwidth of one XGMI link in one direction, in GB/s, from AMD's data sheets."""
_LINKS_PER_CARD = 8
_WORK_TIME = "work_time"
_HAS_UNEQUAL_LINKS = "gfx90a"
"""The MI250's architecture. Its dies are joined by one, two or four XGMI links, so their bandwidths differ."""
_ALL_LINKED = ("gfx942", "gfx950")
"""The architectures on which every card has an XGMI link to every other card.

Cards of earlier architectures may be installed without XGMI bridges.
"""


def measurements_of(run: Run, outlines: Sequence[Outline] = ()) -> tuple[Measured, ...]:
    from_ledgers = [one for ledger in run.ledgers if ledger.verified for one in _ledger_measurements(ledger, run)]
    timed_links = any(one.name == "link_bandwidth" and is_peak(one) for one in from_ledgers)
    reaches = _xgmi_reaches(run.record.gpus) if run.record and timed_links else ()
    return (*from_ledgers, *reaches, *_link_measurements(run, outlines))


def _xgmi_reaches(gpus: Sequence[Gpu]) -> Iterator[Measured]:
    """Yields an `xgmi_reach` measurement for each card: the percentage of all cards that it can reach over XGMI.

    This exposes a card that has lost all its XGMI links. Such a card has no XGMI bandwidth that could look slow.
    """
    cards = grouped((gpu for gpu in gpus if gpu.arch in _ALL_LINKED), lambda gpu: gpu.card)
    if len(cards) < 2:
        return
    for card, (gpu, *_) in cards.items():
        reached = cards.keys() & {card, *gpu.xgmi_peers}
        labels = {"gpu": gpu.pci, "model": gpu.arch}
        yield Measured("xgmi_reach", 100 * len(reached) / len(cards), "%", labels, gpu=gpu.index)


def hives(gpus: Sequence[Gpu]) -> list[list[Gpu]]:
    """Returns the XGMI hives, which are the groups of cards that are connected by XGMI.

    Only models such as the MI300 are included, where a healthy machine has a single hive. A partitioned card is listed
    once, as its first partition.
    """
    cards = {card: gpu for card, (gpu, *_) in grouped(gpus, lambda gpu: gpu.card).items() if gpu.arch in _ALL_LINKED}
    groups: list[set[int]] = []
    for card, gpu in cards.items():
        linked = cards.keys() & {card, *gpu.xgmi_peers}
        joined = linked.union(*(group for group in groups if group & linked))
        groups = [*(group for group in groups if not group & linked), joined]
    return [[cards[card] for card in group] for group in sorted(map(sorted, groups))]


def _link_measurements(run: Run, outlines: Sequence[Outline]) -> Iterator[Measured]:
    known = {gpu.index: gpu for gpu in run.record.gpus} if run.record else {}
    links = {key: value for outline in outlines for key, value in outline.links.items()}
    for (metric, gpu), value in sorted(links.items()):
        labels = {"gpu": known[gpu].pci, "model": known[gpu].arch} if gpu in known else {"gpu": str(gpu)}
        yield Measured(metric.replace(".", "_"), *in_common_unit(value, BY_NAME[metric].unit), labels, gpu=gpu)


def placed(measurement: Measurement, run: Run) -> Measured:
    """Returns the measurement with the profiler's indices of its GPUs.

    A link bandwidth also gets a label for the kind of link, such as `xgmi`.
    """
    labels = measurement.labels
    known = {gpu.pci: gpu for gpu in run.record.gpus} if run.record else {}
    source = known.get(measurement.labels.get("gpu") or measurement.labels.get("source", ""))
    destination = known.get(measurement.labels.get("destination", ""))
    if measurement.name == "link_bandwidth":
        labels = _kind_of_link(source, destination) | labels
    gpu, peer = (end.index if end else None for end in (source, destination))
    return Measured(measurement.name, measurement.value, measurement.unit, labels, gpu=gpu, peer=peer)


def _kind_of_link(source: Gpu | None, destination: Gpu | None) -> dict[str, str]:
    """Returns labels that classify the link between two GPUs, so that only links of the same type are compared.

    An XGMI link gets `link=xgmi`. On the MI250, whose links differ in speed, it also gets its rated bandwidth. A PCIe
    or unknown link gets `link=other`, and such links need not have equal bandwidths.
    """
    if not (source and destination and destination.card in source.xgmi_peers):
        return {"link": "other"}
    if source.arch != _HAS_UNEQUAL_LINKS:
        return {"link": "xgmi"}
    rating = link_rating(source, destination)
    return {"link": "xgmi", "rating": f"{rating} MB/s"} if rating else {"link": "other"}


def link_rating(source: Gpu, destination: Gpu) -> int:
    """Returns the driver's rated bandwidth of the XGMI link between two GPUs in MB/s, or 0 if it is unknown."""
    return dict(zip(source.xgmi_peers, source.xgmi_ratings, strict=False)).get(destination.card, 0)


def _ledger_measurements(ledger: Ledger, run: Run) -> Iterator[Measured]:
    labels = {"workload": ledger.workload} | ({} if ledger.rank is None else {"rank": str(ledger.rank)})
    neighbours = (other for other in run.ledgers if other is not ledger and other.host == ledger.host)
    load = {"load": "shared"} if any(set(other.gpus) & set(ledger.gpus) for other in neighbours) else {}
    for one in ledger.measurements or ():
        yield placed(replace(one, labels=labels | one.labels | load), run)
    if ledger.ended > ledger.started and not ledger.parent:
        labels |= {"mode": run.record.mode} if run.record else {}
        yield Measured(_WORK_TIME, (ledger.ended - ledger.started) / 1e9, "s", labels)
        # The clock readings around a library's region also include the library's own work.
        regions = [one for thread in ledger.threads for one in thread.regions if one.inner_ns and not one.domain]
        if count := sum(region.count for region in regions):
            cost = sum(region.outer_ns - region.inner_ns for region in regions) / count
            yield Measured("region_cost", cost / 1000, "µs", labels)


def with_overheads(result: Result) -> Result:
    """Adds an `overhead` measurement for each profiled launch.

    The overhead is the launch's `work_time` divided by that of the baseline launch on the same host.
    """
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
    """Returns the physical upper limit for a bandwidth measured between two cards, in GB/s.

    The limit is the sum of all of a card's XGMI links, because some machines join two cards by several links.

    Returns None if the limit is unknown, or if the data may not have crossed a link. The latter applies to a copy
    within one card, and to a kernel that only reads or only writes.
    """
    source, destination = _ends(rate, gpus)
    if not (source and destination) or source.card == destination.card or "arrays" in rate.labels:
        return None
    return _LINKS_PER_CARD * _LINK_RATINGS[source.arch] if source.arch in _LINK_RATINGS else None


def _ends(link: Measured, gpus: Sequence[Gpu]) -> list[Gpu | None]:
    by_address = {gpu.pci: gpu for gpu in gpus}
    return [by_address.get(link.labels.get(end, "")) for end in ("source", "destination")]


def ratings(link: Measured, gpus: Sequence[Gpu]) -> list[float]:
    """Returns the known ratings of a measured XGMI link in GB/s: first the driver's, and then the data sheet's."""
    source, destination = _ends(link, gpus)
    if not (source and destination and link.labels.get("link") == "xgmi" and link.unit == "GB/s"):
        return []
    known = (link_rating(source, destination) / 1000, _LINK_RATINGS.get(source.arch, 0))
    return [rating for rating in known if rating]
