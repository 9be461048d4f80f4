"""Loads JSON rule files as typed rule sets."""

from harness.ruleset.loader import load
from harness.ruleset.names import built_in

__all__ = ["built_in", "load"]
