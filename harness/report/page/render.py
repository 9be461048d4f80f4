"""Chooses what goes on the page, within limits that keep it small for any result, and fills the template."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import jinja2
import numpy as np

from harness.grouping import grouped
from harness.report import summary
from harness.report.page import plot, templates
from harness.report.page.evidence import Evidence, gather
from harness.report.problems import Problem, by_rule_set, grid, place, problems, whereabouts
from harness.report.trends import CheckKey
from harness.result import Finding, Reason, Result, RunInfo, Status, Verdict, verdict_of
from harness.text import counted, listed

MOST_PROBLEMS = 60
MOST_PLOTS = 36
MOST_RUNS_IN_FULL = 8
MOST_ROWS = 1000

_PLOTS_A_PROBLEM = 2


@dataclass(frozen=True)
class _Section:
    """One run."""

    index: int
    facts: RunInfo
    checks: list[Finding]
    evidence: Evidence


def as_html(result: Result, since: Mapping[CheckKey, str], command: str | None) -> str:
    found = problems(result)
    shown = found[:MOST_PROBLEMS]
    plots = _plots(shown)
    by_run = grouped(result.checks, lambda check: check.run)
    checks = {run: by_run.get(run, []) for run in range(len(result.runs))}
    in_full = list(dict.fromkeys([*(problem.run for problem in found), *checks]))[:MOST_RUNS_IN_FULL]
    with np.errstate(all="ignore"):  # a damaged file can hold any number
        evidence = {
            run: gather(
                result.runs[run], checks[run], [(problem, metric) for problem, metric in plots if problem.run == run]
            )
            for run in dict.fromkeys([*in_full, *(problem.run for problem, _ in plots)])
        }
    return (
        _environment()
        .get_template("page.html")
        .render(
            result=result,
            lead=_lead(result),
            problems=shown,
            problems_left_out=len(found) - len(shown),
            plots={problem: drawn for own in evidence.values() for problem, drawn in own.plots.items()},
            since=since,
            grid=grid(result),
            groups=by_rule_set(result.checks),
            sections=[_Section(run, result.runs[run], checks[run], evidence[run]) for run in in_full],
            command=command,
        )
    )


def _plots(shown: Sequence[Problem]) -> list[tuple[Problem, str]]:
    """Each fault gets its first plot before any gets a second."""
    metrics = {problem: list(dict.fromkeys(filter(None, (f.metric for f in problem.findings)))) for problem in shown}
    for problem in shown:
        if problem.reason == Reason.GAP:  # all metrics share the gap
            del metrics[problem][1:]
    turns = ((problem, own[turn]) for turn in range(_PLOTS_A_PROBLEM) for problem, own in metrics.items() if own[turn:])
    return list(turns)[:MOST_PLOTS]


def _lead(result: Result) -> str:
    """The page's one sentence."""
    if result.verdict == Verdict.ERROR:
        return "The harness could not do all that was asked"
    if result.verdict == Verdict.SKIP:
        return "Nothing was checked"
    failed = [check for check in result.checks if check.status == Status.FAIL]
    if not failed:
        return "No check failed"
    count = len(summary.by_check(failed))
    sentence = f"{counted(count, 'check')} failed"
    hosts = dict.fromkeys(result.runs[check.run].host or "an unknown host" for check in failed)
    if len(hosts) == 1 and (gpus := sorted({check.gpu for check in failed if check.gpu is not None})):
        some = ", some" if any(check.gpu is None for check in failed) else ""
        sentence += f"{some} on GPU {listed(gpus)}"
        if len(places := {(check.gpu, check.link) for check in failed}) == 1 and failed[0].link is not None:
            sentence += f", link {places.pop()[1]}"
    if len({run.host for run in result.runs}) > 1:
        sentence += f" {'of' if ' on GPU' in sentence else 'on'} {listed(hosts)}"
    return sentence


def _size(kilobytes: float) -> str:
    unit, scale = plot.larger_unit(abs(kilobytes))
    return f"{kilobytes / scale:.3g} {unit}" if kilobytes else "0"


def _environment() -> jinja2.Environment:
    environment = templates.environment()
    environment.filters |= {"size": _size, "shell": shlex.join}
    environment.globals |= {
        "MOST_ROWS": MOST_ROWS,
        "frame": plot,
        "place": place,
        "summary": summary,
        "verdict_of": verdict_of,
        "whereabouts": whereabouts,
    }
    return environment
