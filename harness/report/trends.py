"""Formats a history as text: the output of `history`, and the sentences that say since when a check has failed."""

from collections.abc import Collection, Iterator, Sequence

from harness.report.changes import CHANGE_HEADS, Change
from harness.report.digest import digest
from harness.report.history import History
from harness.report.steps import MIN_VALUES_AFTER, MIN_VALUES_BEFORE
from harness.report.streaks import FAIL, trends
from harness.report.table import aligned
from harness.result import Result, Status, titled
from harness.text import plain

CheckKey = tuple[int, str, str]
"""Identifies a check in a result: the run's index, the rule set, and the check's id with its invariant."""

MAX_CHANGES = 12


def failing_since(history: History, result: Result) -> dict[CheckKey, str]:
    """Returns a sentence for each failing check that says since when it has failed.

    The result must already be in the history.
    """
    sentences: dict[CheckKey, str] = {}
    failed = {(one.run, one.rules, titled(one.id, one.invariant)) for one in result.checks if one.status == Status.FAIL}
    known: dict[object, dict[str, str]] = {}
    for index, rules, check in failed:
        host, simulated = result.runs[index].host, result.runs[index].simulated
        if (key := (host, simulated, rules)) not in known:
            runs = (run for run in history.runs([host]) if run.simulated == simulated)
            known[key] = {one.name: one.since() for one in trends(history, runs, plain(rules)) if one.streak(FAIL)}
        if sentence := known[key].get(plain(check)):
            sentences[index, rules, check] = sentence
    return sentences


def lines(history: History, hosts: Collection[str] = ()) -> Iterator[str]:
    found = digest(history, hosts)
    if not (totals := found.totals):
        yield "The history is empty."
        return
    yield plain(f"Results: {totals.results:,}, recorded from {totals.first} to {totals.last} (all in UTC)")
    if totals.last_error:
        yield plain(f"Errors: {totals.errors:,}, the last at {': '.join(totals.last_error)}")
    for part in found.parts:
        yield from ("", f"{part.title}: {len(part.runs):,}")
        tables = [table for table in (part.failing, part.warning, *part.others) if table.rows]
        if not tables:
            yield "  No check has ever failed, currently warns, or was skipped in every run."
        if part.changes:
            yield from _change_lines(part.changes)
        elif part.benchmarks:
            runs = MIN_VALUES_BEFORE + MIN_VALUES_AFTER
            yield f"  No lasting change was detected in the measurements. Most changes show only after {runs} runs."
        for table in tables:
            yield from ("", f"  {table.title}")
            yield from aligned([["Rule set", "Check", *table.heads], *table.rows], indent="    ")


def _change_lines(found: Sequence[Change]) -> Iterator[str]:
    yield from ("", "  Measurements that changed")
    yield from aligned([CHANGE_HEADS, *(change.row for change in found[:MAX_CHANGES])], indent="    ")
    if rest := found[MAX_CHANGES:]:
        yield f"    and {len(rest):,} more; --html lists them"
