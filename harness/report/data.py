"""Shows each kind of data in a run, and how far it can be trusted."""

from collections.abc import Iterator

import click

from harness.grouping import grouped
from harness.report.table import aligned
from harness.result import EVENT_KINDS, DataStatus, DataSummary, Result, RunInfo
from harness.text import listed

HEADS = ["Data", "Records", "Status", "Compared with"]

_COLOURS = {"verified": "green", "wrong": "red", "unusable": "yellow"}


def shows_data(result: Result) -> bool:
    """True if the terminal shows the table, which it does for one run that `integrity` checked."""
    return len(result.runs) == 1 and any(one.rules.partition(":")[0] == "integrity" for one in result.checks)


def data_rows(run: RunInfo) -> list[list[str]]:
    """The cells under `HEADS`. Metrics with the same answer share a row, and so do the kinds that are absent."""

    def alike(one: DataSummary) -> object:
        has_own_row = one.kind in EVENT_KINDS and one.status is not DataStatus.ABSENT
        return one.kind if has_own_row else (one.status, one.compared_with, one.note)

    groups = sorted(grouped(run.data, alike).values(), key=lambda own: own[0].status is DataStatus.ABSENT)
    return [
        [
            _names([one.kind for one in own]),
            f"{sum(one.records for one in own):,}",
            str(own[0].status),
            "; ".join(filter(None, (", ".join(own[0].compared_with), own[0].note))),
        ]
        for own in groups
    ]


def _names(kinds: list[str]) -> str:
    return ", ".join(kinds) if kinds[0] in EVENT_KINDS else listed(kinds, 2 if kinds[3:] else 3)


def data_lines(run: RunInfo) -> Iterator[str]:
    """The table for a terminal."""
    if run.data:
        yield from aligned([HEADS, *data_rows(run)], right=[1], indent="  ", style=_coloured)


def _coloured(cell: str) -> str:
    colour = _COLOURS.get(cell.strip())
    return click.style(cell, fg=colour) if colour else cell
