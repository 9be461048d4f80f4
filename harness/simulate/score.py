"""Decides whether a rule set caught a fault, and computes its score over all faults."""

from collections import Counter
from collections.abc import Iterator, Sequence
from enum import Enum
from typing import Any

from msgspec import Struct

from harness.checks.check import Check, RuleSet
from harness.checks.kinds.launch import LaunchCheck
from harness.checks.kinds.table import TableCheck
from harness.checks.kinds.track import TrackCheck
from harness.result import Finding, Result, Status
from harness.simulate.faults import CATALOGUE, NOUNS, TOPICS, Fault

FORMAT = 1
_TOPIC_OF = {fault.name: topic for topic, faults in TOPICS.items() for fault in faults}


class Outcome(str, Enum):
    CAUGHT = "caught"
    SURVIVED = "survived"
    MISJUDGED = "misjudged"
    """The run failed, but for the wrong reason or on the wrong GPU."""
    UNWATCHED = "unwatched"
    """No check reads the file that has the fault."""
    NOT_APPLICABLE = "not-applicable"
    EXPLAINED = "explained"
    """No check caught this fault of the sweep, and a written explanation says why no check can."""
    PASSED = "passed"
    """The rule set accepted an unusual but valid recording."""
    FALSE_ALARM = "false-alarm"


SURVIVING = (Outcome.SURVIVED, Outcome.MISJUDGED, Outcome.UNWATCHED)


class Trial(Struct, frozen=True):
    fault: str
    outcome: Outcome
    message: str = ""
    gpu: int | None = None
    caught_by: tuple[Finding, ...] = ()
    fired: tuple[str, ...] = ()
    """The ids of all checks that gave a new failure or warning, even if its reason was not the expected one."""
    edit: str | None = None
    """A description of what a generated fault changed. It is None for a fault from the catalogue."""

    @property
    def topic(self) -> str:
        return self.fault.partition("/")[0] if self.edit else _TOPIC_OF[self.fault]

    @property
    def description(self) -> str:
        return self.edit or CATALOGUE[self.fault].description

    @property
    def reasons(self) -> list[str]:
        """Returns the failure reasons that count as catching the fault.

        The list is empty for a generated fault, because any new failure counts as catching it.
        """
        return [] if self.edit else CATALOGUE[self.fault].reasons.split()


class Judge(Struct, frozen=True):
    rules: Sequence[RuleSet]
    healthy: Result

    def judge(self, fault: Fault, gpu: int | None, changed: set[str], result: Result) -> Trial:
        known = set(map(_identity, self.healthy.checks))
        added = [c for c in result.checks if c.status in (Status.FAIL, Status.WARN) and _identity(c) not in known]
        failures = [check for check in added if check.status == Status.FAIL]
        fired = tuple(dict.fromkeys(check.id for check in added))
        problems = [*result.errors, *map(quoted, failures)]
        if not fault.reasons:
            return (
                Trial(fault.name, Outcome.FALSE_ALARM, problems[0], gpu)
                if problems
                else Trial(fault.name, Outcome.PASSED)
            )

        candidates = failures + [check for check in added if check.status == Status.WARN and fault.warning_is_enough]
        if fitting := tuple(c for c in candidates if c.reason in fault.reasons.split() and gpu in (None, c.gpu)):
            return Trial(fault.name, Outcome.CAUGHT, fitting[0].message, gpu, fitting, fired)
        where = "" if gpu is None else f" on GPU {gpu}"
        expected = f"Expected a failure with the reason {' or '.join(fault.reasons.split())}{where}"
        if problems:
            return Trial(fault.name, Outcome.MISJUDGED, f"{expected}, found {problems[0]}", gpu, fired=fired)
        if not changed & {part for rules in self.rules for check in rules.checks for part in _parts_read(check)}:
            unread = " or the ".join(NOUNS[part] for part in sorted(changed))
            return Trial(fault.name, Outcome.UNWATCHED, f"No check reads the {unread}", gpu)
        found = f"only a warning from {quoted(added[0])}" if added else "no new failure or warning"
        return Trial(fault.name, Outcome.SURVIVED, f"{expected}, found {found}", gpu, fired=fired)


def _identity(check: Finding) -> object:
    return check.rules, check.id, check.status, check.reason, check.metric, check.gpu


def quoted(check: Finding) -> str:
    return f"{check.id} ({check.reason}): {check.message}"


def _parts_read(check: Check) -> Iterator[str]:
    if isinstance(check, LaunchCheck):
        yield "launch"
    elif isinstance(check, TableCheck | TrackCheck):
        yield "rocpd" if isinstance(check, TableCheck) else "perfetto"
    else:
        yield from (part for part in ("perfetto", "rocpd") if check.format in (None, part))


class Score(Struct, frozen=True):
    path: str
    healthy: Result
    trials: tuple[Trial, ...]

    def having(self, *outcomes: Outcome) -> list[Trial]:
        return [trial for trial in self.trials if trial.outcome in outcomes]

    @property
    def never_fired(self) -> list[str]:
        """Returns the ids of the checks that ran, but did not fail or warn for any fault."""
        fired = {check for trial in self.trials for check in trial.fired}
        ran = dict.fromkeys(check.id for check in self.healthy.checks if check.status != Status.SKIP)
        return [check for check in ran if check not in fired]

    @property
    def never_ran(self) -> list[str]:
        """Returns the ids of the checks that were skipped both on the unchanged run and with every fault."""
        ran = {check.id for check in self.healthy.checks if check.status != Status.SKIP}
        ran |= {check for trial in self.trials for check in trial.fired}
        return list(dict.fromkeys(check.id for check in self.healthy.checks if check.id not in ran))

    @property
    def exit_code(self) -> int:
        return 1 if self.having(*SURVIVING) else 77 if self.having(Outcome.NOT_APPLICABLE) == list(self.trials) else 0

    def to_json(self) -> dict[str, Any]:
        counts = Counter(trial.outcome for trial in self.trials)
        return {
            "format": FORMAT,
            "exit_code": self.exit_code,
            "path": self.path,
            "simulated": self.healthy.simulated,
            "counts": {outcome.value: counts[outcome] for outcome in Outcome},
            "survivors": [trial.fault for trial in self.having(*SURVIVING)],
            "never_fired": self.never_fired,
            "never_ran": self.never_ran,
            "faults": [
                {
                    "name": trial.fault,
                    "topic": trial.topic,
                    "description": trial.description,
                    "reasons": trial.reasons,
                    "gpu": trial.gpu,
                    "outcome": trial.outcome,
                    "message": trial.message,
                    "caught_by": [check.to_json() for check in trial.caught_by],
                }
                for trial in self.trials
            ],
        }
