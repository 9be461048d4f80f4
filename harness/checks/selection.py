"""Narrows a result to the checks that `--check` names.

All checks still run, so their findings do not depend on the flag.
"""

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
    """True if `--check` was not given, or if it selects a check from one of these rule sets."""
    return not patterns or any(selected(rules, patterns) for rules in together)


def require_matches(rule_sets: Sequence[RuleSet], patterns: Iterable[str]) -> None:
    for pattern in patterns:
        if not is_wanted(rule_sets, [pattern]):
            ids = dict.fromkeys(check.id for rules in rule_sets for check in selected(rules, ["*"]))
            advice = did_you_mean(pattern, ids) or f"the ids are {listed(ids, 80)}"
            names = listed(dict.fromkeys(rules.name for rules in rule_sets))
            raise UsageError(f'--check "{pattern}" matches no check of {names}; {advice}')


def narrowed(findings: Sequence[Finding], rules: RuleSet, run: RunInfo, policy: Policy) -> list[Finding]:
    """Returns the findings of one rule set on one run that `--check` selects.

    A selected check with no finding gets a skip.
    """
    checks = selected(rules, policy.options.check)
    ids = {check.id for check in checks}
    kept = [finding for finding in findings if finding.id in ids or _is_always_reported(finding)]
    if kept:  # if the launch left nothing to check, these findings say why
        checks = [check for check in checks if check.id in run.unapplied or check in rules.for_other_modes]
    reported = {finding.id for finding in kept}
    for check in checks:
        if check.id not in reported and not _is_for_another_launch(check, rules):
            skip = replace(skipped(Reason.NOT_APPLICABLE, _why_unapplied(check, rules)), id=check.id, rules=rules.title)
            kept.append(policy.apply_to_one(skip, run.host))
    return kept


def _is_always_reported(finding: Finding) -> bool:
    """True if the finding is reported whatever `--check` selects.

    A pass proves nothing if the launch crashed, a file is damaged or the machine does not match the site profile.
    """
    if finding.status == Status.SKIP:
        return finding.id == "launch"
    is_mandatory = finding.id.rpartition(":")[2] in guards() or finding.id.partition("-")[0] == "site"
    return finding.status == Status.FAIL and is_mandatory


def _is_for_another_launch(check: Check, rules: RuleSet) -> bool:
    other_modes = set(rules.call_modes) - {rules.mode}
    if check in rules.for_other_modes:
        return not other_modes.isdisjoint(check.modes)
    return rules.mode == BASELINE and bool(other_modes)


def _why_unapplied(check: Check, rules: RuleSet) -> str:
    if check in rules.for_other_modes:
        return f"--check selects this check, but it applies only in the mode {' or '.join(check.modes)}"
    return "--check selects this check, but the run has no data for it"
