"""What a history says of each check: since when it fails, whether it flips, and whether it has ever run."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise, takewhile

from harness.grouping import grouped
from harness.report.history import UNAPPLIED, Entry, History
from harness.report.table import aligned
from harness.result import Result, Status
from harness.text import plain

CheckKey = tuple[int, str, str]
"""Run, rule set and id."""

_SIGNS = {"pass": ".", "warn": "w", "fail": "F", "skip": "s", UNAPPLIED: "-"}
_SILENT_WHEN_PASSING = re.compile(
    r"launch|log|every-process|complete|sound|no-data-loss|something-checked|slurm-job|site.*"
)
_RECENT = 20


@dataclass(frozen=True)
class Trend:
    """One check of one rule set on one host, oldest first."""

    entries: Sequence[Entry]

    @property
    def judged(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.status not in (Status.SKIP, UNAPPLIED)]

    @property
    def failures(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.status == Status.FAIL]

    @property
    def streak(self) -> list[Entry]:
        """The failures since it last passed. A skip mends nothing."""
        return list(takewhile(lambda entry: entry.status == Status.FAIL, reversed(self.judged)))[::-1]

    @property
    def last_pass(self) -> Entry | None:
        return next((entry for entry in reversed(self.judged) if entry.status != Status.FAIL), None)

    @property
    def flips(self) -> int:
        return sum(one != other for one, other in pairwise(entry.status == Status.FAIL for entry in self.judged))

    @property
    def state(self) -> str:
        if self.streak:
            return "failing"
        return "passing" if self.entries[-1] is self.judged[-1] else "not run"

    @property
    def recent(self) -> str:
        return "".join(_SIGNS.get(entry.status, "?") for entry in self.entries[-_RECENT:])

    def since(self) -> str:
        """For a check that is failing."""
        streak, passed = self.streak, self.last_pass
        failing = f"Failing since {_stamp(streak[0])}, {len(streak):,} runs" if streak[1:] else "A new failure"
        return f"{failing}; " + (f"last passed {_stamp(passed)}" if passed else "no earlier pass is on record")


def trends(entries: Iterable[Entry]) -> list[Trend]:
    """Simulated runs never continue the trend of real ones, nor one host that of another."""
    series: dict[object, dict[str, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for _, of_run in groupby(entries, key=lambda entry: entry.run):
        for key, together in grouped(of_run, lambda entry: (entry.simulated, entry.host, entry.rules)).items():
            for entry in (*together, *_unspoken(series[key], together)):
                series[key][entry.id].append(entry)
    return [Trend(own) for checks in series.values() for own in checks.values()]


def _unspoken(earlier: dict[str, list[Entry]], run: Sequence[Entry]) -> list[Entry]:
    """Some checks, such as `slurm-job`, appear only when they do not pass. Any other that is absent did not run."""
    got_further = any(entry.status in (Status.PASS, Status.WARN) for entry in run)
    present = {entry.id for entry in run}
    absent = [id for id, own in earlier.items() if id not in present and any(entry.reason for entry in own)]
    statuses = {id: Status.PASS if got_further and _SILENT_WHEN_PASSING.fullmatch(id) else UNAPPLIED for id in absent}
    return [replace(run[0], id=id, status=status, reason=None, message=None) for id, status in statuses.items()]


def failing_since(history: History, result: Result) -> dict[CheckKey, str]:
    """A sentence for each check that fails in a result which was just added."""
    sentences: dict[CheckKey, str] = {}
    failed = {(check.run, check.rules, check.id) for check in result.checks if check.status == Status.FAIL}
    for index, rules in {key[:2] for key in failed}:
        run = result.runs[index]
        own = trends(entry for entry in history.entries(rules, run.host) if entry.simulated == run.simulated)
        by_id = {trend.entries[0].id: trend.since() for trend in own if trend.streak}
        sentences |= {
            key: by_id[plain(key[2])] for key in failed if key[:2] == (index, rules) and plain(key[2]) in by_id
        }
    return sentences


def lines(history: History) -> Iterator[str]:
    results, entries = history.results(), history.entries()
    if not results:
        yield "The history is empty."
        return
    yield f"Results: {len(results):,}, recorded from {results[0]['recorded']} to {results[-1]['recorded']} (all in UTC)"
    if errors := [result for result in results if result["errors"]]:
        yield plain(f"Errors: {len(errors):,}, the last at {errors[-1]['recorded']}: {errors[-1]['errors']}")
    for simulated, title in ((False, "Real runs"), (True, "Simulated runs, no evidence about the real profiler")):
        if own := [entry for entry in entries if entry.simulated == simulated]:
            yield from ("", f"{title}: {len({entry.run for entry in own}):,}")
            yield from list(_sections(trends(own))) or ["  No check has failed, and none has only skipped."]


def _sections(found: Sequence[Trend]) -> Iterator[str]:
    failing = [
        [
            *_named(trend),
            *_when(trend.streak[0]),
            len(trend.streak),
            _stamp(trend.last_pass) if trend.last_pass else "never",
            trend.streak[-1].reason,
        ]
        for trend in found
        if trend.streak
    ]
    yield from _section("Failing", ["Host", "Since", "Profiler", "Runs", "Last passed", "Reason"], failing)
    earlier = [
        [*_named(trend), *_when(trend.failures[0]), len(trend.failures), trend.state]
        for trend in found
        if len(trend.failures) > len(trend.streak)
    ]
    yield from _section("Failed, then passed", ["Host", "First failed", "Profiler", "Failures", "Now"], earlier)
    flipping = [[*_named(trend), trend.flips, len(trend.judged), trend.recent] for trend in found if trend.flips > 1]
    yield from _section("Flipping", ["Host", "Flips", "Runs", "Latest last (F fail, . pass)"], flipping)
    yield from _section("Only ever skipped", ["Runs", "Reason", "Last message"], list(_only_skipped(found)))


def _only_skipped(found: Sequence[Trend]) -> Iterator[list[object]]:
    """On every host: one that lacks some hardware is no hole in the coverage while another has it."""
    applied = (entry for trend in found for entry in trend.entries if entry.status != UNAPPLIED)
    for key, own in grouped(applied, lambda entry: (entry.rules, entry.id)).items():
        if all(entry.status == Status.SKIP for entry in own):
            last = max(own, key=lambda entry: entry.time)
            yield [*key, len(own), last.reason, last.message]


def _section(title: str, heads: list[str], rows: Sequence[Sequence[object]]) -> Iterator[str]:
    if rows:
        yield from ("", f"  {title}")
        yield from aligned([["Rule set", "Check", *heads], *rows], indent="    ")


def _named(trend: Trend) -> list[str]:
    first = trend.entries[0]
    return [first.rules, first.id, first.host or "unknown"]


def _when(entry: Entry) -> list[str]:
    rocm = f", ROCm {entry.rocm_version}" if entry.rocm_version else ""
    return [entry.time[:16], (entry.profiler_version or "unknown") + rocm]


def _stamp(entry: Entry) -> str:
    time, versions = _when(entry)
    return time if versions == "unknown" else f"{time} (profiler {versions})"
