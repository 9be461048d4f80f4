"""What the log says went wrong. The lines to look for are in `rules/log-patterns.json`."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Literal

from msgspec import Struct

from harness.files import shipped_json
from harness.result import Findings, Reason, failed
from harness.run.log import tail
from harness.run.run import Run
from harness.stored import from_json

LAST_LINES = 5

_OUR_INTERRUPT = re.compile(r"Signal 2 caught|### ERROR ###.*signal=2\b")


class Pattern(Struct, frozen=True):
    pattern: str
    level: Literal["fail", "warn", "cause"] = "fail"
    reason: Reason = Reason.LOGGED_ERROR
    hint: str | None = None
    invariant: str = "log-clean"
    """The name of the condition that such a line shows to be broken."""
    needs_gpu: bool = False
    """It is no trouble for a program that uses none."""
    by_the_workload: bool = False
    """The workload prints it, so a crash of the profiler does not explain it."""
    exit_status: bool = False
    """It only repeats the exit status, which a workload that skips may choose."""
    ambiguous: bool = False
    """A healthy program could print it too, so it means nothing if the user's own program exits with status 0."""


@cache
def known_patterns() -> list[Pattern]:
    return from_json(list[Pattern], shipped_json("log-patterns.json")["patterns"])


def own_lines(run: Run) -> list[str]:
    """Up to the SIGINT with which the harness ended the run. The profiler takes that for a crash."""
    log = run.log or []
    if run.record and run.record.ending.how in ("timeout", "interrupted"):
        return log[: next((number for number, line in enumerate(log) if _OUR_INTERRUPT.search(line)), None)]
    return log


def matches(patterns: Iterable[Pattern], log: list[str]) -> Iterator[tuple[str, Pattern]]:
    """Each pattern's first line. A line belongs to the first pattern that it matches."""
    for pattern in patterns:
        if not log:
            return
        search = re.compile(pattern.pattern).search
        if line := next(filter(search, log), None):
            yield line.strip(), pattern
            log = [other for other in log if not search(other)]


def first_match(patterns: Iterable[str], log: list[str]) -> str | None:
    return next((line for line, _ in matches(map(Pattern, patterns), log)), None)


def last_lines(run: Run) -> tuple[str, ...]:
    return tuple(line.strip()[:200] for line in tail(own_lines(run), LAST_LINES))


def troubles(patterns: Iterable[Pattern], log: list[str]) -> Findings:
    for line, pattern in matches(patterns, log):
        yield failed(pattern.reason, f"the log says: {line[:300]}", pattern.invariant)
