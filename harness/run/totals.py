"""Sums a profiler's events in the same way as the ledger's totals, so that the two can be compared."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial

import numpy as np
from msgspec.structs import replace

from harness.grouping import grouped
from harness.model.source import Totals
from harness.profiler.details import UNKNOWN
from harness.profiler.names import plain_among, plain_call_name, plain_kernel_name
from harness.profiler.spans import Spans
from harness.run.ledger import Ledger, Region, Thread, direction

Path = tuple[str, ...]
Tree = dict[Path, Region]


def totals(ledger: Ledger, kind: str, spans: Spans) -> Iterator[Totals]:
    """Yields the ledger's and the profiler's totals for one kind of event. `spans` must come from `program_view`.

    The event counts come first, because a wrong count also makes the other totals wrong.
    """
    at_least = bool(ledger.libraries)
    if kind == "call":
        sides = (_renamed(counts, plain_call_name) for counts in (ledger.calls, spans.count_by("name")))
        yield Totals("HIP call", next(sides), next(sides), at_least)
    elif kind == "kernel":
        made = _renamed(ledger.kernels, plain_kernel_name)
        plain = partial(plain_among, plain_names=made)
        yield Totals("kernel launch", made, _renamed(spans.count_by("name"), plain), at_least)
        own = spans[spans.having("name", lambda name: plain(name) in made)]
        places = own.column("agent") if (own.gpu == UNKNOWN).all() else own.gpu
        if ledger.kernels_by_gpu and UNKNOWN not in places:
            found = np.unique(places, return_counts=True)[1].tolist()
            yield Totals("kernel launch", _by_rank(ledger.kernels_by_gpu.values()), _by_rank(found))
    elif kind == "copy":
        yield from _of_copies(ledger, spans)


def _renamed(counts: Mapping[str, int], plain: Callable[[str], str]) -> Counter[str]:
    renamed: Counter[str] = Counter()
    for name, count in counts.items():
        renamed[plain(name)] += count
    return renamed


def _by_rank(counts: Iterable[int]) -> Counter[str]:
    """Labels the GPUs' kernel launch counts as first, second and so on, from the highest count to the lowest.

    The ledger's counts and the profiler's are compared in this sorted order. They cannot be matched by GPU, because the
    profiler's files have no PCI addresses.
    """
    ranked = enumerate(sorted(counts, reverse=True), start=1)
    return Counter({f"on the GPU that ranks #{rank} by launch count": count for rank, count in ranked})


def _of_copies(ledger: Ledger, spans: Spans) -> Iterator[Totals]:
    made = grouped(ledger.runtime_copies, lambda copies: direction(copies.source, copies.destination))
    counts = Counter({way: sum(copies.count for copies in own) for way, own in made.items()})
    found = Counter(spans.count_by("name"))
    yield Totals("copy", counts, found, bool(ledger.libraries))
    sizes = Totals("copied byte", Counter(), Counter(), bool(ledger.libraries))
    for way, own in made.items():
        if UNKNOWN not in (each := spans.bytes[spans.having("name", way.__eq__)]):
            sizes.found[way], most = int(each.sum()), sum(copies.bytes for copies in own)
            # The remaining copies were done by kernels, which record no size.
            sizes.expected[way] = most if found[way] >= counts[way] else min(most, sizes.found[way])
    yield sizes


def names_in(threads: Iterable[Thread]) -> set[str]:
    return {region.name for thread in threads for region in thread.regions}


def tree_of(threads: Iterable[Thread]) -> Tree:
    """Merges the call trees of these threads into one. This is needed when Linux reuses a thread id, for example."""
    return joined(((*region.within, region.name), region) for thread in threads for region in thread.regions)


def joined(regions: Iterable[tuple[Path, Region]]) -> Tree:
    """Builds a call tree, summing the regions that have the same call path."""
    tree = {}
    for path, alike in grouped(regions, lambda item: item[0]).items():
        own = [region for _, region in alike]
        tree[path] = replace(
            own[0],
            count=sum(region.count for region in own),
            inner_ns=sum(region.inner_ns for region in own),
            outer_ns=sum(region.outer_ns for region in own),
            shortest_ns=min(region.shortest_ns for region in own),
            longest_ns=max(region.longest_ns for region in own),
            first_start=min(region.first_start for region in own),
            last_end=max(region.last_end for region in own),
        )
    return tree


def regions_by_name(threads: Iterable[Thread]) -> dict[str, Region]:
    """Sums the regions of each name over all threads and call paths."""
    flat = joined(((region.name,), region) for thread in threads for region in thread.regions)
    return {region.name: region for region in flat.values()}


def without_regions(names: Collection[str], thread: Thread) -> Thread:
    """Removes the named regions from a thread's call tree, and moves their children up to the enclosing region."""
    kept = (
        replace(region, within=tuple(name for name in region.within if name not in names))
        for region in thread.regions
        if region.name not in names
    )
    return replace(thread, regions=list(joined(((*one.within, one.name), one) for one in kept).values()))


def counts_in(trees: Iterable[Tree]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for region in (region for tree in trees for region in tree.values()):
        counts[region.name] += region.count
    return counts


def innermost_only(tree: Tree, names: Collection[str]) -> Tree:
    """Flattens the regions in `names`, so that nothing is nested inside them in the call tree.

    For example, with `names = {"a"}`, the path `main/a/b` becomes `main/b`. If such a region is recursive, as in
    `main/a/a`, only its innermost level is kept, as `main/a`.
    """
    kept = (
        (path, region)
        for path, region in tree.items()
        if region.name not in names
        or not any(other[: len(path)] == path and path[-1] in other[len(path) :] for other in tree)
    )
    return joined(((*(name for name in path[:-1] if name not in names), path[-1]), region) for path, region in kept)
