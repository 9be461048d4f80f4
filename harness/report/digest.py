"""Summarises a history as tables, which both the terminal and the HTML report show."""

from collections.abc import Collection, Iterator, Sequence

from msgspec import Struct

from harness.errors import UsageError
from harness.grouping import grouped
from harness.report.changes import Benchmark, Change, benchmarks, changes
from harness.report.history import History, Run, Totals
from harness.report.streaks import FAIL, SKIP, WARN, Trend, stamp, trends, versions
from harness.text import listed, plain

Row = list[object]


class Table(Struct, frozen=True):
    title: str
    heads: list[str]
    rows: list[Row]
    """The table's rows. Each row begins with a rule set and a check, and `heads` names only the columns after those."""


class Part(Struct, frozen=True):
    """One section of a history's summary. Real runs and simulated runs each get their own section."""

    runs: list[Run]
    benchmarks: list[Benchmark]
    changes: list[Change]
    failing: Table
    warning: Table
    others: list[Table]

    @property
    def simulated(self) -> bool:
        return self.runs[0].simulated

    @property
    def title(self) -> str:
        return "Simulated runs, whose GPUs or profiler were not real" if self.simulated else "Real runs"


class Digest(Struct, frozen=True):
    totals: Totals | None
    parts: list[Part]


def digest(history: History, hosts: Collection[str] = ()) -> Digest:
    runs = history.runs(hosts)
    if unknown := set(map(plain, hosts)) - {run.host for run in runs}:
        known = sorted({run.host for run in history.runs() if run.host})
        raise UsageError(f"the history has no run on {listed(sorted(unknown))}; it has {listed(known, 8) or 'none'}")
    apart = grouped(runs, lambda run: run.simulated)
    return Digest(history.totals(), [_part(history, apart[simulated]) for simulated in sorted(apart)])


def _part(history: History, runs: list[Run]) -> Part:
    found, measured = list(trends(history, runs)), benchmarks(history, runs)
    failed = [trend for trend in found if trend.has_failed]
    flipping: list[Row] = [[*_named(one), one.flips, len(one.unskipped), one.recent] for one in failed if one.flips > 1]
    return Part(
        runs,
        measured,
        changes(history, measured),
        Table("Failing", ["Host", "Since", "Profiler", "Runs", "Last passed", "Reason"], [*_failing(history, failed)]),
        Table("Warning", ["Hosts", "Since", "Profiler", "Runs", "Reason"], [*_warning(history, found)]),
        [
            Table(
                "Failed, then passed", ["Host", "First failed", "Profiler", "Failures", "Now"], [*_recovered(failed)]
            ),
            Table("Flipping", ["Host", "Flips", "Runs", "Recent runs, oldest first (F fail, . pass)"], flipping),
            Table("Only ever skipped", ["Runs", "Reason", "Last message"], [*_only_skipped(history, found)]),
        ],
    )


def _failing(history: History, failed: Sequence[Trend]) -> Iterator[Row]:
    for trend in failed:
        if streak := trend.streak(FAIL):
            passed = stamp(trend.last_pass) if trend.last_pass else "never"
            reason, _ = history.finding(streak[-1], trend.rules, trend.id, trend.invariant)
            yield [*_named(trend), *_when(streak[0]), len(streak), passed, reason]


def _warning(history: History, found: Sequence[Trend]) -> Iterator[Row]:
    """Yields a table row for each check that currently warns, with the hosts on which it warns.

    The hosts are listed in one row, because a known profiler defect causes the same warning on every host.
    """
    alike: dict[tuple[str, str, str | None], dict[str, list[Run]]] = {}
    for trend in found:
        if streak := trend.streak(WARN):
            reason, _ = history.finding(streak[-1], trend.rules, trend.id, trend.invariant)
            alike.setdefault((trend.rules, trend.name, reason), {})[trend.host] = streak
    for (rules, check, reason), streaks in alike.items():
        first = min((streak[0] for streak in streaks.values()), key=lambda run: run.time)
        yield [rules, check, listed(sorted(streaks), 3), *_when(first), sum(map(len, streaks.values())), reason]


def _recovered(failed: Sequence[Trend]) -> Iterator[Row]:
    for trend in failed:
        if FAIL in trend.unskipped.rstrip(FAIL):
            yield [*_named(trend), *_when(trend.runs[trend.chars.index(FAIL)]), trend.chars.count(FAIL), trend.state]


def _only_skipped(history: History, found: Sequence[Trend]) -> Iterator[Row]:
    """Yields a row for each check that was skipped in every run on every host.

    A check that ran on at least one host is left out, because other hosts may simply lack the hardware.
    """
    checks = (trend for trend in found if not trend.invariant)
    for (rules, check), own in grouped(checks, lambda trend: (trend.rules, trend.id)).items():
        if not any(trend.unskipped for trend in own) and (skips := [run for one in own for run in one.runs_with(SKIP)]):
            yield [rules, check, len(skips), *history.finding(max(skips, key=lambda run: run.time), rules, check)]


def _named(trend: Trend) -> list[str]:
    return [trend.rules, trend.name, trend.host]


def _when(run: Run) -> list[str]:
    return [run.time[:16], versions(run)]
