"""Builds the table of nodes: each host's verdict, its cause, and the layer at fault."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from harness.grouping import grouped
from harness.report.causes import Cause, causes
from harness.report.hostlist import hostlist, natural_order
from harness.report.problems import host_of, shortened
from harness.result import Layer, Node, Reason, Result, RunInfo, Status, Verdict, verdict_of
from harness.run.phrases import WAS_INTERRUPTED
from harness.text import counted, listed

_MAX_CAUSES, _MAX_TITLE_LENGTH = 3, 200
_LAYER_ORDER = (Layer.HARDWARE, Layer.INSTALLATION, None, Layer.PROFILER, Layer.WORKLOAD)
_VERSION_TITLES = {"profiler_commit": "profiler commit"}


class Row(Struct, frozen=True):
    host: str
    verdict: Verdict
    causes: list[Cause]
    """The causes of the verdict, or the warnings of a node that passed. Hardware causes come first."""
    notes: list[str]
    """Notes about errors of the harness, skipped rule sets, and software versions that differ from other nodes."""
    runs: list[int]
    needs_draining: bool = False

    @property
    def layer(self) -> Layer | None:
        return self.causes[0].layer if self.causes and self.verdict != Verdict.PASS else None

    @property
    def mark(self) -> str:
        """The verdict, or `warn` for a node that passes with a warning."""
        return Status.WARN.value if self.verdict == Verdict.PASS and self.causes else self.verdict.value

    @property
    def is_notable(self) -> bool:
        return self.verdict != Verdict.PASS or bool(self.causes or self.notes)

    @property
    def titles(self) -> dict[str, Cause]:
        """The node's first few causes, keyed by title. A cause that several runs show appears once."""
        alike = grouped(self.causes, lambda cause: shortened(cause.title, _MAX_TITLE_LENGTH))
        return {title: alike[title][0] for title in list(alike)[:_MAX_CAUSES]}

    @property
    def remarks(self) -> list[str]:
        """The remarks that follow the causes in a node's summary, such as "and 2 more causes", and the node's notes."""
        more = len({cause.title for cause in self.causes}) - _MAX_CAUSES
        return [f"and {counted(more, 'more cause')}"] * (more > 0) + self.notes

    @property
    def summary(self) -> str:
        return "; ".join([*self.titles, *self.remarks]) or "no fault found"


def is_fleet(result: Result) -> bool:
    return len({run.host for run in result.runs} - {None}) > 1


def nodes(result: Result) -> list[Node]:
    """Returns the verdict of each host in the result, sorted by host name."""
    return [as_node(row) for row in rows(result, causes(result))]


def as_node(row: Row) -> Node:
    return Node(row.host, row.verdict, row.summary, row.layer)


def rows(result: Result, found: Sequence[Cause]) -> list[Row]:
    """Returns a row for each host, sorted by host name. `found` holds the result's causes."""
    runs = grouped(range(len(result.runs)), lambda run: host_of(result.runs[run]))
    checks = grouped(result.checks, lambda check: host_of(result.runs[check.run]))
    by_host = grouped(found, lambda cause: host_of(result.runs[cause.lead.run]))
    errors = _errors_by_host(result.errors, list(runs))
    version_notes = _version_notes(result.runs)
    table = []
    for host in sorted(runs, key=natural_order):
        own = checks.get(host, [])
        verdict = Verdict.ERROR if host in errors else verdict_of(own)
        notes = [shortened(error.removeprefix(f"{host}: "), _MAX_TITLE_LENGTH) for error in errors.get(host, [])[:1]]
        by_rules = grouped(own, lambda check: check.rules)
        skipped = [rules for rules, findings in by_rules.items() if verdict_of(findings) == Verdict.SKIP]
        if skipped and verdict != Verdict.SKIP:
            notes.append(f"skipped {listed(skipped)}")
        table.append(
            Row(
                host,
                verdict,
                _causes_of_verdict(by_host.get(host, []), verdict),
                notes + version_notes[host],
                runs[host],
            )
        )
    shared = set.intersection(*(set(map(_kind, row.causes)) for row in table)) if len(table) > 1 else set()
    return [replace(row, needs_draining=any(_is_node_fault(one, shared) for one in row.causes)) for row in table]


def _kind(cause: Cause) -> object:
    return cause.lead.ids, cause.lead.invariant, cause.lead.reason


def _is_node_fault(cause: Cause, shared: set[object]) -> bool:
    """True if the cause is a fault of this particular node, so that the node should be drained.

    `shared` holds the failures that occur on every node. Those more likely come from wrong rules or a wrong command
    line, so they are not node faults. The exception is a hardware failure, which is a node fault even if every node has
    it.
    """
    was_tested = cause.lead.reason != Reason.NOT_STARTED and cause.lead.invariant != "record-readable"
    if cause.status != Status.FAIL or not was_tested or WAS_INTERRUPTED in cause.title:
        return False
    if cause.layer in (Layer.PROFILER, Layer.WORKLOAD):
        return False
    return cause.layer == Layer.HARDWARE or _kind(cause) not in shared


def _errors_by_host(errors: Sequence[str], hosts: Sequence[str]) -> dict[str, list[str]]:
    """Groups the errors by host. With several hosts, each error starts with its host's name."""
    if len(hosts) == 1:
        return {hosts[0]: list(errors)} if errors else {}
    return grouped((error for error in errors if ": " in error), lambda error: error.partition(": ")[0])


def _causes_of_verdict(found: Sequence[Cause], verdict: Verdict) -> list[Cause]:
    status = {Verdict.PASS: Status.WARN, Verdict.SKIP: Status.SKIP}.get(verdict, Status.FAIL)
    own = (cause for cause in found if cause.status == status and not cause.is_known)
    return sorted(own, key=lambda cause: (bool(cause.lead.findings[0].defect), _LAYER_ORDER.index(cause.layer)))


def worst_first(table: Sequence[Row]) -> list[Row]:
    order = ("fail", "error", "skip", "warn", "pass")
    return sorted(table, key=lambda row: (order.index(row.mark), _LAYER_ORDER.index(row.layer), not row.is_notable))


def to_drain(table: Sequence[Row]) -> str:
    return _for_slurm(row for row in table if row.needs_draining)


def host_lists(table: Sequence[Row]) -> dict[str, str]:
    """Returns the failed nodes and the nodes to drain as Slurm host lists, keyed by their headings in a report."""
    failed = _for_slurm(row for row in table if row.verdict == Verdict.FAIL)
    return {label: hosts for label, hosts in (("Failed", failed), ("To drain", to_drain(table))) if hosts}


def _for_slurm(table: Iterable[Row]) -> str:
    """Returns the hosts as a Slurm host list. Users paste it into commands, so invalid host names are left out."""
    return hostlist(row.host for row in table if re.fullmatch(r"\w[\w.-]*", row.host, re.ASCII))


def _version_notes(runs: Sequence[RunInfo]) -> dict[str, list[str]]:
    """Returns a note for each host whose latest run has software versions that differ from most other hosts.

    If two versions are equally common, the hosts of both get a note.
    """
    versions: dict[str, dict[str, str]] = defaultdict(dict)
    for run in sorted(runs, key=lambda run: run.started or ""):
        for name, version in {"ROCm": run.rocm_version, "profiler": run.profiler_version, **run.versions}.items():
            if version:
                versions[name][host_of(run)] = version
    if commits := versions.get("profiler_commit"):  # commits are abbreviated to different lengths
        length = min(map(len, commits.values()))
        versions["profiler_commit"] = {host: commit[:length] for host, commit in commits.items()}
    notes: dict[str, list[str]] = defaultdict(list)
    for name, by_host in versions.items():
        for host, usual in _unusual(by_host):
            notes[host].append(f"{_VERSION_TITLES.get(name, name)} {by_host[host]} (others {usual})")
    return defaultdict(list, {host: [f"other versions: {', '.join(own)}"] for host, own in notes.items()})


def _unusual(by_host: dict[str, str]) -> Iterator[tuple[str, str]]:
    counts = Counter(by_host.values())
    commonest = counts.most_common(2)
    for host, version in by_host.items():
        usual = next((other for other, _ in commonest if other != version), None)
        if usual and counts[usual] >= counts[version]:
            yield host, usual
