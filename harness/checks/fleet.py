"""Checks that compare the runs of several nodes, to find a slow node or one that did not report."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from harness import measures
from harness.checks.check import RuleSet
from harness.checks.kinds.measure import MeasureCheck, as_far_ahead
from harness.checks.peers import Comparison, Peers, usual_of_each_run
from harness.checks.site import Site
from harness.grouping import grouped
from harness.result import Finding, Findings, Measured, Reason, Result, RunInfo, Status, failed, or_pass, warned
from harness.run.nodes import expanded, is_among, is_named_after, names_of_host
from harness.text import counted

LIKE_OTHERS = "like-other-nodes"


def with_hosts_from_folders(result: Result) -> Result:
    """Names the host of a run without a readable record after its folder, if the other nodes' folders are named after
    hosts.
    """
    homes = {
        folder.parent
        for run in result.runs
        for folder in (Path(run.path), *Path(run.path).parents)
        if run.started and run.host and is_named_after(folder.name, run.host)
    }

    def named(run: RunInfo) -> RunInfo:
        folders = () if run.started else (Path(run.path), *Path(run.path).parents)
        name = next((folder.name for folder in folders if folder.parent in homes), None)
        return run if not name or is_named_after(name, run.host or "") else replace(run, host=name)

    return replace(result, runs=tuple(map(named, result.runs)))


def slow_nodes(result: Result, rule_sets: Sequence[RuleSet]) -> Findings:
    """Applies each check that has `min_share_of_peers` between nodes too, to find nodes that are slower than the
    others.
    """
    untimed = {check.run: check for check in result.checks if check.capability == measures.BANDWIDTH}
    usable = (one for one in result.measurements if not (one.run in untimed and measures.is_rate(one)))
    by_run = grouped(filter(measures.is_peak, usable), lambda one: one.run)
    for title, findings in grouped(result.checks, lambda check: check.rules).items():
        runs = [run for run in dict.fromkeys(finding.run for finding in findings) if result.runs[run].host]
        if len({result.runs[run].host for run in runs}) < 2:
            continue
        own = [rules for rules in rule_sets if rules.name in (title, title.rpartition(":")[0])]
        checks = [check for rules in own[:1] for check in rules.checks if isinstance(check, MeasureCheck)]
        measurements = [one for run in runs for one in by_run.get(run, ())]
        compared_nodes = [finding for check in checks for finding in _against_others(check, measurements, result.runs)]
        if any(check.min_share_of_peers for check in checks):
            compared_nodes += (replace(untimed[run], status=Status.SKIP, hint=None) for run in runs if run in untimed)
        for run, found in grouped(compared_nodes, lambda finding: finding.run).items():
            wrong = [finding for finding in found if finding.reason]
            success = f"this node is as fast as the others in {counted(len(found), 'measurement')}"
            for finding in or_pass(wrong, success):
                yield replace(finding, id=LIKE_OTHERS, rules=title, run=run)


def _against_others(check: MeasureCheck, measurements: Sequence[Measured], runs: Sequence[RunInfo]) -> Findings:
    """Yields one finding for each run and measurement name, about the measurement that compares worst with the other
    nodes.
    """
    if not (least := check.min_share_of_peers):
        return

    def failure(one: Comparison, verdict: str) -> Finding:
        node = one.measurement
        seen = f"{measures.title(node)} of {runs[node.run].host} is {measures.amount(node.value, node.unit)}"
        text = f"{seen}, against {measures.amount(one.reference, node.unit)} on the other nodes: {verdict}"
        report = warned if check.severity == "warn" else failed
        return report(Reason.OUT_OF_RANGE, text, "like-peers", run=node.run, subject=node.name)

    def name_in_run(one: Comparison) -> tuple[int, str]:
        return one.measurement.run, one.measurement.name

    kinds = list(_nodes_by_kind(check.select(measurements), runs))
    compared = [one for peers in kinds for one in peers.comparisons(least)]
    compared.sort(key=lambda one: (one.share >= least, check.only_warns(one), one.share))
    for worst, *_ in grouped(compared, name_in_run).values():
        if worst.share >= least:
            yield Finding("", Status.PASS, "", run=worst.measurement.run)
            continue
        yield check.graded(worst, failure(worst, f"{worst.share:.0%} of theirs; expected {measures.at_least(least)}"))
    for fast, *_ in grouped(filter(None, (peers.far_ahead() for peers in kinds)), name_in_run).values():
        yield as_far_ahead(failure(fast, f"{fast.share:,.1f} times theirs"))


def _nodes_by_kind(measurements: Sequence[Measured], runs: Sequence[RunInfo]) -> Iterator[Peers]:
    """Yields, for each kind of measurement that several nodes have, the group of each run's typical value."""

    def host_of(one: Measured) -> frozenset[str]:
        return frozenset([runs[one.run].host or ""])

    for alike in grouped(measurements, lambda one: (measures.kind(one), runs[one.run].simulated)).values():
        nodes = usual_of_each_run(alike)
        if len(set(map(host_of, nodes))) > 1:
            yield Peers(nodes, owners=host_of)


def is_recheck(result: Result, site: Site, folders: Collection[str]) -> bool:
    """True if all runs are from one of the site's nodes, and none of the given `folders` is named after a node.

    A folder that is named after a node shows that the user passed the folder in which all nodes leave their runs.
    """
    hosts = {run.host for run in result.runs}
    if len(hosts) != 1 or not (host := hosts.pop()):
        return False
    nodes = _nodes(site)
    names = {name for folder in folders for name in names_of_host(folder)}
    return any(is_among(node, names_of_host(host)) for node in nodes) and not any(
        is_among(node, names) for node in nodes
    )


def silent_nodes(result: Result, site: Site) -> Iterator[Result]:
    """Yields a failing result for each node that the site profile lists and that has no run of some rule set."""
    by_title = grouped(result.checks, lambda check: check.rules)
    hosts = {title: {result.runs[check.run].host or "" for check in own} for title, own in by_title.items()}
    names = {title: {name for host in own for name in names_of_host(host)} for title, own in hosts.items()}
    for node in _nodes(site):
        if absent := [title for title in names if not is_among(node, names[title])]:
            message = f"{site.name} expects a run from {node}, and there is none"
            failure = failed(Reason.MISSING, message, "node-reports")
            findings = tuple(replace(failure, id="site-nodes", rules=title) for title in absent)
            yield Result(findings, (RunInfo(f"no run of {node}", node),))


def _nodes(site: Site) -> list[str]:
    return list(dict.fromkeys(name for entry in site.nodes for name in expanded(entry)))
