"""The report for a person: a line a check, failures last, then one summary line."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from harness.report.faults import Fault, by_rule_set, faults, grid, whereabouts
from harness.report.summary import by_check, headline, simulation_notice, status_of, tally
from harness.report.text import plain
from harness.result import CheckResult, Result, RunFacts, Status, verdict_of

MOST_RUNS_IN_FULL = 2
MOST_LINES_A_FAULT = 8

_COLOURS = {"pass": "green", "warn": "yellow", "skip": "cyan", "fail": "red", "error": "red"}
_WORST_LAST = (Status.SKIP, Status.WARN, Status.FAIL)


def show(result: Result, *, err: bool = False) -> None:
    colour = (sys.stderr if err else sys.stdout).isatty() and not os.environ.get("NO_COLOR")
    click.echo("\n".join(_lines(result)), err=err, color=colour and os.environ.get("TERM") != "dumb")


def _lines(result: Result) -> Iterator[str]:
    groups, found = by_rule_set(result.checks), sorted(faults(result), key=lambda f: _WORST_LAST.index(f.status))
    in_full = len(groups) <= MOST_RUNS_IN_FULL
    if not in_full:
        yield from _overview(result)
    for run, rules in sorted(groups, key=lambda key: verdict_of(groups[key]) == "fail"):
        own = [fault for fault in found if (fault.run, fault.rules) == (run, rules)]
        if in_full or own:
            yield _heading(rules, result.runs[run])
            yield from (f"  note  {plain(note)}" for note in result.runs[run].notes)
            yield from _passes(groups[run, rules], result.runs[run]) if in_full else ()
            yield from (line for fault in own for line in _fault(fault))
            yield ""
    if len({run.host for run in result.runs} - {None}) > 1:
        yield from _grid(result)
    if result.simulated:
        yield click.style(simulation_notice(result.runs), dim=True)
    yield click.style(headline(result), fg=_COLOURS[result.verdict], bold=True)


def _heading(rules: str, run: RunFacts) -> str:
    known = ", ".join(whereabouts(run))
    return click.style(plain(f"{rules} on {_short(run.path)}"), bold=True) + (plain(f" ({known})") if known else "")


def _short(path: str) -> str:
    return path.removeprefix(f"{Path.cwd()}/")


def _label(word: str, width: int = 4) -> str:
    return click.style((word.upper() if word == "fail" else word).ljust(width), fg=_COLOURS.get(word))


def _passes(checks: Sequence[CheckResult], run: RunFacts) -> Iterator[str]:
    passing = [findings for findings in by_check(checks).values() if status_of(findings) == Status.PASS]
    width = max((len(findings[0].id) for findings in passing), default=0)
    for findings in passing:
        said = [finding for finding in findings if finding.status == Status.PASS]
        several = len(said) > len({finding.artifact for finding in said})
        seen = f"{len(said)} conditions hold" if several else said[0].message
        yield f"  {_label('pass')}  {plain(said[0].id):{width}}  {click.style(plain(seen), dim=True)}"
    if unapplied := [name for name in run.unapplied if name not in {check.id for check in checks}]:
        yield click.style(plain(f"  n/a   {', '.join(unapplied)}: nothing here for these to look at"), dim=True)


def _fault(fault: Fault) -> Iterator[str]:
    yield f"  {_label(fault.status)}  {plain(', '.join(fault.ids))} [{fault.reason}]"
    yield from (f"        {plain(line)}" for line in _told(fault))


def _told(fault: Fault) -> Iterator[str]:
    shown = fault.stories if fault.status == Status.SKIP else fault.stories[:MOST_LINES_A_FAULT]
    for story, following in zip(shown, [*shown[1:], None], strict=True):
        first, *log = story.message.split("\n| ")
        yield from (first, *(f"| {line}" for line in log))
        if story.files and story.status != Status.SKIP and not (following and following.files == story.files):
            more = f" and {len(story.files) - 3} more files" if len(story.files) > 3 else ""
            yield f"  in {', '.join(story.files[:3])}{more}"
    if len(fault.stories) > len(shown):
        yield f"and {len(fault.stories) - len(shown)} more like these; --json has them all"
    yield from (f"  hint: {hint}" for hint in fault.hints)


def _overview(result: Result) -> Iterator[str]:
    groups = by_rule_set(result.checks)
    width = max(len(rules) for _, rules in groups)
    for (run, rules), checks in groups.items():
        where = click.style(plain(_short(result.runs[run].path)), dim=True)
        yield f"  {_label(verdict_of(checks))}  {plain(rules):{width}}  {tally(checks):32}  {where}"
    yield ""


def _grid(result: Result) -> Iterator[str]:
    rows = {plain(host): row for host, row in grid(result).items()}
    columns = {rules: max(len(plain(rules)), 4) for row in rows.values() for rules in row}
    width = max(map(len, ["node", *rows]))
    yield "  ".join(["node".ljust(width), *(plain(rules).ljust(size) for rules, size in columns.items())]).rstrip()
    for host, row in rows.items():
        yield "  ".join([host.ljust(width), *(_label(row[rules] or "-", size) for rules, size in columns.items())])
    yield ""
