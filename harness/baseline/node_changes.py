"""Finds how one node's results changed between OLD and NEW."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal

from msgspec import Struct

from harness.baseline.speed import Speeds, add_kernel_times, add_measurements
from harness.grouping import grouped
from harness.report.summary import merged, status_of
from harness.result import DataStatus, Finding, Measured, Node, RunInfo, Status
from harness.text import listed

Way = Literal["worse", "missing", "better", "unfixed", "appeared"]

_GONE = (DataStatus.ABSENT, DataStatus.UNUSABLE)


class CheckedRun(Struct, frozen=True):
    info: RunInfo
    checks: Sequence[Finding]
    measurements: Sequence[Measured]
    rule_sets: tuple[str, ...]
    """The rule sets that checked this run. A run in OLD is compared with the runs of the same rule sets in NEW."""


class Host(Struct, frozen=True, dict=True):
    """One node's runs and verdict, in either OLD or NEW."""

    runs: Sequence[CheckedRun]
    node: Node | None
    """The node's verdict and summary, or None if a filter left out all of its checks."""

    @cached_property
    def checks(self) -> list[Finding]:
        return [check for run in self.runs for check in run.checks]

    @property
    def verdict(self) -> str | None:
        return str(self.node.verdict) if self.node else None

    @cached_property
    def statuses(self) -> dict[tuple[str, str], Status]:
        """The status of each check, keyed by rule set and check id."""
        return {key: status_of(own) for key, own in grouped(self.checks, lambda one: (one.rules, one.id)).items()}

    @property
    def failures(self) -> dict[object, Finding]:
        """The node's failed findings, keyed by rule set, check id, invariant and GPU.

        The GPU is part of the key so that a failure on GPU 1 counts as new, even if the same check already failed on
        GPU 0 in OLD.
        """
        return {(one.rules, one.id, one.invariant, one.gpu): one for one in self.checks if one.status is Status.FAIL}

    @property
    def cause(self) -> str:
        if not self.node:
            return ""
        return f"{self.node.layer}: {self.node.summary}" if self.node.layer else self.node.summary


class NodeChange(Struct, frozen=True):
    way: Way
    detail: str


def node_change(old: Host | None, new: Host | None) -> NodeChange | None:
    """Returns how a node changed from OLD to NEW, such as "worse", "better" or "unfixed" (still failing).

    It returns None if the node has not changed and has no failure.
    """
    if not new or (old and {one.id for one in new.checks} == {"site-nodes"}):
        return NodeChange("missing", "NEW has no run of this node")
    if not old:
        return NodeChange("worse", new.cause) if new.failures else NodeChange("appeared", "OLD has no run of this node")
    before, after = old.failures, new.failures
    if fresh := [failure for key, failure in after.items() if key not in before]:
        first = merged(fresh)[0]
        return NodeChange("worse", f"now also fails {first.ids[0]}: {first.sentence}" if before else new.cause)
    if lost := next(_losses(old, new), None):
        return NodeChange("worse", lost)
    if absent := _rule_sets(old) - {rules for run in new.runs for rules in run.rule_sets}:
        return NodeChange("missing", f"NEW has no run of {listed(sorted(absent))}")
    if fixed := dict.fromkeys(failure.id for key, failure in before.items() if key not in after):
        rest = f"fewer failures in {listed(fixed)}; still failing: {new.cause}"
        return NodeChange("better", rest if after else f"no longer fails {listed(fixed)}")
    if after:
        return NodeChange("unfixed", new.cause)
    was_skipped = old.verdict == "skip" and new.verdict == "pass"
    return NodeChange("better", "its checks no longer skip") if was_skipped else None


def _rule_sets(host: Host) -> set[str]:
    """Returns the rule sets that really ran on the node.

    If a node produced no run, the result has a placeholder run for it. Placeholders are ignored, because they may name
    a rule set that the node was never meant to run.
    """
    launched = (run for run in host.runs if run.info.started or all(check.benign for check in run.checks))
    return {rules for run in launched for rules in run.rule_sets}


def _kinds_of_data(runs: Sequence[CheckedRun]) -> set[str]:
    return {one.kind for run in runs for one in run.info.data if one.status not in _GONE}


def _losses(old: Host, new: Host) -> Iterator[str]:
    """Yields a message for each check that ran in OLD but skips in NEW, and for data that NEW no longer records.

    These changes make a node count as worse. A node that lost its GPUs may fail no check, because its checks skip.
    """
    if new.verdict == "skip" != old.verdict:
        yield new.cause
    before, after = old.statuses, new.statuses
    ran = {rules for (rules, _), status in before.items() if status is not Status.SKIP}
    runs = {rules for (rules, _), status in after.items() if status is not Status.SKIP}
    for check in new.checks:
        key = check.rules, check.id
        if after[key] is Status.SKIP and check.rules in ran - runs:
            yield f"{check.rules} now skips: {check.sentence}"
        elif after[key] is Status.SKIP and before.get(key, Status.SKIP) is not Status.SKIP:
            yield f"{check.id} now skips: {check.sentence}"
    for earlier, later in _pairs(old, new):
        # A result from an older release has no table of data, and that is not a loss.
        if any(run.info.data for run in later) and (lost := _kinds_of_data(earlier) - _kinds_of_data(later)):
            yield f"{listed(later[0].rule_sets)} no longer records {listed(sorted(lost))}"


def new_warnings(old: Host, new: Host) -> list[str]:
    before = old.statuses
    return [key[1] for key, status in new.statuses.items() if status is Status.WARN and before.get(key) is Status.PASS]


def node_speeds(old: Host, new: Host) -> Speeds:
    found = Speeds()
    for sides in _pairs(old, new):
        simulated = any(run.info.simulated for side in sides for run in side)
        measurements = ([one for run in side for one in run.measurements] for side in sides)
        add_measurements(found, *measurements, simulated=simulated)
        kernels = ([one for run in side for one in run.info.kernels] for side in sides)
        add_kernel_times(found, *kernels, simulated=simulated)
    return found


def has_something_in_common(old: Host, new: Host) -> bool:
    """True if the node has something to compare: a check that ran in both OLD and NEW, or a kind of data in both."""
    before, after = ({key for key, status in host.statuses.items() if status is not Status.SKIP} for host in (old, new))
    return bool(before & after or _kinds_of_data(old.runs) & _kinds_of_data(new.runs))


def _pairs(old: Host, new: Host) -> list[tuple[list[CheckedRun], list[CheckedRun]]]:
    earlier, later = (grouped(host.runs, lambda run: run.rule_sets) for host in (old, new))
    return [(runs, later[rules]) for rules, runs in earlier.items() if rules in later]
