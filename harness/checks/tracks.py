"""Counter tracks picked by a part of their name, as upstream's `--counter-names` does."""

from __future__ import annotations

import re
from dataclasses import replace

from harness.artifacts.names import BY_NAME, spellings, title
from harness.artifacts.recording import Recording, Series
from harness.checks import readings
from harness.checks.finding import Findings, counted, failed, listed, number, passed, warned
from harness.checks.scope import Scope
from harness.result import Reason, Status
from harness.ruleset.model import MetricCheck, TrackCheck


def check_tracks(rule: TrackCheck, recording: Recording, scope: Scope) -> Findings:
    if not (tracks := matching(rule.track, recording)):
        loose = re.compile(".".join(map(re.escape, re.split("_|%", rule.track))), re.IGNORECASE)
        close = [series.name for series in recording.series if loose.search(series.name)]
        hint = f"_ and % are no wildcards here; as such they would have matched {listed(close)}" if close else None
        yield failed(Reason.MISSING, f'no counter track\'s name holds "{rule.track}"', hint=hint)
        return
    if rule.expect == "active":
        faults = list(_inactive(rule, tracks, recording, scope))
    else:
        faults = list(_unpaired(tracks)) if rule.expect == "paired" else []
    yield from faults
    if all(fault.status != Status.FAIL for fault in faults):
        yield passed(f'"{rule.track}" matched {counted(len(tracks), "track")}: {listed(one.name for one in tracks)}')


def matching(text: str, recording: Recording) -> list[Series]:
    """In any letter case, and under any profiler version's name for the same metric."""
    return [one for one in recording.series if any(text.lower() in name.lower() for name in spellings(one.name))]


def _inactive(rule: TrackCheck, tracks: list[Series], recording: Recording, scope: Scope) -> Findings:
    totals = [one for one in tracks if one.metric in BY_NAME and BY_NAME[one.metric].accumulates]
    for metric in dict.fromkeys(one.metric for one in totals):
        yield from _not_growing([one for one in totals if one.metric == metric], recording, scope)
    if totals:
        return
    if not any(len(one.values) for one in tracks):
        yield failed(Reason.NO_SAMPLES, f"{listed(one.name for one in tracks)}: no samples")
        return
    total = sum(float(one.readings.sum()) for one in tracks)
    if unsupported := [one for one in tracks if len(one.readings) < len(one.values)]:
        message = f'{listed(one.name for one in unsupported)}: "not supported" or NaN stands as a reading'
        yield (warned if total > 0 else failed)(Reason.SENTINEL, message)
    elif total <= 0:
        seen = f'the samples of {counted(len(tracks), "track")} named "{rule.track}" add up to {number(total)}'
        yield failed(Reason.FLAT, f"{seen}; expected more than 0")


def _not_growing(tracks: list[Series], recording: Recording, scope: Scope) -> Findings:
    """A running total shows traffic by growing, on each GPU that took part."""
    metric = tracks[0].metric
    matched = {one.gpu for one in tracks}
    narrowed = {one.gpu for one in recording.metric(metric)} - matched
    took_part = set(scope.participants.gpus) - scope.participants.unlinked
    gpus = (matched & took_part if narrowed else took_part) or matched
    if metric.startswith("xgmi.") and not narrowed and len(gpus) < 2:
        gpus = matched  # traffic has two ends, so the others cannot all have been idle
    for gpu in sorted(gpus, key=str):
        own = [one for one in tracks if one.gpu == gpu]
        absent = [failed(Reason.MISSING, f"{title(metric)} is not recorded, although the GPU took part")]
        for fault in readings.judge(MetricCheck(id="", metric=(metric,), expect="grows"), own) if own else absent:
            yield replace(fault, message=f"GPU {gpu}: {fault.message}", metric=metric, gpu=gpu)


def _unpaired(tracks: list[Series]) -> Findings:
    for one in tracks:
        if len(one.values) % 2 or (len(one.values) and one.values[-1] != 0):
            seen = f"{counted(len(one.values), 'sample')}, the last {number(one.values[-1])}"
            yield failed(Reason.MISMATCH, f"{one.name} has {seen}; expected an even number, the last 0")
