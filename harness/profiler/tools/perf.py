"""Collects GPU counters with `perf stat` and the perf-dkms module.

perf counts a whole process, so each kernel is run in a process of its own.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.errors import UsageError
from harness.profiler.families import spellings, sums, term_spellings
from harness.profiler.formats.counters import PMUS, perf_file_name
from harness.profiler.preset import Preset
from harness.profiler.tool import Device, Request, Step, Tool

LAUNCHES = 100
"""The number of launches of each kernel. It is large enough to make the process's set-up negligible."""

_PMU_FOLDER = "sys/bus/event_source/devices"


class Perf(Tool):
    name = "perf"

    def steps(self, request: Request) -> list[Step]:
        # The perf-dkms module interprets perf's CPU number as a GPU number.
        stat = [str(request.executable), "stat", "-x", ",", "-C", str(request.device.kfd_number)]
        for event in request.events:
            stat += ["-e", event]
        steps = []
        for kernel in request.preset.kernels:
            # A counter workload calls its kernels NAME_kernel and NAME_control, and can run one alone.
            only = ["--only", kernel.rpartition("_")[2], "--launches", str(LAUNCHES)]
            steps.append([*stat, "-o", str(request.folder / perf_file_name(kernel)), "--", *request.program, *only])
        return steps

    def events(self, counters: Sequence[str], device: Device) -> tuple[list[str], dict[str, str]]:
        pmu = next(filter(Path.is_dir, (device.root / _PMU_FOLDER / name for name in PMUS)), None)
        if not pmu:
            cause = f"/{_PMU_FOLDER} has neither {' nor '.join(PMUS)}; load the perf-dkms module"
            return [], dict.fromkeys(counters, cause)
        offered = {event.name.upper(): f"{pmu.name}/{event.name}/" for event in pmu.glob("events/*")}
        events, lacks = [], {}
        for counter in counters:
            if found := _events_for(counter, device.arch, offered):
                events += found
            else:
                lacks[counter] = f"the PMU {pmu.name} lists no event for {counter}"
        return events, lacks

    def refuse(self, preset: Preset, command: Sequence[str], out: Path) -> None:
        if not preset.kernels:
            raise UsageError('--collector perf runs each kernel by itself, so the counter checks must name a "kernel"')


def _events_for(counter: str, arch: str, offered: Mapping[str, str]) -> list[str]:
    """Returns the perf events that measure a counter. A derived counter needs one event for each of its terms.

    The list is empty if the PMU lacks any of them.
    """
    if sums(counter):
        wanted = [term_spellings(term) for weights in sums(counter, arch) for term in weights]
    else:
        wanted = [spellings(counter)]
    found = [[offered[name.upper()] for name in names if name.upper() in offered] for names in wanted]
    return [events[0] for events in found] if all(found) else []
