"""Defines a common view of a trace or a database, so that the same fault code can edit either format."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

from msgspec import Struct


class NotApplicable(Exception):
    """Raised when a fault cannot be applied to a run. The message gives the cause."""


class Sample(NamedTuple):
    time: int
    value: float
    """The sample's value. NaN represents NULL."""
    origin: int
    """The index of the packet or row that the sample came from. A duplicated sample has its original's index."""


Detail = Literal["correlation", "dispatch", "grid", "workgroup", "bytes", "stream"]


class Span(NamedTuple):
    kind: str
    name: str
    start: int
    end: int
    origin: int
    device: int | None = None
    """The device id that this call selected, if it is a `hipSetDevice` call."""
    overwrite: tuple[Detail, int] | None = None


class Series(Struct):
    metric: str
    gpu: int | None
    link: int | None
    samples: list[Sample]

    @property
    def growth(self) -> float:
        return self.samples[-1].value - self.samples[0].value if self.samples else 0

    @property
    def has_readings(self) -> bool:
        return any(sample.value not in (0, 65535) for sample in self.samples)


Item = TypeVar("Item", Sample, Span)


class Editor(ABC):
    """The base class of the file editors. Modify `series` and `spans` as plain lists, and then call `save`."""

    def __init__(self, path: Path, series: list[Series], spans: list[Span]) -> None:
        self.path, self.series, self.spans = path, series, spans
        self._samples_before, self._spans_before = self._samples(), list(spans)

    def save(self) -> None:
        samples = list(_changes(self._samples_before, self._samples()))
        spans = list(_changes(self._spans_before, self.spans))
        if samples or spans:
            self._write(samples, spans)

    def _samples(self) -> list[Sample]:
        return [sample for series in self.series for sample in series.samples]

    @abstractmethod
    def _write(self, samples: list[tuple[Sample, list[Sample]]], spans: list[tuple[Span, list[Span]]]) -> None:
        """Writes the changed samples and spans to the file.

        Each entry pairs an original sample or span with a list of its replacements. An empty list deletes the original.
        """


def _changes(before: Sequence[Item], after: Sequence[Item]) -> Iterator[tuple[Item, list[Item]]]:
    successors: dict[int, list[Item]] = {item.origin: [] for item in before}
    for item in after:
        successors[item.origin].append(item)
    return ((item, successors[item.origin]) for item in before if successors[item.origin] != [item])
