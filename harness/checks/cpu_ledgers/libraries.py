"""Prepares the regions that a library such as Kokkos or UCX reports for comparison with the ledger."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from harness.grouping import grouped
from harness.model.domains import UNLISTED, domain_of
from harness.profiler.details import Mask
from harness.profiler.names import is_sampled
from harness.profiler.recording import Recording
from harness.profiler.reports import Profile, Row
from harness.profiler.spans import Spans
from harness.result import Finding, Findings, Reason, failed
from harness.run.ledger import Ledger, Thread
from harness.run.totals import without_regions
from harness.text import listed

_KOKKOS_DECORATIONS = re.compile(r"^\[kokkos\] |\[dev\d+\]$|\b\w+=(?=.*\[deep_copy\]$)")
"""Matches what the profiler adds to a Kokkos name: the prefix, the device, and the memory spaces of a copy."""
_DEEP_COPY = re.compile(r"(?P<destination>.*) <- (?P<source>.*) \[deep_copy\]")


class Matched(NamedTuple):
    threads: list[Thread]
    """The ledger's threads. Regions that already have a failure in `findings` are removed from them."""
    recording: Recording
    """The recording, with regions named as in the ledger and without a library's internal calls."""
    findings: list[Finding]


def match_library_regions(ledger: Ledger, recording: Recording, component: str) -> Matched:
    """Prepares a recording of a library's regions, such as those of Kokkos, for comparison with the ledger.

    The regions are renamed to the ledger's names. A region that is missing, has the wrong name or ends too early gives
    a failure. The missing and wrongly ended regions are then removed, so that the rest can still be compared.
    """
    regions = {region.name: region for thread in ledger.threads for region in thread.regions}
    if not any(region.domain for region in regions.values()):
        return Matched(ledger.threads, recording, [])
    tree = recording.report.trees[component][0] if isinstance(recording.report, Profile) else []
    names = {name: _plain(name, regions) for name in (*recording.spans.count_by("name"), *(row.name for row in tree))}
    opaque = {name for name, region in regions.items() if region.opaque}
    if isinstance(recording.report, Profile):
        tree = list(_without_internal_calls([replace(row, name=names[row.name]) for row in tree], opaque))
        cut = [outer for outer, inner in _unique_nested_pairs(ledger) if _are_siblings_in_profile(outer, inner, tree)]
        tree, still_open = [row for row in tree if row.name not in cut], []
        recording, recorded = replace(recording, report=Profile({component: [tree]})), {row.name for row in tree}
    else:
        spans = recording.spans.renamed(names)
        cut = [outer for outer, inner in _unique_nested_pairs(ledger) if _ends_before(outer, inner, spans)]
        still_open = [name for name in spans[spans.unclosed].count_by("name") if name in opaque]
        recording = replace(
            recording, spans=spans[~_is_within(spans, opaque) & ~spans.having("name", [*cut, *still_open].__contains__)]
        )
        recorded = set(recording.spans.count_by("name"))
    outer = {name for region in regions.values() for name in region.within}
    left_out, findings = {*cut, *still_open}, [*_misnamed_copies(names), *map(_cut_short, cut)]
    findings += (
        failed(Reason.UNCLOSED_SLICE, f"Expected the region {name} to end, found no end event", "region-ends")
        for name in still_open
    )
    for domain, own in grouped(regions, lambda name: regions[name].domain).items():
        if domain and recorded.isdisjoint(own):
            left_out.update(own)
            findings.append(_never_recorded(f"each {domain_of(domain).noun}", "domain-recorded", domain))
        elif domain:
            left_out.update(lost := [name for name in own if name not in recorded | outer | left_out])
            findings += (_never_recorded(f"each call of {name}", "function-recorded", name) for name in lost)
    return Matched([without_regions(left_out, thread) for thread in ledger.threads], recording, findings)


def check_categories(threads: Sequence[Thread], recording: Recording) -> Findings:
    """Checks that each library region has that library's category, and that no other region has it."""
    domains = {region.name: region.domain for thread in threads for region in thread.regions if region.domain}
    if not domains:
        return
    spans = recording.spans[~recording.spans.having("category", is_sampled)]
    for category in spans.count_by("category"):
        domain, names = domain_of(category), spans[spans.having("category", category.__eq__)].count_by("name")
        if domain.name in domains.values() and (extra := sorted(names.keys() - domains.keys())):
            message = f"Expected only the ledger's regions in the category {category}, found {listed(extra)} too"
            yield failed(Reason.MISMATCH, message, "region-in-ledger")
        if domain != UNLISTED and (wrong := [name for name in names if domains.get(name, domain.name) != domain.name]):
            message = f"Expected a category of the {domains[wrong[0]]} domain for {listed(wrong)}, found `{category}`"
            yield failed(Reason.MISMATCH, message, "region-category")


def _plain(name: str, regions: Collection[str]) -> str:
    plain = _KOKKOS_DECORATIONS.sub("", name) if name.startswith("[kokkos] ") else name
    if plain not in regions and (copy := _DEEP_COPY.fullmatch(plain)):
        into_it = [own for own in regions if own.startswith(f"{copy['source']} <- ")]
        return into_it[0] if len(into_it) == 1 and copy["destination"].startswith("Host") else plain
    return plain


def _misnamed_copies(names: dict[str, str]) -> Findings:
    for name, plain in names.items():
        if plain != name and plain != _KOKKOS_DECORATIONS.sub("", name):
            message = f"Expected the Kokkos label `{plain}`, found `{name}`, with the destination in the source's place"
            yield failed(Reason.MISMATCH, message, "deep-copy-named")
            return


def _unique_nested_pairs(ledger: Ledger) -> Iterator[tuple[str, str]]:
    """Yields the (outer, inner) names of directly nested Kokkos regions that each occur once."""
    regions = [region for thread in ledger.threads for region in thread.regions if region.domain == "kokkos"]
    single = {region.name for region in regions if region.count == 1}
    return ((one.within[-1], one.name) for one in regions if one.within and single >= {one.within[-1], one.name})


def _ends_before(outer: str, inner: str, spans: Spans) -> bool:
    first, second = (spans[spans.having("name", name.__eq__)] for name in (outer, inner))
    return len(first) == len(second) == 1 and bool(first.end[0] <= second.start[0] and not first.unclosed[0])


def _are_siblings_in_profile(outer: str, inner: str, tree: list[Row]) -> bool:
    first, second = ([row.depth for row in tree if row.name == name] for name in (outer, inner))
    return len(first) == 1 and first == second


def _cut_short(name: str) -> Finding:
    message = f"Expected the region `{name}` to enclose its nested region, found that it ends before that region begins"
    return failed(Reason.MISMATCH, message, "outer-region-lasts", subject=name)


def _never_recorded(what: str, invariant: str, subject: str) -> Finding:
    return failed(
        Reason.MISSING, f"Expected {what} in the ledger to be recorded, found none", invariant, subject=subject
    )


def _is_within(spans: Spans, opaque: Collection[str]) -> Mask:
    """Returns a mask of the calls that a library makes internally, which the ledger does not list.

    These are the spans nested inside one of the library calls named in `opaque`. A nested span with the same name as
    that call is not marked, because it may be a duplicate that must be reported.
    """
    inside, is_call = np.zeros(len(spans), bool), ~spans.having("category", is_sampled)
    ends = np.where(spans.unclosed, np.iinfo(np.int64).max, spans.end)
    for row in np.flatnonzero(spans.having("name", opaque.__contains__) & is_call).tolist():
        rows = slice(*spans.start.searchsorted([spans.start[row], ends[row]]).tolist())
        is_other = ~spans[rows].having("name", spans.label(row).__eq__) & (spans.lane[rows] == spans.lane[row])
        inside[rows] |= is_other & (ends[rows] <= ends[row])
    return inside & is_call


def _without_internal_calls(tree: list[Row], opaque: Collection[str]) -> Iterator[Row]:
    outer: Row | None = None
    for row in tree:
        if not (outer and row.depth > outer.depth and row.thread == outer.thread):
            outer = row if row.name in opaque else None
            yield row
