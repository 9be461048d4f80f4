"""Decides whether one symptom can be the consequence of another."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from harness.report.symptoms import EVENT_EFFECTS, MACHINE_EFFECTS, E, Symptom, compares_files, gpus_of
from harness.result import Reason, Status

_COMPARISONS = {E.FILES_DIFFER, E.WRONG_TOTAL}
_CONSEQUENCES = {
    E.NO_GPUS: {E.NO_LINKS, E.NO_CAPABILITY},
    E.NO_LINKS: {E.NO_CAPABILITY, E.SLOW},
    E.BAD_ENDING: {E.NO_FILE, E.DAMAGED_FILE},
    E.DAMAGED_FILE: {E.NO_SAMPLES, E.SAMPLING_GAP, E.FEW_SAMPLES, *_COMPARISONS, *EVENT_EFFECTS} - {E.EXTRA_EVENTS},
    E.WRONG_CLOCK: {E.WRONG_TIME, E.SAMPLING_GAP},
    E.NO_SAMPLES: {E.FEW_SAMPLES, E.UNSUPPORTED_READING, E.FLAT_READING, *_COMPARISONS},
    E.DOUBLED_SAMPLES: {E.FILES_DIFFER},
    E.SAMPLING_GAP: {E.FEW_SAMPLES, *_COMPARISONS},
    E.FEW_SAMPLES: {E.FLAT_READING, *_COMPARISONS},
    E.UNSUPPORTED_READING: {E.IMPOSSIBLE_READING, E.FLAT_READING, *_COMPARISONS},
    E.IMPOSSIBLE_READING: {E.UNSUPPORTED_READING, *_COMPARISONS},
    E.FLAT_READING: _COMPARISONS,
    E.FILES_DIFFER: {E.WRONG_TOTAL},
    E.EXTRA_EVENTS: {E.UNMATCHED_EVENTS},
    E.LOST_EVENTS: {E.UNMATCHED_EVENTS},
}
"""Maps a kind of fault to the other kinds that can follow from it.

For example, a gap in the sampling also leads to too few samples and to wrong totals.
"""


def explains(cause: Symptom, result: Symptom) -> bool:
    """True if the symptom `result` can be a consequence of `cause`. Both must come from the same host."""
    if cause.effect == E.OTHER:
        return cause.first.defect is not None and _defect_in_run(cause) == _defect_in_run(result)
    if result.effect != cause.effect and result.effect not in _CONSEQUENCES.get(cause.effect, ()):
        return False
    if cause.effect in MACHINE_EFFECTS:
        return _machine_explains(cause, result)
    if cause.first.run != result.first.run:
        return False
    if cause.effect == E.BAD_ENDING:
        return result.effect != E.DAMAGED_FILE or result.first.reason == Reason.TRUNCATED
    if cause.effect == E.SLOW:
        return gpus_of(cause.first) == gpus_of(result.first)
    if cause.effect == E.NO_FILE:
        return cause.first.invariant != result.first.invariant
    return _in_same_files(cause, result) and _on_same_data(cause, result)


def _on_same_data(cause: Symptom, result: Symptom) -> bool:
    if cause.effect == E.WRONG_CLOCK:
        return True
    if result.effect == E.FILES_DIFFER and result.first.cause and result.first.cause != cause.first.cause:
        # This finding has its own cause, such as a wrong unit. Only flat or impossible readings can share that cause.
        return cause.effect in (E.FLAT_READING, E.IMPOSSIBLE_READING) and _overlap(cause.data, result.data)
    if cause.effect == E.DAMAGED_FILE:
        is_on_its_data = not (cause.data and result.data) or _overlap(cause.data, result.data)
        return is_on_its_data and not _is_lost_from_another_file(result, cause)
    if cause.effect == E.WRONG_FIELD and cause.first.invariant != result.first.invariant:
        return False
    return _overlap(cause.data, result.data) and (cause.effect in EVENT_EFFECTS or _on_same_series(cause, result))


def _defect_in_run(symptom: Symptom) -> object:
    return symptom.first.defect, symptom.first.run, symptom.first.status


def _machine_explains(cause: Symptom, result: Symptom) -> bool:
    if result.effect == E.NO_CAPABILITY:
        needs = {E.NO_GPUS: {"xgmi", "pcie", "hardware_counters"}, E.NO_LINKS: {"xgmi"}}.get(cause.effect, cause.data)
        return result.data <= needs
    if result.effect == E.SLOW:
        return cause.first.gpu in gpus_of(result.first) and (result.first.subject or "").startswith(("link", "xgmi"))
    return True


def _in_same_files(cause: Symptom, result: Symptom) -> bool:
    """True if the symptom `cause` was found in the same files as its possible consequence, `result`.

    For example, damage to the trace cannot explain events that are missing from the database.
    """
    if cause.effect == result.effect != E.DAMAGED_FILE:
        return result.processes <= cause.processes
    if compares_files(cause.first):
        return len(result.files) <= len(cause.files) and result.processes <= cause.processes
    if compares_files(result.first):
        is_in_both = result.effect == E.FILES_DIFFER and len(cause.files) >= 2 * len(cause.processes)
        return result.processes <= cause.processes and not is_in_both
    return bool(result.files) and result.files <= cause.files


def _is_lost_from_another_file(loss: Symptom, damage: Symptom) -> bool:
    intact = "trace" if all(file.endswith(".db") for file in damage.files) else "database"
    return bool(re.search(f"-in-{intact}$|^{intact}-has-series", loss.first.invariant or ""))


def _overlap(one: Iterable[str], other: frozenset[str]) -> bool:
    return any(a == b or fnmatchcase(a, b) or fnmatchcase(b, a) for a in one for b in other)


def _on_same_series(cause: Symptom, result: Symptom) -> bool:
    own, other = cause.first, result.first
    if cause.effect == E.DOUBLED_SAMPLES or (cause.effect, result.effect) == (E.FILES_DIFFER, E.WRONG_TOTAL):
        return True  # such a finding names only the first of its GPUs
    same_link = None in (own.link, other.link) or own.link == other.link or own.invariant == other.invariant
    return own.gpu in (None, other.gpu) and (same_link or result.effect == E.FILES_DIFFER)


def causes_first(symptom: Symptom) -> tuple[bool, int, bool, bool, int]:
    """Returns a sort key that puts the most likely root cause first.

    Failures come before warnings, and causes come before their consequences. Among otherwise equal symptoms, the one
    that affects more files comes first.
    """
    first = symptom.first
    return (
        first.status != Status.FAIL,
        symptom.effect,
        compares_files(first),
        first.gpu is not None,
        -len(symptom.files),
    )
