"""What each launch cost last time, and the order of launches that follows from that."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from harness.errors import HarnessError
from harness.files import write_whole
from harness.launch.folders import cache_folder

_BUSY_SHARE = 0.6
"""A launch is busy if it uses this share of the cores that one job has."""


class Cost(Struct, frozen=True):
    seconds: float = math.inf
    """A launch that is not yet known counts as the longest."""
    cpu_seconds: float = 0


def starting_order(costs: Sequence[Cost], jobs: int, cores: int) -> list[int]:
    """The indices of the launches, longest first, so that no worker is left with a long one at the end.

    Beside launches that mostly sleep, the longest busy one starts instead, since it can then have their cores.
    """
    left = sorted(range(len(costs)), key=lambda index: -costs[index].seconds)
    busy = {index for index in left if costs[index].cpu_seconds >= _BUSY_SHARE * costs[index].seconds * cores / jobs}
    order: list[int] = []
    ends: dict[int, float] = {}
    while left:
        now = ends.pop(min(ends, key=ends.__getitem__)) if len(ends) == jobs else 0
        has_idle_cores = bool(ends) and busy.isdisjoint(ends)
        chosen = next((index for index in left if has_idle_cores and index in busy), left[0])
        left.remove(chosen)
        order.append(chosen)
        ends[chosen] = now + costs[chosen].seconds
    return order


def last_costs() -> dict[str, Cost]:
    """They go by the launch's title. They only decide the order, so a damaged file does no harm."""
    with suppress(OSError, HarnessError, msgspec.DecodeError):
        return msgspec.json.decode(_file().read_bytes(), type=dict[str, Cost])
    return {}


def remember(costs: Mapping[str, Cost]) -> None:
    with suppress(HarnessError, UnicodeError):
        write_whole(_file(), msgspec.json.encode(costs).decode())


def _file() -> Path:
    return cache_folder("schedule") / "costs.json"
