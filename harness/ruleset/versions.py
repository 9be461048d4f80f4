"""Dotted version numbers, as rule sets, site profiles and tools write them."""

import re
from itertools import zip_longest


def older(version: str, than: str) -> bool:
    """1.9 is older than 1.10, and 1.4 is the same as 1.4.0."""
    left, right = ([int(part) for part in re.findall(r"\d+", text)] for text in (version, than))
    return next((ours < theirs for ours, theirs in zip_longest(left, right, fillvalue=0) if ours != theirs), False)
