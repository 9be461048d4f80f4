"""Decides which changes in speed `compare` lists, and which of them exceed `--max-slowdown`."""

import math
from collections.abc import Iterator
from functools import cached_property

from msgspec import Struct

from harness.baseline.speed import Speed, Speeds
from harness.report.comparison import Item
from harness.report.problems import shortened
from harness.result import Reason
from harness.text import counted, listed

DRIFT_PERCENT = 5
"""Changes in speed below this percentage are left out of the report, unless they exceed `--max-slowdown`.

Differences in clock speed and temperature can make a whole run this much slower or faster. The noise test cannot allow
for that, because it sees only the variation within each run.
"""

NOTHING_TO_COMPARE = "--max-slowdown found no kernel, copy or peak measurement that both runs have"

_MIN_FACTOR_WITH_CAVEAT = 2
_MAX_ROWS, _MAX_NAME_LENGTH = 20, 70


class SlowdownCheck(Struct, frozen=True, dict=True):
    speeds: Speeds
    max_slowdown: float | None
    """The largest allowed slowdown in percent. If it is None, no slowdown fails."""

    @cached_property
    def changed(self) -> list[Speed]:
        """The changes in speed that are large enough to list, with the worst slowdown first."""
        return sorted(filter(self._is_worth_listing, self.speeds.matched), key=lambda one: (-one.factor, one.name))

    def ranked(self, *, slower: bool) -> list[Speed]:
        """Returns the slowdowns if `slower` is true, or else the speedups, in the order of the report.

        Failures come first, then the changes that `--max-slowdown` applies to, and then the rest. Within each group,
        the largest change comes first.
        """
        ones = [one for one in self.changed if (one.factor > 1) == slower][:: 1 if slower else -1]
        return sorted(ones, key=lambda one: (not self._fails(one), bool(one.caveat)))

    def rows(self, *, slower: bool) -> list[tuple[str, ...]]:
        """Returns the report's table rows for the slowdowns, or for the speedups if `slower` is false.

        Only the first few changes get a row, but a slowdown that fails the comparison always gets one.
        """
        ones = self.ranked(slower=slower)
        shown = [one for place, one in enumerate(ones) if place < _MAX_ROWS or self._fails(one)]
        rows: list[tuple[str, ...]] = list(map(self.row, shown))
        if more := len(ones) - len(shown):
            rows.append(("", f"and {more:,} more", "", ""))
        return rows

    def row(self, one: Speed) -> tuple[str, str, str, str]:
        return one.what, shortened(one.name, _MAX_NAME_LENGTH), one.change, one.detail + self._remark(one)

    def items(self) -> Iterator[Item]:
        for one in self.changed:
            detail = f"{one.change}, {one.detail}{self._remark(one)}"
            percent = one.percent if math.isfinite(one.percent) else None
            yield Item(
                "slower" if one.factor > 1 else "faster", one.what, one.name, detail, self._fails(one), percent=percent
            )
        for name in self.speeds.unmatched:
            yield Item(
                "unmatched", "speed", name, "NEW has no counterpart to compare it with", self.max_slowdown is not None
            )

    def failures(self) -> list[tuple[Reason, str]]:
        """Returns a reason and a message for each slowdown over the limit, and for each item missing in NEW."""
        limit = f"; expected at most {self.max_slowdown or 0:g}% slower"
        return [
            (Reason.MISSING, item.sentence)
            if item.change == "unmatched"
            else (Reason.OUT_OF_RANGE, item.sentence + limit)
            for item in self.items()
            if item.fails
        ]

    @property
    def has_nothing_to_compare(self) -> bool:
        return self.max_slowdown is not None and not (self.speeds.unmatched or self._subject_to_limit)

    def failure_reasons(self) -> Iterator[str]:
        if self.max_slowdown is None:
            return
        if failing := sum(map(self._fails, self.speeds.matched)):
            yield f"{counted(failing, 'item')} more than {self.max_slowdown:g}% slower"
        if self.speeds.unmatched:
            yield f"{counted(len(self.speeds.unmatched), 'item')} with no counterpart in NEW"
        if self.has_nothing_to_compare:
            yield NOTHING_TO_COMPARE

    def notes(self) -> Iterator[str]:
        if unmatched := self.speeds.unmatched:
            names = listed((f'"{name}"' for name in unmatched), 3)
            yield f"speed is not compared, since NEW has no counterpart of {names}"
        if noisy := self._noisy:
            names = listed(f"{shortened(one.name, _MAX_NAME_LENGTH)} ({one.mean_factor - 1:+.0%})" for one in noisy)
            yield f"these slowdowns exceed the limit, but pass because they are within the timing noise: {names}"

    @property
    def pass_summary(self) -> str:
        """The end of a passing comparison's summary line, such as `; no slowdown over 10% in 3 kernels`."""
        if self.max_slowdown is None:
            return ""
        kinds = [one.what for one in self._subject_to_limit]
        compared = ", ".join(counted(kinds.count(what), what) for what in dict.fromkeys(kinds))
        but = ", apart from timing noise" if self._noisy else ""
        return f"; no slowdown over {self.max_slowdown:g}% in {compared}{but}"

    @property
    def _noisy(self) -> list[Speed]:
        limit = math.inf if self.max_slowdown is None else 1 + self.max_slowdown / 100
        return [one for one in self._subject_to_limit if one.mean_factor > limit and not self._fails(one)]

    @property
    def _subject_to_limit(self) -> list[Speed]:
        return [one for one in self.speeds.matched if not one.caveat]

    def _is_over(self, one: Speed) -> bool:
        return self.max_slowdown is not None and one.percent > self.max_slowdown

    def _fails(self, one: Speed) -> bool:
        return one.beyond_noise and not one.caveat and self._is_over(one)

    def _is_worth_listing(self, one: Speed) -> bool:
        least = _MIN_FACTOR_WITH_CAVEAT if one.caveat else 1 + DRIFT_PERCENT / 100
        return self._fails(one) or (one.beyond_noise and not 1 / least < one.factor < least)

    def _remark(self, one: Speed) -> str:
        if one.caveat:
            return f" ({one.caveat}{', so --max-slowdown does not apply' if self._is_over(one) else ''})"
        return " (over the limit)" if self._fails(one) else ""
