"""Chooses the rule sets for a run if the user names none: the ones that launched the run, or else `integrity`."""

import shlex
from collections.abc import Sequence
from functools import cache
from itertools import pairwise, takewhile

from msgspec import Struct

from harness.checks.check import RuleSet
from harness.result import Finding, Reason, Status
from harness.ruleset.loader import load
from harness.ruleset.names import as_path, built_in
from harness.run.archive import carried_rules
from harness.run.record import RunRecord
from harness.run.run import Run

DEFAULT = "integrity"


class OwnRules(Struct, frozen=True):
    rule_sets: Sequence[RuleSet]
    absent: tuple[str, ...] = ()
    """The paths of the rule files that launched the run, but do not exist on this machine."""

    def skips(self, title: str) -> list[Finding]:
        """Returns a skip for each rule file that is missing here, so that its checks are not dropped silently."""
        hint = "give the rule file with --rules"
        texts = (
            f"This run was launched with the rule set {path}, which does not exist on this machine"
            for path in self.absent
        )
        return [Finding("own-rules", Status.SKIP, text, Reason.MISSING, hint=hint, rules=title) for text in texts]


def own_rules(runs: Sequence[Run]) -> dict[Run, OwnRules]:
    """Maps each run to the rule sets that launched it.

    A node that wrote no output has no record of its rule sets, so it gets the rule sets of the other nodes.
    """

    @cache
    def loaded(sources: tuple[str, ...]) -> OwnRules:
        here = [one for one in sources if one in built_in() or is_a_path_here(one)]
        return OwnRules(load(here or [DEFAULT]), tuple(one for one in sources if one not in here))

    launched = {
        run: tuple(carried_rules(run.folder, source) for source in launch_sources(run.record))
        for run in runs
        if run.record
    }
    of_the_fleet = tuple(dict.fromkeys(source for sources in launched.values() for source in sources))
    return {run: loaded(launched.get(run) or (() if run.formats else of_the_fleet)) for run in runs}


def is_a_path_here(source: str) -> bool:
    return source.startswith("/") and as_path(source) is not None


def launch_sources(record: RunRecord) -> tuple[str, ...]:
    """Returns the names or paths of all rule sets that launched a run, taken from its recorded command line."""
    try:
        words = list(takewhile("--".__ne__, shlex.split(record.repeat or "")))
    except ValueError:
        words = []
    return tuple(value for flag, value in pairwise(words) if flag == "--rules") or (record.rules,)
