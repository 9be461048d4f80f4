"""Selects the events and samples that the mock profiler writes to its trace and database, based on its settings."""

from __future__ import annotations

from functools import cached_property
from itertools import count

from msgspec import Struct

from harness.profiler.known_defects import DEFECTS
from harness.simulate.activity import Activity, Event
from harness.simulate.dialects import Dialect
from harness.simulate.machines import Gpu, Machine
from harness.simulate.sensors import Readings, Sensors
from harness.simulate.settings import Settings

_ALL_ONES = 65535


class Capture(Struct, frozen=True, dict=True):
    machine: Machine
    dialect: Dialect
    command: list[str]
    pid: int
    activity: Activity
    lifetime: Event
    is_child: bool
    """True if this process is a child of the launched program.

    In a child, the profiler starts only when HIP is initialised, so it records no region around `main`.
    """
    stopped: int | None
    """The time at which `ROCPROFSYS_TRACE_DURATION` ended a legacy trace. The database still covers the whole run.

    It is None if the trace did not end early.
    """
    times: list[int]
    """The timestamp of each poll of the GPU metrics."""
    streams: dict[int, int]
    """The stream id of each HIP call that has a stream argument, keyed by the call's sequence number.

    The null stream has the id 0.
    """
    readings: dict[int, Readings]
    """The sampled metrics of each GPU, keyed by GPU index."""
    without_links: set[int]
    """The GPUs that support no XGMI or PCIe metric. A legacy trace has no XGMI or PCIe tracks for these GPUs."""

    @classmethod
    def of(
        cls, settings: Settings, sensors: Sensors, command: list[str], lifetime: Event, *, is_child: bool
    ) -> Capture:
        machine, done, metrics = settings.machine, sensors.activity, settings.metrics()
        limit = lifetime.start + round(settings.seconds("TRACE_DURATION") * 1e9)
        stopped = limit if settings.dialect == "legacy" and lifetime.start < limit < lifetime.end else None

        def traced(domain: str, events: list[Event]) -> list[Event]:
            return events if domain in settings.domains else []

        activity = Activity(
            calls=traced("hip_runtime_api", done.calls),
            kernels=traced("kernel_dispatch", done.kernels),
            copies=traced("memory_copy", done.copies),
            allocations=traced("memory_allocation", done.allocations),
        )
        # The profiler samples GPUs only if the program initialises HIP.
        sampled = settings.sampled_gpus() if metrics and done.calls and not is_child else []
        if sensors.driver.root.fault == "power-unsupported":
            metrics = [metric for metric in metrics if metric != "gpu.power"]
        read = {index: sensors.read(machine.gpus[index]) for index in sampled}
        polls = len(sensors.times)
        kept = {index: _recorded_readings(readings, metrics, machine, polls) for index, readings in read.items()}
        without_links = {index for index in read if all(metric.startswith("gpu.") for metric, _ in read[index])}
        return cls(
            machine,
            settings.dialect,
            command,
            lifetime.tid,
            activity,
            lifetime,
            is_child,
            stopped,
            sensors.times,
            numbered_streams(done.calls),
            kept,
            without_links,
        )

    def has_defect(self, defect: str) -> bool:
        return DEFECTS[defect].affects(self.machine.profiler)

    @cached_property
    def threads(self) -> dict[int, int]:
        """Maps each thread id to the profiler's thread index. The main thread is 0."""
        activity = self.activity
        events = activity.calls + activity.kernels + activity.copies + activity.allocations
        return {tid: number for number, tid in enumerate(dict.fromkeys([self.pid, *(event.tid for event in events)]))}

    @cached_property
    def queues(self) -> dict[Event, int]:
        """Maps each kernel and copy to an invented queue number, because the call log does not record queues.

        Each kernel or copy goes on the first queue that is idle when it starts.
        """
        numbers: dict[Event, int] = {}
        busy_until: dict[tuple[int, int, int], int] = {}
        for event in sorted(self.activity.kernels + self.activity.copies, key=lambda event: event.start):
            place = (self.agent(event.gpu), self.agent(event.destination) if event.gpu is None else 0)
            number = next(number for number in count(1) if busy_until.get((*place, number), 0) <= event.start)
            numbers[event], busy_until[(*place, number)] = number, event.end
        return numbers

    def agent(self, place: Gpu | None) -> int:
        """Returns the profiler's absolute agent index for a GPU, or 0 for the host (None).

        The GPUs are numbered from 1, in the order in which KFD lists them.
        """
        return [gpu for gpu in self.machine.nodes if gpu.accessible].index(place) + 1 if place else 0


def kernel_name(kernel: Event) -> str:
    if kernel.name.startswith("__amd_rocclr_"):
        return f"{kernel.name.removesuffix('.kd')}.kd"
    return f"{kernel.name}{'' if '(' in kernel.name else '()'} [clone .kd]"


def copy_name(copy: Event) -> str:
    return f"MEMORY_COPY_{'DEVICE' if copy.source else 'HOST'}_TO_{'DEVICE' if copy.destination else 'HOST'}"


def numbered_streams(calls: list[Event]) -> dict[int, int]:
    """Returns the stream id of each HIP call that has a stream argument, keyed by the call's sequence number.

    Streams are numbered in order of creation. A new stream gets a new id even if it reuses an old stream's handle.
    """
    numbers, by_handle, by_call = count(1), {"(nil)": 0, "0x0": 0}, {}
    for call in calls:
        if handle := call.args.get("stream"):
            if handle not in by_handle or call.name.startswith("hipStreamCreate"):
                by_handle[handle] = next(numbers)
            by_call[call.call] = by_handle[handle]
    return by_call


def _recorded_readings(readings: Readings, metrics: list[str], machine: Machine, polls: int) -> Readings:
    """Returns the readings that the profiler would record for these metrics.

    Later profiler versions omit every unsupported metric. Version 1.4 omits only unsupported XGMI traffic counters, and
    writes 65535 or 0 for the other unsupported metrics.
    """
    kept: Readings = {}
    for metric in metrics:
        found = {key: values for key, values in readings.items() if key[0] == metric}
        if (
            not found
            and not machine.profiler_has("omits_unsupported_metrics")
            and metric not in ("xgmi.read", "xgmi.write")
        ):
            found = {(metric, None): [_ALL_ONES if metric.startswith("gpu.") else 0] * polls}
        kept |= found
    return kept
