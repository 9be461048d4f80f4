"""The report for a person: a line a check, failures last, then one summary line."""

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from harness.report.problems import Problem, by_rule_set, grid, problems, whereabouts
from harness.report.summary import by_check, headline, simulation_notice, status_of, tally
from harness.report.table import aligned
from harness.result import Finding, Result, RunInfo, Status, verdict_of
from harness.text import plain

MOST_RUNS_IN_FULL = 2
MOST_LINES_A_PROBLEM = 8

_COLOURS = {"pass": "green", "warn": "yellow", "skip": "cyan", "fail": "red", "error": "red"}
_WORST_LAST = (Status.SKIP, Status.WARN, Status.FAIL)


def show(result: Result, *, err: bool = False) -> None:
    colour = (sys.stderr if err else sys.stdout).isatty() and not os.environ.get("NO_COLOR")
    click.echo("\n".join(_lines(result)), err=err, color=colour and os.environ.get("TERM") != "dumb")


def _lines(result: Result) -> Iterator[str]:
    groups, found = by_rule_set(result.checks), sorted(problems(result), key=lambda f: _WORST_LAST.index(f.status))
    in_full = len(groups) <= MOST_RUNS_IN_FULL
    if not in_full:
        yield from _overview(result)
    for run, rules in sorted(groups, key=lambda key: verdict_of(groups[key]) == "fail"):
        own = [problem for problem in found if (problem.run, problem.rules) == (run, rules)]
        if in_full or own:
            yield _heading(rules, result.runs[run])
            yield from (f"  note  {plain(note)}" for note in result.runs[run].notes)
            if in_full:
                yield from _passes(groups[run, rules], result.runs[run])
            yield from (line for problem in own for line in _problem(problem))
            yield ""
    if len({run.host for run in result.runs} - {None}) > 1:
        yield from _grid(result)
    if result.simulated:
        yield click.style(simulation_notice(result.runs), dim=True)
    yield click.style(headline(result), fg=_COLOURS[result.verdict], bold=True)


def _heading(rules: str, run: RunInfo) -> str:
    known = ", ".join(whereabouts(run))
    return click.style(plain(f"{rules} on {_short(run.path)}"), bold=True) + (plain(f" ({known})") if known else "")


def _short(path: str) -> str:
    return path.removeprefix(f"{Path.cwd()}/")


def _word(status: str) -> str:
    return "FAIL" if status == "fail" else str(status)


def _coloured(cell: str) -> str:
    colour = _COLOURS.get(cell.strip().lower())
    return click.style(cell, fg=colour) if colour else cell


def _passes(checks: Sequence[Finding], run: RunInfo) -> Iterator[str]:
    passing = [findings for findings in by_check(checks).values() if status_of(findings) == Status.PASS]
    width = max((len(findings[0].id) for findings in passing), default=0)
    for findings in passing:
        said = [finding for finding in findings if finding.status == Status.PASS]
        several = len(said) > len({finding.artifact for finding in said})
        seen = f"{len(said)} conditions hold" if several else said[0].message
        yield f"  {_coloured('pass')}  {plain(said[0].id):{width}}  {click.style(plain(seen), dim=True)}"
    if unapplied := [name for name in run.unapplied if name not in {check.id for check in checks}]:
        yield click.style(plain(f"  n/a   {', '.join(unapplied)}: nothing here for these to look at"), dim=True)


def _problem(problem: Problem) -> Iterator[str]:
    yield f"  {_coloured(_word(problem.status))}  {plain(', '.join(problem.ids))} [{problem.reason}]"
    yield from (f"        {plain(line)}" for line in _details(problem))


def _details(problem: Problem) -> Iterator[str]:
    shown = problem.merged if problem.status == Status.SKIP else problem.merged[:MOST_LINES_A_PROBLEM]
    for one, following in zip(shown, [*shown[1:], None], strict=True):
        yield one.sentence
        yield from (f"| {line}" for line in one.log_tail)
        if one.files and one.status != Status.SKIP and not (following and following.files == one.files):
            more = f" and {len(one.files) - 3} more files" if len(one.files) > 3 else ""
            yield f"  in {', '.join(one.files[:3])}{more}"
    if len(problem.merged) > len(shown):
        yield f"and {len(problem.merged) - len(shown)} more like these; --json has them all"
    yield from (f"  hint: {hint}" for hint in problem.hints)


def _overview(result: Result) -> Iterator[str]:
    groups = by_rule_set(result.checks).items()
    rows = [(_word(verdict_of(own)), rules, tally(own), _short(result.runs[run].path)) for (run, rules), own in groups]
    yield from aligned(rows, indent="  ", style=_coloured)
    yield ""


def _grid(result: Result) -> Iterator[str]:
    verdicts = grid(result)
    rows = [["node", *next(iter(verdicts.values()))]]
    rows += ([host, *(_word(verdict or "-") for verdict in row.values())] for host, row in verdicts.items())
    yield from aligned(rows, style=_coloured)
    yield ""
