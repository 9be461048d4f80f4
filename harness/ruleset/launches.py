"""Decides which rule sets need a launch of their own."""

from collections.abc import Sequence

from msgspec.structs import replace

from harness.checks.check import Check, RuleSet
from harness.checks.selection import is_wanted
from harness.errors import UsageError
from harness.options import Options
from harness.profiler.preset import Preset


def launches(rule_sets: Sequence[RuleSet], options: Options) -> list[list[RuleSet]]:
    """Groups the rule sets by launch.

    A rule set that has a program gets one launch for each of its modes. A rule set with no program is added to every
    launch.
    """
    extras = [
        rules for rules in rule_sets if not (rules.preset.has_program or (options.command and _has_run_settings(rules)))
    ]
    planned = [with_extras(rules, extras) for rules in rule_sets if rules not in extras]
    if not planned and not options.command:
        names = ", ".join(rules.name for rules in rule_sets)
        raise UsageError(f"{names} has no workload to launch; give the PATH of existing output, or -- COMMAND")
    return [
        [rules.in_mode(mode, _modes(together, options)) for rules in together]
        for together in planned or [extras]
        if is_wanted(together, options.check)
        for mode in _modes(together, options)
    ]


def _modes(together: Sequence[RuleSet], options: Options) -> list[str]:
    return list(dict.fromkeys(options.mode or together[0].preset.modes))


def _has_run_settings(rules: RuleSet) -> bool:
    """True if the rule set says how to launch a program, for example with variables, flags, ranks or modes."""
    preset = rules.preset
    named = preset.env, preset.flags, preset.ranks, preset.requires, preset.exit, preset.formats is not None
    return any(named) or preset.modes != Preset().modes


def with_extras(rules: RuleSet, extras: Sequence[RuleSet]) -> list[RuleSet]:
    """Returns a list of `rules` and the `extras`, leaving out any extra whose checks are all in `rules` already."""
    own = _checks_without_location(rules)
    return [rules, *(extra for extra in extras if not all(check in own for check in _checks_without_location(extra)))]


def _checks_without_location(rules: RuleSet) -> list[Check]:
    return [replace(check, written_at="") for check in (*rules.checks, *rules.for_other_modes)]


def rules_flags(rule_sets: Sequence[RuleSet]) -> list[str]:
    return [word for rules in rule_sets for word in ("--rules", rules.source)]
