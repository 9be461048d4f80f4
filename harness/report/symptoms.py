"""Classifies each finding by its effect on the data, such as lost events or a flat reading."""

import re
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum, auto

from msgspec import Struct

from harness.grouping import grouped
from harness.profiler.metrics import XGMI_TOTALS
from harness.profiler.versions import missing_capabilities
from harness.result import EVENT_KINDS, Finding, Reason, RunInfo

ALL_METRICS = "*.*"


class Effect(IntEnum):
    """The kind of fault that a finding shows, such as a damaged file or lost events.

    The order of the members matters. A fault that can cause other faults is listed before them, so sorting by effect
    puts causes first.
    """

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
    FEW_SAMPLES = auto()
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
    """An event has a wrong value in a field that has no member of its own here.

    Two such findings are assumed to have the same cause only if they come from the same invariant.
    """
    SLOW = auto()
    OTHER = auto()
    """The finding has none of the effects above. It is never treated as the cause or consequence of another finding."""


E = Effect
MACHINE_EFFECTS = frozenset(effect for effect in E if effect <= E.NO_CAPABILITY)
SAMPLE_EFFECTS = frozenset(effect for effect in E if E.NO_SAMPLES <= effect <= E.WRONG_TOTAL)
EVENT_EFFECTS = frozenset(effect for effect in E if E.WRONG_TIME <= effect <= E.WRONG_FIELD)
BETWEEN_FILES = (E.FILES_DIFFER, E.UNMATCHED_EVENTS)

_BY_INVARIANT = (
    (E.NO_LINKS, r"links-usable|cards-linked|one-hive"),
    (E.SLOW, r"like-peers"),
    (E.NO_FILE, r"file-(present|per-\w+)"),
    (E.DAMAGED_FILE, r"file-(complete|sound|no-loss|linked)"),
    (E.WRONG_CLOCK, r"near-the-run|within-the-(run|process)"),
    (E.FILES_DIFFER, r"samples-equal|\w+-has-series"),
    (E.WRONG_TOTAL, r"reaches-\w+|within-(driver|ledger)|starts-at-driver|link-per-peer|both-ways|grows-to-the-end"),
    (E.NO_SAMPLES, r"metric-(recorded|arrived)|(used-)?gpu-sampled"),
    (E.FEW_SAMPLES, r"enough-samples"),
    (E.DOUBLED_SAMPLES, r"sample-once"),
    (E.SAMPLING_GAP, r"polls-not-(lost|slower)"),
    (E.UNSUPPORTED_READING, r"supported"),
)
_SAMPLE_EFFECT_BY_REASON: dict[Reason | None, Effect] = {
    Reason.MISSING: E.NO_SAMPLES,
    Reason.NO_SAMPLES: E.NO_SAMPLES,
    Reason.GAP: E.SAMPLING_GAP,
    Reason.SENTINEL: E.UNSUPPORTED_READING,
    Reason.OUT_OF_RANGE: E.IMPOSSIBLE_READING,
    Reason.DECREASING: E.IMPOSSIBLE_READING,
    Reason.FLAT: E.FLAT_READING,
    Reason.DUPLICATE: E.WRONG_TOTAL,
}
_EVENT_EFFECT_BY_WORD = (
    (E.EXTRA_EVENTS, r"in-ledger$|once|unique|repeated|at-a-time|has-one-kernel"),
    (E.LOST_EVENTS, r"in-(trace|database|csv|json)$|total$|count$|recorded$|arrived$|has-kernel$|has-call$"),
    (
        E.WRONG_TIME,
        r"\b(start|end|ends|times?|duration|length|forwards|order|ordered|nested|closed|rise|within|after|before)\b",
    ),
    (E.WRONG_NAME, r"\bname\b"),
    (E.WRONG_ARGUMENTS, r"argument"),
    (E.WRONG_THREAD, r"thread"),
    (E.WRONG_AGENT, r"gpu|agent|direction"),
    (E.WRONG_SIZE, r"size"),
    (E.WRONG_STREAM, r"stream"),
)
"""Regular expressions that classify a failed invariant by its name.

For example, if the name contains `thread`, the failure is classified as `WRONG_THREAD`.
"""


class Symptom(Struct, frozen=True, eq=False):
    """A group of findings that report the same fault, whichever check and file they come from."""

    findings: list[Finding]
    effect: Effect
    data: frozenset[str]
    """The kinds of data that the fault affects, such as a metric's name. Each may be a wildcard pattern.

    For a check that was skipped because a capability is missing, it holds the name of that capability.
    """
    files: frozenset[str]

    @property
    def first(self) -> Finding:
        return self.findings[0]

    @property
    def processes(self) -> frozenset[tuple[str, ...]]:
        """The affected processes. Each is identified by the numbers in its file paths, such as its PID."""
        return frozenset(tuple(re.findall(r"\d+", file)) for file in self.files)


def symptoms(findings: Iterable[Finding], runs: Sequence[RunInfo]) -> Iterator[Symptom]:
    def same_fault_key(symptom: Symptom) -> object:
        """Returns a grouping key under which a fault that shows in both a process's trace and its database counts once.

        The message is not part of the key, because it may quote different numbers for the two files.
        """
        if symptom.effect not in SAMPLE_EFFECTS | EVENT_EFFECTS | {E.WRONG_CLOCK}:
            return symptom
        one = symptom.first
        return one.run, one.status, one.id, one.invariant, one.gpu, one.link, symptom.data, symptom.processes

    def same_message_key(one: Finding) -> object:
        """Returns a key that groups findings with the same message and invariant.

        Findings about missing data are grouped by their message alone, because only some checks give them an invariant.
        """
        return one.run, one.status, one.gpu, one.sentence, one.reason == Reason.MISSING or one.invariant

    same_message = grouped(findings, same_message_key).values()
    for alike in grouped((_symptom(same, runs) for same in same_message), same_fault_key).values():
        yield _symptom([finding for one in alike for finding in one.findings], runs) if alike[1:] else alike[0]


def _symptom(findings: list[Finding], runs: Sequence[RunInfo]) -> Symptom:
    effect = min(_effect(one, runs[one.run]) for one in findings)
    data = frozenset(name for one in findings for name in _data(one, effect))
    files = frozenset(file for one in findings for file in (one.artifact, *one.also_in) if file)
    return Symptom(findings, effect, data, files)


def _capability(finding: Finding) -> str | None:
    is_site_requirement = finding.id.startswith("site-") and finding.reason in (Reason.UNSUPPORTED, Reason.CLOSED_GATE)
    return finding.id.removeprefix("site-") if is_site_requirement else finding.capability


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
        return _SAMPLE_EFFECT_BY_REASON.get(reason, E.OTHER)
    if not invariant or set(finding.data).isdisjoint(EVENT_KINDS):
        return E.OTHER
    effect = next((effect for effect, words in _EVENT_EFFECT_BY_WORD if re.search(words, invariant)), E.WRONG_FIELD)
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
    if effect not in SAMPLE_EFFECTS:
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
    """True if the finding is a difference between two of the profiler's files. Either file may be the wrong one."""
    return finding.id.endswith("-agree")


def gpus_of(finding: Finding) -> frozenset[int]:
    return frozenset(gpu for gpu in (finding.gpu, finding.peer) if gpu is not None)
