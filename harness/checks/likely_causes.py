"""Adds a likely cause to a failure, such as swapped series or a wrong unit, by looking at the run's other sources."""

import math
from collections.abc import Sequence
from itertools import permutations

import numpy as np
from msgspec.structs import replace

from harness.profiler.format import formats
from harness.profiler.metrics import XGMI_TOTALS, title
from harness.profiler.recording import Recording, Series
from harness.result import Finding, Layer, Reason, Status
from harness.run.facts import Facts
from harness.run.link_traffic import driver_growth, driver_readings
from harness.run.participants import NOISE_KB

_UNIT_FACTORS = (1000, 1024, 1000**2, 1024**2)
_UNIT_TOLERANCE = 0.05
"""The relative tolerance for recognising a unit factor, such as 1,024. It allows for rounding on each link."""
_TOLERANCE = 0.01


def with_likely_cause(finding: Finding, recording: Recording | None, facts: Facts) -> Finding:
    """Returns the finding with `cause` and `layer` set, if the run's data identifies them. The status never changes."""
    if finding.status != Status.FAIL or finding.defect:
        return finding
    if finding.invariant in ("exit-status", "ends-in-time"):
        return _with_layer_of_failed_launch(finding, facts)
    if not (recording and finding.metric and finding.gpu is not None):
        return finding
    if finding.invariant == "starts-at-driver":
        return replace(finding, layer=Layer.PROFILER, cause=_misplaced(finding, recording, facts))
    counted = driver_growth(facts.run, finding.metric, finding.gpu)
    if counted is not None and counted <= NOISE_KB and finding.invariant == "reaches-ledger":
        return replace(finding, layer=Layer.HARDWARE, cause="the driver counts none of the workload's XGMI traffic")
    if counted is not None and finding.reason in (Reason.FLAT, Reason.MISMATCH, Reason.MISSING):
        series = recording.metric(finding.metric, finding.gpu)
        layer = Layer.PROFILER if _contradicts_driver(series, counted) else None
        factor = _factor(sum(one.growth for one in series), counted)
        finding = replace(finding, layer=layer, cause=factor and f"XGMI data is {factor.format('the driver')}")
    if finding.invariant == "samples-equal":
        return replace(finding, cause=_between_files(finding, facts.recordings))
    return finding


def _with_layer_of_failed_launch(finding: Finding, facts: Facts) -> Finding:
    """Decides whether the workload or the profiler is to blame for a failed launch, and sets the finding's `layer`.

    Writing the ledger is the workload's last step. So if the ledger says that the results were correct, the later
    failure must be the profiler's.
    """
    record, ledgers = facts.run.record, facts.run.ledgers
    if not record or finding.reason == Reason.MISMATCH:
        return finding
    if any(not ledger.verified for ledger in ledgers):
        return replace(finding, layer=Layer.WORKLOAD)
    if record.workload and ledgers and len(ledgers) >= (record.ranks or 1):
        ending = {"timeout": "hung", "signalled": "crashed"}.get(record.ending.how, "failed")
        cause = f"the launch {ending} after the workload had verified its results"
        return replace(finding, layer=Layer.PROFILER, cause=cause)
    return finding


def _contradicts_driver(series: Sequence[Series], counted: int) -> bool:
    return abs(sum(one.growth for one in series) - counted) > max(NOISE_KB, _TOLERANCE * counted)


def _factor(value: float, reference: float) -> str | None:
    """Describes the ratio of two values if it suggests a wrong unit or double counting. Otherwise returns None.

    An example is `twice that of {}`. The caller replaces `{}` with the name of the reference.
    """
    if value <= 0 or reference <= 0:
        return None
    ratio = max(value / reference, reference / value)
    if math.isclose(ratio, 2, rel_tol=_TOLERANCE):
        return "twice that of {}" if value > reference else "half that of {}"
    factor = min(_UNIT_FACTORS, key=lambda factor: abs(factor - ratio))
    if not math.isclose(ratio, factor, rel_tol=_UNIT_TOLERANCE):
        return None
    if value > reference:
        return f"{factor:,} times that of {{}}, so a unit is wrong"
    return f"1/{factor:,} of that of {{}}, so a unit is wrong"


def _misplaced(finding: Finding, recording: Recording, facts: Facts) -> str | None:
    """Returns a likely cause if an XGMI total is recorded for the wrong GPU or direction, or duplicates another."""
    metric = finding.metric or ""
    before, after = driver_readings(facts.run, metric, finding.gpu, finding.peer) or (0, 0)
    totals = [one for name in XGMI_TOTALS for one in recording.metric(name) if one.growth > NOISE_KB]
    own = [one for one in totals if (one.metric, one.gpu) == (metric, finding.gpu)]
    others = [one for one in totals if (one.metric == metric) != (one.gpu == finding.gpu)]
    for other in others:
        if before and before <= other.readings[0] <= after:
            is_other_way = other.gpu == finding.gpu
            return "XGMI read and write are swapped" if is_other_way else "XGMI data is recorded for the wrong GPU"
    for other in others:
        if any(one.link == other.link and _same_values(one, other) for one in own):
            original = title(other.metric) if other.gpu == finding.gpu else f"that of GPU {other.gpu}"
            return f"{title(metric)} is a copy of {original}"
    return None


def _between_files(finding: Finding, recordings: Sequence[Recording]) -> str | None:
    """Returns a likely cause for a series that differs between two files: it is swapped with another, or is scaled."""
    for first, second in permutations(recordings, 2):
        own, other = (_series_of(finding, recording) for recording in (first, second))
        if not (own and other) or _same_values(own, other):
            continue
        names = [formats()[recording.format].noun for recording in (first, second)]
        for candidate in second.series:
            if (swapped := _swapped(own, candidate)) and _same_values(own, candidate):
                counterpart = first.metric(candidate.metric, candidate.gpu)
                if any(one.link == candidate.link and _same_values(one, other) for one in counterpart):
                    return f"{swapped} are swapped between the {names[0]} and the {names[1]}"
        if len(own.readings) and len(other.readings) and own.readings[-1] > other.readings[-1]:
            factors = {_factor(*pair) for pair in zip(_ends(own), _ends(other), strict=True)}
            if len(factors) == 1 and (factor := factors.pop()):
                what = "XGMI data" if own.metric in XGMI_TOTALS else title(own.metric)
                return f"{what} in the {names[0]} is {factor.format(f'the {names[1]}')}"
    return None


def _series_of(finding: Finding, recording: Recording) -> Series | None:
    return next((one for one in recording.metric(finding.metric or "", finding.gpu) if one.link == finding.link), None)


def _ends(series: Series) -> tuple[float, float]:
    return float(series.readings[0]), float(series.readings[-1])


def _same_values(one: Series, other: Series) -> bool:
    """True if two series have equal values at the sample times that they share."""
    if one.extremes[0] > other.extremes[1] or other.extremes[0] > one.extremes[1]:
        return False
    if np.array_equal(one.values, other.values):
        return True  # each GPU has its own sample times
    _, rows, other_rows = np.intersect1d(one.times, other.times, return_indices=True)
    return bool(len(rows)) and np.array_equal(one.values[rows], other.values[other_rows])


def _swapped(one: Series, other: Series) -> str | None:
    """Names the one thing in which two series differ, such as `GPU 0 and GPU 1`, for a message about swapped series.

    Returns None unless they differ in exactly one of metric, GPU and link.
    """
    differences = [
        text
        for differs, text in (
            (one.metric != other.metric, f"{title(one.metric)} and {title(other.metric).removeprefix('XGMI ')}"),
            (one.gpu != other.gpu, f"GPU {one.gpu} and GPU {other.gpu}"),
            (one.link != other.link, f"links {one.link} and {other.link}"),
        )
        if differs
    ]
    return differences[0] if len(differences) == 1 else None
