"""Reads a workload's HIP calls, kernels and copies from its call log.

The log is written by the `host` back end, which is the project's implementation of HIP on the CPU.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from harness.simulate.machines import Gpu, Machine

LARGEST_KERNEL_COPY = 16 * 1024
COPY_KERNEL = "__amd_rocclr_copyBuffer"


class Event(Struct, frozen=True, eq=False):
    """One HIP call, kernel, copy or allocation from the call log.

    In the fields `gpu`, `source` and `destination`, None means the host.
    """

    start: int
    end: int
    tid: int
    name: str = ""
    call: int = 0
    """The sequence number of the HIP call, starting at 1. A kernel or copy has the number of the call that made it."""
    args: dict[str, str] = field(default_factory=dict)
    gpu: Gpu | None = None
    source: Gpu | None = None
    destination: Gpu | None = None
    bytes: int = 0
    address: int = 0
    grid: tuple[int, ...] = (1, 1, 1)
    workgroup: tuple[int, ...] = (1, 1, 1)


class Activity(Struct):
    calls: list[Event] = field(default_factory=list)
    kernels: list[Event] = field(default_factory=list)
    copies: list[Event] = field(default_factory=list)
    """The copies that a copy engine performed. A copy that a kernel performed is in `kernels`."""
    traffic: list[Event] = field(default_factory=list)
    """All data transfers, whether a copy engine or a kernel performed them."""
    allocations: list[Event] = field(default_factory=list)
    program: str = ""

    @classmethod
    def by_process(cls, log: Path, machine: Machine, pid: int) -> dict[int, Activity]:
        """Returns the activity of each process in the call log, by process id. The launched process comes first."""
        places = {gpu.pci: gpu for gpu in machine.gpus}
        activities = {pid: cls()}
        # A crash can cut the last line short.
        lines = log.read_text(errors="replace").split("\n")[:-1]
        for entry in sorted(map(json.loads, lines), key=lambda entry: entry["start"]):
            owner = entry.get("pid", pid)
            activities.setdefault(owner, cls())._add(entry["type"], _event(entry, places, owner))
        return activities

    def _add(self, kind: str, event: Event) -> None:
        if kind == "process":
            self.program = event.name
            return
        lists = {"call": self.calls, "kernel": self.kernels, "allocate": self.allocations}
        lists.get(kind, self.traffic).append(event)
        if kind == "copy":
            self._add_copy(event)

    @property
    def end(self) -> int:
        """Returns the time at which the last kernel or transfer ends.

        If the program did not wait for the GPU, this time can be after the program's exit.
        """
        return max((event.end for event in self.kernels + self.traffic), default=0)

    def _add_copy(self, copy: Event) -> None:
        """Records a copy in the way that HIP would perform it.

        HIP uses a kernel for small copies and for copies within one GPU, and a copy engine for all others.
        """
        gpu = copy.source or copy.destination
        if gpu and (copy.source == copy.destination or copy.bytes <= LARGEST_KERNEL_COPY):
            self.kernels.append(replace(copy, name=COPY_KERNEL, gpu=gpu, grid=(512, 1, 1), workgroup=(512, 1, 1)))
        elif gpu:
            self.copies.append(copy)


def _event(entry: dict[str, Any], places: dict[str, Gpu], pid: int) -> Event:
    fields = {key: value for key, value in entry.items() if key in Event.__struct_fields__}
    for place in ("gpu", "source", "destination"):
        fields[place] = places.get(entry.get(place, ""))
    return Event(**{"tid": pid, **fields, "end": max(entry["end"], entry["start"] + 1)})
