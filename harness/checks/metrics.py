"""Checks on metrics: which series a rule is about, and whether they are there at all."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from harness.artifacts.names import BY_NAME, only_in_later_versions, title
from harness.artifacts.recording import Recording, Series
from harness.checks import readings
from harness.checks.finding import Findings, counted, failed, faults_or, listed, passed, warned
from harness.checks.growth import weak_growth
from harness.checks.sampling import NEVER_SAMPLED, check_sampling
from harness.checks.scope import Scope
from harness.checks.traffic import drivers_word
from harness.result import CheckResult, Reason
from harness.ruleset.model import MetricCheck
from harness.ruleset.source import suggestion

_HOLD_ON_IDLE_GPUS = ("between", "never-decreases")


def check_metric(rule: MetricCheck, recording: Recording, scope: Scope) -> Findings:
    matches = _matches(rule, recording, scope)
    absent = tuple(wanted for wanted, names in matches.items() if not names and not (rule.optional and "*" in wanted))
    metrics = list(dict.fromkeys(name for names in matches.values() for name in names))
    if absent or not metrics:
        yield _none_recorded(absent or rule.metric, recording, scope)
        return
    judged = [s for m in metrics for gpu in _judged_gpus(m, recording, scope) for s in recording.metric(m, gpu)]
    if rule.expect == "sampled":
        yield from check_sampling(judged, recording, scope)
    elif rule.expect == "same-links":
        yield from faults_or(_unpaired_links(metrics, recording), f"{listed(map(title, metrics))} have the same links")
    else:
        faults = [fault for metric in metrics for fault in _faults(rule, metric, recording, scope)]
        if not faults and rule.expect == "grows" and rule.each == "gpu":
            for metric in (metric for metric in metrics if metric.startswith("xgmi.")):
                faults += weak_growth([series for series in judged if series.metric == metric], recording)
        yield from faults or [passed(readings.summary(rule, judged))]


def _judged_gpus(metric: str, recording: Recording, scope: Scope) -> Sequence[int | None]:
    """The GPUs that took part; all that have the metric where none did. None stands for a metric of no GPU."""
    exempt = scope.participants.unlinked if metric.startswith("xgmi.") else ()
    having = {series.gpu for series in recording.metric(metric)}
    if having == {None} and metric not in BY_NAME:
        return [None]
    return [gpu for gpu in scope.participants.gpus if gpu not in exempt] or sorted(having, key=str)


def _matches(rule: MetricCheck, recording: Recording, scope: Scope) -> dict[str, list[str]]:
    """The metrics that each name or pattern stands for. A known one that is absent is then judged GPU by GPU."""
    present = dict.fromkeys(series.metric for series in recording.series)
    sampled = any(series.gpu in scope.participants.gpus for series in recording.series)
    by_gpu = BY_NAME if sampled and rule.expect not in ("sampled", "same-links") else {}
    return {
        wanted: [name for name in present if fnmatchcase(name, wanted)]
        if "*" in wanted
        else [wanted] * (wanted in present or wanted in by_gpu)
        for wanted in rule.metric
    }


def _faults(rule: MetricCheck, metric: str, recording: Recording, scope: Scope) -> list[CheckResult]:
    def on(gpu: int | None, faults: Findings) -> list[CheckResult]:
        label = "" if gpu is None else f"GPU {gpu}: "
        return [replace(fault, message=label + fault.message, metric=metric, gpu=gpu) for fault in faults]

    if not (gpus := _judged_gpus(metric, recording, scope)):
        return [_none_recorded((metric,), recording, scope)]
    by_gpu = [on(gpu, _judge(rule, metric, gpu, recording, scope)) for gpu in gpus]
    if rule.each == "any" and not all(by_gpu):
        return []
    faults = [fault for own in by_gpu for fault in own]
    if rule.expect in _HOLD_ON_IDLE_GPUS and rule.each != "any":
        for gpu in sorted({series.gpu for series in recording.metric(metric) if series.gpu is not None} - set(gpus)):
            supported = [
                _while_awake(series) if rule.optional else series
                for series in recording.metric(metric, gpu)
                if series.readings.any()
            ]
            faults += on(gpu, readings.judge(rule, supported)) if supported else ()
    return faults


def _while_awake(series: Series) -> Series:
    """An idle GPU may be asleep for a while, and then gives no readings."""
    awake = ~series.unsupported & (series.values != 0)
    return replace(series, times=series.times[awake], values=series.values[awake])


def _judge(rule: MetricCheck, metric: str, gpu: int | None, recording: Recording, scope: Scope) -> Findings:
    series = recording.metric(metric, gpu)
    if gpu is not None and not any(len(one.values) for one in recording.series if one.gpu == gpu):
        yield failed(Reason.NO_SAMPLES if series else Reason.MISSING, NEVER_SAMPLED)
    elif not any(len(one.values) for one in series):
        reason, seen = (Reason.NO_SAMPLES, "has no samples") if series else (Reason.MISSING, "is not recorded")
        if rule.optional and _may_be_left_out(metric, gpu, recording, scope):
            yield warned(reason, f"{title(metric)} {seen}; the GPU may not support it")
        else:
            yield failed(reason, f"{title(metric)} {seen}; each GPU that took part should have it")
    elif rule.optional and (never := readings.never_supported(series)):
        yield warned(Reason.SENTINEL, f"{title(metric)} reads {never} throughout; the GPU may not support it")
    else:
        for fault in readings.judge(rule, series):
            blame = drivers_word(scope.run, metric, gpu) if fault.reason == Reason.FLAT else None
            yield replace(fault, message=f"{fault.message}. {blame}") if blame else fault


def _may_be_left_out(metric: str, gpu: int | None, recording: Recording, scope: Scope) -> bool:
    """Later versions leave out what a GPU does not support. 1.4 does so only where it supports no link metric."""
    groups = {one.metric.partition(".")[0] for one in recording.series if one.gpu == gpu and len(one.values)}
    group = metric.partition(".")[0]
    if metric in recording.omits or (group in ("xgmi", "pcie") and not groups & {"xgmi", "pcie"}):
        return True
    if version := scope.run.profiler_version:
        return not re.match(r"1\.4\b", version)
    # With the version unknown, one absence is past excuse: every card with XGMI counters reports its PCIe link.
    later = any(only_in_later_versions(one.name) for side in scope.recordings for one in side.series)
    return later or group != "pcie" or group in groups


def _none_recorded(wanted: Sequence[str], recording: Recording, scope: Scope) -> CheckResult:
    if all(name.startswith(("gpu.", "xgmi.", "pcie.")) for name in wanted) and not any(
        series.gpu is not None for series in recording.series
    ):
        hint = "the profiler found no GPU, or ROCPROFSYS_USE_AMD_SMI or ROCPROFSYS_USE_PROCESS_SAMPLING is off"
        if any("ROCPROFSYS_USE_AMD_SMI=false" in line for line in scope.run.log or ()):
            hint = "the log says that the profiler found no GPU"
        return failed(Reason.MISSING, "no GPU counter of any kind is recorded", hint=hint)
    present = sorted({series.metric for series in recording.series})
    unknown = [name for name in wanted if name not in BY_NAME]
    close = f"; {suggestion(unknown[0], present[:40])}" if unknown and present else ""
    return failed(Reason.MISSING, f"{listed(map(title, wanted))} is not recorded for any GPU{close}")


def _unpaired_links(metrics: list[str], recording: Recording) -> Findings:
    links = {m: {(series.gpu, series.link) for series in recording.metric(m) if len(series.times)} for m in metrics}
    every = set().union(*links.values())
    for metric, own in links.items():
        for gpu in sorted({gpu for gpu, _ in every - own}, key=str):
            absent = sorted(link or 0 for owner, link in every - own if owner == gpu)
            others = listed(title(other) for other in metrics if other != metric)
            message = (
                f"GPU {gpu}: {counted(len(absent), 'link')} ({listed(absent, 8)}) with {others} and no {title(metric)}"
            )
            yield failed(Reason.MISSING, message, metric=metric, gpu=gpu, link=absent[0])
