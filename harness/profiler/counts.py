"""Holds hardware counter values per kernel launch, in the same form for every collector."""

from __future__ import annotations

from collections import Counter, defaultdict
from pathlib import Path

from msgspec import Struct, field

from harness.profiler.families import spellings, sums, term_spellings


class Counts(Struct):
    paths: list[Path]
    launches: Counter[str] = field(default_factory=Counter)
    """The number of launches of each kernel, keyed by its function name without namespace or parameters."""
    values: dict[tuple[str, str], list[float]] = field(default_factory=lambda: defaultdict(list))
    """One value per launch, keyed by kernel name and upper-case counter name."""
    archs: set[str] = field(default_factory=set)
    whole_process: bool = False
    """True if each value covers a whole process that ran the kernel many times, as with `perf stat`."""

    def add(self, kernel: str, counter: str, value: float) -> None:
        self.values[kernel, counter.upper()].append(value)

    def join(self, other: Counts) -> None:
        """Adds the counts from another counter collection pass.

        A collector writes one file for each pass, and all the files describe the same kernel launches.
        """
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
        """Returns the name that these files use for the counter, or None if they do not have it."""
        if sums(counter):
            return counter if self.terms(counter) else None
        return self.first_present(spellings(counter))

    def first_present(self, names: list[str]) -> str | None:
        present = self.counters
        return next((name for name in names if name.upper() in present), None)

    def terms(self, counter: str) -> dict[str, int]:
        """Returns the raw counters whose weighted sum gives a derived counter, each with its weight.

        The formula depends on the GPU family, which a trace does not record. This picks the first formula whose raw
        counters are all in the files.
        """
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
