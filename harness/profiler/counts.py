"""Counter values by kernel launch, whichever collector read them."""

from __future__ import annotations

from collections import Counter, defaultdict
from pathlib import Path

from msgspec import Struct, field

from harness.profiler.families import spellings, sums, term_spellings


class Counts(Struct):
    paths: list[Path]
    launches: Counter[str] = field(default_factory=Counter)
    """By the kernel's plain name."""
    values: dict[tuple[str, str], list[float]] = field(default_factory=lambda: defaultdict(list))
    """By kernel and counter, in upper case: one for each launch that has one."""
    archs: set[str] = field(default_factory=set)
    whole_process: bool = False
    """Each value is all that the GPU did while a process ran that kernel, however often."""

    def add(self, kernel: str, counter: str, value: float) -> None:
        self.values[kernel, counter.upper()].append(value)

    def join(self, other: Counts) -> None:
        """Each pass of a collector writes a file of its own, about the same launches."""
        self.paths += other.paths
        self.launches |= other.launches
        self.archs |= other.archs
        self.whole_process |= other.whole_process
        for key, values in other.values.items():
            self.values[key] += values

    @property
    def counters(self) -> list[str]:
        return sorted({counter for _, counter in self.values})

    def spelling(self, counter: str) -> str | None:
        """What these files call the counter, if they have it."""
        if sums(counter):
            return counter if self.terms(counter) else None
        return self.first_present(spellings(counter))

    def first_present(self, names: list[str]) -> str | None:
        present = self.counters
        return next((name for name in names if name.upper() in present), None)

    def terms(self, counter: str) -> dict[str, int]:
        """The weights of a sum, for the family whose terms are all here. A trace does not name its GPU."""
        for weights in sums(counter):
            found = {name: weights[term] for term in weights if (name := self.first_present(term_spellings(term)))}
            if len(found) == len(weights):
                return found
        return {}

    def of(self, kernel: str, spelling: str) -> list[float]:
        if weights := self.terms(spelling):
            terms = [[weight * value for value in self.of(kernel, name)] for name, weight in weights.items()]
            return [sum(launch) for launch in zip(*terms, strict=False)]
        return self.values.get((kernel, spelling.upper()), [])
