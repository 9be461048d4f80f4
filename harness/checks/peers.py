"""Compares measurements of one kind with each other, to find the slow links, GPUs or nodes among them."""

from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from harness import measures
from harness.grouping import grouped
from harness.result import Measured
from harness.run.measurements import ratings
from harness.run.record import Gpu

FAR_BEHIND = 0.25
"""A measurement counts as far behind another if it reaches at most this fraction of the other's performance.

Healthy GPUs of one model never differ this much.
"""

_MAX_SHARE_OF_BEST = 0.6
"""A measurement that reaches this fraction of the best peer is never reported as too far behind that peer.

In noisy data the best peer lies well above the others, so a stricter limit would fail healthy hardware.
"""
_MAX_SHARE_OF_BEST_ROUTE = 0.2
"""The lower limit that replaces `_MAX_SHARE_OF_BEST` for links whose speeds differ by design.

For example, four links join the two dies of an MI250, but only one link joins two cards.
"""
_RATING_SLACK = 1.1

Owners = Callable[[Measured], frozenset[str]]
"""A function that returns the cards, ranks or nodes involved in a measurement, such as both ends of a link."""


class Comparison(Struct, frozen=True):
    measurement: Measured
    reference: float
    peers: int
    """The number of other measurements of the same kind."""

    @property
    def share(self) -> float:
        return measures.fraction_of(self.measurement, self.reference)


def cards_of(one: Measured) -> frozenset[str]:
    """Returns the cards that a measurement involves. The partitions of one card differ only in their PCI function."""
    places = [one.labels[label] for label in ("gpu", "source", "destination") if label in one.labels]
    cards = (place.rpartition(".")[0] if ":" in place and "." in place else place for place in places)
    return frozenset(cards) or frozenset([one.labels.get("rank", "")])


class Peers:
    """A group of comparable measurements, such as the bandwidths of all XGMI links.

    Each is compared with a reference value that is computed from the others. If the best few all involve the same GPU,
    link or node, they may be outliers, and are not used for that value.
    """

    def __init__(self, alike: Sequence[Measured], gpus: Sequence[Gpu] = (), owners: Owners = cards_of) -> None:
        self._ranked = sorted(alike, key=measures.performance, reverse=True)
        self._ahead = _count_ahead(self._ranked, gpus, owners)

    @property
    def usual(self) -> float:
        return measures.healthy_value_of(self._ranked[self._ahead :])

    def comparisons(self, least: float) -> Iterator[Comparison]:
        """Yields each measurement with the reference value that it should be compared with.

        The reference is normally the upper quartile of the other measurements. That would miss a fault that slows most
        of them, so a measurement that is far below only the best one is compared with the best. `least` is the rule's
        `min_share_of_peers`.
        """
        differ_by_design = self._ranked[0].labels.get("link") == "other"
        of_the_best = min(least, _MAX_SHARE_OF_BEST_ROUTE if differ_by_design else _MAX_SHARE_OF_BEST)
        rest = self._ranked[self._ahead :]
        others = len(rest) - 1
        quartile = others - 1 - others * 3 // 4
        for place, one in enumerate(self._ranked, start=-self._ahead):
            usual, best = rest[quartile + (place <= quartile)].value, rest[place == 0].value
            is_behind_the_best = measures.fraction_of(one, best) < of_the_best <= measures.fraction_of(one, usual)
            yield Comparison(one, best if is_behind_the_best else usual, len(self._ranked) - 1)

    def far_ahead(self) -> Comparison | None:
        """Returns a comparison of the best measurement if it is far ahead of the rest, and otherwise None.

        Either such a measurement is wrong, or all the others are slow.
        """
        best, runner_up = self._ranked[0], self._ranked[self._ahead]
        if 0 < measures.fraction_of(runner_up, best.value) <= FAR_BEHIND:
            return Comparison(best, runner_up.value, len(self._ranked) - 1)
        return None


def usual_of_each_run(alike: Sequence[Measured]) -> list[Measured]:
    return [replace(own[0], value=Peers(own).usual) for own in grouped(alike, lambda one: one.run).values()]


def _count_ahead(ranked: Sequence[Measured], gpus: Sequence[Gpu], owners: Owners) -> int:
    """Returns how many of the best measurements to leave out of the reference value."""
    if ranked[0].name in measures.TOPOLOGY_MEASUREMENTS:  # a link's width or speed cannot exceed its design
        return 0
    cuts, common = [], owners(ranked[0])
    for count in range(1, len(ranked) - 1):
        if not (common := common & owners(ranked[count - 1])):
            break
        if len(frozenset().union(*map(owners, ranked[count:]))) > 1:
            cuts.append(count)
    if not cuts:
        return 0
    count = min(cuts, key=lambda count: measures.fraction_of(ranked[count], ranked[count - 1].value))
    if count == 1 and _is_the_only_healthy_link(ranked[0], ranked[1], gpus):
        return 0
    is_group = count > 1 and len(owners(ranked[0])) > 1 and _are_healthy_links(ranked[:count], ranked[count:], gpus)
    return 1 if is_group else count


def _are_healthy_links(fast: Sequence[Measured], slow: Sequence[Measured], gpus: Sequence[Gpu]) -> bool:
    """True if the fast links are healthy and the slow ones faulty. False if the fast links are the outliers.

    The measurements alone may fit either explanation. So if the links' rated speed is known, it decides: a link that is
    faster than its rating is an outlier.
    """
    if limit := _rated_limit(slow[0], fast[-1], gpus):
        return fast[-1].value <= limit
    fast_links, slow_links = (len(set(map(cards_of, some))) for some in (fast, slow))
    return slow_links == 1 or (fast_links == 1 and measures.fraction_of(slow[0], fast[-1].value) <= FAR_BEHIND)


def _is_the_only_healthy_link(best: Measured, runner_up: Measured, gpus: Sequence[Gpu]) -> bool:
    """True if the best link is far ahead of the rest but within its rated speed, so that the others are at fault."""
    return measures.fraction_of(runner_up, best.value) <= FAR_BEHIND and 0 < best.value <= _rated_limit(
        runner_up, best, gpus
    )


def _rated_limit(slow: Measured, fast: Measured, gpus: Sequence[Gpu]) -> float:
    """Returns the highest believable speed of the fast link, which is its rated speed plus 10%, or 0 if it is unknown.

    If the link has several possible ratings, the first that is high enough for the slow measurement is used.
    """
    limits = (rating * _RATING_SLACK for rating in ratings(fast, gpus))
    return next((limit for limit in limits if slow.value <= limit), 0)
