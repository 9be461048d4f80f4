"""Finds error messages in a run's log. The patterns to search for are in `rules/log-patterns.json`."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Literal

from msgspec import Struct

from harness.files import shipped_json
from harness.result import Findings, Reason, failed
from harness.run.log import last_messages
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
    """The name of the invariant that a matching line violates."""
    needs_gpu: bool = False
    """True if a matching line is harmless for a program that uses no GPU."""
    by_the_workload: bool = False
    """True if the workload prints this error. It is then not treated as a side effect of a profiler crash."""
    exit_status: bool = False
    """True if the line only reports a nonzero exit status.

    Unlike other errors, it does not prevent a skip, because a workload may exit that way when it has too few GPUs.
    """
    ambiguous: bool = False
    """True if a healthy program could print this line too.

    The line is then ignored for a user's own program that exits with status 0.
    """


@cache
def known_patterns() -> list[Pattern]:
    return from_json(list[Pattern], shipped_json("log-patterns.json")["patterns"])


def own_lines(run: Run) -> list[str]:
    """Returns the log's lines up to the point where the harness sent SIGINT, or all lines if it sent none.

    The later lines are left out because the profiler reports that signal as a crash.
    """
    log = run.log or []
    if run.record and run.record.ending.how in ("timeout", "interrupted"):
        return log[: next((number for number, line in enumerate(log) if _OUR_INTERRUPT.search(line)), None)]
    return log


def matches(patterns: Iterable[Pattern], log: list[str]) -> Iterator[tuple[str, Pattern]]:
    """Yields the first log line that matches each pattern, together with the pattern.

    A line that matches one pattern is not tested against the later patterns.
    """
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
    """Returns the log's last lines, without the profiler's banner, backtrace frames and memory map."""
    return tuple(line.strip()[:200] for line in last_messages(own_lines(run), LAST_LINES))


def logged_errors(patterns: Iterable[Pattern], log: list[str]) -> Findings:
    for line, pattern in matches(patterns, log):
        yield failed(pattern.reason, f"the log says: {line[:300]}", pattern.invariant)
