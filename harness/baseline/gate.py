"""Which changes of speed `compare` lists, and which of them fail it."""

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
"""Clocks and temperatures move whole runs by this much, which the scatter within a run does not show."""

NOTHING_TO_JUDGE = "--max-slowdown found no kernel, copy or peak measurement that both runs have"

_DOUBTFUL_FACTOR = 2
_MOST_ROWS, _LONGEST_NAME = 20, 70


class Gate(Struct, frozen=True, dict=True):
    speeds: Speeds
    max_slowdown: float | None
    """In percent. With none, nothing fails."""

    @cached_property
    def changed(self) -> list[Speed]:
        """The worst first."""
        return sorted(filter(self._stands_out, self.speeds.matched), key=lambda one: (-one.factor, one.name))

    def ranked(self, *, slower: bool) -> list[Speed]:
        """Returns the changes one way: those that fail, then those that are gated, each with the largest first."""
        ones = [one for one in self.changed if (one.factor > 1) == slower][:: 1 if slower else -1]
        return sorted(ones, key=lambda one: (not self._fails(one), bool(one.doubt)))

    def rows(self, *, slower: bool) -> list[tuple[str, ...]]:
        """All that fail are shown."""
        ones = self.ranked(slower=slower)
        shown = [one for place, one in enumerate(ones) if place < _MOST_ROWS or self._fails(one)]
        rows: list[tuple[str, ...]] = list(map(self.row, shown))
        if more := len(ones) - len(shown):
            rows.append(("", f"and {more:,} more", "", ""))
        return rows

    def row(self, one: Speed) -> tuple[str, str, str, str]:
        return one.what, shortened(one.name, _LONGEST_NAME), one.change, one.detail + self._remark(one)

    def items(self) -> Iterator[Item]:
        for one in self.changed:
            detail = f"{one.change}, {one.detail}{self._remark(one)}"
            percent = one.percent if math.isfinite(one.percent) else None
            yield Item(
                "slower" if one.factor > 1 else "faster", one.what, one.name, detail, self._fails(one), percent=percent
            )
        for name in self.speeds.unmatched:
            yield Item(
                "unmatched", "speed", name, "NEW has nothing like it to compare with", self.max_slowdown is not None
            )

    def failures(self) -> list[tuple[Reason, str]]:
        """Returns the reason and the text of each slowdown over the limit, and of each thing that NEW lacks."""
        limit = f"; expected at most {self.max_slowdown or 0:g}% slower"
        return [
            (Reason.MISSING, item.sentence)
            if item.change == "unmatched"
            else (Reason.OUT_OF_RANGE, item.sentence + limit)
            for item in self.items()
            if item.fails
        ]

    @property
    def has_nothing_to_judge(self) -> bool:
        return self.max_slowdown is not None and not (self.speeds.unmatched or self._gated)

    def objections(self) -> Iterator[str]:
        if self.max_slowdown is None:
            return
        if failing := sum(map(self._fails, self.speeds.matched)):
            yield f"{failing:,} more than {self.max_slowdown:g}% slower"
        if self.speeds.unmatched:
            yield f"{len(self.speeds.unmatched):,} with nothing like it in NEW to compare with"
        if self.has_nothing_to_judge:
            yield NOTHING_TO_JUDGE

    def notes(self) -> Iterator[str]:
        if unmatched := self.speeds.unmatched:
            names = listed((f'"{name}"' for name in unmatched), 3)
            yield f"speed is not compared, since NEW has nothing like {names}"
        if noisy := self._noisy:
            names = listed(f"{shortened(one.name, _LONGEST_NAME)} ({one.mean_factor - 1:+.0%})" for one in noisy)
            yield f"the mean is over the limit, but within its own noise: {names}"

    @property
    def assurance(self) -> str:
        """What a gate that passed has looked at."""
        if self.max_slowdown is None:
            return ""
        kinds = [one.what for one in self._gated]
        compared = ", ".join(counted(kinds.count(what), what) for what in dict.fromkeys(kinds))
        but = ", beyond the noise" if self._noisy else ""
        return f"; no slowdown over {self.max_slowdown:g}% in {compared}{but}"

    @property
    def _noisy(self) -> list[Speed]:
        limit = math.inf if self.max_slowdown is None else 1 + self.max_slowdown / 100
        return [one for one in self._gated if one.mean_factor > limit and not self._fails(one)]

    @property
    def _gated(self) -> list[Speed]:
        return [one for one in self.speeds.matched if not one.doubt]

    def _is_over(self, one: Speed) -> bool:
        return self.max_slowdown is not None and one.percent > self.max_slowdown

    def _fails(self, one: Speed) -> bool:
        return one.beyond_noise and not one.doubt and self._is_over(one)

    def _stands_out(self, one: Speed) -> bool:
        least = _DOUBTFUL_FACTOR if one.doubt else 1 + DRIFT_PERCENT / 100
        return self._fails(one) or (one.beyond_noise and not 1 / least < one.factor < least)

    def _remark(self, one: Speed) -> str:
        if one.doubt:
            return f" ({one.doubt}{', so not gated' if self._is_over(one) else ''})"
        return " (over the limit)" if self._fails(one) else ""
