"""Keeps the simulated driver's running totals of XGMI traffic, which persist from one run to the next."""

from __future__ import annotations

import json
import os
import zlib
from collections import Counter

from msgspec import Struct

from harness.files import write_atomically
from harness.simulate.machines import Gpu
from harness.simulate.root import Root

LINKS = 8
"""The number of XGMI link slots per GPU. Link 0 is never connected, as on an MI300X."""


def link_to(gpu: Gpu, peer: Gpu) -> int:
    return 1 + (peer.card - (peer.card > gpu.card)) % (LINKS - 1)


class Driver(Struct):
    root: Root
    moved: Counter[str]
    """The XGMI traffic of all finished runs in KB, for each GPU, direction and link. `counter_key` builds the keys."""

    @classmethod
    def read(cls, root: Root) -> Driver:
        moved: Counter[str] = Counter()
        for run in root.path.glob("var/xgmi/*.json"):
            moved.update(json.loads(run.read_text()))
        return cls(root, moved)

    def total(self, gpu: Gpu, metric: str, link: int) -> int:
        key = counter_key(gpu, metric, link)
        since_boot = 700_000_000 + zlib.crc32(key.encode()) % 200_000_000
        return since_boot + self.moved[key] if link and self.root.machine.hive else 0

    def add(self, moved: dict[tuple[Gpu, str, int], int]) -> None:
        """Adds a run's traffic to the totals. Each run writes a separate file, so that MPI ranks need no lock."""
        folder = self.root.path / "var/xgmi"
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(
            folder / f"{os.urandom(8).hex()}.json", json.dumps({counter_key(*at): kb for at, kb in moved.items()})
        )


def counter_key(gpu: Gpu, metric: str, link: int) -> str:
    return f"{gpu.pci} {metric} {link}"
