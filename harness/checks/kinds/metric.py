"""The `metric` check: finds the series that a rule names, and checks that they exist and meet its expectation."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from msgspec.structs import replace

from harness.checks import growth, readings
from harness.checks.check import Bounds, Entry, Mistakes, RecordingCheck
from harness.checks.defects.matching import has_known_cause
from harness.checks.sampling import SamplingLimits, check_sampling, never_sampled
from harness.checks.traffic import driver_note
from harness.grouping import grouped
from harness.profiler.metrics import BY_NAME, XGMI_TOTALS, title
from harness.profiler.recording import Recording, Series
from harness.profiler.sentinels import has_readings
from harness.profiler.spelling import suggest_metric
from harness.profiler.versions import has
from harness.result import Finding, Findings, Reason, failed, or_pass, passed, warned
from harness.rule_keys import OneOrMore, as_list
from harness.run.facts import Facts
from harness.text import counted, listed, number, suggestion

_APPLY_TO_IDLE_GPUS = ("between", "never-decreases")


class MetricCheck(SamplingLimits, RecordingCheck, frozen=True, kw_only=True):
    """Checks the samples of a metric on each GPU."""

    key = "metric"
    capability = "sampled_metrics"

    metric: OneOrMore
    """The metric to check, or a list of metrics, named as `rocprof-harness inspect` shows them. `*` matches any text.
    """
    optional: bool = False
    """If true, a GPU that does not support the metric gives a warning instead of a failure."""
    max_stall_share: float = 0.3
    """For `keeps-growing` and `follows-traffic`: the largest fraction of the time with traffic during which a running
    total may stay flat. With 0.3 and 10 s of traffic, a total that stops more than 3 s early fails.
    """

    @classmethod
    def expanded(cls, entry: Entry) -> Entry:
        return {**entry, "metric": as_list(entry["metric"])}

    @property
    def judges_timing(self) -> bool:
        return True

    def mistakes(self) -> Mistakes:
        return Bounds(self.min, self.max).mistakes()

    def of_recording(self, recording: Recording, facts: Facts) -> Findings:
        matches = _matches(self, recording, facts)
        if misspelt := list(_misspelt(matches, recording)):
            yield from misspelt
            return
        absent = tuple(
            wanted for wanted, names in matches.items() if not names and not (self.optional and "*" in wanted)
        )
        metrics = list(dict.fromkeys(name for names in matches.values() for name in names))
        if absent or not metrics:
            wanted = absent or self.metric
            yield replace(_none_recorded(wanted, recording, facts), subject=wanted[0])
            return
        selected = [s for m in metrics for gpu in _gpus_to_check(m, recording, facts) for s in recording.metric(m, gpu)]
        if self.expect == "sampled":
            yield from check_sampling(self, selected, recording, facts)
        elif self.expect == "same-links":
            yield from or_pass(
                _unpaired_links(metrics, recording), f"{listed(map(title, metrics))} have the same links"
            )
        elif self.expect == "keeps-growing":
            yield from growth.check_steady_growth(selected, recording, self.max_stall_share)
        elif self.expect == "follows-traffic":
            yield from growth.check_pcie_total(selected, recording, facts, self.max_stall_share)
        elif self.expect == "usable":
            yield from _usable(selected)
        else:
            failures = [failure for metric in metrics for failure in _failures(self, metric, recording, facts)]
            yield from failures or [passed(readings.summary(self, selected))]


def _misspelt(matches: Mapping[str, list[str]], recording: Recording) -> Findings:
    for wanted, names in matches.items():
        if not names and (meant := suggest_metric(wanted, recording.metrics)):
            yield failed(Reason.MISSING, f'No metric matches "{wanted}"; did you mean "{meant}"?', "name-spelt")


def _usable(series: Sequence[Series]) -> Findings:
    """Checks that each GPU has real readings of at least one of the metrics. A card may lack any single one."""
    failures = []
    gpus = grouped(series, lambda one: one.gpu)
    for gpu, own in gpus.items():
        if not any(has_readings(one.readings) for one in own):
            count = len({one.metric for one in own})
            message = (
                f"Expected a real reading of at least one metric, "
                f'but all {count} metrics read 0 or "not supported" throughout'
            )
            failures.append(failed(Reason.SENTINEL, message, "supported", gpu=gpu))
    yield from or_pass(failures, f"The file has readings from {counted(len(gpus), 'GPU')}" if gpus else None)


def _gpus_to_check(metric: str, recording: Recording, facts: Facts) -> Sequence[int | None]:
    """Returns the GPUs that the program used. If it used none, returns all GPUs that have the metric.

    For a metric that belongs to no GPU, such as a CPU's frequency, the result is `[None]`.
    """
    exempt = facts.participants.unlinked if metric.startswith("xgmi.") else ()
    having = {series.gpu for series in recording.metric(metric)}
    if having == {None} and metric not in BY_NAME:
        return [None]
    return [gpu for gpu in facts.participants.gpus if gpu not in exempt] or sorted(having, key=str)


def _matches(rule: MetricCheck, recording: Recording, facts: Facts) -> dict[str, list[str]]:
    """Maps each name or pattern in the rule to the metrics that it matches.

    A known GPU metric is kept even if the file lacks it, so that its absence is reported for each GPU.
    """
    present = recording.metrics
    sampled = any(series.gpu in facts.participants.gpus for series in recording.series)
    by_gpu = BY_NAME if sampled and rule.expect not in ("sampled", "same-links") else {}
    matches = {}
    for wanted in rule.metric:
        if "*" in wanted:
            matches[wanted] = [name for name in present if fnmatchcase(name, wanted)]
        else:
            matches[wanted] = [wanted] if wanted in present or wanted in by_gpu else []
    return matches


def _failures(rule: MetricCheck, metric: str, recording: Recording, facts: Facts) -> list[Finding]:
    def on(gpu: int | None, failures: Findings) -> list[Finding]:
        return [replace(failure, metric=metric, gpu=gpu) for failure in failures]

    if not (gpus := _gpus_to_check(metric, recording, facts)):
        return [_none_recorded((metric,), recording, facts)]
    by_gpu = [on(gpu, _judge(rule, metric, gpu, recording, facts)) for gpu in gpus]
    if rule.each == "any" and not all(by_gpu):
        return []
    failures = [failure for own in by_gpu for failure in own]
    if metric == "gpu.memory" and rule.expect != "present" and not rule.optional and _is_scaled(recording, facts):
        message = (
            f"Expected {title(metric)} of at least 1 MB, but every reading in this trace is under 1 MB. "
            f"The readings are wrongly scaled, so the metric cannot be checked"
        )
        return [failed(Reason.OUT_OF_RANGE, message, "memory-use-possible", metric=metric)]
    if rule.expect in _APPLY_TO_IDLE_GPUS and rule.each != "any":
        for gpu in sorted({series.gpu for series in recording.metric(metric) if series.gpu is not None} - set(gpus)):
            supported = [
                _while_awake(series) if rule.optional else series
                for series in recording.metric(metric, gpu)
                if series.readings.any()
            ]
            if supported:
                failures += on(gpu, readings.judge(rule, supported))
    return failures


def _while_awake(series: Series) -> Series:
    """Returns the series without its zero and "not supported" samples, which an idle GPU gives while it sleeps."""
    awake = ~series.unsupported & (series.values != 0)
    return replace(series, times=series.times[awake], values=series.values[awake])


def _is_scaled(recording: Recording, facts: Facts) -> bool:
    """True if this trace has the known defect that makes its GPU memory readings far too small.

    The sign is that every reading is under 1 MB, which no real GPU reports.
    """
    highest = max((series.readings.max(initial=0) for series in recording.metric("gpu.memory")), default=0)
    return recording.mode == "cached" and 0 < highest < 1 and has_known_cause("memory-use-possible", facts)


def _judge(rule: MetricCheck, metric: str, gpu: int | None, recording: Recording, facts: Facts) -> Findings:
    series = recording.metric(metric, gpu)
    if gpu is not None and gpu not in recording.sampled_gpus:
        yield never_sampled(gpu, Reason.NO_SAMPLES if series else Reason.MISSING)
    elif not any(len(one.values) for one in series):
        reason, seen = (Reason.NO_SAMPLES, "has no samples") if series else (Reason.MISSING, "is not recorded")
        if rule.optional and _may_be_left_out(metric, gpu, recording, facts):
            yield warned(
                reason, f"Expected {title(metric)}, but it {seen}; the GPU may not support it", "metric-recorded"
            )
        else:
            yield failed(
                reason, f"Expected {title(metric)} on each GPU that was used, but it {seen}", "metric-recorded"
            )
    elif rule.optional and (never := readings.never_supported(series)):
        message = f"Expected real readings of {title(metric)}, found {never} throughout; the GPU may not support it"
        yield warned(Reason.SENTINEL, message, "supported")
    elif rule.expect == "grows" and metric in XGMI_TOTALS:
        yield from _link_growth(rule, series, recording, facts)
    else:
        yield from readings.judge(rule, series)


def _link_growth(rule: MetricCheck, links: Sequence[Series], recording: Recording, facts: Facts) -> Findings:
    """Checks that a GPU's XGMI totals grow by more than the background traffic of an idle link.

    If the rule has a `min`, the totals must grow by that amount instead.
    """
    metric, gpu, one_link = links[0].metric, links[0].gpu, rule.each == "link"
    noise = growth.noise_limit(gpu, facts, one_link=one_link) if rule.min is None else 0
    for together in [[link] for link in growth.used_slots(links, recording, facts)] if one_link else [links]:
        failure = next(readings.judge(rule, together), None)
        if not failure and (grew := sum(link.growth for link in together)) <= noise:
            link = together[0].link if one_link else None
            name = title(metric) if link is None else f"{title(metric)} on link {link}"
            message = (
                f"Expected {name} to grow by over {number(noise, 'KB')}, but it grew by only {number(grew, 'KB')}, "
                f"as an idle link does"
            )
            hint = 'if the program really sends so little data, set "min" in the check'
            failure = failed(Reason.FLAT, message, "grows", link=link, hint=hint)
        if failure and failure.reason == Reason.FLAT and not one_link:
            yield replace(failure, text=failure.text + driver_note(facts.run, metric, gpu))
        elif failure:
            yield failure


def _may_be_left_out(metric: str, gpu: int | None, recording: Recording, facts: Facts) -> bool:
    """True if the profiler may omit this metric for a GPU that does not support it.

    Every version omits a sensor that AMD SMI cannot read. Version 1.4 writes either all link metrics or none.
    """
    has_link_metrics = any(one.gpu == gpu and one.metric.startswith(("xgmi.", "pcie.")) for one in recording.series)
    return metric.startswith("gpu.") or not has_link_metrics or has(facts.version, "omits_unsupported_metrics")


def _none_recorded(wanted: Sequence[str], recording: Recording, facts: Facts) -> Finding:
    of_gpus = all(name.startswith(("gpu.", "xgmi.", "pcie.")) for name in wanted)
    if of_gpus and all(series.gpu is None for series in recording.series):
        hint = "the profiler found no GPU, or ROCPROFSYS_USE_AMD_SMI or ROCPROFSYS_USE_PROCESS_SAMPLING is off"
        if any("ROCPROFSYS_USE_AMD_SMI=false" in line for line in facts.run.log or ()):
            hint = "the log says that the profiler found no GPU"
        return failed(
            Reason.MISSING,
            "Expected GPU metrics, but no GPU counter of any kind is recorded",
            "metric-recorded",
            hint=hint,
        )
    present = sorted({series.metric for series in recording.series})
    unknown = [name for name in wanted if name not in BY_NAME]
    close = f"; {suggestion(unknown[0], present[:40])}" if unknown and present else ""
    message = f"Expected samples of {listed(map(title, wanted))}, found none for any GPU{close}"
    return failed(Reason.MISSING, message, "metric-recorded")


def _unpaired_links(metrics: list[str], recording: Recording) -> Findings:
    links = {m: {(series.gpu, series.link) for series in recording.metric(m) if len(series.times)} for m in metrics}
    every = set().union(*links.values())
    for metric, own in links.items():
        for gpu in sorted({gpu for gpu, _ in every - own}, key=str):
            absent = sorted(link or 0 for owner, link in every - own if owner == gpu)
            others = listed(title(other) for other in metrics if other != metric)
            found = f"{counted(len(absent), 'link')} ({listed(absent, 8)}) with {others} and no {title(metric)}"
            message = f"Expected the metrics to have the same links, found {found}"
            yield failed(Reason.MISSING, message, "same-links", metric=metric, gpu=gpu, link=absent[0])
