"""Describes each finding as an effect on some data, and says which effects can follow from which."""

import re
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum, auto
from fnmatch import fnmatchcase

from msgspec import Struct

from harness.grouping import grouped
from harness.profiler.metrics import XGMI_TOTALS
from harness.profiler.versions import missing_capabilities
from harness.result import EVENT_KINDS, Finding, Reason, RunInfo, Status

ALL_METRICS = "*.*"


class Effect(IntEnum):
    """The order is that of the data's way from the machine to a comparison, so a cause comes before its results."""

    OLD_SOFTWARE = auto()
    NO_SOFTWARE = auto()
    NO_GPUS = auto()
    NO_LINKS = auto()
    NO_CAPABILITY = auto()
    BAD_ENDING = auto()
    NO_FILE = auto()
    DAMAGED_FILE = auto()
    WRONG_CLOCK = auto()
    NO_SAMPLES = auto()
    DOUBLED_SAMPLES = auto()
    SAMPLING_GAP = auto()
    UNSUPPORTED_READING = auto()
    IMPOSSIBLE_READING = auto()
    FLAT_READING = auto()
    FILES_DIFFER = auto()
    WRONG_TOTAL = auto()
    WRONG_TIME = auto()
    EXTRA_EVENTS = auto()
    LOST_EVENTS = auto()
    UNMATCHED_EVENTS = auto()
    """One file has events that another lacks, and either could be wrong."""
    WRONG_NAME = auto()
    WRONG_ARGUMENTS = auto()
    WRONG_THREAD = auto()
    WRONG_AGENT = auto()
    WRONG_SIZE = auto()
    WRONG_STREAM = auto()
    WRONG_FIELD = auto()
    """Any other field of an event. Only findings of one invariant share it."""
    SLOW = auto()
    OTHER = auto()
    """It neither explains another finding nor follows from one."""


E = Effect
OF_THE_MACHINE = frozenset(effect for effect in E if effect <= E.NO_CAPABILITY)
OF_SAMPLES = frozenset(effect for effect in E if E.NO_SAMPLES <= effect <= E.WRONG_TOTAL)
OF_EVENTS = frozenset(effect for effect in E if E.WRONG_TIME <= effect <= E.WRONG_FIELD)
BETWEEN_FILES = (E.FILES_DIFFER, E.UNMATCHED_EVENTS)

_COMPARISONS = {E.FILES_DIFFER, E.WRONG_TOTAL}
_RESULTS = {
    E.NO_GPUS: {E.NO_LINKS, E.NO_CAPABILITY},
    E.NO_LINKS: {E.NO_CAPABILITY, E.SLOW},
    E.BAD_ENDING: {E.NO_FILE, E.DAMAGED_FILE},
    E.DAMAGED_FILE: {E.NO_SAMPLES, E.SAMPLING_GAP, *_COMPARISONS, *OF_EVENTS} - {E.EXTRA_EVENTS},
    E.WRONG_CLOCK: {E.WRONG_TIME, E.SAMPLING_GAP},
    E.NO_SAMPLES: {E.SAMPLING_GAP, E.FLAT_READING, *_COMPARISONS},
    E.DOUBLED_SAMPLES: {E.FILES_DIFFER},
    E.SAMPLING_GAP: _COMPARISONS,
    E.UNSUPPORTED_READING: {E.IMPOSSIBLE_READING, E.FLAT_READING, *_COMPARISONS},
    E.IMPOSSIBLE_READING: {E.UNSUPPORTED_READING, *_COMPARISONS},
    E.FLAT_READING: _COMPARISONS,
    E.FILES_DIFFER: {E.WRONG_TOTAL},
    E.EXTRA_EVENTS: {E.UNMATCHED_EVENTS},
    E.LOST_EVENTS: {E.UNMATCHED_EVENTS},
}
"""The effects that each one can have on the same data, besides itself."""

_BY_INVARIANT = (
    (E.NO_LINKS, r"links-usable|cards-linked|one-hive"),
    (E.SLOW, r"like-peers"),
    (E.NO_FILE, r"file-(present|per-\w+)"),
    (E.DAMAGED_FILE, r"file-(complete|sound|no-loss|linked)"),
    (E.WRONG_CLOCK, r"near-the-run|within-the-(run|process)"),
    (E.FILES_DIFFER, r"samples-equal|\w+-has-series"),
    (E.WRONG_TOTAL, r"reaches-\w+|within-(driver|ledger)|starts-at-driver|link-per-peer|both-ways|grows-to-the-end"),
    (E.NO_SAMPLES, r"metric-(recorded|arrived)|(used-)?gpu-sampled|enough-samples"),
    (E.DOUBLED_SAMPLES, r"sample-once"),
    (E.SAMPLING_GAP, r"polls-not-(lost|slower)"),
    (E.UNSUPPORTED_READING, r"supported"),
)
_OF_SAMPLES_BY_REASON: dict[Reason | None, Effect] = {
    Reason.MISSING: E.NO_SAMPLES,
    Reason.NO_SAMPLES: E.NO_SAMPLES,
    Reason.GAP: E.SAMPLING_GAP,
    Reason.SENTINEL: E.UNSUPPORTED_READING,
    Reason.OUT_OF_RANGE: E.IMPOSSIBLE_READING,
    Reason.DECREASING: E.IMPOSSIBLE_READING,
    Reason.FLAT: E.FLAT_READING,
    Reason.DUPLICATE: E.WRONG_TOTAL,
}
_OF_EVENTS_BY_WORD = (
    (E.EXTRA_EVENTS, r"in-ledger$|once|unique|repeated|at-a-time|has-one-kernel"),
    (E.LOST_EVENTS, r"in-(trace|database|csv|json)$|total$|count$|recorded$|arrived$|has-kernel$|has-call$"),
    (
        E.WRONG_TIME,
        r"\b(start|end|ends|times?|duration|forwards|order|ordered|nested|closed|rise|within|after|before)\b",
    ),
    (E.WRONG_NAME, r"\bname\b"),
    (E.WRONG_ARGUMENTS, r"argument"),
    (E.WRONG_THREAD, r"thread"),
    (E.WRONG_AGENT, r"gpu|agent|direction"),
    (E.WRONG_SIZE, r"size"),
    (E.WRONG_STREAM, r"stream"),
)
"""An invariant's name holds the field that it is about."""


class Symptom(Struct, frozen=True, eq=False):
    """The findings that say the same thing, whichever check and file they come from."""

    findings: list[Finding]
    effect: Effect
    data: frozenset[str]
    """Kinds of data, as names or patterns. For a capability, it is the capability's name."""
    files: frozenset[str]

    @property
    def first(self) -> Finding:
        return self.findings[0]


def symptoms(findings: Iterable[Finding], runs: Sequence[RunInfo]) -> Iterator[Symptom]:
    def likeness(symptom: Symptom) -> object:
        """Two files of one process may give the same fault with different numbers."""
        if symptom.effect not in OF_SAMPLES | OF_EVENTS | {E.WRONG_CLOCK}:
            return symptom
        one = symptom.first
        return one.run, one.status, one.id, one.invariant, one.gpu, one.link, symptom.data, _processes(symptom)

    def wording(one: Finding) -> object:
        """A check that lacks its file gives no invariant, and still says the same as the check on files."""
        return one.run, one.status, one.gpu, one.sentence, one.reason == Reason.MISSING or one.invariant

    said_alike = grouped(findings, wording).values()
    for alike in grouped((_symptom(same, runs) for same in said_alike), likeness).values():
        yield _symptom([finding for one in alike for finding in one.findings], runs) if alike[1:] else alike[0]


def _symptom(findings: list[Finding], runs: Sequence[RunInfo]) -> Symptom:
    effect = min(_effect(one, runs[one.run]) for one in findings)
    data = frozenset(name for one in findings for name in _data(one, effect))
    files = frozenset(file for one in findings for file in (one.artifact, *one.also_in) if file)
    return Symptom(findings, effect, data, files)


def _capability(finding: Finding) -> str | None:
    is_demand = finding.id.startswith("site-") and finding.reason in (Reason.UNSUPPORTED, Reason.CLOSED_GATE)
    return finding.id.removeprefix("site-") if is_demand else finding.capability


def _effect(finding: Finding, run: RunInfo) -> Effect:
    reason, invariant = finding.reason, finding.invariant or ""
    if finding.defect or reason in (Reason.KNOWN_DEFECT, Reason.KNOWN_FAILURE):
        return E.OTHER
    if effect := _effect_on_machine(finding, run):
        return effect
    if reason in (Reason.CRASHED, Reason.TIMEOUT, Reason.UNFINISHED):
        return E.BAD_ENDING
    if effect := next((effect for effect, names in _BY_INVARIANT if re.fullmatch(names, invariant)), None):
        return effect
    if finding.id == "site-floors" and reason == Reason.OUT_OF_RANGE:
        return E.SLOW
    if finding.metric or reason == Reason.GAP:
        return _OF_SAMPLES_BY_REASON.get(reason, E.OTHER)
    if not invariant or set(finding.data).isdisjoint(EVENT_KINDS):
        return E.OTHER
    effect = next((effect for effect, words in _OF_EVENTS_BY_WORD if re.search(words, invariant)), E.WRONG_FIELD)
    return E.UNMATCHED_EVENTS if effect == E.LOST_EVENTS and compares_files(finding) else effect


def _effect_on_machine(finding: Finding, run: RunInfo) -> Effect | None:
    if finding.id in ("site-rocm", "site-profiler"):
        return E.OLD_SOFTWARE if finding.reason == Reason.OUT_OF_RANGE else E.NO_SOFTWARE
    if finding.reason == Reason.NO_PROFILER:
        return E.NO_SOFTWARE
    if finding.id == "site-gpus" or finding.reason == Reason.NO_GPU:
        return E.NO_GPUS
    if finding.id == "site-xgmi-peers" or finding.reason == Reason.NO_TRANSFERS:
        return E.NO_LINKS
    if capability := _capability(finding):
        return E.OLD_SOFTWARE if capability in missing_capabilities(run.profiler_version) else E.NO_CAPABILITY
    return None


def _data(finding: Finding, effect: Effect) -> Iterable[str]:
    if effect == E.NO_CAPABILITY:
        return [_capability(finding) or ""]
    if effect not in OF_SAMPLES:
        return finding.data
    # These findings name one series as an example of many.
    if effect in (E.SAMPLING_GAP, E.DOUBLED_SAMPLES):
        return [ALL_METRICS]
    if effect == E.FILES_DIFFER and finding.metric in XGMI_TOTALS:
        return XGMI_TOTALS
    if finding.invariant == "metric-recorded" and not finding.metric and finding.subject:
        return [finding.subject, *finding.data]
    return [finding.metric] if finding.metric else finding.data or [ALL_METRICS]


def compares_files(finding: Finding) -> bool:
    """True for a difference between two files of the profiler's. Its `artifact` is not always the wrong one."""
    return finding.id.endswith("-agree")


def explains(cause: Symptom, result: Symptom) -> bool:
    """True if `result` would follow from `cause`. Both must be of one host."""
    if cause.effect == E.OTHER:
        return cause.first.defect is not None and _defect_in_run(cause) == _defect_in_run(result)
    if result.effect != cause.effect and result.effect not in _RESULTS.get(cause.effect, ()):
        return False
    if cause.effect in OF_THE_MACHINE:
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
        return cause.effect == E.FLAT_READING  # too large a unit looks flat, and nothing else accounts for a pattern
    if cause.effect == E.DAMAGED_FILE:
        is_on_its_data = not (cause.data and result.data) or _overlap(cause.data, result.data)
        return is_on_its_data and not _is_lost_from_another_file(result, cause)
    if (cause.effect, result.effect) == (E.NO_SAMPLES, E.SAMPLING_GAP) and cause.first.invariant != "enough-samples":
        return False
    if cause.effect == E.WRONG_FIELD and cause.first.invariant != result.first.invariant:
        return False
    return _overlap(cause.data, result.data) and (cause.effect in OF_EVENTS or _on_same_series(cause, result))


def _defect_in_run(symptom: Symptom) -> object:
    return symptom.first.defect, symptom.first.run, symptom.first.status


def _machine_explains(cause: Symptom, result: Symptom) -> bool:
    if result.effect == E.NO_CAPABILITY:
        needs = {E.NO_GPUS: {"xgmi", "pcie", "hardware_counters"}, E.NO_LINKS: {"xgmi"}}.get(cause.effect, cause.data)
        return result.data <= needs
    if result.effect == E.SLOW:
        return cause.first.gpu in gpus_of(result.first) and (result.first.subject or "").startswith(("link", "xgmi"))
    return True


def gpus_of(finding: Finding) -> frozenset[int]:
    return frozenset(gpu for gpu in (finding.gpu, finding.peer) if gpu is not None)


def _in_same_files(cause: Symptom, result: Symptom) -> bool:
    """A fault of one file does not explain what another file shows too."""
    if cause.effect == result.effect != E.DAMAGED_FILE:
        return _processes(result) <= _processes(cause)
    if compares_files(cause.first):
        return len(result.files) <= len(cause.files) and _processes(result) <= _processes(cause)
    if compares_files(result.first):
        is_in_both = result.effect == E.FILES_DIFFER and len(cause.files) >= 2 * len(_processes(cause))
        return _processes(result) <= _processes(cause) and not is_in_both
    return bool(result.files) and result.files <= cause.files


def _is_lost_from_another_file(loss: Symptom, damage: Symptom) -> bool:
    intact = "trace" if all(file.endswith(".db") for file in damage.files) else "database"
    return bool(re.search(f"-in-{intact}$|^{intact}-has-series", loss.first.invariant or ""))


def _processes(symptom: Symptom) -> frozenset[tuple[str, ...]]:
    """The files of one process have the same numbers in their paths."""
    return frozenset(tuple(re.findall(r"\d+", file)) for file in symptom.files)


def _overlap(one: Iterable[str], other: frozenset[str]) -> bool:
    return any(a == b or fnmatchcase(a, b) or fnmatchcase(b, a) for a in one for b in other)


def _on_same_series(cause: Symptom, result: Symptom) -> bool:
    own, other = cause.first, result.first
    if cause.effect == E.FILES_DIFFER and result.effect == E.WRONG_TOTAL:  # it names only the first GPU that differs
        return True
    same_link = None in (own.link, other.link) or own.link == other.link or own.invariant == other.invariant
    return own.gpu in (None, other.gpu) and (same_link or result.effect == E.FILES_DIFFER)


def causes_first(symptom: Symptom) -> tuple[bool, int, bool, bool, int]:
    """A sort key. Failures come first, and within an effect the findings that cover the most."""
    first = symptom.first
    return (
        first.status != Status.FAIL,
        symptom.effect,
        compares_files(first),
        first.gpu is not None,
        -len(symptom.files),
    )
