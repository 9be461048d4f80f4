"""What only the runs of several nodes together can show: a slow node, and one that did not report."""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from harness import figures
from harness.checks.check import RuleSet
from harness.checks.kinds.measure import MeasureCheck
from harness.checks.site import Site
from harness.grouping import grouped
from harness.result import Finding, Findings, Measured, Reason, Result, RunInfo, Status, failed, or_pass
from harness.text import counted

LIKE_OTHERS = "like-other-nodes"


def slow_nodes(result: Result, rule_sets: Sequence[RuleSet]) -> Findings:
    """Each check on peers also holds between nodes."""
    by_run = grouped(filter(figures.is_peak, result.measurements), lambda one: one.run)
    for title, findings in grouped(result.checks, lambda check: check.rules).items():
        runs = [run for run in dict.fromkeys(finding.run for finding in findings) if result.runs[run].host]
        if len({result.runs[run].host for run in runs}) < 2:
            continue
        own = [rules for rules in rule_sets if rules.name in (title, title.rpartition(":")[0])]
        checks = [check for rules in own[:1] for check in rules.checks if isinstance(check, MeasureCheck)]
        measurements = [one for run in runs for one in by_run.get(run, ())]
        judged = [finding for check in checks for finding in _against_others(check, measurements, result.runs)]
        for run, found in grouped(judged, lambda finding: finding.run).items():
            wrong = [finding for finding in found if finding.reason]
            for finding in or_pass(wrong, f"{counted(len(found), 'figure')} like those of the other nodes"):
                yield replace(finding, id=LIKE_OTHERS, rules=title, run=run)


def _against_others(check: MeasureCheck, measurements: Sequence[Measured], runs: Sequence[RunInfo]) -> Findings:
    """A finding for each run and name, about its worst kind."""
    if not check.min_share_of_peers:
        return
    shares = sorted(_shares(check.select(measurements), runs), key=lambda entry: entry[0])
    for (share, one, usual), *_ in grouped(shares, lambda entry: (entry[1].run, entry[1].name)).values():
        if share >= check.min_share_of_peers:
            yield Finding("", Status.PASS, "", run=one.run)
            continue
        seen = f"{figures.title(one)} of {runs[one.run].host} is {figures.amount(one.value, one.unit)}"
        others = f"{figures.amount(usual, one.unit)} on the other nodes: {share:.0%} of theirs"
        text = f"{seen}, against {others}; expected {figures.at_least(check.min_share_of_peers)}"
        failure = failed(Reason.OUT_OF_RANGE, text, run=one.run, subject=one.name)
        yield replace(failure, status=Status.WARN) if check.severity == "warn" else failure


def _shares(measurements: Sequence[Measured], runs: Sequence[RunInfo]) -> Iterator[tuple[float, Measured, float]]:
    """Each run's usual figure of each kind, with its share of the other nodes' and theirs."""
    for alike in grouped(measurements, lambda one: (figures.kind(one), runs[one.run].simulated)).values():
        by_run = grouped(alike, lambda one: one.run).values()
        nodes = [replace(own[0], value=figures.usual_of(own)) for own in by_run]
        for node in nodes:
            if others := [other for other in nodes if runs[other.run].host != runs[node.run].host]:
                usual = figures.usual_of(others)
                yield figures.share(node, usual), node, usual


def silent_nodes(result: Result, site: Site) -> Iterator[Result]:
    """A result for each node that the profile names and that left no run of some rule set."""
    by_title = grouped(result.checks, lambda check: check.rules)
    hosts = {title: {result.runs[check.run].host or "" for check in own} for title, own in by_title.items()}
    names = {title: {name for host in own for name in _names(host)} for title, own in hosts.items()}
    for node in dict.fromkeys(name for entry in site.nodes for name in expanded(entry)):
        short = node.lower().partition(".")[0]
        if absent := [title for title in names if not {node.lower(), f"{short}.*"} & names[title]]:
            failure = failed(Reason.MISSING, f"{site.name} expects a run from {node}, and there is none")
            findings = tuple(replace(failure, id="site-nodes", rules=title) for title in absent)
            yield Result(findings, (RunInfo(f"no run of {node}", node),))


def _names(host: str) -> tuple[str, str]:
    """What a profile may call it. A host that gives no domain may be of any."""
    short, _, domain = host.lower().partition(".")
    return short, f"{short}.{domain or '*'}"


def expanded(hosts: str) -> Iterator[str]:
    """`gpu[01-03,07]` as four names, as Slurm reads it."""
    if not (match := re.search(r"\[([\d,-]+)\]", hosts)):
        yield hosts
        return
    for part in match[1].split(","):
        first, _, last = part.partition("-")
        for number in range(int(first), int(last or first) + 1):
            yield from expanded(f"{hosts[: match.start()]}{number:0{len(first)}}{hosts[match.end() :]}")
