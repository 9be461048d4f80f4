"""Which rule sets need a launch of their own."""

from collections.abc import Sequence

from harness.checks.check import RuleSet
from harness.errors import UsageError


def launches(rule_sets: Sequence[RuleSet], command: Sequence[str]) -> list[list[RuleSet]]:
    """A launch for each rule set that has something to run. The others check every one of those launches."""
    extras = [rules for rules in rule_sets if not (rules.preset.workload or (command and rules.preset.env))]
    if planned := [with_extras(rules, extras) for rules in rule_sets if rules not in extras]:
        return planned
    if not command:
        names = ", ".join(rules.name for rules in rule_sets)
        raise UsageError(f"{names} has no workload to launch; give the PATH of existing output, or -- COMMAND")
    return [extras]


def with_extras(rules: RuleSet, extras: Sequence[RuleSet]) -> list[RuleSet]:
    """A rule set, and those of the others that it does not already include."""
    return [rules, *(extra for extra in extras if not all(check in rules.checks for check in extra.checks))]


def rules_flags(rule_sets: Sequence[RuleSet]) -> list[str]:
    return [word for rules in rule_sets for word in ("--rules", rules.source)]
