"""Types for the reports that have no timeline: call trees, code coverage and unified-memory counts."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from harness.text import counted, listed

COUNTING = ("wall_clock", "trip_count")
"""The timemory components that give call counts in a typical run, in order of preference."""


class Report(Struct, frozen=True):
    def summary(self) -> list[str]:
        """Returns a few lines that summarise the report, for the `inspect` command."""
        raise NotImplementedError


class Row(Struct, frozen=True):
    """One node of a timemory call tree: all calls of one region with the same callers."""

    name: str
    thread: str
    depth: int
    count: int
    total: float | None
    """The total over all calls, in the component's base unit, such as nanoseconds."""
    extremes: tuple[float, float] | None
    recursive: bool
    """True if the region is nested in another region of the same name."""


def calls_by_name(rows: Iterable[Row]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for row in rows:
        counts[row.name] += row.count
    return counts


def totals_by_name(rows: Iterable[Row]) -> Counter[str]:
    totals: Counter[str] = Counter()
    for row in rows:
        totals[row.name] += int(row.total or 0)
    return totals


class Profile(Report, frozen=True):
    trees: dict[str, list[list[Row]]]
    """For each component, one call tree per rank. In a tree, parents come before their children."""

    def summary(self) -> list[str]:
        lines = []
        for component, trees in self.trees.items():
            counts = calls_by_name(row for tree in trees for row in tree)
            commonest = listed((f"{name[:60]} ({count:,})" for name, count in counts.most_common()), 3)
            lines.append(f"{component}: {counted(sum(map(len, trees)), 'row')}; {commonest}")
        return lines


class Block(Struct, frozen=True):
    count: int
    function: str


class Coverage(Report, frozen=True):
    percent: dict[str, float]
    """The covered percentage, under the keys `total`, `addresses`, `modules` and `functions`."""
    blocks: list[Block]

    def summary(self) -> list[str]:
        return [", ".join(f"{what} {percent:.2f}%" for what, percent in self.percent.items())]


DIRECTIONS = ("host_to_device", "device_to_host", "device_to_device")
TRIGGERS = ("gpu_page_fault", "cpu_page_fault", "prefetch", "ttm_eviction", "unknown")
COUNTED = ("page_faults", "migrations", *DIRECTIONS, *TRIGGERS)


class UnifiedMemory(Report, frozen=True):
    counts: dict[str, int]
    """The report's counts by name: `page_faults`, `migrations`, and the migrations by direction and by cause."""

    def summary(self) -> list[str]:
        return [", ".join(f"{what} {count:,}" for what, count in self.counts.items() if count) or "no event"]
