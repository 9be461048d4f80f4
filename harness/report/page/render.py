"""Renders the HTML report of a result, with limits that keep it small for any number of runs and findings."""

import shlex
from collections.abc import Mapping, Sequence
from itertools import islice

import jinja2
import numpy as np
from msgspec import Struct

from harness import measures
from harness.grouping import grouped
from harness.report import nodes, summary
from harness.report.causes import Cause, causes, folded
from harness.report.hostlist import hostlist
from harness.report.page import templates
from harness.report.page.bandwidth import matrices
from harness.report.page.counters import larger_unit
from harness.report.page.evidence import Evidence, gather
from harness.report.problems import Problem, by_rule_set, grid, place, run_details, worst_of
from harness.report.trends import CheckKey
from harness.result import Finding, Measured, Result, RunInfo, Status, Verdict
from harness.run.report_data import ReportCache
from harness.text import counted, duration, listed

MAX_PROBLEMS = 60
MAX_PLOTS = 36
MAX_RUNS_IN_FULL = 8
MAX_ROWS = 1000


class _Section(Struct, frozen=True):
    """The part of the HTML report that describes one run."""

    index: int
    facts: RunInfo
    checks: list[Finding]
    evidence: Evidence
    measurements: list[Measured]


def as_html(
    result: Result, since: Mapping[CheckKey, str], command: str | None, report_cache: ReportCache | None = None
) -> str:
    found = causes(result)
    cards = folded(found, result)
    shown = [first for first, *_ in cards[:MAX_PROBLEMS]]
    fleet = nodes.worst_first(nodes.rows(result, found)) if nodes.is_fleet(result) else []
    measurements = grouped(result.measurements, lambda one: one.run)
    plots = _plots(shown)
    by_run = grouped(result.checks, lambda check: check.run)
    checks = {run: by_run.get(run, []) for run in range(len(result.runs))}
    in_full = list(dict.fromkeys([*(first.lead.run for first, *_ in cards), *checks]))[:MAX_RUNS_IN_FULL]
    with np.errstate(all="ignore"):  # a damaged file can hold any number
        evidence = {
            run: gather(
                result.runs[run],
                checks[run],
                [(problem, metric) for problem, metric in plots if problem.run == run],
                report_cache or ReportCache(),
            )
            for run in dict.fromkeys([*in_full, *(problem.run for problem, _ in plots)])
        }
    return (
        _environment()
        .get_template("page.html")
        .render(
            result=result,
            lead=_headline(result, fleet),
            fleet=fleet,
            host_lists=nodes.host_lists(fleet),
            card_of={cause: number for number, alike in enumerate(cards[:MAX_PROBLEMS]) for cause in alike},
            by_run=checks,
            cards=cards[:MAX_PROBLEMS],
            problems_left_out=len(cards) - len(shown),
            matrices={run: matrices(measurements.get(run, []), checks[run]) for run in in_full},
            plots={problem: drawn for own in evidence.values() for problem, drawn in own.plots.items()},
            since=since,
            grid=grid(result),
            groups=by_rule_set(result.checks),
            sections=[
                _Section(run, result.runs[run], checks[run], evidence[run], measurements.get(run, []))
                for run in in_full
            ],
            command=command,
        )
    )


def _plots(shown: Sequence[Cause]) -> list[tuple[Problem, str]]:
    """Chooses one plot for each cause: the first metric that its findings name."""
    plots: list[tuple[Problem, str]] = []
    for cause in shown:
        metrics = ((problem, one.metric) for problem in cause.problems for one in problem.findings if one.metric)
        plots += islice(metrics, 1)
    return plots[:MAX_PLOTS]


def _headline(result: Result, fleet: Sequence[nodes.Row]) -> str:
    """Returns the report's headline."""
    if result.verdict == Verdict.ERROR:
        return "The harness could not complete the command"
    if result.verdict == Verdict.SKIP:
        return "Nothing was checked"
    failed = [check for check in result.checks if check.status == Status.FAIL]
    if not failed:
        unchecked = sum(row.verdict == Verdict.SKIP for row in fleet)
        return "No check failed" + (f", but nothing was checked on {counted(unchecked, 'node')}" if unchecked else "")
    if (bad := sum(row.verdict == Verdict.FAIL for row in fleet)) > 1:
        return f"{bad:,} of {len(fleet):,} nodes failed"
    count = len(summary.by_check(failed))
    sentence = f"{counted(count, 'check')} failed"
    hosts = dict.fromkeys(result.runs[check.run].host or "an unknown host" for check in failed)
    links = {frozenset((check.gpu, check.peer)) for check in failed if None not in (check.gpu, check.peer)}
    if len(hosts) == 1 and len(links) == 1 and all(check.peer is not None for check in failed):
        sentence += " on the link between GPU {} and GPU {}".format(*sorted(links.pop(), key=lambda gpu: gpu or 0))
    elif len(hosts) == 1 and (gpus := sorted({check.gpu for check in failed if check.gpu is not None})):
        some = ", some" if any(check.gpu is None for check in failed) else ""
        sentence += f"{some} on GPU {listed(gpus)}"
        if len(places := {(check.gpu, check.link) for check in failed}) == 1 and failed[0].link is not None:
            sentence += f", link {places.pop()[1]}"
    if len({run.host for run in result.runs}) > 1:
        sentence += f" {'of' if ' GPU' in sentence else 'on'} {listed(hosts)}"
    return sentence


def _size(kilobytes: float) -> str:
    unit, scale = larger_unit(abs(kilobytes))
    return f"{kilobytes / scale:.3g} {unit}" if kilobytes else "0"


def _environment() -> jinja2.Environment:
    environment = templates.environment()
    environment.filters |= {"size": _size, "shell": shlex.join, "duration": duration, "hostlist": hostlist}
    environment.globals |= {
        "MAX_ROWS": MAX_ROWS,
        "place": place,
        "summary": summary,
        "worst_of": worst_of,
        "measures": measures,
        "run_details": run_details,
    }
    return environment
