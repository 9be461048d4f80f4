"""Builds the GPU-by-GPU tables of a run's link bandwidth."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from harness import measures
from harness.grouping import grouped
from harness.result import Finding, Measured, Status

MAX_GPUS = 16


class Matrix(Struct, frozen=True):
    title: str
    places: list[str]
    cells: dict[tuple[str, str], float]
    """The bandwidth of each link, keyed by its source and destination."""
    faulty_links: Mapping[tuple[str, str], Status]

    @property
    def highest(self) -> float:
        return max(self.cells.values())


def matrices(measurements: Sequence[Measured], findings: Sequence[Finding]) -> list[Matrix]:
    """Returns a bandwidth table for each executor, such as GFX or DMA.

    If several ranks measured a link, the lowest value is shown.
    """
    statuses = {one.subject: one.status for one in reversed(findings) if one.status in (Status.FAIL, Status.WARN)}
    links = (one for one in measurements if one.name == "link_bandwidth" and "source" in one.labels)
    found = []
    for executor, own in grouped(links, lambda one: one.labels.get("executor", "")).items():
        own.sort(key=lambda one: -one.value)
        cells = {measures.ends(one): one.value for one in own}
        faulty_links = {
            measures.ends(one): statuses[measures.subject(one)] for one in own if measures.subject(one) in statuses
        }
        at_fault = {end for pair in faulty_links for end in pair}
        places = sorted({end for pair in cells for end in pair}, key=lambda end: (end not in at_fault, len(end), end))
        below_peak = "" if all(map(measures.is_peak, own)) else ", below its peak"
        title = f"{executor}, {own[0].unit}{below_peak}"
        found.append(Matrix(title, sorted(places[:MAX_GPUS], key=lambda end: (len(end), end)), cells, faulty_links))
    return found
