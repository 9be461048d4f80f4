"""Finds how one run's files differ from another's. Metrics are matched by their common name, not by track name."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from statistics import median
from typing import Literal, NamedTuple

from harness.profiler.metrics import BY_NAME, LINK_METRICS, in_common_unit
from harness.profiler.names import category_kind, is_sampled
from harness.run.participants import NOISE_KB
from harness.run.summary import Contents, Place, Readings
from harness.text import counted, listed, number

DRIFT = 1.25
"""Between healthy runs, sampling rates and sample counts differ by less than this factor."""
OTHER_SCALE = 8
"""If a metric's readings grow or shrink by this factor between two runs, its unit may have changed."""

_MAX_NAMES = 8
_NOUNS = {"copy": "copy", "hip": "HIP call", "region": "region"}

Way = Literal["lost", "appeared", "changed"]


class Difference(NamedTuple):
    way: Way
    what: str
    """The kind of item that differs, such as `metric` or `kernel`."""
    name: str
    detail: str = ""


def differences(old: Contents, new: Contents, *, same_format: bool) -> Iterator[Difference]:
    """Yields what was lost, appeared or changed between the contents of two runs.

    Between a trace and a database, the only metrics compared are GPU metrics, since other counters have unrelated names
    and units.
    """
    if old.processes != new.processes:
        yield Difference("changed", "processes", "", f"{old.processes:,} to {new.processes:,}")
    yield from (Difference("lost", *absent) for absent in _absent(old, new, "NEW", same_format))
    yield from (Difference("appeared", *absent) for absent in _absent(new, old, "OLD", same_format))
    yield from _span_counts(old, new)
    for metric in sorted(old.metrics.keys() & new.metrics.keys()):
        for detail in _metric_changes(metric, old.metrics[metric], new.metrics[metric], same_format):
            yield Difference("changed", "metric", metric, detail)


def is_comparable(old: Contents, new: Contents, *, same_format: bool) -> bool:
    """True if OLD has at least one span category or metric that can be looked for in NEW.

    If one run is a trace and the other a database, data that NEW's format never stores does not count.
    """
    names = {*old.categories, *(metric for metric in old.metrics if same_format or metric in BY_NAME)}
    return bool(names if same_format else names - new.omits)


def _absent(one: Contents, other: Contents, side: str, same_format: bool) -> Iterator[tuple[str, str, str]]:
    """Yields the GPUs, metrics, kernels and span categories that the run `one` has and the run `other` lacks.

    `side` is what messages call the run `other`: "OLD" or "NEW".
    """
    omitted = set() if same_format else other.omits
    yield from (("GPU", str(gpu), "") for gpu in sorted(one.gpus - other.gpus))
    for metric in sorted(one.metrics.keys() - omitted):
        if metric not in other.metrics:
            if same_format or metric in BY_NAME:
                yield "metric", metric, ""
            continue
        ours, theirs = one.metrics[metric], other.metrics[metric]
        if gone := {place for place in ours.keys() - theirs.keys() if place[0] is None or place[0] in other.gpus}:
            yield "metric", metric, _where(gone, ours)
        if zeroed := {place for place in ours.keys() & theirs.keys() if _is_placeholder(theirs[place], ours[place])}:
            yield "metric", metric, f"{_where(zeroed, ours)} (all readings are 0 in {side})".strip()
    for kernel in sorted(one.kernels.keys() - other.kernels.keys()):
        yield "kernel", kernel, counted(one.kernels[kernel], "launch")
    renamed = {category_kind(category) for category in other.categories.keys() - one.categories.keys()} - {"region"}
    for category in sorted(one.categories.keys() - other.categories.keys() - omitted):
        kind = category_kind(category)
        # A trace also shows kernels and copies on their streams. A database has no category for these extra spans.
        shown_otherwise = kind == "kernel-or-copy" and not same_format and _has_device_work(other)
        if kind not in renamed and not shown_otherwise:
            yield "category", category or "(none)", counted(one.categories[category], "span")


def _is_placeholder(readings: Readings, other_run: Readings) -> bool:
    """True if the profiler probably failed to read a metric, and wrote zeros instead.

    That is assumed if all of `readings` are 0, while the same series is never 0 in the other run.
    """
    return not readings.nonzero and other_run.nonzero == other_run.readings


def _has_device_work(contents: Contents) -> bool:
    return bool(contents.names["kernel"] or contents.names["copy"])


def _span_counts(old: Contents, new: Contents) -> Iterator[Difference]:
    for what, before, after in (("category", old.categories, new.categories), ("kernel", old.kernels, new.kernels)):
        for name in sorted(before.keys() & after.keys()):
            if _differ_by_factor(before[name], after[name], DRIFT if what == "category" and is_sampled(name) else 1):
                yield Difference("changed", what, name, f"count {before[name]:,} to {after[name]:,}")
    for kind, noun in _NOUNS.items():
        before, after = old.names[kind], new.names[kind]
        changed = [name for name, _ in ((before - after) + (after - before)).most_common()] if before and after else []
        for name in changed[:_MAX_NAMES]:
            yield Difference("changed", noun, name, f"count {before[name]:,} to {after[name]:,}")
        if more := changed[_MAX_NAMES:]:
            yield Difference("changed", noun, f"and {len(more):,} more")


def _metric_changes(
    metric: str, old: Mapping[Place, Readings], new: Mapping[Place, Readings], same_format: bool
) -> Iterator[str]:
    pairs = {place: (old[place], new[place]) for place in old.keys() & new.keys()}
    if not pairs:
        return

    def typical(measure: Callable[[Readings], float]) -> tuple[float, float]:
        return median(measure(one) for one, _ in pairs.values()), median(measure(one) for _, one in pairs.values())

    if same_format:
        for units in sorted({(one.stated_unit, other.stated_unit) for one, other in pairs.values()}):
            if units[0] != units[1]:
                yield "unit {} to {}".format(*(f'"{unit}"' if unit else "none" for unit in units))
    if _differ_by_factor(*(rates := typical(lambda one: one.hertz)), DRIFT):
        yield "rate {:,.0f} Hz to {:,.0f} Hz".format(*rates)
    elif _differ_by_factor(*(samples := typical(lambda one: one.samples)), DRIFT):
        yield "samples per series {:,.0f} to {:,.0f}".format(*samples)
    yield from _value_changes(metric, pairs)


def _value_changes(metric: str, pairs: Mapping[Place, tuple[Readings, Readings]]) -> Iterator[str]:
    if blank := {place for place, (one, other) in pairs.items() if other.has_blanks and not one.has_blanks}:
        yield f'now has "not supported" or NaN samples {_where(blank, pairs)}'.rstrip()

    accumulates = metric in BY_NAME and BY_NAME[metric].accumulates
    sizes = {
        place: [_size(one, accumulates) for one in pair]
        for place, pair in pairs.items()
        if not (_is_placeholder(*pair) or _is_placeholder(*reversed(pair)))
    }
    stopped, started = ("no longer grows", "now grows") if accumulates else ("now reads only 0", "no longer reads 0")
    for words, side in ((stopped, 1), (started, 0)):
        if places := {place for place, size in sizes.items() if size[1 - side] and not size[side]}:
            yield f"{words} {_where(places, {place for place, size in sizes.items() if any(size)})}".rstrip()
    # Any change in a link's width or speed matters. The highest readings are compared, since an idle link slows down.
    factor = 1 if metric in LINK_METRICS else OTHER_SCALE
    if scaled := {
        place: size for place, size in sizes.items() if all(size) and _differ_by_factor(size[0], size[1], factor)
    }:
        unit = BY_NAME[metric].unit if metric in LINK_METRICS else ""
        worst = min(scaled, key=lambda place: (scaled[place][1] / scaled[place][0] if unit else 0, str(place)))
        (before, _), (after, unit) = (in_common_unit(size, unit) for size in scaled[worst])
        where = _where(scaled, {place for place, size in sizes.items() if all(size)})
        yield f"{'growth' if accumulates else 'peak'} {number(before)} to {number(after, unit)} {where}".rstrip()


def _size(readings: Readings, accumulates: bool) -> float:
    if accumulates:
        return readings.growth if readings.growth > NOISE_KB else 0
    return max(readings.high, -readings.low)


def _differ_by_factor(one: float, other: float, factor: float) -> bool:
    return max(one, other) > factor * min(one, other)


def _where(places: Iterable[Place], among: Iterable[Place]) -> str:
    """Formats GPUs and links, as in `on GPU 1, 2 (link 3)`.

    Links are not listed if all of a GPU's links are affected.
    """
    links: dict[int | None, set[int | None]] = defaultdict(set)
    for gpu, link in places:
        links[gpu].add(link)
    words = []
    for gpu in sorted(links.keys() - {None}, key=lambda gpu: gpu or 0):
        has_all_links = links[gpu] == {link for owner, link in among if owner == gpu}
        words.append(str(gpu) if has_all_links else f"{gpu} (link {listed(sorted(links[gpu], key=str), 8)})")
    return f"on GPU {listed(words, 8)}" if words else ""
