"""The report for a person: a line a check, failures last, then one summary line."""

from __future__ import annotations

import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from harness.report.summary import SIMULATED_NOTICE, Story, by_check, headline, status_of, stories, tally
from harness.report.text import plain
from harness.result import CheckResult, Result, RunFacts, Status, verdict_of

MOST_RUNS_IN_FULL = 2
MOST_LINES_A_FAULT = 8

_COLOURS = {"pass": "green", "warn": "yellow", "skip": "cyan", "fail": "red", "error": "red"}


def show(result: Result, *, err: bool = False) -> None:
    colour = (sys.stderr if err else sys.stdout).isatty() and not os.environ.get("NO_COLOR")
    click.echo("\n".join(_lines(result)), err=err, color=colour and os.environ.get("TERM") != "dumb")


def _lines(result: Result) -> Iterator[str]:
    groups: dict[tuple[int, str], list[CheckResult]] = defaultdict(list)
    for check in result.checks:
        groups[check.run, check.rules].append(check)
    in_full = len(groups) <= MOST_RUNS_IN_FULL
    if not in_full:
        yield from _overview(result, groups)
    for (run, rules), checks in groups.items():
        if in_full or any(check.status != Status.PASS for check in checks):
            yield _heading(rules, result.runs[run])
            yield from (f"  note  {plain(note)}" for note in result.runs[run].notes)
            yield from _passes(checks, result.runs[run]) if in_full else ()
            yield from _faults(checks)
            yield ""
    if len({run.host for run in result.runs}) > 1:
        yield from _grid(result, groups)
    if result.simulated:
        yield click.style(SIMULATED_NOTICE, dim=True)
    yield click.style(headline(result), fg=_COLOURS[result.verdict], bold=True)


def _heading(rules: str, run: RunFacts) -> str:
    facts = [run.host, run.profiler_version and f"profiler {run.profiler_version}", run.simulated and "simulated"]
    known = ", ".join(str(fact) for fact in facts if fact)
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


def _faults(checks: Sequence[CheckResult]) -> Iterator[str]:
    for status in (Status.SKIP, Status.WARN, Status.FAIL):
        blocks: dict[object, list[Story]] = defaultdict(list)
        for story in stories(check for check in checks if check.status == status):
            blocks[story.ids, story.reason].append(story)
        for block in blocks.values():
            yield f"  {_label(status)}  {plain(', '.join(block[0].ids))} [{block[0].reason}]"
            yield from (f"        {plain(line)}" for line in _told(block))


def _told(block: Sequence[Story]) -> Iterator[str]:
    shown = block if block[0].status == Status.SKIP else block[:MOST_LINES_A_FAULT]
    for story, following in zip(shown, [*shown[1:], None], strict=True):
        first, *log = story.message.split("\n| ")
        yield from (first, *(f"| {line}" for line in log))
        if story.files and story.status != Status.SKIP and not (following and following.files == story.files):
            more = f" and {len(story.files) - 3} more files" if len(story.files) > 3 else ""
            yield f"  in {', '.join(story.files[:3])}{more}"
    if len(block) > len(shown):
        yield f"and {len(block) - len(shown)} more like these; --json has them all"
    yield from (f"  hint: {hint}" for hint in dict.fromkeys(story.hint for story in block) if hint)


def _overview(result: Result, groups: dict[tuple[int, str], list[CheckResult]]) -> Iterator[str]:
    width = max(len(rules) for _, rules in groups)
    for (run, rules), checks in groups.items():
        where = click.style(plain(_short(result.runs[run].path)), dim=True)
        yield f"  {_label(verdict_of(checks))}  {plain(rules):{width}}  {tally(checks)}  {where}"
    yield ""


def _grid(result: Result, groups: dict[tuple[int, str], list[CheckResult]]) -> Iterator[str]:
    """Node by rule set."""
    cells: dict[str, dict[str, list[CheckResult]]] = defaultdict(lambda: defaultdict(list))
    for (run, rules), checks in groups.items():
        cells[plain(result.runs[run].host or "?")][plain(rules)] += checks
    columns = {rules: max(len(rules), 4) for row in cells.values() for rules in row}
    width = max(map(len, ["node", *cells]))
    yield "  ".join(["node".ljust(width), *(rules.ljust(size) for rules, size in columns.items())]).rstrip()
    for host, row in cells.items():
        verdicts = (_label(verdict_of(row[rules]) if rules in row else "-", size) for rules, size in columns.items())
        yield "  ".join([host.ljust(width), *verdicts])
    yield ""
