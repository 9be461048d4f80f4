"""Loads the rule sets, site profile and flags that are stored in a bundle."""

import os
from collections.abc import Sequence

from msgspec.structs import replace

from harness.checks.check import RuleSet
from harness.checks.policy import Policy
from harness.errors import UsageError
from harness.ruleset.loader import load
from harness.ruleset.names import as_path
from harness.ruleset.site import load_site
from harness.run.archive import bundle_at
from harness.run.manifest import SWITCHES


def as_bundled(
    paths: Sequence[str | os.PathLike[str]], rule_sets: Sequence[RuleSet], policy: Policy
) -> tuple[Sequence[RuleSet], Policy]:
    """Returns the rule sets and the policy that are stored in a bundle.

    If the user named rule sets, the bundle's settings are ignored. If the user gave `--site`, it replaces the bundle's
    site profile.
    """
    if rule_sets:
        return rule_sets, policy
    bundles = [bundle_at(path) for path in paths]
    settings = {
        (one.manifest.rules, one.manifest.site, one.manifest.switches) if one else ((), None, ()) for one in bundles
    }
    if len(settings) > 1:
        raise UsageError(
            "the bundles among these paths store rule sets or flags that do not apply to all of the paths; "
            "choose the rule sets with --rules"
        )
    if not (bundle := next(filter(None, bundles), None)):
        return rule_sets, policy
    [(rules, site, switches)] = settings
    options = replace(policy.options, **{name: True for name in SWITCHES if name in switches})
    if site and not policy.site:
        options = replace(options, site=bundle.folder / site)
        policy = replace(policy, site=load_site(bundle.folder / site))
    rule_sets = load(str(as_path(name, bundle.folder) or name) for name in rules)
    return rule_sets, replace(policy, options=options)
