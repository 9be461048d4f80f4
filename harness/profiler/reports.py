"""What the formats with no timeline hold: call trees, coverage and counts of page faults."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from harness.text import counted, listed

COUNTING = ("wall_clock", "trip_count")
"""The components that a run usually has, the most telling first."""


class Report(Struct, frozen=True):
    def summary(self) -> list[str]:
        """A few lines for `inspect`."""
        raise NotImplementedError


class Row(Struct, frozen=True):
    """All calls of one region at one place in the tree."""

    name: str
    thread: str
    depth: int
    count: int
    total: float | None
    """In the component's smallest unit, such as nanoseconds."""
    extremes: tuple[float, float] | None
    recursive: bool
    """It lies within a region of its own name."""


def calls_by_name(rows: Iterable[Row]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for row in rows:
        counts[row.name] += row.count
    return counts


class Profile(Report, frozen=True):
    trees: dict[str, list[list[Row]]]
    """By component, one for each rank. Parents come before their children."""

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
    """Of `total`, `addresses`, `modules` and `functions`."""
    blocks: list[Block]

    def summary(self) -> list[str]:
        return [", ".join(f"{what} {percent:.2f}%" for what, percent in self.percent.items())]


DIRECTIONS = ("host_to_device", "device_to_host", "device_to_device")
TRIGGERS = ("gpu_page_fault", "cpu_page_fault", "prefetch", "ttm_eviction", "unknown")
COUNTED = ("page_faults", "migrations", *DIRECTIONS, *TRIGGERS)


class UnifiedMemory(Report, frozen=True):
    counts: dict[str, int]
    """Of `page_faults`, of `migrations` in all, of each direction and of each trigger."""

    def summary(self) -> list[str]:
        return [", ".join(f"{what} {count:,}" for what, count in self.counts.items() if count) or "no event"]
