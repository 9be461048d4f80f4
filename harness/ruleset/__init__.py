"""JSON to typed rule sets."""

from harness.ruleset.loader import built_in, load
from harness.ruleset.model import RuleSet

__all__ = ["RuleSet", "built_in", "load"]
