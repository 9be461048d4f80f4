"""Tracks each check through a history: since when it has failed or warned, whether it is flaky, and if it ever ran."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from harness.report.history import UNAPPLIED, History, Run
from harness.result import Status, titled

PASS, WARN, FAIL, SKIP, NOT_RUN, ABSENT = ".wFs- "

_STATUS_CHARS = {"pass": PASS, "warn": WARN, "fail": FAIL, "skip": SKIP, UNAPPLIED: NOT_RUN, None: ABSENT}
_SILENT_WHEN_PASSING = re.compile(
    r"(guards:)?(launch|log|every-process|complete|sound|no-data-loss)|something-checked|slurm-job|site.*"
)
_NOT_PASSED = re.compile(f"[{WARN}{FAIL}{SKIP}]")
_RECENT = 20

_InvariantStatuses = dict[int, dict[str | None, str]]
"""The statuses of one check's invariants that did not pass, as `{run id: {invariant name: status character}}`."""


class Trend(Struct, frozen=True, dict=True):
    """The history of one check, or of one of its invariants, for one rule set on one host."""

    rules: str
    id: str
    runs: Sequence[Run]
    """The runs of this rule set on this host, oldest first."""
    chars: str
    """The check's status in each of `runs`, as one character per run."""
    invariant: str | None = None
    explained: frozenset[int] = frozenset()
    """The ids of the runs in which the check failed or warned only because one of its invariants did.

    Each invariant has its own `Trend`. These runs are reported there, and not a second time for the check.
    """

    @property
    def name(self) -> str:
        return titled(self.id, self.invariant)

    @property
    def has_failed(self) -> bool:
        return FAIL in self.chars and any(run.id not in self.explained for run in self.runs_with(FAIL))

    @property
    def host(self) -> str:
        return self.runs[0].host or "unknown"

    @cached_property
    def unskipped(self) -> str:
        return self.chars.replace(SKIP, "").replace(NOT_RUN, "").replace(ABSENT, "")

    def streak(self, char: str) -> list[Run]:
        """Returns the latest unbroken series of runs with the status `char`. A skipped run does not break it."""
        start = len(self.chars.rstrip(char + SKIP + NOT_RUN + ABSENT))
        runs = self.runs_with(char, start) if self.unskipped.endswith(char) else []
        return [] if runs and runs[-1].id in self.explained else runs

    def runs_with(self, char: str, start: int = 0) -> list[Run]:
        return [run for run, own in zip(self.runs[start:], self.chars[start:], strict=True) if own == char]

    @property
    def last_pass(self) -> Run | None:
        index = max(self.chars.rfind(PASS), self.chars.rfind(WARN))
        return self.runs[index] if index >= 0 else None

    @property
    def flips(self) -> int:
        outcomes = self.unskipped.replace(WARN, PASS)
        return outcomes.count(PASS + FAIL) + outcomes.count(FAIL + PASS)

    @property
    def state(self) -> str:
        if self.unskipped.endswith(FAIL):
            return "failing"
        return "passing" if self.chars.endswith((PASS, WARN)) else "not run"

    @property
    def recent(self) -> str:
        return self.chars.replace(ABSENT, "")[-_RECENT:]

    def since(self) -> str:
        """Returns a sentence that says since when this failing check has failed, and when it last passed."""
        streak, passed = self.streak(FAIL), self.last_pass
        failing = f"Failing since {stamp(streak[0])}, {len(streak):,} runs" if streak[1:] else "A new failure"
        return f"{failing}; " + (f"last passed {stamp(passed)}" if passed else "no earlier pass is on record")


def trends(history: History, runs: Iterable[Run], only_rules: str | None = None) -> Iterator[Trend]:
    """Yields the trend of each check and invariant, separately for each host and for real and simulated runs."""
    series: dict[tuple[str, str | None, bool], list[tuple[Run, Mapping[str, str]]]] = defaultdict(list)
    for run in runs:
        for rules, statuses in history.statuses(run, only_rules):
            series[rules, run.host, run.simulated].append((run, statuses))
    for (rules, _, _), own in series.items():
        own_runs, outcomes = zip(*own, strict=True)
        parts: dict[str, _InvariantStatuses] = defaultdict(dict)
        for run in own_runs:
            for check, invariant, status in history.invariants(run, rules):
                parts[check].setdefault(run.id, {})[invariant] = _STATUS_CHARS.get(status, "?")
        # Most runs have the same statuses. For speed, encode each run as one letter for its set of statuses, and then
        # translate that string once for each check.
        endings = {id(statuses): statuses for statuses in outcomes}
        letters = {ending: chr(number) for number, ending in enumerate(endings)}
        encoded = "".join([letters[id(statuses)] for statuses in outcomes])
        for check in dict.fromkeys(check for statuses in endings.values() for check in statuses):
            chars = encoded.translate([_STATUS_CHARS.get(statuses.get(check), "?") for statuses in endings.values()])
            trend = Trend(rules, check, own_runs, _fill_in_absent(chars, check, outcomes))
            yield from _by_invariant(trend, parts[check]) if check in parts else [trend]


def _by_invariant(trend: Trend, parts: _InvariantStatuses) -> Iterator[Trend]:
    runs = list(zip(trend.runs, trend.chars, strict=True))
    explained = (run.id for run, char in runs if run.id in parts and parts[run.id].get(None) != char)
    yield replace(trend, explained=frozenset(explained))
    first = next(index for index, run in enumerate(trend.runs) if run.id in parts)
    for name in dict.fromkeys(name for own in parts.values() for name in own if name):
        chars = "".join(_invariant_status(name, parts.get(run.id, {None: char}), char) for run, char in runs)
        # Older runs did not record invariants, so an invariant inherits the streak that its check had before that.
        start = len(trend.chars[:first].rstrip(chars[first] + SKIP + NOT_RUN + ABSENT))
        yield replace(trend, invariant=name, chars=chars[:start] + trend.chars[start:first] + chars[first:])


def _invariant_status(invariant: str, parts: Mapping[str | None, str], of_the_check: str) -> str:
    """Returns the one-character code for an invariant's status in one run.

    If the whole check failed, for example because a file was unreadable, the invariant counts as not run.
    """
    if invariant in parts:
        return parts[invariant]
    if parts.get(None) == FAIL:
        return NOT_RUN
    return PASS if of_the_check in (WARN, FAIL) else of_the_check


def _fill_in_absent(chars: str, check: str, outcomes: Sequence[Mapping[str, str]]) -> str:
    if ABSENT not in chars or not (first := _NOT_PASSED.search(chars)):
        return chars
    later = zip(chars[first.end() :], outcomes[first.end() :], strict=True)
    return chars[: first.end()] + "".join(
        _status_when_absent(check, run) if char == ABSENT else char for char, run in later
    )


def _status_when_absent(check: str, statuses: Mapping[str, str]) -> str:
    """Returns the status character for a check that is absent from a run's result.

    Some checks, such as `slurm-job`, are reported only when they do not pass, so their absence counts as a pass. Any
    other absent check counts as not run.
    """
    checks_ran = Status.PASS in statuses.values() or Status.WARN in statuses.values()
    return PASS if checks_ran and _SILENT_WHEN_PASSING.fullmatch(check) else NOT_RUN


def versions(run: Run) -> str:
    return (run.profiler_version or "unknown") + (f", ROCm {run.rocm_version}" if run.rocm_version else "")


def stamp(run: Run) -> str:
    return run.time[:16] + ("" if versions(run) == "unknown" else f" (profiler {versions(run)})")
