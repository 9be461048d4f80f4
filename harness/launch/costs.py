"""Stores how long each launch took last time, and uses those times to order parallel launches."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from harness.errors import HarnessError
from harness.files import write_atomically
from harness.launch.folders import cache_folder

_BUSY_SHARE = 0.6
"""The CPU utilisation from which a launch counts as CPU-bound, as a fraction of its share of the cores.

For example, with 8 cores and 4 parallel launches, a launch is CPU-bound if it keeps 1.2 cores busy on average.
"""


class Cost(Struct, frozen=True):
    seconds: float = math.inf
    """The launch's wall-clock time.

    It is infinite for a launch that has never run, so that such a launch starts first.
    """
    cpu_seconds: float = 0


def starting_order(costs: Sequence[Cost], jobs: int, cores: int) -> list[int]:
    """Returns the indices of the launches in the order in which they should start.

    The longest launches start first, so that no worker is left with a long launch at the end. There is one exception:
    if none of the running launches is CPU-bound, the longest CPU-bound launch starts next and uses the idle cores.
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
    """Returns the stored cost of each launch, keyed by its title.

    A damaged file is ignored, because the costs affect only the order of launches.
    """
    with suppress(OSError, HarnessError, msgspec.DecodeError):
        return msgspec.json.decode(_file().read_bytes(), type=dict[str, Cost])
    return {}


def remember(costs: Mapping[str, Cost]) -> None:
    with suppress(HarnessError, UnicodeError):
        write_atomically(_file(), msgspec.json.encode(costs).decode())


def _file() -> Path:
    return cache_folder("schedule") / "costs.json"
