"""Compares measurements of one kind with each other, to find the slow links, GPUs or nodes among them."""

from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from harness import figures
from harness.grouping import grouped
from harness.result import Measured
from harness.run.measurements import ratings
from harness.run.record import Gpu

FAR_BEHIND = 0.25
"""Healthy hardware of one kind does not differ by more than this ratio."""

_SHARE_OF_A_HEALTHY_GROUP = 0.6
"""A tighter limit applies only to the upper quartile, since the best of many noisy values lies well above most."""
_SHARE_OF_THE_BEST_ROUTES = 0.2
"""The same for links that differ by design. Four links join the dies of an MI250, and one joins two cards."""
_RATING_SLACK = 1.1

Owners = Callable[[Measured], frozenset[str]]
"""Gives the cards, ranks or nodes that a measurement depends on."""


class Comparison(Struct, frozen=True):
    measurement: Measured
    reference: float
    peers: int
    """How many others there are."""

    @property
    def share(self) -> float:
        return figures.share(self.measurement, self.reference)


def cards_of(one: Measured) -> frozenset[str]:
    """The partitions of one card differ only in the PCI function."""
    places = [one.labels[label] for label in ("gpu", "source", "destination") if label in one.labels]
    cards = (place.rpartition(".")[0] if ":" in place and "." in place else place for place in places)
    return frozenset(cards) or frozenset([one.labels.get("rank", "")])


class Peers:
    """Measurements of one kind. The best are no reference if they come from one GPU, link or node alone."""

    def __init__(self, alike: Sequence[Measured], gpus: Sequence[Gpu] = (), owners: Owners = cards_of) -> None:
        self._ranked = sorted(alike, key=figures.merit, reverse=True)
        self._ahead = _count_ahead(self._ranked, gpus, owners)

    @property
    def usual(self) -> float:
        return figures.usual_of(self._ranked[self._ahead :])

    def comparisons(self, least: float) -> Iterator[Comparison]:
        """Each is compared with the upper quartile of the others, or with the best of them if it is far below that."""
        differ_by_design = self._ranked[0].labels.get("link") == "other"
        of_the_best = min(least, _SHARE_OF_THE_BEST_ROUTES if differ_by_design else _SHARE_OF_A_HEALTHY_GROUP)
        rest = self._ranked[self._ahead :]
        others = len(rest) - 1
        quartile = others - 1 - others * 3 // 4
        for place, one in enumerate(self._ranked, start=-self._ahead):
            usual, best = rest[quartile + (place <= quartile)].value, rest[place == 0].value
            is_behind_the_best = figures.share(one, best) < of_the_best <= figures.share(one, usual)
            yield Comparison(one, best if is_behind_the_best else usual, len(self._ranked) - 1)

    def far_ahead(self) -> Comparison | None:
        """The best measurement, if it leaves all others so far behind that it is wrong or they are all slow."""
        best, runner_up = self._ranked[0], self._ranked[self._ahead]
        if 0 < figures.share(runner_up, best.value) <= FAR_BEHIND:
            return Comparison(best, runner_up.value, len(self._ranked) - 1)
        return None


def usual_of_each_run(alike: Sequence[Measured]) -> list[Measured]:
    return [replace(own[0], value=Peers(own).usual) for own in grouped(alike, lambda one: one.run).values()]


def _count_ahead(ranked: Sequence[Measured], gpus: Sequence[Gpu], owners: Owners) -> int:
    """How many of the best measurements to leave out of the reference."""
    if ranked[0].name in figures.OF_THE_TOPOLOGY:  # a width or a speed cannot be higher than it was built
        return 0
    cuts, common = [], owners(ranked[0])
    for count in range(1, len(ranked) - 1):
        if not (common := common & owners(ranked[count - 1])):
            break
        if len(frozenset().union(*map(owners, ranked[count:]))) > 1:
            cuts.append(count)
    if not cuts:
        return 0
    count = min(cuts, key=lambda count: figures.share(ranked[count], ranked[count - 1].value))
    if count == 1 and _is_the_only_healthy_link(ranked[0], ranked[1], gpus):
        return 0
    is_group = count > 1 and len(owners(ranked[0])) > 1 and _are_healthy_links(ranked[:count], ranked[count:], gpus)
    return 1 if is_group else count


def _are_healthy_links(fast: Sequence[Measured], slow: Sequence[Measured], gpus: Sequence[Gpu]) -> bool:
    """One fast link among four GPUs looks just like two slow GPUs. Only what a link can carry tells them apart."""
    if limit := _rated_limit(slow[0], fast[-1], gpus):
        return fast[-1].value <= limit
    fast_links, slow_links = (len(set(map(cards_of, some))) for some in (fast, slow))
    return slow_links == 1 or (fast_links == 1 and figures.share(slow[0], fast[-1].value) <= FAR_BEHIND)


def _is_the_only_healthy_link(best: Measured, runner_up: Measured, gpus: Sequence[Gpu]) -> bool:
    """A value that the link can carry is no outlier, so the fault lies with those far behind it."""
    return figures.share(runner_up, best.value) <= FAR_BEHIND and 0 < best.value <= _rated_limit(runner_up, best, gpus)


def _rated_limit(slow: Measured, fast: Measured, gpus: Sequence[Gpu]) -> float:
    """What the fast link can carry by the first of its ratings that the slow one does not disprove, or 0."""
    limits = (rating * _RATING_SLACK for rating in ratings(fast, gpus))
    return next((limit for limit in limits if slow.value <= limit), 0)
