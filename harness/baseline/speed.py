"""Matches the kernels, copies and measurements of two runs, and computes how much slower or faster each became."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import median

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from harness import measures
from harness.baseline.noise import jitter, shifts
from harness.grouping import grouped
from harness.profiler.details import UNKNOWN, Ints
from harness.profiler.metrics import LINK_METRICS
from harness.profiler.names import plain_kernel_name
from harness.result import KernelTime, Measured
from harness.run.summary import Summary
from harness.run.timings import Timings
from harness.text import duration, number

_HARDWARE_LABELS = ("model", "link", "rating")
"""Labels that describe the hardware. They are ignored in matching, so that two machines can be compared."""
_SIMULATED_CPU_TIME = "this was timed on the CPU, which simulates the GPU"
_INCLUDES_HOST_TIME = "this time includes CPU work; to set a limit on it, draft rules with `init --max-slowdown`"
_PROGRAM_NOISE_NS = 100e6
_PCI_ADDRESS = re.compile(r"[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-9a-f]")

_Match = tuple[str, list[Ints], list[Ints]]
"""A kernel's or a copy's name, with its durations in OLD and in NEW."""


class Speed(Struct, frozen=True):
    """The change in speed of one kernel, one kind of copy or one measurement between two runs."""

    what: str
    name: str
    factor: float
    """The duration in NEW divided by the duration in OLD, so a factor above 1 means slower."""
    detail: str
    beyond_noise: bool = True
    mean_factor: float = 1
    """The ratio of NEW's mean duration to OLD's, whether or not the change is within the noise."""
    caveat: str = ""
    """The reason why this change can never fail `--max-slowdown`, or an empty string if it can.

    For example, the time of a simulated kernel says nothing about a GPU's speed.
    """

    @property
    def percent(self) -> float:
        return round(100 * (self.factor - 1), 6)

    @property
    def change(self) -> str:
        way = "slower" if self.factor > 1 else "faster"
        times = max(self.factor, 1 / self.factor) if self.factor else math.inf
        if math.isinf(times):
            return way
        return f"{times:,.1f} times {way}" if times >= 1.995 else f"{100 * (times - 1):.3g}% {way}"


class Speeds(Struct):
    matched: list[Speed] = field(default_factory=list)
    unmatched: list[str] = field(default_factory=list)
    """The names of the copies and measurements that OLD has and NEW lacks, so that their speed cannot be compared."""


def speeds(old: Summary, new: Summary, formats: Sequence[tuple[str, str]]) -> Speeds:
    """Compares the durations of the kernels and copies in two runs.

    `formats` lists the files to compare, as pairs such as `("perfetto", "rocpd")` for OLD's trace and NEW's database.
    If a kernel or a copy is compared in more than one pair, its worst result is kept.
    """
    found, simulated = Speeds(), old.simulated or new.simulated
    pairs = [(old.formats[before].timings, new.formats[after].timings) for before, after in formats]
    sized = [(before, after) for before, after in pairs if before.has_sizes and after.has_sizes]
    for before, after in pairs:
        found.matched += _timed("kernel", _kernels(before.kernels, after.kernels), simulated)
        found.matched += _program(before, after) if not simulated else ()
    for before, after in sized or pairs:
        ours, theirs = _copies(before, by_size=bool(sized)), _copies(after, by_size=bool(sized))
        found.matched += _timed(
            "copy", ((name, ours[name], theirs[name]) for name in ours if name in theirs), simulated
        )
        found.unmatched += (f"copy {name}" for name in ours if name not in theirs)
    alike = grouped(found.matched, lambda one: (one.what, one.name)).values()
    found.matched = [max(same, key=lambda one: (one.beyond_noise, one.factor)) for same in alike]
    found.unmatched = list(dict.fromkeys(found.unmatched))
    return found


def _program(old: Timings, new: Timings) -> Iterator[Speed]:
    if (before := max(old.elapsed, default=0)) > 0 and (after := max(new.elapsed, default=0)) > 0:
        detail, beyond_noise = f"{duration(before)} to {duration(after)}", abs(after - before) > _PROGRAM_NOISE_NS
        yield Speed("program", "elapsed time", after / before, detail, beyond_noise, caveat=_INCLUDES_HOST_TIME)


def _timed(what: str, matches: Iterable[_Match], simulated: bool) -> Iterator[Speed]:
    durations = [(name, _joined(old), _joined(new)) for name, old, new in matches]
    found = shifts([old for _, old, _ in durations], [new for _, _, new in durations], simulated=simulated)
    for (name, old, new), one in zip(durations, found, strict=True):
        detail = f"{one.statistic} of {_counts(len(old), len(new))}: {duration(one.old)} to {duration(one.new)}"
        yield Speed(what, name, one.new / one.old, detail, one.beyond_noise, one.mean_factor)


def _joined(parts: list[Ints]) -> Ints:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _kernels(old: Mapping[str, list[Ints]], new: Mapping[str, list[Ints]]) -> Iterator[_Match]:
    """Matches the kernels of two runs by name, without namespace or parameters.

    Instances of a template are compared separately where both runs spell them the same way.
    """
    plain_names = {name: plain_kernel_name(name) or name for name in old.keys() | new.keys()}
    ours, theirs = (grouped(sorted(side), plain_names.__getitem__) for side in (old, new))
    for plain in sorted(ours.keys() & theirs.keys()):
        shared = {*ours[plain]} & {*theirs[plain]} if ours[plain][1:] or theirs[plain][1:] else set()
        yield from ((name, old[name], new[name]) for name in ours[plain] if name in shared)
        before = [one for name in ours[plain] if name not in shared for one in old[name]]
        after = [one for name in theirs[plain] if name not in shared for one in new[name]]
        if before and after:
            yield plain, before, after


def _copies(timings: Timings, *, by_size: bool) -> dict[str, list[Ints]]:
    copies: dict[str, list[Ints]] = defaultdict(list)
    for (direction, size), durations in timings.copies.items():
        copies[f"{direction}, {number(size, 'bytes')}" if by_size and size != UNKNOWN else direction] += durations
    return copies


def add_kernel_times(found: Speeds, old: Sequence[KernelTime], new: Sequence[KernelTime], *, simulated: bool) -> None:
    """Compares the kernel times in two stored results, and adds each kernel's change in speed to `found`.

    A stored result has each kernel's total time, but not the time of each launch. The timing noise cannot be computed
    from totals, so it is estimated from the number of launches.
    """
    later = grouped(new, lambda one: one.name)
    for name, earlier in grouped(old, lambda one: one.name).items():
        sides = earlier, later.get(name, [])
        counts = [sum(one.launches for one in side) for side in sides]
        if min(counts) > 0:
            before, after = (
                max(sum(one.total for one in side) / count, 1) for side, count in zip(sides, counts, strict=True)
            )
            detail = f"mean of {_counts(*counts)}: {duration(before)} to {duration(after)}"
            beyond_noise = abs(after - before) > min(jitter(min(counts)), before, after)
            caveat = _SIMULATED_CPU_TIME if simulated else ""
            found.matched.append(Speed("kernel", name, after / before, detail, beyond_noise, after / before, caveat))


def _counts(old: int, new: int) -> str:
    return f"{old:,}" if old == new else f"{old:,} and {new:,}"


def add_measurements(found: Speeds, ours: Sequence[Measured], theirs: Sequence[Measured], *, simulated: bool) -> None:
    moved = _moved_gpus(ours, theirs)
    later = grouped(theirs, lambda one: _key(one, moved))
    for key, earlier in grouped(ours, lambda one: _key(one, {})).items():
        first = earlier[0]
        name = ", ".join(filter(None, (measures.title(first), measures.place(first))))
        caveat = _caveat(first, simulated=simulated)
        if key in later:
            before, after = (median(one.value for one in side) for side in (earlier, later[key]))
            detail = f"{measures.amount(before, first.unit)} to {measures.amount(after, first.unit)}"
            factor = _ratio(before, after) if measures.higher_is_better(first) else _ratio(after, before)
            found.matched.append(Speed("measurement", name, factor, detail, caveat=caveat))
        elif not caveat:
            found.unmatched.append(name)


def _caveat(measurement: Measured, *, simulated: bool) -> str:
    if not measures.is_peak(measurement):
        return "not a peak measurement"
    if measurement.name.replace("_", ".") in LINK_METRICS:
        return "a link may lower its speed or width while it is idle"
    is_cpu_time = measurement.name == "host_bandwidth" or not measures.higher_is_better(measurement)
    return _SIMULATED_CPU_TIME if simulated and is_cpu_time else ""


def _ratio(one: float, other: float) -> float:
    """Returns `one / other`, or infinity if `other` is not positive, `one` is negative, or either is NaN."""
    if one == other:
        return 1
    return one / other if other > 0 and one >= 0 else math.inf


def _key(measurement: Measured, moved: Mapping[tuple[str, str], str]) -> measures.Key:
    rank = measurement.labels.get("rank", "")
    labels = {
        key: moved.get((rank, text), text) for key, text in measurement.labels.items() if key not in _HARDWARE_LABELS
    }
    return measures.identity(replace(measurement, labels=labels))


def _moved_gpus(old: Sequence[Measured], new: Sequence[Measured]) -> dict[tuple[str, str], str]:
    """Maps each (rank, PCI address) in NEW to the corresponding address in OLD, for ranks that ran on other GPUs.

    The GPUs are paired in order of address.
    """
    ours, theirs = _addresses(old), _addresses(new)
    moved: dict[tuple[str, str], str] = {}
    for rank in ours.keys() & theirs.keys():
        if not (ours[rank] <= theirs[rank] or theirs[rank] <= ours[rank]):
            places = [*sorted(ours[rank]), *[""] * len(theirs[rank])]  # an extra GPU in NEW has no partner
            moved |= {(rank, address): place for address, place in zip(sorted(theirs[rank]), places, strict=False)}
    return moved


def _addresses(measurements: Sequence[Measured]) -> dict[str, set[str]]:
    by_rank: dict[str, set[str]] = defaultdict(set)
    for one in measurements:
        by_rank[one.labels.get("rank", "")].update(filter(_PCI_ADDRESS.fullmatch, one.labels.values()))
    return by_rank
