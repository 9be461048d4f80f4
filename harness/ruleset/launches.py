"""Which rule sets need a launch of their own."""

from collections.abc import Sequence

from harness.errors import UsageError
from harness.ruleset.model import RuleSet


def launches(rule_sets: Sequence[RuleSet], command: Sequence[str]) -> list[list[RuleSet]]:
    """A launch for each rule set that has something to run. The others check every one of those launches."""
    riders = [rules for rules in rule_sets if not (rules.preset.workload or (command and rules.preset.env))]
    if planned := [with_riders(rules, riders) for rules in rule_sets if rules not in riders]:
        return planned
    if not command:
        names = ", ".join(rules.name for rules in rule_sets)
        raise UsageError(f"{names} has no workload to launch; give the PATH of existing output, or -- COMMAND")
    return [riders]


def with_riders(rules: RuleSet, riders: Sequence[RuleSet]) -> list[RuleSet]:
    """A rule set, and those of the others that it does not already include."""
    return [rules, *(rider for rider in riders if not all(check in rules.checks for check in rider.checks))]


def rules_flags(rule_sets: Sequence[RuleSet]) -> list[str]:
    return [word for rules in rule_sets for word in ("--rules", rules.source)]
