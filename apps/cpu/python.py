"""A known call tree for the Python profiler to record. Its ledger has the same format as the C++ workloads'."""

import json
import os
import re
import socket
import threading
import time
from array import array
from collections.abc import Callable
from pathlib import Path
from typing import Any


def now() -> int:
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME)


class LedgerWriter:
    def __init__(self) -> None:
        self.started = now()
        self.within: tuple[str, ...] = ()
        self.regions: dict[tuple[str, ...], dict[str, Any]] = {}
        self.events: dict[str, list[tuple[int, ...]]] = {}

    def call(self, function: Callable[..., tuple[int, int]], *arguments: int) -> None:
        """Calls a function and records it. The function must return the clock readings from its own start and end."""
        name, within, start = function.__name__, self.within, now()
        self.within = (*within, name)
        first = {"name": name, "within": within, "depth": len(within), "first_start": start}
        calls = self.regions.setdefault(self.within, {**first, "count": 0, "inner_ns": 0, "outer_ns": 0})
        entered, left = function(*arguments)
        self.within = within
        calls["last_end"] = end = now()
        self.events.setdefault(name, []).append((threading.get_native_id(), start, end, 0, entered, left))
        inner = left - entered
        calls["count"] += 1
        calls["inner_ns"] += inner
        calls["outer_ns"] += end - start
        calls["shortest_ns"] = min(calls.get("shortest_ns", inner), inner)
        calls["longest_ns"] = max(calls.get("longest_ns", 0), end - start)

    def write(self, folder: Path) -> None:
        host = re.sub(r"[^A-Za-z0-9.-]", "_", socket.gethostname())
        ledger = {"format": 1, "workload": "cpu/python", "host": host, "pid": os.getpid(), "rank": None}
        without_gpus: dict[str, Any] = {"gpus": [], "calls": {}, "kernels": {}, "copies": [], "libraries": []}
        threads = [{"tid": threading.get_native_id(), "regions": list(self.regions.values())}]
        own = {"verified": True, "started": self.started, "ended": now(), "threads": threads}
        events = [
            {"kind": "region", "name": name, "fields": ["inner_start", "inner_end"], "rows": len(rows)}
            for name, rows in self.events.items()
        ]
        words = array("q", [word for rows in self.events.values() for row in rows for word in row])
        path = folder / f"ledger-{host}-{os.getpid()}.json"
        path.with_suffix(".bin").write_bytes(words)
        draft = path.with_name(f".{path.name}.part")
        draft.write_text(json.dumps(ledger | without_gpus | own | {"events": events}) + "\n")
        draft.replace(path)


writer = LedgerWriter()


def known_leaf() -> tuple[int, int]:
    start = now()
    time.sleep(0.001)
    return start, now()


def known_branch() -> tuple[int, int]:
    start = now()
    for _ in range(4):
        writer.call(known_leaf)
    return start, now()


def known_recursion(levels: int) -> tuple[int, int]:
    start = now()
    writer.call(known_leaf)
    if levels > 1:
        writer.call(known_recursion, levels - 1)
    return start, now()


def known_root() -> tuple[int, int]:
    start = now()
    for _ in range(5):
        writer.call(known_branch)
    writer.call(known_recursion, 3)
    return start, now()


if __name__ == "__main__":
    for _ in range(3):
        writer.call(known_root)
    if folder := os.environ.get("HARNESS_LEDGER_DIR"):
        writer.write(Path(folder))
    print("Result: PASSED")
