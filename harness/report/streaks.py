"""Follows each check through a history: since when it fails or warns, whether it is flaky, and whether it ever ran."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from harness.report.history import UNAPPLIED, History, Run
from harness.result import Status, titled

PASS, WARN, FAIL, SKIP, NOT_RUN, ABSENT = ".wFs- "

_SIGNS = {"pass": PASS, "warn": WARN, "fail": FAIL, "skip": SKIP, UNAPPLIED: NOT_RUN, None: ABSENT}
_SILENT_WHEN_PASSING = re.compile(
    r"(guards:)?(launch|log|every-process|complete|sound|no-data-loss)|something-checked|slurm-job|site.*"
)
_NOT_PASSED = re.compile(f"[{WARN}{FAIL}{SKIP}]")
_RECENT = 20

_Parts = dict[int, dict[str | None, str]]
"""For one check, maps a run's id to the status character of each invariant that did not pass in that run."""


class Trend(Struct, frozen=True, dict=True):
    """The history of one check, or of one of its invariants, for one rule set on one host."""

    rules: str
    id: str
    runs: Sequence[Run]
    """The runs of this rule set on this host, oldest first."""
    signs: str
    """The check's status in each of `runs`, as one character per run."""
    invariant: str | None = None
    explained: frozenset[int] = frozenset()
    """The ids of the runs in which named invariants account for the check's status. Those have their own trends."""

    @property
    def name(self) -> str:
        return titled(self.id, self.invariant)

    @property
    def has_failed(self) -> bool:
        return FAIL in self.signs and any(run.id not in self.explained for run in self.runs_with(FAIL))

    @property
    def host(self) -> str:
        return self.runs[0].host or "unknown"

    @cached_property
    def judged(self) -> str:
        return self.signs.replace(SKIP, "").replace(NOT_RUN, "").replace(ABSENT, "")

    def streak(self, sign: str) -> list[Run]:
        """Returns the latest unbroken series of runs with the status `sign`. A skipped run does not break it."""
        start = len(self.signs.rstrip(sign + SKIP + NOT_RUN + ABSENT))
        runs = self.runs_with(sign, start) if self.judged.endswith(sign) else []
        return [] if runs and runs[-1].id in self.explained else runs

    def runs_with(self, sign: str, start: int = 0) -> list[Run]:
        return [run for run, own in zip(self.runs[start:], self.signs[start:], strict=True) if own == sign]

    @property
    def last_pass(self) -> Run | None:
        index = max(self.signs.rfind(PASS), self.signs.rfind(WARN))
        return self.runs[index] if index >= 0 else None

    @property
    def flips(self) -> int:
        outcomes = self.judged.replace(WARN, PASS)
        return outcomes.count(PASS + FAIL) + outcomes.count(FAIL + PASS)

    @property
    def state(self) -> str:
        if self.judged.endswith(FAIL):
            return "failing"
        return "passing" if self.signs.endswith((PASS, WARN)) else "not run"

    @property
    def recent(self) -> str:
        return self.signs.replace(ABSENT, "")[-_RECENT:]

    def since(self) -> str:
        """Returns a sentence that says since when this failing check has failed, and when it last passed."""
        streak, passed = self.streak(FAIL), self.last_pass
        failing = f"Failing since {stamp(streak[0])}, {len(streak):,} runs" if streak[1:] else "A new failure"
        return f"{failing}; " + (f"last passed {stamp(passed)}" if passed else "no earlier pass is on record")


def trends(history: History, runs: Iterable[Run], only_rules: str | None = None) -> Iterator[Trend]:
    """Yields the trend of each check and invariant. Each host has its own, and simulated runs are kept apart."""
    series: dict[tuple[str, str | None, bool], list[tuple[Run, Mapping[str, str]]]] = defaultdict(list)
    for run in runs:
        for rules, statuses in history.statuses(run, only_rules):
            series[rules, run.host, run.simulated].append((run, statuses))
    for (rules, _, _), own in series.items():
        own_runs, outcomes = zip(*own, strict=True)
        parts: dict[str, _Parts] = defaultdict(dict)
        for run in own_runs:
            for check, invariant, status in history.invariants(run, rules):
                parts[check].setdefault(run.id, {})[invariant] = _SIGNS.get(status, "?")
        # Most runs have the same statuses. For speed, each distinct set gets a letter, which each check translates.
        endings = {id(statuses): statuses for statuses in outcomes}
        letters = {ending: chr(number) for number, ending in enumerate(endings)}
        encoded = "".join([letters[id(statuses)] for statuses in outcomes])
        for check in dict.fromkeys(check for statuses in endings.values() for check in statuses):
            signs = encoded.translate([_SIGNS.get(statuses.get(check), "?") for statuses in endings.values()])
            whole = Trend(rules, check, own_runs, _fill_in_absent(signs, check, outcomes))
            yield from _by_invariant(whole, parts[check]) if check in parts else [whole]


def _by_invariant(whole: Trend, parts: _Parts) -> Iterator[Trend]:
    runs = list(zip(whole.runs, whole.signs, strict=True))
    explained = (run.id for run, sign in runs if run.id in parts and parts[run.id].get(None) != sign)
    yield replace(whole, explained=frozenset(explained))
    first = next(index for index, run in enumerate(whole.runs) if run.id in parts)
    for name in dict.fromkeys(name for own in parts.values() for name in own if name):
        signs = "".join(_sign_of(name, parts.get(run.id, {None: sign}), sign) for run, sign in runs)
        # Older runs recorded no invariants, so the first invariants on record continue the whole check's streak.
        start = len(whole.signs[:first].rstrip(signs[first] + SKIP + NOT_RUN + ABSENT))
        yield replace(whole, invariant=name, signs=signs[:start] + whole.signs[start:first] + signs[first:])


def _sign_of(invariant: str, parts: Mapping[str | None, str], of_the_check: str) -> str:
    """Returns an invariant's status character in one run.

    If the check failed with no invariant, as on an unreadable file, the invariant counts as not run.
    """
    if invariant in parts:
        return parts[invariant]
    if parts.get(None) == FAIL:
        return NOT_RUN
    return PASS if of_the_check in (WARN, FAIL) else of_the_check


def _fill_in_absent(signs: str, check: str, outcomes: Sequence[Mapping[str, str]]) -> str:
    if ABSENT not in signs or not (first := _NOT_PASSED.search(signs)):
        return signs
    later = zip(signs[first.end() :], outcomes[first.end() :], strict=True)
    return signs[: first.end()] + "".join(
        _sign_when_absent(check, run) if sign == ABSENT else sign for sign, run in later
    )


def _sign_when_absent(check: str, statuses: Mapping[str, str]) -> str:
    """Returns the status character for a check that is absent from a run's result.

    Some checks, such as `slurm-job`, are reported only when they do not pass, so they count as passed. Any other did
    not run.
    """
    got_further = Status.PASS in statuses.values() or Status.WARN in statuses.values()
    return PASS if got_further and _SILENT_WHEN_PASSING.fullmatch(check) else NOT_RUN


def versions(run: Run) -> str:
    return (run.profiler_version or "unknown") + (f", ROCm {run.rocm_version}" if run.rocm_version else "")


def stamp(run: Run) -> str:
    return run.time[:16] + ("" if versions(run) == "unknown" else f" (profiler {versions(run)})")
