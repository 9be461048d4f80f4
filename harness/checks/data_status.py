"""Gives each kind of data in a run a status, such as `verified` or `wrong`, from the results of the checks."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct, field

from harness.checks.affected_data import EVERYTHING, aspect_of, is_fault, scope_of, within
from harness.checks.check import Check
from harness.profiler import hip
from harness.profiler.format import formats
from harness.profiler.recording import Recording
from harness.result import EVENT_KINDS, DataStatus, DataSummary, Finding, Status
from harness.run.comparison import is_compared
from harness.run.facts import Facts
from harness.run.inventory import records_in, series_kind
from harness.text import counted, listed

_INDEPENDENT_SOURCES = ("ledger", "driver")
_COMPARED_WITH = {
    **dict.fromkeys(("ledger calls", "ledger kernels", "ledger copies"), "ledger"),
    **dict.fromkeys(
        ("truth regions", "truth window", "truth samples", "truth stacks", "truth bytes", "truth resources"), "ledger"
    ),
    "cause launches": "calls",
    "agree profile": "profile",
}


class Evidence(Struct):
    """How much data of each kind a process or a run recorded, and which sources that data was checked against."""

    records: Counter[str] = field(default_factory=Counter)
    sources: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    unverified: set[str] = field(default_factory=set)
    """The kinds of data for which some process has records that no ledger or driver confirms."""
    usable: set[str] = field(default_factory=set)
    launches: int = 0
    """The number of HIP calls that launch a kernel or a graph."""

    def add(self, other: "Evidence") -> None:
        self.records.update(other.records)
        for kind, sources in other.sources.items():
            self.sources[kind] |= sources
        self.unverified |= other.unverified
        self.usable |= other.usable
        self.launches += other.launches


def evidence_of(facts: Facts, found: Iterable[tuple[Check, Finding]] = ()) -> Evidence:
    """Counts one process's records of each kind of data, and notes the sources that they were compared with.

    A process's files hold the same events, so each kind of data is counted in only one file.
    """
    evidence = Evidence()
    by_file = {file: records_in(file) for file in facts.recordings}
    for file in sorted(by_file, key=lambda file: file is facts.reference):
        dict.update(evidence.records, by_file[file])
    confirmed: set[str] = set()
    doubted: set[str] = set()
    for check, finding in found:
        for kind, sources in _comparisons(check, finding, by_file, facts):
            evidence.sources[kind] |= sources
            if not sources.isdisjoint(_INDEPENDENT_SOURCES):
                (confirmed if finding.status == Status.PASS else doubted).add(kind)
    pids = {pid for file in by_file for pid in file.processes}
    if len(pids) > 1 and len(pids.intersection(ledger.pid for ledger in facts.run.ledgers)) > 1:
        confirmed = set()  # a merged trace is compared with the ledger of only one of its processes
    evidence.unverified = set(evidence.records) - (confirmed - doubted)
    evidence.usable = set(evidence.records) - _without_readings(facts.recordings)
    if not evidence.records["kernels"]:
        evidence.launches = max(map(_launches, by_file), default=0)
    return evidence


def _comparisons(
    check: Check, finding: Finding, by_file: dict[Recording, Counter[str]], facts: Facts
) -> Iterable[tuple[str, set[str]]]:
    """Yields what a check compared to reach this finding, as pairs such as `("kernels", {"ledger"})`.

    Each pair holds a kind of data and the sources that it was checked against.
    """
    aspect = aspect_of(check)
    sources = {_COMPARED_WITH[aspect]} if aspect in _COMPARED_WITH else set(finding.compared_with)
    if finding.status == Status.SKIP or not (sources or check.key == "agree"):
        return
    faulty = set(finding.data) - {EVERYTHING}
    for kind in faulty | within(scope_of(check), set().union(*by_file.values())):
        if not sources:
            if len(files := [file for file in by_file if kind in by_file[file] or kind in faulty]) > 1:
                yield kind, {formats()[file.format].noun for file in files}
        elif kind in faulty or aspect != "ledger calls" or is_compared(kind.removesuffix("s"), facts):
            yield kind, sources


def _without_readings(recordings: Sequence[Recording]) -> set[str]:
    """Returns the metrics that were sampled but have no usable reading.

    A metric has none if all its samples in one file are "not supported", and no file has a nonzero reading of it.
    """
    blank, read = set(), set()
    for file in recordings:
        own: dict[str, bool] = {}
        for series in (one for one in file.series if len(one.times)):
            if (kind := series_kind(series, file)) not in read:
                own[kind] = own.get(kind, True) and bool(series.unsupported.all())
                read |= {kind} if series.readings.any() else set()
        blank |= {kind for kind, is_blank in own.items() if is_blank}
    return blank - read


def _launches(recording: Recording) -> int:
    calls = recording.hip_calls.count_by("name")
    return sum(count for name, count in calls.items() if hip.launches(name) or hip.launches_graph(name))


def summaries(evidence: Evidence, findings: Iterable[Finding]) -> tuple[DataSummary, ...]:
    """Returns the status of each kind of data.

    Pass the findings from before the site profile and options were applied, so that accepted failures still count.
    """
    causes: dict[str, dict[str, None]] = defaultdict(dict)
    for fault in filter(is_fault, findings):
        for kind in +evidence.records if EVERYTHING in fault.data else fault.data:
            causes[kind][f"known defect {fault.defect}" if fault.defect else f"failed {fault.id}"] = None
    metrics = sorted({*+evidence.records, *causes} - {*EVENT_KINDS})
    return tuple(_summary(kind, evidence, list(causes.get(kind, ()))) for kind in (*EVENT_KINDS, *metrics))


def _summary(kind: str, evidence: Evidence, causes: list[str]) -> DataSummary:
    records, notes = evidence.records[kind], [listed(causes, 2)] if causes else []
    if kind == "kernels" and not records and evidence.launches:
        notes.insert(0, f"the calls include {counted(evidence.launches, 'launch')}, but no kernel is recorded")
    if records and kind not in evidence.usable:
        status = DataStatus.UNUSABLE
    elif causes:
        status = DataStatus.WRONG
    elif not records:
        status = DataStatus.ABSENT
    else:
        status = DataStatus.CONSISTENT if kind in evidence.unverified else DataStatus.VERIFIED
    sources = sorted(evidence.sources.get(kind, ()), key=lambda name: (name not in _INDEPENDENT_SOURCES, name))
    return DataSummary(kind, records, status, tuple(sources), "; ".join(notes) or None)
