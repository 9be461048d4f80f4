"""Implements `compare --only` and `--ignore`, which select the names that are compared."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from fnmatch import translate
from functools import cache

from msgspec import Struct
from msgspec.structs import replace

from harness import measures
from harness.errors import UsageError
from harness.profiler.names import direction_of, is_sampled, plain_kernel_name, without_descriptor_suffix
from harness.result import Measured
from harness.run.summary import Contents, Summary
from harness.text import did_you_mean

_MAX_NAMES_FOR_A_SUGGESTION = 1000


class Filter(Struct, frozen=True):
    """The patterns of `--only` and `--ignore`. Each may have shell wildcards, and must match a whole name."""

    only: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.only or self.ignore)

    def __str__(self) -> str:
        return " ".join([*(f"--only '{one}'" for one in self.only), *(f"--ignore '{one}'" for one in self.ignore)])

    def keeps(self, *names: str) -> bool:
        """True if `--only` and `--ignore` keep an item in the comparison.

        An item may have several names, such as a span's own name and its category. A pattern applies to the item if it
        matches any of them.
        """
        return (not self.only or _any_matches(self.only, names)) and not _any_matches(self.ignore, names)

    def split(self, names: Collection[str]) -> tuple["Filter", "Filter"]:
        """Splits the filter in two: the patterns that match any of `names`, and the patterns that match none."""
        matching = {pattern for pattern in (*self.only, *self.ignore) if _any_matches((pattern,), names)}

        def part(matches: bool) -> Filter:
            only, ignore = ((one for one in own if (one in matching) == matches) for own in (self.only, self.ignore))
            return Filter(tuple(only), tuple(ignore))

        return part(True), part(False)

    def unused(self, names: Collection[str]) -> list[str]:
        """Returns a note for each `--ignore` pattern that matches none of `names`.

        Raises UsageError if an `--only` pattern matches none of them.
        """
        _, unmatched = self.split(names)
        for pattern in unmatched.only:
            close = did_you_mean(pattern, sorted(names, key=len)[:_MAX_NAMES_FOR_A_SUGGESTION])
            hint = close or "a pattern must match a whole name, as in '*gemm*'"
            raise UsageError(f"--only '{pattern}' matches no name in OLD or NEW; {hint}")
        return [f"--ignore '{pattern}' matches no name in OLD or NEW" for pattern in unmatched.ignore]

    def nothing_left(self) -> UsageError:
        return UsageError(f"the filter {self} leaves nothing of OLD to compare with NEW")


EVERYTHING = Filter()


def _any_matches(patterns: tuple[str, ...], names: Iterable[str]) -> bool:
    return bool(patterns) and any(map(_expression(patterns).fullmatch, names))


@cache
def _expression(patterns: Sequence[str]) -> re.Pattern[str]:
    """Compiles wildcard patterns into one regex.

    Each pattern also matches its literal text, since a name may contain brackets.
    """
    return re.compile("|".join(f"{translate(pattern)}|{re.escape(pattern)}" for pattern in patterns))


@cache
def names_of_kernel(name: str) -> tuple[str, ...]:
    return name, without_descriptor_suffix(name), plain_kernel_name(name) or name


def names_of_measurement(measurement: Measured) -> tuple[str, ...]:
    return measurement.name, measures.title(measurement)


def names_in(summary: Summary) -> Iterator[str]:
    """Yields the metric names, span names and span categories in a run, which `--only` and `--ignore` can match."""
    for contents in summary.formats.values():
        yield from contents.metrics
        for category, counts in contents.spans.items():
            for name in counts:
                yield from _names_of_span(name, category, contents)


def filtered(summary: Summary, wanted: Filter) -> Summary:
    """Returns the summary without the spans and metrics that the filter leaves out."""
    return replace(summary, formats={format: _filtered(own, wanted) for format, own in summary.formats.items()})


def _filtered(contents: Contents, wanted: Filter) -> Contents:
    spans = {
        category: _among(counts, {name for name in counts if wanted.keeps(*_names_of_span(name, category, contents))})
        for category, counts in contents.spans.items()
    }
    kept = {name for category, counts in spans.items() if not is_sampled(category) for name in counts}
    directions = {direction_of(name) or name for name in kept & contents.names["copy"].keys()}
    timings = replace(
        contents.timings,
        kernels={name: durations for name, durations in contents.timings.kernels.items() if name in kept},
        copies={key: durations for key, durations in contents.timings.copies.items() if key[0] in directions},
        elapsed=[],
    )
    return replace(
        contents,
        series={key: one for key, one in contents.series.items() if wanted.keeps(one.metric)},
        spans={category: counts for category, counts in spans.items() if counts},
        names=defaultdict(Counter, {kind: _among(counts, kept) for kind, counts in contents.names.items()}),
        timings=timings,
    )


def _among(counts: Counter[str], names: Collection[str]) -> Counter[str]:
    return Counter({name: count for name, count in counts.items() if name in names})


def _names_of_span(name: str, category: str, contents: Contents) -> tuple[str, ...]:
    if is_sampled(category):  # which frames were sampled is a matter of chance
        return (category,)
    if name in contents.names["kernel"]:
        return category, *names_of_kernel(name)
    return (category, name, direction_of(name) or name) if name in contents.names["copy"] else (category, name)
