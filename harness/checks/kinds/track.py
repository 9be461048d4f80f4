"""The `track` check: selects counter tracks by a part of their name, as upstream's `--counter-names` does."""

import re
from typing import Literal

import numpy as np
from msgspec.structs import replace

from harness.checks import readings
from harness.checks.check import Mistakes, RecordingCheck
from harness.checks.kinds.span import lost_packets
from harness.checks.readings import Expectation
from harness.profiler.metrics import BY_NAME, title, track_names
from harness.profiler.recording import Recording, Series
from harness.result import Finding, Findings, Reason, Status, failed, passed, warned
from harness.rule_keys import Text
from harness.run.facts import Facts
from harness.text import counted, did_you_mean, listed, number


class TrackCheck(RecordingCheck, frozen=True, kw_only=True):
    """Checks the counter tracks whose names contain a given text."""

    key = "track"

    track: Text
    """A part of the track's name, in any letter case and any profiler version's spelling. `%` matches any text."""
    expect: Literal["present", "active", "paired"] = "active"
    """What is expected. `present`: a track matches. `active`: a running total grows on each GPU that was used, and the
    samples of other tracks add up to more than 0. `paired`: each track has an even number of samples, and the last is
    0.
    """

    def mistakes(self) -> Mistakes:
        if not self.track.strip("% "):
            yield ("track",), "this pattern matches every track; give a part of a track's name"

    def of_recording(self, recording: Recording, facts: Facts) -> Findings:
        if not (tracks := matching(self.track, recording)):
            loose = _pattern(self.track.replace("_", "%"))
            close = [series.name for series in recording.series if loose.search(series.name)]
            hint = f"_ is not a wildcard here; use % to match {listed(close)}" if close else None
            hint = hint or did_you_mean(self.track, [series.name for series in recording.series])
            message = f"Counter {self.track} is not found in the traces: no track name contains it"
            yield failed(Reason.MISSING, message, "track-present", hint=hint)
            return
        failures: list[Finding] = []
        if self.expect == "active":
            failures += _inactive(self, tracks, recording, facts)
        elif self.expect == "paired":
            failures += (*_unpaired(tracks), *lost_packets(recording))
            if not failures and not any(len(one.values) for one in tracks):
                return
        yield from failures
        if all(failure.status != Status.FAIL for failure in failures):
            yield passed(
                f'"{self.track}" matched {counted(len(tracks), "track")}: {listed(one.name for one in tracks)}'
            )


def matching(text: str, recording: Recording) -> list[Series]:
    """Returns the series whose name contains the text, in any letter case and under any profiler version's name.

    `%` matches any text.
    """
    pattern = _pattern(text)
    return [one for one in recording.series if any(map(pattern.search, track_names(one.name)))]


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(".*".join(re.escape(part) for part in text.split("%") if part), re.IGNORECASE)


def _inactive(rule: TrackCheck, tracks: list[Series], recording: Recording, facts: Facts) -> Findings:
    totals = [one for one in tracks if one.metric in BY_NAME and BY_NAME[one.metric].accumulates]
    if len({one.metric for one in tracks}) > 1:  # a healthy card may lack the PCIe total, unless the rule names it
        totals = [one for one in totals if one.metric != "pcie.total" or one.readings.any()]
    for metric in dict.fromkeys(one.metric for one in totals):
        yield from _not_growing([one for one in totals if one.metric == metric], recording, facts)
    total = sum(float(one.readings.sum()) for one in tracks)
    if unsupported := [one for one in tracks if len(one.readings) < len(one.values) and one not in totals]:
        values = unsupported[0].values
        value = number(values[~np.isin(values, unsupported[0].readings)][0])
        names = listed(one.name for one in unsupported)
        message = f'Expected real readings in {names}, found {value}, which means "not supported"'
        yield (warned if total > 0 else failed)(Reason.SENTINEL, message, "supported")
    elif not totals and not any(len(one.values) for one in tracks):
        yield failed(
            Reason.NO_SAMPLES, f"Expected samples in {listed(one.name for one in tracks)}, found none", "enough-samples"
        )
    elif not totals and total <= 0:
        message = (
            f'Expected the samples of {counted(len(tracks), "track")} named "{rule.track}" to add up to more than 0, '
            f"found {number(total)}"
        )
        yield failed(Reason.FLAT, message, "above-zero")


def _not_growing(tracks: list[Series], recording: Recording, facts: Facts) -> Findings:
    """Yields a failure for each GPU that was used and whose running total is missing or does not grow."""
    metric = tracks[0].metric
    gpus = _must_grow(tracks, recording, facts)
    if {one.gpu for one in tracks} - gpus and facts.participants.warning:
        yield replace(facts.participants.warning, hint=None)
    for gpu in sorted(gpus, key=str):
        own = [one for one in tracks if one.gpu == gpu]
        message = f"Expected {title(metric)} on each GPU that was used, but it is not recorded"
        absent = [failed(Reason.MISSING, message, "track-present")]
        for failure in readings.judge(Expectation(id="", expect="grows"), own) if own else absent:
            yield replace(failure, metric=metric, gpu=gpu)


def _must_grow(tracks: list[Series], recording: Recording, facts: Facts) -> set[int | None]:
    metric, matched = tracks[0].metric, {one.gpu for one in tracks}
    over_xgmi = metric.startswith("xgmi.")
    exempt = facts.participants.unlinked if over_xgmi else ()
    used: set[int | None] = {gpu for gpu in facts.participants.gpus if gpu not in exempt}
    if re.match(r"\d", facts.setting("SAMPLING_GPUS") or ""):  # the user chose not to sample the others
        used &= {one.gpu for one in recording.series}
    if matched == {None} or matched != {one.gpu for one in recording.metric(metric)}:  # the name selects only some GPUs
        return matched & used or matched
    # XGMI traffic involves two GPUs. If fewer seem to be used, all matched GPUs must show traffic.
    return used if len(used) >= (2 if over_xgmi else 1) else used | matched


def _unpaired(tracks: list[Series]) -> Findings:
    for one in tracks:
        if len(one.values) % 2 or (len(one.values) and one.values[-1] != 0):
            message = (
                f"Expected {one.name} to have an even number of samples and to end at 0, "
                f"found {counted(len(one.values), 'sample')}, the last {number(one.values[-1])}"
            )
            yield failed(Reason.MISMATCH, message, "samples-paired")
