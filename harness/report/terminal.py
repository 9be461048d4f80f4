"""The report for a person: what did not pass, failures last, then one summary line."""

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from harness.figures import is_peak, spreads
from harness.grouping import grouped
from harness.report.problems import Problem, by_rule_set, folded, grid, problems, whereabouts, worst_of
from harness.report.summary import by_check, headline, simulation_notice, status_of, tally
from harness.report.table import aligned
from harness.result import Finding, Result, RunInfo, Status, titled, verdict_of
from harness.text import listed, plain

MOST_LESSER_LINES = 6
"""Of warnings, skips and notes, so that a run which does not fail takes at most 12 lines."""
MOST_LINES_A_PROBLEM = 8

_COLOURS = {"pass": "green", "warn": "yellow", "skip": "cyan", "fail": "red", "error": "red"}
_WORST_LAST = (Status.SKIP, Status.WARN, Status.FAIL)


def show(result: Result, *, verbose: bool = False, err: bool = False) -> None:
    colour = (sys.stderr if err else sys.stdout).isatty() and not os.environ.get("NO_COLOR")
    lines = [*(_in_full(result) if verbose else _in_brief(result)), *_closing(result)]
    click.echo("\n".join(lines), err=err, color=colour and os.environ.get("TERM") != "dumb")


def _in_full(result: Result) -> Iterator[str]:
    groups, found = by_rule_set(result.checks), sorted(problems(result), key=lambda f: _WORST_LAST.index(f.status))
    for run, rules in sorted(groups, key=lambda key: verdict_of(groups[key]) == "fail"):
        yield _heading(rules, result.runs[run])
        yield from (f"  note  {plain(note)}" for note in result.runs[run].notes)
        yield from _passes(groups[run, rules], result.runs[run])
        yield from _figures(result, run)
        yield from (line for one in found if (one.run, one.rules) == (run, rules) for line in _problem(one))
        yield ""


def _in_brief(result: Result) -> Iterator[str]:
    """A line for each warning or skip, and failures in full."""
    groups, found = by_rule_set(result.checks), problems(result)
    if len(groups) == 1:
        [(run, rules)] = groups
        yield _heading(rules, result.runs[run])
        yield from _figures(result, run)
    elif not _is_fleet(result):
        yield from _overview(result)
    notes = dict.fromkeys(f"  note  {plain(note)}" for run in result.runs for note in run.notes)
    lesser = folded(problem for problem in found if problem.status != Status.FAIL)
    lines = [*(_one_line(alike, result, placed=len(groups) > 1) for alike in lesser), *notes]
    most = MOST_LESSER_LINES if len(groups) == 1 else 3 * MOST_LESSER_LINES
    yield from lines[:most]
    if lines[most:]:
        yield f"        and {len(lines) - most} more; -v lists them"
    failures = (problem for problem in found if problem.status == Status.FAIL)
    for (run, rules), own in grouped(failures, lambda problem: (problem.run, problem.rules)).items():
        if len(groups) > 1:
            yield from ("", _heading(rules, result.runs[run]))
        yield from (line for problem in own for line in _problem(problem))
    yield ""


def _closing(result: Result) -> Iterator[str]:
    if _is_fleet(result):
        yield from _grid(result)
    if result.simulated:
        yield click.style(simulation_notice(result.runs), dim=True)
    yield click.style(headline(result), fg=_COLOURS[result.verdict], bold=True)


def _is_fleet(result: Result) -> bool:
    return len({run.host for run in result.runs} - {None}) > 1


def _figures(result: Result, run: int) -> Iterator[str]:
    if own := [one for one in result.measurements if one.run == run and is_peak(one)]:
        yield click.style(plain(f"        {'; '.join(spreads(own))}"), dim=True)


def _one_line(alike: Sequence[Problem], result: Result, *, placed: bool) -> str:
    first = alike[0]
    more = sum(len(problem.merged) for problem in alike) - 1
    places = (result.runs[one.run].host if _is_fleet(result) else one.rules for one in alike)
    where = f" on {listed(dict.fromkeys(places))}" if placed else ""
    said = f"{titled(listed(first.ids, 3), first.invariant)} [{first.reason}]{where}: {first.merged[0].sentence}"
    return f"  {_coloured(_word(first.status))}  {plain(said)}" + (f" (and {more} more)" if more else "")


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
    name = titled(", ".join(problem.ids), problem.invariant)
    yield f"  {_coloured(_word(problem.status))}  {plain(name)} [{problem.reason}]"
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
    rows = []
    for (run, rules), own in by_rule_set(result.checks).items():
        costs = spreads(
            one for one in result.measurements if one.run == run and one.name in ("overhead", "region_cost")
        )
        rows.append((_word(worst_of(own)), rules, "; ".join([tally(own), *costs]), _short(result.runs[run].path)))
    yield from aligned(rows, indent="  ", style=_coloured)


def _grid(result: Result) -> Iterator[str]:
    verdicts = grid(result)
    rows = [["node", *next(iter(verdicts.values()))]]
    rows += ([host, *(_word(verdict or "-") for verdict in row.values())] for host, row in verdicts.items())
    yield from aligned(rows, style=_coloured)
    yield ""
