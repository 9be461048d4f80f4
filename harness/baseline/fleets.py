"""Compares the results of two sets of nodes, node by node, for example from before and after an upgrade."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Sized
from itertools import takewhile
from pathlib import PurePath

from msgspec import Struct
from msgspec.structs import replace

from harness.baseline.filters import Filter, names_of_kernel, names_of_measurement
from harness.baseline.node_changes import (
    CheckedRun,
    Host,
    has_something_in_common,
    new_warnings,
    node_change,
    node_speeds,
)
from harness.baseline.slowdown import NOTHING_TO_COMPARE, SlowdownCheck
from harness.grouping import grouped
from harness.report.comparison import Item, Report, Section, check
from harness.report.hostlist import hostlist, natural_order
from harness.report.nodes import nodes
from harness.report.summary import simulation_notice
from harness.result import Finding, Reason, Result, RunInfo
from harness.text import counted

Hosts = Mapping[str, Host]

_TITLES = {
    "worse": "Worse",
    "missing": "Missing",
    "unfixed": "Still failing",
    "better": "Better",
    "appeared": "New nodes",
}
_REASONS = {"worse": Reason.MISMATCH, "missing": Reason.MISSING}
"""The kinds of node change that fail the comparison, each with the reason code of its finding."""


class Fleet(Struct, frozen=True):
    path: str
    result: Result


def compare_fleets(old: Fleet, new: Fleet, max_slowdown: float | None, wanted: Filter) -> Report:
    results, notes = _paired(_with_hosts(old.result), _with_hosts(new.result))
    hosts = {run.host or "" for result in results for run in result.runs}
    notes += wanted.unused({*hosts, *(name for result in results for name in _names_in(result))}) if wanted else []
    host_filter, name_filter = wanted.split(hosts)
    before, after = (_hosts(result, host_filter, name_filter) for result in results)
    shared = [host for host in before if host in after]
    slowdowns = {host: SlowdownCheck(node_speeds(before[host], after[host]), max_slowdown) for host in shared}
    changes = list(_node_changes(before, after))
    speeds = [replace(item, hosts=(host,)) for host, slowdown in slowdowns.items() for item in slowdown.items()]
    warnings, versions = list(_warnings(before, after)), list(_versions(before, after))
    damage = [
        Item("damaged", "result", side, error, fails=True)
        for side, fleet in (("OLD", old), ("NEW", new))
        for error in fleet.result.errors
    ]

    failure_reasons = ["OLD or NEW has errors"] if damage else []
    failure_reasons += (
        f"{_nodes(own)} {way}" for way in _REASONS if (own := [one for one in changes if one.change == way])
    )
    failure_reasons += _too_slow(speeds, max_slowdown)
    not_compared = []
    if not any(slowdowns[host].speeds.matched or has_something_in_common(before[host], after[host]) for host in shared):
        if wanted and not failure_reasons:
            raise wanted.nothing_left()
        not_compared.append("no node has a check that ran on both sides")
    elif all(slowdown.has_nothing_to_compare for slowdown in slowdowns.values()):
        not_compared.append(NOTHING_TO_COMPARE)
    elif uncompared := [host for host, slowdown in slowdowns.items() if slowdown.has_nothing_to_compare]:
        notes.append(f"--max-slowdown found no kernel or peak measurement to compare on {hostlist(uncompared)}")
    summary = ", ".join([*failure_reasons, *not_compared]) or _pass_summary(changes, len(shared), max_slowdown)

    checks = [
        *check("undamaged", ((Reason.CORRUPT, item.sentence) for item in damage), "neither OLD nor NEW has an error"),
        *check("compared", ((Reason.MISSING, why) for why in not_compared), f"both sides have {_nodes(shared)}"),
        *_node_checks(sorted({*before, *after}, key=natural_order), changes, slowdowns),
    ]
    node_sections = {way: _node_section(way, changes) for way in _TITLES}
    sections = [
        *(node_sections[way] for way in _REASONS),
        Section("Slower", list(_speed_rows(slowdowns, slower=True)), any(item.fails for item in speeds)),
        *(section for way, section in node_sections.items() if way not in _REASONS),
        Section("Faster", list(_speed_rows(slowdowns, slower=False))),
        Section("Now warning", [(hostlist(item.hosts), item.name) for item in warnings]),
        Section("Versions", [(hostlist(item.hosts), item.name, item.detail) for item in versions]),
        Section("Errors", [(item.name, item.detail) for item in damage], fails=True),
    ]
    runs = [run for result in results for run in result.runs]
    return Report(
        RunInfo(old.path, simulated=old.result.simulated),
        RunInfo(new.path, simulated=new.result.simulated),
        {"OLD": _described(old.path, before), "NEW": _described(new.path, after)},
        notes,
        sections,
        [*changes, *speeds, *warnings, *versions, *damage],
        checks,
        f"{summary} (with {wanted})" if wanted else summary,
        simulation_notice(runs) if any(run.simulated for run in runs) else None,
    )


def _with_hosts(result: Result) -> Result:
    """Returns the result with a host name for every run.

    A run that recorded no host is named after its path, relative to the folder that holds all the runs.
    """
    paths = [PurePath(run.path).parts for run in result.runs]
    levels = zip(*(parts[:-1] for parts in paths), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    runs = (
        replace(run, host=run.host or "/".join(parts[shared:])) for run, parts in zip(result.runs, paths, strict=True)
    )
    return replace(result, runs=tuple(runs))


def _paired(old: Result, new: Result) -> tuple[list[Result], list[str]]:
    """Lets two single nodes be compared even if their host names differ.

    Nodes are matched by host name. If OLD and NEW have one host each, OLD's host is therefore renamed to match NEW's.
    The function returns both results, and a note for the report if it renamed the host.
    """
    before, after = ({run.host for run in result.runs} for result in (old, new))
    if len(before) != 1 or len(after) != 1 or before == after:
        return [old, new], []
    [earlier], [later] = before, after
    renamed = replace(old, runs=tuple(replace(run, host=later) for run in old.runs))
    return [renamed, new], [f"each side has one node, so {later} is compared with {earlier}"]


def _names_in(result: Result) -> Iterator[str]:
    yield from (finding.id for finding in result.checks)
    yield from (name for one in result.measurements for name in names_of_measurement(one))
    for run in result.runs:
        yield from (one.kind for one in run.data)
        yield from (name for one in run.kernels for name in names_of_kernel(one.name))


def _hosts(result: Result, host_filter: Filter, name_filter: Filter) -> dict[str, Host]:
    kept = replace(result, checks=tuple(one for one in result.checks if name_filter.keeps(one.id)))
    rule_sets = grouped(result.checks, lambda one: one.run)
    checks, measurements = grouped(kept.checks, lambda one: one.run), grouped(result.measurements, lambda one: one.run)
    runs = [
        CheckedRun(
            replace(
                run,
                data=tuple(one for one in run.data if name_filter.keeps(one.kind)),
                kernels=tuple(one for one in run.kernels if name_filter.keeps(*names_of_kernel(one.name))),
            ),
            checks.get(index, ()),
            [one for one in measurements.get(index, ()) if name_filter.keeps(*names_of_measurement(one))],
            tuple(sorted({one.rules for one in rule_sets.get(index, ())})),
        )
        for index, run in enumerate(result.runs)
        if host_filter.keeps(run.host or "")
    ]
    rows = {node.host: node for node in nodes(kept)}
    return {host: Host(own, rows.get(host)) for host, own in grouped(runs, lambda run: run.info.host or "").items()}


def _node_changes(before: Hosts, after: Hosts) -> Iterator[Item]:
    for host in sorted({*before, *after}, key=natural_order):
        old, new = before.get(host), after.get(host)
        if change := node_change(old, new):
            was, now = (side.verdict if side else None for side in (old, new))
            yield Item(change.way, "node", host, change.detail, change.way in _REASONS, was, now, hosts=(host,))


def _warnings(before: Hosts, after: Hosts) -> Iterator[Item]:
    hosts: dict[str, dict[str, None]] = defaultdict(dict)
    for host in sorted(before.keys() & after.keys()):
        for id in new_warnings(before[host], after[host]):
            hosts[id][host] = None
    return (Item("changed", "check", id, old="pass", new="warn", hosts=tuple(own)) for id, own in hosts.items())


def _versions(before: Hosts, after: Hosts) -> Iterator[Item]:
    """Yields each software version that changed between OLD and NEW, with the nodes on which it changed.

    If a component was upgraded on only some nodes, the remaining nodes are yielded too, marked as unchanged.
    """
    hosts: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for host in sorted(before.keys() & after.keys()):
        old, new = _versions_of(before[host]), _versions_of(after[host])
        for name in old.keys() & new.keys():
            hosts[name, old[name], new[name]].append(host)
    changed = {name for name, was, now in hosts if was != now}
    for (name, was, now), own in sorted(hosts.items(), key=lambda item: (item[0][0], -len(item[1]), item[0])):
        if name in changed:
            detail = f"{was} to {now}" if was != now else f"still {was}"
            yield Item(
                "changed" if was != now else "unchanged", "version", name, detail, old=was, new=now, hosts=tuple(own)
            )


def _versions_of(host: Host) -> dict[str, str]:
    known: dict[str, set[str]] = defaultdict(set)
    for run in (one.info for one in host.runs):
        own = {"profiler": run.profiler_version, "ROCm": run.rocm_version, "collector": run.collector, **run.versions}
        for name, version in own.items():
            if version:
                known[name].add(version)
    return {name: " and ".join(sorted(versions)) for name, versions in known.items()}


def _too_slow(speeds: Sequence[Item], max_slowdown: float | None) -> Iterator[str]:
    for way, words in (("slower", f"more than {max_slowdown or 0:g}% slower"), ("unmatched", "lacking a measurement")):
        if hosts := {item.hosts for item in speeds if item.fails and item.change == way}:
            yield f"{_nodes(hosts)} {words}"


def _pass_summary(changes: Sequence[Item], shared: int, max_slowdown: float | None) -> str:
    words = {"better": "better", "unfixed": "still failing", "appeared": "new"}
    counts = ((sum(item.change == way for item in changes), word) for way, word in words.items())
    speed = "" if max_slowdown is None else f" or more than {max_slowdown:g}% slower in a kernel or a measurement"
    lead = f"of {counted(shared, 'node')}, none is worse{speed}"
    return ", ".join([lead, *(f"{count:,} {word}" for count, word in counts if count)])


def _node_checks(
    hosts: Sequence[str], changes: Sequence[Item], slowdowns: Mapping[str, SlowdownCheck]
) -> Iterator[Finding]:
    """Yields the findings of one check per node, so that a CI server can track each node across upgrades."""
    by_host = {item.name: item for item in changes}
    for host in hosts:
        item = by_host.get(host)
        failures = [(_REASONS[item.change], item.sentence)] if item and item.fails else []
        failures += slowdowns[host].failures() if host in slowdowns else []
        yield from check(host, failures, item.sentence if item else "the node is no worse in NEW than in OLD")


def _node_section(way: str, changes: Sequence[Item]) -> Section:
    """Returns the report's section for one kind of node change. Nodes with the same change share a row."""
    alike = grouped((item for item in changes if item.change == way), lambda item: (item.old, item.new, item.detail))
    rows = [
        (hostlist(item.name for item in own), f"{old or 'absent'} to {new or 'absent'}", detail)
        for (old, new, detail), own in alike.items()
    ]
    return Section(_TITLES[way], rows, way in _REASONS)


def _speed_rows(slowdowns: Mapping[str, SlowdownCheck], *, slower: bool) -> Iterator[tuple[str, ...]]:
    """Yields a table row for each node that got slower, which shows the node's worst slowdown.

    If `slower` is false, it yields the nodes that got faster instead.
    """
    for host, slowdown in sorted(slowdowns.items()):
        if ones := slowdown.ranked(slower=slower):
            what, name, change, detail = slowdown.row(ones[0])
            yield host, f"{what} {name}", change, detail + (f"; and {len(ones) - 1:,} more" if ones[1:] else "")
        if slower and (unmatched := slowdown.speeds.unmatched):
            yield host, unmatched[0], "not measured", f"NEW lacks {counted(len(unmatched), 'measurement')} that OLD has"


def _described(path: str, hosts: Hosts) -> str:
    verdicts = grouped(filter(None, (host.verdict for host in hosts.values())), str)
    tally = ", ".join(f"{len(own):,} {verdict}" for verdict, own in sorted(verdicts.items()))
    return f"{path} ({_nodes(hosts)}{tally and f': {tally}'})"


def _nodes(hosts: Sized) -> str:
    return counted(len(hosts), "node")
