"""Narrows a result to the checks that `--check` names. All checks still run, so that each finds what it always does."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from msgspec.structs import replace

from harness.checks.check import Check, RuleSet
from harness.checks.engine import guards
from harness.checks.policy import Policy
from harness.errors import UsageError
from harness.profiler.preset import BASELINE
from harness.result import Finding, Reason, RunInfo, Status, skipped
from harness.text import did_you_mean, listed


def selected(rules: RuleSet, patterns: Sequence[str]) -> list[Check]:
    checks = (*rules.checks, *rules.for_other_modes)
    return [one for one in checks if any(one.id == pattern or fnmatchcase(one.id, pattern) for pattern in patterns)]


def is_wanted(together: Iterable[RuleSet], patterns: Sequence[str]) -> bool:
    """False for the rule sets of a launch or a run if `--check` was given, and selects nothing from them."""
    return not patterns or any(selected(rules, patterns) for rules in together)


def require_matches(rule_sets: Sequence[RuleSet], patterns: Iterable[str]) -> None:
    for pattern in patterns:
        if not is_wanted(rule_sets, [pattern]):
            ids = dict.fromkeys(check.id for rules in rule_sets for check in selected(rules, ["*"]))
            advice = did_you_mean(pattern, ids) or f"the ids are {listed(ids, 80)}"
            names = listed(dict.fromkeys(rules.name for rules in rule_sets))
            raise UsageError(f'--check "{pattern}" matches no check of {names}; {advice}')


def narrowed(findings: Sequence[Finding], rules: RuleSet, run: RunInfo, policy: Policy) -> list[Finding]:
    """Takes the findings of one rule set on one run, after the policy. A selected check that has none is skipped."""
    checks = selected(rules, policy.options.check)
    ids = {check.id for check in checks}
    kept = [finding for finding in findings if finding.id in ids or _holds_for_any_selection(finding)]
    if kept:  # if the launch left nothing to check, then these say why
        checks = [check for check in checks if check.id in run.unapplied or check in rules.for_other_modes]
    reported = {finding.id for finding in kept}
    for check in checks:
        if check.id not in reported and not _is_for_another_launch(check, rules):
            skip = replace(skipped(Reason.NOT_APPLICABLE, _why_unapplied(check, rules)), id=check.id, rules=rules.title)
            kept.append(policy.apply_to_one(skip, run.host))
    return kept


def _holds_for_any_selection(finding: Finding) -> bool:
    """A check that passes on a crashed launch, on a damaged file or on the wrong machine proves nothing."""
    if finding.status == Status.SKIP:
        return finding.id == "launch"
    is_demanded = finding.id.rpartition(":")[2] in guards() or finding.id.partition("-")[0] == "site"
    return finding.status == Status.FAIL and is_demanded


def _is_for_another_launch(check: Check, rules: RuleSet) -> bool:
    other_modes = set(rules.call_modes) - {rules.mode}
    if check in rules.for_other_modes:
        return not other_modes.isdisjoint(check.modes)
    return rules.mode == BASELINE and bool(other_modes)


def _why_unapplied(check: Check, rules: RuleSet) -> str:
    if check in rules.for_other_modes:
        return f"--check selects it, but it applies only in the mode {' or '.join(check.modes)}"
    return "--check selects it, but this run has nothing for it to look at"
