"""Provides the building blocks of the faults in GPU metrics: functions that select samples or change them."""

from collections.abc import Callable
from fnmatch import fnmatchcase

from harness.profiler.metrics import BY_NAME
from harness.simulate.faults.editor import Editor, NotApplicable, Sample, Series
from harness.simulate.faults.specimen import Edit, Specimen

Change = Callable[[list[Sample]], list[Sample]]
When = Callable[[int, int], bool]
"""A function that selects polls. It takes a poll's index and the total number of polls."""

READ, WRITE, DATA, EVERYTHING = "xgmi.read", "xgmi.write", "xgmi.read xgmi.write", "xgmi.* pcie.* gpu.*"
HARDWARE = "hardware"
"""A special metric name that selects all hardware counters, which are the GPU counters that AMD SMI does not supply."""
FIRST, LAST = 0, -1
_MIN_POLLS = 20
_NOUNS = {DATA: "XGMI data", EVERYTHING: "any GPU", HARDWARE: "hardware counters"}


def counters(
    metrics: str, change: Change, *, gpu: int | None = None, one_link: bool = False, when: When | None = None
) -> Edit:
    """Returns an edit that applies `change` to the samples of some GPU metrics.

    `metrics` lists name patterns, such as `"xgmi.read pcie.*"`. `gpu` limits the edit to the `FIRST` or `LAST` GPU that
    the workload used. `one_link` limits it to the link with the most traffic, and `when` limits it to certain polls.
    """

    def edit(specimen: Specimen) -> None:
        candidates = active_gpus(specimen, metrics)
        if gpu is not None:
            specimen.gpu = candidates[gpu]
        found = [select(editor, metrics, specimen.gpu) for editor in specimen.editors]
        chosen = [series for each in found for series in each]
        if one_link:
            link = max(chosen, key=lambda series: series.growth).link
            chosen = [series for series in chosen if series.link == link]
        _change(chosen, change, when)

    return edit


def _change(chosen: list[Series], change: Change, when: When | None) -> None:
    # Polls are numbered across both files, so that the edit affects the same timestamps in each file.
    times: dict[int | None, set[int]] = {}
    for series in chosen:
        times.setdefault(series.gpu, set()).update(sample.time for sample in series.samples)
    if when:
        if max(map(len, times.values())) < _MIN_POLLS:
            raise NotApplicable(f"the run has fewer than {_MIN_POLLS} polls")
        times = {gpu: {t for n, t in enumerate(sorted(polls)) if when(n, len(polls))} for gpu, polls in times.items()}
    for series in chosen:
        inside = [sample for sample in series.samples if sample.time in times[series.gpu]]
        outside = [sample for sample in series.samples if sample.time not in times[series.gpu]]
        series.samples = sorted(outside + (inside and change(inside)), key=lambda sample: sample.time)


def select(editor: Editor, metrics: str, gpu: int | None = None) -> list[Series]:
    def matches(metric: str) -> bool:
        return any(fnmatchcase(metric if metric in BY_NAME else HARDWARE, pattern) for pattern in metrics.split())

    return [s for s in editor.series if s.gpu is not None and gpu in (None, s.gpu) and s.samples and matches(s.metric)]


def active_gpus(specimen: Specimen, metrics: str) -> list[int]:
    """Returns the GPUs that the workload used and that have readings of these metrics.

    A GPU counts as used if it had XGMI traffic. In a run with no XGMI traffic, it counts as used if it was ever busy.
    """

    def gpus(patterns: str, test: Callable[[Series], object]) -> set[int]:
        found = (series for editor in specimen.editors for series in select(editor, patterns) if test(series))
        return {series.gpu for series in found if series.gpu is not None}

    live = gpus(metrics, lambda series: series.has_readings)
    if not live:
        raise NotApplicable(f"the run has no readings of {_NOUNS.get(metrics, metrics.replace(' ', ' or '))}")
    used = gpus(DATA, lambda series: series.growth) or gpus("gpu.busy", lambda series: series.has_readings)
    return sorted(live & used or live)


def idle_gpu(specimen: Specimen) -> int | None:
    used = active_gpus(specimen, DATA)
    for series in select(specimen.editors[0], DATA):
        if series.gpu not in used:
            return series.gpu
    raise NotApplicable("the run has no idle GPU with XGMI counters")


def take_values(series: Series, samples: list[Sample]) -> None:
    """Gives the series the values of `samples`, and keeps the series' own timestamps."""
    last = len(samples) - 1
    series.samples = [own._replace(value=samples[min(n, last)].value) for n, own in enumerate(series.samples)]


def exchange(metrics: str, partner: Callable[[Series, list[int]], tuple[str, int | None, int | None]]) -> Edit:
    """Returns an edit that overwrites each series of these metrics with the values of another series.

    The function `partner` chooses the other series, and returns its metric, GPU and link. Its arguments are the series
    to overwrite and the list of GPUs that the workload used.
    """

    def edit(specimen: Specimen) -> None:
        gpus = active_gpus(specimen, metrics)
        for editor in specimen.editors:
            before = {(series.metric, series.gpu, series.link): series.samples for series in editor.series}
            for series in select(editor, metrics):
                take_values(series, before.get(partner(series, gpus), series.samples))

    return edit


def between(start: float, end: float) -> When:
    return lambda poll, polls: start * polls <= poll < end * polls


def midway(count: int = 1) -> When:
    return lambda poll, polls: 0 <= poll - polls // 2 < count


def last_poll(poll: int, polls: int) -> bool:
    return poll == polls - 1


def one_in(step: int) -> When:
    return lambda poll, _: poll % step == step // 2


def all_but_one_in(step: int) -> When:
    return lambda poll, _: poll % step != 0


def mapped(function: Callable[[float], float]) -> Change:
    return lambda samples: [sample._replace(value=function(sample.value)) for sample in samples]


def set_to(value: float) -> Change:
    return mapped(lambda _: value)


def times(factor: float) -> Change:
    return mapped(lambda value: value * factor // 1)


def starting_at(value: float) -> Change:
    return lambda samples: mapped(lambda old: old - samples[0].value + value)(samples)


def retimed(function: Callable[[int], int]) -> Change:
    return lambda samples: [sample._replace(time=function(sample.time)) for sample in samples]


def frozen(samples: list[Sample]) -> list[Sample]:
    return set_to(samples[0].value)(samples)


def lost(_: list[Sample]) -> list[Sample]:
    return []


def doubled(samples: list[Sample]) -> list[Sample]:
    return samples * 2
