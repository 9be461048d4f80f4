"""Holds the outcome of `compare`, for two runs or two fleets, and writes it as text, JSON or JUnit."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from harness.report.table import Rows, aligned
from harness.result import Finding, Reason, Result, RunInfo, failed, or_pass
from harness.text import plain

ChangeKind = Literal[
    "lost",
    "appeared",
    "changed",
    "slower",
    "faster",
    "unmatched",
    "damaged",
    "worse",
    "better",
    "missing",
    "unfixed",
    "unchanged",
]


class Item(Struct, frozen=True):
    """One difference between OLD and NEW."""

    change: ChangeKind
    what: str
    """The kind of item that differs, such as `kernel`, `check` or `node`."""
    name: str
    detail: str = ""
    fails: bool = False
    old: str | None = None
    new: str | None = None
    """The value in NEW, if the item is a verdict or a version that changed. `old` is the value in OLD."""
    percent: float | None = None
    """The percentage by which the item takes longer in NEW than in OLD. It is negative if the item got faster."""
    hosts: tuple[str, ...] = ()

    @property
    def sentence(self) -> str:
        return " ".join(filter(None, (self.change + ":", self.what, self.name))) + (self.detail and f": {self.detail}")


class Section(Struct, frozen=True):
    title: str
    rows: Rows
    fails: bool = False


class Report(Struct, frozen=True):
    old: RunInfo
    new: RunInfo
    """The host, versions and other details of the NEW run. `old` has those of the OLD run.

    When two fleets are compared, it has only the details that are the same for all runs of the fleet.
    """
    descriptions: Mapping[str, str]
    """A one-line description of each side, under the keys `OLD` and `NEW`."""
    notes: Sequence[str]
    sections: Sequence[Section]
    items: Sequence[Item]
    checks: Sequence[Finding]
    """The findings that decide the verdict. They are also the JUnit test cases."""
    summary: str
    notice: str | None
    """A notice that says what was simulated, or None if nothing was."""

    @property
    def result(self) -> Result:
        return Result(tuple(self.checks), (self.old, self.new))

    @property
    def headline(self) -> str:
        return f"{self.result.verdict.upper()}: {self.summary}"

    def lines(self) -> Iterator[str]:
        yield from aligned(list(self.descriptions.items()))
        yield from (f"note {plain(note)}" for note in self.notes)
        for section in self.sections:
            if section.rows:
                yield from ("", section.title, *aligned(section.rows, indent="  "))
        yield from ("", *filter(None, [self.notice]), plain(self.headline))


def check(id: str, failures: Iterable[tuple[Reason, str]], otherwise: str) -> Iterator[Finding]:
    """Yields the findings of one check of a comparison, with a failed finding for each item of `failures`.

    If there are no failures, it yields one passed finding with the message `otherwise`.
    """
    findings = or_pass((failed(reason, text) for reason, text in failures), otherwise)
    return (replace(finding, id=id, rules="compare", run=1) for finding in findings)


def as_json(report: Report) -> str:
    own = {"summary": report.summary, "notes": report.notes, "differences": to_builtins(report.items)}
    return json.dumps(report.result.to_json() | own, indent=1) + "\n"


def as_junit(report: Report) -> str:
    from harness.report import junit

    # Use NEW for both runs, so that the suite's name has no host in it. It is marked simulated if either side was.
    new = replace(report.new, simulated=report.result.simulated)
    return junit.as_junit(Result(tuple(report.checks), (new, new)))
