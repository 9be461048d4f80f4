"""Validates the flag `--max-slowdown`, which `compare` and `init` share."""

import math

from harness.errors import UsageError


def refuse_impossible_slowdown(percent: float | None) -> None:
    if percent is not None and not 0 <= percent < math.inf:
        raise UsageError(f"--max-slowdown {percent:g}: give a percentage of 0 or more, such as 10")
