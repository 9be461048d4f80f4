"""JSON to typed rule sets."""

from harness.ruleset.loader import built_in, load

__all__ = ["built_in", "load"]
