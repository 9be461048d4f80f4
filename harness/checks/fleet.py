"""Checks that compare the runs of several nodes, to find a slow node or one that did not report."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from harness import measures
from harness.checks.check import RuleSet
from harness.checks.kinds.measure import MeasureCheck, as_far_ahead, far_ahead_message, too_slow_message
from harness.checks.peers import Comparison, Peers, usual_of_each_run
from harness.checks.site import Site
from harness.grouping import grouped
from harness.result import Finding, Findings, Measured, Reason, Result, RunInfo, Status, failed, or_pass, warned
from harness.run.nodes import expanded, is_among, is_named_after, names_of_host
from harness.text import counted

LIKE_OTHERS = "like-other-nodes"


def with_hosts_from_folders(result: Result) -> Result:
    """Fills in the host of each run that has no readable run.json, using the name of the run's folder.

    This is done only if the folders of the other nodes' runs are named after their hosts.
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
    """Finds nodes that are slower than the others, by applying each check with `min_share_of_peers` across nodes."""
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
            success = f"This node is as fast as the others in {counted(len(found), 'measurement')}"
            for finding in or_pass(wrong, success):
                yield replace(finding, id=LIKE_OTHERS, rules=title, run=run)


def _against_others(check: MeasureCheck, measurements: Sequence[Measured], runs: Sequence[RunInfo]) -> Findings:
    """Compares each node's measurements with those of the other nodes.

    A run can have many measurements with one name, such as a bandwidth for each link. Only the worst is reported.
    """
    if not (least := check.min_share_of_peers):
        return

    def name(one: Comparison) -> str:
        return f"{measures.title(one.measurement)} of {runs[one.measurement.run].host}"

    def failure(one: Comparison, text: str) -> Finding:
        report = warned if check.severity == "warn" else failed
        return report(Reason.OUT_OF_RANGE, text, "like-peers", run=one.measurement.run, subject=one.measurement.name)

    def name_in_run(one: Comparison) -> tuple[int, str]:
        return one.measurement.run, one.measurement.name

    kinds = list(_nodes_by_kind(check.select(measurements), runs))
    compared = [one for peers in kinds for one in peers.comparisons(least)]
    compared.sort(key=lambda one: (one.share >= least, check.only_warns(one), one.share))
    for worst, *_ in grouped(compared, name_in_run).values():
        if worst.share >= least:
            yield Finding("", Status.PASS, "", run=worst.measurement.run)
            continue
        yield check.graded(worst, failure(worst, too_slow_message(worst, name(worst), "the other nodes", least)))
    for fast, *_ in grouped(filter(None, (peers.far_ahead() for peers in kinds)), name_in_run).values():
        yield as_far_ahead(failure(fast, far_ahead_message(fast, name(fast), "the other nodes")))


def _nodes_by_kind(measurements: Sequence[Measured], runs: Sequence[RunInfo]) -> Iterator[Peers]:
    """Groups the measurements for comparison across nodes, and yields one group for each kind of measurement.

    A group has one typical value from each run. A kind that only one node measured is left out.
    """

    def host_of(one: Measured) -> frozenset[str]:
        return frozenset([runs[one.run].host or ""])

    for alike in grouped(measurements, lambda one: (measures.kind(one), runs[one.run].simulated)).values():
        nodes = usual_of_each_run(alike)
        if len(set(map(host_of, nodes))) > 1:
            yield Peers(nodes, owners=host_of)


def is_recheck(result: Result, site: Site, folders: Collection[str]) -> bool:
    """True if the user is checking just one node of the site, so that the other nodes are not reported as missing.

    All runs must come from that node. In addition, none of `folders` may be named after a node, because that shows that
    the user passed the results of the whole site.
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
            message = f"{site.name} expects a run from {node}, but there is none"
            failure = failed(Reason.MISSING, message, "node-reports")
            findings = tuple(replace(failure, id="site-nodes", rules=title) for title in absent)
            yield Result(findings, (RunInfo(f"no run of {node}", node),))


def _nodes(site: Site) -> list[str]:
    return list(dict.fromkeys(name for entry in site.nodes for name in expanded(entry)))
