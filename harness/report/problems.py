"""Groups the findings that did not pass into problems. Every report shows a problem as one block."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from harness.grouping import grouped
from harness.report.summary import Merged, merged, real_parts, status_of
from harness.result import Bar, Finding, Reason, Result, RunInfo, Status, titled

MARKS = {"pass": "✓", "warn": "▲", "skip": "○", "fail": "✕", "error": "✕"}

_ORDER = (Status.FAIL, Status.WARN, Status.SKIP)


class Problem(Struct, frozen=True, eq=False):
    """Findings that share a run, a rule set, a reason and an invariant. Reports show them as one block."""

    status: Status
    reason: Reason | None
    ids: tuple[str, ...]
    rules: str
    run: int
    merged: list[Merged]
    findings: list[Finding]
    invariant: str | None

    @property
    def key(self) -> tuple[int, str, str]:
        """The key under which the history tracks this problem: its run, rule set and check name."""
        return self.run, self.rules, titled(self.ids[0], self.invariant)

    @property
    def name(self) -> str:
        return titled(", ".join(self.ids), self.invariant)

    @property
    def files(self) -> list[str]:
        return list(dict.fromkeys(file for one in self.merged for file in one.files))

    @property
    def timeline(self) -> tuple[Bar, ...]:
        return next((one.timeline for one in self.findings if len(one.timeline) > 1), ())

    @property
    def hints(self) -> list[str]:
        return list(dict.fromkeys(one.hint for one in self.merged if one.hint))


def by_rule_set(checks: Iterable[Finding]) -> dict[tuple[int, str], list[Finding]]:
    """Groups the findings by run index and rule set."""
    return grouped(checks, lambda check: (check.run, check.rules))


def problems_of(findings: Iterable[Finding]) -> list[Problem]:
    """Groups findings that did not pass into problems, and returns them with failures first."""
    found = []
    for (run, rules), checks in by_rule_set(findings).items():
        for alike in grouped(merged(checks), lambda one: (_kind(one), one.ids)).values():
            first, own = alike[0], [finding for one in alike for finding in one.findings]
            found.append(Problem(first.status, first.reason, first.ids, rules, run, alike, own, first.invariant))
    return sorted(found, key=lambda problem: _ORDER.index(problem.status))


def _kind(one: Merged) -> object:
    return one.status, one.reason, one.invariant


def worst_of(checks: Sequence[Finding]) -> Status:
    """Returns the overall status of the findings. Unlike a verdict, it can be `warn`."""
    return status_of(checks) if checks else Status.SKIP


def host_of(run: RunInfo) -> str:
    return run.host or "unknown host"


def grid(result: Result) -> dict[str, dict[str, Status | None]]:
    """Returns a table of statuses with a row for each host and a column for each rule set.

    The table is empty if it would have only one cell.
    """
    cells = grouped(result.checks, lambda check: (host_of(result.runs[check.run]), check.rules))
    if len(cells) < 2:
        return {}
    columns = dict.fromkeys(rules for _, rules in cells)
    return {
        host: {rules: worst_of(cells[host, rules]) if (host, rules) in cells else None for rules in columns}
        for host in dict.fromkeys(host for host, _ in cells)
    }


def place(result: Result, run: int) -> str:
    """Returns a label for the run: its host if the result has several hosts, or else its path."""
    several_hosts = len({facts.host for facts in result.runs}) > 1
    return (several_hosts and result.runs[run].host) or result.runs[run].path


def run_details(run: RunInfo) -> list[str]:
    """Returns the run's host, profiler, ROCm version and kind of simulation, as far as they are known."""
    profiler, rocm = run.profiler_version and f"profiler {run.profiler_version}", run.rocm_version
    simulation = real_parts([run]) or (run.simulated and "simulated")
    return [fact for fact in (run.host, run.collector or profiler, rocm and f"ROCm {rocm}", simulation) if fact]


def shortened(text: str, most: int = 1000) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"
