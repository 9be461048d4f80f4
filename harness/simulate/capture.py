"""What the stand-in profiler keeps of a run, given its settings. Both writers start from this."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import PurePath

from harness.simulate.activity import Activity, Event
from harness.simulate.dialects import Dialect
from harness.simulate.machines import Gpu, Machine
from harness.simulate.sensors import Readings, Sensors
from harness.simulate.settings import Settings

_ALL_ONES = 65535


@dataclass(frozen=True)
class Capture:
    machine: Machine
    dialect: Dialect
    command: list[str]
    pid: int
    activity: Activity
    times: list[int]
    """Of the polls. The first and the last are the run's start and end."""
    readings: dict[int, Readings]
    """By GPU number."""
    without_links: set[int]
    """The GPUs with no XGMI or PCIe field at all, for which a legacy trace leaves out the zeros."""

    @classmethod
    def of(cls, settings: Settings, sensors: Sensors, command: list[str], pid: int) -> Capture:
        machine, done, domains, metrics = settings.machine, sensors.activity, settings.domains, settings.metrics()
        traced = Activity(
            calls=done.calls if "hip_runtime_api" in domains else [],
            kernels=done.kernels if "kernel_dispatch" in domains else [],
            copies=done.copies if "memory_copy" in domains else [],
            allocations=done.allocations if "memory_allocation" in domains else [],
        )
        read = {index: sensors.read(machine.gpus[index]) for index in settings.sampled_gpus() if metrics}
        kept = {index: _kept(readings, metrics, machine, len(sensors.times)) for index, readings in read.items()}
        without_links = {index for index in read if all(metric.startswith("gpu.") for metric, _ in read[index])}
        return cls(machine, settings.dialect, command, pid, traced, sensors.times, kept, without_links)

    @property
    def lifetime(self) -> Event:
        return Event(self.times[0], self.times[-1], self.pid, PurePath(self.command[0]).name)

    @cached_property
    def threads(self) -> dict[int, int]:
        """Each thread's number, from 0 for the main one."""
        events = [event for events in vars(self.activity).values() for event in events]
        return {tid: number for number, tid in enumerate(dict.fromkeys([self.pid, *(event.tid for event in events)]))}

    @cached_property
    def queues(self) -> dict[Event, int]:
        """The log names no stream, so each kernel and copy takes the first queue that is free."""
        numbers: dict[Event, int] = {}
        busy_until: dict[tuple[int, int, int], int] = {}
        for event in sorted(self.activity.kernels + self.activity.copies, key=lambda event: event.start):
            place = (self.agent(event.gpu), self.agent(event.destination) if event.gpu is None else 0)
            number = next(number for number in count(1) if busy_until.get((*place, number), 0) <= event.start)
            numbers[event], busy_until[(*place, number)] = number, event.end
        return numbers

    def agent(self, place: Gpu | None) -> int:
        """The absolute index: the CPU comes first."""
        return self.machine.gpus.index(place) + 1 if place else 0

    def cause(self, event: Event) -> int:
        """The number, from 1, of the last HIP call that this thread began before the event; 0 if none was traced."""
        calls = self._calls_by_thread.get(event.tid, [])
        before = bisect_right(calls, event.start, key=lambda call: call[0])
        return calls[before - 1][1] if before else 0

    @cached_property
    def _calls_by_thread(self) -> dict[int, list[tuple[int, int]]]:
        calls: dict[int, list[tuple[int, int]]] = {}
        for number, call in enumerate(self.activity.calls, start=1):
            calls.setdefault(call.tid, []).append((call.start, number))
        return calls


def kernel_name(kernel: Event) -> str:
    if kernel.name.startswith("__amd_rocclr_"):
        return f"{kernel.name.removesuffix('.kd')}.kd"
    return f"{kernel.name}{'' if '(' in kernel.name else '()'} [clone .kd]"


def copy_name(copy: Event) -> str:
    return f"MEMORY_COPY_{'DEVICE' if copy.source else 'HOST'}_TO_{'DEVICE' if copy.destination else 'HOST'}"


def _kept(readings: Readings, metrics: list[str], machine: Machine, polls: int) -> Readings:
    """Later versions leave out what is unsupported. 1.4 does so for link data alone, and makes up the rest."""
    kept: Readings = {}
    for metric in metrics:
        found = {key: values for key, values in readings.items() if key[0] == metric}
        if not found and not machine.later_profiler and metric not in ("xgmi.read", "xgmi.write"):
            found = {(metric, None): [_ALL_ONES if metric.startswith("gpu.") else 0] * polls}
        kept |= found
    return kept
