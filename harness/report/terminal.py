"""Prints the terminal report: everything that did not pass, with failures last, and then one summary line."""

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from harness.grouping import grouped
from harness.measures import is_peak, spreads
from harness.report import nodes
from harness.report.causes import Cause, causes, folded
from harness.report.data import data_lines, shows_data
from harness.report.hostlist import hostlist
from harness.report.problems import Problem, by_rule_set, host_of, run_details, worst_of
from harness.report.summary import by_check, headline, simulation_notice, status_of, tally
from harness.report.table import aligned
from harness.result import Finding, Reason, Result, RunInfo, Status, titled, verdict_of
from harness.text import listed, plain

MAX_WARNING_LINES = 6
"""The maximum number of lines for warnings, skips and notes. It keeps a passing run's report within 12 lines."""
MAX_LINES_PER_PROBLEM = 8
MAX_HEALTHY_ROWS = 50
"""If a fleet has more healthy nodes than this, they are listed together on one line."""

_COLOURS = {"pass": "green", "warn": "yellow", "skip": "cyan", "fail": "red", "error": "red"}
_WORST_LAST = (Status.SKIP, Status.WARN, Status.FAIL)


def show(result: Result, *, verbose: bool = False, err: bool = False) -> None:
    colour = (sys.stderr if err else sys.stdout).isatty() and not os.environ.get("NO_COLOR")
    found = causes(result)
    lines = [*(_in_full if verbose else _in_brief)(result, found), *_closing(result, found, verbose=verbose)]
    click.echo("\n".join(lines), err=err, color=colour and os.environ.get("TERM") != "dumb")


def _in_full(result: Result, found: Sequence[Cause]) -> Iterator[str]:
    groups = by_rule_set(result.checks)
    by_place = grouped(sorted(found, key=lambda cause: _WORST_LAST.index(cause.status)), _place)
    for run, rules in sorted(groups, key=lambda key: verdict_of(groups[key]) == "fail"):
        yield _heading(rules, result.runs[run])
        yield from (f"  note  {plain(note)}" for note in result.runs[run].notes)
        yield from data_lines(result.runs[run]) if shows_data(result) else ()
        yield from _passes(groups[run, rules], result.runs[run])
        yield from _measurements(result, run)
        yield from (line for cause in by_place.get((run, rules), ()) for line in _cause(cause, in_full=True))
        yield ""


def _in_brief(result: Result, found: Sequence[Cause]) -> Iterator[str]:
    """Yields the default report, with one line for each warning or skip and the full cause of each failure."""
    groups = by_rule_set(result.checks)
    if len(groups) == 1:
        [(run, rules)] = groups
        yield _heading(rules, result.runs[run])
        yield from data_lines(result.runs[run]) if shows_data(result) else ()
        yield from _measurements(result, run)
    elif not nodes.is_fleet(result):
        yield from _overview(result)
    notes = dict.fromkeys(f"  note  {plain(note)}" for run in result.runs for note in run.notes)
    folds = folded(found, result)
    not_failed = (alike for alike in folds if alike[0].status != Status.FAIL)
    lines = [*(_one_line(alike, result, placed=len(groups) > 1) for alike in not_failed), *notes]
    most = MAX_WARNING_LINES if len(groups) == 1 else 3 * MAX_WARNING_LINES
    yield from lines[:most]
    if lines[most:]:
        yield f"        and {len(lines) - most} more; -v lists them"
    failures = (alike for alike in folds if alike[0].status == Status.FAIL)
    for (run, rules), own in grouped(failures, lambda alike: _place(alike[0])).items():
        if len(groups) > 1:
            yield from ("", _heading(rules, result.runs[run]))
        for first, *others in own:
            yield from _cause(first, in_full=False)
            if others:
                yield plain(f"        the same on {hostlist(host_of(result.runs[one.lead.run]) for one in others)}")
    yield ""


def _place(cause: Cause) -> tuple[int, str]:
    return cause.lead.run, cause.lead.rules


def _closing(result: Result, found: Sequence[Cause], *, verbose: bool) -> Iterator[str]:
    if nodes.is_fleet(result):
        yield from _nodes(nodes.rows(result, found), verbose=verbose)
    elif (
        result.verdict == "skip" and not result.simulated and any(one.reason == Reason.NO_GPU for one in result.checks)
    ):
        yield click.style("To see the harness work on a machine with no GPU, try --simulate.", dim=True)
    if result.simulated:
        yield click.style(simulation_notice(result.runs), dim=True)
    yield click.style(headline(result), fg=_COLOURS[result.verdict], bold=True)


def _measurements(result: Result, run: int) -> Iterator[str]:
    if own := [one for one in result.measurements if one.run == run and is_peak(one)]:
        yield click.style(plain(f"        {'; '.join(spreads(own))}"), dim=True)


def _one_line(alike: Sequence[Cause], result: Result, *, placed: bool) -> str:
    first = alike[0].lead
    more = sum(len(problem.merged) for cause in alike for problem in cause.problems) - 1
    if nodes.is_fleet(result):
        where = f" on {hostlist(host_of(result.runs[cause.lead.run]) for cause in alike)}"
    else:
        where = f" on {listed(dict.fromkeys(cause.lead.rules for cause in alike))}" if placed else ""
    said = f"{titled(listed(alike[0].ids, 3), first.invariant)} [{first.reason}]{where}: {first.merged[0].sentence}"
    return f"  {_coloured(_word(first.status))}  {plain(said)}" + (f" (and {more} more)" if more else "")


def _heading(rules: str, run: RunInfo) -> str:
    known = ", ".join(run_details(run))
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
        found = f"{len(said)} conditions are met" if several else said[0].message
        yield f"  {_coloured('pass')}  {plain(said[0].id):{width}}  {click.style(plain(found), dim=True)}"
    if unapplied := [name for name in run.unapplied if name not in {check.id for check in checks}]:
        yield click.style(plain(f"  n/a   {', '.join(unapplied)}: the run has no data for these checks"), dim=True)


def _cause(cause: Cause, *, in_full: bool) -> Iterator[str]:
    """Yields the lines for one cause: its most direct finding in full, and then the findings that follow from it."""
    lead, *others = cause.problems
    heads = [cause.title] * cause.is_named + [f"{lead.name} [{lead.reason}]"]
    yield f"  {_coloured(_word(cause.status))}  {plain(heads[0])}"
    lines = [*heads[1:], *_details(lead)]
    hints = set(lead.hints)
    for problem in others:
        status = "" if problem.status == cause.status else f"{problem.status} "
        where = "" if problem.rules == lead.rules else f" of {problem.rules}"
        head = f"also {status}{problem.name} [{problem.reason}]{where}"
        if in_full:
            lines += [head, *(f"  {line}" for line in _details(problem))]
            continue
        more = f" (and {len(problem.merged) - 1} more)" if problem.merged[1:] else ""
        lines += [f"{head}: {problem.merged[0].sentence}{more}"]
        lines += (f"  hint: {hint}" for hint in problem.hints if hint not in hints)
        hints.update(problem.hints)
    if cause.layer and cause.status == Status.FAIL:
        lines.append(f"layer: {cause.layer}")
    yield from (f"        {plain(line)}" for line in lines)


def _details(problem: Problem) -> Iterator[str]:
    shown = problem.merged if problem.status == Status.SKIP else problem.merged[:MAX_LINES_PER_PROBLEM]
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


def _nodes(table: Sequence[nodes.Row], *, verbose: bool) -> Iterator[str]:
    """Yields the table of a fleet's nodes. The worst nodes come last, so that they stay on the screen."""
    healthy = [row for row in table if not row.is_notable]
    shares_a_row = len(healthy) > MAX_HEALTHY_ROWS and not verbose
    shown = [row for row in reversed(nodes.worst_first(table[::-1])) if row.is_notable or not shares_a_row]
    if shares_a_row:
        yield plain(f"No fault was found on {len(healthy):,} nodes: {hostlist(row.host for row in healthy)}")
    cells = ([row.host, _word(row.mark), row.layer or "-", row.summary] for row in shown)
    yield from aligned([["node", "verdict", "layer", "cause"], *cells], style=_coloured) if shown else ()
    yield from (plain(f"{label}: {hosts}") for label, hosts in nodes.host_lists(table).items())
    yield ""
